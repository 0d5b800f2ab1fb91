"""One device, or a node's own metrics: what its birth declared, and its latest values."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any, Self

from streamsfa_connectors.mqtt.sparkplug.payload import (
    NOT_READ,
    TEMPLATE,
    UNKNOWN,
    Proto,
    properties,
    session_of,
    value_of,
)
from streamsfa_connectors.payloads.keys import MAX_NAME_LENGTH, check_length
from streamsfa_connectors.payloads.shapes import WAVEFORM_LENGTH

MAX_METRICS = 50_000  # of one device; a gateway has a few thousand at most
# The protocol's own metrics, and those that describe a gateway and not a machine.
_OWN_NAMES = ("bdSeq", "Node Control/", "Device Control/", "Node Info/", "Properties/")
HOUSEKEEPING = -1  # stands for the type of such a metric
WHOLE_MESSAGES = 16  # in a row, after which a device is taken to send every value each time
_STORED = "asset", "types", "aliases", "units", "dead", "session"

MetricValue = tuple[int, str, Any]  # a time in ms, a metric's name, and a number or an array
TimedValues = tuple[int, dict[str, float], dict[str, Any] | None]  # the last holds waveforms


@dataclass(slots=True)
class Contents:
    """What one message holds."""

    live: list[MetricValue] = field(default_factory=list)
    historical: list[MetricValue] = field(default_factory=list)
    waves: list[MetricValue] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # metrics that only a birth could explain
    ignored: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Device:
    path: str  # GROUP/NODE/DEVICE, in which a node's own device has no name
    asset: str = ""
    types: dict[str, int] = field(default_factory=dict)
    aliases: dict[int, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    dead: bool = False
    session: int | None = None  # a node's bdSeq, which pairs its death with its birth
    # A message holds only what changed, so the other metrics keep these values.
    values: dict[str, float] = field(default_factory=dict)
    past_values: dict[str, float] = field(default_factory=dict)  # the same for historical rows
    # Metrics that changed since a gap, so that their late values are stale.
    overtaken: set[str] = field(default_factory=set)
    whole: int = 0  # how many of the latest messages held every value
    doubted: bool = True  # messages were missed since its birth, and a new birth may be among them
    heard_at: float = 0.0

    @property
    def gives_rows(self) -> bool:
        """Whether it is an asset. A node often has no metric but the protocol's own."""
        return bool(self.asset and {*self.types.values()} - {*NOT_READ, TEMPLATE, HOUSEKEEPING})

    def dump(self) -> str:
        return json.dumps({name: getattr(self, name) for name in _STORED})

    @classmethod
    def load(cls, path: str, text: str, values: str) -> Self:
        device = cls(path, **json.loads(text), values=json.loads(values))
        device.aliases = {int(alias): name for alias, name in device.aliases.items()}
        return device

    def declare(self, birth: Proto) -> None:
        """Take a birth's metrics in place of the last one's."""
        self.types, self.aliases, self.units = {}, {}, {}
        self.session, self.doubted = session_of(birth), False
        self._declare(birth.metrics, "")

    def read(self, payload: Proto, is_birth: bool) -> Contents:
        found = Contents()
        self._read(payload.metrics, payload.timestamp, found, "", False)
        if is_birth:  # whose metrics carry the times at which they last changed
            now = payload.timestamp or max((time for time, *_ in found.live), default=0)
            found.live = [(now, name, value) for _, name, value in found.live]
            found.waves = [(now, name, value) for _, name, value in found.waves]
            self.past_values, self.values = self.values, {}
        else:
            found.ignored.clear()  # the birth has said so
        return found

    def rows(self, found: Contents, in_order: bool, after_gap: bool) -> Iterator[TimedValues]:
        """Yield a message's rows. The values of each are good only until the next."""
        if found.historical:
            self.past_values = self.values | self.past_values
        for time, changed in changes(found.historical):
            self.past_values.update(changed)
            yield time, self.past_values, None
        for time, changed in changes(found.live):
            yield time, self.merge(changed, in_order, after_gap), None
        yield from ((time, {}, waves) for time, waves in changes(found.waves))

    def merge(self, changed: dict[str, float], in_order: bool, after_gap: bool) -> dict[str, float]:
        """Take up values that have changed, and return them with all the others."""
        if not in_order:
            self.whole = 0
            self.values.update({name: changed[name] for name in changed.keys() - self.overtaken})
            return self.values | changed
        if after_gap:
            self.overtaken.update(changed)
        self.values.update(changed)
        self.whole = self.whole + 1 if len(changed) == len(self.values) else 0
        return self.values

    def _declare(self, metrics: Iterable[Proto], prefix: str) -> None:
        for metric in metrics:
            name = prefix + metric.name.decode(errors="replace")
            self._add(name, metric.datatype)
            if metric.HasField("alias"):
                self.aliases[metric.alias] = name
            if (unit := properties(metric).get(b"engUnit")) and unit.string_value:
                self.units[name] = unit.string_value[:MAX_NAME_LENGTH].decode(errors="replace")
            if not metric.template_value.is_definition:
                self._declare(metric.template_value.metrics, f"{name}/")

    def _add(self, name: str, datatype: int) -> None:
        check_length(name)
        if len(self.types) >= MAX_METRICS:
            raise ValueError(f"one device has over {MAX_METRICS:,} metrics")
        self.types[name] = HOUSEKEEPING if name.startswith(_OWN_NAMES) else datatype

    def _read(
        self, metrics: Iterable[Proto], time: int, found: Contents, prefix: str, past: bool
    ) -> None:
        """Add the metrics' values to `found`. Those of a template take its name, time and age."""
        for metric in metrics:
            if metric.name:
                name = prefix + metric.name.decode(errors="replace")
                if name not in self.types:
                    self._add(name, metric.datatype)
            elif not (name := self.aliases.get(metric.alias, "")):
                found.unknown.append(f"alias {metric.alias}")
                continue
            if self.types[name] == HOUSEKEEPING:
                continue
            kind, datatype = metric.WhichOneof("value"), metric.datatype or self.types[name]
            stamp, historical = metric.timestamp or time, past or metric.is_historical
            if kind == "template_value":
                if not metric.template_value.is_definition:
                    self._read(metric.template_value.metrics, stamp, found, f"{name}/", historical)
            elif datatype == UNKNOWN and kind in ("int_value", "long_value", "bytes_value"):
                found.unknown.append(repr(name))  # with no type, its sign and meaning are unknown
            elif (value := value_of(metric, kind, datatype)) is not None:
                samples = found.historical if historical else found.live
                if isinstance(value, float):
                    samples.append((stamp, name, value))
                elif len(value) >= WAVEFORM_LENGTH:
                    found.waves.append((stamp, name, value))
                else:  # such as three phases
                    samples += [(stamp, f"{name}.{n}", x) for n, x in enumerate(value.tolist())]
            elif datatype in NOT_READ:
                found.ignored[name] = NOT_READ[datatype]


def changes(samples: list[MetricValue]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Part samples into rows, each with its latest time. A row ends where a metric comes again.

    >>> list(changes([(1, "a", 5), (2, "b", 6), (9, "c", 7), (9, "a", 8)]))
    [(2, {'a': 5, 'b': 6}), (9, {'c': 7, 'a': 8})]
    """
    row = {name: value for _, name, value in samples}
    if len(row) == len(samples):
        if row:
            yield max(map(itemgetter(0), samples)), row
        return
    row, last = {}, 0
    for time, together in groupby(sorted(samples, key=itemgetter(0)), itemgetter(0)):
        group = list(together)
        if any(name in row for _, name, _ in group):
            yield last, row
            row = {}
        for _, name, value in group:
            if name in row:  # twice at one time
                yield time, row
                row = {}
            row[name] = value
        last = time
    yield last, row
