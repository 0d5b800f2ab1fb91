"""How an input was understood: its rows, times and channels, and what was left out."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamsfa.backtest.losses import Losses
from streamsfa.core.rows import align
from streamsfa.fleet.encode import iso_time
from streamsfa.fleet.fields import first_sensor_row, matches
from streamsfa.fleet.fleet import MAX_ASSETS
from streamsfa.fleet.gathering import joined
from streamsfa.fleet.output import Output
from streamsfa.fleet.rows import Block, RowBuilder
from streamsfa.fleet.settings import AssetSettings
from streamsfa.monitor.monitor import Monitor
from streamsfa_connectors.quality import ABSURD, ERROR_CODE_DEVIATIONS, ERROR_CODES
from streamsfa_connectors.records import Delivery, Records, Waveform

ASSETS_SAMPLED = 20  # the first ones, whose opening rows show which channels are counters
OPENING_ROWS, FEWEST_ROWS = 500, 20
MEASURED_ROWS = 1 << 14  # at a time


@dataclass
class _Channel:
    count: int = 0
    missing: int = 0
    total: float = 0.0
    least: float = math.inf
    most: float = -math.inf
    unit: str | None = None

    def view(self) -> dict[str, Any]:
        figures = {"mean": self.total / max(self.count, 1), "min": self.least, "max": self.most}
        known = {key: value if self.count else None for key, value in figures.items()}
        return {**known, "missing": self.missing, "unit": self.unit}


@dataclass
class _Surveyed:
    builder: RowBuilder
    sampled: bool
    rows: int = 0
    opening: list[Block] = field(default_factory=list)

    def keep_opening(self, block: Block) -> None:
        if self.sampled and (room := OPENING_ROWS - sum(len(b.times) for b in self.opening)):
            self.opening.append(
                Block(block.channels, block.values[:room].copy(), block.times[:room].copy())
            )

    def counts_up(self) -> dict[str, bool]:
        """Tell, for each channel, whether a monitor would leave it out as a counter."""
        if not self.opening:
            return {}
        channels, keep = self.opening[-1].channels, self.builder.settings.keep
        values = np.vstack([align(b.values, b.channels, channels) for b in self.opening])
        # A monitor's first run compiles it, so it is asked only if some channel seldom falls.
        rising = any(
            len(np.unique(column)) >= FEWEST_ROWS and first_sensor_row(column, []) is None
            for column in values.T
        )
        if not rising:
            return dict.fromkeys(channels, False)
        monitor = Monitor(baseline=len(values), keep=[c for c in channels if matches(c, keep)])
        monitor.update_many(values, inputs=channels)
        return {name: "counter" in monitor.ignored.get(name, "") for name in channels}


class Survey:
    """Takes deliveries in constant memory, through the fleet's own rules for fields and times."""

    def __init__(self, settings_for: Callable[[str], AssetSettings]) -> None:
        self.losses = Losses()
        self._settings_for = settings_for
        self._assets: dict[str, _Surveyed] = {}
        self._channels: defaultdict[str, _Channel] = defaultdict(_Channel)
        self._first, self._last = math.inf, -math.inf
        self._waves: dict[str, Any] = {}

    def add(self, delivery: Delivery) -> None:
        self.losses.add(delivery)
        for item in delivery.records:
            asset = self._assets.get(item.asset) or self._add_asset(item.asset)
            if isinstance(item, Waveform):
                self._add_waveform(item, asset)
            else:
                self._add_records(item, asset)
        for item in joined(delivery.records, MEASURED_ROWS):  # whichever assets they are of
            if isinstance(item, Records) and len(item.values):
                self._measure(item.channels, item.values, item.partial)
                if item.times is not None:
                    self._span(item.times.min(), item.times.max())
            for name, unit in (item.units or {}).items():
                if name in self._channels:
                    self._channels[name].unit = unit

    def view(self) -> dict[str, Any]:
        """Return what was found, ready for JSON. No delivery may follow."""
        verdicts = defaultdict(list)
        for name, asset in self._assets.items():
            for block in asset.builder.flush(output := Output(name)):
                asset.rows += len(block.times)
            self.losses.add(output)
            for channel, counts_up in asset.counts_up().items():
                verdicts[channel].append(counts_up)
            self.losses.ignored |= asset.builder.left_out
        ignored = self.losses.ignored
        ignored |= {name: "a counter" for name, found in verdicts.items() if all(found)}
        span = {"first": iso_time(self._first), "last": iso_time(self._last)}
        return {
            "rows": sum(asset.rows for asset in self._assets.values()),
            "time": span if self._first <= self._last else None,
            "channels": {n: c.view() for n, c in self._channels.items() if n not in ignored},
            "ignored": ignored,
            "assets": {name: asset.rows for name, asset in self._assets.items()},
            "waveform": self._waves or None,
            "dropped": dict(self.losses.dropped),
            "unusable": {"count": self.losses.unusable, "examples": self.losses.examples},
        }

    def _add_asset(self, name: str) -> _Surveyed:
        if len(self._assets) >= MAX_ASSETS:
            raise ValueError(f"there are over {MAX_ASSETS:,} assets; is that the right column?")
        sampled = len(self._assets) < ASSETS_SAMPLED
        asset = self._assets[name] = _Surveyed(RowBuilder(self._settings_for(name)), sampled)
        return asset

    def _add_records(self, records: Records, asset: _Surveyed) -> None:
        output = Output(records.asset)
        for block in asset.builder.add(records, output):
            asset.rows += len(block.times)
            asset.keep_opening(block)
        if not records.partial:  # whole rows count as they were read; parts, once they are joined
            asset.rows += sum(output.dropped.values())
        self.losses.add(output)

    def _add_waveform(self, wave: Waveform, asset: _Surveyed) -> None:
        asset.rows += len(wave.samples) if wave.continuous else 1
        self._waves = {
            "sample_rate": wave.sample_rate,
            "samples": self._waves.get("samples", 0) + len(wave.samples),
            "continuous": wave.continuous,
        }
        self._measure(wave.channels, wave.samples, partial=False)
        if wave.time is not None:
            length = (
                wave.continuous and wave.sample_rate and (len(wave.samples) - 1) / wave.sample_rate
            )
            self._span(wave.time, wave.time + (length or 0))

    def _span(self, first: float, last: float) -> None:
        self._first, self._last = min(self._first, first), max(self._last, last)

    def _measure(self, names: tuple[str, ...], values: NDArray[np.float64], partial: bool) -> None:
        reported = np.count_nonzero(~np.isnan(values) | (not partial), axis=0)
        for name, column, count in zip(names, values.T, reported.tolist(), strict=True):
            channel, sound = self._channels[name], _sound(column)
            channel.count += len(sound)
            channel.missing += count - len(sound)
            channel.total += float(sound.sum())
            channel.least = float(sound.min(initial=channel.least))
            channel.most = float(sound.max(initial=channel.most))


def _sound(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the values that are neither missing nor absurd, nor a logger's code for failure."""
    values = values[np.abs(values) < ABSURD]
    if np.abs(values).max(initial=0) < min(ERROR_CODES):
        return values
    codes = np.isin(np.abs(values), ERROR_CODES)
    if (others := values[~codes]).size:
        codes &= np.abs(values - others.mean()) > ERROR_CODE_DEVIATIONS * others.std()
    return values[~codes]
