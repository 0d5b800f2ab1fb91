"""An asset's records, as the whole and ordered rows that a monitor takes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.rows import align
from streamsfa.fleet import clock, join
from streamsfa.fleet.fields import first_sensor_row, is_suspect, why_left_out
from streamsfa.fleet.output import Output
from streamsfa.fleet.settings import AssetSettings
from streamsfa_connectors.records import MAX_CHANNELS, Records, Reject

MAX_COLUMN_SETS = 64  # sets of field names whose places are cached


class Block(NamedTuple):
    """Whole rows. A time is NaN where there is none."""

    channels: tuple[str, ...]
    values: NDArray[np.float64]
    times: NDArray[np.float64]

    def split(self, rows: int) -> tuple["Block", "Block"]:
        """Return the first `rows`, and the rest."""
        channels, values, times = self
        head = Block(channels, values[:rows], times[:rows])
        return head, Block(channels, values[rows:], times[rows:])


class _Columns(NamedTuple):
    slots: NDArray[np.int64]  # each column's place among the channels, or -1
    keys: NDArray[np.uint64]
    unseen: list[int]  # the columns that are neither channels yet nor left out
    suspects: list[int]  # those that are left out only while their values agree with their names


def _plain(array: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the one kind of array that the kernels are compiled for."""
    array = np.ascontiguousarray(array, np.float64)
    return array if array.flags.writeable else array.copy()


class RowBuilder:
    """Chooses the fields, drops repeated input, and joins the rest by time."""

    def __init__(self, settings: AssetSettings) -> None:
        self.settings = settings
        self.channels: tuple[str, ...] = ()  # sorted
        self.left_out: dict[str, str] = {}
        self.evidence: dict[str, list[float]] = {}  # that a suspect is a sensor
        self.held: list[Records] = []  # from an old row on, which only later ones can explain
        self.clock = clock.Clock()
        self.joiner = join.Joiner()
        self._columns_by_names: dict[tuple[str, ...], _Columns] = {}

    @property
    def open(self) -> int:
        """How many rows wait for more input, or for `flush`."""
        return self.joiner.open + sum(len(records.values) for records in self.held)

    def add(self, records: Records, output: Output) -> Iterator[Block]:
        """Yield the rows that these records complete. Notes and drops go to `output`."""
        rows = len(records.values if records.times is None else records.times)
        if records.values.shape != (rows, len(records.channels)):
            raise ValueError(
                f"found values of shape {records.values.shape} for {rows} times and "
                f"{len(records.channels)} channels"
            )
        self._columns(records.channels)  # refuses bad names before anything changes
        return self._take_in_turn([*self.held, records] if rows else [], output, final=False)

    def flush(self, output: Output) -> Iterator[Block]:
        """Yield the rows that still wait, as they stand."""
        yield from self._take_in_turn(self.held, output, final=True)
        if self.joiner.open:
            yield Block(self.channels, *self.joiner.flush()[:2])

    def adopt(self, settings: AssetSettings) -> None:
        """Take up other settings. A field that they no longer leave out counts as new."""
        self.settings = settings
        self.left_out = {n: why for n, why in self.left_out.items() if why_left_out(n, settings)}
        self._columns_by_names.clear()

    def choose_again(self, settings: AssetSettings) -> None:
        """Judge the fields by new settings, and forget the channels that have gone missing."""
        self.settings, self.left_out = settings, {}
        alive = [name for name, kept in zip(self.channels, self.joiner.alive, strict=True) if kept]
        self._arrange([name for name in alive if not why_left_out(name, settings)])

    def _take_in_turn(self, queue: list[Records], output: Output, final: bool) -> Iterator[Block]:
        # Rows with no times of their own can tell the clock nothing, so nothing waits for them.
        final = final or not all(map(_own_times, queue))
        for place, records in enumerate(queue, 1):
            self.held, later = [], queue[place:]
            values = _plain(records.values)
            times = np.full(len(values), np.nan) if records.times is None else _plain(records.times)
            # A channel exists from its first value on, wherever that falls in a batch.
            changes, evidence = self._changes(records, values)
            done = 0
            for stop, new, sensors in [*changes, (len(values), [], [])]:
                if done < stop:
                    rest = (values[done:], times[done:]) if done else (values, times)
                    verdicts = self._judge(records, *rest, stop - done, later, output, final)
                    if block := self._join(records, *rest, verdicts, output):
                        yield block
                    done += len(verdicts)
                if done < stop:
                    head = replace(records, values=values[done:].copy(), times=times[done:].copy())
                    self.held = [head, *later]
                    evidence = self._changes(records, values[:done])[1]
                    break
                if new or sensors:
                    self._admit(new, sensors, output)
            for name in evidence:
                if name in self.left_out:
                    self.evidence[name] = evidence[name]
            if self.held:
                return

    def _columns(self, fields: tuple[str, ...]) -> _Columns:
        if columns := self._columns_by_names.get(fields):
            return columns
        if len(set(fields)) < len(fields):
            twice = next(name for name in fields if fields.count(name) > 1)
            raise ValueError(f"two fields are named {twice!r}; rename one")
        if len(self._columns_by_names) >= MAX_COLUMN_SETS:
            self._columns_by_names.clear()
        slots = self._slots(fields)
        others = [(column, name) for column, name in enumerate(fields) if slots[column] < 0]
        columns = self._columns_by_names[fields] = _Columns(
            np.array(slots, np.int64),
            clock.keys(fields),
            [column for column, name in others if name not in self.left_out],
            [column for column, name in others if is_suspect(name, self.settings)],
        )
        return columns

    def _slots(self, names: list[str] | tuple[str, ...]) -> list[int]:
        slots = {name: slot for slot, name in enumerate(self.channels)}
        return [slots.get(name, -1) for name in names]

    def _changes(
        self, records: Records, values: NDArray[np.float64]
    ) -> tuple[list[tuple[int, list[str], list[str]]], dict[str, list[float]]]:
        """Return each (row, fields that first appear, suspects that prove to be sensors).

        Also return the suspects' evidence after these values. This changes nothing.
        """
        columns = self._columns(records.channels)
        if not (columns.unseen or columns.suspects):
            return [], {}
        changes: dict[int, tuple[list[str], list[str]]] = {}
        evidence = {}
        for column in columns.unseen:
            present = np.flatnonzero(~np.isnan(values[:, column])) if records.partial else [0]
            for row in present[:1]:
                changes.setdefault(int(row), ([], []))[0].append(records.channels[column])
        for column in columns.suspects:
            name = records.channels[column]
            evidence[name] = [*self.evidence.get(name, ())]
            if (row := first_sensor_row(values[:, column], evidence[name], name)) is not None:
                changes.setdefault(row, ([], []))[1].append(name)
        return [(row, *changes[row]) for row in sorted(changes)], evidence

    def _admit(self, new: list[str], sensors: list[str], output: Output) -> None:
        reasons = {name: why_left_out(name, self.settings) for name in sorted(new)}
        added = [name for name, reason in reasons.items() if not reason] + sensors
        if len(self.channels) + len(added) > MAX_CHANNELS:
            reason = (
                f"{len(added):,} new fields would take the asset past the limit of "
                f"{MAX_CHANNELS:,} channels; exclude some, or split them over several assets"
            )
            output.rejects.append(Reject(output.asset, reason))
            return
        for name, why in reasons.items():
            if why and len(self.left_out) < MAX_CHANNELS:
                self.left_out[name] = why
                way_back = "" if why == "excluded" else "; to use it, name it under keep"
                output.notes.append(f"{name!r} is left out: {why}{way_back}")
        for name in sensors:
            self.left_out.pop(name, None)
            self.evidence.pop(name, None)
            output.notes.append(f"{name!r} is used after all: it moves as a sensor does")
        self._arrange([*self.channels, *added])

    def _arrange(self, channels: list[str]) -> None:
        channels.sort()
        order = self._slots(channels)
        self.clock.rearrange(order)
        self.joiner.rearrange(order)
        self.channels = tuple(channels)
        self._columns_by_names.clear()

    def _judge(
        self,
        records: Records,
        values: NDArray[np.float64],
        times: NDArray[np.float64],
        rows: int,
        later: list[Records],
        output: Output,
        final: bool,
    ) -> NDArray[np.uint8]:
        """Return the clock's verdicts on the first `rows`. It may look at the rest, and `later`."""
        if not _own_times(records):
            return np.zeros(rows, np.uint8)
        slots, keys, _, _ = self._columns(records.channels)
        if later and (later := [*filter(_own_times, later)]):
            names = tuple(dict.fromkeys(n for part in (records, *later) for n in part.channels))
            slots, keys = np.append(slots, np.full(len(names) - len(slots), -1)), clock.keys(names)
            ahead = slice(clock.LOOK_AHEAD)
            parts = [align(part.values[ahead], part.channels, names) for part in later]
            values = _plain(np.vstack([align(values, records.channels, names), *parts]))
            times = np.concatenate([times, *(np.asarray(part.times)[ahead] for part in later)])
        partial, from_file = bool(records.partial), bool(records.from_file)
        return self.clock.judge(values, times, partial, slots, keys, output, rows, from_file, final)

    def _join(
        self,
        records: Records,
        values: NDArray[np.float64],
        times: NDArray[np.float64],
        verdicts: NDArray[np.uint8],
        output: Output,
    ) -> Block | None:
        timed = records.arrival and not records.backlog
        slack = join.ARRIVAL_SLACK if timed else join.NO_TIME_SLACK
        slack = join.SENDER_SLACK if _own_times(records) else slack
        slots, partial = self._columns(records.channels).slots, bool(records.partial)
        rows, times, lost = self.joiner.join(values, times, verdicts, partial, slack, slots)
        if lost:
            output.drop("late", lost)
        return Block(self.channels, rows, times) if len(times) else None


def _own_times(records: Records) -> bool:
    return records.times is not None and not records.arrival
