import gc
from pathlib import Path

import numba
import pytest

import rise_ray
from rise_ray.jit import compute_source_digest

KERNEL_MODULE = "tracking/fitting/solver.py"
SOURCES = {
    KERNEL_MODULE: "@jit_kernel\ndef solve(): ...\n",
    "tracking/features/constants.py": "EDGE_COUNT = 16\n",
    "geometry/boxes.py": "@jit_kernel\ndef compute_iou(): ...\n",
    "reports/page.py": "TITLE = 'Report'\n",
}


def compute_package_digest(package_directory, sources):
    for name, source in sources.items():
        (package_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (package_directory / name).write_text(source)
    return compute_source_digest(package_directory, package_directory / KERNEL_MODULE)


@pytest.mark.parametrize(
    ("edited_module", "expect_change"),
    [
        (KERNEL_MODULE, True),
        ("tracking/features/constants.py", True),
        ("geometry/boxes.py", True),
        ("reports/page.py", False),
    ],
)
def test_digest_changes_only_with_sources_that_kernel_may_inline(tmp_path, edited_module, expect_change):
    original_digest = compute_package_digest(tmp_path / "original", SOURCES)
    edited_sources = SOURCES | {edited_module: SOURCES[edited_module] + "SCALE = 2\n"}
    assert (compute_package_digest(tmp_path / "edited", edited_sources) != original_digest) == expect_change


def test_kernel_cache_name_contains_digest_of_whole_package():
    from rise_ray.tracking.fitting.banded_solver import solve_corner

    function = solve_corner.py_func
    expected_digest = compute_source_digest(Path(rise_ray.__file__).parent, Path(function.__code__.co_filename))
    assert function.__qualname__ == f"solve_corner_{expected_digest}"


@pytest.mark.parametrize("gc_enabled", [False, True])
def test_failed_compilation_restores_garbage_collector_state(gc_enabled):
    if not gc_enabled:
        gc.disable()
    with pytest.raises(numba.TypingError):
        numba.njit(lambda value: value.missing)(1)
    gc_enabled_afterwards = gc.isenabled()
    gc.enable()
    assert gc_enabled_afterwards == gc_enabled
