"""Which fields the model sees. A counter or a battery level would pass for the slowest feature."""

import functools
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from streamsfa.fleet.settings import AssetSettings

# docs/rows.md lists these too. Words that often name a real sensor, such as "count" (particles),
# "energy" (of a band) or "voltage", are absent: the monitor finds such counters from their values.
HOUSEKEEPING = {
    "the device's uptime": "uptime, up time, runtime, run time, boot count, restarts, millis",
    "the device's battery level": (
        "battery$, batt$, bat$, vbat, vbatt, battv, batt v, battery level, battery percent, "
        "battery percentage, battery pct, battery low, battery voltage$, batt volt$"
    ),
    "the radio link's quality": (
        "rssi, lqi, linkquality, link quality, snr, rsrp, rsrq, signal strength, wifi, link count"
    ),
    "the device's own state": (
        "heap, free mem, free memory, load avg, loadavg, firmware, fw version, last seen, "
        "sleep$, mqtt count"
    ),
    "a running total": (
        "total$, totals, totalizer, totaliser, counter, cumulative, odometer, total energy, "
        "energy total, energy today, energy yesterday, kwh, operating hours, run hours"
    ),
    "a message number or an identifier": (
        "seq$, seqno, seq no, sequence$, sequence number, fcnt, f cnt, id$, serial number"
    ),
}
_PATTERNS = {
    what: re.compile(rf"(?<!\S)(?:{names.replace(', ', '|')})(?!\S)")
    for what, names in HOUSEKEEPING.items()
}
_UNIT = re.compile(r"[(\[][^)\]]*[)\]]\s*$")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


def matches(field: str, patterns: Iterable[str]) -> bool:
    """Tell whether a field has one of these names, in which `*` stands for any text."""
    return any(field == pattern or fnmatchcase(field, pattern) for pattern in patterns)


def why_left_out(field: str, settings: AssetSettings) -> str | None:
    """Return the reason to keep a field from the model, if there is one.

    >>> why_left_out("Wifi.RSSI", AssetSettings())
    "by its name, the radio link's quality"
    >>> why_left_out("total_pressure", AssetSettings())
    """
    if matches(field, settings.exclude):
        return "excluded"
    if matches(field, settings.keep):
        return None
    return _housekeeping(field)


@functools.lru_cache(maxsize=4096)  # a fleet's assets mostly share their names
def _housekeeping(field: str) -> str | None:
    words = " ".join(_WORD.findall(_UNIT.sub("", field))).lower()
    for what, pattern in _PATTERNS.items():
        if pattern.search(words):
            return f"by its name, {what}"
    return None
