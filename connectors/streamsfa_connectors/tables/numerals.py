"""Numbers as people write them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamsfa_connectors.fields import MISSING_WORDS, SWITCH_WORDS

_PLAIN = re.compile(
    r"[+-]?(?:(?:\d++[.,]?\d*+|[.,]\d+)(?:[ed][+-]?\d+)?|inf|infinity)", re.I | re.A
)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '’])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?", re.A)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.A)  # a fraction, or a thousand times it
_NEGATIVE = re.compile(r"\((\d.*)\)|(\d.*)-")
_WITH_UNIT = re.compile(r"([+-]?\d+[.,]\d+|[+-]?\d+(?![.,\w]))( ?(?:[^\W\d_]|[%°])[^\s\d]{0,8}\d?)")


class Notation(NamedTuple):
    """What settles a value such as 1,234 or 1.234. Other values speak for themselves."""

    decimal: Literal[".", ","] | None = None
    grouped: bool = False  # the other mark stands between thousands


ANY = Notation(",")  # reads every form, for asking only whether a cell is a number


def number(cell: str, notation: Notation = ANY) -> float | None:
    """Return a cell's value: NaN for a word that means "missing", and None for other text.

    >>> [number(cell) for cell in ("1.5", "1.234,5", "(3)", "Bad", "ON", "north")]
    [1.5, 1234.5, -3.0, nan, 1.0, None]
    """
    text = _normal(cell)
    if text in MISSING_WORDS:
        return math.nan
    if either := _EITHER.fullmatch(text):
        if notation.grouped and either[1] != notation.decimal:
            return float(text.replace(either[1], ""))
        if either[1] == "," and notation.decimal != ",":
            return None
    elif grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    if _PLAIN.fullmatch(text):
        return float(text.replace(",", ".").replace("d", "e"))
    return SWITCH_WORDS.get(text)


def _normal(cell: str) -> str:
    text = cell.strip().lower()
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    if text.startswith(("+ ", "- ")):  # aligned to a fixed width
        return text[0] + text[1:].lstrip()
    if negative := _NEGATIVE.fullmatch(text):
        return f"-{negative[1] or negative[2]}"
    return text


def split_unit(cell: str) -> tuple[str, str]:
    """Part a number from a unit that follows it. Other text comes back whole.

    >>> split_unit("21.5 °C"), split_unit("4B")
    (('21.5', ' °C'), ('4B', ''))
    """
    found = _WITH_UNIT.fullmatch(cell)
    return (found[1], found[2]) if found else (cell, "")


def find_notation(
    cells: Iterable[str], separator: str, decimal: Literal[".", ","] | None, usual: Notation
) -> Notation:
    """Settle the decimal mark from the cells that can be read in only one way.

    `usual` is the notation of the file before this one, for when there are none.
    """
    if decimal is not None:
        return Notation(decimal, grouped=True)
    votes, doubtful, grouped = {".": 0, ",": 0}, {}, False
    for text in map(_normal, cells):
        if either := _EITHER.fullmatch(text):
            doubtful[either[1]] = text
        elif (found := _GROUPED.fullmatch(text)) and found[1] in votes:
            votes["." if found[1] == "," else ","] += 1
            grouped = True
        elif found or _PLAIN.fullmatch(text):
            votes["."] += "." in text
            votes[","] += "," in text
    if any(votes.values()):
        decimal = "," if votes[","] > votes["."] else "."
    elif usual.decimal is not None:
        return usual
    elif "." in doubtful:
        decimal = "."
    elif separator == ";":  # which is used because the comma is taken
        decimal = ","
    grouped |= separator == "," and votes["."] > 0 and "," in doubtful  # quoted by a spreadsheet
    doubtful.pop(decimal or "", None)
    if doubtful and not grouped:
        raise ValueError(
            f"{doubtful.popitem()[1]!r} may have a decimal mark or a thousands mark: "
            "give the decimal mark with --decimal (`decimal` in a config)"
        )
    return Notation(decimal, grouped)


def numbers(
    cells: pl.Series, notation: Notation, unit: str = ""
) -> tuple[pl.Series, NDArray[np.bool_] | None]:
    """Read a column. Return its values, null where blank, and where it holds text, if anywhere."""
    if cells.dtype != pl.String:
        return cells, None
    if unit or (len(cells) and (first := cells[0] or "") != first.strip()):
        cells = cells.str.strip_chars().str.strip_suffix(unit)  # else left to the slow way below
    plain = cells.str.replace(",", ".", literal=True) if notation.decimal == "," else cells
    values = plain.cast(pl.Float64, strict=False)
    if notation == (",", True):
        values = values.set(cells.str.contains(".", literal=True).fill_null(False), None)
    rows = (values.is_null() & cells.is_not_null()).arg_true()
    texts = cells.gather(rows).str.strip_chars()
    rows, texts = rows.filter(texts != ""), texts.filter(texts != "")
    if not len(rows):
        return values, None
    known = {text: number(text, notation) for text in texts.unique()}
    read = texts.replace_strict(known, return_dtype=pl.Float64)
    words = np.zeros(len(cells), bool)
    words[rows.to_numpy()] = read.is_null().to_numpy()
    return values.scatter(rows, read.fill_null(math.nan)), words
