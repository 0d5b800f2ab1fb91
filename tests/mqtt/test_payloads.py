import json
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamsfa_connectors.fields import TIME_NAMES
from streamsfa_connectors.payloads import decoder as payloads
from streamsfa_connectors.payloads import shapes
from streamsfa_connectors.payloads.decoder import Decoder
from streamsfa_connectors.records import REJECT_BYTES, Records, Waveform

T = 1_790_000_000
ISO = "2026-09-21T14:13:20"
NOW = T + 100.0


def encode(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


def decode(*messages, channel="", **options):
    decoder = Decoder(**options)
    for message in messages:
        decoder.add(encode(message), "topic", "pump", channel, NOW)
    return decoder.take()


def rows(delivery):
    """Each row's time and reported values, whatever the batches. A reported NaN is None."""
    return [
        (
            time,
            {
                name: None if math.isnan(value) else value
                for name, value in zip(batch.channels, values.tolist(), strict=True)
                if not (batch.partial and math.isnan(value))
            },
        )
        for batch in delivery.records
        if isinstance(batch, Records)
        for time, values in zip(batch.times, batch.values, strict=True)
    ]


def point(name, fields, time=T, **tags):
    return {"name": name, "tags": {"host": "edge", **tags}, "fields": fields, "timestamp": time}


SHAPES = {
    "flat": ({"time": T, "a": 0.3, "b": 1}, [(T, {"a": 0.3, "b": 1})]),
    "nested with no time": (
        {"color": {"x": 0.5}, "state": "ON", "contact": False},
        [(NOW, {"color.x": 0.5, "state": 1, "contact": 0})],
    ),
    "time with no zone": (
        {"Time": ISO, "ENERGY": {"TotalStartTime": ISO, "Power": [4, 5]}, "TempUnit": "C"},
        [(T, {"ENERGY.Power.0": 4, "ENERGY.Power.1": 5})],
    ),
    "partial update with nulls": (
        {"src": "plug", "params": {"ts": T + 0.5, "switch:0": {"apower": 9, "voltage": None}}},
        [(T + 0.5, {"params.switch:0.apower": 9})],
    ),
    "one point": (point("pump", {"a": 1, "b": 2}), [(T, {"pump.a": 1, "pump.b": 2})]),
    "points told apart by tags": (
        {"metrics": [point("motor", {"a": 1}, end="de"), point("motor", {"a": 2}, end="nde")]},
        [(T, {"motor.de.a": 1, "motor.nde.a": 2})],
    ),
    "numbers as strings": (
        {"timestamp": str(T * 1000 + 250), "data": {"rms": " 0.25", "temp": "-3e1"}},
        [(T + 0.25, {"data.rms": 0.25, "data.temp": -30})],
    ),
    "keys with dots, slashes and brackets": (
        {"payload": {"/master/port[1]/v.rms": {"data": 3}}},
        [(NOW, {"payload./master/port[1]/v.rms.data": 3})],
    ),
    "list, newest first": (
        [{"ts": T + 1, "a": 2}, {"ts": T, "a": 1}],
        [(T, {"a": 1}), (T + 1, {"a": 2})],
    ),
    "list with no times": ([{"a": 1}, {"a": 2}], [(NOW, {"a": 1}), (NOW, {"a": 2})]),
    "list in an envelope": (
        {"load": 7, "readings": [{"time": T, "a": 1}, {"time": T + 1, "a": 2}]},
        [(T, {"a": 1}), (T + 1, {"a": 2, "load": 7})],
    ),
    "named values": (
        {"ts": T, "values": [{"tag": "a", "value": 1}, {"id": "b", "v": 2}]},
        [(T, {"a": 1, "b": 2})],
    ),
    "a series for each channel": (
        {"a": [{"ts": T, "value": 1}], "b": [[T, 2], [T + 1, 3]]},
        [(T, {"a": 1, "b": 2}), (T + 1, {"b": 3})],
    ),
    "columns": ({"time": [T, T + 1], "a": [1, 2]}, [(T, {"a": 1}), (T + 1, {"a": 2})]),
    "values with units": ({"time": T, "a": {"value": 1, "unit": "bar"}}, [(T, {"a": 1})]),
    "parts known by position": (
        {"meters": [{"power": 1}, {"power": 2}]},
        [(NOW, {"meters.0.power": 1, "meters.1.power": 2})],
    ),
    "parts known by name": (
        {"probes": [{"name": "out", "temp": 2}, {"name": "in", "temp": 1}]},
        [(NOW, {"probes.in.temp": 1, "probes.out.temp": 2})],
    ),
    "a value that was never read": (
        {"ts": T, "values": [{"id": "a", "v": 0, "q": False, "t": 0}]},
        [(T, {"a": None})],
    ),
    "date and time apart in German": (
        {"Datum": "21.09.2026", "Uhrzeit": ISO[11:], "a": 1},
        [(T, {"a": 1})],
    ),
    "a stamp in parts": ({"stamp": {"sec": T, "nanosec": 0}, "a": 1}, [(T, {"a": 1})]),
    "time in a header": ({"head": {"time": ISO}, "body": {"a": 1}}, [(T, {"body.a": 1})]),
    "a nested duration": ({"cycle": {"time": 12.5}}, [(NOW, {"cycle.time": 12.5})]),
    "a date beats an uptime": ({"timestamp": 86, "time": T, "a": 1}, [(T, {"a": 1})]),
    "date and time apart": ({"date": ISO[:10], "time": ISO[11:], "a": 1}, [(T, {"a": 1})]),
    "missing values": (
        b'{"a": NaN, "b": "unavailable", "c": 1}',
        [(NOW, {"a": None, "b": None, "c": 1})],
    ),
    "byte order mark and terminator": (b'\xef\xbb\xbf{"a": 1}\0', [(NOW, {"a": 1})]),
    "a named OPC UA node": (
        {"NodeId": "ns=2;i=7", "DisplayName": "a", "Value": {"Value": 1, "SourceTimestamp": ISO}},
        [(T, {"a": 1})],
    ),
    "a sensor's id": ({"sensorId": "a", "timestamp": T, "value": 1}, [(T, {"a": 1})]),
    "aliases": (
        {"metrics": [{"alias": 3, "type": "Float", "value": 1}, {"alias": 4, "value": 2}]},
        [(NOW, {"3": 1, "4": 2})],
    ),
    "types as names": (
        {"data": [{"type": "a", "value": 1}, {"type": "b", "value": 2}]},
        [(NOW, {"a": 1, "b": 2})],
    ),
    "SenML": (
        [{"bn": "x/", "bt": T, "n": "a", "u": "Cel", "v": 1}, {"n": "b", "t": -1, "v": 2}],
        [(T - 1, {"x/b": 2}), (T, {"x/a": 1})],
    ),
    "a voltage, a flow, a speed and a temperature": (
        {"v": 230, "q": 0, "n": 1480, "t": 21, "i": 4},
        [(NOW, {"v": 230, "q": 0, "n": 1480, "t": 21, "i": 4})],
    ),
    "a zone in its own field": (
        [
            {"time": "2026-09-21 16:13:20", "tz": "+02:00", "a": 1},
            {"timezone": "Asia/Tokyo", "data": [{"time": "2026-09-21 23:13:21", "a": 2}]},
            {"time": "2026-09-21 09:13:22", "utc_offset": -5, "a": 3},
            {"time": "2026-09-21 14:13:23", "a": 4},
        ],
        [(T, {"a": 1}), (T + 1, {"a": 2}), (T + 2, {"a": 3}), (T + 3, {"a": 4})],
    ),
    "a torque called tz": ({"tx": 1, "ty": 2, "tz": 3}, [(NOW, {"tx": 1, "ty": 2, "tz": 3})]),
    "a reading called tz": ({"time": T, "tz": 3}, [(T, {"tz": 3})]),
    "a time called t": ({"t": T, "a": 1}, [(T, {"a": 1})]),
    "one time and value": ({"a": [ISO, 1]}, [(T, {"a": 1})]),
    "time, value and quality": (
        {"a": [[T, 0, "Bad"], [T + 1, 1, "Good"]], "b": [T + 1, 2, 3]},
        [(T, {"a": None}), (T + 1, {"a": 1, "b.1": 2, "b.2": 3})],
    ),
    "time, value and OPC's code": (
        {"a": [[T, 0, 0], [T + 1, 1, 192]]},
        [(T, {"a": None}), (T + 1, {"a": 1})],
    ),
    "quality as an object": (
        {"tag": "a", "value": 0, "quality": {"code": 0, "name": "Bad"}},
        [(NOW, {"a": None})],
    ),
    "OPC's codes as a status": (
        {"a": {"value": 1, "status": 192}, "b": {"value": 0, "status": 24}},
        [(NOW, {"a": 1, "b": None})],
    ),
    "a historian's flags": (
        {"a": {"Value": 0, "Good": False, "Questionable": False, "Substituted": False}},
        [(NOW, {"a": None})],
    ),
    "a register's address": ({"address": 40_001, "value": 1}, [(NOW, {"40001": 1})]),
    "German keys": ({"messstelle": "a", "wert": 1, "zeit": ISO}, [(T, {"a": 1})]),
    "JSON within a string": ({"data": '{"a": 1}'}, [(NOW, {"data.a": 1})]),
    "rows under the names of their columns": (
        {"columns": ["time", "a"], "values": [[T, 1], [T + 1, 2]]},
        [(T, {"a": 1}), (T + 1, {"a": 2})],
    ),
    "a radio's fields among the readings": (
        {"devEUI": "x", "frequency": 868_100_000, "dr": 5, "a": 1, "grid": {"frequency": 50}},
        [(NOW, {"a": 1, "grid.frequency": 50})],
    ),
    "the mains' frequency by radio": ({"devEUI": "x", "freq": 50}, [(NOW, {"freq": 50})]),
    "a time called stamp": ({"stamp": T * 1_000, "a": 1}, [(T, {"a": 1})]),
    "units with digits, spaces or one sign": (
        {"a": "3 m3/h", "b": "21.5 deg C", "c": "21℃", "d": "20 inH2O"},
        [(NOW, {"a": 3, "b": 21.5, "c": 21, "d": 20})],
    ),
    "names beside values": (
        {"names": ["b", "a"], "values": [2, 1]},
        [(NOW, {"values.a": 1, "values.b": 2})],
    ),
    "a radio's fields beside what was decoded": (
        {"fcnt": 7, "freq": 868, "decoded": {"a": 1}},
        [(NOW, {"decoded.a": 1})],
    ),
    "two large counts": ({"a": [T, T + 1]}, [(NOW, {"a.0": T, "a.1": T + 1})]),
    "a written time beats a counter": ({"timestamp": 10**9, "time": ISO, "a": 1}, [(T, {"a": 1})]),
    "a date with slashes": ({"ts": "2026/09/21 14:13:20", "a": 1}, [(T, {"a": 1})]),
    "a date in parts": (
        {"year": 2026, "month": 9, "day": 21, "hour": 14, "min": 13, "sec": 20, "a": 1},
        [(T, {"a": 1})],
    ),
    "seconds and nanos": (
        {"time": {"seconds": T, "nanos": 5 * 10**8}, "a": 1},
        [(T + 0.5, {"a": 1})],
    ),
    "a clock that is not set": ({"Time": "1970-01-01T00:00:03", "a": 1}, [(NOW, {"a": 1})]),
    "a batch timed in milliseconds since boot": (
        {"batch_time": 9_000, "data": [{"ts": 7_000, "a": 1}, {"ts": 9_000, "a": 2}]},
        [(NOW - 2, {"a": 1}), (NOW, {"a": 2})],
    ),
    "such a batch with a date": (
        {"time": T, "data": [{"ts": 7_000, "a": 1}, {"ts": 9_000, "a": 2}]},
        [(T - 2, {"a": 1}), (T, {"a": 2})],
    ),
    "numbers with units or commas": (
        {"a": "61.2%RH", "b": "1480hPa", "c": "21,5", "fw": "1.2b", "ip": "192.168.100.200"},
        [(NOW, {"a": 61.2, "b": 1480, "c": 21.5})],
    ),
    "quality as a switch": (
        {
            "values": [
                {"id": "a", "v": 0, "q": False, "t": T},
                {"id": "b", "v": 2, "q": True, "t": T},
            ]
        },
        [(T, {"a": None, "b": 2})],
    ),
    "quality as a code": (
        {"a": {"value": 0, "quality": 0}, "b": {"value": 2, "quality": 192}},
        [(NOW, {"a": None, "b": 2})],
    ),
    "quality where 0 is good": (
        {"a": {"value": 1, "quality": 0}, "b": {"value": 0, "quality": 0}},
        [(NOW, {"a": 1, "b": 0})],
    ),
    "quality beside a field": (
        {"a": 0, "a_quality": "Bad", "air_quality": 3},
        [(NOW, {"a": None, "air_quality": 3})],
    ),
    "a machine's own status": (
        {"a": {"value": 99, "status": "fault"}, "b": 1, "status": "bad bearing"},
        [(NOW, {"a": 99, "b": 1})],
    ),
    "OPC UA PubSub": (
        {
            "NetworkMessageNumber": 1,
            "Messages": [
                {
                    "DataSetWriterId": 1,
                    "Timestamp": ISO,
                    "Payload": {"a": {"Value": 1}, "b": {"Value": 0, "Status": {"Code": 1 << 31}}},
                }
            ],
        },
        [(T, {"Messages.Payload.a": 1, "Messages.Payload.b": None})],
    ),
    "LoRaWAN, with a gateway's counter": (
        {
            "received_at": ISO,
            "up": {"f_port": 2, "decoded_payload": {"a": 1}, "rx_metadata": [{"timestamp": 2e9}]},
        },
        [(T, {"up.decoded_payload.a": 1})],
    ),
    "LoRaWAN, decoded as text": (
        {"time": ISO, "dr": 5, "objectJSON": '{"a": 1}', "txInfo": {"frequency": 868}},
        [(T, {"objectJSON.a": 1})],
    ),
    "line protocol": (
        f"motor,end=de,host=edge a=1.5,b=2i {T * 10**9}\n\nfan c=3\n".encode(),
        [(T, {"motor.de.a": 1.5, "motor.de.b": 2}), (NOW, {"fan.c": 3})],
    ),
    "line protocol with escapes, text and switches": (
        rb'my\ motor,id=ns\=3 a\,b=1u,on=t,note="x=1, \"y\" z" ' + b"%d" % T,
        [(T, {"my motor.ns=3.a,b": 1, "my motor.ns=3.on": 1})],
    ),
    "line protocol with OPC UA's quality": (
        b'opcua a=0,Quality="StatusBadTimeout (0x800A0000)"\nopcua a=1,Quality="OK (0x0)"',
        [(NOW, {"opcua.a": None}), (NOW, {"opcua.a": 1})],
    ),
    "only nulls": ({"time": T, "a": None}, []),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_payload_needs_no_settings(shape):
    message, expected = SHAPES[shape]
    delivery = decode(message)
    assert (rows(delivery), delivery.rejects) == (expected, [])


@pytest.mark.parametrize(
    ("payload", "value"),
    [(b"21.5", 21.5), (b" +.5\n", 0.5), (b'"7"', 7), (b"nan", None), (b"OFF", 0), (b"true", 1)],
)
def test_a_bare_value_is_named_by_its_topic(payload, value):
    assert rows(decode(payload, channel="flow")) == [(NOW, {"flow": value})]
    assert rows(decode(payload)) == [(NOW, {"value": value})]


def test_a_topic_names_the_value_in_an_object():
    assert rows(decode({"ts": T, "value": 3}, channel="flow")) == [(T, {"flow": 3})]


@pytest.mark.parametrize("time", [T, T * 10**3, T * 10**6, T * 10**9, f"{ISO}Z", f"{ISO}+00:00"])
def test_every_spelling_of_a_time_gives_the_same_instant(time):
    (batch,) = decode({"time": time, "a": 1}).records
    assert (batch.times.tolist(), batch.arrival) == ([T], False)


def test_the_hour_that_repeats_is_told_apart_by_arrival():
    first = 1_792_888_200  # 02:30 in Berlin, before the clocks went back
    decoder = Decoder(timezone="Europe/Berlin")
    for arrival in (first + 1, first + 60, first + 3601):
        decoder.add(b'{"Time": "2026-10-25T02:30:00", "a": 1}', "topic", "pump", "", arrival)
    assert decoder.take().records[0].times.tolist() == [first, first, first + 3600]


def test_the_time_and_the_asset_can_be_any_field():
    message = {"meta": {"at": T, "unit.id": 7}, "time": 5, "a": 1}
    delivery = decode(message, time="meta.at", asset_field="meta.unit.id")
    assert (delivery.records[0].asset, rows(delivery)) == ("7", [(T, {"a": 1})])


def test_a_bad_clock_can_be_set_aside():
    assert rows(decode({"time": "14:05", "a": 1}, time=False)) == [(NOW, {"a": 1})]


def test_only_rows_with_no_time_are_marked_as_backlog():
    decoder = Decoder()
    for message in ({"time": T, "a": 1}, {"a": 1}):
        decoder.add(encode(message), "topic", "pump", "", NOW, backlog=True)
    flags = [(batch.arrival, batch.backlog) for batch in decoder.take().records]
    assert flags == [(False, False), (True, True)]


def test_labels_and_text_are_left_out_with_one_word():
    decoder = Decoder(exclude=["b"])
    message = encode({"a": 1, "b": 2, "anomaly": 0, "mode": "auto"})
    decoder.add(message, "topic", "pump", "", NOW)
    first = decoder.take()
    decoder.add(message, "topic", "pump", "", NOW)
    assert first.ignored == {"mode": "text", "b": "excluded", "anomaly": "a label"}
    assert rows(first) == [(NOW, {"a": 1})]
    assert decoder.take().ignored == {}


def test_include_keeps_only_what_it_names_even_a_label():
    delivery = decode({"a": 1, "target": 2}, {"a": 1}, include=["target"])
    assert (rows(delivery), delivery.rejects) == ([(NOW, {"target": 2})], [])


def test_a_bare_text_is_a_dead_letter_unless_its_channel_is_excluded():
    assert "text in 'flow'" in decode(b"open", channel="flow").rejects[0].reason
    assert decode(b"online", channel="status", exclude=["status"]).rejects == []


def test_many_messages_make_one_batch_with_a_row_each():
    messages = [{"time": T, "a": 1}, {"time": T, "b": 2}, {"time": T, "a": 1}]
    (batch,) = decode(*messages).records
    assert batch.partial
    np.testing.assert_array_equal(batch.values, [[1, np.nan], [np.nan, 2], [1, np.nan]])


@pytest.mark.parametrize(
    ("extra", "rate"),
    [({"samplingInterval": 0.001}, 1000), ({"fs": "800"}, 800), ({}, None)],
)
def test_a_long_list_is_a_waveform(extra, rate):
    samples = np.arange(200.0)
    message = {"time": T, "x": list(samples), "y": list(-samples), "temp": 20, **extra}
    delivery = decode(message)
    wave = delivery.records[1]
    assert (wave.channels, wave.sample_rate, wave.time) == (("x", "y"), rate, T)
    np.testing.assert_array_equal(wave.samples, np.c_[samples, -samples])
    assert rows(delivery) == [(T, {"temp": 20})]


@pytest.mark.parametrize("transposed", [False, True])
def test_a_table_of_samples_is_a_waveform_either_way_round(transposed):
    samples = np.arange(300.0).reshape(100, 3)
    (wave,) = decode({"values": (samples.T if transposed else samples).tolist()}).records
    np.testing.assert_array_equal(wave.samples, samples)


def test_an_interval_in_an_unknown_unit_is_not_guessed():
    delivery = decode({"samplingInterval": 40, "values": [0] * 100})
    assert delivery.records[0].sample_rate is None
    assert "sample_rate" in delivery.ignored["samplingInterval"]


def nested(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth


BAD = {
    "empty": (b"", "not JSON"),
    "cut short": (b'{"a": 1', "not JSON"),
    "binary": (bytes(range(128, 256)) * 9, "a format that is not read"),
    "XML": (b'<a x="1">2</a>', "a format that is not read"),
    "CSV": (b"21.5,4.2,1480", "a format that is not read"),
    "key=value": (b"a=1&b=2", "a format that is not read"),
    "protobuf": (b"\x08\x80\xd0\x12\x0b\n\x04temp", "a format that is not read"),
    "bad line protocol": (b"motor a=high", "not line protocol"),
    "undecoded LoRaWAN": ({"fCnt": 7, "data": "AQ==", "rxInfo": [{"snr": 7}]}, "no decoded"),
    "text": ({"state": "online"}, "no numbers"),
    "bad time": ({"time": "yesterday", "a": 1}, "'yesterday' is not a time"),
    "late bad item": ([{"ts": T, "a": 1}, {"ts": T + 1, "a": 10**400}], "too large"),
    "same name twice": ({"a.b": 1, "a": {"b": 2}}, "both named 'a.b'"),
    "uneven columns": ({"time": [T], "a": [1, 2]}, "2 values for 1 times"),
    "text in a waveform": ({"x": [0] * 99 + ["?!"]}, "other than numbers"),
    "bad rate": ({"fs": 0, "x": [1, 2]}, "positive"),
    "long": (b" " * payloads.MAX_MESSAGE_BYTES + b"1", "over 4 MiB"),
    "deep": (nested(shapes.MAX_DEPTH + 1), "nested more than 16"),
    "very deep": (nested(100_000), "nested more than 16"),
    "wide": ({f"c{i}": 1 for i in range(payloads.MAX_CHANNELS + 1)}, "2,000 channels"),
    "long name": ({"a" * 257: 1}, "256 characters"),
    "many fields": ([{}] * (shapes.MAX_FIELDS + 1), "200,000 fields"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_message_is_rejected_whole_and_stops_nothing(case):
    message, reason = BAD[case]
    delivery = decode({"time": T, "a": 1}, message, {"time": T + 1, "a": 2})
    (reject,) = delivery.rejects
    assert reason in reject.reason
    assert len(reject.content) <= REJECT_BYTES
    assert rows(delivery) == [(T, {"a": 1}), (T + 1, {"a": 2})]


@pytest.mark.parametrize(
    "message",
    [
        {"password": "hunter2", "ssid": "plant"},
        {"wifi": {"apiKey": "hunter2"}, "time": "never", "a": 1},
        b'{"token":"hunter2", "cut',
        b"user=me&password=hunter2",
    ],
)
def test_a_rejected_message_keeps_no_secret(message):
    (reject,) = decode(message).rejects
    assert "hunter2" not in repr(reject)


def test_a_secret_of_digits_is_no_channel():
    assert rows(decode({"password": "123456", "a": 1})) == [(NOW, {"a": 1})]


def assets(delivery):
    return [batch.asset for batch in delivery.records]


@pytest.mark.parametrize(
    "message",
    [
        lambda n: {"ts": T + n, "deviceId": "ab"[n % 2], "x": 1},
        lambda n: {"ts": T + n // 2, "where": "ab"[n % 2], "x": 1, "y": 2},
        lambda n: f"m,host={'ab'[n % 2]} x=1 {T + n}".encode(),
    ],
)
def test_senders_that_share_a_topic_are_parted_and_stay_so_after_a_restart(message):
    before = decode(*map(message, range(20)))
    assert assets(before) == ["pump", "pump/b"]
    assert any("asset_field" in why for why in before.ignored.values())
    decoder = Decoder()
    decoder.restore(before.positions)
    decoder.add(encode(message(21)), "topic", "pump", "", NOW)
    assert assets(decoder.take()) == ["pump/b"]
    overruled = Decoder(exclude=list(before.ignored))
    overruled.restore(before.positions)
    overruled.add(encode(message(21)), "topic", "pump", "", NOW)
    assert assets(overruled.take()) == ["pump"]


@pytest.mark.parametrize(
    "message",
    [
        lambda n: {"ts": T + n, "direction": ["NW", "N"][n % 2], "speed": 1},
        lambda n: {"ts": T + n, "state": ["ok", "high"][n % 3 == 0], "value": 1},
        lambda n: {"ts": T + n, "name": f"recipe {n // 10 % 2}", "x": 1},
        lambda n: {"ts": T + n // 10, "id": f"message {n}", "mode": "ab"[n % 3 == 0], "x": 1},
        lambda n: {"ts": T + n % 25, "id": f"redelivered {n % 25}", "x": 1},
        lambda n: {"ts": T + n, "sensor": 511 + n % 2, "x": 1},
        lambda n: {"ts": T + n, "value": 1, "unit": ["W", "kW"][n % 2]},
        lambda n: {"ts": T + n, "value": 1, "unit": ["°C", "°F"][n > 50]},
        lambda n: {"ts": T + n, "id": n, "x": 1},
        lambda n: {"ts": T + n, "Id": 12 + n % 2, "Iq": 30},
        lambda n: {"ts": T + n, "id": 1.2 + n % 2, "x": 1},
        lambda n: f"m,host=container{n // 20} x=1 {T + n}".encode(),
    ],
)
def test_text_that_merely_changes_parts_nothing(message):
    (batch,) = decode(*map(message, range(100))).records
    assert batch.channels == decode(message(0)).records[0].channels


@pytest.mark.parametrize(
    "message",
    [
        lambda n: {"ts": T + n, "id": 7 + n % 3, "x": n % 3},
        lambda n: {"id": 7 + n % 3, "value": n % 3},
        lambda n: {"ts": T + n, "id": str(7 + n % 3), "motor": {"amps": n % 3}},
        lambda n: {"ts": T + n, "sensorId": 7 + n % 3, "motor": {"amps": n % 3}},
        lambda n: {"ts": T + n, "unit": 7 + n % 3, "x": n % 3},
    ],
)
def test_senders_that_differ_only_in_a_number_are_parted(message):
    found = {
        batch.asset: batch.values[-20:, -1] for batch in decode(*map(message, range(99))).records
    }
    assert {asset: {*values} for asset, values in found.items()} == {
        "pump": {0},
        "pump/8": {1},
        "pump/9": {2},
    }


def test_an_id_that_counts_messages_and_comes_round_parts_nothing():
    messages = ({"ts": T + n, "id": n % 256, "x": 1} for n in range(1_000))
    assert assets(decode(*messages)) == ["pump"]


@pytest.mark.parametrize(
    "message",
    [lambda value, unit: {"value": value, "unit": unit}, lambda *parts: "{} {}".format(*parts)],
)
def test_values_that_differ_only_in_their_unit_are_channels_apart(message):
    delivery = decode(*[*[message(60, "°C")] * 9, message(2, "bar")] * 5)
    assert rows(delivery)[-2:] == [(NOW, {"value": 60}), (NOW, {"bar.value": 2})]
    assert delivery.records[-1].units == {"value": "°C", "bar.value": "bar"}


def test_a_small_number_after_a_value_is_a_quality_only_where_that_is_sure():
    series = [[T, 4.2, 3], [T + 1, 0, 0]]
    unsure = decode({"a": series})
    assert rows(unsure) == [(T, {"a.1": 4.2, "a.2": 3}), (T + 1, {"a.1": 0, "a.2": 0})]
    assert "good_code" in unsure.ignored["a.quality"]
    assert rows(decode({"a": series}, good_code=3)) == [(T, {"a": 4.2}), (T + 1, {"a": None})]
    predix = decode({"body": [{"name": "a", "datapoints": series}]})
    assert [[*values.values()] for _, values in rows(predix)] == [[4.2], [None]]


def test_the_field_that_names_the_channel_can_be_given_or_ruled_out():
    message = {"what": "a", "sensorId": "b", "value": 1}
    assert rows(decode(message, channel_field="what")) == [(NOW, {"a": 1})]
    assert rows(decode(message, exclude=["sensorId"])) == [(NOW, {"value": 1})]
    assert rows(decode(message, channel="flow")) == [(NOW, {"flow": 1})]


def test_a_source_stored_in_format_1_keeps_its_channels():
    positions = {"subscriptions": '["plant/+"]'}
    for _ in range(2):
        decoder = Decoder()
        decoder.restore(positions)
        decoder.add(b'{"sensorId": "flow", "value": 1}', "topic", "pump", "", NOW)
        delivery = decoder.take()
        positions |= delivery.positions
        assert rows(delivery) == [(NOW, {"value": 1})]


def test_the_third_number_of_a_series_stays_a_quality_or_a_reading():
    decoder = Decoder()
    decoder.restore(decode({"a": [T, 1, 192], "b": [T, 1, 191]}).positions)
    decoder.add(encode({"a": [T, 0, 0], "b": [T, 1, 192]}), "topic", "pump", "", NOW)
    assert rows(decoder.take()) == [(T, {"a": None, "b.1": 1, "b.2": 192})]


@pytest.mark.parametrize(
    "message",
    [
        lambda n: {"ts": T + n, "type": "abaab"[n % 5], "value": 1},
        lambda n: {"ts": T + n % 10, "what": "ab"[n // 10], "value": 1},
    ],
)
def test_lone_values_are_parted_by_the_text_beside_them(message):
    assert rows(decode(*map(message, range(20))))[-1][1] == {"b.value": 1}


def test_a_sender_may_be_named_in_digits():
    delivery = decode(*({"ts": T + n, "device": f"00{n % 2}", "x": 1} for n in range(20)))
    assert assets(delivery) == ["pump", "pump/001"]


def test_senders_may_be_numbered():
    delivery = decode(*({"ts": T + n, "device_id": 7 + n % 2, "x": 1} for n in range(20)))
    assert assets(delivery) == ["pump", "pump/8"]


def test_a_tag_can_name_the_asset():
    assert assets(decode(b"motor,unit=p7 a=1", asset_field="unit")) == ["p7"]


def test_a_channel_keeps_its_first_unit_over_a_restart():
    before = decode({"a": "900 W"})
    decoder = Decoder()
    decoder.restore(before.positions)
    decoder.add(b'{"a": "1.5 kW"}', "topic", "pump", "", NOW)
    (batch,) = decoder.take().records
    assert (batch.values.tolist(), batch.units) == ([[1_500]], {"a": "W"})


def test_milliseconds_since_boot_never_turn_into_dates_until_the_clock_is_set():
    positions, flags = {}, []
    for day in [*range(1, 50), 0.01, None]:  # each day a restart; then a reboot, and a real time
        decoder = Decoder()
        decoder.restore(positions)
        time = T if day is None else day * 86_400_000
        decoder.add(encode({"ts": time, "a": 1}), "topic", "pump", "", NOW)
        delivery = decoder.take()
        positions |= delivery.positions
        flags.append(delivery.records[0].arrival)
    assert flags == [True] * 50 + [False]


def test_day_and_month_are_told_apart_by_arrival():
    decoder = Decoder()
    decoder.add(b'{"time": "01/10/2026 00:00", "a": 1}', "topic", "pump", "", 1_790_812_805)
    assert decoder.take().records[0].times.tolist() == [1_790_812_800]


def test_a_decoded_reading_goes_by_the_same_rules():
    decoder = Decoder(include=["a", "x", "b.1"])
    values = {"a": 1.0, "b.1": 1.0} | {f"c{n}": 0.0 for n in range(payloads.MAX_CHANNELS)}
    waves = {"x": np.zeros(64), "y": np.zeros(64)}
    decoder.add_reading("topic", "pump", values, T, NOW, units={"x": "g"}, waves=waves)
    delivery = decoder.take()
    assert rows(delivery) == [(T, {"a": 1, "b.1": 1})]
    assert (delivery.records[1].channels, delivery.records[1].units) == (("x",), {"x": "g"})


def test_a_message_at_the_limits_is_read():
    wide = {f"c{i}": 1 for i in range(payloads.MAX_CHANNELS)}
    assert len(rows(decode(nested(shapes.MAX_DEPTH), wide))) == 2


def test_made_up_names_take_no_more_than_linear_memory():
    decoder = Decoder()
    tracemalloc.start()
    for i in range(3_000):
        decoder.add(encode({f"n{i}": 1, f"t{i}": "x"}), "topic", "pump", "", NOW)
    delivery = decoder.take()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3_000**2 * 8 / 10
    assert len(delivery.ignored) == payloads.MAX_IGNORED


KEYS = (
    st.sampled_from(
        [*TIME_NAMES[:3], "date", "Time", "value", "v", "name", "fields", "tags", "fs", "values"]
    )
    | st.sampled_from(
        ["a", "b", "a.b", "", "label", "samplingInterval", "t", "q", "quality", "unit"]
    )
    | st.sampled_from(
        ["a_unit", "a_qc", "sensorId", "alias", "type", "bn", "bt", "e", "properties"]
    )
    | st.sampled_from(
        [
            "rxInfo",
            "object",
            "year",
            "month",
            "day",
            "StatusCode",
            "code",
            "devId",
            "names",
            "fcnt",
            "data",
        ]
    )
)
LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(),
    st.integers(),
    st.sampled_from([T, T + 1, ISO, "0001-01-01", "12:00", "nan", "1e999", 10**400, [0.5] * 64]),
    st.sampled_from(["1 kW", "W", "Bad", 192, "{", "01/02/2026"]),
    st.text(max_size=5),
)
DOCUMENTS = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=12,
)
OPTIONS = st.sampled_from([{}, {"time": "a", "asset_field": "a.b"}, {"timezone": "Asia/Tokyo"}])


@settings(max_examples=500)
@given(st.lists(DOCUMENTS | st.binary(max_size=20), max_size=4), OPTIONS)
def test_any_input_gives_sound_batches_however_it_is_cut(messages, options):
    together = decode(*messages, **options)
    for batch in together.records:
        values = batch.samples if isinstance(batch, Waveform) else batch.values
        assert values.dtype == np.float64
        assert values.shape[1] == len(set(batch.channels)) > 0
        assert np.isfinite(batch.time if isinstance(batch, Waveform) else batch.times).all()
    if together.positions or (len(messages) > 1 and "devId" in str(messages)):
        return  # earlier messages have a bearing on later ones
    apart = [decode(message, **options) for message in messages]
    assert together.rejects == [reject for part in apart for reject in part.rejects]
    if "asset_field" not in options:  # with several assets, only each one's own order is kept
        assert rows(together) == [row for part in apart for row in rows(part)]


@settings(max_examples=300)
@given(st.dictionaries(KEYS, LEAVES, max_size=4), OPTIONS)
def test_the_short_cut_for_flat_messages_changes_nothing(message, options):
    walker = Decoder(**options)
    walker._add_flat = lambda *_: False
    walker.add(encode(message), "topic", "pump", "", NOW)
    quick, walked = decode(message, **options), walker.take()
    assert (rows(quick), quick.ignored) == (rows(walked), walked.ignored)
    assert len(quick.rejects) == len(walked.rejects)


@settings(max_examples=300)
@given(
    st.dictionaries(
        st.sampled_from(["a", "ai", "value", "time", "t", "q", "label", "name", "devId", "fs"]),
        st.sampled_from(["1.5", "-2i", "3u", "1e3", "t", str(T), "nan", "", "x"]),
        min_size=1,
    ),
    st.sampled_from(["", f" {T}", " 5"]),
)
def test_the_short_cut_for_line_protocol_changes_nothing(fields, time):
    text = ",".join(f"{key}={value}" for key, value in fields.items())
    quick, walked = (decode(f"m,site=x{gap}{text}{time}".encode()) for gap in (" ", "  "))
    assert (rows(quick), len(quick.rejects)) == (rows(walked), len(walked.rejects))


@given(st.dictionaries(st.text("abc", min_size=1), st.floats(allow_nan=False), min_size=1))
def test_numbers_come_through_exactly(values):
    assert rows(decode({"time": T, **values})) == [(T, values)]
