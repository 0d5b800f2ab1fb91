"""Lines, cut into cells."""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl

SPACES = " "  # as a separator, any run of blanks
MAX_COLUMNS = 2_048  # twice the channels that an asset may have
MAX_QUOTED_LINES = 8  # in one cell; past that, the quote was never meant to open one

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
    quoted = text.str.contains('"', literal=True).any()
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
    block: bytes, separator: str, schema: Mapping[str, type[pl.DataType]], decimal_comma: bool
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
            block, has_header=False, separator=separator, schema=schema, decimal_comma=decimal_comma
        )
    except (pl.exceptions.PolarsError, OSError):  # the second for text that starts like zlib data
        return None
    return frame if frame.height == rows else None
