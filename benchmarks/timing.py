"""Timing a job beside its peers in one run, and printing the ratios."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One job's cost beside a peer's or a floor's, in the same unit. Less is better."""

    job: str
    ours: float
    peer: str
    theirs: float
    unit: str
    target: float | None = None  # the least ratio that meets the goal

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours if self.ours else float("inf")


def fastest(jobs: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Return each job's least time in seconds. Jobs take turns, so that noise hits all alike."""
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def show(figures: Iterable[Figure]) -> None:
    """Print a Markdown table, a row as soon as it is measured."""
    print("| Job | Ours | Beside | Theirs | Ratio | Goal |\n|---|---|---|---|---|---|")
    for f in figures:
        goal = f"{f.target:.3g}x{'' if f.ratio >= f.target else ', missed'}" if f.target else ""
        cells = [f.job, f"{f.ours:,.4g} {f.unit}", f.peer, f"{f.theirs:,.4g} {f.unit}"]
        print("| " + " | ".join([*cells, f"{f.ratio:.3g}x", goal]) + " |", flush=True)
