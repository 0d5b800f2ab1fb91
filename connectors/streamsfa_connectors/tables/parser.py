"""Blocks of a table's lines, parsed to frames of numbers."""

import logging
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import and_

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamsfa_connectors.fields import unwanted
from streamsfa_connectors.numerals import factor
from streamsfa_connectors.quality import is_bad
from streamsfa_connectors.records import REJECT_BYTES, Reject
from streamsfa_connectors.tables.cells import (
    MAX_COLUMNS,
    NUMBER,
    as_frame,
    column_names,
    is_header,
    kind,
    lines_of,
    numbers,
    split,
    split_regular,
)
from streamsfa_connectors.tables.layout import SETTLED_ROWS, Layout, fingerprint
from streamsfa_connectors.times.dates import needs_order
from streamsfa_connectors.times.names import is_time_name

log = logging.getLogger(__name__)

# The columns of a parsed frame. Each channel's name has the prefix, so that none can clash.
TIME, LOCAL, ZONE, ASSET, SENDER, TAG = "time", "local", "zone", "asset", "sender", "tag"
CHANNEL = "="

SECOND_TABLE = "a second table"

_SUMMARY = r"(?i)^(grand |sub)?(totals?|sum|summe|mean|average|avg|(min|max)(imum)?|std|count):?$"
_UNCLOSED = r'^"[^"]*$'
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|//|```|\x1a)")


@dataclass(slots=True)
class _Parsed:
    """Consecutive lines under one header, each read as if it were a row."""

    cells: pl.DataFrame
    frame: pl.DataFrame
    words: dict[str, NDArray[np.bool_]]  # where each channel holds text
    odd: NDArray[np.bool_]  # the lines that need a closer look


class Parser:
    """Parses one file. It changes its layout only where a new header says so."""

    def __init__(self, name: str, layout: Layout) -> None:
        self._name, self._layout = name, layout

    def parse(self, block: bytes, line: int, rejects: list[Reject]) -> list[pl.DataFrame]:
        """Parse the lines that follow the first `line` of the file."""
        layout = self._layout
        regular = None if layout.foreign else self._split_regular(block)
        if regular is not None and (frame := self.parse_cells(regular, line, rejects)) is not None:
            return [frame]
        lines = lines_of(block, layout.separator)
        cells = split(lines, layout.separator)
        rows = self._read_ragged(cells)
        found = _odd_lines(rows, cells)
        # Under a table with no times, a line of words that names one starts another.
        timely = (cell for row in found.values() for cell in row if is_time_name(cell))
        known = [*(layout.header or ()), *(() if layout.clock else timely)]
        # A repeat of the header changes nothing, unless another header has come in between.
        headers = [
            index
            for index, row in found.items()
            if row == layout.header
            or (is_header(row, known) and fingerprint(row) not in layout.known_lines)
        ]
        if not layout.foreign and all(found[index] == layout.header for index in headers):
            headers = []
        frames = []
        for start, end in pairwise([-1, *headers, len(lines)]):
            if start >= 0:
                self._change_header(found[start], line + start + 1)
            part = slice(start + 1, end)
            if lines[part]:
                rows = self._read_ragged(cells[part]) if headers else rows
                self._sort_out(rows, lines[part], cells[part], line + start + 1, rejects)
                frames.append(self._finish(rows, line + start + 1, rejects))
        return frames

    def parse_cells(
        self, cells: pl.DataFrame, line: int, rejects: list[Reject]
    ) -> pl.DataFrame | None:
        """Parse rows that are already in columns, or return None if any needs a closer look."""
        rows = self._read(cells)
        return None if rows.odd.any() else self._finish(rows, line, rejects)

    def _split_regular(self, block: bytes) -> pl.DataFrame | None:
        layout = self._layout
        spare = [f"\0{index}" for index in range(len(layout.names), layout.width)]
        names = (layout.names + spare)[: layout.width]
        numeric = {*layout.channels, *(layout.clock.numeric if layout.clock else ())}
        plain = not layout.notation.grouped or layout.notation.decimal == "."
        for floats in (numeric, set()) if plain and not layout.units else (set(),):
            schema = {name: pl.Float64 if name in floats else pl.String for name in names}
            # Any column's cell that is one of these words becomes a blank, even a mark's.
            missing = layout.missing if floats and not layout.marks else []
            comma = layout.notation.decimal == ","
            cells = split_regular(block, layout.separator, schema, comma, missing)
            if cells is None:
                continue
            # A row with no value is an event if its cells are blank, and a reading if words.
            if not (missing and _has_blank_row([c for c in cells if c.name in layout.channels])):
                if any(cells[name].null_count() < cells.height for name in spare):
                    return None
                absent = [pl.lit(None, pl.String).alias(n) for n in layout.names[layout.width :]]
                return cells.with_columns(absent) if absent else cells
        return None

    def _read_ragged(self, lines: pl.Series) -> _Parsed:
        names = self._layout.names
        rows = self._read(as_frame(lines, names))
        spilled = lines.list.slice(len(names)).list.join("") != ""
        unclosed = lines.list.eval(pl.element().str.contains(_UNCLOSED)).list.any()
        rows.odd |= (spilled | unclosed | (lines.list.len() < self._layout.least)).to_numpy()
        return rows

    def _read(self, cells: pl.DataFrame) -> _Parsed:
        layout = self._layout
        columns, words = {}, {}
        odd = np.full(cells.height, layout.foreign)
        for name in layout.channels:
            unit = layout.units.get(name, "")
            columns[CHANNEL + name], text = numbers(cells[name], layout.notation, unit)
            if text is not None:
                words[name] = text
        for name, mark in layout.marks.items():
            marks = cells[name].drop_nulls().unique()
            bad = [text for text in marks if is_bad(name, _as_mark(text), mark.good)]
            where = cells[name].is_in(pl.Series(bad, dtype=marks.dtype).implode()).arg_true()
            for channel in set(mark.about) & set(layout.channels) if bad else ():
                columns[CHANNEL + channel] = columns[CHANNEL + channel].scatter(where, math.nan)
        if layout.clock is not None:
            seconds, local = layout.clock.read(cells, lambda c: numbers(c, layout.notation)[0])
            columns |= {TIME: pl.Series(seconds), LOCAL: pl.Series(local)}
            odd |= np.isnan(seconds)
            if layout.zone is not None:
                columns[ZONE] = zones = _as_name(cells[layout.zone]).fill_null("")
                unclear = [zone for zone in zones.unique() if layout.read_zone(zone) is None]
                odd |= local & zones.is_in(unclear).to_numpy() if unclear else False
        else:
            odd |= np.any([np.zeros_like(odd), *words.values()], axis=0)
            if (first := cells.to_series()).dtype == pl.String:
                odd |= first.str.contains(_SUMMARY).fill_null(False).to_numpy()
        for role, column in (ASSET, layout.asset), (TAG, layout.tag):
            if column is not None:
                columns[role] = _as_name(cells[column])
                odd |= (columns[role].fill_null("") == "").to_numpy()
        only = layout.only_sender
        if layout.senders and not (
            only and (cells[layout.senders[0]].cast(pl.String) == only).all()
        ):
            names = pl.DataFrame(_as_name(cells[name]).replace("", None) for name in layout.senders)
            joined = pl.concat_str(pl.all(), separator=".", ignore_nulls=True)
            columns[SENDER] = names.select(joined.replace(only or "", "")).to_series()
        if layout.tag is not None and SENDER in columns:
            sender = columns.pop(SENDER)
            columns[TAG] = (sender + ".").zip_with(sender != "", sender) + columns[TAG]
        if layout.unit_column is not None:
            value = CHANNEL + layout.channels[0]
            columns[value] *= self._scales(columns[TAG], _as_name(cells[layout.unit_column]))
        return _Parsed(cells, pl.DataFrame(columns), words, odd)

    def _scales(self, tags: pl.Series, units: pl.Series) -> pl.Series | float:
        """Return what brings each value to the first unit of its tag, as from kW to W."""
        stated, pairs = self._layout.stated, pl.DataFrame({TAG: tags, "unit": units})
        scales = {}
        for tag, unit in pairs.drop_nulls().unique(maintain_order=True).iter_rows():
            if unit and (tag in stated or len(stated) < MAX_COLUMNS):
                scales[f"{tag}\n{unit}"] = factor(unit, stated.setdefault(tag, unit)) or 1.0
        if set(scales.values()) <= {1.0}:
            return 1.0
        return (tags + "\n" + units).replace_strict(scales, default=1.0, return_dtype=pl.Float64)

    def _sort_out(
        self, rows: _Parsed, lines: list[str], cells: pl.Series, line: int, rejects: list[Reject]
    ) -> None:
        """Reject the odd lines that are faulty, and leave odd only those that are not rows."""
        layout = self._layout
        worded = layout.names[0] in (layout.asset, layout.tag) or layout.names[0] in layout.ignored
        for index, row in _odd_lines(rows, cells).items():
            if row == layout.header or fingerprint(row) in layout.known_lines:
                continue
            if _COMMENT.match(lines[index]) and not (worded and len(row) == layout.width):
                continue
            if reason := self._fault(row, rows.frame, index):
                content = lines[index].encode()[:REJECT_BYTES]
                rejects.append(Reject(f"{self._name}:{line + index + 1}", reason, content))
            else:
                rows.odd[index] = False

    def _fault(self, row: list[str], frame: pl.DataFrame, index: int) -> str | None:
        layout = self._layout
        if layout.foreign:
            return f"the row is in a second table, with {layout.ignored.get(SECOND_TABLE)}"
        if re.match(_SUMMARY, row[0]):
            return f"{row[0]!r} is a summary, not a reading"
        if len(row) < layout.least or any(row[len(layout.names) :]):
            count = f"over {MAX_COLUMNS:,}" if len(row) > MAX_COLUMNS else len(row)
            return f"the line has {count} cells, where the table has {len(layout.names)} columns"
        if any(re.match(_UNCLOSED, cell) for cell in row):
            return "a quote is not closed"
        cell = dict(zip(layout.names, row, strict=False))
        if layout.clock is not None and np.isnan(frame.item(index, TIME)):
            text = " ".join(cell.get(name, "") for name in layout.clock.inputs).strip()
            if layout.clock.order is None and needs_order(text):
                return f"{text!r} is spelled unlike the first dates: give --date-order"
            return f"{text!r:.60} is not a time" if text else "the row has no time"
        if layout.zone is not None and frame.item(index, LOCAL):
            zone = frame.item(index, ZONE)
            if layout.read_zone(zone) is None:
                return f"{zone!r:.60} in {layout.zone!r} does not tell the offset from UTC"
        for name in layout.asset, layout.tag:
            if name is not None and not cell.get(name):
                return f"the row has no {name!r}"
        if not any(kind(cell.get(name, "")) == NUMBER for name in layout.channels):
            return "the line holds no number"
        return None

    def _finish(self, rows: _Parsed, line: int, rejects: list[Reject]) -> pl.DataFrame:
        layout = self._layout
        for name, text in rows.words.items():
            missing = rows.cells[name].filter(rows.frame[CHANNEL + name].is_nan())
            layout.note_missing(missing.head(SETTLED_ROWS).drop_nulls())
            # A plain word is the logger's way to say "missing". A spoilt number is worth a note.
            if name not in layout.blank:
                spoilt = rows.cells[name].str.contains(r"^[^#]*\d").fill_null(False).to_numpy()
                if layout.tag is not None:  # some tags are text throughout
                    numeric = rows.frame[TAG].filter(rows.frame[CHANNEL + name].is_finite())
                    spoilt = (
                        spoilt
                        & rows.frame[TAG].is_in(numeric.implode()).fill_null(False).to_numpy()
                    )
                for index in np.flatnonzero(text & spoilt & ~rows.odd).tolist():
                    cell = rows.cells.item(index, name)
                    reason = f"{cell!r:.60} in {name!r} is not a number, and is taken as missing"
                    content = cell.encode()[:REJECT_BYTES]
                    rejects.append(Reject(f"{self._name}:{line + index + 1}", reason, content))
        frame = rows.frame.filter(~rows.odd) if rows.odd.any() else rows.frame
        layout.blank = [
            name for name in layout.blank if not frame[CHANNEL + name].is_finite().any()
        ]
        if layout.blank:
            frame = frame.drop(CHANNEL + name for name in layout.blank)
        values = [column for column in frame if column.name.startswith(CHANNEL)]
        if not values:
            return frame.clear()
        if _has_blank_row(values):  # an event row has a time and no reading
            return frame.filter(pl.any_horizontal(column.is_not_null() for column in values))
        return frame

    def _change_header(self, row: list[str], line: int) -> None:
        """Go on by name if columns were only added, removed or moved. Else reject the rows."""
        layout = self._layout
        layout.rows = SETTLED_ROWS  # the first lines no longer speak for the file
        names = column_names(row, 0)
        old, new = set(layout.names), set(names)
        kept = [name for name in layout.channels if name in new]
        layout.foreign = not (kept and layout.keys <= new and (old <= new or new <= old))
        if layout.foreign and SECOND_TABLE not in layout.ignored:
            log.warning("%s:%d: a second table with other columns is left out", self._name, line)
            layout.ignored[SECOND_TABLE] = f"other columns, from line {line}"
        elif not layout.foreign and names != layout.names:
            log.warning("%s:%d: the columns change to %s", self._name, line, names)
            for name in [name for name in names if name not in old]:
                if why := unwanted(name, layout.options.include, layout.options.exclude):
                    layout.ignored[name] = why
                elif layout.tag is None:
                    kept.append(name)
                    layout.blank.append(name)
            layout.header, layout.names, layout.channels, layout.width = row, names, kept, len(row)
            layout.blank = [name for name in layout.blank if name in new]
            layout.marks = {name: mark for name, mark in layout.marks.items() if name in new}
            layout.senders = [name for name in layout.senders if name in new]
            layout.unit_column = layout.unit_column if layout.unit_column in new else None
            layout.least = layout.cells_needed()


def _as_name(cells: pl.Series) -> pl.Series:
    cells = cells.cast(pl.String)
    written = cells.unique()  # few, and nearly always tidy
    tidy = written.str.strip_chars(' \t"').str.normalize("NFC")
    return cells if tidy.equals(written) else cells.replace(written, tidy)


def _as_mark(cell: object) -> str | float:
    text = str(cell).strip(' \t"')
    with suppress(ValueError):
        return float(text)
    return text


def _has_blank_row(columns: list[pl.Series]) -> bool:
    if not columns or not all(column.has_nulls() for column in columns):
        return False
    # Rarely is a row blank in more than a few columns, so this mostly stops early.
    return all(blank.any() for blank in accumulate((c.is_null() for c in columns), and_))


def _odd_lines(rows: _Parsed, cells: pl.Series) -> dict[int, list[str]]:
    """Return the cells of the odd lines that are not empty."""
    odd = np.flatnonzero(rows.odd)
    odd = odd[(cells.gather(odd).list.join("") != "").to_numpy()]
    return dict(zip(odd.tolist(), cells.gather(odd).to_list(), strict=True))
