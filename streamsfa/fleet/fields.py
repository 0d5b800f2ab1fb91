"""Which fields the model sees. A counter or a battery level would pass for the slowest feature."""

import functools
import re
from collections.abc import Collection
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from streamsfa.fleet.settings import AssetSettings

# In these lists, $ marks a word that must end the name. docs/rows.md describes both.
# What a device says of itself. It moves as any sensor does, so only the name can tell.
HOUSEKEEPING = {
    "the device's battery level": (
        "battery$, batt$, bat$, vbat, vbatt, battv, batt v, battery level, battery percent, "
        "battery percentage, battery pct, battery low, battery voltage$, batt volt$"
    ),
    "the radio link's quality": (
        "rssi, lqi, linkquality, link quality, snr, rsrp, rsrq, signal strength, wifi, "
        "link count, spreading factor, airtime, fport, f port"
    ),
    "the device's own state": (
        "heap$, heap free, heap size, free mem, free memory, loadavg, firmware, version$, "
        "update available, update progress, update remaining, network address, last seen, "
        "sleep$, mqtt count"
    ),
}
# What counts or numbers. A real sensor may have such a name too, so its values must agree.
COUNTING = {
    "the device's uptime": "uptime, up time, runtime, run time, boot count, restarts, millis",
    "a running total": (
        "total$, totals, totalizer, totaliser, counter, cumulative, odometer, total energy, "
        "energy total, energy today, energy yesterday, kwh, operating hours, run hours"
    ),
    "a message number or an identifier": (
        "seq$, seqno, seq no, sequence$, sequence number, fcnt, f cnt, id$, serial number"
    ),
}
# A counter falls only when it restarts, while a sensor falls about as often as it rises. So a
# fall that is no restart adds 1 to the evidence of a sensor, and a rise takes RISE_WEIGHT away,
# which cancels a meter's rare corrections. Noise reaches SENSOR_EVIDENCE in about eight rows.
RISE_WEIGHT = 0.25
SENSOR_EVIDENCE = 3.0

_UNIT = re.compile(r"[(\[][^)\]]*[)\]]\s*$")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


def matches(field: str, patterns: Collection[str]) -> bool:
    """Tell whether a field has one of these names, in which `*` stands for any text."""
    return bool(patterns) and any(
        field == pattern or fnmatchcase(field, pattern) for pattern in patterns
    )


def why_left_out(field: str, settings: AssetSettings) -> str | None:
    """Return the reason to keep a field from the model, if there is one.

    >>> why_left_out("Wifi.RSSI", AssetSettings())
    "by its name, the radio link's quality"
    >>> why_left_out("total_pressure", AssetSettings())
    """
    if matches(field, settings.exclude):
        return "excluded"
    what = None if matches(field, settings.keep) else _named_as(field)
    return what and f"by its name{' and its values' * (what in COUNTING)}, {what}"


def is_suspect(field: str, settings: AssetSettings) -> bool:
    """Whether a field is left out only for as long as its values look like a counter's."""
    return _named_as(field) in COUNTING and not matches(field, (*settings.exclude, *settings.keep))


def first_sensor_row(values: NDArray[np.float64], seen: list[float]) -> int | None:
    """Return the row at which a suspect field's next values show that it is a sensor.

    `seen` starts empty. It is updated to hold the last value and the evidence so far.

    >>> first_sensor_row(np.arange(1000.0) % 256, []), first_sensor_row(np.sin(np.arange(20.0)), [])
    (None, 11)
    """
    rows = np.flatnonzero(np.isfinite(values))
    if not len(rows):
        return None
    present = values[rows]
    last, evidence = seen or (present[0], 0.0)
    before = np.concatenate([[last], present[:-1]])
    starts_again = (present >= 0) & (present <= before / 2)
    steps = 1.0 * ((present < before) & ~starts_again) - RISE_WEIGHT * (present > before)
    sums = evidence + np.cumsum(steps)
    sums -= np.minimum.accumulate(np.minimum(sums, 0))  # evidence never goes below zero
    seen[:] = float(present[-1]), float(sums[-1])
    shown = sums >= SENSOR_EVIDENCE
    return int(rows[shown.argmax()]) if shown.any() else None


@functools.lru_cache(maxsize=4096)  # a fleet's assets mostly share their names
def _named_as(field: str) -> str | None:
    # Tasmota's LoadAvg is its processor's, and a logger's Load_Avg is the machine's.
    name = _UNIT.sub("", field).replace("LoadAvg", "loadavg")
    words = " ".join(_WORD.findall(name)).lower()
    for what, names in (HOUSEKEEPING | COUNTING).items():
        if re.search(rf"(?<!\S)(?:{names.replace(', ', '|')})(?!\S)", words):
            return what
    return None
