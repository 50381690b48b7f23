"""The paths in a manifest: made absolute, and looked up all at once."""

import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from pydantic import AfterValidator, BaseModel, ValidationInfo

from rise_ray.inputs import validate
from rise_ray.storage import files
from rise_ray.storage.survey import Survey

_REQUESTS = 32  # paths that are looked up at once: on S3, each takes tens of milliseconds

_Test = Callable[[str], bool]


@dataclass
class _Paths:
    folder: str
    found: dict[tuple[_Test, str], str | None] = field(default_factory=dict)
    """For each test and path as typed, where it is. One that has not been looked up yet is taken to be as typed."""

    def look_up(self, test: _Test, path: str) -> str | None:
        """Windows separates folders with backslashes, and macOS stores accents apart from their letters."""
        slashed = path.replace("\\", "/")
        spellings = (path, slashed, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed))
        return next(filter(test, dict.fromkeys(files.resolve(one, self.folder) for one in spellings)), None)


def existing(test: _Test, kind: str) -> AfterValidator:
    """For a field that is a path which passes `test`. It acts only within `validate_with_paths`."""

    def check(path: str, info: ValidationInfo) -> str:
        if info.context is None:
            return path
        resolved = files.resolve(path, info.context.folder)
        found: str | None = info.context.found.setdefault((test, path), resolved)
        if found is None:
            raise ValueError(f"there is no {kind} {resolved}: correct the path, which is relative to the manifest")
        return found

    return AfterValidator(check)


def validate_with_paths[Model: BaseModel](
    model: type[Model], data: object, source: str, *, must_exist: bool = True
) -> Model:
    """Paths are relative to the file `source`. A second pass is needed only where one is not as it was typed.

    Without `must_exist`, a path that is not found stays as it was typed.
    """
    paths = _Paths(files.parent(files.resolve(source)))
    valid, typed = validate(model, data, source, context=paths), paths.found
    with ThreadPoolExecutor(_REQUESTS, initializer=Survey().join) as pool:
        paths.found = dict(zip(typed, pool.map(lambda key: paths.look_up(*key), typed), strict=True))
    if not must_exist:
        paths.found = {key: path or typed[key] for key, path in paths.found.items()}
    return valid if paths.found == typed else validate(model, data, source, context=paths)
