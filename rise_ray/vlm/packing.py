"""Many questions behind one prefix in a single sequence, in which no question sees another.

Each question is a branch. Branches that begin alike share those tokens too, which changes nothing in a causal model.
Attention is computed for the prefix and then for one group of branches at a time: a mask over the whole sequence
would cost as much as the rest of the model.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, takewhile
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface

from rise_ray.vlm.recurrence import Layer, State

ATTENTION = "rise_ray"
GROUP_TOKENS = 192  # smaller groups waste less on masked pairs, and larger ones make fewer calls
# Not cuDNN's, which builds a plan for each new length, and nearly every pack has one.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Mixer(Protocol):
    """Decides which tokens of a pass see which. `layer` is a layer's number."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Arguments are (1, heads, tokens, head size), and the result is (1, tokens, heads, head size)."""

    def recur(self, layer: int, run: Layer, hidden: Tensor) -> Tensor:
        """`hidden` and the result are (1, tokens, hidden size)."""


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, mixer: Mixer, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    with sdpa_kernel(_KERNELS):
        return mixer.attend(module.layer_idx, query, key, value, scaling), None


AttentionInterface.register(ATTENTION, _attention)


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    """Causal without a mask. Plain products are faster in bfloat16, but round the scores and move the loss by 2%."""
    key, value = (part.repeat_interleave(query.shape[1] // key.shape[1], 1) for part in (key, value))
    return scaled_dot_product_attention(query, key, value, attn_mask=mask, is_causal=mask is None, scale=scale)


class Pack:
    """The tokens that follow a prefix of `prefix` tokens. Places count from the start of the prefix."""

    def __init__(self, prefix: int, branches: Sequence[list[int]]) -> None:
        shared = sum(1 for _ in takewhile(lambda tokens: len(set(tokens)) == 1, zip(*branches, strict=False)))
        self.tokens = branches[0][:shared]
        self.depths = list(range(shared))
        """Each token's distance from the end of the prefix, in its own branch."""
        self.stem = prefix + shared
        """How many tokens every branch sees."""
        self.paths: list[list[int]] = [[] for _ in branches]
        """For each branch, the place of each of its tokens."""
        self.own: list[list[int]] = [[] for _ in branches]
        """The same, without those of the stem."""
        self._groups: list[list[list[int]]] = []
        self._masks: list[Tensor] = []
        first, places = 0, dict[tuple[int, int], int]()
        for index in sorted(range(len(branches)), key=lambda index: branches[index]):
            if not self._groups or len(places) >= max(GROUP_TOKENS, prefix // 2):
                first, places = prefix + len(self.tokens), {}
                self._groups.append([])
            path = list(range(prefix, self.stem))
            for token in branches[index][shared:]:
                edge = (path[-1] if path else -1, token)
                if edge not in places:
                    places[edge] = prefix + len(self.tokens)
                    self.tokens.append(token)
                    self.depths.append(len(path))
                path.append(places[edge])
            self.paths[index], self.own[index] = path, path[shared:]
            self._groups[-1].append([place - first for place in path[shared:]])

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        if not self._masks:
            self._masks = [self._mask(group).to(value) for group in self._groups if any(group)]
        sizes = [self.stem, *(len(mask) for mask in self._masks)]
        queries, keys, values = (part.split(sizes, 2) for part in (query, key, value))
        parts = [_attend(queries[0], keys[0], values[0], None, scale)]
        for group, mask in enumerate(self._masks, 1):
            seen = torch.cat([keys[0], keys[group]], 2), torch.cat([values[0], values[group]], 2)
            parts.append(_attend(queries[group], *seen, mask, scale))
        return torch.cat([part.transpose(1, 2) for part in parts], 1)

    def recur(self, layer: int, run: Layer, hidden: Tensor) -> Tensor:
        return self.fork(run, hidden)[0]

    def fork(self, run: Layer, hidden: Tensor) -> tuple[Tensor, list[State]]:
        """A recurrent layer's output, and its state at the end of each branch."""
        stem = State()
        parts, states = [run(hidden[:, : self.stem], stem)], [replace(stem) for _ in self.own]
        parts += [run(hidden[:, own], state) for own, state in zip(self.own, states, strict=True) if own]
        sources = {place: index for index, place in enumerate(chain(range(self.stem), *self.own))}
        return torch.cat(parts, 1)[:, [sources[place] for place in range(len(sources))]], states

    def _mask(self, paths: list[list[int]]) -> Tensor:
        """(tokens, stem + tokens): 0 where a token of the group sees another, and minus infinity elsewhere."""
        size = 1 + max(max(path, default=0) for path in paths)
        related = torch.zeros(size, size, dtype=torch.bool)
        for path in paths:
            places = torch.tensor(path, dtype=torch.long)
            related[places[:, None], places] = True
        return pad(torch.where(related.tril(), 0.0, -torch.inf), (self.stem, 0))
