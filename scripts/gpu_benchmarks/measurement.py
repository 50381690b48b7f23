"""Time, peak memory and FLOP counts on a device."""

import gc
import time
from collections.abc import Callable

import torch
from torch.utils.flop_counter import FlopCounterMode

from scripts.gpu_benchmarks.results import Measurement


def read_clock(device: str) -> float:
    """Seconds, after all queued kernels on `device` have finished."""
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def reset_peak_memory(device: str) -> None:
    """Also collects garbage, so that models of earlier measurements do not count."""
    if device == "cuda":
        gc.collect()
        torch.cuda.reset_peak_memory_stats()


def get_peak_bytes(device: str) -> int | None:
    return torch.cuda.max_memory_allocated() if device == "cuda" else None


def measure_call(device: str, function: Callable[[], object], item_count: int, repeat_count: int = 1) -> Measurement:
    """The fastest of `repeat_count` calls of `function`, each of which processes `item_count` items."""
    reset_peak_memory(device)
    durations = []
    for _ in range(repeat_count):
        start = read_clock(device)
        function()
        durations.append(read_clock(device) - start)
    return Measurement(item_count=item_count, seconds=min(durations), peak_bytes=get_peak_bytes(device))


def count_flops(function: Callable[[], object]) -> int:
    """FLOPs of the matrix products, convolutions and attention in one call. Counting is slow, so never time it."""
    with FlopCounterMode(display=False) as counter:
        function()
    return counter.get_total_flops()


def check_relative_error(name: str, actual: torch.Tensor, expected: torch.Tensor, max_error: float) -> str:
    """Raise unless `actual` is within `max_error` of `expected`, relative to its norm. Returns a description."""
    error = float((actual.float() - expected.float()).norm() / expected.float().norm())
    if not error <= max_error:
        raise AssertionError(f"{name}: relative error {error:.3g} against plain transformers exceeds {max_error}")
    return f"{name} within {error:.1%}"
