import pytest

from rise_ray.pipeline.runner.marker_writer import MarkerWriter
from rise_ray.storage import files
from rise_ray.storage.cache_key import CacheKey
from rise_ray.storage.completion_markers import MarkerStore

KEY = CacheKey.from_parts(version=1, video="a")


@pytest.fixture
def writer(tmp_path):
    return MarkerWriter(MarkerStore(str(tmp_path)), frozenset({"input"}))


def test_cache_key_names_the_parts_that_differ():
    other = KEY | CacheKey.from_parts(video="b", edits=1)
    assert KEY.diff(other) == ["edits", "video"]
    assert CacheKey.deserialize(str(other)) == other
    assert other.includes(CacheKey.from_parts(version=1))
    assert not other.includes(KEY)


def test_task_states(writer, tmp_path):
    store = writer.store
    output = tmp_path / "out"
    assert store.get_state("a/b", KEY).state == "missing"
    output.touch()
    writer.commit("a/b", KEY, [str(output)], {"count": 3})
    assert store.read_if_done("a/b", KEY).metadata == {"count": 3}
    assert store.get_state("a/b", KEY | CacheKey.from_parts(video="b"))[:2] == ("stale", "changed: video")
    writer.invalidate("a/b")
    assert store.read_if_done("a/b", KEY) is None
    writer.commit("a/b", KEY, failure="no luck")
    assert store.get_state("a/b", KEY)[:2] == ("failed", "no luck")
    assert output.exists()
    writer.delete("a/b")
    assert not output.exists()
    assert store.list_task_names("a") == []


def test_commit_deletes_earlier_outputs_unless_they_are_protected(writer, tmp_path):
    for name in ("input", "old", "new"):
        (tmp_path / name).touch()
        writer.commit("task", KEY, [str(tmp_path / name)])
    assert {path.name for path in tmp_path.iterdir()} == {"input", "new", "work"}
    (tmp_path / "new").unlink()
    assert writer.store.get_state("task", KEY)[:2] == ("missing", "new was deleted")


def test_empty_marker_file_counts_as_missing(writer, tmp_path):
    files.write_bytes(f"{tmp_path}/work/markers/task.json", b"")
    assert writer.store.get_state("task", KEY).state == "missing"
