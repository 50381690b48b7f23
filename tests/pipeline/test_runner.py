"""What the runner gives any stage: skipping, invalidation, failures, status, logs and progress."""

import re

import pytest

from rise_ray import api
from rise_ray.pipeline import progress
from rise_ray.pipeline.stage_list import STAGES
from rise_ray.storage import files
from tests.pipeline.helpers import ROOT, edited, list_pending_tasks, manifests


@pytest.fixture
def new_stage():
    """The example of docs/architecture.md, added to the stage list."""
    source = re.search(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)[1]
    namespace = {}
    exec(source, namespace)
    STAGES.append(namespace["TOP_SPEEDS"])
    yield namespace["TOP_SPEEDS"]
    STAGES.pop()


def test_new_stage_is_run_cached_listed_and_pruned(out, inputs, new_stage):
    assert list_pending_tasks(out, "speeds") == {"speeds/north/r0", "speeds/south/r0"}
    assert [api.run(manifests(inputs), out)["speeds"].done for _ in range(2)] == [2, 0]
    assert 0 < float((out / "speeds/north/r0.txt").read_text()) < 40
    with edited(manifests(inputs)[0]) as intersection:
        intersection["ground_z"] = 0.1
    assert "speeds/north/r0: stale: changed: tracks" in str(api.status(out))
    api.segment(manifests(inputs)[:1], out, prune=True)
    assert list(files.listing(str(out / "speeds"))) == ["north/r0.txt"]


def test_worker_traceback_reaches_the_log_and_not_the_terminal(out, inputs, new_stage, monkeypatch, capsys):
    def divide_by_zero(recording):
        return 1 / 0

    monkeypatch.setattr(new_stage, "create_worker", lambda device: divide_by_zero)
    summary = api.run(manifests(inputs), out)
    assert summary.failures["speeds/north/r0"].startswith("ZeroDivisionError")
    assert "in divide_by_zero" in files.read_bytes(summary.log).decode()
    assert "Traceback" not in capsys.readouterr().err


def test_every_stage_comes_after_its_dependencies():
    for index, stage in enumerate(STAGES):
        assert set(stage.dependencies) <= set(STAGES[:index]), stage.name


def test_progress_line_has_frames_and_the_time_left(monkeypatch):
    clock = iter([0, 50, 60])
    display_time = type("Clock", (), {"monotonic": staticmethod(lambda: next(clock))})
    monkeypatch.setattr(progress, "time", display_time)
    display = progress.ProgressDisplay("Segmenting", 4, dict.fromkeys("abcd", 100))
    display.set_finished_frames("a", 10)
    display.set_finished_frames("a", 20)
    assert display.format_line() == "Segmenting: 0 of 4 in 1 min 0 s, 20 of 400 frames, about 6 min 20 s left"
