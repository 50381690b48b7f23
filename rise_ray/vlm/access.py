"""Finds out in seconds, without torch, whether each model can be had, and which version of it."""

from dataclasses import dataclass

from rise_ray.inputs import InputError
from rise_ray.storage.model_hub import Revisions, resolve_model
from rise_ray.vlm.settings import ModelSettings

FAMILIES = {
    "idefics3": "smolvlm",
    "smolvlm": "smolvlm",
    "qwen2_5_vl": "qwen2_5_vl",
    "qwen3_vl": "qwen3_vl",
    "internvl": "internvl",
    "minicpmv4_6": "minicpm",
    "minicpmv4_7": "minicpm",
}
"""The module under `vlm/families/` for each `model_type` of transformers."""


@dataclass(frozen=True)
class Source:
    """One version of one model."""

    name: str
    family: str
    revision: str
    """The hub's commit, or a local directory's fingerprint."""


def check_access(settings: ModelSettings, revisions: Revisions | None = None) -> list[Source]:
    """Resolve `model.name`, then each of `model.others`, at their `revisions` or else at the hub's latest."""
    revisions = revisions or {}
    sources = (
        _resolve_source(name, "model.name" if name == settings.name else "model.others", revisions.get(name))
        for name in settings.names
    )
    return list(dict.fromkeys(sources))


def _resolve_source(name: str, field: str, revision: str | None) -> Source:
    checkpoint = resolve_model(name, field, revision)
    kind = checkpoint.config.get("model_type")
    if kind not in FAMILIES:
        raise InputError(
            f"{field}: {name} is a model of type {kind!r}: name one of type {', '.join(FAMILIES)} in the layout of "
            "transformers (such as OpenGVLab/InternVL3-8B-hf), or serve it and list it under predict.hosted"
        )
    return Source(checkpoint.name, FAMILIES[kind], checkpoint.revision)
