import pytest
from torch.utils.data import DataLoader

from rise_ray.formats.shards import read_split
from rise_ray.vlm.stream import ShardStream
from tests.vlm.tiny import write_dataset

TRAIN = {"a": [1] * 7, "b": [2] * 4}


def test_each_sample_comes_once_an_epoch_over_ranks_and_loader_processes(tmp_path):
    shards = write_dataset(tmp_path, TRAIN, {"c": [1]})
    streams = [ShardStream(shards, rank=rank, world_size=2) for rank in range(2)]
    loaders = [DataLoader(stream, batch_size=None, num_workers=2, persistent_workers=True) for stream in streams]
    epochs = []
    for epoch in (0, 1, 0):
        for stream in streams:
            stream.set_epoch(epoch)
        epochs.append([sample.key for loader in loaders for sample in loader])
        assert sorted(epochs[-1]) == sorted(sample.key for sample in read_split(shards, "train"))
    assert epochs[0] == epochs[2] != epochs[1]
    assert [len(stream) for stream in streams] == [6, 5]


def test_s3_gives_the_samples_of_a_local_folder(tmp_path, s3):
    local, remote = (write_dataset(folder, TRAIN, {}) for folder in (tmp_path, f"{s3}/shards"))
    assert list(DataLoader(ShardStream(remote), batch_size=None, num_workers=1)) == list(ShardStream(local))
    assert list(ShardStream(remote, shuffle=False)) == list(read_split(local, "train"))


@pytest.mark.parametrize("place", [{"rank": 1}, {"rank": 2, "world_size": 2}])
def test_a_rank_outside_the_world_is_refused(place):
    with pytest.raises(ValueError, match="give both"):
        ShardStream("shards", **place)
