"""How a file is read: inferred once from its first lines, and then stored."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import islice

import numpy as np
import polars as pl
from pydantic import BaseModel

from streamsfa_connectors.fields import is_label
from streamsfa_connectors.tables import dates
from streamsfa_connectors.tables.cells import lines_of, split
from streamsfa_connectors.tables.clock import Clock
from streamsfa_connectors.tables.date_order import find_order
from streamsfa_connectors.tables.grid import NUMBER, TEXT, TIME, Grid, find_grid, kind, unnamed
from streamsfa_connectors.tables.numerals import Notation, find_notation, numbers, split_unit
from streamsfa_connectors.tables.options import Column, TableOptions
from streamsfa_connectors.tables.text import (
    MAX_LINE_BYTES,
    PREFIX_BYTES,
    Content,
    Unsettled,
    blocks,
    encoding_of,
)
from streamsfa_connectors.tables.time_columns import find_clock, is_time_name

MAX_DATE_BLOCKS = 64  # searched for a date that tells day from month: 256 MiB
MAX_KNOWN_LINES = 64  # of a preamble, remembered so that a repeat of it is not rejected
MAX_FAULT_WORDS = 3  # different ones, in a column that is a sensor's although mostly words
MIN_FALLS = 4  # of the time, before a growing file is taken to run newest first

_INDEX = re.compile(r"column_1|unnamed: 0|#|index|idx|row|no\.?|nr\.?", re.I)
_VALUE = re.compile(r"(?:.*[\W_])?(?:value|val|state|reading|wert|result)(?: ?[(\[].*)?", re.I)
_TAG = re.compile(
    r"_?(?:tag|entity|sensor|channel|variable|metric|parameter|signal|point|field|key|topic|item"
    r"|series|quantity|measurement|name)(?:[\W_]?(?:name|id|path))?",
    re.I,
)
_NO_TAG = re.compile(r"units?|uom|quality|status|flags?|comments?|notes?|einheit", re.I)


class Layout(BaseModel):
    """All that is needed to read any line of a file."""

    encoding: str
    json_lines: bool = False
    separator: str = ","
    skip: int = 0  # lines above the first row
    header: list[str] | None = None
    known_lines: list[int] = []  # fingerprints of the skipped lines
    names: list[str] = []
    width: int = 0  # the cells in a typical line
    least: int = 0  # a line with fewer cells is torn
    notation: Notation = Notation()
    clock: Clock | None = None
    asset: str | None = None  # column
    tag: str | None = None  # in long format, the column that names the only channel's sensor
    channels: list[str] = []
    blank: list[str] = []  # channels with no value so far
    units: dict[str, str] = {}  # written after each of a channel's values
    ignored: dict[str, str] = {}
    foreign: bool = False  # the lines that come next belong to a second table
    # The rest describes the rows that were seen, not how to read them.
    rows: int = 0
    first: float = 0.0  # time
    step: float = 0.0  # the typical one, which is negative if the newest row comes first


def fingerprint(cells: list[str]) -> int:
    return zlib.crc32("\n".join(filter(None, cells)).encode())


def unwanted(name: str, include: Iterable[Column], exclude: Iterable[Column]) -> str | None:
    """Say why a column or tag of numbers is not a channel."""
    if name in exclude or (include and name not in include):
        return "excluded"
    return "a label" if is_label(name) and not include else None


def infer(
    content: Content, options: TableOptions, final: bool, previous: Layout | None = None
) -> Layout:
    """Work out a file's layout. `previous` is that of the file which this one follows."""
    encoding = encoding_of(content)
    head = next(blocks(content, PREFIX_BYTES, encoding, final), None)
    if head is None:
        raise Unsettled("the file is empty" if final else "no whole line yet")
    if head.lines.count(b"\n") < MAX_KNOWN_LINES and content.at(PREFIX_BYTES, 1):  # long lines
        head = next(blocks(content, MAX_LINE_BYTES, encoding, final))
    if head.cut:
        raise ValueError(f"the first line is over {MAX_LINE_BYTES >> 20} MiB: this is no table")
    if len(re.findall(rb'(?m)^\s*\[?\s*\{\s*"', head.lines[:PREFIX_BYTES])) * 2 > min(
        head.lines.strip().count(b"\n"), MAX_KNOWN_LINES
    ):
        return Layout(encoding=encoding, json_lines=True, rows=head.lines.count(b"\n"))
    if re.match(rb"\s*[\[{]\s*[\n{\"]", head.lines):
        raise ValueError("this is JSON over several lines: write one object a line (JSON Lines)")

    sure = options.asset_column is not None or previous is not None
    grid = find_grid(head.lines, options.decimal, patient=not (final or sure))
    if previous is not None and grid.header is None and grid.width == previous.width:
        return previous.model_copy(update={"skip": 0}, deep=True)  # rotated, with no new header
    layout = _assign_columns(grid, options, encoding, final)
    if layout.clock is not None:
        clock = layout.clock
        sample = pl.DataFrame(grid.rows, dict.fromkeys(grid.names, pl.String), orient="row")
        clock.order = options.date_order
        if clock.kind == "date" and clock.order is None and _needs_order(clock.text(sample)):
            usual = previous.clock.order if previous and previous.clock else None
            stretches = _date_stretches(content, layout, clock, sample, final)
            clock.order = find_order(clock.columns[0], stretches, usual, final)
        _describe_times(layout, clock, sample, final)
    return layout


def _assign_columns(grid: Grid, options: TableOptions, encoding: str, final: bool) -> Layout:
    columns = dict(zip(grid.names, map(list, zip(*grid.rows, strict=True)), strict=True))
    texts = {name: [cell for cell in cells if cell] for name, cells in columns.items()}
    kinds = {name: {cell: kind(cell) for cell in set(cells)} for name, cells in texts.items()}
    units = {name: unit for name in texts if (unit := _unit(kinds[name]))}
    holds = {
        name: _holds(texts[name], kinds[name]) if units.get(name) != "?" else TEXT for name in texts
    }
    numeric = [name for name in texts if holds[name] == NUMBER]
    cells = (cell.removesuffix(units.get(name, "")) for name in numeric for cell in kinds[name])
    notation = find_notation(cells, grid.separator, options.decimal)
    values = {
        name: numbers(pl.Series(texts[name]), notation, units.get(name, ""))[0]
        .drop_nans()
        .drop_nulls()
        .to_numpy()
        for name in numeric
    }
    values = {name: column for name, column in values.items() if len(column)}

    asset = _resolve(options.asset_column, grid.names, "--asset")
    time = _resolve(options.time, grid.names, "--time")
    no_name = {name: i for i, name in enumerate(grid.names, 1) if name == unnamed(i)}
    candidates = {name: cells for name, cells in texts.items() if name != asset and cells}
    clock = find_clock(candidates, {n: v for n, v in values.items() if n != asset}, time, no_name)
    if clock is None:
        suspects = (
            [time] if time else [n for n in candidates if is_time_name(n) and holds[n] == TEXT]
        )
        if suspects and suspects[0] not in options.exclude:
            found = repr(texts[suspects[0]][0]) if texts[suspects[0]] else "nothing"
            raise ValueError(
                f"cannot read the time in column {suspects[0]!r}, which holds {found}: "
                "write it as 2024-01-31 17:30:00, or leave it out with --exclude"
            )
    taken = {asset, *(clock.inputs if clock else ())}
    free = [name for name in grid.names if name not in taken]
    instants = list(zip(*(columns[name] for name in taken if name), strict=True)) if clock else []
    tag, value = _find_long(free, holds, columns, instants, options) if clock else (None, None)

    strict = tag is None and final  # tags have names too, and a glob may hold other files
    include, exclude = (
        [_resolve(column, grid.names, option, strict) for column in chosen]
        for chosen, option in ((options.include, "--include"), (options.exclude, "--exclude"))
    )
    ignored = {}
    for name in free:
        if name in (tag, value):
            continue
        why = unwanted(name, [n or "" for n in include], [n or "" for n in exclude])
        if not why and holds[name] == TEXT and name not in include:
            apart = _tells_apart(columns[name], instants)
            why = "text; as rows share times, it may be the --asset column" if apart else "text"
        elif not why and clock and (holds[name] == TIME or is_time_name(name)):
            why = None if name in include else "another time"
        elif not why and name == grid.names[0] and grid.header and _INDEX.fullmatch(name):
            why = None if name in include or name not in values else "an index"
        if why or tag:
            ignored[name] = why or "neither the tag nor the value"
    channels = [name for name in free if name not in ignored and name != tag]
    if not channels:
        raise Unsettled(f"found no column of numbers, only {ignored or 'a time'}")
    needed = {*taken, tag, *(name for name in channels if name in values)}
    return Layout(
        encoding=encoding,
        separator=grid.separator,
        skip=len(grid.above),
        header=grid.header,
        known_lines=[fingerprint(cells) for cells in grid.above[-MAX_KNOWN_LINES:]],
        names=grid.names,
        width=grid.width,
        least=0
        if grid.ragged
        else max((i for i, n in enumerate(grid.names, 1) if n in needed), default=0),
        notation=notation,
        clock=clock,
        asset=asset,
        tag=tag,
        channels=channels,
        blank=[name for name in channels if name not in values and name != value],
        units={name: units[name] for name in channels if name in units},
        ignored=ignored,
        rows=len(grid.rows),
    )


def _unit(kinds: dict[str, str]) -> str:
    """Return the unit after all of a column's numbers: "" for none, and "?" if it varies."""
    units = Counter(split_unit(cell)[1] for cell, found in kinds.items() if found == NUMBER)
    if 2 * units[""] >= units.total():
        return ""
    return next(iter(units)) if len(+units) == 1 else "?"


def _holds(cells: list[str], kinds: dict[str, str]) -> str:
    """Tell what a column holds. One with only blanks may yet hold numbers."""
    counts = Counter(kinds[cell] for cell in cells)
    words = [cell for cell, found in kinds.items() if found == TEXT]
    if counts[TIME] > max(counts[NUMBER], counts[TEXT]):
        return TIME
    faults = (
        counts[NUMBER] and len(words) <= MAX_FAULT_WORDS and not re.search(r"\d", "".join(words))
    )
    return NUMBER if counts[NUMBER] >= counts[TEXT] or faults else TEXT


def _resolve(
    column: Column | None, names: list[str], option: str, strict: bool = True
) -> str | None:
    if column is None or column in names:
        return None if column is None else str(column)
    folded = {name.casefold(): name for name in reversed(names)}
    text = str(column).strip().casefold()
    if isinstance(column, str) and text in folded:
        return folded[text]
    if text.isdecimal() and 1 <= int(text) <= len(names):
        return names[int(text) - 1]
    if not strict:
        return None
    near = get_close_matches(text, folded, n=1)
    hint = f"did you mean {folded[near[0]]!r}?" if near else f"the names are {names[:20]}"
    raise ValueError(
        f"{option}: there is no column {column!r}. Positions run from 1 to {len(names)}, and {hint}"
    )


def _tells_apart(cells: list[str], instants: list[tuple[str, ...]]) -> bool:
    """Whether many rows share a time, and differ in this column."""
    pairs = set(zip(instants, cells, strict=False))
    return 1.4 * len(set(instants)) < len(pairs) > 0.9 * len(instants)


def _find_long(
    free: list[str],
    holds: dict[str, str],
    columns: dict[str, list[str]],
    instants: list[tuple[str, ...]],
    options: TableOptions,
) -> tuple[str | None, str | None]:
    """Return the tag and value columns, if each row is one reading of one sensor."""
    free = [name for name in free if name not in options.exclude and not is_label(name)]
    named = [name for name in free if _TAG.fullmatch(name)]
    numeric = [n for n in free if holds[n] == NUMBER and any(columns[n]) and n not in named]
    numeric = [n for n in numeric if not _NO_TAG.fullmatch(n) and not _INDEX.fullmatch(n)]
    worded = [n for n in free if holds[n] == TEXT and not _NO_TAG.fullmatch(n)]
    valued = [name for name in free if _VALUE.fullmatch(name)]
    valued = [name for name in valued if name in numeric] or valued
    apart = [name for name in named + worded if _tells_apart(columns[name], instants)]
    if len(valued) == 1 and (len(numeric) <= 1 or valued[0].lower().strip("_") == "value"):
        named.sort(key=lambda name: -len(set(columns[name])))
        others = [name for name in worded if name not in valued]
        tags = apart or named or (others if len(others) == 1 == len(numeric) else [])
        if tags and tags[0] != valued[0] and (valued[0] in numeric or not numeric):
            return tags[0], valued[0]
    tags = apart or [name for name in named if name in worded and name.lower() != "name"]
    return (tags[0], numeric[0]) if tags and len(numeric) == 1 else (None, None)


def _needs_order(texts: pl.Series) -> bool:
    return any(dates.is_date(text) and not dates.spelling(text, None) for text in texts[:16])


def _date_stretches(
    content: Content, layout: Layout, clock: Clock, sample: pl.DataFrame, final: bool
) -> Iterator[pl.Series]:
    yield clock.text(sample)
    skip = layout.skip
    for block in islice(blocks(content, MAX_LINE_BYTES, layout.encoding, final), MAX_DATE_BLOCKS):
        rows = split(lines_of(block.lines)[skip:], layout.separator)
        cells = {n: rows.list.get(layout.names.index(n), null_on_oob=True) for n in clock.columns}
        skip = 0
        yield clock.text(pl.DataFrame(cells))


def _describe_times(layout: Layout, clock: Clock, sample: pl.DataFrame, final: bool) -> None:
    seconds = clock.read(sample, layout.notation)[0]
    seconds = seconds[np.isfinite(seconds)]
    if not len(seconds):
        found = " ".join(sample.select(clock.inputs).row(0))
        order = f" in the order {clock.order}" if clock.order else ""
        raise ValueError(f"cannot read the time {found!r} in column {clock.inputs[0]!r}{order}")
    steps = np.diff(seconds)
    steps = steps[steps != 0]
    layout.first = float(seconds[0])
    if len(steps):
        falls = int((steps < 0).sum())
        backwards = falls > 0.75 * len(steps) and (final or falls >= MIN_FALLS)
        layout.step = float(np.median(np.abs(steps))) * (-1 if backwards else 1)
