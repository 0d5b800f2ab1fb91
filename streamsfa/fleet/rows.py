"""An asset's records, as the whole and ordered rows that a monitor takes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamsfa.fleet import clock, join
from streamsfa.fleet.fields import why_left_out
from streamsfa.fleet.output import Output
from streamsfa.fleet.settings import AssetSettings
from streamsfa_connectors.records import Records, Reject

MAX_CHANNELS = 1000  # a model's memory grows with the square of its channels
MAX_LAYOUTS = 64  # sets of field names whose slots are cached


class Block(NamedTuple):
    """Whole rows. A time is NaN where there is none."""

    channels: tuple[str, ...]
    values: NDArray[np.float64]
    times: NDArray[np.float64]


class _Layout(NamedTuple):
    slots: NDArray[np.int64]  # each column's place among the channels, or -1
    keys: NDArray[np.uint64]
    unseen: list[int]  # the columns that are neither channels yet nor left out


def _plain(array: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the one kind of array that the kernels are compiled for."""
    array = np.ascontiguousarray(array, np.float64)
    return array if array.flags.writeable else array.copy()


class Rows:
    """Chooses the fields, drops late and repeated input, and joins the rest by time."""

    def __init__(self, settings: AssetSettings) -> None:
        self.settings = settings
        self.channels: tuple[str, ...] = ()  # sorted
        self.left_out: dict[str, str] = {}
        self.clock = clock.Clock()
        self.joiner = join.Joiner()
        self._layouts: dict[tuple[str, ...], _Layout] = {}

    def add(self, records: Records, output: Output) -> Iterator[Block]:
        """Yield the rows that these records complete. Notes and drops go to `output`."""
        values = _plain(records.values)
        times = np.full(len(values), np.nan) if records.times is None else _plain(records.times)
        if values.shape != (len(times), len(records.channels)):
            raise ValueError(
                f"found values of shape {values.shape} for {len(times)} times and "
                f"{len(records.channels)} channels"
            )
        # A channel exists from its first value on, wherever that falls in a batch.
        start = 0
        for first, names in self._first_values(records, values):
            yield from self._join(records, values[start:first], times[start:first], output)
            self._admit(names, output)
            start = first
        yield from self._join(records, values[start:], times[start:], output)

    def flush(self) -> Iterator[Block]:
        """Yield the rows that are still being joined, as they stand."""
        if self.joiner.open:
            yield Block(self.channels, *self.joiner.flush()[:2])

    def choose_again(self, settings: AssetSettings) -> None:
        """Judge the fields by new settings, and forget the channels that have gone missing."""
        self.settings, self.left_out = settings, {}
        alive = zip(self.channels, self.joiner.alive, strict=True)
        self._arrange([name for name, kept in alive if kept and not why_left_out(name, settings)])

    def _layout(self, fields: tuple[str, ...]) -> _Layout:
        if layout := self._layouts.get(fields):
            return layout
        if len(set(fields)) < len(fields):
            twice = next(name for name in fields if fields.count(name) > 1)
            raise ValueError(f"two fields are named {twice!r}; rename one")
        if len(self._layouts) >= MAX_LAYOUTS:
            self._layouts.clear()
        slots = self._slots(fields)
        unseen = [i for i, name in enumerate(fields) if slots[i] < 0 and name not in self.left_out]
        layout = self._layouts[fields] = _Layout(
            np.array(slots, np.int64), clock.keys(fields), unseen
        )
        return layout

    def _slots(self, names: list[str] | tuple[str, ...]) -> list[int]:
        slots = {name: slot for slot, name in enumerate(self.channels)}
        return [slots.get(name, -1) for name in names]

    def _first_values(
        self, records: Records, values: NDArray[np.float64]
    ) -> list[tuple[int, list[str]]]:
        """Return the rows at which unseen fields first appear, with their names."""
        firsts: dict[int, list[str]] = {}
        for column in self._layout(records.channels).unseen:
            present = ~np.isnan(values[:, column]) | (not records.partial)
            if present.any():
                firsts.setdefault(int(present.argmax()), []).append(records.channels[column])
        return sorted(firsts.items())

    def _admit(self, names: list[str], output: Output) -> None:
        reasons = {name: why_left_out(name, self.settings) for name in sorted(names)}
        added = [name for name, reason in reasons.items() if not reason]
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
        self._arrange([*self.channels, *added])

    def _arrange(self, channels: list[str]) -> None:
        order = self._slots(sorted(channels))
        self.clock.rearrange(order)
        self.joiner.rearrange(order)
        self.channels = tuple(sorted(channels))
        self._layouts.clear()

    def _join(
        self,
        records: Records,
        values: NDArray[np.float64],
        times: NDArray[np.float64],
        output: Output,
    ) -> Iterator[Block]:
        if not len(values):
            return
        slots, keys, _ = self._layout(records.channels)
        partial = bool(records.partial)
        if records.times is not None and not records.arrival:
            slack = join.SENDER_SLACK
            verdicts = self.clock.judge(values, times, partial, slots, keys, output)
        else:
            slack = join.ARRIVAL_SLACK if records.arrival else join.NO_TIME_SLACK
            slack = join.NO_TIME_SLACK if records.backlog else slack
            verdicts = np.zeros(len(values), np.uint8)
        rows, times, lost = self.joiner.join(values, times, verdicts, partial, slack, slots)
        if lost:
            output.drop("late", lost)
        if len(rows):
            yield Block(self.channels, rows, times)
