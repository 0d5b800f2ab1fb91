"""Vectors of sensors, seen as slow features. Rows of `vectors` are passed by number."""

from streamsfa.core.frames import Floats
from streamsfa.core.jit import subkernel
from streamsfa.monitor.kernels import state as s
from streamsfa.monitor.kernels.state import Table

SWEEPS = 8  # of Gauss-Seidel, to fill in absent sensors


@subkernel
def project(vectors: Floats, weights: Floats, which: int, source: int, target: int) -> None:
    """Turn a vector of sensors into one of features."""
    count = vectors.shape[1]
    for j in range(count):
        total = 0.0
        for i in range(count):
            total += weights[which, j, i] * vectors[source, i]
        vectors[target, j] = total


@subkernel
def project_both(vectors: Floats, weights: Floats) -> None:
    """Do `project` for the four vectors that every row needs, in one pass, which is faster."""
    count = vectors.shape[1]
    for j in range(count):
        surprise = shift = residual = wear = 0.0
        for i in range(count):
            surprise += weights[s.TRACKING, j, i] * vectors[s.SURPRISE, i]
            shift += weights[s.TRACKING, j, i] * vectors[s.SHIFT, i]
            residual += weights[s.REFERENCE, j, i] * vectors[s.RESIDUAL, i]
            wear += weights[s.REFERENCE, j, i] * vectors[s.WEAR, i]
        vectors[s.OF_SURPRISE, j], vectors[s.OF_SHIFT, j] = surprise, shift - vectors[s.WANDER, j]
        vectors[s.OF_RESIDUAL, j], vectors[s.OF_WEAR, j] = residual, wear


@subkernel
def pull_back(vectors: Floats, weights: Floats, features: int, by: int, target: int) -> float:
    """Find how hard a vector of tracking features pulls at each sensor, and return its size."""
    count, size = vectors.shape[1], 0.0
    for i in range(count):
        vectors[target, i] = 0.0
    for j in range(count):
        weighted = vectors[features, j] * vectors[by, j]
        size += weighted * vectors[features, j]
        for i in range(count):
            vectors[target, i] += weights[s.TRACKING, j, i] * weighted
    return size


@subkernel
def inner(vectors: Floats, a: int, b: int, by: int) -> float:
    total = 0.0
    for j in range(vectors.shape[1]):
        total += vectors[a, j] * vectors[b, j] * vectors[by, j]
    return total


@subkernel
def along(
    vectors: Floats, weights: Floats, which: int, features: int, by: int, sensor: int
) -> tuple[float, float]:
    """Return how far a sensor is from what the others suggest, and one over that's variance."""
    pull = precision = 0.0
    for j in range(vectors.shape[1]):
        weighted = weights[which, j, sensor] * vectors[by, j]
        pull += weighted * vectors[features, j]
        precision += weighted * weights[which, j, sensor]
    return pull / precision, precision


@subkernel
def correct(
    vectors: Floats, weights: Floats, which: int, features: int, by: int, sensor: int
) -> float:
    """Give a sensor the value that the others suggest, and return by how much it was off."""
    amount, _ = along(vectors, weights, which, features, by, sensor)
    for j in range(vectors.shape[1]):
        vectors[features, j] -= amount * weights[which, j, sensor]
    return amount


@subkernel
def fill(
    vectors: Floats, weights: Floats, which: int, source: int, by: int, channels: Table, rows: int
) -> None:
    """Give the sensors that have been absent for over `rows` the values that look most normal."""
    project(vectors, weights, which, source, s.SPARE)
    for _ in range(SWEEPS):
        for i in range(vectors.shape[1]):
            if channels[i].absence > rows:
                vectors[source, i] -= correct(vectors, weights, which, s.SPARE, by, i)
