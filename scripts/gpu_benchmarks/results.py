"""The inputs and results of a benchmark, and the results table. Importing this does not load torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

GIB = 2**30
COLUMNS = (
    *("Workload", "Unit", "Rate", "Plain rate", "Ratio"),
    *("Peak GiB", "Estimate", "Plain peak", "TFLOP/s", "Plain TFLOP/s", "Check"),
)


@dataclass(frozen=True)
class BenchmarkContext:
    device: str
    directory: Path
    """A temporary directory that all parts share."""

    @property
    def is_full_size(self) -> bool:
        """On a CPU, models and inputs are tiny."""
        return self.device == "cuda"


@dataclass(frozen=True, kw_only=True)
class Measurement:
    item_count: int
    seconds: float
    peak_bytes: int | None = None
    """Allocated by torch on the GPU, including weights."""
    flop_count: float | None = None

    @property
    def rate(self) -> float:
        return self.item_count / self.seconds

    @property
    def tflop_per_second(self) -> float | None:
        return None if self.flop_count is None else self.flop_count / self.seconds / 1e12


@dataclass(frozen=True, kw_only=True)
class BenchmarkResult:
    workload: str
    unit: str
    product: Measurement
    plain: Measurement | None = None
    estimated_bytes: int | None = None
    check: str = ""
    """What was verified about the outputs."""


def format_table(results: Sequence[BenchmarkResult]) -> str:
    """A Markdown table with one row per result. Cells that do not apply are empty."""
    rows = [COLUMNS, *map(_format_row, results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, tuple("-" * width for width in widths))
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _format_row(result: BenchmarkResult) -> tuple[str, ...]:
    product = result.product
    plain = result.plain
    return (
        result.workload,
        result.unit,
        _format_number(product.rate),
        _format_number(plain.rate if plain else None),
        _format_number(product.rate / plain.rate if plain else None),
        _format_number(product.peak_bytes, GIB),
        _format_number(result.estimated_bytes, GIB),
        _format_number(plain.peak_bytes if plain else None, GIB),
        _format_number(product.tflop_per_second),
        _format_number(plain.tflop_per_second if plain else None),
        result.check,
    )


def _format_number(value: float | None, divisor: int = 1) -> str:
    """`value / divisor` to three significant digits."""
    return "" if value is None else f"{float(f'{value / divisor:.3g}'):g}"
