"""Sparkplug's protobuf payload, and the numbers in its metrics."""

import math
import time
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from streamsfa_connectors.payloads.decoder import MAX_MESSAGE_BYTES

# The parts of sparkplug_b.proto that are read: each field's number and type. Text is declared as
# bytes, since it is not always valid UTF-8. Fields that end in _value exclude each other.
_MESSAGES = {
    "Payload": {
        "timestamp": (1, "uint64"),
        "metrics": (2, "repeated Metric"),
        "seq": (3, "uint64"),
        "uuid": (4, "bytes"),
        "body": (5, "bytes"),
    },
    "Metric": {
        "name": (1, "bytes"),
        "alias": (2, "uint64"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_historical": (5, "bool"),
        "is_null": (7, "bool"),
        "properties": (9, "PropertySet"),
        "int_value": (10, "uint32"),
        "long_value": (11, "uint64"),
        "float_value": (12, "float"),
        "double_value": (13, "double"),
        "boolean_value": (14, "bool"),
        "string_value": (15, "bytes"),
        "bytes_value": (16, "bytes"),
        "dataset_value": (17, "bytes"),
        "template_value": (18, "Template"),
    },
    "Template": {"metrics": (2, "repeated Metric"), "is_definition": (5, "bool")},
    "PropertySet": {"keys": (1, "repeated bytes"), "values": (2, "repeated PropertyValue")},
    "PropertyValue": {"int_value": (3, "uint32"), "string_value": (8, "bytes")},
}
# A second way to read the same bytes. Protobuf merges the repeats of a field that is declared as
# single, so this gives a list for each field of all metrics, and makes no object for each.
_MESSAGES["Skimmed"] = _MESSAGES["Payload"] | {"metrics": (2, "Columns")}
_MESSAGES["Columns"] = {
    name: (number, "repeated bytes" if kind in _MESSAGES else f"repeated {kind}")
    for name, (number, kind) in _MESSAGES["Metric"].items()
}

# Data types, by the specification's numbers: 1 to 4 are signed integers, and 5 to 8 unsigned.
UNKNOWN, BOOLEAN, TEMPLATE = 0, 11, 19
NUMBERS = dict.fromkeys((1, 2, 3, 5, 6, 7), "int_value") | dict.fromkeys((4, 8), "long_value")
NUMBERS |= {9: "float_value", 10: "double_value", BOOLEAN: "boolean_value"}  # and their fields
_FLOATS = frozenset({"float_value", "double_value"})
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_ARRAYS = dict(enumerate(["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"], 22))
NOT_READ = {12: "text", 13: "a time", 14: "text", 15: "text", 16: "a table", 17: "bytes"}
NOT_READ |= {18: "a file", 32: "a list of flags", 33: "text", 34: "a list of times"}
_GOOD = range(192, 256)  # the specification has 192; OPC and Ignition add shades of it

Proto = Any  # a payload, a metric or a part of one: protobuf makes their classes at run time


def _classes(*names: str) -> list[Any]:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            repeated, _, kind = declared.rpartition(" ")
            label = kinds.LABEL_REPEATED if repeated else kinds.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
            if name.endswith("_value") and not repeated:
                field.oneof_index = 0
        if any(field.HasField("oneof_index") for field in message.field):
            message.oneof_decl.add(name="value")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


Payload, Skimmed = _classes("Payload", "Skimmed")


def parse(data: bytes, form: Any = Payload) -> Proto:
    """Return a payload, unpacked if it is compressed as Eclipse Tahu does it."""
    try:
        payload = form.FromString(_bounded(data))
        if payload.uuid == b"SPBV1.0_COMPRESSED":
            unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # takes both DEFLATE and GZIP
            inner = _bounded(unpacker.decompress(payload.body, MAX_MESSAGE_BYTES + 1))
            payload.ClearField("metrics")  # which only name the algorithm
            payload.MergeFromString(inner)
    except (DecodeError, zlib.error):
        raise ValueError("the topic is Sparkplug B's, but this is not its protobuf") from None
    return payload


def _bounded(data: bytes) -> bytes:
    if len(data) > MAX_MESSAGE_BYTES:
        raise ValueError(f"the message is over {MAX_MESSAGE_BYTES >> 20} MiB: send less at once")
    return data


def rebirth_request() -> bytes:
    now = round(time.time() * 1e3)
    metric = {"name": b"Node Control/Rebirth", "datatype": BOOLEAN, "boolean_value": True}
    return bytes(Payload(timestamp=now, metrics=[metric | {"timestamp": now}]).SerializeToString())


def value_of(metric: Proto, field: str | None, datatype: int) -> float | NDArray[np.float64] | None:
    """Return the number or array in `field`, NaN if it is null or bad, or None for other things."""
    if datatype in _ARRAYS and field == "bytes_value" and not _is_bad(metric):
        return np.frombuffer(metric.bytes_value, "<" + _ARRAYS[datatype]).astype(np.float64)
    if datatype not in NUMBERS and datatype != UNKNOWN:
        return None
    if metric.is_null or _is_bad(metric):
        return math.nan if datatype or field else None
    value = field and getattr(metric, field)  # there is none if only a property has changed
    return _number(value, datatype) if isinstance(value, int | float) else None


def plain_row(
    skimmed: Proto, aliases: Mapping[int, str], types: Mapping[str, int]
) -> tuple[int, dict[str, float]] | None:
    """Return the row of the usual message, with one good number for each metric, or else None."""
    columns = {field.name: column[:] for field, column in skimmed.metrics.ListFields()}
    stamps = columns.pop("timestamp", ())
    keys, texts = columns.pop("alias", ()), columns.pop("name", ())
    columns.pop("datatype", None)
    if not (floats := _FLOATS.issuperset(columns)) and (
        any(columns.pop("is_null", ())) or any(columns.pop("is_historical", ()))
    ):
        return None
    count, values, row = 0, {}, {}
    for field, column in columns.items():
        count, values[field] = count + len(column), iter(column)
    try:
        for name in map(bytes.decode, texts) if texts else map(aliases.__getitem__, keys):
            row[name] = next(values[NUMBERS[types[name]]])
    except (KeyError, StopIteration, UnicodeError):
        return None
    # Any column that is left over or short shows a metric that was not as expected.
    if not 0 < len(row) == count or len(stamps) not in (0, count):
        return None
    if not floats:
        row = {name: _number(value, types[name]) for name, value in row.items()}
    return (stamps and max(stamps)) or skimmed.timestamp, row


def _number(value: float, datatype: int) -> float:
    if type(value) is int and (bits := _SIGNED_BITS.get(datatype)):
        # Two's complement, which some senders widen to the field's size and some do not.
        half = 1 << bits - 1
        value = (value + half) % (2 * half) - half
    return float(value)


def session_of(payload: Proto) -> int | None:
    """Return the number that a node's birth shares with its will."""
    metric = next((each for each in payload.metrics if each.name == b"bdSeq"), None)
    return None if metric is None else int(metric.long_value or metric.int_value)


def properties(metric: Proto) -> dict[bytes, Proto]:
    return dict(zip(metric.properties.keys, metric.properties.values, strict=False))


def _is_bad(metric: Proto) -> bool:
    if not metric.HasField("properties"):
        return False
    quality = properties(metric).get(b"Quality")
    return quality is not None and quality.int_value not in _GOOD
