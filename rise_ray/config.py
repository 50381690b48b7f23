"""The one tree of settings: a preset, then a file, then single values."""

from collections.abc import Sequence
from importlib.resources import files as package_files
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field, PositiveInt

from rise_ray.inputs import InputError, Strict, parse_yaml, suggest, validate
from rise_ray.qa.settings import QaSettings
from rise_ray.recordings.windows import WindowSettings
from rise_ray.reports.settings import ReportSettings
from rise_ray.segmentation.settings import SegmentationSettings
from rise_ray.storage.saved import read_yaml
from rise_ray.tracking.settings import TrackingSettings
from rise_ray.vlm.settings import ModelSettings, PredictSettings, TrainSettings

Preset = Literal["paper", "cpu"]


class ClusterSettings(Strict):
    """How work is spread. No result depends on these."""

    require_gpus: bool = True
    """Refuse to run a model on a cluster that has no GPU and can add none."""
    gpus_per_actor: float = Field(default=1.0, ge=0.05, le=1)
    """Below 1, several actors that segment or predict share a GPU."""
    max_actors: PositiveInt | None = None
    """The most actors in one pool. By default there is one for each GPU, or for each CPU."""
    cpus: PositiveInt | None = None
    """The CPUs of a local Ray instance. By default, all of the machine's."""


class Settings(Strict):
    """The defaults are the `paper` preset."""

    windows: WindowSettings = WindowSettings()
    segmentation: SegmentationSettings = SegmentationSettings()
    tracking: TrackingSettings = TrackingSettings()
    qa: QaSettings = QaSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    predict: PredictSettings = PredictSettings()
    report: ReportSettings = ReportSettings()
    cluster: ClusterSettings = ClusterSettings()
    revisions: dict[str, str] = Field(default_factory=dict)
    """The commit of each hub model, by name. A run pins the first that it resolves. Give `main` to take the latest."""


def load_settings(base: str | Settings = "paper", config: str | None = None, sets: Sequence[str] = ()) -> Settings:
    """`base` is a preset's name or whole settings, `config` a YAML file, and each of `sets` is `key=value`."""
    settings = base if isinstance(base, Settings) else _preset(base)
    if config is not None:
        settings = change(settings, read_yaml(config) or {}, config)
    changes: dict[str, Any] = {}
    for assignment in sets:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: has no value: write key=value, as in --set train.epochs=1")
        # Only lists, maps and null are YAML, so that a text may hold a colon or a hash.
        value = parse_yaml(text, f"--set {key}") if text.startswith(("[", "{")) or text == "null" else text
        changes = _merged(changes, _nest_value(key.strip(), value))
    return change(settings, changes, "--set")


def change(settings: Settings, changes: object, source: str) -> Settings:
    """`settings` with the nested values of `changes` in place of its own."""
    if not isinstance(changes, dict):
        raise InputError(f"{source}: holds no settings: write sections and keys, as in `train: {{epochs: 1}}`")
    return validate(Settings, _merged(settings.model_dump(), changes), source)


def switch_preset(settings: Settings, preset_name: str) -> Settings:
    """Return the preset `preset_name`, with the values in which `settings` differ from their own preset.

    Their own preset is the one that they differ from least, so naming it again changes nothing.
    """
    overrides = min((diff_settings(_preset(name), settings) for name in get_args(Preset)), key=len)
    changes: dict[str, Any] = {}
    for name, (_, value) in overrides.items():
        changes = _merged(changes, _nest_value(name, value))
    return change(_preset(preset_name), changes, f"--preset {preset_name}")


def diff_settings(old: BaseModel, new: BaseModel) -> dict[str, tuple[Any, Any]]:
    """Return the old and the new JSON value of each setting that differs, by its dotted name."""
    differences: dict[str, tuple[Any, Any]] = {}
    for (name, old_value), (_, new_value) in zip(old, new, strict=True):
        if isinstance(old_value, BaseModel) and isinstance(new_value, BaseModel):
            differences |= {f"{name}.{key}": values for key, values in diff_settings(old_value, new_value).items()}
        elif old_value != new_value:
            differences[name] = old.model_dump(mode="json")[name], new.model_dump(mode="json")[name]
    return differences


def _nest_value(dotted_name: str, value: Any) -> Any:
    for name in reversed(dotted_name.split(".")):
        value = {name: value}
    return value


def _preset(name: str) -> Settings:
    if name not in get_args(Preset):
        raise InputError(f"--preset {name}: no such preset: {suggest(name, get_args(Preset))}")
    text = package_files("rise_ray").joinpath("presets", f"{name}.yaml").read_text()
    return change(Settings(), parse_yaml(text, name) or {}, f"preset {name}")


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new
