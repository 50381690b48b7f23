"""Getting the most from the device that a frozen model runs on. Importing this loads torch."""

import ctypes
import platform
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

FEW_ROWS = 64  # up to here, laying out the weights for each product costs a good part of the product
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # from glibc's malloc.h


def fast_dtype(device: str | torch.device) -> torch.dtype:
    """bfloat16 where the device computes in it. Elsewhere torch would emulate it, more slowly than float32."""
    if torch.device(device).type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def keep_freed_memory() -> None:
    """glibc hands each pass's activations back to the system, and mapping them again takes a third of the next."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_M_TRIM_THRESHOLD, 2**31 - 1), (_M_TOP_PAD, 2**28), (_M_MMAP_THRESHOLD, 2**25)):
            ctypes.CDLL(None).mallopt(option, size)


def use_onednn(model: nn.Module) -> None:
    """Moves frozen linear layers on an x86 CPU to oneDNN from MKL, which runs at half speed on AMD's."""
    if not (torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"):
        return
    native = (torch.float32, fast_dtype("cpu"))
    for layer in model.modules():
        if type(layer) is nn.Linear and not layer.weight.requires_grad and layer.weight.dtype in native:
            layer.__class__ = _FrozenLinear


class _FrozenLinear(nn.Linear):
    @cached_property
    def _laid_out(self) -> Any:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight.detach())

    def forward(self, input: Tensor) -> Tensor:
        if input.requires_grad:
            product: Tensor = _Product.apply(input, self.weight, self.bias)
            return product
        few = input.numel() <= FEW_ROWS * self.in_features
        return _multiply(input, self._laid_out if few else self.weight, self.bias)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return _multiply(input, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _multiply(gradient, context.weight.T, None), None, None


def _multiply(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(input.to(weight.dtype), weight, bias, "none", [], "")
    return product
