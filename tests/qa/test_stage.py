"""What the stage reads and keys on before any work."""

import os
import sys

import pytest

from rise_ray.config import change, load_settings
from rise_ray.formats.priors import Priors
from rise_ray.inputs import InputError
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.fingerprints import FingerprintStore, HashingPolicy
from rise_ray.pipeline.runner.cleanup import create_writer
from rise_ray.pipeline.stages.questions import QUESTIONS
from rise_ray.recordings.manifest import Manifest, Recording
from rise_ray.run_metadata import RunMetadata
from rise_ray.storage.run_directory import RunDirectory
from tests.qa.stage import SITE

ORACLE = {"url": "http://127.0.0.1/v1", "model": "m"}


@pytest.fixture
def inputs(tmp_path):
    """Creates a context for the intersections a and b, given some settings of `qa`."""
    folder, sites = RunDirectory(str(tmp_path / "run")), []
    (tmp_path / "media").touch()
    for name in "ab":
        Priors(layout="crossroads").write(str(tmp_path / name))
        recording = Recording(id="r", fps=10, views={"cam": dict.fromkeys(("video", "masks"), str(tmp_path / "media"))})
        sites.append(SITE.model_copy(update={"id": name, "priors": str(tmp_path / name), "recordings": [recording]}))

    def arguments(**qa):
        settings = change(load_settings("cpu"), {"qa": qa}, "the test")
        metadata = RunMetadata(manifest=Manifest(intersections=sites), settings=settings)
        return RunContext(folder, metadata, FingerprintStore(folder, HashingPolicy.ALWAYS), reads_inputs=True)

    return arguments


def plan_keys(context):
    return {task.name: task.key for task in QUESTIONS.plan_tasks(context)}


def test_only_recordings_with_work_left_have_their_files_opened(inputs, tmp_path, monkeypatch):
    context, opened, read = inputs(), [], Priors.read
    monkeypatch.setattr(Priors, "read", lambda path: opened.append(os.path.basename(path)) or read(path))
    QUESTIONS.validate_inputs(context)
    assert sorted(opened) == ["a", "b"]
    for settings in ({}, {"oracle": ORACLE, "split": {"fold": 0, "folds": 2}}):
        for name, key in plan_keys(inputs(**settings)).items():
            create_writer(context).commit(name, key, metadata={"layout": "crossroads"})
        QUESTIONS.validate_inputs(inputs(**settings))
    assert len(opened) == 2
    (tmp_path / "b").write_text("lanse: []")
    with pytest.raises(InputError, match="lanse"):
        QUESTIONS.validate_inputs(inputs(**settings))
    assert opened[2:] == ["b"]


def test_a_key_holds_what_an_endpoint_answers_and_not_how_it_is_called(inputs):
    first, slower, other = (
        plan_keys(inputs(oracle=ORACLE | more)) for more in ({}, {"concurrency": 1, "retries": 9}, {"model": "n"})
    )
    assert first == slower != other


def test_a_key_follows_the_source_of_a_plugins_types_and_not_its_date(inputs, tmp_path, monkeypatch):
    (tmp_path / "my_list.py").write_text("from my_kinds import mine\nTYPES = [mine]\n")
    (kinds := tmp_path / "my_kinds.py").write_text(
        "from rise_ray.qa.declaration import question_type\n"
        "@question_type(scope='static', options=('a', 'b'), wordings=['?'])\n"
        "def mine(scene): return ()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    first = plan_keys(inputs(plugins=["my_list"]))
    os.utime(tmp_path / "my_list.py", (0, 0))
    same = plan_keys(inputs(plugins=["my_list"]))
    kinds.write_text(kinds.read_text().replace("()\n", "[]\n"))
    other = plan_keys(inputs(plugins=["my_list"]))
    del sys.modules["my_list"], sys.modules["my_kinds"]
    assert first == same != other
