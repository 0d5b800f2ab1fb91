"""Finding the columns that hold a table's time, by their names and their values."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from streamsfa_connectors.fields import words
from streamsfa_connectors.times import dates
from streamsfa_connectors.times.columns import TimeColumns, in_seconds
from streamsfa_connectors.times.dates import DAY, HOUR, MINUTE, ZONE_NAMES
from streamsfa_connectors.times.names import TICKS, is_time_name, may_date, named_ticks
from streamsfa_connectors.times.values import EPOCH_RANGE, LAST_EPOCH_SECOND, UNITS, ticks_by_pace

SERIAL_RANGE = (32_874, 73_051)  # 1990 to 2100, in a spreadsheet's days
LATEST_EPOCH = 3.5e9  # 2080; LabVIEW's and NTP's counts of the present read as later than this
USUAL_EPOCHS = (1.4e9, 2.2e9)  # 2014 to 2039
SLOWEST_STEP = 40 * DAY  # no logger is slower than a row a month

_NAMED_ZONE = re.compile(rf"(?:UTC|GMT) ?(?:[+-]\d\d?(?::?\d\d)?)?|\b(?:{'|'.join(ZONE_NAMES)})\b")
# As epoch times, the first would lie in 2033 and 2034, and the second before 1983.
_PACKED_DATES = {"%Y%m%d%H": (1.99e9, 2.05e9), "%y%m%d%H%M%S": (1e11, 4e11)}
_HINTS = {"t", "seconds", "secs", "sec", "millis", "micros", "ms"}  # a time, if it only rises
_CALENDAR = {
    **dict.fromkeys(("year", "yyyy", "yy", "yr", "jahr", "año", "ano", "année", "annee"), "y"),
    **dict.fromkeys(("month", "mo", "mon", "monat", "mes", "mês", "mois"), "m"),
    **dict.fromkeys(("day", "dd", "dy", "tag", "dia", "día", "jour"), "d"),
    **dict.fromkeys(("doy", "jday", "julian day", "day of year", "day_of_year"), "j"),
}
_PART_TICKS = TICKS | {"hora": 1 / HOUR, "heure": 1 / HOUR, "minuto": 1 / MINUTE, "segundo": 1.0}
# Hours, minutes, seconds, ms and µs: the ticks in a second, and the largest value.
_PARTS = ((1 / HOUR, 24), (1 / MINUTE, 59), (1.0, 60), (1e3, 999), (1e6, 1e6))
# The same for columns that repeat a part of the row's time.
_DATE_PARTS = {"year": 2_200, "month": 12, "day": 366, "hour": 24, "minute": 59, "second": 60}
_DATE_PARTS |= {"doy": 366, "dayofyear": 366, "week": 53, "weekday": 7, "dayofweek": 7}

Columns = Mapping[str, NDArray[np.float64]]


def find_time(
    texts: Mapping[str, list[str]],
    values: Columns,
    unnamed: Mapping[str, int],
    chosen: str | None,
    format: str | None,
) -> TimeColumns | None:
    """Find the time, given each column's cells that are not blank, and those that are numbers.

    `unnamed` gives the positions of columns with no header. The user gave `chosen` and `format`.
    """
    names = sorted(texts, key=lambda name: (name != chosen, not is_time_name(name)))
    full = [name for name in names if 2 * len(texts[name]) >= max(map(len, texts.values()))]
    if format is not None:
        return _in_format(texts, values, [chosen] if chosen else full, format)
    # A number such as 20240131 is a date only in a column that says so.
    worded = [name for name in full if name not in values or name == chosen or is_time_name(name)]
    dated = [name for name in worded if _mostly(texts[name], dates.is_date)]
    timed = [n for n in full if n not in dated and _mostly(texts[n], dates.is_duration)]
    if chosen is not None and chosen not in dated + timed:
        return _count(chosen, values[chosen]) if chosen in values else None
    parts = _find_parts(values)
    found: TimeColumns | None
    if dated:
        found = _dated(texts, values, full, dated, timed, chosen, parts)
    elif calendar := _find_calendar(values):
        found = TimeColumns(kind="calendar", columns=calendar, parts=parts)
        named = [n for n in full if is_time_name(n) or re.fullmatch("(?i)hhmm(ss)?|hour.?min.*", n)]
        times = [name for name in named if name in timed or _clock_digits(texts[name])]
        if times and not parts:
            found.time_of_day, found.digits = times[0], _clock_digits(texts[times[0]])
    elif found := _unnamed_calendar(values, unnamed):
        return found
    elif timed:
        found = TimeColumns(kind="duration", columns=(timed[0],))
    elif len(parts := parts or _unnamed_parts(values, unnamed)) > 1:
        return TimeColumns(kind="duration", columns=(), parts=parts)
    else:
        counts = [n for n in full if n in values and _is_time(n, values[n], n in unnamed)]
        counts.sort(key=lambda name: not _is_recent(values[name]))  # a date before an uptime
        found = _count(counts[0], values[counts[0]]) if counts else None
        if found and found.ticks == 1 and is_whole(values[counts[0]]):
            found.parts = {name: 1e9 for name in values if TICKS.get(name.lower()) == 1e9}
    if found is None or found.kind in ("number", "serial"):
        return found
    if not found.parts and not re.search(r":\d\d[.,]\d", texts[found.inputs[-1]][0]):
        found.parts = _find_fraction(values)
    return found


def _dated(
    texts: Mapping[str, list[str]],
    values: Columns,
    full: list[str],
    dated: list[str],
    timed: list[str],
    chosen: str | None,
    parts: dict[str, float],
) -> TimeColumns | None:
    """Choose among columns of dates, and add the time of day if that stands apart."""

    def unlikely(name: str) -> tuple[bool, ...]:
        like_time_of_day = _clock_digits(texts[name]) > 0  # such as 17.05.09
        constant, coarse = len(set(texts[name])) == 1, ":" not in texts[name][0]
        return name != chosen, like_time_of_day, not is_time_name(name), constant, coarse

    date = min(dated, key=unlikely)
    found = TimeColumns(kind="date", columns=(date,))
    if any(map(dates.has_time_of_day, texts[date])):
        if chosen in timed:
            return TimeColumns(kind="duration", columns=(timed[0],))
    else:
        others = [n for n in full if n != date and is_time_name(n) and "dat" not in n.lower()]
        likely = [name for name in timed if name in (chosen, *others, _next(texts, date))]
        other = next(iter(likely or others), None)
        if other is None or parts:
            found.parts = parts
        elif other in timed or _clock_digits(texts[other]):
            found.columns, found.digits = (date, other), _clock_digits(texts[other])
        elif dates.has_time_of_day(f"{texts[date][0]} {texts[other][0]}"):  # with a zone
            found.columns = date, other
        elif date != chosen and other not in dated:  # the date alone would hide the time
            return _count(other, values[other]) if other in values else None
    zones = _NAMED_ZONE.findall(" ".join(found.columns))
    if len(set(zones)) == 1:  # "CET/CEST" gives no offset
        found.offset = ZONE_NAMES.get(zones[0], 0) * HOUR + dates.utc_offset(zones[0])
    return found


def _next(texts: Mapping[str, list[str]], name: str) -> str | None:
    return dict(pairwise(texts)).get(name)


def _in_format(
    texts: Mapping[str, list[str]], values: Columns, names: list[str], format: str
) -> TimeColumns | None:
    """Return the first of these columns that holds times in the user's format."""
    for name in names:
        if format == "excel" and name in values:
            return TimeColumns(kind="serial", columns=(name,))
        if format in UNITS and name in values:
            ticks, origin = UNITS[format]
            elapsed = bool(np.median(values[name]) / ticks + origin < EPOCH_RANGE[0])
            return TimeColumns(
                kind="number", columns=(name,), ticks=ticks, origin=origin, elapsed=elapsed
            )
        for columns in (name,), (name, _next(texts, name) or name):
            with suppress(ValueError, KeyError):
                datetime.strptime(" ".join(texts[column][-1] for column in columns), format)
                return TimeColumns(kind="date", columns=columns, format=format)
    return None


def _clock_digits(cells: list[str]) -> int:
    """Return 4 or 6 if the cells are times of day as 1705, 170509 or 17.05.09, and else 0."""
    bare = [re.sub(r"(?<=\d\d)[.-](?=\d\d)", "", cell) for cell in cells]
    if (longest := max(map(len, bare))) < 4:  # as likely to be a count of seconds
        return 0
    digits = 6 if longest > 4 else 4
    fit = all(re.fullmatch(r"([01]\d|2[0-4])([0-5]\d){1,2}", cell.zfill(digits)) for cell in bare)
    return digits if fit else 0


def _mostly(cells: list[str], test: Callable[[str], bool]) -> bool:
    sample = cells[:: max(1, len(cells) // 16)]
    return 2 * sum(map(test, sample)) > len(sample)


def is_named_time(name: str, values: NDArray[np.float64] | None) -> bool:
    """Whether numbers are a time by name and by nature. TS_1 may well be a temperature."""
    if values is None or not is_time_name(name):
        return values is not None and may_date(name) and _is_recent(values)
    signs = np.sign(np.diff(values))
    steady = 3 * abs(signs.sum()) >= np.abs(signs).sum()
    return _is_recent(values) or bool(steady and not re.match(r"T[Ss](?![a-z])", name))


def _is_time(name: str, values: NDArray[np.float64], nameless: bool) -> bool:
    steps = np.diff(values)
    if nameless:
        return _is_recent(values) and abs(np.sign(steps).sum()) >= len(steps) / 2
    found = words(name)
    hinted = bool(found) and found[0] in _HINTS and set(found[1:]) <= TICKS.keys()
    hinted &= name[0] != "T" and not re.search(r"\d", name) and bool(np.all(steps > 0))
    return hinted or is_named_time(name, values)


def _is_recent(values: NDArray[np.float64]) -> bool:
    return bool(EPOCH_RANGE[0] < np.median(in_seconds(values, None)) < EPOCH_RANGE[1])


def is_whole(values: NDArray[np.float64]) -> bool:
    return bool(np.all(values == np.round(values)))


def _count(name: str, values: NDArray[np.float64]) -> TimeColumns:
    """Work out the unit of a time that is one number, or refuse it if none is plausible."""
    ticks = named_ticks(name)
    if ticks is None and (format := _packed_date(values)):
        return TimeColumns(kind="date", columns=(name,), format=format)
    in_range = np.all((values > SERIAL_RANGE[0]) & (values < SERIAL_RANGE[1]))
    # Days have long fractions where seconds have short ones.
    like_days = "dat" in name.lower() or np.any(values != np.round(values, 3))
    if ticks is None and in_range and like_days:
        return TimeColumns(kind="serial", columns=(name,))
    seconds = in_seconds(values, ticks)
    elapsed = bool(np.median(seconds) < EPOCH_RANGE[0])
    if ticks is None and elapsed:
        ticks = elapsed_ticks(values)
    elif ticks is None:
        check_epoch(repr(name), seconds)
    return TimeColumns(kind="number", columns=(name,), ticks=ticks, elapsed=elapsed)


def _packed_date(values: NDArray[np.float64]) -> str | None:
    """Return the format of dates such as 2024013117, which would pass for epoch times."""
    for format, (least, most) in _PACKED_DATES.items():
        if _within(values, most, least) and is_whole(values):
            with suppress(ValueError):
                if len({datetime.strptime(f"{value:.0f}", format) for value in values}) > 1:
                    return format
    return None


def usual_step(times: NDArray[np.float64]) -> float:
    steps = np.abs(np.diff(times))
    return float(np.median(steps[steps > 0])) if steps.any() else 0.0


def elapsed_ticks(counts: NDArray[np.float64]) -> float | None:
    """Return the ticks in a second of an elapsed time, if its pace shows that it is not seconds."""
    ticks = ticks_by_pace(usual_step(counts)) if is_whole(counts) else 1.0
    return ticks if ticks > 1 and counts.max() < LAST_EPOCH_SECOND else None


def check_epoch(where: str, seconds: NDArray[np.float64]) -> None:
    """Refuse numbers that are as large as epoch times, but do not behave as those."""
    step = usual_step(seconds)
    whole_thousands = ticks_by_pace(step) > 1 and abs(step - 1e3 * round(step / 1e3)) <= 2
    like_milliseconds = whole_thousands and not USUAL_EPOCHS[0] < seconds[0] < USUAL_EPOCHS[1]
    if np.median(seconds) > LATEST_EPOCH or step > SLOWEST_STEP or like_milliseconds:
        year = 1970 + seconds[0] // (365.25 * DAY)
        raise ValueError(
            f"as epoch times, the numbers in {where} start in {year:.0f} and step by {step:,.0f} "
            "s: give their unit with --time-format (`time_format` in a config): "
            f"{', '.join(UNITS)}"
        )


def names_date_part(name: str) -> bool:
    return "".join(words(name)) in _DATE_PARTS


def is_date_part(name: str, values: NDArray[np.float64] | None) -> bool:
    """Whether a column only repeats a part of the time, such as its hour."""
    most = _DATE_PARTS.get("".join(words(name)))
    return most is not None and values is not None and is_whole(values) and _within(values, most)


def _unnamed_calendar(values: Columns, unnamed: Mapping[str, int]) -> TimeColumns | None:
    """Find year, month and day by their values in the first columns, and any parts after them."""
    names = [name for name in unnamed if name in values]
    names = [name for position, name in enumerate(names[:6], 1) if unnamed[name] == position]
    ranges = ((1990, 2100), (1, 12), (1, 31), *((0, most) for _, most in _PARTS[:3]))
    fitting = 0
    for name, (least, most) in zip(names, ranges, strict=False):
        if not (is_whole(values[name]) and _within(values[name], most, least)):
            break
        fitting += 1
    if fitting < 3 or np.ptp(values[names[0]]) > 1:
        return None
    parts = {name: ticks for name, (ticks, _) in zip(names[3:fitting], _PARTS, strict=False)}
    return TimeColumns(kind="calendar", columns=tuple(names[:3]), parts=parts)


def _find_calendar(values: Columns) -> tuple[str, ...]:
    roles = {"m" if n == "MM" else _CALENDAR.get(n.lower()): n for n in reversed(list(values))}
    if "m" not in roles and "d" in roles and values[roles["d"]].max() > 31:
        roles["j"] = roles["d"]  # the day of the year
    return next((tuple(roles[r] for r in s) for s in ("ymd", "yj") if set(s) <= roles.keys()), ())


def _find_parts(values: Columns) -> dict[str, float]:
    """Find columns named hour, minute and so on, for as long as each follows from the last."""
    named = {
        1 / MINUTE if n == "mm" else 1.0 if n == "ss" else _PART_TICKS.get(n.lower()): n
        for n in values
        if n.lower() not in ("h", "hours")  # more often a humidity, or a duration
    }
    parts = {}
    for ticks, most in _PARTS:
        column = values[named[ticks]] if ticks in named else None
        if column is not None and _within(column, most) and (ticks == 1 or is_whole(column)):
            parts[named[ticks]] = ticks
        elif ticks <= 1:
            break
    return parts


def _unnamed_parts(values: Columns, unnamed: Mapping[str, int]) -> dict[str, float]:
    """Find hour, minute, second and microsecond by their values, in the first four columns."""
    names = [name for name, position in unnamed.items() if position <= 4 and name in values]
    if len(names) < 4 or len({len(values[name]) for name in names}) > 1:
        return {}
    finest = _PARTS[3] if values[names[3]].max() <= _PARTS[3][1] else _PARTS[4]
    parts = dict(zip(names, (*_PARTS[:3], finest), strict=True))
    in_range = all(_within(values[name], most) for name, (_, most) in parts.items())
    if not in_range or not all(is_whole(values[name]) for name in names[:3]):
        return {}
    steps = np.diff(np.sum([values[name] / ticks for name, (ticks, _) in parts.items()], axis=0))
    ticking = len(steps) > 0 and np.mean((steps > 0) & (steps < 1)) > 0.9
    return {name: ticks for name, (ticks, _) in parts.items()} if ticking else {}


def _find_fraction(values: Columns) -> dict[str, float]:
    for name, column in values.items():
        found = set(words(name)) - {"time"}
        if found & {"fract", "frac", "fraction"} and found & {"s", "sec"} and _within(column, 1):
            return {name: 1.0}
        if len(found) == 1 and TICKS.get(found.pop()) == 1e3 and _within(column, 999):
            return {name: 1e3}
    return {}


def _within(values: NDArray[np.float64], most: float, least: float = 0) -> bool:
    return bool(np.all((values >= least) & (values <= most)))
