"""Messages, decoded to records: many messages to few batches."""

import math
from collections.abc import Mapping
from datetime import tzinfo
from functools import lru_cache
from itertools import compress
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamsfa_connectors.fields import unwanted
from streamsfa_connectors.options import MessageOptions
from streamsfa_connectors.payloads import influx
from streamsfa_connectors.payloads.batches import Batches
from streamsfa_connectors.payloads.habits import MAX_HABITS, Habits
from streamsfa_connectors.payloads.keys import MAX_REMEMBERED, TOO_WIDE, keys_of
from streamsfa_connectors.payloads.parsing import excerpt, parse
from streamsfa_connectors.payloads.rows import Row, count_back, merge, pop_repeated_times
from streamsfa_connectors.payloads.senders import Senders, names_channel
from streamsfa_connectors.payloads.shapes import EARLIEST_DATE, ENVELOPE, MARK, Walk
from streamsfa_connectors.records import MAX_CHANNELS, Delivery, Reject, Waveform
from streamsfa_connectors.times.dates import STEP_BACK
from streamsfa_connectors.times.values import EPOCH_RANGE, parse_time, zone

MAX_MESSAGE_BYTES = 4 * 1024 * 1024  # five seconds of three axes at 25.6 kHz
MAX_IGNORED = 1_000  # fields that are reported; past it, names are being made up as they go
MAX_SERIES = 8_192  # of line protocol, whose names need no second look
# Of the two instants that a local time can mean when clocks go back, the earlier one is taken
# unless it lies further than this before the message's arrival.
HALF_HOUR = 1_800.0

_HABITS = "habits"


class _Plan(NamedTuple):
    """How to read numbers under known keys, with no walk."""

    channels: tuple[str, ...]
    time_index: int | None = None
    time_is_sure: bool = True  # else it is a channel, unless it holds a date
    devices: tuple[str, ...] = ()  # the channels that number the sender
    asset: str = ""
    texts: dict[str, str] | None = None


class Decoder:
    """Decodes messages one by one, and hands them over together. No input makes it raise.

    A message is JSON, Influx line protocol or a bare value.

    Parameters
    ----------
    time
        The field that holds the time, as a dotted path. None finds it, and False uses none.
    asset_field
        The field that names the asset, as a dotted path.
    timezone
        The zone of times that state none.
    channel_field
        The field that names the sensor of a message's values.
    time_format, date_order
        How times are written, where they do not show it.
    include
        If any are given, the only fields to keep.
    exclude
        Fields to leave out.
    continuous
        Whether each waveform carries on from the last, or else is a snapshot.
    good_code
        Says that [time, value, code] ends in a quality code, and which one is good.

    Examples
    --------
    >>> decoder = Decoder()
    >>> decoder.add(b'{"time": 1790000000, "motor": {"amps": "4.2"}, "mode": "auto"}', "-", "pump")
    >>> decoder.add(b"motor amps=4.4 1790000001000000000", "-", "pump")
    >>> delivery = decoder.take()
    >>> delivery.records[0].channels, delivery.records[0].values.tolist(), delivery.ignored
    (('motor.amps',), [[4.2], [4.4]], {'mode': 'text'})
    """

    def __init__(
        self,
        time: str | Literal[False] | None = None,
        asset_field: str | None = None,
        timezone: str | None = None,
        **options: Any,
    ) -> None:
        self.habits = Habits()
        self._options = MessageOptions(
            time=time, asset_field=asset_field, timezone=timezone, **options
        )
        self._zone = zone(self._options.timezone)
        self._batches, self._delivery, self._senders = Batches(), Delivery(), Senders()
        self._reported: set[str] = set()
        self._unwanted = lru_cache(MAX_REMEMBERED)(self._find_unwanted)
        self._flat_plan = lru_cache(MAX_REMEMBERED)(self._find_flat_plan)
        self._line_plan = lru_cache(MAX_SERIES)(self._find_line_plan)
        self._after = -math.inf  # places a local time in the hour that autumn repeats

    @classmethod
    def from_options(cls, options: MessageOptions) -> Self:
        return cls(**{name: getattr(options, name) for name in MessageOptions.model_fields})

    def restore(self, positions: Mapping[str, str]) -> None:
        """Take up what earlier deliveries gave to be stored."""
        if _HABITS in positions:
            self.habits = Habits.model_validate_json(positions[_HABITS])
        else:
            self.habits = Habits(names_by_id=not positions, changed=True)

    def add(
        self,
        payload: bytes,
        origin: str,
        asset: str,
        channel: str = "",
        arrival: float | None = None,
        backlog: bool = False,
    ) -> None:
        """Decode one message, or reject all of it. In line protocol, each line is one.

        `channel` names a bare value, and `arrival` dates a message that has no date.
        """
        if arrival is not None:
            self._after = arrival - HALF_HOUR
        try:
            if len(payload) > MAX_MESSAGE_BYTES:
                raise ValueError(f"the message is over {MAX_MESSAGE_BYTES >> 20} MiB: send less")
            if payload[:1] != b"{" and influx.STARTS_LIKE_A_POINT.match(payload):
                for line in payload.splitlines():
                    self._add_line(line, origin, asset, channel, arrival, backlog)
                return
            document = parse(payload)
            may_be_flat = type(document) is dict and not channel
            if not (may_be_flat and self._add_flat(document, asset, arrival, backlog)):
                self._add_document(document, asset, channel, arrival, backlog)
        except (ValueError, OverflowError) as error:
            self.reject(origin, str(error), payload)

    def add_reading(
        self,
        origin: str,
        asset: str,
        values: dict[str, float],
        time: float | None = None,
        arrival: float | None = None,
        backlog: bool = False,
        units: Mapping[str, str] | None = None,
        waves: dict[str, NDArray[np.float64]] | None = None,
    ) -> None:
        """Add a reading that the caller has decoded. NaN is a value that is known to be missing."""
        waves = waves or {}
        remember = len(values) + len(waves) <= MAX_CHANNELS
        if left_out := (self._unwanted if remember else self._find_unwanted)(*values, *waves):
            self._report(left_out)
            values = {name: value for name, value in values.items() if name not in left_out}
            waves = {name: items for name, items in waves.items() if name not in left_out}
        timing = self._timing(asset, time, arrival, backlog)
        if len(values) + len(waves) > MAX_CHANNELS:
            self.reject(origin, TOO_WIDE, b"")
        elif waves:
            self._add_row(Row(asset, time, values, waves, dict(units or {})), *timing)
        elif values:
            self._batches.add_row(asset, tuple(values), list(values.values()), *timing, units)

    def reject(self, origin: str, reason: str, payload: bytes) -> None:
        """Report a message that cannot be used. What looks like a password in it is not kept."""
        self._delivery.rejects.append(Reject(origin, reason, excerpt(payload)))

    def take(self, interleave: bool = False) -> Delivery:
        """Return all that was decoded since the last call. See `Delivery.interleaved`."""
        delivery, self._delivery = self._delivery, Delivery()
        delivery.interleaved = self._batches.take_interleaved() if interleave else []
        delivery.records = self._batches.take()
        if self.habits.changed:
            self.habits.changed = False
            delivery.positions[_HABITS] = self.habits.model_dump_json()
        return delivery

    def _seconds(self, value: Any, local: tzinfo | None = None) -> float:
        order, format = self._options.date_order, self._options.time_format
        return parse_time(value, local or self._zone, self._after, order, format)

    def _timing(
        self, asset: str, time: float | None, arrival: float | None, backlog: bool
    ) -> tuple[float | None, bool, bool]:
        """Return a row's time, whether that is its arrival, and whether it is late for that."""
        if time is not None and self._is_date(asset, time):
            self._after = time - STEP_BACK + 1
        elif time is None or arrival is not None:
            return arrival, arrival is not None, backlog
        return time, False, False

    def _is_date(self, asset: str, time: float) -> bool:
        """Whether a time is real, and not from a clock that starts at each boot."""
        if time >= EPOCH_RANGE[0] and asset not in self.habits.counts:
            return True
        return self._options.time_format is not None or not self.habits.is_count(asset, time)

    def _add_flat(self, document: Any, asset: str, arrival: float | None, backlog: bool) -> bool:
        """Add the usual message, a time and numbers, without a walk. Return False for any other."""
        if not (plan := self._flat_plan(*document)):
            return False
        channels, index, values, time = plan.channels, plan.time_index, [*document.values()], None
        try:
            if index is not None:
                time = self._seconds(values[index])
                if plan.time_is_sure or time >= EARLIEST_DATE:
                    del values[index]
                else:
                    channels, time = tuple(document), None
            sum(values, 0.0)
        except (TypeError, ValueError):
            return False
        if plan.devices:
            texts = {key: str(document[key]) for key in plan.devices if type(document[key]) is int}
            asset, channels = self._by_sender(asset, channels, texts, time)
        self._batches.add_row(asset, channels, values, *self._timing(asset, time, arrival, backlog))
        return True

    def _find_flat_plan(self, *names: str) -> _Plan | None:
        keys, options = keys_of(*names), self._options
        if options.asset_field or options.channel_field or keys.depend_on_values:
            return None
        times = {*keys.times, *keys.dates, *(name for name in names if name == options.time)}
        channels = tuple(name for name in names if name not in times)
        if not channels or "" in channels or self._find_unwanted(*channels) or len(times) > 1:
            return None
        if not times:
            return _Plan(channels, devices=keys.devices)
        (time,) = times
        sure = time in (*keys.times, options.time)
        usable = options.time in (None, time) and (sure or not self._find_unwanted(time))
        return _Plan(channels, names.index(time), sure, keys.devices) if usable else None

    def _add_line(
        self,
        line: bytes,
        origin: str,
        asset: str,
        channel: str,
        arrival: float | None,
        backlog: bool,
    ) -> None:
        line = line.strip()
        if line[:1] in b"#":  # or empty
            return
        try:
            found = influx.split_numbers(line)
            if found and (plan := self._line_plan(channel, *found[0])):
                time = None if found[2] is None else self._seconds(found[2])
                asset, channels = plan.asset or asset, plan.channels
                if plan.texts:
                    asset, channels = self._by_sender(asset, channels, plan.texts, time)
                timing = self._timing(asset, time, arrival, backlog)
                self._batches.add_row(asset, channels, found[1], *timing)
            else:
                self._add_document(influx.point(line), asset, channel, arrival, backlog)
        except (ValueError, OverflowError) as error:
            self.reject(origin, str(error), line)

    def _find_line_plan(self, channel: str, *names: bytes) -> _Plan | None:
        """Walk a line of these names once, to learn whether its numbers can go in as they are."""
        *fields, head = names
        trial = b"%s %s" % (head, b",".join(b"%s=%d" % (key, n) for n, key in enumerate(fields)))
        point = influx.point(trial)
        keys = keys_of(*point["fields"])
        special = keys.depend_on_values or keys.times or keys.dates or keys.devices
        if special or self._options.time is not None:
            return None
        row = Walk(self._options, self._seconds, self.habits).read(point, "", channel)[0]
        channels = tuple(row.values)
        unchanged = list(row.values.values()) == list(range(len(fields)))
        usable = unchanged and not self._find_unwanted(*channels)
        return _Plan(channels, asset=row.asset, texts=row.texts) if usable else None

    def _add_document(
        self, document: Any, asset: str, channel: str, arrival: float | None, backlog: bool
    ) -> None:
        walk = Walk(self._options, self._seconds, self.habits)
        rows = walk.read(document, asset, channel)
        by_arrival = False
        if len(rows) > 1:
            walk.ignored |= dict.fromkeys(pop_repeated_times(rows), "a time")
            by_arrival = self._date_counts(rows, arrival)
            rows = merge(rows)
        if not any(row.values or row.waves for row in rows):
            self._refuse_if_unexpected(walk.ignored)
        for row in rows:
            if len(row.values) + len(row.waves) > MAX_CHANNELS:
                raise ValueError(TOO_WIDE)
            for name, why in self._unwanted(*row.values, *row.waves).items():
                walk.ignored[name] = why
                row.values.pop(name, None)
                row.waves.pop(name, None)
        self._report(walk.ignored)
        for row in rows:
            if by_arrival:
                self._add_row(row, row.time, True, backlog)
            else:
                self._add_row(row, *self._timing(row.asset, row.time, arrival, backlog))

    def _date_counts(self, rows: list[Row], arrival: float | None) -> bool:
        """Date rows whose times count from a boot. Return whether that took the arrival time."""
        timed = [(row, row.time) for row in rows if row.time is not None]
        dated = [self._is_date(row.asset, time) for row, time in timed]
        counted = [pair for pair, is_date in zip(timed, dated, strict=True) if not is_date]
        own_date = max((time for _, time in compress(timed, dated)), default=None)
        date = arrival if own_date is None else own_date
        if not counted or date is None:
            return False
        for (row, _), time in zip(counted, count_back([t for _, t in counted], date), strict=True):
            row.time = time
        return own_date is None

    def _refuse_if_unexpected(self, ignored: dict[str, str]) -> None:
        if ENVELOPE in ignored.values():
            raise ValueError("no decoded payload: give the device a decoder at its network server")
        texts = [name for name, why in ignored.items() if why != MARK]
        marked = len(texts) < len(ignored)
        if not marked and len(texts) > len(self._find_unwanted(*texts)):
            names = ", ".join(map(repr, texts[:3]))
            raise ValueError(f"no numbers, only text in {names}; `exclude` it if that is expected")

    def _find_unwanted(self, *names: str) -> dict[str, str]:
        include, exclude = frozenset(self._options.include), frozenset(self._options.exclude)
        return {name: why for name in names if (why := unwanted(name, include, exclude))}

    def _report(self, ignored: Mapping[str, str]) -> None:
        for name, why in ignored.items():
            if name not in self._reported and len(self._reported) < MAX_IGNORED:
                self._reported.add(name)
                self._delivery.ignored[name] = why

    def _by_sender(
        self, asset: str, channels: tuple[str, ...], texts: dict[str, str], time: float | None
    ) -> tuple[str, tuple[str, ...]]:
        """Return a row's asset and channels. Those of a second sender get its name too."""
        senders = self.habits.senders
        if asset not in senders:
            found = self._senders.splitting(asset, channels, texts, time)
            if not found or found[0] in self._options.exclude or len(senders) >= MAX_HABITS:
                return asset, channels
            senders[asset], self.habits.changed = found, True
            option = "channel_field" if names_channel(found[0], len(channels)) else "asset_field"
            self._delivery.ignored[found[0]] = (
                f"text that tells senders apart, so all but the first are now named after it; "
                f"set `{option}` to it, or `exclude` it"
            )
        field, first = senders[asset]
        if (sender := texts.get(field, first)) == first or field in self._options.exclude:
            return asset, channels
        if names_channel(field, len(channels)):
            return asset, (f"{sender}.{channels[0]}",)
        return f"{asset}/{sender}", channels

    def _add_row(self, row: Row, time: float | None, arrival: bool, backlog: bool) -> None:
        asset, channels = row.asset, tuple(row.values)
        if row.texts and (channels or row.waves):
            asset, named = self._by_sender(asset, channels or tuple(row.waves), row.texts, row.time)
            if row.units and channels:
                pairs = zip(channels, named, strict=True)
                row.units |= {new: row.units.pop(old) for old, new in pairs if old in row.units}
            channels = named if channels else ()
        if channels:
            values = list(row.values.values())
            self._batches.add_row(asset, channels, values, time, arrival, backlog, row.units)
        by_length: dict[int, list[str]] = {}
        for name, samples in row.waves.items():
            by_length.setdefault(len(samples), []).append(name)
        for names in by_length.values():
            table = np.column_stack([row.waves[name] for name in names])
            wave = Waveform(asset, tuple(names), table, row.sample_rate, time)
            wave.continuous, wave.arrival, wave.backlog = self._options.continuous, arrival, backlog
            wave.units = row.units or None
            self._batches.add_waveform(wave)
