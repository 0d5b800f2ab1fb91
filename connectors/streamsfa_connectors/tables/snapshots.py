"""Waveform snapshots, one in each file."""

import re
from contextlib import closing
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from streamsfa_connectors.records import Delivery, Records, Reject, Waveform
from streamsfa_connectors.tables.inference import infer
from streamsfa_connectors.tables.layout import Layout
from streamsfa_connectors.tables.options import TableOptions
from streamsfa_connectors.tables.reader import Cursor, Reader
from streamsfa_connectors.tables.text import MAX_LINE_BYTES, Content
from streamsfa_connectors.tables.time_columns import EPOCH_RANGE
from streamsfa_connectors.tables.timeline import Timeline
from streamsfa_connectors.tables.wav import is_wav, read_wav
from streamsfa_connectors.times import parse_time, zone

MAX_SNAPSHOT_VALUES = 1 << 23  # 64 MiB: a minute of three axes at 44.1 kHz
RATE_TOLERANCE = 0.01  # rounded times make one rate look slightly different in each file
SLOWEST_RATE = 10.0  # Hz; under it a file is a log, and has no spectrum worth the name

_STAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)" + r"\D?(\d\d)" * 5 + r"(?!\d)|(?<!\d)(1\d{9}(?:\d{3})?)(?!\d)"
)


def natural(name: str) -> list[tuple[str, int]]:
    """A sort key that puts 9 before 10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name)]


class Series(BaseModel):
    """What one asset's snapshots have in common."""

    channels: tuple[str, ...] = ()
    samples: int = 0  # in the last one
    sample_rate: float | None = None
    layout: Layout | None = None
    timeline: Timeline = Timeline()

    def read(self, path: Path, asset: str, options: TableOptions) -> Delivery:
        """Read the next snapshot. A file that does not fit becomes a reject."""
        delivery = Delivery()
        try:
            with closing(Content.open(path)) as content:
                if is_wav(content):
                    waveform = _join_wav(content, asset)
                else:
                    waveform = self._read_table(content, path, asset, options, delivery)
            if self.channels and waveform.channels != self.channels:
                raise ValueError(f"has the channels {waveform.channels}, not {self.channels}")
        except ValueError as error:
            return Delivery(rejects=[Reject(str(path), str(error))])
        if waveform.time is None or waveform.time < EPOCH_RANGE[0]:
            waveform.time = _time_in_name(path, options) or waveform.time
        self.channels, self.samples = waveform.channels, len(waveform.samples)
        self.sample_rate = waveform.sample_rate
        delivery.records = [waveform]
        return delivery

    def _read_table(
        self, content: Content, path: Path, asset: str, options: TableOptions, delivery: Delivery
    ) -> Waveform:
        # Inferring takes longer than reading, so the last file's layout has the first try.
        for layout in self.layout, None:
            if layout is not None and (layout.skip > 1 or layout.options != options.alone()):
                continue  # a preamble can change in length
            tried = layout.model_copy(deep=True) if layout else infer(content, options, True)
            reader = Reader(str(path), asset, tried, Cursor())
            if layout is not None:
                tried.skip = 0  # its header is passed over only if it is the same
            delivery.rejects.clear()
            frames: list[pl.DataFrame] = []
            while (more := reader.parse(content, MAX_LINE_BYTES, True, delivery)) is not None:
                frames += more
                _check_size(sum(frame.height for frame in frames) * len(tried.channels))
            if layout is None or (frames and not delivery.rejects):
                break
        rows = (
            delivery.records or [*reader.records(pl.concat(frames, how="diagonal"), delivery)]
            if frames or delivery.records
            else []
        )
        if len(rows) != 1:
            raise ValueError("a snapshot must hold one waveform of one asset")
        if isinstance(found := rows[0], Waveform):
            return found
        waveform = self._waveform(found, reader, frames)
        self.layout = self.layout or tried
        return waveform

    def _waveform(self, rows: Records, reader: Reader, frames: list[pl.DataFrame]) -> Waveform:
        waveform = Waveform(rows.asset, rows.channels, rows.values)
        if rows.times is None or not frames:
            return waveform
        rate = _sample_rate(rows.times)
        if rate is not None and rate < SLOWEST_RATE:
            raise ValueError(
                f"has a row every {1 / rate:.3g} s, so it is a log and not a waveform snapshot: "
                "name the files themselves, as in folder/*.csv"
            )
        if rate and self.sample_rate and abs(rate / self.sample_rate - 1) < RATE_TOLERANCE:
            rate = self.sample_rate
        waveform.sample_rate = rate
        clock = reader.layout.clock
        if clock and (
            rows.times[0] >= EPOCH_RANGE[0] or (clock.kind == "duration" and rows.times[0])
        ):
            reader.cursor.timeline = self.timeline
            waveform.time = reader.place(frames[0].head(1))["time"].item()
        return waveform


def _join_wav(content: Content, asset: str) -> Waveform:
    pieces: list[Waveform] = []
    for piece in read_wav(content, asset):
        pieces.append(piece)
        _check_size(sum(piece.samples.size for piece in pieces))
    if not pieces:
        raise ValueError("the WAV file has no samples")
    samples = np.concatenate([piece.samples for piece in pieces])
    return Waveform(asset, pieces[0].channels, samples, pieces[0].sample_rate)


def _check_size(values: int) -> None:
    if values > MAX_SNAPSHOT_VALUES:
        raise ValueError(f"a snapshot may hold {MAX_SNAPSHOT_VALUES:,} values, and this has more")


def _sample_rate(times: NDArray[np.float64]) -> float | None:
    """Return the roundest rate that the times allow, which were themselves rounded."""
    steps = np.diff(times)
    if not len(steps) or (typical := np.median(steps)) <= 0:
        return None
    steps = steps[(steps >= 0) & (steps < 3 * typical)]
    rate = 1 / steps.mean()
    doubt = max(np.ptp(steps) / steps.sum(), 1e-6) * rate
    roundings = (float(f"{rate:.{digits}g}") for digits in range(1, 8))
    return next(rounded for rounded in roundings if abs(rounded - rate) <= doubt)


def _time_in_name(path: Path, options: TableOptions) -> float | None:
    found = _STAMP.search(path.name)
    if found is None:
        return None
    try:
        if found[7]:
            return parse_time(found[7])
        year, month, day, hour, minute, second = map(int, found.groups()[:6])
        return datetime(
            year, month, day, hour, minute, second, 0, zone(options.timezone)
        ).timestamp()
    except ValueError:
        return None
