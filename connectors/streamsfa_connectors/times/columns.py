"""Reading whole columns of times. `values` reads one time, by the same spellings and units."""

import re
from collections.abc import Callable
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from streamsfa_connectors.times.dates import (
    DAY,
    DURATION,
    EARLIEST,
    END_OF_DAY,
    HOUR,
    LATEST,
    MINUTE,
    REWRITES,
    DateOrder,
    Spelling,
    spelling,
)
from streamsfa_connectors.times.values import EPOCHS, LAST_EPOCH_SECOND, SIZES, UNITS

MAX_SPELLINGS = 64  # tried on one block; real files have one or two, and each costs a pass


class TimeColumns(BaseModel):
    """A time as the sum of a base and any further parts, such as a column of milliseconds."""

    kind: Literal["date", "calendar", "duration", "number", "serial"]
    columns: tuple[str, ...]  # of the base
    parts: dict[str, float] = {}  # column -> ticks a second
    time_of_day: str | None = None  # the column that holds it as text, beside a calendar
    ticks: float | None = None  # a second, where the size of a number does not tell its unit
    origin: float = 0.0  # from which those ticks count, in seconds since 1970
    elapsed: bool = False  # a number counts from the start of a run, not from 1970
    digits: int = 0  # of a time of day that has no colons, such as 170509
    order: DateOrder | None = None
    format: str | None = None  # the user's pattern
    offset: float | None = None  # from UTC, where the column's name gives it

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.columns, *self.parts, *filter(None, [self.time_of_day]))

    @property
    def is_dated(self) -> bool:
        """Whether these are dates, and not times of day or counts from a start."""
        return self.kind != "duration" and not self.elapsed

    @property
    def numeric(self) -> tuple[str, ...]:
        return (*(() if self.kind in ("date", "duration") else self.columns), *self.parts)

    def text(self, cells: pl.DataFrame) -> pl.Series:
        if len(self.columns) == 1:
            return cells[self.columns[0]].cast(pl.String)
        date, time = (cells[name].cast(pl.String).str.strip_chars() for name in self.columns)
        return date.str.replace(r"[ T]00:00(:00(\.0+)?)?$", "") + " " + self._with_colons(time)

    def _with_colons(self, time: pl.Series) -> pl.Series:
        if self.digits:
            time = time.str.replace_all(r"[.-]", "").str.zfill(self.digits)
            time = time.str.replace_all(r"(\d\d)", ":${1}").str.slice(1)
        return time.str.replace(r"(?i)([ap])$", "${1}m")

    def read(
        self, cells: pl.DataFrame, as_numbers: Callable[[pl.Series], pl.Series]
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Return each row's seconds, NaN if unreadable, and whether they are a local time."""
        value = {name: as_numbers(cells[name]).to_numpy() for name in self.numeric}
        local = np.full(cells.height, self.kind in ("calendar", "serial"))
        with np.errstate(all="ignore"):
            if self.kind == "date":
                seconds, local = self._dates(cells)
            elif self.kind == "calendar":
                seconds = _calendar(*(value[name] for name in self.columns))
            elif self.kind == "serial":
                seconds = np.round(value[self.columns[0]] * DAY + UNITS["excel"].origin, 3)
            elif self.kind == "number":
                seconds = in_seconds(value[self.columns[0]], self.ticks) + self.origin
            else:
                seconds = _durations(self.text(cells)) if self.columns else np.zeros(len(local))
            if self.time_of_day is not None:
                time = cells[self.time_of_day].cast(pl.String).str.strip_chars()
                seconds = seconds + _durations(self._with_colons(time))
            for name, ticks in self.parts.items():
                seconds = seconds + in_seconds(value[name], ticks)
        seconds[~(np.abs(seconds) < LAST_EPOCH_SECOND)] = np.nan
        if self.offset is not None:
            return seconds - self.offset * local, np.zeros_like(local)
        return seconds, local

    def _dates(self, cells: pl.DataFrame) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        column = cells[self.columns[0]]
        if isinstance(column.dtype, pl.Datetime) and len(self.columns) == 1:
            seconds = column.dt.cast_time_unit("us").to_physical().to_numpy() / 1e6
            return seconds, np.full(len(column), column.dtype.time_zone is None)
        if self.format is None:
            return read_dates(self.text(cells), self.order)
        how = Spelling(re.sub(r"\.%f", "%.f", self.format), None)  # as Polars writes a fraction
        seconds = _parse(self.text(cells).str.strip_chars(), how)
        return seconds, np.full(len(column), "%z" not in self.format)


def in_seconds(values: NDArray[np.float64], ticks: float | None) -> NDArray[np.float64]:
    """Convert counts to seconds. With no `ticks`, the size of each tells its unit and origin."""
    if ticks is None:
        unit = np.searchsorted(SIZES[:-1], np.abs(values), "right")
        rates, origins = np.array(EPOCHS).T
        return np.asarray(values / rates[unit] + origins[unit])
    return values / ticks if ticks >= 1 else values * round(1 / ticks)


def _calendar(year: NDArray[np.float64], *rest: NDArray[np.float64]) -> NDArray[np.float64]:
    year = np.where(year < 100, (year - 69) % 100 + 1969, year)
    month, day = rest if len(rest) == 2 else (np.ones_like(year), rest[0])
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= (31 if len(rest) == 2 else 366))
    months = np.where(valid & (year < 9999), (year - 1970) * 12 + month - 1, np.nan)
    first = np.nan_to_num(months).astype(int).astype("datetime64[M]").astype("datetime64[D]")
    return np.where(np.isnan(months), np.nan, (first.astype(float) + day - 1) * DAY)


def _durations(texts: pl.Series) -> NDArray[np.float64]:
    """Read H:M, H:M:S or, with a fraction, M:S.f. NaN marks the rest."""
    parts = texts.str.strip_chars().str.extract_groups(DURATION).struct.unnest()
    first, second, third = (parts[name].cast(pl.Float64).to_numpy() for name in "123")
    fraction = ("0." + parts["4"]).cast(pl.Float64).to_numpy()
    afternoon = (parts["5"].str.to_lowercase() == "p").cast(pl.Float64).to_numpy()
    first = np.where(np.isnan(afternoon), first, first % 12 + 12 * afternoon)
    whole = first * HOUR + second * MINUTE + np.nan_to_num(third)
    whole[np.isnan(third) & ~np.isnan(fraction)] /= MINUTE
    seconds: NDArray[np.float64] = whole + np.nan_to_num(fraction)
    return seconds


def read_dates(
    texts: pl.Series, order: DateOrder | None
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return each text's time, NaN if it has none, and whether it states no zone."""
    seconds, local = np.full(len(texts), np.nan), np.ones(len(texts), bool)
    if len(texts) and (first := spelling(texts[0] or "", order)):
        seconds = _parse(texts, first)
        local[:] = first.offset is None
    rows = np.flatnonzero(np.isnan(seconds))
    if len(rows):
        rest = texts.gather(rows).fill_null("").str.normalize("NFKC").str.strip_chars(' \t"')
        for pattern, replacement in REWRITES.items():
            rest = rest.str.replace(pattern, re.sub(r"\\(\d)", r"${\1}", replacement))
        next_day = rest.str.contains(END_OF_DAY).to_numpy()
        rest = rest.str.replace(END_OF_DAY, "${1}00:00")
        unread = np.ones(len(rows), bool)
        tried: set[Spelling | None] = {None}
        index = 0
        while len(tried) <= MAX_SPELLINGS and unread[index:].any():
            index += int(unread[index:].argmax())
            found = spelling(rest[index], order)
            index += 1
            if found and found not in tried:
                tried.add(found)
                parsed = _parse(rest, found) + DAY * next_day
                new = unread & ~np.isnan(parsed)
                seconds[rows[new]], local[rows[new]] = parsed[new], found.offset is None
                unread &= ~new
    return seconds, local


def _parse(texts: pl.Series, how: Spelling) -> NDArray[np.float64]:
    if "%H" in how.format and "%M" not in how.format:  # Polars takes no hour without a minute
        texts, how = texts + " 00", how._replace(format=f"{how.format} %M")
    repeats = len(texts) > 1 and texts[0] == texts[1]  # as where many assets or tags share a file
    try:
        moments = texts.str.to_datetime(how.format, time_unit="us", strict=False, cache=repeats)
    except pl.exceptions.PolarsError:
        return np.full(len(texts), np.nan)
    seconds: NDArray[np.float64] = moments.to_physical().to_numpy() / 1e6 - (how.offset or 0.0)
    seconds[(seconds < EARLIEST) | (seconds > LATEST)] = np.nan
    return seconds
