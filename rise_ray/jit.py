"""Decorators for Numba kernels, with a disk cache that is invalidated when any kernel source changes."""

import gc
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import event

_PACKAGE_DIRECTORY = Path(__file__).parent


class _GarbageCollectionPause(event.Listener):
    """Disables the cyclic garbage collector during compilation, where it takes a sixth of the time."""

    def __init__(self) -> None:
        self._previously_enabled: list[bool] = []

    def on_start(self, _: event.Event) -> None:
        self._previously_enabled.append(gc.isenabled())
        gc.disable()

    def on_end(self, _: event.Event) -> None:
        # The stack is empty if this module was imported during a compilation.
        if self._previously_enabled and self._previously_enabled.pop():
            gc.enable()


event.register("numba:compiler_lock", _GarbageCollectionPause())


@cache
def compute_source_digest(package_directory: Path, kernel_path: Path) -> str:
    """Hash the sources that a kernel defined in `kernel_path` may inline.

    These are every module under `package_directory` that uses the decorators, and every module of the kernel's own
    top-level subpackage, because Numba freezes imported constants into the machine code.
    """
    digest = hashlib.sha256(kernel_path.read_bytes())
    for path, source in _read_sources(package_directory).items():
        subpackage = package_directory / path.parts[0]
        if b"jit_kernel" in source or kernel_path.is_relative_to(subpackage):
            digest.update(source)
    return digest.hexdigest()[:16]


@cache
def _read_sources(package_directory: Path) -> dict[Path, bytes]:
    """Return the content of each module by its path relative to `package_directory`, sorted by path."""
    paths = sorted(path for path in package_directory.rglob("*.py") if path.stem.isidentifier())
    return {path.relative_to(package_directory): path.read_bytes() for path in paths}


def jit_kernel[Kernel: Callable[..., Any]](function: Kernel) -> Kernel:
    """Compile `function` on its first call and cache the result on disk. Array bounds are not checked."""
    return _create_dispatcher(function)


def jit_kernel_without_allocation[Kernel: Callable[..., Any]](function: Kernel) -> Kernel:
    """Like `jit_kernel`, for a `function` that allocates no array. Skips reference counting, its dominant cost."""
    return _create_dispatcher(function, _nrt=False)


def _create_dispatcher[Kernel: Callable[..., Any]](function: Kernel, **options: Any) -> Kernel:
    # Numba invalidates a cache entry only when the kernel's own file changes, so it would keep stale copies of the
    # kernel's callees. The qualified name is part of the cache file's name.
    function.__qualname__ += f"_{compute_source_digest(_PACKAGE_DIRECTORY, Path(function.__code__.co_filename))}"
    # No fastmath: it orders sums differently in freshly compiled and in cached kernels, and between CPUs.
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Kernel, numba.njit(cache=True, **options)(function))


as_int64 = cast(Callable[[int], int], np.int64)
"""Casts an integer constant that one kernel passes to another. Numba would recompile the callee for each literal."""
