"""Compiling kernels, with a disk cache that can be absent or damaged without harm."""

import contextlib
import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums be vectorised. `nnan` and `ninf` are left out: they delete the checks for bad values.
FASTMATH = {"reassoc", "contract", "nsz", "arcp"}
_compile: Any = functools.partial(numba.njit, fastmath=FASTMATH, error_model="numpy")


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("streamsfa").info("compiling kernels; later starts use the cache")


@functools.cache
def _stamp(folder: Path) -> list[tuple[float, int]]:
    stats = [path.stat() for path in sorted(folder.glob("*.py"))]
    return [(stat.st_mtime, stat.st_size) for stat in stats]


class _ForgivingCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba watches the kernel's own file only, but subkernels and constants lie beside it.
        self._cache_file._source_stamp = _stamp(Path(function.__code__.co_filename).parent)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Numba's own method first imports its whole compiler, which a loaded kernel never uses.
            rtsys.initialize(target_context)
            compiled = self._load_overload(sig, target_context)
        except Exception:  # a power cut leaves truncated pickles, which can raise anything
            compiled = None
            with contextlib.suppress(OSError):
                self.flush()
        if compiled is None:
            _announce_compiling()
        else:  # Numba keeps the parsed code for other kernels to inline, and none does
            compiled.library._shared_module = None
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):  # a full disk, or damage that could not be removed
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile a function that only Python calls, and cache it where a folder is writable."""
    return _cached(function, _compile(function, nogil=True))


def inplace_kernel(function: Function) -> Function:
    """The same for a function that makes no array, so that Numba need not count references.

    It compiles sooner, and each array that it is passed costs half as much.
    """
    return _cached(function, _compile(function, nogil=True, _nrt=False))


def _cached(function: Function, compiled: Any) -> Function:
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        with contextlib.suppress(RuntimeError):  # raised when no folder is writable
            compiled._cache = _ForgivingCache(function)
    return cast(Function, compiled)


def direct(function: Function, *like: Any) -> Function:
    """Return a kernel for arguments of exactly these types, which it then does not check.

    For one row, finding out the types costs more than the work.
    """
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    return cast(Function, cast(Any, function).compile(tuple(map(numba.typeof, like))))


def subkernel(function: Function) -> Function:
    """Compile a function that only kernels call. It is cached as part of them."""
    return cast(
        Function,
        _compile(function, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True),
    )
