"""A stand-in for a GPU, which finds tensors on the wrong device. It says nothing of CUDA's kernels, memory or autocast.

Every tensor stays on the CPU. One that is sent to `cuda` has its storage marked, and must keep torch's rules.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
ANY_DEVICES = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "view_as", "expand_as", "reshape_as"}


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def is_cuda(value):
    return isinstance(value, str | torch.device) and str(value) in ("cuda", "cuda:0")


def marked(result):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            tensor.untyped_storage().on_gpu = True
    return result


def moved(tensor, *arguments, copy=False, **options):
    device, dtype, _, layout = torch._C._nn._parse_to(*arguments, **options)
    like = next((other for other in arguments if isinstance(other, Tensor)), tensor if device is None else None)
    to_gpu = is_cuda(device) if like is None else on_gpu(like)
    options = {"copy": copy or to_gpu != on_gpu(tensor), "memory_format": layout or torch.preserve_format}
    result = tensor.to("cpu" if to_gpu else device, dtype, **options)
    return marked(result) if to_gpu else result


class Rules(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = getattr(function, "__name__", ""), options or {}
        if name in ("to", "cpu", "type_as"):
            return moved(*arguments, *["cpu"] * (name == "cpu"), **options)
        tensors = [value for value in tree_leaves((arguments, options)) if isinstance(value, Tensor)]
        gpu = any(map(on_gpu, tensors))
        if name == "__get__":
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False} if gpu else {}
            field = getattr(function.__self__, "__name__", "")
            return answers[field] if field in answers else function(*arguments)
        if name in ("device", "_parse_to"):
            return function(*arguments, **options)
        if (device := options.get("device")) is not None:
            result = function(*arguments, **options | {"device": "cpu" if is_cuda(device) else device})
            crosses = any(result is tensor and on_gpu(tensor) != is_cuda(device) for tensor in tensors)
            result = result.clone() if crosses else result
            return marked(result) if is_cuda(device) else result
        if gpu and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in ("__getitem__", "__setitem__") and on_gpu(arguments[0]):  # its indices may be on the CPU
            tensors = [value for value in arguments[2:] if isinstance(value, Tensor)]
        if gpu and name not in ANY_DEVICES and any(tensor.ndim and not on_gpu(tensor) for tensor in tensors):
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")
        result = function(*arguments, **options)
        return marked(result) if gpu and (name not in ANY_DEVICES or on_gpu(arguments[0])) else result


@contextmanager
def pretend_cuda():
    with Rules(), patch("torch.cuda.is_bf16_supported", lambda **_: True):
        yield
