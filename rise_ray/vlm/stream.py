"""The shards as a PyTorch dataset, for anyone's training loop."""

import random
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import torch
import torch.distributed as distributed
from torch.utils.data import IterableDataset, get_worker_info

from rise_ray.formats.shards import Index, Sample, Split
from rise_ray.storage import files
from rise_ray.vlm.dataset import samples_of

READS_AHEAD = 8  # of each loader process: an S3 request is nearly all waiting


class ShardStream(IterableDataset[Sample]):
    """Each sample once an epoch, over all ranks and loader processes. The shuffle is of the whole split.

    No sample is repeated to make the ranks even, so their lengths can differ by one.
    """

    def __init__(
        self,
        shards: str,
        split: Split = "train",
        *,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        """`rank` and `world_size` default to those of `torch.distributed`, if it is initialised."""
        if rank is None and world_size is None:
            joined = distributed.is_initialized()
            rank, world_size = (distributed.get_rank(), distributed.get_world_size()) if joined else (0, 1)
        if rank is None or world_size is None or not 0 <= rank < world_size:
            raise ValueError(f"rank {rank} of {world_size}: give both, with rank from 0 to world_size - 1")
        self._shards, self._shuffle, self._seed = files.resolve(shards), shuffle, seed
        self._samples, self._mine = samples_of(Index.read(self._shards), split), slice(rank, None, world_size)
        self._epoch = torch.zeros((), dtype=torch.long).share_memory_()  # so that persistent loader processes see it

    def set_epoch(self, epoch: int) -> None:
        """Call it on every rank before each epoch, for a new order."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(self._samples[self._mine])

    def __iter__(self) -> Iterator[Sample]:
        order = list(self._samples)
        if self._shuffle:
            random.Random(f"{self._seed} {int(self._epoch)}").shuffle(order)
        order = order[self._mine]
        if loader := get_worker_info():
            order = order[loader.id :: loader.num_workers]
        if not files.is_remote(self._shards):
            yield from (stored.read(self._shards) for stored in order)
            return
        pending: deque[Future[Sample]] = deque()
        with ThreadPoolExecutor(READS_AHEAD) as threads:
            for stored in order:
                pending.append(threads.submit(stored.read, self._shards))
                if len(pending) > READS_AHEAD:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
