"""`pytest -k cuda`, on the modules that have such tests. Collecting the other modules would import Ray."""

import os
import re
import sys
from pathlib import Path

import pytest

from scripts.gpu_benchmarks.results import BenchmarkContext, BenchmarkResult

TESTS_DIRECTORY = Path(__file__).resolve().parents[2] / "tests"
MAX_WORKER_COUNT = 4
# Not `ast`: the pipeline's tests use syntax that Python 3.12 cannot parse.
DEVICE_PARAMETER = re.compile(rb"^def \w+\([^)]*\bdevice\s*[,)]", re.MULTILINE)


def find_device_test_modules(directory: Path) -> list[Path]:
    """The test modules under `directory` in which a top-level function has a `device` parameter."""
    return [path for path in sorted(directory.rglob("test_*.py")) if DEVICE_PARAMETER.search(path.read_bytes())]


def run_cuda_tests(context: BenchmarkContext) -> list[BenchmarkResult]:
    os.environ["OMP_NUM_THREADS"] = "1"
    worker_count = min(MAX_WORKER_COUNT, os.cpu_count() or 1)
    options = ["-k", context.device, "--quiet", "--tb=short", f"--numprocesses={worker_count}"]
    if exit_code := pytest.main([*options, *map(str, find_device_test_modules(TESTS_DIRECTORY))]):
        sys.exit(int(exit_code))
    return []
