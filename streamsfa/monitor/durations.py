"""Durations as people write them."""

import re
from datetime import timedelta

_UNIT_SECONDS = {
    name: length
    for length, names in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86_400: "d day days",
        604_800: "w week weeks",
    }.items()
    for name in names.split()
}
_PART = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*")


def seconds(duration: str | timedelta) -> float:
    """Return the length of a positive duration.

    >>> seconds("7d"), seconds("1h 30min")
    (604800.0, 5400.0)
    """
    if isinstance(duration, timedelta):
        total = duration.total_seconds()
    else:
        parts = _PART.findall(duration.lower())
        if _PART.sub("", duration.lower()) or any(unit not in _UNIT_SECONDS for _, unit in parts):
            parts = []
        total = float(sum(float(count) * _UNIT_SECONDS[unit] for count, unit in parts))
    if total <= 0:
        raise ValueError(f'{duration!r} is not a duration; write one such as "90s", "12h" or "7d"')
    return total
