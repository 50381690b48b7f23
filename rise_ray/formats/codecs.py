"""Codecs: how each model family writes boxes, in prompts and in replies."""

import json
import re
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import PositiveInt, model_validator

from rise_ray.formats import replies
from rise_ray.formats.questions import GRID, Box, Question
from rise_ray.inputs import Strict

Convention = Literal["plain", "qwen2.5-vl", "qwen3-vl", "internvl", "minicpm", "gemini"]
ReadBox = tuple[float, float, float, float]
"""x1, y1, x2, y2 on the grid, as the model gave them: neither clipped nor put in order."""
Reading = str | list[ReadBox] | list[list[ReadBox]]
"""A reply in the shape of its question's `answer`."""

_BOX_KEYS = {"qwen2.5-vl": "bbox_2d", "qwen3-vl": "bbox_2d", "gemini": "box_2d"}
_TAGGED = {"internvl": "<box>[[{},{},{},{}]]</box>", "minicpm": "<box>{} {} {} {}</box>"}
_SPACED_BOX = re.compile(r"<box>\s*(-?[\d.]+)[ ,]+(-?[\d.]+)[ ,]+(-?[\d.]+)[ ,]+(-?[\d.]+)\s*</box>")
_FARTHEST = 1e6  # a larger number is no coordinate, and could overflow an area
_INSTRUCTIONS = {
    "choice": "\nAnswer with the letter.",
    "boxes": "\nAnswer in JSON: [box,...], [] if none",
    "lines": "\nAnswer in JSON: [segment,...], [] if none",
    "future_boxes": "\nAnswer in JSON: [box,box,box]",
    "interactions": "\nAnswer in JSON: [item,...], each [box] or [box,box], [] if none",
    "text": "",
}


class Codec(Strict):
    """A model is shown a clip's frames, then `legend()`, then `prompt(question)`."""

    name: Convention = "plain"
    size: tuple[PositiveInt, PositiveInt] | None = None
    """For qwen2.5-vl alone: the frames' width and height in pixels, after its processor has resized them."""

    @model_validator(mode="after")
    def _size_fits(self) -> Self:
        if (self.name == "qwen2.5-vl") != (self.size is not None):
            raise ValueError('give size for qwen2.5-vl and no other, as in {"name": "qwen2.5-vl", "size": [896, 504]}')
        return self

    def legend(self) -> str:
        """Says how coordinates are written. It is the same for all of a clip's questions, so they can share it."""
        order = "[y1,x1,y2,x2]" if self.name == "gemini" else "[x1,y1,x2,y2]"
        return f"A box or segment is {order}, {'in pixels' if self.size else f'from 0 to {GRID}'}.\n"

    def prompt(self, question: Question) -> str:
        options = question.options.items() if question.format == "choice" else ()
        text = "\n".join([question.text, *(f"{letter}. {option}" for letter, option in options)])
        return self._with_refs(text, question.refs) + _INSTRUCTIONS[question.format]

    def answer(self, question: Question, spelt: bool = False) -> str:
        """The true answer, as the model should write it. A `spelt` choice has its option's words before its letter."""
        if question.format == "choice" and spelt:
            return self._with_refs(f"{question.options[question.answer]}\nAnswer: {question.answer}", question.refs)
        if question.format == "choice" or question.format == "text":
            return self._with_refs(question.answer, question.refs)
        if question.format == "interactions":
            return _compact([[self._write(box) for box in item] for item in question.answer])
        return _compact([self._write(box) for box in question.answer])

    def parse(self, question: Question, reply: str) -> Reading | None:
        """None unless the reply holds exactly one answer of the question's format. The true answer is not used."""
        text = replies.final_part(reply)
        if text is None or question.format == "text":
            return text
        if question.format == "choice":
            return replies.letter(text, question.options)
        if self.name in _TAGGED:
            if text.count("<box>") != text.count("</box>"):
                return None
            text = _SPACED_BOX.sub(r"[[\1,\2,\3,\4]]", text)
        values = [v["answer"] if isinstance(v, dict) and "answer" in v else v for v in replies.json_values(text)]
        found: list[Any]
        if question.format == "interactions":
            found = [items for value in values if (items := self._read_items(value)) is not None]
        else:
            found = self._box_lists(values, question)
        return found[0] if found and all(other == found[0] for other in found) else None

    def _with_refs(self, text: str, refs: Sequence[Box]) -> str:
        form = _TAGGED.get(self.name, "[{},{},{},{}]")
        written = {f"{{{index}}}": form.format(*self._write(box)) for index, box in enumerate(refs)}
        return re.sub(r"\{\d+\}", lambda found: written.get(found[0], found[0]), text)

    def _write(self, box: Box) -> list[int]:
        width, height = self.size or (GRID, GRID)
        x1, y1, x2, y2 = (round(value * side / GRID) for value, side in zip(box, (width, height) * 2, strict=True))
        return [y1, x1, y2, x2] if self.name == "gemini" else [x1, y1, x2, y2]

    def _read_box(self, value: object) -> ReadBox | None:
        if isinstance(value, dict):
            value = value.get(_BOX_KEYS.get(self.name))
        if not (isinstance(value, list) and len(value) == 4):
            return None
        if not all(isinstance(number, float) and abs(number) <= _FARTHEST for number in value):
            return None
        x1, y1, x2, y2 = (value[index] for index in ((1, 0, 3, 2) if self.name == "gemini" else range(4)))
        width, height = self.size or (GRID, GRID)
        return x1 * GRID / width, y1 * GRID / height, x2 * GRID / width, y2 * GRID / height

    def _read_boxes(self, value: object) -> list[ReadBox] | None:
        if not isinstance(value, list):
            return None
        boxes = [box for part in value if (box := self._read_box(part))]
        return boxes if len(boxes) == len(value) else None

    def _read_items(self, value: object) -> list[list[ReadBox]] | None:
        if not isinstance(value, list):
            return None
        items = [item for part in value if (item := self._read_boxes(part)) and len(item) <= 2]
        return items if len(items) == len(value) else None

    def _box_lists(self, values: list[object], question: Question) -> list[list[ReadBox]]:
        """Each list of boxes that could be the answer. Four bare numbers in prose are none: models quote the refs."""
        lists = [boxes for value in values if (boxes := self._read_boxes(value)) is not None]
        if labelled := [box for value in values if isinstance(value, dict) and (box := self._read_box(value))]:
            lists.append(labelled)
        three = question.format == "future_boxes"
        if self.name in _TAGGED and len(lists) > 1 and all(lists):
            # These families write a group for each thing that they name, and name a ref as they were shown it.
            quoted = len(lists[0]) == 1 and lists[0][0] in question.refs and not (three and sum(map(len, lists)) == 3)
            lists = [[box for group in lists[quoted:] for box in group]]
        return [boxes for boxes in lists if not three or len(boxes) == 3]


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
