"""The question types of a run: the built-in ones and the plugins'."""

import hashlib
import inspect
from importlib import import_module
from pathlib import Path
from types import ModuleType

from rise_ray.inputs import InputError, suggest
from rise_ray.qa.declaration import QuestionType
from rise_ray.qa.settings import QaSettings
from rise_ray.qa.types import approach, motion, pairs, presence, site

BUILT_IN: list[QuestionType] = [*site.TYPES, *presence.TYPES, *motion.TYPES, *approach.TYPES, *pairs.TYPES]


def plugin(name: str) -> ModuleType:
    try:
        module = import_module(name)
    except (ImportError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(
            f"qa.plugins: {name!r} cannot be imported ({error}): name a module on PYTHONPATH, without `.py`"
        ) from None
    types = getattr(module, "TYPES", None)
    if not isinstance(types, list | tuple) or not all(isinstance(kind, QuestionType) for kind in types):
        raise InputError(f"qa.plugins: {name!r} has no list TYPES of question types: add `TYPES = [my_type]`")
    return module


def plugin_digests(settings: QaSettings) -> list[str]:
    """Of each plugin's source, and that of the modules that define its types. By content, since a Ray job unpacks
    its code anew each time."""
    digests = []
    for module in map(plugin, settings.plugins):
        for source in dict.fromkeys([module, *(inspect.getmodule(kind.facts) for kind in module.TYPES)]):
            if path := getattr(source, "__file__", None):
                digests.append(hashlib.sha256(Path(path).read_bytes()).hexdigest())
    return digests


def known_types(settings: QaSettings) -> dict[str, QuestionType]:
    """By name, whether or not they are asked."""
    known: dict[str, QuestionType] = {}
    for kind in [*BUILT_IN, *(kind for name in settings.plugins for kind in plugin(name).TYPES)]:
        if known.setdefault(kind.name, kind) is not kind:
            raise InputError(f"qa.plugins: two question types are named {kind.name!r}: rename yours")
    return known


def question_types(settings: QaSettings) -> list[QuestionType]:
    known = known_types(settings)
    for name in settings.types or ():
        if name not in known:
            raise InputError(f"qa.types: there is no type {name!r}: {suggest(name, known)}")
        if known[name].oracle == "model" and settings.oracle is None:
            raise InputError(f"qa.types: only a model can answer {name!r}: set qa.oracle, or leave the type out")
    wanted = [kind for name, kind in known.items() if settings.types is None or name in settings.types]
    return [kind for kind in wanted if kind.oracle == "geometry" or settings.oracle]
