"""Finds the files in a run directory that match a stage's `output_patterns`."""

import re
from functools import cache
from urllib.parse import unquote

from rise_ray.pipeline.stage import AnyStage
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory, encode_id_path

_PLACEHOLDERS = {"{recording}": "(?P<recording>[^/]+/[^/]+)", "*": ".*"}
_PLACEHOLDER = re.compile(r"(\{recording\}|\*)")


def list_output_files(directory: RunDirectory, stage: AnyStage) -> dict[str, str | None]:
    """Return each file's relative path, with the name of its recording if the pattern has one."""
    outputs: dict[str, str | None] = {}
    list_directory = cache(lambda parent: [f"{parent}/{name}" for name in files.listing(directory.path(parent))])
    for pattern in stage.output_patterns:
        prefix = _PLACEHOLDER.split(pattern)[0]
        if prefix == pattern:
            candidates = [pattern] if files.is_file(directory.path(pattern)) else []
        else:
            candidates = list_directory(files.parent(prefix))
        for path in candidates:
            if match := _compile_pattern(pattern).fullmatch(path):
                name = match.groupdict().get("recording")
                outputs[path] = name and encode_id_path(*map(unquote, name.split("/")))
    return outputs


def is_output_path(stage: AnyStage, relative_path: str) -> bool:
    return any(_compile_pattern(pattern).fullmatch(relative_path) for pattern in stage.output_patterns)


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile("".join(_PLACEHOLDERS.get(part) or re.escape(part) for part in _PLACEHOLDER.split(pattern)))
