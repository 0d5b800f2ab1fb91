"""How an input was understood: its rows, times and channels, and what was left out."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamsfa.backtest.losses import Losses
from streamsfa.fleet.encode import iso_time
from streamsfa.fleet.fields import matches
from streamsfa.fleet.fleet import MAX_ASSETS
from streamsfa.fleet.output import Output
from streamsfa.fleet.rows import Block, Rows
from streamsfa.fleet.settings import DEFAULT_BASELINE, AssetSettings
from streamsfa.monitor.baseline import SAMPLE_ROWS
from streamsfa.monitor.channels import counters, drop_wild
from streamsfa_connectors.records import Delivery, Records, Waveform

ASSETS_SAMPLED = 20  # the first ones, whose opening rows show which channels are counters


@dataclass
class _Channel:
    count: int = 0
    missing: int = 0
    total: float = 0.0
    least: float = math.inf
    most: float = -math.inf

    def view(self) -> dict[str, float | None]:
        figures = {"mean": self.total / max(self.count, 1), "min": self.least, "max": self.most}
        return {key: value if self.count else None for key, value in figures.items()} | {
            "missing": self.missing
        }


@dataclass
class _Asset:
    joiner: Rows
    sampled: bool
    rows: int = 0
    opening: list[Block] = field(default_factory=list)

    def keep_opening(self, block: Block) -> None:
        baseline = self.joiner.settings.baseline
        wanted = min(baseline, SAMPLE_ROWS) if isinstance(baseline, int) else DEFAULT_BASELINE
        if self.sampled and (room := wanted - sum(len(b.times) for b in self.opening)):
            self.opening.append(
                Block(block.channels, block.values[:room].copy(), block.times[:room].copy())
            )

    def counts_up(self) -> dict[str, bool]:
        columns = defaultdict(list)
        for block in self.opening:
            for name, column in zip(block.channels, block.values.T, strict=True):
                columns[name].append(column)
        return {
            name: bool(counters(np.concatenate(parts)[:, None])[0])
            and not matches(name, self.joiner.settings.keep)
            for name, parts in columns.items()
        }


class Survey:
    """Takes deliveries in constant memory, through the fleet's own rules for fields and times."""

    def __init__(self, settings_for: Callable[[str], AssetSettings]) -> None:
        self.losses = Losses()
        self._settings_for = settings_for
        self._assets: dict[str, _Asset] = {}
        self._channels: defaultdict[str, _Channel] = defaultdict(_Channel)
        self._first, self._last = math.inf, -math.inf
        self._waves: dict[str, Any] = {}

    def add(self, delivery: Delivery) -> None:
        self.losses.add(delivery)
        for item in delivery.records:
            asset = self._assets.get(item.asset) or self._add_asset(item.asset)
            if isinstance(item, Waveform):
                self._add_waveform(item, asset)
            elif len(item.values):
                self._add_records(item, asset)

    def view(self) -> dict[str, Any]:
        """Return what was found, ready for JSON. No delivery may follow."""
        verdicts = defaultdict(list)
        for asset in self._assets.values():
            for block in asset.joiner.flush():
                asset.rows += len(block.times)
            for name, counts_up in asset.counts_up().items():
                verdicts[name].append(counts_up)
            self.losses.ignored |= asset.joiner.left_out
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

    def _add_asset(self, name: str) -> _Asset:
        if len(self._assets) >= MAX_ASSETS:
            raise ValueError(f"there are over {MAX_ASSETS:,} assets; is that the right column?")
        sampled = len(self._assets) < ASSETS_SAMPLED
        asset = self._assets[name] = _Asset(Rows(self._settings_for(name)), sampled)
        return asset

    def _add_records(self, records: Records, asset: _Asset) -> None:
        output = Output(records.asset)
        for block in asset.joiner.add(records, output):
            asset.rows += len(block.times)
            asset.keep_opening(block)
        if not records.partial:  # whole rows count as they were read; parts, once they are joined
            asset.rows += sum(output.dropped.values())
        self.losses.add(output)
        self._measure(records.channels, records.values, records.partial)
        if records.times is not None:
            self._span(records.times.min(), records.times.max())

    def _add_waveform(self, wave: Waveform, asset: _Asset) -> None:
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
        """Error codes and absurd values count as missing, as they do in a baseline."""
        reported = np.count_nonzero(~np.isnan(values) | (not partial), axis=0)
        values = np.array(values, np.float64, order="C")
        drop_wild(values)
        for name, column, count in zip(names, values.T, reported.tolist(), strict=True):
            channel, sound = self._channels[name], column[~np.isnan(column)]
            channel.count += len(sound)
            channel.missing += count - len(sound)
            channel.total += float(sound.sum())
            channel.least = float(sound.min(initial=channel.least))
            channel.most = float(sound.max(initial=channel.most))
