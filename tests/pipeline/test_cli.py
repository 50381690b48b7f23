"""The command as users run it."""

import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from rise_ray import api, cli
from rise_ray.config import load_settings
from rise_ray.inputs import InputError
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings
from tests.pipeline.helpers import edited, manifests, rise


def imported(*arguments):
    """The result of a command, and the packages that it loaded."""
    result = rise(*arguments, PYTHONPROFILEIMPORTTIME="1")
    lines = [line for line in result.stderr.splitlines() if line.startswith("import time:")]
    return result, {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_help_loads_nothing_slow():
    result, packages = imported("--help")
    assert (result.returncode, "evaluate-tracks" in result.stdout, "typer" in packages) == (0, True, True)
    assert not packages & {"ray", "numpy", "pydantic", "torch"}


def test_check_needs_no_ray(scenes):
    result, packages = imported("check", *manifests(scenes))
    assert result.returncode == 0
    assert result.stdout.startswith("north: ok: cameras: 3 (3 calibrated), recordings: 1, views to segment: 0 of 3\n")
    assert not packages & {"ray", "torch"}


def camera(**changes):
    return lambda site: site["cameras"][0].update(changes)


def view(**changes):
    return lambda site: site["recordings"][0]["views"]["cam0"].update(changes)


def upside_down(site):
    for one in site["cameras"]:
        flipped = np.array(one["world_to_camera"]) @ np.diag([1, -1, -1, 1])
        one["world_to_camera"] = flipped.tolist()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (view(video="gone.mp4"), ["manifest.yaml", "views.cam0.video", "gone.mp4", "correct the path"]),
        (camera(intrinsics=[[1, 0], [0, 1]]), ["manifest.yaml", "cameras[0].intrinsics", "3 x 3", "write it as"]),
        (camera(intrinsic=[]), ["manifest.yaml", "cameras[0]", "'intrinsic'", "did you mean 'intrinsics'"]),
        (camera(image_size=[1920, 1080]), ["cam0.masks.jsonl.gz", "image_size"]),
    ],
)
def test_a_bad_manifest_stops_a_run_before_ray(inputs, tmp_path, spoil, words):
    with edited(manifests(inputs)[0]) as site:
        spoil(site)
    result, packages = imported("track", manifests(inputs)[0], "--out", tmp_path / "out")
    assert (result.returncode, result.stdout) == (2, "")
    assert "Traceback" not in result.stderr
    assert "ray" not in packages
    assert all(word in result.stderr.splitlines()[-1] for word in words)


def refusal(*arguments):
    error = CliRunner().invoke(cli.app, list(map(str, arguments))).exception
    assert isinstance(error, InputError)
    return str(error)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (upside_down, "world_to_camera"),
        (lambda site: site["recordings"][0].update(start=100), "lower start"),
        (lambda site: site["recordings"][0].update(fps=7), "multiple of 5"),
        (view(video="priors.json"), "priors.json"),
        (view(masks="signals.csv"), "signals.csv: line 1"),
    ],
)
def test_check_names_the_problem(inputs, spoil, message):
    with edited(manifests(inputs)[0]) as site:
        spoil(site)
    assert message in refusal("check", manifests(inputs)[0])


def test_init_writes_a_manifest_that_passes_the_check(scenes, tmp_path):
    shutil.copy(scenes / "north/cam0.mp4", tmp_path)
    written = CliRunner().invoke(cli.app, ["init", str(tmp_path)]).stdout.splitlines()[0].removeprefix("Wrote ")
    assert "views to segment: 1 of 1" in CliRunner().invoke(cli.app, ["check", written]).stdout


def test_swapped_views_are_found_by_the_check_and_by_a_run(in_process, tmp_path):
    path = write_scene(SceneSettings(seconds=20, fps=5, image_size=(640, 360), video=False), str(tmp_path))
    with edited(path) as site:
        views = site["recordings"][0]["views"]
        views["cam0"], views["cam1"] = views["cam1"], views["cam0"]
    assert "seem swapped" in refusal("check", path)
    assert "seem swapped" in refusal("track", path, "--out", tmp_path / "out")


def test_check_warns_of_a_wrong_clock_and_draws_pictures(inputs, tmp_path):
    with edited(manifests(inputs)[0]) as site:
        view(offset=600)(site)
    result = CliRunner().invoke(cli.app, ["check", manifests(inputs)[0], "--pictures", str(tmp_path / "pictures")])
    assert result.exit_code == 0
    assert "600 s to 608 s" in result.stderr
    assert len([path for path in (tmp_path / "pictures").rglob("*") if path.is_file()]) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "train.epoch=1"], "did you mean 'epochs'"),
        (["--set", "train.epochs"], "write key=value"),
        (["--set", "train.epochs=many"], "train.epochs"),
        (["--preset", "gpu"], "no such preset"),
        (["--config", "gone.yaml"], "gone.yaml"),
        (["--set", "model.name=/no/such/model"], "model.name"),
    ],
)
def test_bad_settings_stop_a_run_before_it_writes(scenes, tmp_path, no_workers, arguments, message):
    assert message in refusal("run", *manifests(scenes), "--out", tmp_path / "out", *arguments)
    assert not (tmp_path / "out").exists()


def test_a_file_then_single_values_are_laid_over_the_preset(tmp_path):
    (tmp_path / "mine.yaml").write_text("train: {epochs: 5, rank: 2}")
    settings = load_settings("cpu", str(tmp_path / "mine.yaml"), ["train.epochs=7", "report.notice=a: b # c"])
    assert (settings.train.epochs, settings.train.rank, settings.report.notice) == (7, 2, "a: b # c")
    assert settings.segmentation.segmenter == "open"


def test_only_a_local_run_without_cuda_takes_the_cpu_preset(monkeypatch, capsys):
    monkeypatch.setattr(api, "has_cuda", lambda: False)
    assert api.default_settings("10.0.0.1:6379") == load_settings("paper")
    assert api.default_settings() == load_settings("cpu")
    assert "cpu preset" in capsys.readouterr().err
    monkeypatch.setattr(api, "has_cuda", lambda: True)
    assert api.default_settings() == load_settings("paper")


@pytest.mark.parametrize("command", ["train", "predict", "score", "report", "status"])
def test_a_folder_that_is_no_run_is_refused_and_left_alone(command, tmp_path):
    assert str(tmp_path) in refusal(command, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_dashboard_s_address_is_refused(scenes, tmp_path):
    result = rise("track", manifests(scenes)[0], "--out", tmp_path, RAY_ADDRESS="http://127.0.0.1:8265")
    assert (result.returncode, "submit a job" in result.stderr) == (2, True)


def test_a_folder_of_another_format_is_refused(scenes, tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 2}')
    assert "format_version: is 2" in refusal("track", *manifests(scenes), "--out", tmp_path)


def test_a_job_may_not_write_into_its_working_directory(scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    out = tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1/runs"
    assert "Ray deletes" in refusal("track", *manifests(scenes), "--out", out)


def test_anyone_s_predictions_are_scored_without_ray_or_torch(tmp_path):
    question = {"id": "q", "type": "t", "format": "choice", "scope": "static", "text": "Which?", "refs": []}
    (tmp_path / "Q.jsonl").write_text(json.dumps(question | {"options": {"A": "one", "B": "two"}, "answer": "B"}))
    (tmp_path / "P.jsonl").write_text('{"id": "q", "text": "B"}')
    arguments = "--questions", tmp_path / "Q.jsonl", "--predictions", tmp_path / "P.jsonl", "--json"
    result, packages = imported("score", *arguments)
    assert json.loads(result.stdout)["choice"] == 1
    assert not packages & {"ray", "torch"}
    assert rise("score", *arguments[:2]).returncode == 2


def test_the_truth_scores_perfectly_against_itself(scenes):
    truth = str(scenes / "north/truth.parquet")
    result = CliRunner().invoke(cli.app, ["evaluate-tracks", manifests(scenes)[0], truth, truth, "--json"])
    assert json.loads(result.stdout)["all"]["MOTA"] == 100
