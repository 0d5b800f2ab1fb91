"""Finding the table in a file's first lines: its separator, its header and its first row."""

import math
import re
import unicodedata
from collections import Counter
from typing import NamedTuple

from streamsfa_connectors.tables.cells import MAX_COLUMNS, SPACES, lines_of, split
from streamsfa_connectors.tables.dates import is_date, is_duration
from streamsfa_connectors.tables.numerals import number, split_unit
from streamsfa_connectors.tables.text import Unsettled
from streamsfa_connectors.tables.time_columns import is_time_name

MAX_HEAD_LINES = 500  # in which the table must start
MAX_HEADER_ROWS = 8  # between the names and the first row: units, methods, serial numbers
SURE_ROWS = 16  # of one shape; a preamble has fewer
SAMPLED_LINES = 40  # on which each separator is tried

# The share of digits outside any value that each separator is charged with, so that commas and
# spaces, which also occur within cells, have to do better than the others. None is one column.
_HANDICAPS = {"\t": 0.0, ";": 0.0, "|": 0.0, ",": 0.05, SPACES: 0.2, None: 0.21}
_UNIT = re.compile(
    r"[(\[].*[)\]]|[^\s(\[]{0,8}[/°%^²³][^\s]{0,8}|(?i:deg\w*(?: ?[CF])?|units?|volts?|rpm|psi)"
    r"|[kMmµuh]?(?:s|m|g|A|V|W|Wh|Pa|Hz|N|Nm|bar)|[CFK-]|sec|min|ppm|dB|(?i:yyyy|dd|hh)\W.*"
)

NUMBER, TIME, TEXT, BLANK = "n", "t", "x", " "


class Grid(NamedTuple):
    separator: str
    header: list[str] | None  # as written
    names: list[str]  # one for each column, all different
    above: list[list[str]]  # the lines before the first row
    rows: list[list[str]]  # a sample of the data, padded to the names
    width: int  # the cells in a typical line
    ragged: bool  # lines often stop at their last value

    def renamed(self, header: list[str] | None, names: list[str]) -> "Grid":
        rows = [(row + [""] * len(names))[: len(names)] for row in self.rows]
        return self._replace(header=header, names=names, rows=rows)


def kind(cell: str) -> str:
    """Tell what a cell holds. A word that means "missing" is as good as a blank."""
    value = number(cell)
    if value is not None:
        return BLANK if math.isnan(value) else NUMBER
    if is_duration(cell) or is_date(cell):
        return TIME
    return NUMBER if split_unit(cell)[1] else TEXT


class _Shape(NamedTuple):
    times: tuple[int, ...]
    labelled: bool  # starts with a word and has no time, as the "key, value" lines of a preamble
    width: int


def _shape(kinds: str) -> _Shape:
    times = tuple(index for index, found in enumerate(kinds) if found == TIME)
    return _Shape(times, not times and kinds.lstrip().startswith(TEXT), len(kinds))


def find_grid(block: bytes, decimal: str | None, patient: bool) -> Grid:
    """Find the first table. If `patient`, wait for more lines where few could be a preamble."""
    separator = _find_separator(lines_of(block)[:MAX_HEAD_LINES], decimal)
    lines = lines_of(block, separator)[:MAX_HEAD_LINES]
    cells: list[list[str]] = split(lines, separator).to_list()
    if any(len(row) > MAX_COLUMNS for row in cells):
        raise ValueError(f"more than {MAX_COLUMNS:,} columns: a row must be one instant")
    kinds = ["".join(map(kind, row)) for row in cells]
    shapes = {i: _shape(found) for i, found in enumerate(kinds) if NUMBER in found}
    shapes = {i: s for i, s in shapes.items() if not (s.labelled and _is_comment(lines[i]))}
    main = _main_shape(list(shapes.values()), patient)
    first = next(index for index, shape in shapes.items() if shape == main)
    if _is_numbering(cells[first], cells[first + 1 :]):
        kinds[first] = kinds[first].replace(NUMBER, TEXT)
        first += 1

    def is_row(index: int) -> bool:
        return _shape(kinds[index])[:2] == main[:2] and bool(
            main.times or (NUMBER in kinds[index] and len(kinds[index]) > main.width // 2)
        )

    start = first
    for index in reversed(range(first)):  # rows that lack values may come first
        if is_row(index) and not (main.labelled and len(kinds[index]) != main.width):
            start = index
        elif any(cells[index]):
            break
    used = max(len(kinds[i].rstrip()) for i, shape in shapes.items() if shape == main)
    above = [index for index in range(start) if any(cells[index])][-MAX_HEADER_ROWS:]
    titles = {
        i: _titles(lines[i], cells[i], separator, main) for i in above if TIME not in kinds[i]
    }
    scores = {i: _header_score(names, kinds[i], used) for i, names in titles.items()}
    best = max(reversed(scores), key=scores.__getitem__, default=None)
    header = titles[best] if best is not None and scores[best] > 0 else None
    if header is not None:  # a first row with a flaw is still a row, to be read or rejected
        flawed = (
            i for i in above if i > (best or 0) and kinds[i].count(NUMBER) > kinds[i].count(TEXT)
        )
        start = next(flawed, start)
    elif above and separator == "," and any("," in line for line in lines[start:]):
        _refuse_split_decimals(cells[above[-1]], cells[first], above[-1] + 1)

    written = cells[best or 0] if header else None
    ends = (
        i
        for i in range(first, len(cells))
        if is_header(cells[i], written) and cells[i] not in cells[:start]
    )
    rows = [cells[i] for i in range(start, next(ends, len(cells))) if _alike(kinds[i], main)]
    short = sum(len(row) < used for row in rows)
    ragged = short > max(1, len(rows) // 10)
    grid = Grid(separator, None, [], cells[:start], rows, main.width, ragged)
    return grid.renamed(written, column_names(header or [], used))


def _alike(kinds: str, main: _Shape) -> bool:
    """Whether a line is fit to be in the sample. Totals and stray notes are not."""
    shape = _shape(kinds)
    if main.times:
        return main.times[0] in shape.times
    return NUMBER in kinds and shape.labelled == main.labelled


def _is_comment(line: str) -> bool:
    return line.startswith(("# ", "%", "//"))


def _find_separator(lines: list[str], decimal: str | None) -> str:
    lines = [line for line in lines if any(map(str.isdigit, line))]
    lines = lines[:: -max(1, len(lines) // SAMPLED_LINES)]
    costs = {}
    for separator, handicap in _HANDICAPS.items():
        if separator is None or any(separator in line.strip(" ") for line in lines):
            digits = Counter[bool]()
            for row in split(lines, separator or "\n").to_list():
                for cell in row:
                    digits[kind(cell) == TEXT] += sum(map(str.isdigit, cell))
            clash = separator == decimal == ","
            costs[separator] = digits[True] / max(1, digits.total()) + handicap + 0.2 * clash
    return min(costs, key=costs.__getitem__) or "\t"


def _main_shape(shapes: list[_Shape], patient: bool) -> _Shape:
    """Choose the first shape that is common. Failing that, the data is what comes last."""
    if not shapes:
        raise Unsettled("found no row of numbers")
    counts = Counter(shapes)
    labelled = sum(shape.labelled for shape in shapes)
    if labelled < len(shapes) and not (shapes[-1].labelled and labelled > 0.8 * len(shapes)):
        counts = Counter(shape for shape in shapes if not shape.labelled)
    most = max(counts.values())
    enough = min(most, SURE_ROWS)
    common = [shape for shape, count in counts.items() if count >= enough]
    main = common[0] if most >= SURE_ROWS else common[-1]
    if patient and main.labelled and most < SURE_ROWS:
        raise Unsettled("found too few rows to tell them from a preamble")
    return main


def _is_numbering(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row is the header 0, 1, 2… of a frame whose columns had no names."""
    row = row[1:] if row[0] == "" else row
    counts = row == [str(index) for index in range(len(row))]
    return counts and bool(below) and any("." in cell for cell in below[0])


def _titles(line: str, cells: list[str], separator: str, main: _Shape) -> list[str]:
    """Return the names that a line would give the columns, were it the header."""
    names = [cells[0].lstrip("#% "), *cells[1:]] if cells[0] != "#" else cells
    if separator != SPACES:
        return ["", *names] if len(names) == main.width - 1 > 1 and line[0] == '"' else names
    line = line.strip().lstrip("#% ")
    for pattern in r'"[^"]*"|\S+', r"\S+(?: \S+)*", r"\S+(?: [(\[].*?[)\]])?":
        names = [name.strip('"') for name in re.findall(pattern, line)]
        if len(names) == main.width - 1 and len(main.times) == 2:  # one name for date and time
            names.insert(main.times[1], "")
        if len(names) == main.width:
            return names
    return []


def _header_score(names: list[str], kinds: str, used: int) -> float:
    dated = any(map(is_time_name, names))
    words = {name for name in names if name and (dated or kind(name) != NUMBER)}
    if len(names) < used or 2 * len(words) < used or (NUMBER in kinds and not dated and used < 3):
        return 0
    return len(words) - sum(bool(_UNIT.fullmatch(word)) for word in words) / 2 + 1.5 * dated


def _refuse_split_decimals(above: list[str], row: list[str], line: int) -> None:
    named = all(kind(cell) == TEXT for cell in above)
    titled = len(above) == 1 and (len(row) > 2 or any("." in cell for cell in row))
    if named and not titled and len(above) < len(row):
        raise ValueError(
            f"line {line} names {len(above)} columns, but the rows have {len(row)} cells: name "
            "every column or, if the commas are decimal marks, separate cells with semicolons"
        )


def column_names(header: list[str], used: int) -> list[str]:
    """Give each column a name of its own."""
    while len(header) > used and not header[-1]:
        header = header[:-1]
    names: dict[str, None] = {}
    for index, title in enumerate(header + [""] * (used - len(header)), 1):
        name = title = unicodedata.normalize("NFC", title) or unnamed(index)
        copies = 1
        while name in names:
            copies += 1
            name = f"{title} ({copies})"
        names[name] = None
    return list(names)


def unnamed(position: int) -> str:
    return f"column_{position}"


def is_header(cells: list[str], known: list[str] | None) -> bool:
    """Whether a line starts a table: it has only words, and shares one with a known header."""
    words = [cell for cell in cells if cell]
    return (
        len(words) > 1
        and not set(words).isdisjoint(known or ())
        and all(kind(word) in (TEXT, BLANK) for word in words)
    )
