"""The CPU form of `make gpu-check`, on tiny models."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from scripts import gpu_check
from scripts.gpu_benchmarks.cuda_tests import TESTS_DIRECTORY, find_device_test_modules
from scripts.gpu_benchmarks.measurement import check_relative_error
from scripts.gpu_benchmarks.results import GIB, BenchmarkResult, Measurement, format_table

ROOT = Path(__file__).resolve().parents[2]
FAULTY_PARTS = """
import os, time
from scripts.gpu_benchmarks.results import BenchmarkResult, Measurement

def succeed(context):
    yield BenchmarkResult(workload="success", unit="items/s", product=Measurement(item_count=1, seconds=1))

def crash(context):
    yield BenchmarkResult(workload="before the crash", unit="items/s", product=Measurement(item_count=1, seconds=1))
    os._exit(3)

def hang(context):
    time.sleep(600)
"""


def parse_table(output):
    header, _, *rows = [line.split("|")[1:-1] for line in output.splitlines() if line.startswith("|")]
    return [dict(zip(map(str.strip, header), map(str.strip, row), strict=True)) for row in rows]


def test_every_benchmark_runs_on_tiny_models_without_ray(tmp_path):
    (tmp_path / "ray.py").write_text("raise ImportError('gpu_check must not import Ray')")
    command = [sys.executable, "-m", "scripts.gpu_check", "--device", "cpu"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    process = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    rows = parse_table(process.stdout)
    assert len(rows) == 7
    assert all(float(row["Rate"]) > 0 for row in rows)
    compared_workloads = [row["Workload"].partition(",")[0] for row in rows if row["Ratio"] and row["Check"]]
    assert compared_workloads == [
        "SAM3",
        "Open segmenter",
        "Qwen2.5-VL training",
        "Qwen2.5-VL decoding",
        "Voxel look-up",
    ]


def test_crash_or_timeout_fails_only_its_own_part(tmp_path, monkeypatch, capsys):
    (tmp_path / "faulty_parts.py").write_text(FAULTY_PARTS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(gpu_check, "PARTS", {name: f"faulty_parts:{name}" for name in ("crash", "hang", "succeed")})
    monkeypatch.setattr(gpu_check, "CPU_PRELOADED_MODULES", [])
    monkeypatch.setattr(os, "environ", os.environ.copy())
    assert gpu_check.main(["--device", "cpu", "--timeout", "2"]) == 1
    output = capsys.readouterr().out
    assert [row["Workload"] for row in parse_table(output)] == ["before the crash", "success"]
    assert "crash: FAILED, exited with status 3" in output
    assert "hang: FAILED, timed out after 2 s" in output
    assert "succeed: passed" in output


def test_missing_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="finds no CUDA device"):
        gpu_check.get_device_name("cuda")


def test_table_derives_rates_and_leaves_missing_values_empty():
    product = Measurement(item_count=30, seconds=2, peak_bytes=3 * GIB, flop_count=2469e12)
    result = BenchmarkResult(
        workload="workload",
        unit="items/s",
        product=product,
        plain=Measurement(item_count=9, seconds=2),
        estimated_bytes=4 * GIB,
    )
    (row,) = parse_table(format_table([result]))
    assert list(row.values()) == ["workload", "items/s", "15", "4.5", "3.33", "3", "4", "", "1230", "", ""]


@pytest.mark.parametrize("value", [1.2, float("nan")])
def test_wrong_or_nan_output_fails_the_comparison(value):
    with pytest.raises(AssertionError, match="logits: relative error"):
        check_relative_error("logits", torch.full([3], value), torch.ones(3), max_error=0.1)


def test_device_test_modules_are_found_and_exclude_the_pipeline():
    directories = {path.relative_to(TESTS_DIRECTORY).parts[0] for path in find_device_test_modules(TESTS_DIRECTORY)}
    assert directories == {"segmentation", "tracking", "vlm"}
