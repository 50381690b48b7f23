"""Prints docs/reference.md from the commands and the models: python -m tests.reference > docs/reference.md"""

import json
import types
from typing import Annotated, Literal, Union, get_args, get_origin

import typer.main
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from rise_ray import cli
from rise_ray.config import Settings, load_settings
from rise_ray.recordings import manifest

INTRODUCTION = """\
# Reference

Generated from the code by `python -m tests.reference > docs/reference.md`.

Every path may be local or `s3://`. Results go to standard output, and progress to standard error.

| Exit status | Meaning |
|---|---|
| 0 | Done |
| 2 | Bad input or usage. The message names the file, the field and the fix. |
| 1 | Anything else, including a run that finished with some recordings failed |
"""
SETTINGS = """\
## Settings

Every command starts from the settings in the run directory's `run.json`, applies `--preset`, then `--config FILE`, then
each `--set KEY=VALUE`, and prints what differs. A preset keeps the values that you have set: `--reset-settings` drops
them. In a new directory with no `--preset`, a local run on a machine without CUDA takes `cpu`, and any other takes
`paper`. The default shown is the `paper` preset's.
"""
COMMON_OPTIONS = ("preset", "config", "sets", "reset", "address", "prune")
NAMES = {str: "text", int: "integer", float: "number", bool: "true or false"}


def kind(annotation):
    origin, parts = get_origin(annotation), [part for part in get_args(annotation) if part is not type(None)]
    if origin is Annotated:
        return kind(parts[0])
    if origin is Literal:
        return ", ".join(f"`{part}`" for part in parts)
    if origin in (Union, types.UnionType):
        return " or ".join(map(kind, parts))
    if origin is dict:
        return f"map to {kind(parts[1])}"
    if origin in (list, tuple):
        return f"list of {kind(parts[0])}"
    return NAMES.get(annotation) or f"[{annotation.__name__}](#{annotation.__name__.lower()})"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(" ".join(c.split()).replace("|", "\\|") for c in line) + " |\n" for line in lines)


def shown(value):
    return "" if value is None else f"`{json.dumps(to_jsonable_python(value))}`"


def commands():
    yield "## Commands\n"
    for name, command in typer.main.get_command(cli.app).commands.items():
        arguments = [p.metavar for p in command.params if p.param_type_name == "argument"]
        options = [p for p in command.params if p.param_type_name == "option"]
        usage = {p: " ".join(filter(None, (p.opts[0], p.metavar))) for p in options}
        line = " ".join(["rise", name, *arguments, *(usage[p] for p in options if p.required)])
        rows = [[f"`{usage[p]}`", p.help] for p in options if p.name not in COMMON_OPTIONS]
        common = ", ".join(f"`{usage[p]}`" for p in options if p.name in COMMON_OPTIONS)
        yield f"### `{line}`\n\n{command.help}" + (f" It takes {common}." if common else "") + "\n"
        if rows:
            yield table(["Option", "Meaning"], rows)


def record(model):
    rows = [
        [
            f"`{name}`",
            kind(field.annotation),
            "required" if field.is_required() else shown(field.get_default(call_default_factory=True)),
            field.description or "",
        ]
        for name, field in model.model_fields.items()
    ]
    about = f"{' '.join(model.__doc__.split())}\n\n" if model.__doc__ else ""
    return f"### {model.__name__}\n\n{about}" + table(["Key", "Type", "Default", "Meaning"], rows)


def setting_rows(paper, cpu, prefix=""):
    for name, field in type(paper).model_fields.items():
        value, other = getattr(paper, name), getattr(cpu, name)
        if isinstance(value, BaseModel):
            yield from setting_rows(value, other, f"{prefix}{name}.")
        else:
            default = shown(value) + (f"; cpu: {shown(other)}" if other != value else "")
            yield [f"`{prefix}{name}`", kind(field.annotation), default.removeprefix("; "), field.description or ""]


def reference():
    from rise_ray.chat import Endpoint
    from rise_ray.vlm.settings import Hosted

    models = "Manifest Intersection Region Camera Recording View".split()  # noqa: SIM905
    parts = [INTRODUCTION, *commands()]
    parts += ["## Manifest\n\n[manifests/reference.yaml](../manifests/reference.yaml) uses every key.\n"]
    parts += [record(getattr(manifest, name)) for name in models]
    parts += [SETTINGS, table(["Key", "Type", "Default", "Meaning"], setting_rows(Settings(), load_settings("cpu")))]
    return "\n".join([*parts, record(Endpoint), record(Hosted)])


if __name__ == "__main__":
    print(reference(), end="")
