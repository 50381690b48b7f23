"""Replies from a model behind an OpenAI-compatible endpoint."""

import json
from collections.abc import Iterable, Iterator

from rise_ray.chat import Chat, Request
from rise_ray.formats.predictions import Prediction
from rise_ray.formats.shards import Sample
from rise_ray.vlm.dataset import scored
from rise_ray.vlm.frames import fit_frames
from rise_ray.vlm.settings import Hosted

THINKING_TOKENS = 8192  # servers count thinking against the reply's limit


def ask(
    hosted: Hosted, cache: str, samples: Iterable[Sample], pixels: int, max_tokens: int
) -> Iterator[tuple[Prediction, bool]]:
    """Each prediction, and whether its limit ended it. A call that fails gives one with a `failure`.

    Replies are kept in the folder `cache`.
    """
    chat = Chat(hosted.model_copy(update={"body": json.dumps(_thinking(hosted) | json.loads(hosted.body))}), cache)
    limit = max_tokens + (0 if hosted.thinking is False else THINKING_TOKENS)
    for sample in samples:
        (codec, frames), questions = fit_frames(sample.images, hosted.codec, pixels), scored(sample)
        requests = (Request(frames, codec.legend() + codec.prompt(question), limit) for question in questions)
        for question, reply in zip(questions, chat.ask_all(requests), strict=True):
            # Thinking that never ends is the model's miss. As failures, its hardest questions would leave its scores.
            failure = None if reply.cut else reply.failure
            text = None if failure else reply.text
            yield Prediction(id=question.id, text=text, codec=codec, failure=failure), reply.cut


def _thinking(hosted: Hosted) -> dict[str, object]:
    if hosted.thinking is None:
        return {}
    if hosted.thinking_field == "reasoning_effort":
        return {"reasoning_effort": "medium" if hosted.thinking else "none"}
    return {"chat_template_kwargs": {"enable_thinking": hosted.thinking}}
