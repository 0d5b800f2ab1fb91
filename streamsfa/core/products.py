"""Adding the products of many short series to a scatter matrix, from inside a kernel."""

from typing import Any

import numba
import numpy as np
from llvmlite import binding  # type: ignore[import-untyped]
from numba.extending import get_cython_function_address

from streamsfa.core.frames import Floats
from streamsfa.core.jit import subkernel

BLAS_WIDTH = 256  # below this, BLAS spends more on packing its operands than it gains

# Numba's own `@` would call gemm, which does twice the work. Kernels that call an address cannot
# be cached, so the routine is linked by name.
binding.add_symbol(
    "streamsfa_dsyrk", get_cython_function_address("scipy.linalg.cython_blas", "dsyrk")
)
_dsyrk: Any = numba.types.ExternalFunction(
    "streamsfa_dsyrk", numba.void(*[numba.types.voidptr] * 10)
)
_UPPER, _TRANSPOSED = np.frombuffer(b"UT", np.uint8).reshape(2, 1)  # as Fortran sees our arrays


@subkernel
def add_products(scatter: Floats, kept: float, series: Floats, length: int) -> None:
    """Set the lower triangle of `scatter` to `kept` · scatter + SSᵀ, for S = series[:, :length]."""
    width = len(series)
    if width >= BLAS_WIDTH:
        _add_by_blas(scatter, kept, series, length)
        return

    # Tiles of 4 × 2 sums fit in any processor's registers, and use each loaded value twice or more.
    last = width - 1
    for i in range(0, width, 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        for j in range(0, i3 + 1, 2):
            j1 = min(j + 1, last)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
            for t in range(length):
                a, b = series[j, t], series[j1, t]
                s0, s1, s2, s3 = series[i, t], series[i1, t], series[i2, t], series[i3, t]
                a0, a1, a2, a3 = a0 + a * s0, a1 + a * s1, a2 + a * s2, a3 + a * s3
                b0, b1, b2, b3 = b0 + b * s0, b1 + b * s1, b2 + b * s2, b3 + b * s3
            left, right = (a0, a1, a2, a3), (b0, b1, b2, b3)
            for row in range(i, i3 + 1):
                if j <= row:
                    scatter[row, j] = kept * scatter[row, j] + left[row - i]
                if j < row:
                    scatter[row, j1] = kept * scatter[row, j1] + right[row - i]


@subkernel
def _add_by_blas(scatter: Floats, kept: float, series: Floats, length: int) -> None:
    sizes, factors = np.empty(3, np.int32), np.empty(2)
    sizes[0], sizes[1], sizes[2] = len(series), length, series.shape[1]
    factors[0], factors[1] = 1.0, kept
    n, k, stride = sizes.ctypes, sizes[1:].ctypes, sizes[2:].ctypes
    alpha, beta = factors.ctypes, factors[1:].ctypes
    _dsyrk(
        _UPPER.ctypes,
        _TRANSPOSED.ctypes,
        n,
        k,
        alpha,
        series.ctypes,
        stride,
        beta,
        scatter.ctypes,
        n,
    )
