"""Validation of what users write: every refusal names the file, the field and the fix."""

import difflib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, cast

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

MAX_PROBLEMS_SHOWN = 10
MAX_YAML_BYTES = 16 << 20  # a manifest of 10,000 recordings is a quarter of this
MAX_YAML_VALUES = 1_000_000  # with its aliases written out
MAX_YAML_DEPTH = 32  # a manifest needs 8


class InputError(Exception):
    """Input that the user must correct. The command line prints the message alone and exits with 2."""


class Strict(BaseModel):
    """A frozen record that refuses unknown keys. A string below a field is that field's documentation."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and cls.model_config["extra"] == "forbid":
            known = cls.model_fields
            unknown = [str(key) for key in data if key not in known]
            if unknown:
                raise ValueError("; ".join(f"unknown key {key!r}: {suggest(key, known)}" for key in unknown))
        return data


ANY_CASE = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
"""For a keyword, as in `Annotated[Literal["car"], ANY_CASE]`: `Car` is `car`."""


def readable(known: int) -> AfterValidator:
    """For a `format_version` field."""

    def check(version: int) -> int:
        if version != known:
            raise ValueError(f"is {version}, and this release reads {known}: upgrade rise-ray")
        return version

    return AfterValidator(check)


def suggest(word: str, choices: Iterable[str]) -> str:
    """The fix for a word that is not among the choices."""
    known = list(choices)
    if unicodedata.normalize("NFC", word) in (unicodedata.normalize("NFC", choice) for choice in known):
        return "it is spelt with its accents stored another way: copy it from where it is defined"
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(known)}"


def explain(error: ValidationError, source: str) -> InputError:
    """One line for each problem: `source: field: what is wrong`."""
    lines = []
    for problem in error.errors()[:MAX_PROBLEMS_SHOWN]:
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]).lstrip(".")
        if problem["type"] == "missing":
            message = "is missing: add it"
        elif problem["type"] in ("model_type", "dataclass_type"):
            message = f"must be keys with values, not {problem['input']!r:.60}: check its indentation and brackets"
        elif problem["type"] == "value_error":
            message = str(problem["ctx"]["error"])
        else:
            message = f"{problem['msg']}, not {problem['input']!r:.60}"
        lines.append(": ".join(filter(None, (source, place, message))))
    if error.error_count() > MAX_PROBLEMS_SHOWN:
        lines.append(f"{source}: and {error.error_count() - MAX_PROBLEMS_SHOWN} more problems")
    return InputError("\n".join(lines))


def validate[Model: BaseModel](model: type[Model], data: object, source: str, context: object = None) -> Model:
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        raise explain(error, source) from None


class _TextLoader(yaml.CSafeLoader):
    """Leaves scalars as text for the models to convert, so that ids such as 007, no and 2024-05-01 survive."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


@dataclass
class _Collection:
    anchor: str | None
    is_mapping: bool
    values_before: int
    children: int = 0
    keys: set[str] = field(default_factory=set)


def _check_yaml(content: bytes | str) -> None:
    """Refuses repeated keys, and what would take too much time or memory to build."""
    inside, sizes, values = [_Collection(None, False, 0)], dict[str | None, int](), 0
    for event in yaml.parse(content, _TextLoader):
        parent, problem = inside[-1], None
        if isinstance(event, yaml.CollectionEndEvent):
            sizes[parent.anchor] = values - inside.pop().values_before
        if not isinstance(event, yaml.NodeEvent):
            continue
        if isinstance(event, yaml.ScalarEvent) and parent.is_mapping and parent.children % 2 == 0:
            problem = f"the key {event.value!r:.60} is repeated" if event.value in parent.keys else None
            parent.keys.add(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            inside.append(_Collection(event.anchor, isinstance(event, yaml.MappingStartEvent), values))
            sizes[event.anchor] = MAX_YAML_VALUES  # until it ends: an alias inside it would never end
        parent.children += 1
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(inside) > MAX_YAML_DEPTH:
            problem = f"it is nested over {MAX_YAML_DEPTH} deep"
        if values > MAX_YAML_VALUES:
            problem = f"the file holds over {MAX_YAML_VALUES:,} values, counting those of its aliases"
        if problem:
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=cast(yaml.Mark, event.start_mark))


def _shown_line(content: bytes | str, index: int) -> str:
    """Quoted, so that a tab or a no-break space shows."""
    lines = (content if isinstance(content, str) else content.decode("utf-8-sig", "replace")).splitlines()
    return f"line {index + 1}: {''.join(lines[index : index + 1])!r:.80}: "


def parse_yaml(content: bytes | str, source: str) -> Any:
    """YAML or JSON with every scalar but null as text."""
    try:
        _check_yaml(content)
        return yaml.load(content, _TextLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "scanning" in (error.context or "") else error.problem_mark
        place = _shown_line(content, mark.line) if mark else ""
        problem = ": ".join(filter(None, (error.context, error.problem)))
        fix = "indent with spaces, quote text that starts with a symbol, and close each bracket"
        raise InputError(f"{source}: {place}{problem}: {fix if error.context else 'correct the YAML there'}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not a YAML text ({str(error).splitlines()[0]}): save it as UTF-8") from None
    except (ValueError, KeyError, AttributeError) as error:
        raise InputError(f"{source}: a value does not fit its !!tag ({error}): remove the tag") from None
