"""Greedy replies to a clip's questions. The frames go through the model once, and replies are decoded together."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from rise_ray.formats.predictions import Prediction
from rise_ray.formats.questions import Question
from rise_ray.vlm.model import Model, Prefix
from rise_ray.vlm.packing import Pack
from rise_ray.vlm.recurrence import Layer, State
from rise_ray.vlm.settings import PredictSettings

CHOICE_TOKENS = 32  # a letter, and room for a sentence around it
ROOM = 32  # tokens that each reply can grow by before its keys and values are copied again


@dataclass(frozen=True)
class Answers:
    predictions: list[Prediction]
    cut: int
    """How many replies were ended by their limit."""


def answer(model: Model, prefix: Prefix, questions: Sequence[Question], settings: PredictSettings) -> Answers:
    prompts = [model.prompt(prefix.codec, question) for question in questions]
    limits = [
        min(settings.max_tokens, CHOICE_TOKENS) if q.format == "choice" else settings.max_tokens for q in questions
    ]
    replies: list[list[int]] = []
    for start in range(0, len(questions), settings.batch_questions):
        batch = slice(start, start + settings.batch_questions)
        replies += generate(model, prefix, prompts[batch], limits[batch])
    predictions = [
        Prediction(id=question.id, text=model.template.reply(reply), codec=prefix.codec)
        for question, reply in zip(questions, replies, strict=True)
    ]
    return Answers(predictions, sum(len(reply) == limit for reply, limit in zip(replies, limits, strict=True)))


@torch.inference_mode()
def generate(model: Model, prefix: Prefix, prompts: Sequence[list[int]], limits: Sequence[int]) -> list[list[int]]:
    """Each prompt's reply, without the token that ends it. A finished reply leaves the batch."""
    model.check_length(len(prefix), max(len(prompt) + limit for prompt, limit in zip(prompts, limits, strict=True)))
    pack = Pack(len(prefix), prompts)
    memory = _Memory(pack, model.device)
    hidden = model.hidden(prefix, pack.tokens, pack.depths, _Filling(pack, memory))[[path[-1] for path in pack.paths]]
    replies: list[list[int]] = [[] for _ in prompts]
    live = list(range(len(prompts)))
    while True:
        rows = []
        for row, (index, token) in enumerate(zip(live, model.logits(hidden).argmax(-1).tolist(), strict=True)):
            if token not in model.stops:
                replies[index].append(token)
                if len(replies[index]) < limits[index]:
                    rows.append(row)
        if not rows:
            return replies
        live = [live[row] for row in rows]
        memory.advance(rows)
        tokens = [replies[index][-1] for index in live]
        depths = [len(prompts[index]) + len(replies[index]) - 1 for index in live]
        hidden = model.hidden(prefix, tokens, depths, memory, with_prefix=False)


@dataclass
class _Filling:
    """The pass over the prefix and the questions."""

    pack: Pack
    memory: "_Memory"

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        self.memory.fill(layer, key, value)
        return self.pack.attend(layer, query, key, value, scale)

    def recur(self, layer: int, run: Layer, hidden: Tensor) -> Tensor:
        output, states = self.pack.fork(run, hidden)
        self.memory.states[layer] = State.stack(states)
        return output


class _Memory:
    """Keys and values: the stem's once, and each question's own in a row padded on the left.

    They are float32, as are the sums inside the fused attention kernels that this stands in for.
    """

    def __init__(self, pack: Pack, device: torch.device) -> None:
        self._pack, own = pack, pack.own
        self._used = max(map(len, own))
        self._places = torch.tensor([[0] * (self._used - len(path)) + path for path in own], device=device).long()
        self._bias = torch.where(self._places > 0, 0.0, -torch.inf)[:, None]
        """(questions, 1, columns): hides the padding."""
        self._stem: dict[int, Tensor] = {}
        """By layer: (2, key heads, stem tokens, head size)."""
        self._own: dict[int, Tensor] = {}
        """By layer: (2, key heads, questions, columns, head size)."""
        self.states: dict[int, State] = {}
        """By recurrent layer, with a row for each question."""

    def fill(self, layer: int, key: Tensor, value: Tensor) -> None:
        both = torch.cat([key, value]).float()
        self._stem[layer], self._own[layer] = both[:, :, : self._pack.stem].clone(), both[:, :, self._places]

    def advance(self, rows: list[int]) -> None:
        """Keeps these questions, and opens a column for their next tokens."""
        if len(rows) < len(self._bias) or self._used == self._bias.shape[2]:
            start = int((self._bias[rows, 0] < 0).sum(1).min())
            kept = slice(start, self._used)
            self._own = {layer: pad(own[:, :, rows, kept], (0, 0, 0, ROOM)) for layer, own in self._own.items()}
            self._bias = pad(self._bias[rows, :, kept], (0, ROOM))
            self._used -= start
            for state in self.states.values():
                state.keep(rows)
        self._used += 1

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """For one new token of each question."""
        _, heads, count, size = query.shape
        stem, own = self._stem[layer], self._own[layer][:, :, :, : self._used]
        own[:, :, :, -1] = torch.cat([key, value])
        grouped = (query.float() * scale).view(-1, heads // key.shape[1], count, size).transpose(1, 2).contiguous()
        to_stem = (grouped.flatten(1, 2) @ stem[0].mT).unflatten(1, (count, -1))
        to_own = grouped @ own[0].mT + self._bias[..., : self._used]
        weights = torch.cat([to_stem, to_own], -1).softmax(-1)
        of_stem, of_own = weights.split([self._pack.stem, self._used], -1)
        mixed: Tensor = (of_stem.flatten(1, 2) @ stem[1]).view_as(grouped) + of_own @ own[1]
        return mixed.transpose(0, 1).reshape(1, count, heads, size).to(query.dtype)

    def recur(self, layer: int, run: Layer, hidden: Tensor) -> Tensor:
        return run(hidden.transpose(0, 1), self.states[layer]).transpose(0, 1)
