"""Frozen layers in 8-bit integers, which an x86 CPU without bfloat16 multiplies twice as fast as float32.

Each input is scaled by its own range, so nothing is calibrated on footage. Outputs are float32.
"""

from collections.abc import Container
from typing import Any

import cv2
import torch
from torch import Tensor, nn

_MAX_WEIGHT = 63  # AVX2 adds two products of 255 and a weight in 16 bits, and would clip those of larger weights
_SAMPLE = 17  # one place in this many is enough for an input's mean, and a prime does not follow the picture's columns


def use_integers(model: nn.Module, layers: Container[nn.Module]) -> None:
    """Replaces those of `layers` that are linear layers or ordinary convolutions."""
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear and layer in layers:
                setattr(parent, name, _Linear(layer))
            elif type(layer) is nn.Conv2d and layer in layers and _is_ordinary(layer):
                setattr(parent, name, _Convolution(layer))


def _is_ordinary(layer: nn.Conv2d) -> bool:
    return layer.groups == 1 and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)


class _Layer(nn.Module):
    def __init__(self, layer: nn.Linear | nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias  # models read these for their type and device
        rows = layer.weight.detach().flatten(1)
        self._scales = rows.abs().amax(1).clamp(min=1e-12) / _MAX_WEIGHT
        self._zeros = torch.zeros(len(rows), dtype=torch.int64)
        levels = (rows / self._scales[:, None]).round()
        self._levels: Any = levels.to(torch.int8).reshape(layer.weight.shape)
        self._lost = (rows - levels * self._scales[:, None]).reshape(*layer.weight.shape[:2], -1).sum(-1)

    def _weights(self, values: Tensor) -> tuple[Any, Tensor, Tensor, Tensor]:
        """For `values` (..., channels). The bias gives back what rounding the weights takes from the mean output."""
        lost = self._lost @ values.flatten(0, -2)[::_SAMPLE].mean(0)
        return self._levels, self._scales, self._zeros, lost if self.bias is None else lost + self.bias


class _Linear(_Layer):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer)
        self._levels = torch.ops.onednn.qlinear_prepack(self._levels, None)

    def forward(self, input: Tensor) -> Tensor:
        product: Tensor = torch.ops.onednn.qlinear_pointwise(
            *_to_bytes(input), *self._weights(input), 1.0, 0, torch.float32, "none", [], ""
        )
        return product


class _Convolution(_Layer):
    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__(layer)
        self._geometry = (layer.stride, layer.padding, layer.dilation, layer.groups)
        self._levels = torch.ops.onednn.qconv_prepack(self._levels, self._scales, 1.0, 0, *self._geometry)

    def forward(self, input: Tensor) -> Tensor:
        values = input.permute(0, 2, 3, 1)
        (levels, scale, zero), weights = _to_bytes(values), self._weights(values)
        product: Tensor = torch.ops.onednn.qconv_pointwise(
            levels.permute(0, 3, 1, 2), scale, zero, *weights, *self._geometry, 1.0, 0, torch.float32, "none", [], ""
        )
        return product


def _to_bytes(values: Tensor) -> tuple[Tensor, float, int]:
    """Bytes, a scale and a zero, such that `values` is nearly scale * (bytes - zero)."""
    values = values.contiguous()
    low, high = (float(limit) for limit in torch.aminmax(values))
    scale = (max(high, 0) - min(low, 0)) / 255 or 1.0
    zero = round(-min(low, 0) / scale)
    # OpenCV scales, rounds and converts in one pass, where torch takes three.
    levels = cv2.convertScaleAbs(values.flatten(0, -2).numpy(), alpha=1 / scale, beta=zero)
    return torch.from_numpy(levels).view(values.shape), scale, zero
