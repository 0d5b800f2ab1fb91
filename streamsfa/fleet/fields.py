"""Which fields the model sees. A counter or a battery level would pass for the slowest feature."""

import functools
import math
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamsfa.core.jit import kernel
from streamsfa.fleet.settings import AssetSettings


class _Kind(NamedTuple):
    """Fields that are no sensor's. A real one may have such a name too, so the values must agree.

    A counter only rises. What a device says of itself only falls, or else moves in whole numbers or
    within a `span`.
    """

    what: str
    words: str  # in the name; $ marks those that must end it
    span: tuple[float, float] | None = None  # None for a counter


_KINDS = (
    _Kind(
        "the device's battery level",
        "battery level, battery percent, battery percentage, battery pct, battery low",
        (0, 100),
    ),
    _Kind(
        "the device's battery level",
        "battery$, batt$, bat$, vbat, vbatt, battv, batt v, battery voltage$, batt volt$",
        (0, 16),  # volts, up to those of a logger's 12 V battery on charge
    ),
    _Kind(
        "the radio link's quality",
        "rssi, lqi, linkquality, link quality, snr, rsrp, rsrq, signal strength, wifi, "
        "link count, spreading factor, airtime, fport, f port",
        (-150, 40),  # dBm or dB
    ),
    _Kind(
        "the device's own state",
        "heap$, heap free, heap size, free mem, free memory, loadavg, firmware, version$, "
        "update available, update progress, update remaining, network address, last seen, "
        "sleep$, mqtt count",
        (0, math.inf),  # no machine's sensor has these names
    ),
    _Kind(
        "the device's uptime", "uptime, up time, runtime, run time, boot count, restarts, millis"
    ),
    _Kind(
        "a running total",
        "total$, totals, totalizer, totaliser, counter, cumulative, odometer, total energy, "
        "energy total, energy today, energy yesterday, kwh, operating hours, run hours",
    ),
    _Kind(
        "a message number or an identifier",
        "seq$, seqno, seq no, sequence$, sequence number, fcnt, f cnt, id$, serial number",
    ),
)
# A sensor falls about as often as it rises. So a step that goes against a field's kind adds 1 to
# the evidence of a sensor, and a step the other way takes AGREEING away, which cancels a meter's
# rare corrections. Noise gives enough evidence in about eight rows.
AGREEING = 0.25
SENSOR_EVIDENCE = 3.0

_UNIT = re.compile(r"[(\[][^)\]]*[)\]]\s*$")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


def matches(field: str, patterns: Collection[str]) -> bool:
    """Tell whether a field has one of these names, in which `*` stands for any text."""
    return bool(patterns) and any(field == it or fnmatchcase(field, it) for it in patterns)


def why_left_out(field: str, settings: AssetSettings) -> str | None:
    """Return the reason to keep a field from the model, if there is one.

    >>> why_left_out("Wifi.RSSI", AssetSettings())
    "by its name and its values, the radio link's quality"
    >>> why_left_out("total_pressure", AssetSettings())
    """
    if matches(field, settings.exclude):
        return "excluded"
    kind = None if matches(field, settings.keep) else _named_as(field)
    return kind and f"by its name and its values, {kind.what}"


def is_suspect(field: str, settings: AssetSettings) -> bool:
    """Whether a field is left out only for as long as its values agree with its name."""
    return bool(_named_as(field)) and not matches(field, (*settings.exclude, *settings.keep))


def first_sensor_row(values: NDArray[np.float64], seen: list[float], field: str = "") -> int | None:
    """Return the row at which a suspect field's next values show that it is a sensor.

    `seen` starts empty. It is updated to hold the last value and the evidence so far. A field with
    no name is suspected of counting.

    >>> first_sensor_row(np.arange(1000.0) % 256, []), first_sensor_row(np.sin(np.arange(20.0)), [])
    (None, 11)
    >>> [first_sensor_row(volts + np.sin(np.arange(20.0)), [], "vbat") for volts in (4, 48)]
    [None, 7]
    """
    span = kind.span if (kind := _named_as(field)) else None
    last, evidence = seen or (math.nan, 0.0)
    low, high = span or (0.0, 0.0)
    row, last, evidence = _weigh(values.copy(), last, evidence, not span, float(low), float(high))
    seen[:] = last, evidence
    return row if row >= 0 else None


@kernel
def _weigh(
    values: NDArray[np.float64], last: float, evidence: float, counts: bool, low: float, high: float
) -> tuple[int, float, float]:
    """Return the row that gives enough evidence or -1, and the last value and evidence."""
    for row, value in enumerate(values):
        if not math.isfinite(value):
            continue
        if counts:  # and may start again
            against, agrees = value < last and not 0 <= value <= last / 2, value > last
        else:  # it is a level, which may drain
            usual = low <= value <= high or value == np.rint(value)
            against, agrees = value > last and not usual, value < last
        evidence = max(evidence + against - AGREEING * agrees, 0.0)
        last = value
        if evidence >= SENSOR_EVIDENCE:
            return row, last, evidence
    return -1, last, evidence


@functools.lru_cache(maxsize=4096)  # a fleet's assets mostly share their names
def _named_as(field: str) -> _Kind | None:
    # Tasmota's LoadAvg is its processor's, and a logger's Load_Avg is the machine's.
    name = _UNIT.sub("", field).replace("LoadAvg", "loadavg")
    words = " ".join(_WORD.findall(name)).lower()
    for kind in _KINDS:
        if re.search(rf"(?<!\S)(?:{kind.words.replace(', ', '|')})(?!\S)", words):
            return kind
    return None
