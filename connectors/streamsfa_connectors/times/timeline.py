"""Making real time of a clock that goes back: for daylight saving, midnight or a restart."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from streamsfa_connectors.times.dates import DAY, HOUR, STEP_BACK
from streamsfa_connectors.times.values import EPOCH_RANGE

RESTART = 1.0  # seconds that a logger is taken to have been off, when its time starts again
UNSET = 365 * DAY  # a date this near the start of 1970 is from a clock that was never set


class Timeline(BaseModel):
    """What earlier rows showed of a clock. Rows must come oldest first."""

    last: float | None = None  # as written
    again: bool = False  # the repeated hour is in its second pass
    carried: float = 0.0  # by midnights and restarts
    placed: float | None = None  # the last row's real time
    zones: dict[str, "Timeline"] = {}  # where rows name theirs, since each goes back on its own

    def over_midnight(self, seconds: NDArray[np.float64]) -> NDArray[np.float64]:
        """Carry times of day on into the next day."""
        before = self._before(seconds)
        days = np.round((before - seconds) / DAY) * (np.maximum(before, seconds) <= DAY)
        return self._carry(seconds, DAY * days)

    def over_restarts(self, seconds: NDArray[np.float64]) -> NDArray[np.float64]:
        """Carry an elapsed time on where it starts again."""
        before = self._before(seconds)
        again = (seconds >= 0) & (seconds < before / 2)
        carried = self._carry(seconds, (before + RESTART) * again)
        return np.where(seconds < EPOCH_RANGE[0], carried, seconds)  # the clock has since been set

    def over_resets(self, seconds: NDArray[np.float64], start: float) -> NDArray[np.float64]:
        """Carry dates on from the last one while the clock says 1970, as it does after a reboot.

        `start` is added to such dates at the start of a file.
        """
        if self.placed is None:
            self.placed, self.carried = 0.0, start
        placed = seconds.copy()
        for row in np.flatnonzero(np.abs(seconds) < UNSET).tolist():
            before = placed[row - 1] if row else self.placed
            if before > max(UNSET, seconds[row] + self.carried):  # the clock has started again
                self.carried = float(before + RESTART - seconds[row])
            placed[row] += self.carried
        self.placed = float(placed[-1])
        return placed

    def to_utc(self, wall: NDArray[np.float64], zone: str, hourly: bool) -> NDArray[np.float64]:
        """Convert local times. `hourly` says that a time which repeats is an hour later."""
        before = self._before(wall)
        earlier, later = (wall - _offsets(wall, zone, which) for which in ("earliest", "latest"))
        for row in np.flatnonzero(earlier != later):
            if self._second_pass(wall[row], before[row], hourly):
                earlier[row] = later[row]
        return earlier

    def _carry(
        self, seconds: NDArray[np.float64], added: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        carried = self.carried + np.cumsum(added)
        self.carried = float(carried[-1])
        return seconds + carried

    def _before(self, seconds: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the time of the row before each."""
        first = seconds[0] - 1 if self.last is None else self.last
        self.last = float(seconds[-1])
        return np.concatenate([[first], seconds[:-1]])

    def _second_pass(self, wall: float, before: float, hourly: bool) -> bool:
        if wall // HOUR != before // HOUR or wall - before > HOUR - STEP_BACK / 2:
            self.again = False
        elif before - wall >= STEP_BACK or (hourly and wall == before):
            self.again = True
        return self.again


def _offsets(wall: NDArray[np.float64], zone: str, which: str) -> NDArray[np.float64]:
    """Return the zone's offset at each wall time. A time that was skipped takes the one before."""
    whole = np.floor(wall)
    moments = pl.Series((whole * 1e3).astype(np.int64)).cast(pl.Datetime("ms"))
    zoned = moments.dt.replace_time_zone(zone, ambiguous=pl.Series([which]), non_existent="null")
    offsets: NDArray[np.float64] = whole - zoned.to_physical().to_numpy() / 1e3
    if (skipped := np.isnan(offsets)).any():
        offsets[skipped] = _offsets(wall[skipped] - HOUR, zone, which)
    return offsets


def boot_time(seconds: NDArray[np.float64]) -> float:
    """Return when a clock started, if its first times say 1970 and later ones are real."""
    unset = np.abs(seconds) < UNSET
    first_set = int(unset.argmin())
    if not first_set or seconds[first_set] < EPOCH_RANGE[0]:
        return 0.0
    step = seconds[first_set - 1] - seconds[first_set - 2] if first_set > 1 else RESTART
    return float(seconds[first_set] - max(step, 0) - seconds[first_set - 1])
