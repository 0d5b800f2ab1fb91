"""Lines cut into cells, and what those hold."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamsfa_connectors.numerals import Notation, number, quantity, split_unit
from streamsfa_connectors.times.dates import ONE_DIGIT, is_date, is_duration

SPACES = " "  # as a separator, any run of blanks
MAX_COLUMNS = 2_048  # a little over the channels that an asset may have
MAX_QUOTED_LINES = 8  # in one cell; past that, the quote was never meant to open one

MAX_VALUE_LENGTH = 400  # the largest float, written out in full, is shorter

NUMBER, TIME, TEXT, BLANK = "n", "t", "x", " "

_QUOTED = r'"(?:[^"]|"")*"'


def lines_of(block: bytes, separator: str | None = None) -> list[str]:
    """Decode a block. A row that a quoted cell spreads over lines is moved to its first one."""
    lines = block.decode().split("\n")[:-1]
    if separator is not None and b'"' in block:
        for first in [index for index, line in enumerate(lines) if line.count('"') % 2]:
            last = first
            while _left_open(lines[first], separator):
                following = range(last + 1, min(first + MAX_QUOTED_LINES, len(lines)))
                last = next((index for index in following if '"' in lines[index]), 0)
                if not last or not re.match(rf'(?:[^"]|"")*"(?:[{separator}]|$)', lines[last]):
                    break
                lines[first] = " ".join(filter(None, lines[first : last + 1]))
                lines[first + 1 : last + 1] = [""] * (last - first)
    return lines


def unfinished_lines(block: bytes, separator: str) -> int:
    """Count the lines at a block's end that belong to a quoted cell which is still open."""
    start = len(block)
    for _ in range(2 * MAX_QUOTED_LINES):
        start = block.rfind(b"\n", 0, max(start - 1, 0)) + 1
    lines = lines_of(block[start:], separator)[1 - MAX_QUOTED_LINES :]
    for count, line in enumerate(reversed(lines), 1):
        if '"' in line:
            return count if _left_open(line, separator) else 0
    return 0


def _left_open(line: str, separator: str) -> bool:
    opening = rf'(?:^|[{separator}]) ?"(?:[^"]|"")*$'
    return line.count('"') % 2 == 1 and re.search(opening, line) is not None


def split(lines: list[str], separator: str) -> pl.Series:
    """Return each line's cells, bare of quotes and blanks, however ragged the lines are."""
    text, cell = pl.Series(lines, dtype=pl.String), pl.element()
    quoted = any('"' in line for line in lines)
    if separator == SPACES:
        rows = text.str.extract_all(rf"{_QUOTED}|[^ \t]+")
    elif quoted:
        rows = (text + separator).str.extract_all(
            rf"(?: *{_QUOTED} *|[^{separator}]*)[{separator}]"
        )
        cell = cell.str.strip_suffix(separator)
    else:
        rows = text.str.split(separator)
    cell = cell.str.strip_chars()
    if quoted:
        cell = cell.str.replace(r'^"\s*(.*?)\s*"$', "${1}").str.replace_all('""', '"', literal=True)
    return rows.list.head(MAX_COLUMNS + 1).list.eval(cell)


def split_regular(
    block: bytes,
    separator: str,
    schema: Mapping[str, type[pl.DataType]],
    decimal_comma: bool,
    missing: list[str],
) -> pl.DataFrame | None:
    """Parse a block at full speed, or return None unless each line fits the schema exactly."""
    if separator == SPACES:
        if b'"' in block:
            return None
        text = pl.Series(lines_of(block)).str.strip_chars().str.replace_all(r"[ \t]+", "\t")
        block, separator = (text.str.join("\n").item() + "\n").encode(), "\t"
    octets = np.frombuffer(block, np.uint8)
    rows = np.count_nonzero(octets == ord("\n"))
    # The parser fills short lines with blanks, which would pass a torn line as whole.
    if np.count_nonzero(octets == ord(separator)) != rows * (len(schema) - 1):
        return None
    try:
        frame = pl.read_csv(
            block,
            has_header=False,
            separator=separator,
            schema=schema,
            decimal_comma=decimal_comma,
            null_values=missing or None,
        )
    except (pl.exceptions.PolarsError, OSError):  # the second for text that starts like zlib data
        return None
    return frame if frame.height == rows else None


def as_frame(
    rows: pl.Series, names: list[str], wanted: Iterable[str] | None = None
) -> pl.DataFrame:
    """Turn the lists of cells that `split` gives into all columns, or the `wanted` ones."""
    places = {name: index for index, name in enumerate(names)}
    return pl.DataFrame({n: rows.list.get(places[n], null_on_oob=True) for n in wanted or names})


def numbers(
    cells: pl.Series, notation: Notation, unit: str = ""
) -> tuple[pl.Series, NDArray[np.bool_] | None]:
    """Read a column. Return its values, null where blank, and where it holds text, if anywhere."""
    if cells.dtype != pl.String:
        return cells.cast(pl.Float64, strict=False), None
    plain = cells
    if unit or (len(cells) and (first := cells[0] or "") != first.strip()):
        plain = cells.str.strip_chars().str.strip_suffix(unit)  # else left to the slow way below
    pointed = plain.str.replace(",", ".", literal=True) if notation.decimal == "," else plain
    values = pointed.cast(pl.Float64, strict=False)
    if notation == (",", True):
        values = values.set(plain.str.contains(".", literal=True).fill_null(False), None)
    if values.null_count() == cells.null_count():
        return values, None
    rows = (values.is_null() & cells.is_not_null()).arg_true()
    texts = cells.gather(rows).str.strip_chars()
    rows, texts = rows.filter(texts != ""), texts.filter(texts != "")
    if not len(rows):
        return values, None
    known = {text: quantity(text, notation, unit) for text in texts.unique()}
    read = texts.replace_strict(known, return_dtype=pl.Float64)
    words = np.zeros(len(cells), bool)
    words[rows.to_numpy()] = read.is_null().to_numpy()
    return values.scatter(rows, read.fill_null(math.nan)), words


def kind(cell: str) -> str:
    """Tell what a cell holds. A word that means "missing" is as good as a blank."""
    return _kind(cell[:MAX_VALUE_LENGTH].translate(ONE_DIGIT))


@lru_cache(maxsize=4_096)
def _kind(cell: str) -> str:
    value = number(cell)
    if value is not None:
        return BLANK if math.isnan(value) else NUMBER
    if is_duration(cell) or is_date(cell):
        return TIME
    return NUMBER if split_unit(cell)[1] else TEXT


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
