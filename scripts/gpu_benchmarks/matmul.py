"""The rate of a large matrix product: the practical upper bound for the other parts' TFLOP/s."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from scripts.gpu_benchmarks.measurement import measure_call
from scripts.gpu_benchmarks.results import BenchmarkContext, BenchmarkResult

PRODUCT_COUNT = 20


def benchmark_matmul(context: BenchmarkContext) -> Iterator[BenchmarkResult]:
    size = 8192 if context.is_full_size else 64
    left, right = torch.randn(2, size, size, dtype=torch.bfloat16, device=context.device)

    def multiply_matrices() -> None:
        for _ in range(PRODUCT_COUNT):
            torch.mm(left, right)

    measurement = measure_call(context.device, multiply_matrices, PRODUCT_COUNT, repeat_count=3)
    yield BenchmarkResult(
        workload=f"bfloat16 matrix product, {size} x {size}",
        unit="products/s",
        product=replace(measurement, flop_count=2 * size**3 * PRODUCT_COUNT),
    )
