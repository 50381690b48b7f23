"""Run the CUDA tests, then time each GPU workload against a plain implementation and print one table.

Models have their real size and random weights, so this needs no network, no checkpoints and no Ray. It needs about
20 GB of temporary disk space. Each part runs in its own process, so a crash or a CUDA error fails only that part.

Run it from the repository root: python -m scripts.gpu_check
"""

import argparse
import multiprocessing
import os
import pickle
import sys
import tempfile
import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from scripts.gpu_benchmarks.results import BenchmarkContext, BenchmarkResult, format_table

PARTS = {
    "tests": "scripts.gpu_benchmarks.cuda_tests:run_cuda_tests",
    "matmul": "scripts.gpu_benchmarks.matmul:benchmark_matmul",
    "sam3": "scripts.gpu_benchmarks.sam3:benchmark_sam3",
    "open_segmenter": "scripts.gpu_benchmarks.open_segmenter:benchmark_open_segmenter",
    "training": "scripts.gpu_benchmarks.training:benchmark_training",
    "decoding": "scripts.gpu_benchmarks.decoding:benchmark_decoding",
    "voxel_lookup": "scripts.gpu_benchmarks.voxel_lookup:benchmark_voxel_lookup",
}
"""Each part's `module:function`. The function takes a `BenchmarkContext` and returns an iterable of results."""
LIBRARIES = ("torch", "transformers", "peft", "numba")
CPU_PRELOADED_MODULES = ["peft"]


def write_results(entry_point: str, context: BenchmarkContext, results_path: Path) -> None:
    """Call `entry_point` and save its results as they arrive, so that a later failure keeps the earlier ones."""
    module_name, function_name = entry_point.split(":")
    results = []
    for result in getattr(import_module(module_name), function_name)(context):
        results.append(result)
        results_path.write_bytes(pickle.dumps(results))


def run_part(name: str, context: BenchmarkContext, timeout_seconds: float) -> tuple[list[BenchmarkResult], str | None]:
    """Run part `name` in a child process. Returns its results, and an error message if it failed."""
    results_path = context.directory / f"{name}.pickle"
    # CUDA does not survive a fork. On a CPU, a fork server saves importing torch and transformers for each part.
    processes = multiprocessing.get_context("spawn" if context.is_full_size else "forkserver")
    processes.set_forkserver_preload(CPU_PRELOADED_MODULES)
    process = processes.Process(target=write_results, args=(PARTS[name], context, results_path))
    process.start()
    process.join(timeout_seconds)
    error_message = None
    if process.is_alive():
        process.kill()
        process.join()
        error_message = f"timed out after {timeout_seconds:g} s: raise --timeout"
    elif process.exitcode:
        error_message = f"exited with status {process.exitcode}: see its output above"
    return pickle.loads(results_path.read_bytes()) if results_path.exists() else [], error_message


def get_device_name(device: str) -> str:
    if device == "cpu":
        return "CPU, tiny models"
    import torch

    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no CUDA device: run this on a GPU machine, or pass --device cpu")
    properties = torch.cuda.get_device_properties(device)
    return f"{properties.name}, {properties.total_memory / 2**30:.0f} GiB, CUDA {torch.version.cuda}"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, help="default: all, except `tests` with --device cpu")
    parser.add_argument(
        "--device", choices=("cuda", "cpu"), default="cuda", help="cpu tests this script on tiny models"
    )
    parser.add_argument("--timeout", type=float, default=300, metavar="SECONDS", help="per part (default: 300)")
    options = parser.parse_args(arguments)
    names = options.parts or [name for name in PARTS if name != "tests" or options.device == "cuda"]
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    device_name = get_device_name(options.device)

    results = []
    statuses = []
    has_failure = False
    with tempfile.TemporaryDirectory() as directory:
        context = BenchmarkContext(options.device, Path(directory))
        for name in names:
            print(f"Running {name}", file=sys.stderr, flush=True)
            start = time.monotonic()
            part_results, error_message = run_part(name, context, options.timeout)
            results += part_results
            status = f"FAILED, {error_message}" if error_message else "passed"
            statuses.append(f"{name}: {status} ({time.monotonic() - start:.0f} s)")
            print(format_table(part_results), statuses[-1], sep="\n", file=sys.stderr, flush=True)
            has_failure |= error_message is not None

    versions = ", ".join(f"{library} {version(library)}" for library in LIBRARIES)
    print(f"\n{device_name}; Python {sys.version.split()[0]}, {versions}\n")
    print(format_table(results), "", *statuses, sep="\n")
    return int(has_failure)


if __name__ == "__main__":
    sys.exit(main())
