"""Times and numbers in the names of files."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from rise_ray.inputs import InputError

_DATE = re.compile(
    r"(?<!\d)20\d\d(\D?)[01]\d(\D?)[0-3]\d(\D?)[0-2]\d(\D?)[0-5]\d(\D?)[0-5]\d(?:(?P<gap>\D?)\d{2,6})?(?!\d)"
)
_UNIX_TIME = re.compile(r"(?<!\d)1\d{9}(?:(?P<gap>[._]?)\d{3,9})?(?!\d)")


def parse_time(text: str, time_format: str) -> datetime:
    """As `strptime`, in UTC unless a zone is named. `%s` is the ten digits of a Unix time, and `%f` its fraction.

    A last `*` stands for the rest of the text.
    """
    if time_format.endswith("*"):
        for length in range(len(text), 0, -1):
            with suppress(ValueError):
                return parse_time(text[:length], time_format.rstrip("*"))
    if "%s" not in time_format:
        moment = datetime.strptime(text, time_format)
        return moment.replace(tzinfo=moment.tzinfo or UTC)
    pattern = re.escape(time_format).replace("%s", r"(?P<whole>\d{10})").replace("%f", r"(?P<fraction>\d+)")
    if not (found := re.fullmatch(pattern, text)):
        raise ValueError(f"{text!r} does not fit {time_format!r}")
    fraction = float(f"0.{found.groupdict().get('fraction', 0)}")
    return datetime.fromtimestamp(int(found["whole"]), UTC) + timedelta(seconds=fraction)


def named_times(folder: str, names: Iterable[str], time_format: str) -> dict[datetime, str]:
    """Each name by its time, in order of time."""
    found: dict[datetime, str] = {}
    for name in names:
        try:
            moment = parse_time(posixpath.splitext(name)[0], time_format)
        except (ValueError, re.error):
            raise InputError(
                f"{folder}: the name {name!r} does not fit time_format {time_format!r}: correct one of them"
            ) from None
        if found.setdefault(moment, name) != name:
            raise InputError(f"{folder}: {found[moment]!r} and {name!r} have the same time: remove one")
    return dict(sorted(found.items()))


def numbers(name: str) -> tuple[int, ...]:
    """Those before its extension."""
    return tuple(map(int, re.findall(r"\d+", posixpath.splitext(name)[0])))


def counted(folder: str, names: Sequence[str]) -> dict[int, str]:
    """Each name by the one number in which the names differ, in its order."""
    rows = [numbers(name) for name in names]
    varying = [column for column in zip(*rows, strict=False) if len(set(column)) > 1]
    if len(names) > 1 and (len(varying) != 1 or len(set(varying[0])) < len(names) or len(set(map(len, rows))) > 1):
        raise InputError(
            f"{folder}: its pictures, from {names[0]!r} to {names[-1]!r}, are not told apart by one number each: "
            "choose one camera's with a pattern, as in frames/north_*.jpg, or give their time_format"
        )
    return dict(sorted(zip(varying[0], names, strict=True))) if varying else dict(enumerate(names))


def guess_time_format(stem: str) -> str | None:
    """For a name that holds a date and a time, from the year down, or a Unix time."""
    escaped = stem.replace("%", "%%")
    if found := _DATE.search(escaped):
        codes = "".join(code + gap for code, gap in zip(("%Y", "%m", "%d", "%H", "%M"), found.groups(), strict=False))
        codes += "%S"
    elif found := _UNIX_TIME.search(escaped):
        codes = "%s"
    else:
        return None
    fraction = "" if found["gap"] is None else found["gap"] + "%f"
    rest = escaped[found.end() :]
    if end := _DATE.search(rest):  # recorders name a file by when it starts and when it ends
        rest = rest[: end.start()] + "*"
    return escaped[: found.start()] + codes + fraction + rest
