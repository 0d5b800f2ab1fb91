"""Readings and events as JSON: one form for every sink, and for `analyze`."""

import dataclasses
import functools
import json
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from streamsfa.core.jit import kernel, subkernel
from streamsfa.fleet.output import Event, Output
from streamsfa.monitor import readings as r

_FIRST_TIME, _LAST_TIME = -62_135_596_800.0, 253_402_300_799.0  # the years 1 to 9999
_TIME_BYTES = len("2026-09-21T14:13:20.000250Z,")
_SEQ_BYTES = len(str(2**63))

# A library turns all of a batch's numbers into text at once, and a kernel then sets them between
# the fixed parts of each line. These are the fixed parts, by their place in `_parts`.
_SEQ, _TIME, _NO_TIME, _CONTRIBUTORS, _SHARE, _OBSERVED, _EXPECTED, _END, _ADOPTED = range(9)
_STATUS = _ADOPTED + 2
_SEVERITY = _STATUS + len(r.STATUSES)
_FAULT = _SEVERITY + len(r.SEVERITIES)
_KEYS = _FAULT + len(r.FAULTS)  # of the numbers. Then each input's name, and its contributor's head
_COMMA, _QUOTE, _BRACE, _ZERO, _DASH, _COLON, _POINT, _T, _Z = b',"}0-:.TZ'


def iso_times(times: NDArray[np.float64]) -> list[bytes]:
    """Return ISO 8601 text in UTC, to the microsecond where needed; empty for NaN.

    >>> iso_times(np.array([1790000000, 1790000000.25, np.nan]))
    [b'2026-09-21T14:13:20Z', b'2026-09-21T14:13:20.250Z', b'']
    """
    return joined_times(times).split(b",")[:-1]


def joined_times(times: NDArray[np.float64]) -> bytes:
    """Return the same texts as one, with a comma after each."""
    return _times_text(np.array(times, float)).tobytes()


def iso_time(time: float | None) -> str | None:
    """Return one time as `iso_times` writes it, or None."""
    return iso_times(np.array([time], float))[0].decode() or None


def event_json(event: Event) -> bytes:
    """Return an event as one JSON object, with no line end."""
    fields = dataclasses.asdict(event)
    for timed in (fields, fields["start"], fields["peak"], fields["end"], *fields["forecasts"]):
        if timed:
            timed["time"] = iso_time(timed["time"])
    return _text(fields)


def reading_lines(output: Output) -> bytes:
    """Return an output's readings as JSON Lines."""
    return bytes(reading_buffer(output))


def reading_buffer(output: Output) -> memoryview:
    """Return the same with no copy made."""
    readings = output.readings
    if readings is None:
        return memoryview(b"")
    table, faults = readings.table, readings.fault_code
    numbers, names = _numbers(table, readings.observed, readings.expected, faults)
    listed = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)  # `null` unless finite
    times = _times_text(readings.time.copy())
    asset, slow = _asset(output.asset), table.shape[1] - r.FIRST_SLOW
    parts, starts, fixed, longest = _parts(readings.inputs, slow, output.backlog)
    size = len(table) * (len(asset) + fixed) + names * longest + len(times) + len(listed)
    lines = np.empty(size, np.uint8)
    return lines[: _weave(asset, times, listed, parts, starts, table, faults, lines)].data


def _text(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


@functools.lru_cache(maxsize=4096)
def _asset(name: str) -> bytes:
    return b'{"asset":' + _text(name)


@functools.lru_cache(maxsize=256)
def _parts(
    inputs: tuple[str, ...], slow: int, backlog: bool
) -> tuple[bytes, NDArray[np.int64], int, int]:
    """Return the fixed parts, where each starts, and the most that a line and a name take."""
    slows = [f"slow_{number + 1}" for number in range(slow)]
    parts = [
        *(b',"seq":', b'"time":"', b'"time":null', b'},"contributors":['),
        *(b',"share":', b',"observed":', b',"expected":'),
        b'],"backlog":true}\n' if backlog else b"]}\n",
        *(b',"adopted":%b,"sensor_faults":{' % _text(adopted) for adopted in (False, True)),
        *(b',"status":%b,"alarm":%b' % (_text(s), _text(s == "alarm")) for s in r.STATUSES),
        *(b',"severity":' + _text(severity) for severity in r.SEVERITIES),
        *(b":" + _text(fault) for fault in r.FAULTS),
        *(b",%b:" % _text(key) for key in ("score", "wear", "wear_limit", *slows, *r.STATISTICS)),
    ]
    fixed, names = sum(map(len, parts)) + _SEQ_BYTES, [_text(str(name)) for name in inputs]
    parts += [*names, *(b'{"sensor":' + name for name in names)]
    longest = max(map(len, names), default=0) + len('{"sensor":,"share":,"observed":,"expected":},')
    return b"".join(parts), np.cumsum([0, *map(len, parts)]), fixed, longest


@kernel
def _numbers(
    table: NDArray[np.float64],
    observed: NDArray[np.float64],
    expected: NDArray[np.float64],
    faults: NDArray[np.uint8],
) -> tuple[NDArray[np.float64], int]:
    """Return the numbers in the order of the lines, and how often those name a sensor."""
    numbers = np.empty(len(table) * (table.shape[1] + r.TOP) + 1)
    count = names = 0
    for row in range(len(table)):
        for column in range(r.SCORE, r.WEAR_LIMIT + 1):
            numbers[count], count = table[row, column], count + 1
        for column in range(r.FIRST_SLOW, table.shape[1]):
            numbers[count], count = table[row, column], count + 1
        for column in range(r.FIRST_STATISTIC, r.FIRST_INDEX):
            numbers[count], count = table[row, column], count + 1
        for rank in range(r.TOP):
            index = int(table[row, r.FIRST_INDEX + rank])
            if index >= 0:
                numbers[count] = table[row, r.FIRST_SHARE + rank]
                numbers[count + 1], numbers[count + 2] = observed[row, index], expected[row, index]
                count, names = count + 3, names + 1
        for column in range(faults.shape[1]):
            names += faults[row, column] > 0
    numbers[count] = 0  # so that a comma follows each of the others
    return numbers[: count + 1], names


@subkernel
def _put_digits(text: Any, at: int, number: int, width: int, then: int) -> int:
    """Write a number with leading zeros, and the character `then`. Return the place after both."""
    rest = np.uint64(number)
    for place in range(at + width - 1, at - 1, -1):
        text[np.uint64(place)] = _ZERO + np.uint8(rest % np.uint64(10))
        rest //= np.uint64(10)
    text[at + width] = then
    return at + width + 1


@kernel
def _times_text(times: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Return each time's text, followed by a comma. NumPy's own way takes ten times as long."""
    text, at = np.empty(len(times) * _TIME_BYTES, np.uint8), 0
    for time in times:
        if not np.isnan(time):
            micros = int(np.rint(min(max(time, _FIRST_TIME), _LAST_TIME) * 1e6))
            seconds, micros = divmod(micros, 1_000_000)
            days, seconds = divmod(seconds, 86_400)
            # Neri and Schneider (2023), with years that start in March.
            century, day = divmod(4 * (days + 719_468) + 3, 146_097)
            year, day = divmod(day | 3, 1_461)
            month, day = divmod(5 * (day // 4) + 461, 153)
            at = _put_digits(text, at, 100 * century + year + (month > 12), 4, _DASH)
            at = _put_digits(text, at, (month - 1) % 12 + 1, 2, _DASH)
            at = _put_digits(text, at, day // 5 + 1, 2, _T)
            at = _put_digits(text, at, seconds // 3600, 2, _COLON)
            at = _put_digits(text, at, seconds // 60 % 60, 2, _COLON)
            at = _put_digits(text, at, seconds % 60, 2, _POINT if micros else _Z)
            if micros % 1000:
                at = _put_digits(text, at, micros, 6, _Z)
            elif micros:
                at = _put_digits(text, at, micros // 1000, 3, _Z)
        text[at] = _COMMA
        at += 1
    return text[:at]


@subkernel
def _put(lines: Any, at: int, text: Any, start: int, stop: int) -> int:
    for offset in range(stop - start):
        lines[np.uint64(at + offset)] = text[np.uint64(start + offset)]  # unsigned, so unchecked
    return at + stop - start


@subkernel
def _put_value(lines: Any, at: int, text: Any, start: int) -> tuple[int, int]:
    """Copy up to the next comma, and return the places after both."""
    while text[np.uint64(start)] != _COMMA:
        lines[np.uint64(at)] = text[np.uint64(start)]
        at, start = at + 1, start + 1
    return at, start + 1


@kernel
def _weave(
    asset: bytes,
    times: NDArray[np.uint8],
    numbers: bytes,
    parts: bytes,
    starts: NDArray[np.int64],
    table: NDArray[np.float64],
    faults: NDArray[np.uint8],
    lines: NDArray[np.uint8],
) -> int:
    def part(at: int, index: int) -> int:
        return _put(lines, at, parts, starts[index], starts[index + 1])

    inputs = faults.shape[1]
    first_name = len(starts) - 1 - 2 * inputs
    at, time, number = 0, 0, len("[")
    for row in range(len(table)):
        at = part(_put(lines, at, asset, 0, len(asset)), _SEQ)
        seq, width, power = int(table[row, r.SEQ]), 1, 10
        while power <= seq:
            width, power = width + 1, power * 10
        at = _put_digits(lines, at, seq, width, _COMMA)
        timed = times[time] != _COMMA
        at, time = _put_value(lines, part(at, _TIME if timed else _NO_TIME), times, time)
        lines[at] = _QUOTE
        at = part(at + timed, _STATUS + int(table[row, r.STATUS]))
        at = part(at, _SEVERITY + int(table[row, r.SEVERITY]))
        for key in range(_KEYS, first_name):
            at, number = _put_value(lines, part(at, key), numbers, number)
        at = first = part(at, _ADOPTED + (table[row, r.ADOPTED] == 1))
        for column in range(inputs):
            if faults[row, column]:
                lines[at] = _COMMA
                at = part(at + (at > first), first_name + column)
                at = part(at, _FAULT + faults[row, column])
        at = first = part(at, _CONTRIBUTORS)
        for rank in range(r.TOP):
            index = int(table[row, r.FIRST_INDEX + rank])
            if index >= 0:
                lines[at] = _COMMA
                at = part(at + (at > first), first_name + inputs + index)
                for key in range(_SHARE, _EXPECTED + 1):
                    at, number = _put_value(lines, part(at, key), numbers, number)
                lines[at] = _BRACE
                at += 1
        at = part(at, _END)
    return at
