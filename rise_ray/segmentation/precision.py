"""Faster arithmetic for the models: the narrowest type that the hardware is fast in."""

from collections.abc import Container

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from rise_ray.hardware import fast_dtype, keep_freed_memory, use_onednn
from rise_ray.segmentation.integers import use_integers


def backbone_dtype(device: str) -> torch.dtype:
    """bfloat16 where the device has it, int8 on other x86 CPUs with AVX2, and float32 on the rest."""
    dtype, vectors = fast_dtype(device), torch.backends.cpu.get_cpu_capability()
    lacks_bfloat16 = vectors == "AVX2" or (vectors == "AVX512" and dtype == torch.float32)
    return torch.int8 if device == "cpu" and lacks_bfloat16 and torch.backends.mkldnn.is_available() else dtype


def speed_up(model: nn.Module, backbone: nn.Module | None, device: str, coarse_layers: Container[nn.Module]) -> None:
    """The backbone does most of the work, and takes the device's fastest type. The rest stays in float32.

    In bfloat16, a box's corner would be rounded to 5 pixels of a wide picture. Where the fastest type is int8, only
    `coarse_layers` take it: those that are known to keep their results in it.
    """
    model.requires_grad_(False)
    dtype = backbone_dtype(device)
    if backbone is not None:
        _run_in(backbone, dtype if dtype.is_floating_point else torch.float32)
    if dtype == torch.int8:
        use_integers(model, coarse_layers)
    if device == "cpu":
        use_onednn(model)
        keep_freed_memory()


def _run_in(module: nn.Module, dtype: torch.dtype) -> None:
    """Makes one part of a float32 model compute in `dtype`, with its pictures' channels last in memory."""

    def lower(tensor: Tensor) -> Tensor:
        layout = torch.channels_last if tensor.ndim == 4 else torch.preserve_format
        return tensor.to(dtype, memory_format=layout) if tensor.is_floating_point() else tensor

    def restore(tensor: Tensor) -> Tensor:
        return tensor.float() if tensor.is_floating_point() else tensor

    module.to(dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    module.register_forward_pre_hook(lambda _, *inputs: tree_map_only(Tensor, lower, inputs), with_kwargs=True)
    module.register_forward_hook(lambda _, __, output: tree_map_only(Tensor, restore, output))
