"""What each column is for: time, asset, tag, quality mark, channel or nothing."""

import re
from collections import Counter
from collections.abc import Callable
from difflib import get_close_matches
from itertools import pairwise

import numpy as np
import polars as pl

from streamsfa_connectors import quality
from streamsfa_connectors.fields import UNIT_KEY, bare, is_label, unwanted
from streamsfa_connectors.numerals import (
    Notation,
    factor,
    find_notation,
    is_unit,
    split_unit,
    unscaled,
)
from streamsfa_connectors.options import Column, TableOptions
from streamsfa_connectors.tables.cells import NUMBER, TEXT, TIME, kind, numbers, unnamed
from streamsfa_connectors.tables.inference import series
from streamsfa_connectors.tables.inference.grid import Grid
from streamsfa_connectors.tables.layout import SETTLED_ROWS, Layout, QualityMark
from streamsfa_connectors.tables.text import Unsettled
from streamsfa_connectors.times.columns import TimeColumns
from streamsfa_connectors.times.finding import find_time, is_date_part, is_named_time, is_whole
from streamsfa_connectors.times.names import is_time_name
from streamsfa_connectors.times.zones import read_zone, zone_columns

MAX_FAULT_WORDS = 3  # different ones, in a column that is a sensor's although mostly words
INDEX_SHARE = 0.8  # of an index's steps that go one way; noise has as many each way
MAX_CODES = 12  # different ones, in a column of quality marks

_FORM = str.maketrans("123456789", "1" * 9)  # zeros are kept: 0,123 has no thousands mark
_INDEX = re.compile(r"unnamed: 0|#|index|idx|row|number|no\.?|nr\.?", re.I)
_UNIT_IN_NAME = re.compile(r"[(\[] ?([^()\[\]]+?) ?[)\]]$")


class Sample:
    """The first rows, column by column."""

    def __init__(self, grid: Grid, options: TableOptions, usual: Notation) -> None:
        self.grid = grid
        self.cells = dict(zip(grid.names, map(list, zip(*grid.rows, strict=True)), strict=True))
        self.texts = {name: list(filter(None, cells)) for name, cells in self.cells.items()}
        kinds = {name: {cell: kind(cell) for cell in set(t)} for name, t in self.texts.items()}
        # One cell stands for all that differ from it only in their digits.
        forms = {name: {c.translate(_FORM): c for c in t} for name, t in self.texts.items()}
        units = {n: _unit([c for c in forms[n].values() if kinds[n][c] == NUMBER]) for n in kinds}
        self.holds = {
            n: TEXT if units[n] is None else _holds(self.texts[n], kinds[n]) for n in kinds
        }
        self.units = {name: units[name] or "" for name in kinds if self.holds[name] == NUMBER}
        self.missing = {n: sorted(c for c in kinds[n] if kinds[n][c] != NUMBER) for n in self.units}
        digits = (
            split_unit(cell)[0] if unit else cell
            for name, unit in self.units.items()
            for cell in sorted(forms[name].values())
        )
        self.notation = find_notation(digits, grid.separator, options.decimal, usual)
        chosen = (options.time, options.asset_column, options.channel_column)
        spoken_for = [
            resolve(column or None, grid.names, "", strict=False)
            for column in (*chosen, *options.exclude, *options.include)
        ]
        self.zones = [name for name in zone_columns(kinds) if name not in spoken_for]
        self.values = {}  # of the columns that have any
        for name, unit in self.units.items():
            column = pl.Series(self.texts[name], dtype=pl.String)
            values = numbers(column, self.notation, unit)[0].to_numpy()
            if len(values := values[~np.isnan(values)]):
                self.values[name] = values

    def stated_unit(self, name: str) -> str:
        """Return a column's unit, from its cells, its name or a row of units."""
        in_name = _UNIT_IN_NAME.search(name)
        in_row = self.grid.units.get(self.grid.names.index(name), "")
        named = in_name[1] if in_name and is_unit(in_name[1]) else in_row
        return self.units.get(name, "").strip() or named


def find_clock(sample: Sample, options: TableOptions) -> TimeColumns | None:
    if options.time is False:
        return None
    names = sample.grid.names
    chosen = resolve(options.time, names, "--time")
    others = (options.asset_column, options.channel_column, *options.exclude)
    barred = {*sample.zones, *(resolve(column, names, "", strict=False) for column in others)}
    texts = {name: cells for name, cells in sample.texts.items() if cells and name not in barred}
    values = {name: column for name, column in sample.values.items() if name in texts}
    positions = {name: index for index, name in enumerate(names, 1) if name == unnamed(index)}
    clock = find_time(texts, values, positions, chosen, options.time_format)
    suspects = (n for n in texts if is_time_name(n) and sample.holds[n] == TEXT)
    name = chosen or next(iter(texts) if options.time_format else suspects, None)
    if clock is None and name:
        found = repr(texts[name][0]) if name in texts else "nothing"
        raise ValueError(
            f"cannot read the time in column {name!r}, which holds {found}: give its pattern, as "
            'in --time-format "%d %m %Y %H:%M" (`time_format` in a config), or give --no-time'
        )
    return clock


def find_zone(sample: Sample, options: TableOptions) -> str | None:
    """Return the column that gives the zone of local times, or refuse one that is unclear."""
    unclear = {
        name: [
            cell for cell in sample.texts[name] if read_zone(name, cell, options.timezone) is None
        ]
        for name in sample.zones
    }
    name = min(unclear, key=lambda name: len(unclear[name]), default=None)
    if name and 2 * len(unclear[name]) > len(sample.texts[name]):
        raise ValueError(
            f"{unclear[name][0]!r} in column {name!r} does not tell the offset from UTC: give a "
            "zone such as Asia/Kolkata with --timezone, and leave that column out with --exclude "
            "(`timezone` and `exclude` in a config)"
        )
    return name


def assign_columns(
    layout: Layout,
    sample: Sample,
    labels_of: Callable[[list[str]], pl.DataFrame],
    final: bool,
    previous: Layout | None,
) -> None:
    """Fill in a layout that has its time. `labels_of` gives columns' text from all over a file."""
    options, names = layout.options, layout.names
    layout.asset = resolve(options.asset_column, names, "--asset")
    chosen = resolve(options.channel_column, names, "--channel")
    free = [name for name in names if name not in layout.keys]
    include = [resolve(column, names, "", strict=False) or column for column in options.include]
    exclude = [resolve(column, names, "", strict=False) or column for column in options.exclude]
    ignored = {n: why for n in free if n not in include and (why := _why_no_channel(n, sample))}
    if layout.clock is not None:
        parts = (n for n in free if n not in include and is_date_part(n, sample.values.get(n)))
        ignored |= dict.fromkeys([*parts, *sample.zones], "part of the time")

    usable = [name for name in free if name not in exclude and not is_label(name)]
    worded = [name for name in usable if sample.holds[name] == TEXT]
    if layout.zone and _takes_turns(sample.texts[layout.zone]):  # not just for daylight saving
        worded.append(layout.zone)
    numeric = [name for name in usable if name not in ignored]
    long = _find_series(layout, sample, labels_of, numeric, worded, chosen)
    layout.tag = long.tag if long else None
    _keep_senders(layout, previous, final)
    if long is None and final:  # else a name may be a tag's, or be meant for another file
        for option, columns in ("include", options.include), ("--exclude", options.exclude):
            for column in columns:
                resolve(column, names, option)

    if long is None:
        ignored |= {name: why for name in free if (why := unwanted(name, include, exclude))}
        layout.channels = [name for name in free if name not in (*ignored, *layout.senders)]
    else:
        layout.attributes = long.attributes
        layout.channels = [name for name in (long.value, *long.attributes) if name]
        units = (name for name in worded if UNIT_KEY.fullmatch(bare(name)))
        layout.unit_column = next(units, None) if long.value else None
        ignored = dict.fromkeys(free, "neither the tag nor the value") | ignored
        ignored |= {name: "excluded" for name in free if name in exclude}
    layout.marks = _find_marks(sample, [n for n in usable if n not in include], layout)
    if previous and (previous.names, previous.options) == (names, options):
        layout.marks = previous.marks | layout.marks  # the first rows may all be bad
    layout.channels = [name for name in layout.channels if name not in layout.marks]
    ignored |= dict.fromkeys(layout.marks, "a quality mark")
    used = (*layout.channels, *layout.senders, layout.tag, layout.unit_column)
    layout.ignored = {name: ignored[name] for name in free if name in ignored and name not in used}
    if not layout.channels:
        raise Unsettled(f"found no column of numbers, only {layout.ignored or 'a time'}")
    value = long and long.value
    layout.blank = [n for n in layout.channels if n not in sample.values and n != value]
    layout.units = {name: unit for name in layout.channels if (unit := sample.units.get(name))}
    layout.stated = {name: unit for name in layout.channels if (unit := sample.stated_unit(name))}
    for name in layout.channels:
        layout.note_missing(sample.missing.get(name, ()))
    layout.least = layout.cells_needed()


def _takes_turns(cells: list[str]) -> bool:
    return 2 * sum(this != following for this, following in pairwise(cells)) > len(cells)


def _why_no_channel(name: str, sample: Sample) -> str | None:
    values, grid = sample.values.get(name), sample.grid
    if sample.holds[name] == TEXT:
        return "text"
    if sample.holds[name] == TIME or is_named_time(name, values):
        return "another time"
    if name != grid.names[0] or grid.header is None or values is None or not is_whole(values):
        return None
    nameless = name == unnamed(1) and name not in grid.header
    rising, falling = (values[1:] > values[:-1]).sum(), (values[1:] < values[:-1]).sum()
    counts = abs(rising - falling) >= INDEX_SHARE * (len(values) - 1)  # NO may well be a gas
    return "an index" if nameless or (_INDEX.fullmatch(name) and counts) else None


def _find_series(
    layout: Layout,
    sample: Sample,
    labels_of: Callable[[list[str]], pl.DataFrame],
    numeric: list[str],
    worded: list[str],
    chosen: str | None,
) -> series.LongFormat | None:
    """Set the layout's senders, and tell whether it is in long format."""
    numbered = [n for n in numeric if series.may_label(n) and n in sample.values]
    numbered = [name for name in numbered if is_whole(sample.values[name])]
    if not (worded or numbered or chosen):
        return None
    clock = layout.clock
    rows = labels_of([*dict.fromkeys(filter(None, (layout.asset, chosen, *worded, *numeric)))])
    labels = series.Labels(rows, numeric, worded, dated=bool(clock and clock.is_dated))
    if chosen and not clock:
        raise ValueError("--channel: rows of one sensor each can be joined only by a time column")
    long = series.find_long_format(labels, chosen) if clock else None
    known = [name for name in (layout.asset, long and long.tag) if name]
    taken = (*known, long and long.value)
    candidates = [name for name in (*worded, *numbered) if name not in taken]
    candidates = [name for name in candidates if quality.marked(name, numeric) is None]
    if long is not None:  # a tag's unit may change, and does not make it another
        candidates = [name for name in candidates if not UNIT_KEY.fullmatch(bare(name))]
    if long is not None or layout.asset is None:
        layout.senders, layout.only_sender = series.find_senders(labels, candidates, known)
    return long


def _keep_senders(layout: Layout, previous: Layout | None, final: bool) -> None:
    """Give a file the names that the one before it gave, or that it gave when it was shorter."""
    table = (layout.names, layout.tag, layout.options)
    if previous and (previous.names, previous.tag, previous.options) != table:
        previous = None
    if layout.tag and layout.only_sender is not None:
        # In the first rows, a column with one text may only be a property of the first tag.
        too_soon = layout.rows < SETTLED_ROWS and not final
        if too_soon or (previous and previous.rows >= SETTLED_ROWS):
            layout.senders, layout.only_sender = [], None
    news = layout.several_machines and previous and previous.senders != layout.senders
    if previous and previous.senders and (previous.only_sender is None or not news):
        layout.senders, layout.only_sender = previous.senders, previous.only_sender


def _find_marks(sample: Sample, names: list[str], layout: Layout) -> dict[str, QualityMark]:
    """Find the columns that mark a named channel, the channel before them, or the whole row."""
    about = {name: quality.marked(name, layout.channels) for name in names}
    unnamed_marks = [name for name in names if about[name] == ""]
    marks = {}
    for name, channel in about.items():
        if channel is None or name in (layout.tag, *layout.senders):
            continue
        if not channel and len(unnamed_marks) > 1 and layout.tag is None:
            channel = layout.names[layout.names.index(name) - 1]
        sure = bool(channel or layout.tag)
        mark = QualityMark(about=[channel] if channel else layout.channels)
        if name not in sample.values or any(map(quality.is_verdict, set(sample.texts[name]))):
            blank_while_good = layout.tag and quality.is_status(name) and not sample.texts[name]
            if blank_while_good or quality.are_verdicts(name, sample.texts[name], sure):
                marks[name] = mark
        elif is_whole(sample.values[name]):
            codes = Counter(sample.values[name].tolist())
            if len(codes) <= MAX_CODES and quality.are_codes(name, codes, sure):
                marks[name] = mark
                mark.good = quality.good_code(name, codes)
    return marks


def _unit(cells: list[str]) -> str | None:
    """Return the unit after a column's numbers: "" for none, and None if they have no one unit."""
    units = Counter(split_unit(cell)[1] for cell in cells)
    if 2 * units[""] >= units.total():
        return ""
    # Of W and kW, take the one with no prefix.
    unit = min(units, key=lambda unit: (unscaled(unit) != unit.strip(), unit))
    return unit if all(factor(other, unit) for other in units) else None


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


def resolve(
    column: Column | None, names: list[str], option: str, strict: bool = True
) -> str | None:
    """Return the column that a user means by a name or a position."""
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
