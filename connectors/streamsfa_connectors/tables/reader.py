"""Reading a text file block by block, from a place that can be stored."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from streamsfa_connectors.fields import unwanted
from streamsfa_connectors.records import MAX_CHANNELS, REJECT_BYTES, Delivery, Records, Reject
from streamsfa_connectors.tables.cells import unfinished_lines
from streamsfa_connectors.tables.layout import Layout
from streamsfa_connectors.tables.messages import decode, new_decoder
from streamsfa_connectors.tables.parser import (
    ASSET,
    CHANNEL,
    LOCAL,
    SENDER,
    TAG,
    TIME,
    ZONE,
    Parser,
)
from streamsfa_connectors.tables.sheets import as_text
from streamsfa_connectors.tables.text import MAX_LINE_BYTES, Content, read_block, without_last
from streamsfa_connectors.times.dates import HOUR
from streamsfa_connectors.times.timeline import Timeline
from streamsfa_connectors.times.values import EPOCH_RANGE

MAX_LONG_CELLS = 1 << 18  # in a batch of long format, where each value is a row of its own


class Cursor(BaseModel):
    """How far a file has been read."""

    offset: int = 0
    line: int = 0
    skipping: bool = False  # the rest of a line that is too long
    lead: str = ""  # the start of the first line, which rotation left in the file before
    timeline: Timeline = Timeline()


class Reader:
    """Reads a table or a file of messages, and keeps `cursor` and `layout` up to date."""

    def __init__(self, name: str, asset: str, layout: Layout, cursor: Cursor) -> None:
        self.name, self.asset, self.layout, self.cursor = name, asset, layout, cursor
        self._options = layout.options
        self._decoder = new_decoder(layout) if layout.json_lines else None
        self.reported: set[str] = set()
        self.valueless: set[str] = set()  # tags that have had no number so far

    def read(self, content: Content, size: int, final: bool) -> Delivery | None:
        """Read about `size` bytes in the file's order. Return None if there are no more."""
        delivery = Delivery()
        frames = self.parse(content, size, final, delivery)
        if frames is None:
            return None
        for frame in frames:
            delivery.records += self.records(self.place(frame), delivery)
        return delivery

    def parse(
        self, content: Content, size: int, final: bool, delivery: Delivery
    ) -> list[pl.DataFrame] | None:
        """Take the next block. A table's rows are returned, and the rest goes in `delivery`."""
        layout, cursor = self.layout, self.cursor
        block = read_block(content, cursor.offset, size, layout.encoding, final)
        if not (layout.json_lines or block.cut) and b'"' in block.lines:
            count = unfinished_lines(block.lines, layout.separator)
            if count and not (final and not content.at(cursor.offset + block.size, 1)):
                shorter = without_last(
                    content.at(cursor.offset, block.size), count, layout.encoding
                )
                block = shorter if shorter.size or block.size < size // 2 else block
        if not block.size:
            return None
        cursor.offset += block.size
        lines, cursor.lead = cursor.lead.encode() + block.lines, ""
        if block.cut:
            if not cursor.skipping:
                reason = f"the line is over {MAX_LINE_BYTES >> 20} MiB"
                origin = f"{self.name}:{cursor.line + 1}"
                delivery.rejects.append(Reject(origin, reason, lines[:REJECT_BYTES]))
            cursor.skipping = True
            return []
        if lines and (count := max(cursor.skipping, layout.skip - cursor.line)):
            *skipped, lines = lines.split(b"\n", count)
            cursor.line, cursor.skipping = cursor.line + len(skipped), False
        line = cursor.line
        cursor.line += int(np.count_nonzero(np.frombuffer(lines, np.uint8) == ord("\n")))
        if self._decoder is not None:
            found = decode(self._decoder, lines.split(b"\n"), self.name, self.asset, line)
            self._take_messages(found, delivery)
            return []
        frames = Parser(self.name, layout).parse(lines, line, delivery.rejects) if lines else []
        return self._parsed(frames, delivery)

    def parse_cells(self, cells: pl.DataFrame, delivery: Delivery) -> list[pl.DataFrame]:
        """Take the next rows of a table that is already in columns."""
        layout, parser = self.layout, Parser(self.name, self.layout)
        line = max(self.cursor.line, layout.skip)
        self.cursor.line = line + cells.height
        frame = None
        if cells.width == len(layout.names) and not layout.foreign:
            named = cells.rename(dict(zip(cells.columns, layout.names, strict=True)))
            frame = parser.parse_cells(named, line, delivery.rejects)
        if frame is None:  # as text, each odd row is judged just as it is in any other file
            return self._parsed(parser.parse(as_text(cells), line, delivery.rejects), delivery)
        return self._parsed([frame], delivery)

    def _parsed(self, frames: list[pl.DataFrame], delivery: Delivery) -> list[pl.DataFrame]:
        for name, why in self.layout.ignored.items():
            self._report(name, why, delivery)
        frames = [frame for frame in frames if frame.height]
        return list(map(self._stack_attributes, frames)) if self.layout.attributes else frames

    def _stack_attributes(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Give each value in a long table's further columns a row, and a tag, of its own."""
        keys = [name for name in frame.columns if not name.startswith(CHANNEL)]
        parts = []
        for column in (name for name in frame.columns if name.startswith(CHANNEL)):
            name = column.removeprefix(CHANNEL)
            tag = pl.col(TAG) + (f".{name}" if name in self.layout.attributes else "")
            part = frame.with_row_index().select("index", *keys, pl.col(column).alias(CHANNEL))
            parts.append(part.with_columns(tag).drop_nulls(CHANNEL))
        return pl.concat(parts).sort("index", maintain_order=True).drop("index")

    def _take_messages(self, found: Delivery, delivery: Delivery) -> None:
        layout = self.layout
        for records in found.records:
            records.from_file = True
            if isinstance(records, Records) and records.times is not None:
                times = records.times
                if layout.messages.ticks:
                    times = np.where(times < EPOCH_RANGE[0], times / layout.messages.ticks, times)
                records.times = self._carry_on(times) if records.asset == self.asset else times
            if layout.messages.asset_field and not f"{records.asset}/".startswith(f"{self.asset}/"):
                records.asset = f"{self.asset}/{records.asset}"
        found.positions.clear()  # a file's habits are stored with its layout
        delivery.extend(found)

    def _carry_on(self, seconds: NDArray[np.float64]) -> NDArray[np.float64]:
        """Carry one clock's times on where it restarts: at zero if it counts, or else at 1970."""
        layout, timeline = self.layout, self.cursor.timeline
        if layout.clock.elapsed if layout.clock else layout.messages.elapsed:
            return timeline.over_restarts(seconds) if layout.tag is None else seconds
        return timeline.over_resets(seconds, layout.booted)

    def place(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Turn a frame's times as written into real ones. Frames must come oldest first."""
        layout, timeline, zone = self.layout, self.cursor.timeline, self._options.timezone
        if layout.clock is None or not frame.height:
            return frame
        seconds, local = frame[TIME].to_numpy(writable=True), frame[LOCAL].to_numpy()
        one_clock = not layout.several_machines
        hourly = one_clock and layout.tag is None and abs(layout.step) == HOUR
        if ZONE in frame.columns:
            for cell in frame[ZONE].filter(local).unique(maintain_order=True):
                rows = local & (frame[ZONE] == cell).to_numpy()
                if isinstance(stated := layout.read_zone(cell), str):
                    its = timeline.zones.setdefault(stated, Timeline())
                    seconds[rows] = its.to_utc(seconds[rows], stated, hourly)
                else:
                    seconds[rows] -= stated or 0.0
        elif zone is not None and local.any():
            seconds[local] = timeline.to_utc(seconds[local], zone, hourly)
        if layout.clock.kind == "duration":
            seconds = timeline.over_midnight(seconds)
        elif one_clock:
            seconds = self._carry_on(seconds)
        return frame.with_columns(pl.Series(TIME, seconds))

    def records(self, frame: pl.DataFrame, delivery: Delivery) -> Iterator[Records]:
        """Part a frame by asset."""
        names = [name for name in frame.columns if name.startswith(CHANNEL)]
        if TAG in frame.columns:
            frame = self._wanted_tags(frame, names[0], delivery)
        order, parts = self._by_asset(frame)
        if TAG in frame.columns:
            frame = frame if order is None else frame[order]
            for asset, rows in parts:
                yield from self._spread(asset, frame[rows], names[0])
            return

        def arranged(array: NDArray[np.float64]) -> NDArray[np.float64]:
            return array if order is None else array.take(order, axis=0)

        channels = tuple(name.removeprefix(CHANNEL) for name in names)
        values = arranged(frame[names].to_numpy(order="c", writable=True))
        times = arranged(frame[TIME].to_numpy(writable=True)) if TIME in frame.columns else None
        units = self.layout.stated or None
        for asset, rows in parts:
            its_times = None if times is None else times[rows]
            yield Records(asset, channels, values[rows], its_times, from_file=True, units=units)

    def _by_asset(
        self, frame: pl.DataFrame
    ) -> tuple[NDArray[np.intp] | None, list[tuple[str, slice]]]:
        """Return any reordering that puts each asset's rows together, and where they then are."""
        column = next((name for name in (ASSET, SENDER) if name in frame.columns), None)
        if column is None:
            return None, [(self.asset, slice(None))]
        names = frame[column].unique(maintain_order=True).to_list()
        codes = frame[column].cast(pl.Enum(names)).to_physical().to_numpy()
        ends = np.cumsum(np.bincount(codes, minlength=len(names))).tolist()
        if column == SENDER:
            names = [f"{self.asset}/{name}" if name else self.asset for name in names]
        order = np.argsort(codes, kind="stable") if len(names) > 1 else None
        return order, list(zip(names, map(slice, [0, *ends], ends), strict=True))

    def _spread(self, asset: str, rows: pl.DataFrame, value: str) -> Iterator[Records]:
        """Give each tag a column. Joining the rows by time is left to the receiver."""
        stated = self.layout.stated
        unit = stated.get(self.layout.channels[0]) if not self.layout.attributes else None
        tags = min(rows[TAG].n_unique(), MAX_CHANNELS)
        for part in rows.iter_slices(MAX_LONG_CELLS // max(tags, 1)):
            channels = tuple(part[TAG].unique(maintain_order=True))
            column = part[TAG].cast(pl.Enum(channels)).to_physical().to_numpy()
            values = np.full((part.height, len(channels)), np.nan)
            values[np.arange(part.height), column] = part[value].to_numpy()
            units = {tag: found for tag in channels if (found := stated.get(tag, unit))} or None
            times = part[TIME].to_numpy(writable=True)
            yield Records(asset, channels, values, times, partial=True, from_file=True, units=units)

    def _wanted_tags(self, frame: pl.DataFrame, value: str, delivery: Delivery) -> pl.DataFrame:
        include = [name for name in self._options.include if name not in self.layout.names]
        numeric = frame.filter(pl.col(value).is_not_nan())
        valued = set(numeric[TAG].unique())
        left_out = []
        for tag in frame[TAG].unique(maintain_order=True):
            if why := unwanted(tag, include, self._options.exclude):
                left_out.append(tag)
                self._report(tag, why, delivery)
            elif tag in valued:
                self.reported.add(tag)
                self.valueless.discard(tag)
            elif tag not in self.reported:
                self.valueless.add(tag)
        return numeric.filter(~pl.col(TAG).is_in(left_out)) if left_out else numeric

    def _report(self, name: str, why: str, delivery: Delivery) -> None:
        if name not in self.reported:
            self.reported.add(name)
            delivery.ignored[name] = why
