"""Episodes: one fault, from its first flagged row until the machine has been well for a while."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.jit import kernel, subkernel
from streamsfa.fleet.output import Moment, moment
from streamsfa.monitor.readings import (
    ALARM,
    DRIFTING,
    IDLE,
    SEVERITIES,
    TOP,
    Contributor,
    Readings,
)

# An episode ends after a run of good rows. A fault near the limit comes and goes, so the run must
# be longer for an episode that has lasted, and twice as long as any lull that the fault outlived.
QUIET_ROWS = 20
LASTING_QUIET_ROWS = 200  # the most that an episode's length asks for, at a quarter of it
MAX_QUIET_ROWS = 10_000
MAX_QUIET_SECONDS = 2 * 86_400.0  # more than a daily cycle, in which a fault may show only once
RELAPSE = 10  # trouble that returns within this many runs was only in a lull

SETTLING_ROWS = 5  # over which a fault shows its first size and its sensors
SMOOTHING_ROWS = 20
GROWTH = 2.0  # of a sensor's distance from its expected value, since it was last announced
SPREAD_SHARE = 0.15  # of the recent blame, at which another sensor is part of the fault
ONE_SIDED = 0.9  # of its distance must be to one side, which noise never is

# What a row can bring.
NOTHING, ALARMS, DRIFTS, WORSENS, GROWS, SPREADS, ENDS = range(7)

_PROGRESS = np.dtype(
    [
        ("alarmed", "?"),
        ("drifted", "?"),
        ("news", "?"),  # the next flagged row is an escalation, whatever it holds
        ("severity", "i8"),  # the highest so far
        ("broken", "i8"),  # the most hard limits that one row broke
        ("flagged", "i8"),  # rows
        ("lull", "i8"),  # good rows since the last flagged one, also after the end
        ("quiet", "i8"),  # good rows that end it, as far as its lulls have shown
        ("escalations", "i8"),
        ("calm_until", "i8"),  # flagged rows before which growth and spread are not announced
        ("peak_level", "f8"),
        ("peak_score", "f8"),
        ("peak", "f8", 2),  # these three are a seq and a time
        ("start", "f8", 2),
        ("end", "f8", 2),
    ]
)
_SENSOR = np.dtype(
    [
        ("blame", "f8"),  # its shares, summed over the episode
        ("rows", "f8"),  # that named it
        ("level", "f8"),  # of the worst of those rows, which the next two are from
        ("observed", "f8"),
        ("expected", "f8"),
        ("share", "f8"),  # these three are smoothed
        ("offset", "f8"),  # observed - expected
        ("distance", "f8"),  # the same without its sign
        ("size", "f8"),  # the distance over its last few rows
        ("announced", "f8"),  # the size at its last event; 0 if it was in none
    ]
)
# The columns of the rows that the kernel reads.
_SEQ, _TIME, _STATUS, _SEVERITY, _BROKEN, _SCORE, _WEAR, _INDEX = range(8)
_SHARE, _EXPECTED = _INDEX + TOP, _INDEX + 2 * TOP
_SEVERITY_LEVEL = 1e9  # so that a critical row is worse than any warning


@subkernel
def _blame(row: Any, observed: Any, level: float, now: Any, sensors: Any) -> int:
    """Add a flagged row to each sensor's record, and return whether the fault grows or spreads."""
    change = NOTHING
    for index in range(len(sensors)):
        sensors[index].share *= 1 - 1 / SMOOTHING_ROWS
    for rank in range(TOP):
        index = int(row[_INDEX + rank])
        if index < 0:
            break
        sensor, share = sensors[index], row[_SHARE + rank]
        sensor.blame += share
        sensor.share += share / SMOOTHING_ROWS
        sensor.rows += 1
        if sensor.rows == 1 or level > sensor.level:
            sensor.level = level
            sensor.observed, sensor.expected = observed[index], row[_EXPECTED + rank]
        offset = observed[index] - row[_EXPECTED + rank]
        if not np.isfinite(offset):
            continue
        rate = 1 / min(sensor.rows, SMOOTHING_ROWS)
        sensor.offset += rate * (offset - sensor.offset)
        sensor.distance += rate * (abs(offset) - sensor.distance)
        sensor.size += (abs(offset) - sensor.size) / min(sensor.rows, SETTLING_ROWS)
        if now.flagged <= SETTLING_ROWS:
            if share >= SPREAD_SHARE:
                sensor.announced = max(sensor.announced, abs(offset))
        elif change == NOTHING and now.flagged >= now.calm_until:
            if sensor.announced > 0:
                if rank == 0 and sensor.size >= GROWTH * sensor.announced:
                    change = GROWS
            elif sensor.share >= SPREAD_SHARE and abs(sensor.offset) > ONE_SIDED * sensor.distance:
                change = SPREADS
            if change != NOTHING:
                sensor.announced = max(sensor.size, abs(offset))
                now.escalations += 1  # the wait doubles, so that no fault makes many events
                now.calm_until = now.flagged + SETTLING_ROWS * 2**now.escalations
    return change


@kernel
def _follow(
    rows: NDArray[np.float64],
    observed: NDArray[np.float64],
    first: int,
    progress: NDArray[np.void],
    sensors: NDArray[np.void],
) -> tuple[int, int]:
    """Take rows from `first` on, up to one that brings something. Return it and what it brings."""
    now: Any = progress[0]
    for index in range(first, len(rows)):
        row = rows[index]
        status, is_open = row[_STATUS], now.alarmed or now.drifted
        if status == IDLE:
            continue
        if status != ALARM and status != DRIFTING:
            now.lull += 1
            if is_open and now.lull == 1:
                now.end[0], now.end[1] = row[_SEQ], row[_TIME]
            needed = max(now.quiet, min(now.flagged // 4, LASTING_QUIET_ROWS))
            if now.lull > 1 and row[_TIME] - now.end[1] >= MAX_QUIET_SECONDS:
                needed = QUIET_ROWS
            if is_open and now.lull >= needed:
                now.quiet = now.lull
                return index, ENDS
            continue

        if not is_open:
            now.start[0], now.start[1] = row[_SEQ], row[_TIME]
            if now.lull > RELAPSE * now.quiet:
                now.quiet, now.lull = QUIET_ROWS, 0
        now.quiet = min(max(now.quiet, 2 * now.lull), MAX_QUIET_ROWS)
        now.lull = 0
        now.flagged += 1
        level = 0.0
        for excess in (row[_SCORE], row[_WEAR]):
            if excess > level:
                level = min(excess, _SEVERITY_LEVEL / 2)
        level += _SEVERITY_LEVEL * row[_SEVERITY]
        if not is_open or level > now.peak_level:
            now.peak_level, now.peak_score = level, row[_SCORE]
            now.peak[0], now.peak[1] = row[_SEQ], row[_TIME]

        change = _blame(row, observed[index], level, now, sensors)
        if status == ALARM and not now.alarmed:
            now.alarmed, change = True, ALARMS
        elif is_open and (now.news or row[_SEVERITY] > now.severity or row[_BROKEN] > now.broken):
            change = WORSENS
        elif status == DRIFTING and not now.drifted and change == NOTHING:
            now.drifted, change = True, DRIFTS
        now.severity = max(now.severity, int(row[_SEVERITY]))
        now.broken = max(now.broken, int(row[_BROKEN]))
        if change != NOTHING:
            now.news = False
            return index, change
    return len(rows), NOTHING


class Episodes:
    """An asset's count of episodes, and all that is known of the open one."""

    def __init__(self, count: int = 0) -> None:
        self.count = self.count_before = count
        self.defect: str | None = None  # the last one that was named in the open episode
        self._inputs: tuple[str, ...] = ()
        self._progress = np.zeros(1, _PROGRESS)
        self._progress["quiet"], self._progress["lull"] = QUIET_ROWS, RELAPSE * MAX_QUIET_ROWS
        self._now = self._progress[0]
        self._sensors = np.zeros(0, _SENSOR)
        self.kinds: tuple[str, ...] = ()  # "drift", "alarm", both, or none if no episode is open

    def follow(
        self,
        readings: Readings,
        statuses: bytes,
        broken: NDArray[np.int64] | None,
        defect: str | None,
    ) -> Iterator[tuple[int, int]]:
        """Yield each row that brings something, and what. The state is then as of that row.

        `broken` counts the hard limits that each row breaks. After `ENDS`, call `close`.
        """
        self._align(readings.inputs)
        rows = np.empty((readings.rows, _EXPECTED + TOP))
        rows[:, _SEQ], rows[:, _TIME] = readings.seq, readings.time
        rows[:, _STATUS] = np.frombuffer(statuses, np.uint8)
        rows[:, _SEVERITY] = readings.severity_code
        rows[:, _BROKEN], rows[:, _SCORE] = 0 if broken is None else broken, readings.score
        with np.errstate(all="ignore"):
            rows[:, _WEAR] = readings.wear / readings.wear_limit
        rows[:, _INDEX:_SHARE], rows[:, _SHARE:_EXPECTED] = readings.top_index, readings.top_share
        rows[:, _EXPECTED:] = readings.top_expected
        observed = np.require(readings.observed, requirements=["C", "W"])
        self._progress["news"] = defect is not None and self.defect is None
        row, change = _follow(rows, observed, 0, self._progress, self._sensors)
        while change != NOTHING:
            self.count += not self.kinds
            self.defect = defect or self.defect
            self._name_kinds()
            yield row, change
            row, change = _follow(rows, observed, row + 1, self._progress, self._sensors)

    def pass_over(self, statuses: bytes) -> None:
        """Take rows of which none is flagged, while no episode is open."""
        self._now["lull"] += len(statuses) - statuses.count(IDLE)

    def close(self) -> None:
        """Forget the open episode, other than how long its lulls were."""
        lulls = self._progress[["lull", "quiet"]].item()
        self._progress[:], self._sensors[:] = 0, 0
        self._progress[["lull", "quiet"]] = lulls
        self.kinds, self.defect = (), None

    @property
    def acceptable(self) -> bool:
        """Whether there is an episode, open or ended, that this model has seen."""
        return self.count > self.count_before

    @property
    def severity(self) -> str | None:
        return SEVERITIES[self._progress["severity"].item()]

    @property
    def start(self) -> Moment:
        return moment(*self._progress["start"][0].tolist())

    @property
    def peak(self) -> Moment:
        peak = moment(*self._progress["peak"][0].tolist())
        peak["score"] = _known(self._progress["peak_score"].item())
        return peak

    @property
    def end(self) -> Moment | None:
        """The first of the good rows that came last, if the last row was one."""
        return moment(*self._progress["end"][0].tolist()) if self._progress["lull"] else None

    @property
    def blame(self) -> list[Contributor]:
        """The sensors with the most blame over all its rows, each with its worst row's values."""
        blame, rows = self._sensors["blame"], self._progress["flagged"].item()
        return [
            {
                "sensor": self._inputs[index],
                "share": blame[index].item() / rows,
                "observed": _known(self._sensors["observed"][index].item()),
                "expected": _known(self._sensors["expected"][index].item()),
            }
            for index in np.argsort(-blame, kind="stable")[:TOP].tolist()
            if blame[index] > 0
        ]

    def fields(self) -> dict[str, Any]:
        """Return the state for `from_fields`. Only blamed sensors take room."""
        blamed = np.flatnonzero(self._sensors["rows"]).tolist()
        return {
            "count": self.count,
            "count_before": self.count_before,
            "defect": self.defect,
            "progress": record_fields(self._now),
            "sensors": {self._inputs[index]: self._sensors[index].item() for index in blamed},
        }

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> "Episodes":
        episodes = cls(fields["count_before"])
        episodes.count = fields["count"]
        for name, value in fields["progress"].items():
            episodes._progress[name] = value
        episodes.defect, episodes._inputs = fields["defect"], tuple(fields["sensors"])
        episodes._sensors = np.array([*map(tuple, fields["sensors"].values())], _SENSOR)
        episodes._name_kinds()
        return episodes

    def _name_kinds(self) -> None:
        drifted, alarmed = self._progress[["drifted", "alarmed"]].item()
        self.kinds = ("drift",) * drifted + ("alarm",) * alarmed

    def _align(self, inputs: tuple[str, ...]) -> None:
        if inputs != self._inputs:
            places = {name: place for place, name in enumerate(self._inputs)}
            with_blank = np.append(self._sensors, np.zeros(1, _SENSOR))
            self._sensors = with_blank[[places.get(name, -1) for name in inputs]]
            self._inputs = inputs


def record_fields(record: np.void) -> dict[str, Any]:
    """Return a record of a structured array in plain values."""
    values = (it.tolist() if isinstance(it, np.ndarray) else it for it in record.item())
    return dict(zip(record.dtype.names or (), values, strict=True))


def _known(value: float) -> float | None:
    return value if math.isfinite(value) else None
