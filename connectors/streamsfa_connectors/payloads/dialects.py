"""Rewriting the ways in which standards and devices say a thing as one plain way, in place."""

import re
from collections.abc import Collection
from datetime import timedelta, timezone, tzinfo
from typing import Any

from streamsfa_connectors import quality
from streamsfa_connectors.fields import LOOSE_NAMES
from streamsfa_connectors.payloads.keys import MAX_NAME_LENGTH, Keys, keys_of
from streamsfa_connectors.times.dates import is_date, is_duration
from streamsfa_connectors.times.names import named_ticks
from streamsfa_connectors.times.values import EPOCH_RANGE, zone
from streamsfa_connectors.times.zones import read_zone

Node = dict[str, Any]

LOWEST_RADIO_MHZ = 430  # a lower `frequency` is a reading, such as that of the mains

_SENML_BASE: Node = {"bn": "", "bt": 0, "bv": 0, "bu": None, "bver": None}
_STATUS_PARTS = {"symbol", "name", "code", "description"}
_DATA_TYPE = re.compile(
    r"u?int(eger)?\d*|(float|real)\d*|double|bool(ean)?|string|number|long", re.I
)


def resolve_senml(items: list[Node]) -> list[Node]:
    """Apply SenML's base name, time, unit and value (RFC 8428) to the records that follow them."""
    if not (items and _has_senml_base(items[0])):
        return items
    base = _SENML_BASE
    for item in items:
        base = base | {key: item.pop(key) for key in _SENML_BASE if key in item}
        if not item:
            continue
        try:
            item["n"] = base["bn"] + item.get("n", "") or None
            item["u"] = item.get("u", base["bu"])
            if base["bt"] or "t" in item:
                item["time"] = base["bt"] + item.pop("t", 0)
            if "v" in item:
                item["v"] += base["bv"]
        except TypeError:
            raise ValueError("a SenML name must be text, and a time or value a number") from None
    items[:] = filter(None, items)
    return items


def _has_senml_base(node: Node) -> bool:
    """Whether this has SenML's base name or time. A small `bt` may be a bearing's temperature."""
    time = node.get("bt")
    return type(node.get("bn")) is str or (isinstance(time, int | float) and time > EPOCH_RANGE[0])


def lower_senml_base(node: Node) -> None:
    """Move the base fields into the list of records. SenML's drafts had them beside it."""
    if type(node["e"]) is list and _has_senml_base(node):
        node["e"].insert(0, {key: node.pop(key) for key in _SENML_BASE if key in node})


def lift_properties(node: Node) -> None:
    """Move a value's quality and unit out of `properties`, where Sparkplug's JSON has them."""
    properties = node.pop("properties")
    keys = keys_of(*properties)
    for key, _ in (*keys.marks, *keys.units):
        inner = properties[key]
        node[key] = inner.get("value") if type(inner) is dict else inner


def zip_names(node: Node, names_key: str) -> None:
    """Make {"a": 1, "b": 2} of "names": ["a", "b"] and "values": [1, 2], or of each such row."""
    names, values = node[names_key], node["values"]
    lists = type(names) is list and type(values) is list and all(type(n) is str for n in names)
    if not lists or len(set(names)) < len(names):
        return
    if keys_of(*names).times and all(type(v) is list and len(v) == len(names) for v in values):
        node["values"] = [dict(zip(names, row, strict=True)) for row in values]
    elif len(names) == len(values):
        node["values"] = dict(zip(names, values, strict=True))
    else:
        return
    del node[names_key]


def timed_list(items: list[Any], good: float | None) -> Node:
    """Return [time, value, …] as an object. A last word such as "Good" is its quality.

    So is the number after a single value, if there is a `good` code.
    """
    time, *values = items
    if good is not None and len(values) == 2 and type(values[-1]) is not str:
        bad = isinstance(values[-1], int) and quality.is_bad("q", values[-1], good)
        values[-1] = "Bad" if bad else "Good"
    node = {"time": time}
    if len(values) > 1 and type(values[-1]) is str and quality.is_verdict(values[-1]):
        node["quality"] = values.pop()
    return node | (
        {"": values[0]} if len(values) == 1 else {str(n): v for n, v in enumerate(values, 1)}
    )


def pop_radio(node: Node, keys: Keys) -> list[str]:
    """Take out the numbers that describe a transmission, and return their keys."""
    found = [
        key
        for key in keys.radio_details
        if type(node[key]) in (int, float, bool)
        and (node[key] > LOWEST_RADIO_MHZ or not key.lower().startswith("freq"))
    ]
    for key in found:
        del node[key]
    return found


def join_date_and_time(node: Node, keys: Keys) -> None:
    texts = {key: node[key] for key in (*keys.times, *keys.dates) if type(node[key]) is str}
    time = next((key for key, text in texts.items() if is_duration(text)), None)
    dates = (key for key, text in texts.items() if ":" not in text and is_date(text))
    if time and (date := next(dates, None)):
        node[time] = f"{node.pop(date)} {node[time]}"


def pop_item_names(items: list[Any], exclude: Collection[str]) -> list[str] | None:
    """Take out the names of a list's objects, if each has a different one under the same key."""
    if any(type(item) is not dict for item in items):
        return None
    keys = keys_of(*items[0])
    for key in (*keys.names, *keys.ids, *(LOOSE_NAMES if len(items) > 1 else ())):
        names = {item[key] for item in items if type(item.get(key)) is str and item[key]}
        if len(names) == len(items) and key not in exclude:
            return [item.pop(key) for item in items]
    return None


def join_calendar(node: Node, keys: Keys) -> bool:
    """Make one time of year, month, day and so on. Return False if they are not whole numbers."""
    if any(type(node[key]) is not int for key in keys.calendar):
        return False
    year, *rest = [*map(node.pop, keys.calendar), 0, 0, 0][:6]
    if not (keys.times or keys.dates):
        node["time"] = "{}-{:02}-{:02} {:02}:{:02}:{:02}".format(year + 2000 * (year < 100), *rest)
    return True


def pop_zone(node: Node, key: str, given: str | None) -> tzinfo | None:
    """Take out a field that clearly gives a zone, such as "+02:00" or "Europe/Berlin"."""
    beside_a_clock = any(type(value) is str and ":" in value for value in node.values())
    if not (type(node[key]) is str or (type(node[key]) is int and beside_a_clock)):
        return None  # a number may be a reading
    if (found := read_zone(key, str(node[key])[:MAX_NAME_LENGTH], given)) is None:
        return None
    del node[key]
    return zone(found) if isinstance(found, str) else timezone(timedelta(seconds=found))


def sum_of_parts(parts: Node) -> float | None:
    """Return a time that is given as {"seconds": 1790000000, "nanos": 500}, or else None."""
    counts = {named_ticks(key): count for key, count in parts.items() if type(count) is int}
    if len(counts) < len(parts) or None in counts or 1.0 not in counts:
        return None
    return sum(count / ticks for ticks, count in counts.items() if ticks)


def type_as_name(node: Node) -> bool:
    """Whether `type` says what is measured, as in {"type": "flow"}, and not how it is stored."""
    return type(node.get("type")) is str and not _DATA_TYPE.fullmatch(node["type"])


def quality_mark(key: str, mark: Any, sure: bool, known: bool) -> str | float | None:
    """Return a quality mark as text or a code, or None if the field is something else.

    Unless it is `sure` to be about a value, it may be a machine's state or a product's grade.
    `known` says that this key has held codes before.
    """
    if type(mark) is dict:  # OPC UA's status
        inner = {name.lower(): value for name, value in mark.items()}
        if not (inner.keys() <= _STATUS_PARTS or key.lower() == "statuscode"):
            return None
        mark, sure = (
            next(filter(None, map(inner.get, ("symbol", "name", "code", "value"))), 0),
            True,
        )
    status, terse = quality.is_status(key), quality.is_terse(key)
    if type(mark) is bool:
        return None if status or (terse and not sure) else str(mark)
    if type(mark) is str and not (mark.isascii() and mark.isdigit()):
        signs = sure + quality.is_verdict(mark)
        return mark if signs >= (2 if status else 1) else None
    if type(mark) not in (int, str):
        return None
    code = float(mark)
    if status:
        like_opc = code == quality.OPC_GOOD or (known and quality.is_opc_code(code))
        return (
            code if sure and (like_opc or code == 0 or abs(code) >= quality.UA_UNCERTAIN) else None
        )
    like_a_mark = known or code == quality.OPC_GOOD or quality.usual_code(key) is not None
    return code if sure or (like_a_mark and not terse) else None
