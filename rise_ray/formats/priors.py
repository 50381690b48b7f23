"""Priors, which only an Oracle sees: an intersection's lanes, markings and signals, and a recording's signal log."""

import csv
import io
import re
from dataclasses import dataclass
from typing import Annotated, Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from rise_ray.arrays import Floats, Texts
from rise_ray.inputs import ANY_CASE, InputError, Strict, validate
from rise_ray.storage import files
from rise_ray.storage.saved import read_saved, read_yaml

Point = tuple[float, float]
Line = Annotated[list[Point], Field(min_length=2)]
Outline = Annotated[list[Point], Field(min_length=3)]
Layout = Literal["crossroads", "t-junction", "roundabout", "multi-arm"]
Movement = Literal["left", "straight", "right"]
SignalState = Literal["red", "yellow", "green"]


class Lane(Strict):
    """One lane of an arm, outside the junction. A lane that enters ends at its stop line."""

    arm: str
    """Any name, shared by all lanes of one road into and out of the junction."""
    left: Line
    """Metres, like `right`: the edge on the driver's left, in the direction of travel."""
    right: Line
    movements: list[Annotated[Movement, ANY_CASE]] = Field(default_factory=list)
    """What an entering lane permits. Empty for a lane that leaves the junction."""
    signal: str | None = None
    """The signal group that governs it."""

    @property
    def runs_together(self) -> bool:
        """Whether both edges run the same way, with `left` on the left."""
        left, right = np.array(self.left), np.array(self.right)
        ahead, across = left[-1] - left[0], left[0] - right[0] + left[-1] - right[-1]
        return bool(ahead @ (right[-1] - right[0]) > 0 and ahead[0] * across[1] - ahead[1] * across[0] > 0)


class SignalHead(Strict):
    """Upright, with red at the top."""

    group: str
    centre: tuple[float, float, float]
    """Metres."""
    facing: float
    """Radians, anticlockwise from +x: the direction in which the lamps shine."""
    size: tuple[float, float] = (0.4, 1.1)
    """Metres: width and height."""

    @property
    def face(self) -> Floats:
        """(4, 3) metres: the corners of its front, bottom before top, on one side and then on the other."""
        across = np.array([-np.sin(self.facing), np.cos(self.facing), 0]) * self.size[0] / 2
        return np.array([self.centre + x * across + (0, 0, z * self.size[1] / 2) for x in (-1, 1) for z in (-1, 1)])

    def turned_to(self, eye: Floats) -> float:
        """The cosine of the angle between where its lamps shine and the way to a point (3,)."""
        towards = eye - self.centre
        return float((np.cos(self.facing), np.sin(self.facing), 0) @ towards / np.linalg.norm(towards))


class SignalRegion(Strict):
    group: str
    box: tuple[float, float, float, float]
    """Pixels: x1, y1, x2, y2 around one head."""


class ViewPriors(Strict):
    """Drawn in one view, in pixels. Each kind that is given replaces the intersection's in that view."""

    stop_lines: list[tuple[Point, Point]] | None = None
    crosswalks: list[Outline] | None = None
    signal_regions: list[SignalRegion] | None = None


class Priors(Strict):
    """In the manifest's coordinates. A kind that is listed at all must be listed in full."""

    layout: Annotated[Layout | None, ANY_CASE] = None
    """By default, what the number of arms implies."""
    lanes: list[Lane] = Field(default_factory=list)
    stop_lines: list[tuple[Point, Point]] = Field(default_factory=list)
    crosswalks: list[Outline] = Field(default_factory=list)
    signal_heads: list[SignalHead] = Field(default_factory=list)
    views: dict[str, ViewPriors] = Field(default_factory=dict)
    """By camera id."""

    @model_validator(mode="after")
    def _edges_run_together(self) -> Self:
        for index, lane in enumerate(self.lanes):
            if not lane.runs_together:
                raise ValueError(
                    f"lanes[{index}]: its edges are swapped or reversed: list both in the direction of travel, "
                    "with `left` on the driver's left"
                )
        return self

    @classmethod
    def read(cls, path: str) -> Self:
        """From YAML or JSON."""
        return validate(cls, read_yaml(path), path)

    def write(self, path: str) -> None:
        files.write_bytes(path, self.model_dump_json(indent=1, exclude_defaults=True).encode())


_TIME_COLUMNS = {"time": 1.0, "timestamp(ms)": 1e-3}  # seconds a unit
_HEADER = re.compile(r'^(.*[,;\t])?[ "]*(time|timestamp\(ms\))[ "]*([,;\t].*)?$', re.IGNORECASE | re.MULTILINE)
_FRAME_COLUMN = "rawframeid"
_STATES = {state: state for state in get_args(SignalState)} | {"amber": "yellow", "off": "", "unknown": ""}
_STATE_CODES = {"0": "red", "1": "green", "3": "yellow"}  # of logs with `timestamp(ms)`, as SinD publishes them


def _table(path: str) -> tuple[list[tuple[int, list[str]]], str]:
    """The rows from the header on, each with its line number, and their delimiter. Exports put titles above."""
    try:
        text = io.StringIO(read_saved(path).decode("utf-8-sig"), newline=None).read()
        header = _HEADER.search(text)
        start, delimiter = (header.start(), max(",;\t", key=header[0].count)) if header else (0, ",")
        lines = enumerate(csv.reader(io.StringIO(text[start:]), delimiter=delimiter), text.count("\n", 0, start) + 1)
        return [(number, [cell.strip() for cell in row]) for number, row in lines if "".join(row).strip()], delimiter
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path}: is not a table in UTF-8 text ({error}): save it as CSV UTF-8") from None


@dataclass(frozen=True)
class SignalLog:
    """A controller's log. A state holds until the next row, and the last row ends the log."""

    times: Floats
    """(rows,) seconds on the recording's clock, rising."""
    states: dict[str, Texts]
    """(rows,) by signal group: a `SignalState`, or empty where it is unknown."""

    def at(self, group: str, times: Floats) -> Texts:
        """Empty outside the log."""
        rows = np.searchsorted(self.times, times, "right") - 1
        return np.where((rows >= 0) & (times <= self.times[-1]), self.states[group][rows], "")

    @classmethod
    def read(cls, path: str, offset: float = 0.0) -> Self:
        """CSV with the column `time` and one for each group; others are ignored. `offset` is added to its times."""
        rows, delimiter = _table(path)
        header = rows[0][1] if rows else []
        clock = next((name for name in header if name.lower() in _TIME_COLUMNS), None)
        if clock is None or len(rows) < 2 or len(set(header) - {""}) < sum(map(bool, header)):
            raise InputError(
                f"{path}: needs a first row of distinct names: `time` (seconds) and each "
                "signal group, then a row for each change"
            )
        known = _STATES if clock.lower() == "time" else _STATES | _STATE_CODES
        stated = {name for _, row in rows[1:] for name, cell in zip(header, row, strict=False) if cell.lower() in known}
        groups = [name for name in header if name in stated - {"", clock} and name.lower() != _FRAME_COLUMN]
        found: dict[float, list[str]] = {}
        for number, row in rows[1:]:
            cells = dict(zip(header, row, strict=False))
            try:
                time = float(cells.get(clock, "").replace(",", "." if delimiter == ";" else ","))
            except ValueError:
                time = np.nan
            if not np.isfinite(time):
                raise InputError(f"{path}: line {number}: {clock}: {cells.get(clock)!r} is no number: write it as 12.5")
            for group in groups:
                if (cell := cells.get(group, "")).lower() not in known:
                    raise InputError(f"{path}: line {number}: {group}: {cell!r}: use one of {', '.join(known)}")
            states = [known[cells[group].lower()] for group in groups]
            if found.setdefault(time, states) != states:
                raise InputError(f"{path}: line {number}: another row gives other states at {time:g}: remove one")
        if not groups:
            raise InputError(f"{path}: no column holds signal states: write them as {', '.join(known)}")
        times = sorted(found)
        columns = np.array([found[time] for time in times], np.str_).T
        return cls(np.array(times) * _TIME_COLUMNS[clock.lower()] + offset, dict(zip(groups, columns, strict=True)))

    def write(self, path: str) -> None:
        text = io.StringIO()
        columns = [[state or "unknown" for state in states] for states in self.states.values()]
        csv.writer(text).writerows([["time", *self.states], *zip(self.times.tolist(), *columns, strict=True)])
        files.write_bytes(path, text.getvalue().encode())
