"""The model Oracle: a multimodal model that sees all 20 frames of a clip and the references, and answers drafts."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, create_model

from rise_ray.chat import Request
from rise_ray.formats.questions import FUTURE_KEY_FRAMES, GRID
from rise_ray.inputs import Strict
from rise_ray.qa.agreement import agree
from rise_ray.qa.costs import CHOICE_TOKENS, LIST_TOKENS
from rise_ray.qa.declaration import QuestionType
from rise_ray.qa.drafts import Draft
from rise_ray.qa.geometry import as_box, direction
from rise_ray.qa.moments import NOW
from rise_ray.qa.scenes import Scene
from rise_ray.qa.structured import parse

_KEY_FRAMES = (0, NOW, *FUTURE_KEY_FRAMES)
_HEADINGS = ("right", "down-right", "down", "down-left", "left", "up-left", "up", "up-right")
_INSTRUCTIONS = (
    "These are frames 0 to 19 of a fixed roadside camera, 5 a second. The questions will be put to someone who sees "
    "only frames 0 to 4, so 'the frames shown' are those, 'the last frame' is frame 4, and 'the next 3 s' are frames "
    f"5 to 19. Answer with what really happens. A box or segment is [x1,y1,x2,y2] from 0 to {GRID}. A road user is "
    "named, in questions and in answers, by its box in frame 0. Reply with one JSON object that has each question's "
    "key. For a choice give the option's text. Give null where you cannot tell."
)
_Box = Annotated[list[Annotated[int, Field(ge=0, le=GRID)]], Field(min_length=4, max_length=4)]
_FORMS: dict[str, tuple[Any, str]] = {
    "boxes": (list[_Box], "a list of boxes"),
    "lines": (list[_Box], "a list of segments"),
    "future_boxes": (Annotated[list[_Box], Field(min_length=3, max_length=3)], "its boxes in frames 9, 14 and 19"),
    "interactions": (
        list[Annotated[list[_Box], Field(min_length=1, max_length=2)]],
        "a list of items: [box] for a road user, or [box,box] for a pair",
    ),
    "text": (str, "one sentence"),
}


class Flag(Strict):
    """A question on which the two Oracles disagree."""

    id: str
    type: str
    camera: str
    start: float
    geometry: Any
    model: Any


class Consultation:
    """One call, about one sample."""

    def __init__(self, scene: Scene, drafts: Sequence[Draft]) -> None:
        self._scene, self._drafts = scene, {f"q{number}": draft for number, draft in enumerate(drafts)}
        fields: dict[str, Any] = {
            key: ((Literal[tuple(kind.options)] if kind.options else _FORMS[kind.format][0]) | None, ...)
            for key, kind in ((key, draft.type) for key, draft in self._drafts.items())
        }
        self._record: type[BaseModel] = create_model("Answers", __config__={"extra": "forbid"}, **fields)

    def request(self, images: Sequence[bytes]) -> Request:
        lines = [_INSTRUCTIONS, f"References: {_compact(_references(self._scene))}"]
        for key, draft in self._drafts.items():
            form = _compact(draft.type.options) if draft.type.options else _FORMS[draft.type.format][1]
            refs = f" Refs: {', '.join(f'{{{n}}}={_compact(ref)}' for n, ref in enumerate(draft.refs))}."
            lines.append(f"{key}: {draft.text}{refs if draft.refs else ''} Answer: {form}")
        tokens = LIST_TOKENS + sum(CHOICE_TOKENS if d.type.options else LIST_TOKENS for d in self._drafts.values())
        schema = self._record.model_json_schema()
        return Request(images, "\n".join(lines), tokens, schema, lambda text: parse(self._record, text) is not None)

    def settle(self, reply: str, trust_model: bool) -> tuple[list[Draft], list[Flag]]:
        """The drafts that now have an answer, and the disagreements. An empty reply answers nothing."""
        answers, settled, flags = parse(self._record, reply), [], []
        where = {"camera": self._scene.view.camera.id, "start": self._scene.moment.start}
        for key, draft in self._drafts.items():
            answer = getattr(answers, key, None)
            answer = answer if _has_extent(draft.type, answer) else None
            standing = answer if trust_model or draft.answer is None else draft.answer
            settled += [] if standing is None else [draft._replace(answer=standing)]
            if answer is not None and draft.answer is not None and not agree(draft.type.format, draft.answer, answer):
                flags.append(Flag(id=draft.id, type=draft.type.name, geometry=draft.answer, model=answer, **where))
        return settled, flags


def _has_extent(kind: QuestionType, answer: Any) -> bool:
    """False for an inside-out or flat box, and for a segment that is a point. No JSON Schema can forbid those."""
    if answer is None or kind.format in ("choice", "text"):
        return True
    corners = np.reshape(answer if kind.format != "interactions" else [*chain(*answer)], (-1, 2, 2))
    sides = corners[:, 1] - corners[:, 0]
    return bool(sides.any(1).all() if kind.format == "lines" else (sides > 0).all())


def _references(scene: Scene) -> dict[str, object]:
    view, users = scene.view, []
    for sighting in scene.sightings:
        frames: dict[int, list[object]] = {f: [as_box(sighting.boxes[f])] for f in _KEY_FRAMES if sighting.clear[f]}
        for frame, told in frames.items() if sighting.user else ():
            if sighting.user and sighting.user.firm[frame]:
                place = sighting.user.footprints[frame, :2]
                step = np.diff(view.project(np.array([place, place + direction(sighting.user.yaw[frame])])), axis=0)
                angle = np.arctan2(*(step[0] / view.to_grid)[::-1])
                told += [_HEADINGS[round(angle / (np.pi / 4)) % 8]] if np.isfinite(angle) else []
        users.append({"kind": sighting.category, "box and heading by frame": frames})
    signals = [
        {"box": as_box(head.shape), "state by frame": {f: scene.moment.signal(head.group)[f] for f in _KEY_FRAMES}}
        for head in view.signal_heads
        if head.plain
    ]
    lanes = [
        {"end": as_box(end.shape), "permits": lane.movements}
        for lane in scene.moment.road.lanes
        if lane.enters and (end := view.segment(lane.edges(0))).plain
    ]
    stop_lines = [as_box(line.shape) for line in view.stop_lines if line.plain]
    return {"road users": users, "signals": signals, "entering lanes": lanes, "stop lines": stop_lines}


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
