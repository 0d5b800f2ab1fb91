"""Finding the times, channels and waveforms in a parsed JSON document, whatever its shape."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from pydantic_core import from_json

from streamsfa_connectors.numerals import MAX_QUANTITY_LENGTH, is_unit, number_and_unit
from streamsfa_connectors.options import MessageOptions
from streamsfa_connectors.payloads import dialects
from streamsfa_connectors.payloads.dialects import Node
from streamsfa_connectors.payloads.habits import Habits
from streamsfa_connectors.payloads.keys import (
    LIST_KEYS,
    MAX_NAME_LENGTH,
    RATE_KEYS,
    VALUE_KEYS,
    Keys,
    check_length,
    keys_of,
)
from streamsfa_connectors.payloads.rows import Row
from streamsfa_connectors.quality import OPC_GOOD
from streamsfa_connectors.times.dates import DAY

MAX_DEPTH = 16  # devices nest five or six levels at most
MAX_FIELDS = 200_000  # in one message, outside waveforms: hours of readings at one a second
WAVEFORM_LENGTH = 64  # shorter lists with no sample rate are channels, such as three phases
MAX_TIMED_LENGTH = 16  # of a list that starts with its time
EARLIEST_DATE = 946_684_800.0  # 2000; a nested "time" below it is a duration, not a date
PREDIX_GOOD = 3  # of the quality codes 0 to 3, which end each of its `datapoints`

ENVELOPE, MARK = "part of the envelope", "a quality mark"

_NUMBERS = frozenset({float, int, bool})


@dataclass(slots=True)
class Walk:
    """One pass over one document, which it takes apart. Bad input raises ValueError."""

    options: MessageOptions
    seconds: Callable[..., float]  # of a time, in the zone `local` if that is given
    habits: Habits
    rows: list[Row] = field(default_factory=list)
    ignored: dict[str, str] = field(default_factory=dict)
    _fields: int = 0
    _contents: tuple[str, ...] = ()  # the paths of what a network's wrapping holds
    # These hold for all that is within the object being read.
    _bad: bool = False
    _unit: str = ""

    def read(self, document: Any, asset: str, channel: str) -> list[Row]:
        """Return the document's rows. `channel` names a bare value, and prefixes other names."""
        root = self._new_row(asset, None)
        if type(document) is dict:
            self._object(channel, document, root, 1, whole=True)
        elif type(document) is list and _holds_only(document, {dict}):
            for item in dialects.resolve_senml(document):
                self._object(channel, item, self._new_row(asset, None), 2, whole=True)
        else:
            self._value(channel or "value", document, root, 0)
        for row in self.rows if self._contents else ():
            for name in [name for name in row.values if not name.startswith(self._contents)]:
                del row.values[name]
                self.ignored[name] = ENVELOPE
        for row in self.rows[1:] if root.texts else ():
            row.texts = root.texts | row.texts
        return self.rows

    def _new_row(self, asset: str, time: float | None) -> Row:
        self._count_field()
        self.rows.append(row := Row(asset, time))
        return row

    def _count_field(self, count: int = 1) -> None:
        self._fields += count
        if self._fields > MAX_FIELDS:
            raise ValueError(f"more than {MAX_FIELDS:,} fields in one message: send fewer at once")

    def _value(self, name: str, value: Any, row: Row, depth: int) -> None:
        if len(name) > MAX_NAME_LENGTH:
            check_length(name)
        if type(value) is str:
            value = _unquoted(value)
        kind, unit = type(value), self._unit
        if kind is dict or kind is list:
            if depth >= MAX_DEPTH:
                raise ValueError(f"nested more than {MAX_DEPTH} levels deep: send a flatter form")
            (self._object if kind is dict else self._list)(name, value, row, depth + 1)
            return
        if kind is str:
            text, (value, stated) = value, number_and_unit(value)
            if value is None:
                self.ignored[name], row.texts[name] = "text", text[:MAX_NAME_LENGTH]
            unit = stated or unit
        if value is None:
            return
        if name in row.values:
            raise ValueError(f"two fields are both named {name!r}: rename one")
        row.values[name] = math.nan if self._bad else float(value)
        if unit:
            scale, row.units[name] = self.habits.rescale(row.asset, name, unit)
            row.values[name] *= scale
            if len(row.values) == 1:  # nothing else may tell one sender's value from another's
                row.texts["unit" if name == "value" else f"{name}.unit"] = row.units[name]

    def _object(self, path: str, node: Node, row: Row, depth: int, whole: bool = False) -> None:
        """Read an object, which is a `whole` reading or else a part of one."""
        options, outer = self.options, (self._bad, self._unit, self.seconds)
        chosen, name = None, ""
        if whole:
            if options.asset_field:
                row.asset = _pop_name(node, options.asset_field) or row.asset
            if options.channel_field:
                name = _pop_name(node, options.channel_field)
            if options.time:
                chosen = _pop(node, options.time)
        if "e" in node:
            dialects.lower_senml_base(node)
        keys = keys_of(*node)
        if keys.name_list and self.habits.names_by_id:
            dialects.zip_names(node, keys.name_list)
        if keys.wrapping or (keys.radio and any(type(node[key]) is dict for key in keys.content)):
            self._unwrap(path, node, keys, row)
            keys = keys_of(*node)
        elif keys.radio_details and not options.include:
            self.ignored |= {_join(path, key): ENVELOPE for key in dialects.pop_radio(node, keys)}
            keys = keys_of(*node)
        elif keys.calendar and not options.include and dialects.join_calendar(node, keys):
            self.ignored |= {_join(path, key): "part of the time" for key in keys.calendar}
            keys = keys_of(*node)
        for key in keys.devices:
            if type(node[key]) in (int, str):
                row.texts[_join(path, key)] = str(node[key])[:MAX_NAME_LENGTH]
        for key in keys.zones:
            if local := dialects.pop_zone(node, key, options.timezone):
                self.ignored[_join(path, key)] = "part of the time"
                self.seconds = partial(self.seconds, local=local)
        time = self._pop_time(path, node, keys, row, whole) if keys.times or keys.dates else None
        if chosen is not None:
            time = chosen if type(chosen) is list else self.seconds(chosen)
        if isinstance(time, list):
            self._columns(_join(path, name), node, time, row, depth)
            return
        if whole and time is not None:
            row.time = time
        elif time is not None:
            row = self._new_row(row.asset, time)
        if keys.rate and any(type(value) is list for value in node.values()):
            self._pop_sample_rate(path, node, keys.rate, row)
        if type(node.get("fields")) is dict:
            path = self._point(_join(path, name), node, keys, row, depth)
        elif keys.value in node:
            path = self._described_value(path, name, node, keys, row, depth)
        else:
            path = _join(path, name)
            if keys.marks or keys.units:
                self._pop_descriptions(path, node, keys, None)
        self._count_field(len(node))
        plain, values = not (self._bad or self._unit), row.values
        for key, value in node.items():
            name = f"{path}.{key}" if path and key else path or key
            if (
                plain
                and type(value) is float
                and name not in values
                and len(name) <= MAX_NAME_LENGTH
            ):
                values[name] = value  # by far the commonest case, so it is spared a call
            else:
                self._value(name, value, row, depth)
        self._bad, self._unit, self.seconds = outer

    def _unwrap(self, path: str, node: Node, keys: Keys, row: Row) -> None:
        """Leave in a network's wrapping only the time, and what the device sent."""
        node |= {key: _unquoted(node[key]) for key in keys.content}
        content = next((key for key in keys.content if type(node[key]) is dict), None)
        if content and _join(path, content) not in self._contents[-1:]:
            self._contents = (*self._contents[-MAX_DEPTH:], _join(path, content))
        for key in [key for key in node if key not in (content, *keys.times, *keys.dates)]:
            self.ignored[_join(path, key)] = ENVELOPE
            value = node.pop(key)
            # The device's name may yet have to tell senders apart.
            inner = value.items() if type(value) is dict else [("", value)]
            self.rows[0].texts |= {_join(path, key, k): v for k, v in inner if type(v) is str}
            dated = row.time is not None or keys.times or keys.dates
            if not dated and type(value) is dict and self._is_date(value.get("time")):
                node["time"] = value["time"]

    def _pop_time(
        self, path: str, node: Node, keys: Keys, row: Row, whole: bool
    ) -> float | list[Any] | None:
        """Take out the object's times, and return the one that dates it."""
        if len(keys.times) + len(keys.dates) > 1:
            dialects.join_date_and_time(node, keys)
        wanted = self.options.time is None and (whole or row.time is None)
        time, error, counted = None, None, False
        for key in (*keys.times, *keys.dates):
            value, sure = node.get(key), key in keys.times
            if type(value) is list and wanted and (sure or self._is_date(next(iter(value), None))):
                return list(node.pop(key))
            if type(value) is dict:
                value = dialects.sum_of_parts(value)
            if value is None:
                continue
            try:
                found = self.seconds(value)
            except ValueError as unreadable:
                found, error = None, unreadable if sure else error
            dated = found is not None and found >= EARLIEST_DATE
            if not (dated or (whole and sure)):
                continue
            del node[key]
            # Of two times that are far apart, a date beats an uptime, and text beats a number.
            written, better = type(value) is str and ":" in value, False
            if dated and found is not None and time is not None and abs(found - time) > DAY:
                better = time < EARLIEST_DATE or (counted and written and sure)
            if wanted and found is not None and (time is None or better):
                time, counted = found, not written
            else:
                self.ignored[_join(path, key)] = "a time"
        if wanted and whole and time is None and error:
            raise ValueError(
                f"{error}; or set `time_format`, or `time` to another field or to false"
            )
        return time

    def _point(self, path: str, node: Node, keys: Keys, row: Row, depth: int) -> str:
        """Read Telegraf's name, tags and fields. Return the path that other keys go under."""
        tags = node.pop("tags") if type(node.get("tags")) is dict else {}
        # Tags tell series apart. The collector's host name seldom does, and a container's changes.
        if "host" in tags:
            row.texts["tags.host"] = str(tags.pop("host"))
        name = next((key for key in keys.names if type(node.get(key)) is str), None)
        path = _join(path, node.pop(name) if name else "", *(str(tags[t]) for t in sorted(tags)))
        self._value(path, node.pop("fields"), row, depth)
        return path

    def _described_value(
        self, path: str, name: str, node: Node, keys: Keys, row: Row, depth: int
    ) -> str:
        """Read an object with a value in it. Return the path that its other keys go under."""
        value_key = str(keys.value)
        if type(node.get("properties")) is dict:
            dialects.lift_properties(node)
            keys = keys_of(*node)
        if any(type(node.get(key)) is str for key in keys.names):
            for key in [key for key in keys.dates if node.get(key) == 0]:
                del node[key]  # a value that was never read has no time
        # Among other numbers, `v` may be a voltage, `q` a flow and `n` a speed.
        known = (value_key, *keys.ids, *keys.details, *(key for key, _ in keys.marks))
        alone = all(key in known or type(value) not in _NUMBERS for key, value in node.items())
        usual = value_key.lower() in VALUE_KEYS
        if not name and (name_key := self._name_key(path, node, keys, usual, alone)):
            name = str(node.pop(name_key))
        if keys.marks or keys.units:
            self._pop_descriptions(path, node, keys, value_key if alone else None)
        if name or (path and value_key.lower() == "value"):
            path = _join(path, name)
            self._value(path, node.pop(value_key), row, depth)
            for key in (*keys.details, *keys.ids) if alone else ():
                if type(node.get(key)) is not str:
                    node.pop(key, None)
            self._unit = ""
        return path

    def _name_key(self, path: str, node: Node, keys: Keys, usual: bool, alone: bool) -> str | None:
        """Return the key whose text or number says which sensor the object's value is from."""
        texts = keys.names if usual else ()
        listed = len(self.rows) > 1
        unnamed = listed or (not path and self.habits.names_by_id)  # else the path names it
        ids = keys.ids if unnamed and (alone or str(keys.value).lower() == "value") else ()
        found = [key for key in (*texts, *ids) if type(node.get(key)) is str and node[key]]
        if listed and alone and dialects.type_as_name(node):
            found.append("type")
        # A bare `id` that is a number counts messages, unless it is an item's of a list.
        numbered = (key for key in ids if key.lower() != "id" or listed)
        found += [key for key in numbered if type(node.get(key)) is int and key != "n"]
        return next((key for key in found if key not in self.options.exclude), None)

    def _pop_descriptions(self, path: str, node: Node, keys: Keys, value: str | None) -> None:
        """Take out quality marks and units. `value` is the object's only number, if so."""
        for key, about in keys.marks:
            known = key in self.habits.good_codes
            mark = dialects.quality_mark(key, node.get(key), bool(about or value), known)
            if mark is None or _join(path, key) in self.options.include:
                continue
            del node[key]
            self.ignored[_join(path, key)] = MARK
            if self.habits.is_bad(key, mark, node.get(about or value or "", 1)):
                if about:
                    node[about] = math.nan
                else:
                    self._bad = True
        for key, about in keys.units:
            if type(unit := node.get(key)) is not str or number_and_unit(unit)[0] is not None:
                continue
            if about and type(node.get(about)) in (int, float) and is_unit(unit):
                node[about] = f"{node[about]} {node.pop(key)}"
            elif not about and (value or any(type(item) is list for item in node.values())):
                self._unit = node.pop(key)[:MAX_QUANTITY_LENGTH]

    def _pop_sample_rate(self, path: str, node: Node, key: str, row: Row) -> None:
        given = node.pop(key)
        rate = given if type(given) in _NUMBERS else number_and_unit(str(given))[0]
        if rate is None or not 0 < rate < math.inf:
            raise ValueError(f"{key!r} must be a positive number")
        if key.lower() in RATE_KEYS:
            row.sample_rate = float(rate)
        elif rate < 1:
            row.sample_rate = 1 / rate
        else:
            self.ignored[_join(path, key)] = "not in seconds, so the config must give sample_rate"

    def _list(self, name: str, items: list[Any], row: Row, depth: int) -> None:
        if not items:
            return
        self._count_field(len(items) if len(items) < WAVEFORM_LENGTH else 1)
        path, _, key = name.rpartition(".")
        series = path if key.lower() in LIST_KEYS else name
        timed = [items] if self._is_timed(items) else items
        if _holds_only(items, {dict}) and all(
            map(self._stands_alone, dialects.resolve_senml(items))
        ):
            for item in items:
                self._object(series, item, self._new_row(row.asset, row.time), depth + 1, True)
        elif all(map(self._is_timed, timed)):
            good = self._good_code(name, timed)
            for item in timed:
                node = dialects.timed_list(item if self._is_date(item[0]) else item[::-1], good)
                its_row = self._new_row(row.asset, self.seconds(node.pop("time")))
                self._object(series or "value", node, its_row, depth + 1)
        elif len(items) < WAVEFORM_LENGTH and row.sample_rate is None:
            names = self.habits.names_by_id and dialects.pop_item_names(items, self.options.exclude)
            for part, item in zip(names or range(len(items)), items, strict=True):
                self._value(f"{name}.{part}", item, row, depth)
        elif _holds_only(items, {list}) and len(set(map(len, items))) == 1:
            # Of the two sides of a table of samples, the shorter counts the axes.
            axes = zip(*items, strict=True) if len(items) > len(items[0]) else items
            for index, axis in enumerate(axes):
                self._wave(f"{name}.{index}", axis, row)
        elif type(items[0]) in _NUMBERS or number_and_unit(str(items[0]))[0] is not None:
            self._wave(name, items, row)
        else:
            self.ignored[name] = "a long list that does not hold numbers"

    def _good_code(self, name: str, items: list[list[Any]]) -> float | None:
        """Return the code for good, if these are [time, value, quality]."""
        if self.options.good_code is not None:
            return self.options.good_code
        if self.habits.ends_in_quality(name, items):
            return OPC_GOOD
        if all(len(item) == 3 and isinstance(item[2], int) and 0 <= item[2] <= 3 for item in items):
            if name.rpartition(".")[2] == "datapoints" and self.habits.names_by_id:
                return PREDIX_GOOD
            self.ignored[f"{name}.quality"] = (
                f"the last number of [time, value, {items[0][2]}] may be one, but is read as a "
                "channel; if it is a quality code, set an MQTT source's `good_code` to the good one"
            )
        return None

    def _wave(self, name: str, items: Collection[Any], row: Row) -> None:
        self._count_field()
        try:
            samples = np.fromiter(items, np.float64, len(items))
        except (ValueError, TypeError):
            raise ValueError(f"the waveform {name!r} holds something other than numbers") from None
        if not self._bad:
            row.waves[name] = samples
        if self._unit:
            row.units[name] = self._unit

    def _columns(self, path: str, node: Node, times: list[Any], row: Row, depth: int) -> None:
        """Read a list of times, and the lists of the same length beside it."""
        timed = [self._new_row(row.asset, self.seconds(time)) for time in times]
        for key, column in node.items():
            name = _join(path, key)
            if type(column) is not list:
                self._value(name, column, row, depth)
            elif len(column) != len(times):
                raise ValueError(f"{name!r} has {len(column)} values for {len(times)} times")
            else:
                self._count_field(len(column))
                for value, its_row in zip(column, timed, strict=True):
                    self._value(name, value, its_row, depth + 1)

    def _is_date(self, value: Any) -> bool:
        try:
            return self.seconds(value) >= EARLIEST_DATE
        except ValueError:
            return False

    def _is_timed(self, item: Any) -> bool:
        """Whether this is [time, value, …], or [value, time] with the time written out."""
        if type(item) is not list or not 1 < len(item) <= MAX_TIMED_LENGTH:
            return False
        if self._is_date(item[0]):
            return type(item[0]) is str or not self._is_date(item[1])
        return len(item) == 2 and type(item[1]) is str and self._is_date(item[1])

    def _stands_alone(self, item: Node) -> bool:
        """Whether a list's item is a reading by itself, and not a part known by its position."""
        keys = keys_of(*item)
        if keys.times or keys.wrapping or "fields" in item:
            return True
        names = [item[key] for key in keys.names if type(item[key]) is str]
        if self.habits.names_by_id:
            names += [item[key] for key in keys.ids if type(item[key]) in (str, int)]
            names += ["type"] * dialects.type_as_name(item)
        named = keys.value is not None and bool(names)
        return named or any(self._is_date(item[key]) for key in keys.dates)


def _unquoted(value: Any) -> Any:
    """Parse an object that a gateway has passed on as text."""
    if type(value) is str and value[:1] == "{":
        with suppress(ValueError):
            return from_json(value)
    return value


def _holds_only(values: Collection[Any], kinds: set[type]) -> bool:
    return kinds.issuperset(map(type, values))


def _join(*parts: str) -> str:
    return ".".join(filter(None, parts))


def _pop(node: Node, path: str) -> Any:
    """Take out the field at a dotted path. Keys may hold dots of their own."""
    if path in node:
        return node.pop(path)
    for key, inner in node.items():
        if type(inner) is dict and path.startswith(f"{key}."):
            return _pop(inner, path[len(key) + 1 :])
    return None


def _pop_name(node: Node, path: str) -> str:
    """Take out the name at a dotted path, or in the tag that is so called."""
    name = _pop(node, path)
    name = _pop(node, f"tags.{path}") if name is None else name
    if name is not None and type(name) not in (str, int):
        raise ValueError(f"the field {path!r} is not a name")
    return "" if name is None else str(name)
