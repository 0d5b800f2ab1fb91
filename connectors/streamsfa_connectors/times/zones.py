"""A column that gives each row's time zone, beside a time that states none."""

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache

from streamsfa_connectors.fields import bare
from streamsfa_connectors.numerals import number
from streamsfa_connectors.times.dates import HOUR, MINUTE, ZONE_NAMES
from streamsfa_connectors.times.names import TICKS, named_ticks
from streamsfa_connectors.times.values import zone

LARGEST_OFFSET = 14 * HOUR
OFFSET_STEP = 15 * MINUTE  # every offset in use is a multiple of it

_UNITS = "|".join(TICKS)
_NAME = re.compile(
    r"(local|utc|gmt)?(tz|timezone|zeitzone|fuseau(horaire)?|zonahoraria|(utc|gmt)offset|"
    rf"offset(from|to)?(utc|gmt))(offset|name|id|cd|code|abbr|info)?(in)?({_UNITS})?"
)
_LOOSE_NAME = re.compile(r"zone|offset|column\d+")
_CLOCK_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-]?)(\d\d?(?=:)|(?<=[+-])[01]\d):?([0-5]\d)(?::00)?")
_UNMISTAKABLE = re.compile(r"(UTC|GMT).*|[+-]\d\d:\d\d|\w+/.+")  # +0200 may be a reading
_ABBREVIATION = re.compile(r"[A-Z]{2,4}T")


def zone_columns(columns: Mapping[str, Collection[str]]) -> list[str]:
    """Return the columns that give time zones, given each column's different cells.

    >>> zone_columns({"tz_cd": ["CST"], "x": ["+02:00"], "zone": ["2"], "tag": ["CDT"]})
    ['tz_cd', 'x']
    """
    torques = "ty" in map(bare, columns)  # Tx, Ty and Tz
    return [
        column
        for column, cells in columns.items()
        if cells
        and not (torques and bare(column) == "tz")
        and all(_may_be_zone(column, cell) for cell in cells)
    ]


def _may_be_zone(column: str, cell: str) -> bool:
    clear = read_zone(column, cell, None) is not None
    if _NAME.fullmatch(bare(column)):  # then anything but a sensor's reading, such as 181.5
        value = number(cell)
        return clear or value is None or math.isnan(value) or value % 5 == 0
    if _LOOSE_NAME.fullmatch(bare(column)) and cell in ZONE_NAMES:
        return cell != "WEST"
    return clear and bool(_UNMISTAKABLE.fullmatch(cell))


@lru_cache(maxsize=1_024)
def read_zone(column: str, cell: str, given: str | None) -> float | str | None:
    """Return a cell's offset from UTC in seconds, or its zone's name, or None if it is unclear.

    `given` is the user's zone, which settles an abbreviation that several zones share.

    >>> [read_zone("tz", cell, None) for cell in ("+05:30", "-5", "CEST", "Asia/Tokyo", "120")]
    [19800.0, -18000.0, 7200.0, 'Asia/Tokyo', None]
    """
    text = cell.replace("\N{MINUS SIGN}", "-").upper()
    if text in ("Z", "UTC", "GMT", *ZONE_NAMES):
        return ZONE_NAMES.get(text, 0) * HOUR
    if _ABBREVIATION.fullmatch(text):  # such as IST, which stands for several zones
        return given
    with suppress(ValueError):
        if "/" in cell:
            return str(zone(cell))
        offset = _offset(column, text)
        return offset if abs(offset) <= LARGEST_OFFSET and offset % OFFSET_STEP == 0 else None
    return None


def _offset(column: str, text: str) -> float:
    ticks = named_ticks(column)
    if (ticks is None or ":" in text) and (clock := _CLOCK_OFFSET.fullmatch(text)):
        return float(f"{clock[1]}1") * (int(clock[2]) * HOUR + int(clock[3]) * MINUTE)
    count = float(re.sub("^(UTC|GMT)", "", text).replace(",", "."))
    if ticks is not None:
        return round(count / ticks, 3)
    # Bare minutes are left unread: JavaScript counts them westwards, and others eastwards.
    return count * HOUR if abs(count) <= LARGEST_OFFSET / HOUR else count
