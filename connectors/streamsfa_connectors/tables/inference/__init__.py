"""Inferring a layout from a file's first lines, and from a few further on."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamsfa_connectors.numerals import Notation
from streamsfa_connectors.options import TableOptions
from streamsfa_connectors.tables.cells import as_frame, lines_of, numbers, split
from streamsfa_connectors.tables.inference import series
from streamsfa_connectors.tables.inference.grid import find_grid
from streamsfa_connectors.tables.inference.roles import (
    Sample,
    assign_columns,
    find_clock,
    find_zone,
)
from streamsfa_connectors.tables.layout import SETTLED_ROWS, Layout, fingerprint
from streamsfa_connectors.tables.messages import describe_messages, holds_messages
from streamsfa_connectors.tables.text import (
    MAX_LINE_BYTES,
    PREFIX_BYTES,
    Content,
    Unsettled,
    blocks,
    encoding_of,
    later_lines,
)
from streamsfa_connectors.times import dates
from streamsfa_connectors.times.columns import TimeColumns
from streamsfa_connectors.times.date_order import find_order
from streamsfa_connectors.times.timeline import boot_time

FEW_LINES = 64  # in a prefix, which is then made longer
MAX_DATE_BLOCKS = 64  # searched for a date that tells day from month: 256 MiB
MIN_FALLS = 4  # of the time, before a growing file is taken to run newest first
MAX_OFFSETS = 3  # in the first rows; more come from spans such as 14:00-14:15
MAX_DRIFT_STEPS = 4  # between the times of two channels in one row
MAX_KNOWN_LINES = 64  # of a preamble, remembered so that a repeat of it is not rejected

# How the formats that are not read begin.
_NOT_READ = {
    **{b"\x89HDF": "HDF5", b"CDF\x01": "NetCDF", b"CDF\x02": "NetCDF", b"MATLAB": "MATLAB"},
    **{b"TDSm": "TDMS", b"MDF     ": "MDF", b"\x93NUMPY": "NumPy", b"ARROW1": "Arrow"},
    **{b"SQLite format": "SQLite", b"Obj\x01": "Avro", b"%PDF": "PDF", b"<?xml": "XML"},
    **{b"BZh9": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "Zstandard", b"7z\xbc": "7z"},
}


def infer(
    content: Content, options: TableOptions, final: bool, previous: Layout | None = None
) -> Layout:
    """Work out a file's layout. `previous` is that of the file which this one follows."""
    options = options.alone()
    start = content.at(0, 16)
    if format := next((name for mark, name in _NOT_READ.items() if start.startswith(mark)), None):
        raise ValueError(f"this is {format}, a format that is not read: save or unpack it as CSV")
    layout = Layout(encoding=encoding_of(content, options.encoding), options=options)
    head = _head(content, layout.encoding, final)
    if holds_messages(head):
        describe_messages(layout, head, later_lines(content, layout.encoding), previous)
        return layout

    told = options.header is not None or options.asset_column is not None
    sure = final or told or (previous and not previous.clock)
    grid = find_grid(head, options, patient=not sure)
    if previous is not None and grid.header is None:  # rotated, with no new header
        if grid.width == previous.width and options != previous.options:
            grid = grid.renamed(previous.header, previous.names)
        elif grid.width == previous.width:
            layout = previous.model_copy(update={"skip": 0, "rows": SETTLED_ROWS}, deep=True)
            layout.first, layout.foreign = None, False
            return layout
        elif len(grid.rows) < 2 and not final:
            raise Unsettled("the only line may be the end of one that rotation cut in two")
    sample = Sample(grid, options, previous.notation if previous else Notation())
    layout.separator, layout.skip = grid.separator, len(grid.above)
    layout.notation = sample.notation
    layout.header, layout.names, layout.rows = grid.header, grid.names, len(grid.rows)
    layout.width, layout.ragged = grid.width, grid.ragged
    layout.known_lines = [fingerprint(cells) for cells in grid.above[-MAX_KNOWN_LINES:]]
    layout.clock = clock = find_clock(sample, options)
    if clock is not None:
        cells = pl.DataFrame({name: sample.cells[name] for name in clock.inputs})
        clock.order = options.date_order
        if clock.kind == "date" and clock.format is None:
            _settle_dates(content, layout, clock, cells, final, previous)
        _describe_times(layout, clock, cells, final)
        if sample.zones and _read_times(layout, clock, cells)[1].any():
            layout.zone = find_zone(sample, options)
    assign_columns(
        layout, sample, lambda names: _labels(content, head, layout, names), final, previous
    )
    if clock is not None and options.time is None and layout.tag is None:
        _check_one_clock(layout, clock, sample)
    if grid.passed:
        layout.ignored["an earlier table"] = grid.passed
    return layout


def _head(content: Content, encoding: str, final: bool) -> bytes:
    head = next(blocks(content, PREFIX_BYTES, encoding, final), None)
    if head is None:
        raise Unsettled("the file is empty" if final else "no whole line yet")
    if head.lines.count(b"\n") < FEW_LINES and content.at(PREFIX_BYTES, 1):  # long lines
        head = next(blocks(content, MAX_LINE_BYTES, encoding, final))
    if head.cut:
        raise ValueError(f"the first line is over {MAX_LINE_BYTES >> 20} MiB: this is no table")
    return head.lines


def _settle_dates(
    content: Content,
    layout: Layout,
    clock: TimeColumns,
    cells: pl.DataFrame,
    final: bool,
    previous: Layout | None,
) -> None:
    """Settle the order of day and month, and check that the zone is known."""
    first = clock.text(cells)[:16].to_list()
    spellings = list(filter(None, (dates.spelling(text, "dmy") for text in first)))
    if len({found.offset for found in spellings if "%S" not in found.format}) > MAX_OFFSETS:
        raise ValueError(
            f"{first[0]!r} looks like a span of time, not a time and its offset from UTC: "
            "keep only its start, or give --no-time"
        )
    for found in spellings:
        if found.unknown_zone and layout.options.timezone is None:
            raise dates.ambiguous_zone(found.unknown_zone)

    def stretches() -> Iterator[pl.Series]:
        yield clock.text(cells)
        skip = layout.skip
        whole = blocks(content, MAX_LINE_BYTES, layout.encoding, final)
        for block in islice(whole, MAX_DATE_BLOCKS):
            rows = split(lines_of(block.lines)[skip:], layout.separator)
            skip = 0
            yield clock.text(as_frame(rows, layout.names, clock.columns))

    if clock.order is None and any(map(dates.needs_order, first)):
        usual = previous.clock.order if previous and previous.clock else None
        clock.order = find_order(clock.columns[0], stretches(), usual, final)


def _read_times(
    layout: Layout, clock: TimeColumns, cells: pl.DataFrame
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    return clock.read(cells, lambda column: numbers(column, layout.notation)[0])


def _seconds(layout: Layout, clock: TimeColumns, cells: pl.DataFrame) -> NDArray[np.float64]:
    return _read_times(layout, clock, cells)[0]


def _describe_times(layout: Layout, clock: TimeColumns, cells: pl.DataFrame, final: bool) -> None:
    seconds = _seconds(layout, clock, cells)
    seconds = seconds[np.isfinite(seconds)]
    if not len(seconds):
        found = " ".join(cells.row(0))
        order = f" in the order {clock.order}" if clock.order else ""
        raise ValueError(f"cannot read the time {found!r} in column {clock.inputs[0]!r}{order}")
    steps = np.diff(seconds)
    if clock.kind == "duration":
        steps -= np.round(steps / dates.DAY) * dates.DAY  # midnight
    steps = steps[steps != 0]
    layout.first, layout.booted = float(seconds[0]), boot_time(seconds)
    if len(steps):
        falls = int((steps < 0).sum())
        backwards = falls > 0.75 * len(steps) and (final or falls >= MIN_FALLS)
        layout.step = float(np.median(np.abs(steps))) * (-1 if backwards else 1)


def _check_one_clock(layout: Layout, clock: TimeColumns, sample: Sample) -> None:
    """Refuse pairs of time and value whose times drift apart, as a row is then no one instant."""
    times, values = layout.names[::2], layout.names[1::2]
    if clock.inputs != (times[0],) or values != layout.channels or len(values) < 2:
        return
    cells = pl.DataFrame({name: sample.cells[name] for name in times})
    first = _seconds(layout, clock, cells)
    for name in times[1 : len(values)]:
        if layout.ignored.get(name) == "another time":
            lag = _seconds(layout, clock.model_copy(update={"columns": (name,)}), cells) - first
            lag = lag[np.isfinite(lag)]
            if len(lag) and np.ptp(lag) > MAX_DRIFT_STEPS * abs(layout.step) > 0:
                raise ValueError(
                    f"each channel has its own times, and {name!r} drifts from {times[0]!r}: "
                    "export them on one time base, or choose with --time and --include"
                )


def _labels(content: Content, head: bytes, layout: Layout, names: list[str]) -> pl.DataFrame:
    """Return these columns' text, null where blank, and the time of rows all over the file."""
    lines = lines_of(head, layout.separator)[layout.skip :]
    rows = split(lines + lines_of(later_lines(content, layout.encoding)), layout.separator)
    labels = as_frame(rows, layout.names, names).select(pl.all().replace("", None))
    if layout.clock is None:
        seconds = np.where(rows.list.len() == layout.width, np.arange(len(rows)), np.nan)
    else:
        seconds = _seconds(layout, layout.clock, as_frame(rows, layout.names, layout.clock.inputs))
    return labels.with_columns(pl.Series(series.TIME, seconds)).filter(np.isfinite(seconds))
