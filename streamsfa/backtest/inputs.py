"""The files of a backtest, as one series of batches."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streamsfa.fleet.gathering import Gathering
from streamsfa_connectors.names import asset_name
from streamsfa_connectors.options import TableOptions
from streamsfa_connectors.records import Delivery, Records, Waveform
from streamsfa_connectors.tables.files import read_file

GATHERED_BYTES = 12 << 20  # two such stretches are held: one being read, and one being scored
GATHERED_REJECTS = 1_000
BATCH_ROWS = 4_096


class Stretch(NamedTuple):
    """Consecutive input."""

    batches: Iterator[Records | Waveform]  # asset by asset
    unused: Delivery  # its rejects, and the fields that are left out
    progress: float  # the share of all input that is read with it


@dataclass(frozen=True)
class Input:
    """A file or a folder, and the asset of its rows where no column names one."""

    path: Path
    asset: str | None

    @property
    def size(self) -> int:
        return max(self.path.stat().st_size, 1) if self.path.is_file() else 1


def arrange(paths: Sequence[Path], options: TableOptions, asset: str | None) -> list[Input]:
    """Name each file's asset, and put files that share assets in the order of their first times."""
    paths = list({path.resolve(): path for path in paths}.values())
    folders = defaultdict(set)
    for path in paths:
        folders[asset_name(path)].add(path.resolve().parent)
    inputs = [Input(path, asset or _own_name(path, folders[asset_name(path)])) for path in paths]
    assets = {item.asset or asset_name(item.path) for item in inputs}
    if len(inputs) > 1 and (options.asset_column is not None or len(assets) < len(inputs)):
        starts = {item: _first_time(item, options) for item in inputs}
        if all(map(math.isfinite, starts.values())):
            inputs.sort(key=starts.__getitem__)
    return inputs


def stretches(inputs: Iterable[Input], options: TableOptions) -> Iterator[Stretch]:
    """Yield the input in stretches that are long enough for few calls to each asset's monitor."""
    gathering: Gathering[Records | Waveform] = Gathering(GATHERED_BYTES, BATCH_ROWS)
    unused = Delivery()
    for delivery, progress in _deliveries(inputs, options):
        gathering.add(delivery.records)
        unused.extend(Delivery(rejects=delivery.rejects, ignored=delivery.ignored))
        if gathering.full or len(unused.rejects) > GATHERED_REJECTS:
            yield Stretch(gathering.batches(), unused, progress)
            unused = Delivery()
    yield Stretch(gathering.batches(), unused, 1.0)


def _deliveries(inputs: Iterable[Input], options: TableOptions) -> Iterator[tuple[Delivery, float]]:
    sizes = {item: item.size for item in inputs}
    done, total = 0, sum(sizes.values())
    for item, size in sizes.items():
        reading = read_file(item.path, options, item.asset)
        for delivery in reading:
            yield delivery, (done + size * reading.progress) / total
        done += size


def _own_name(path: Path, folders: set[Path]) -> str | None:
    """Tell north/pump.csv from south/pump.csv, given the folders that hold a file of this name."""
    if len(folders) == 1:
        return None
    folder = path.resolve().parent.relative_to(os.path.commonpath(folders))
    return (folder / asset_name(path)).as_posix()


def _first_time(item: Input, options: TableOptions) -> float:
    if item.path.is_file():  # a pipe cannot be read twice
        for delivery in read_file(item.path, options, item.asset):
            for records in delivery.records:
                if not isinstance(records, Records) or records.times is None:
                    return math.nan
                return float(records.times[0])
    return math.nan
