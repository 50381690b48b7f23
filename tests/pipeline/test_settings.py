"""Every command starts from run.json, and a refused one leaves it as it was."""

import pytest

from rise_ray import api
from rise_ray.config import diff_settings, load_settings, switch_preset
from rise_ray.inputs import InputError
from tests.pipeline.helpers import edited, invoke_cli, manifests, quick, stamps


@pytest.mark.parametrize("options", [[], ["--preset", "cpu"]])
@pytest.mark.parametrize("command", ["segment", "track", "qa", "run"])
def test_rerun_keeps_earlier_settings(out, inputs, no_workers, command, options):
    before = stamps(out)
    assert not invoke_cli(command, *manifests(inputs), "--out", out, *options)
    assert stamps(out) == before


def test_changed_settings_are_printed_and_can_be_reset(out, inputs, capsys):
    invoke_cli("qa", *manifests(inputs), "--out", out, "--set", "qa.test_questions=reviewed")
    assert 'qa.test_questions: "all" -> "reviewed"' in capsys.readouterr().err
    assert "and 0 test questions" in api.qa(manifests(inputs), out)["qa"].result
    assert "->" not in capsys.readouterr().err
    invoke_cli("segment", *manifests(inputs), "--out", out, "--preset", "cpu", "--reset-settings")
    assert api.recorded_settings(out) == load_settings("cpu")


def test_another_preset_keeps_the_values_that_the_user_set():
    overrides = ["qa.test_questions=reviewed", "train.max_steps=7", "segmentation.labels={van: car}"]
    settings = load_settings("cpu", sets=overrides)
    assert switch_preset(settings, "cpu") == settings
    assert not diff_settings(switch_preset(settings, "paper"), load_settings("paper", sets=overrides))


@pytest.mark.parametrize(
    "arguments",
    [
        ["report", "--set", "qa.blur=false"],
        ["score", "--set", "train.seed=5", "--set", "predict.max_tokens=9"],
        ["train", "--set", "train.validation=[nowhere]"],
        ["train", "--set", "train.seed=5", "--set", "train.workers=2"],
        ["predict", "--set", "predict.max_tokens=9", "--set", "cluster.require_gpus=true"],
    ],
)
def test_refused_command_changes_nothing(out, monkeypatch, arguments):
    monkeypatch.setattr("rise_ray.pipeline.execution.executor.has_cuda", lambda: False)
    before = {name: (out / name).read_bytes() for name in stamps(out)}
    with pytest.raises(InputError):
        invoke_cli(arguments[0], out, *arguments[1:])
    assert {name: (out / name).read_bytes() for name in stamps(out)} == before


def test_impossible_split_is_refused_before_any_write(out, inputs, model, no_workers):
    with edited(manifests(inputs)[0]) as intersection:
        intersection["split"] = "test"
    before = stamps(out)
    with pytest.raises(InputError, match=r"split\.json"):
        api.run(manifests(inputs), out, quick(model, "tracking.voxel=0.5"))
    assert stamps(out) == before
