"""Recurrent layers, in which no mask can keep questions apart: each goes on from the state that the prefix left."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn


@dataclass
class State:
    """What one gated delta layer knows of the tokens so far, with a row for each sequence.

    It has the methods of transformers' cache that the layer calls. That cache writes in place, which would cut the
    gradient between a question and the prefix.
    """

    window: Tensor | None = None
    """(rows, channels, tokens): the convolution's latest inputs."""
    memory: Tensor | None = None
    """(rows, heads, key size, value size)"""

    @classmethod
    def stack(cls, states: Sequence[Self]) -> Self:
        parts: Any = zip(*((state.window, state.memory) for state in states), strict=True)
        return cls(*map(torch.cat, parts))

    def keep(self, rows: list[int]) -> None:
        assert self.window is not None
        assert self.memory is not None
        self.window, self.memory = self.window[rows], self.memory[rows]

    def get_conv_state(self, layer: int, state_idx: int) -> None:
        """Given one, the layer would change it in place."""

    def update_conv_state(self, inputs: Tensor, layer: int, state_idx: int, conv_kernel_size: int) -> Tensor:
        whole = inputs if self.window is None else torch.cat([self.window, inputs], -1)
        self.window = whole[..., -conv_kernel_size:]
        return whole

    def get_recurrent_state(self, layer: int, state_idx: int) -> Tensor | None:
        return self.memory

    def get_recurrent_states_to_keep(self, layer: int) -> int:
        return 0

    def update_recurrent_state(self, memory: Tensor, layer: int) -> None:
        self.memory = memory


Layer = Callable[[Tensor, State], Tensor]
"""From (rows, tokens, hidden size) to the same. It moves the state on."""


def divert(decoder: nn.Module) -> None:
    """Hands each recurrent layer's input to the `mixer` that a forward pass is given."""
    for name, module in decoder.named_modules():
        if name.endswith(".linear_attn"):
            module.forward = partial(_forward, module.layer_idx, module.forward)


def _forward(index: Any, layer: Layer, hidden_states: Tensor, *, mixer: Any, **_: Any) -> Tensor:
    output: Tensor = mixer.recur(index, layer, hidden_states)
    return output
