"""A light multimodal model scores low-rate summaries of a recording, and its scores become events."""

from collections.abc import Iterator
from itertools import groupby

from pydantic import Field

from rise_ray.arrays import Floats
from rise_ray.chat import Chat, Request
from rise_ray.formats.questions import CLIP_RATE
from rise_ray.inputs import Strict
from rise_ray.qa.costs import MINER_SIDE, MINER_TOKENS
from rise_ray.qa.footage import Footage, jpeg
from rise_ray.qa.mining import CLIP_SECONDS, Event
from rise_ray.qa.moments import clip_frames
from rise_ray.qa.structured import parse

_PROMPT = (
    "These pictures show a road junction, one second apart. Rate from 0 to 10 how rare the scene is (`severity`: "
    "rule-breaking, odd road users, obstacles) and how dangerously road users meet (`risk`). Ordinary traffic is 0. "
    'Reply with JSON alone, as in {"severity": 0, "risk": 0, "reason": "a few words"}.'
)


class _Rating(Strict):
    severity: int = Field(ge=0, le=10)
    risk: int = Field(ge=0, le=10)
    reason: str


def summary_starts(starts: Floats) -> list[float]:
    """The candidates that tile the recording."""
    tiles: list[float] = []
    for start in starts.tolist():
        if not tiles or start - tiles[-1] > CLIP_SECONDS - 0.1:
            tiles.append(start)
    return tiles


def rate_summaries(chat: Chat, footage: Footage, starts: Floats) -> tuple[list[Event], list[str]]:
    """Looks through the first view that has pictures. Gives the events, and why any call failed."""
    fps, asked = footage.timeline.fps, []
    owner = {int(f): start for start in summary_starts(starts) for f in clip_frames(start, fps)[2::CLIP_RATE]}

    def requests() -> Iterator[Request]:
        pictures = footage.pictures(footage.cameras[0].id, list(owner))
        for start, some in groupby(pictures, lambda picture: owner[picture.frame]):
            asked.append(start)
            images = [jpeg(picture.image, MINER_SIDE) for picture in some]
            schema = _Rating.model_json_schema()
            yield Request(images, _PROMPT, MINER_TOKENS, schema, lambda text: parse(_Rating, text) is not None)

    events, failures = [], []
    for index, reply in enumerate(chat.ask_all(requests())):
        if (rating := parse(_Rating, reply.text)) is None:
            failures.append(f"the miner's call at {asked[index]:g} s: {reply.failure}")
        elif score := max(rating.severity, rating.risk):
            events.append(Event(asked[index] + CLIP_SECONDS / 2, "the model's rating", score / 10, rating.reason[:200]))
    return events, failures
