"""What the keys of one JSON object are for, as far as their names tell."""

import re
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from streamsfa_connectors.fields import SENSOR_KEYS, TIME_NAMES, UNIT_KEY, bare, names_a_device
from streamsfa_connectors.quality import marked
from streamsfa_connectors.records import MAX_CHANNELS
from streamsfa_connectors.times.names import may_date
from streamsfa_connectors.times.zones import zone_columns

MAX_NAME_LENGTH = 256  # of a channel, with the keys that lead to it
MAX_REMEMBERED = 512  # sets of keys; a fleet has a few kinds of message, each of a few objects
TOO_WIDE = f"more than {MAX_CHANNELS:,} channels in one reading"

# In lower case. Within a role, the first that is present wins.
VALUE_KEYS = ("value", "_value", "val", "v")
NAME_KEYS = ("channel", "tag", "metric", "variable", "_field", "name", "sensor", "key", "id")
RATE_KEYS = (
    *("sample_rate", "samplerate", "sampling_rate", "samplingrate"),
    *("sampling_frequency", "samplingfrequency", "fs"),
)
INTERVAL_KEYS = ("samplinginterval", "sampling_interval", "sampleinterval", "sample_interval")
_CALENDAR = (("year",), ("month",), ("day",), ("hour",), ("minute", "min"), ("second", "sec"))
# The key of a list of readings, which adds nothing to their names.
LIST_KEYS = frozenset(
    {"data", "items", "measurements", "metrics", "payload", "readings", "records", "values"}
)

# The rest are matched against a key's bare form.
_OTHER_VALUE = re.compile(
    r"(double|float|int|integer|long|bool|boolean|numeric|present|current)value"
    r"|vb|body|reading|measurement|(mess)?wert|valor|valeur"
)
# Says something about a value, and is no measurement.
_DETAIL = re.compile(
    r"(data|value)?type|is(null|historical|transient)|metadata|seq(uencenumber)?|.*picoseconds"
    r"|questionable|substituted|annotated"
)
# Only a network's wrapping has these keys: LoRaWAN servers', and that of OPC UA PubSub.
_WRAPPING = re.compile(
    r"decodedpayload|payloadfields|frmpayload|payloadraw|rxmetadata|[rt]xinfo|hotspots"
    r"|datasetwriterid"
)
_RADIO = re.compile(r"(dev)?eui|fcnt(up)?")  # these may also stand among the readings themselves
_RADIO_DETAIL = re.compile(r"freq(uency)?|dr|datarate|sf|toa|port|adr")
_CONTENT = ("decodedpayload", "payloadfields", "object", "objectjson", "decoded", "payload", "data")
_NAME_LIST = re.compile(r"(ds)?names|keys|columns|tags|labels|channels")


class Keys(NamedTuple):
    times: tuple[str, ...]  # these hold a time
    dates: tuple[str, ...]  # these do, if the value is a date
    value: str | None
    names: tuple[str, ...]  # of the value's sensor, if they hold text
    ids: tuple[str, ...]  # the same, where nothing else names it; they may hold a number too
    marks: tuple[tuple[str, str], ...]  # of quality: each key, and the one it is about, if any
    units: tuple[tuple[str, str], ...]  # likewise
    details: tuple[str, ...]
    devices: tuple[str, ...]  # a number under these may say which device sent the message
    calendar: tuple[str, ...]  # year, month and day, and then hour, minute and second if present
    zones: tuple[str, ...]  # these may give the zone of a time that states none
    rate: str | None
    wrapping: bool
    radio: bool  # it is wrapping too, if it has content
    radio_details: tuple[str, ...]  # of the transmission, among the readings
    content: tuple[str, ...]  # within wrapping
    name_list: str | None  # the names of the items in "values"

    @property
    def depend_on_values(self) -> bool:
        """Whether a number under one of these keys may be something other than a reading."""
        described = self.value is not None and bool(self.ids or self.details or self.units)
        of_time = self.calendar or self.zones
        return bool(described or self.marks or self.wrapping or self.radio_details or of_time)


@lru_cache(MAX_REMEMBERED)
def keys_of(*keys: str) -> Keys:
    # These raise, so that a vast set of keys is not remembered.
    if len(keys) > MAX_CHANNELS:
        raise ValueError(TOO_WIDE)
    for key in keys:
        check_length(key)
    lower = {key.lower(): key for key in keys}
    plain = {bare(key): key for key in keys if "." not in key}

    def ranked(names: tuple[str, ...], present: dict[str, str] = lower) -> tuple[str, ...]:
        return tuple(present[name] for name in names if name in present)

    def matching(pattern: re.Pattern[str]) -> tuple[str, ...]:
        return tuple(key for name, key in plain.items() if pattern.fullmatch(name))

    times = ranked(TIME_NAMES)
    dates = [key for key in keys if key not in times and may_date(key)]
    value = next(iter(ranked(VALUE_KEYS) + matching(_OTHER_VALUE)), None)
    ids = [key for pattern in SENSOR_KEYS for key in matching(pattern)] + [*ranked(("id",))]
    parts = (next(iter(ranked(names)), "") for names in _CALENDAR)
    calendar = tuple(takewhile(bool, parts))
    owners = {f"{name}unit{end}": key for name, key in plain.items() for end in ("", "s")}
    units = [(key, owners[name]) for name, key in plain.items() if name in owners]
    numbering = ("unit",) if "iq" in plain else ("unit", "id")  # a drive's currents are id and iq
    return Keys(
        times=times,
        # The sensor's time comes before that of whatever passed the reading on.
        dates=tuple(sorted(dates, key=lambda key: bool(re.search("(?i)server|receiv", key)))),
        value=value,
        names=ranked(NAME_KEYS),
        ids=tuple(key for key in ids if key != value),
        marks=tuple((key, about) for key in keys if (about := marked(key, keys)) is not None),
        units=(*units, *((key, "") for key in matching(UNIT_KEY))),
        details=matching(_DETAIL),
        devices=tuple(key for key in keys if names_a_device(key, True) or bare(key) in numbering),
        calendar=calendar if len(calendar) >= 3 else (),
        zones=tuple(zone_columns(dict.fromkeys(keys, ("0",)))),  # by their names alone
        rate=next(iter(ranked(RATE_KEYS + INTERVAL_KEYS)), None),
        wrapping=bool(matching(_WRAPPING)),
        radio=bool(matching(_RADIO)),
        radio_details=matching(_RADIO_DETAIL) if matching(_RADIO) else (),
        name_list=next(iter(matching(_NAME_LIST)), None) if "values" in keys else None,
        content=ranked(_CONTENT, plain),
    )


def check_length(name: str) -> None:
    if len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"the name {name[:40]!r}… is over {MAX_NAME_LENGTH} characters long")
