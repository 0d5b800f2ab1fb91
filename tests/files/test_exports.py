"""Tables as historians, databases and loggers export them."""

import json
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest

from streamsfa_connectors.options import TableOptions
from streamsfa_connectors.tables.files import read_file
from streamsfa_connectors.tables.inference import infer
from streamsfa_connectors.tables.layout import Layout
from streamsfa_connectors.tables.reader import Cursor, Reader
from streamsfa_connectors.tables.text import Content
from tests.files.collect import Collected

T = 1_790_000_040


def at(minute, pattern="%Y-%m-%dT%H:%M:%SZ"):
    return f"{datetime.fromtimestamp(T + 60 * minute, UTC):{pattern}}"


def rows(header, line, count=20):
    return "".join(f"{text}\n" for text in [header, *map(line, range(count))] if text)


def series(found):
    """Each asset's channels, with the different values that each has."""
    result = {}
    for asset, _, row in found.rows:
        for name, value in row.items():
            result.setdefault(asset, {}).setdefault(name, set()).add(value)
    return result


APART = {
    "machines in turn": (
        rows("time,which,a,b", lambda n: f"{at(n // 2)},m{n % 2},{n % 2},2"),
        {"pump/m0": {"a": {0}, "b": {2}}, "pump/m1": {"a": {1}, "b": {2}}},
    ),
    "devices at times of their own": (
        rows("time,device,a,b", lambda n: f"{at(n)},m{n % 2},{n % 2},2"),
        {"pump/m0": {"a": {0}, "b": {2}}, "pump/m1": {"a": {1}, "b": {2}}},
    ),
    "numbered machines, one after another": (
        rows("time,machineID,a,b", lambda n: f"{at(n % 10)},{n // 10},{n // 10},2"),
        {"pump/0": {"a": {0}, "b": {2}}, "pump/1": {"a": {1}, "b": {2}}},
    ),
    "numbered lines": (
        rows("time,line,a,b", lambda n: f"{at(n // 2)},{n % 2},{n % 2},2"),
        {"pump/0": {"a": {0}, "b": {2}}, "pump/1": {"a": {1}, "b": {2}}},
    ),
    "places that are polled in turn": (
        rows("time,where,a,b", lambda n: f"{at(n)},p{n % 2},{n % 2},2"),
        {"pump/p0": {"a": {0}, "b": {2}}, "pump/p1": {"a": {1}, "b": {2}}},
    ),
    "registers": (
        rows("time,address,value", lambda n: f"{at(n // 2)},{40_001 + n % 2},{n % 2}"),
        {"pump": {"40001": {0}, "40002": {1}}},
    ),
    "the second site far down the file": (
        rows("time,site,a,b", lambda n: f"{at(n % 12_000)},s{n // 12_000},{n // 12_000},2", 24_000),
        {"pump/s0": {"a": {0}, "b": {2}}, "pump/s1": {"a": {1}, "b": {2}}},
    ),
    "a device that joins at the very end": (
        rows("time,host,a,b", lambda n: f"{at(n)},h0,0,2", 12_000) + f"{at(12_000)},h1,1,2\n",
        {"pump": {"a": {0}, "b": {2}}, "pump/h1": {"a": {1}, "b": {2}}},
    ),
    "tags of two hosts": (
        rows(
            "_time,_value,_field,host", lambda n: f"{at(n % 5)},{n // 5},f{n // 10},h{n // 5 % 2}"
        ),
        {"pump": {"h0.f0": {0}, "h1.f0": {1}, "h0.f1": {2}, "h1.f1": {3}}},
    ),
    "tags that are each of one host": (
        rows("time,tag,value,host", lambda n: f"{at(n // 2)},f{n % 2},{n % 2},h{n % 2}"),
        {"pump": {"f0": {0}, "f1": {1}}},
    ),
    "numbered tags": (
        rows("tagid,floatvalue,dataintegrity,time", lambda n: f"{n % 2},{n % 2},192,{at(n // 2)}"),
        {"pump": {"0": {0}, "1": {1}}},
    ),
    "quantities of devices, each at a time of its own": (
        rows("time,device,what,value", lambda n: f"{at(n)},d{n // 2 % 2},{'ab'[n % 2]},{n % 4}"),
        {"pump": {"a.d0": {0}, "b.d0": {1}, "a.d1": {2}, "b.d1": {3}}},
    ),
    "entities, some with attributes": (
        rows(
            "entity_id,state,last_changed,humidity",
            lambda n: f"fan,auto,{at(n)},40" if n < 10 else f"flow,7,{at(n - 10)}",
        ),
        {"pump": {"fan.humidity": {40}, "flow": {7}}},
    ),
}


@pytest.mark.parametrize("case", APART)
def test_series_are_never_merged(table, case):
    text, expected = APART[case]
    found = table(text)
    assert (series(found), found.rejects) == (expected, [])


@pytest.mark.parametrize(
    "text",
    [
        rows("time,mode,a,b", lambda n: f"{at(n // 10)},{'ab'[n % 3 == 0]},{n},2", 100),
        rows("time,name,a,b", lambda n: f"{at(n - (n > 9))},recipe {n // 10 % 2},{n},2", 40),
        rows("time,sensor,a,b", lambda n: f"{at(n)},{511 + n % 3},{n},2"),
        rows("time,run,a,b", lambda n: f"{n % 10},{'ab'[n // 10]},{n},2"),
        rows("time,note,a,b", lambda n: f"{at(n // 10)},job x{n},{n},2"),
        rows("time,crew,a,b", lambda n: f"{at(480 * n)},{'xyz'[n % 3]},{n},2"),
    ],
    ids=[
        "a mode under a coarse clock",
        "recipes",
        "a noisy reading",
        "test runs",
        "free text",
        "shifts",
    ],
)
def test_text_that_merely_changes_parts_nothing(table, text):
    assert list(series(table(text))) == ["pump"]


def test_the_user_can_say_what_a_column_of_names_is(table):
    text = rows("time,which,a,b", lambda n: f"{at(n // 2)},m{n % 2},1,2")
    assert list(series(table(text, asset_column="which"))) == ["m0", "m1"]
    assert table(text, channel_column="which").channels == ["m0.a", "m0.b", "m1.a", "m1.b"]
    assert list(series(table(text, exclude=["which"]))) == ["pump"]


SETTINGS = "Input,Gain,Offset\n" + "".join(f"{n},1.0,0.5\n" for n in range(17))
LINED_UP = {
    "a word before the names": rows(";Columns, time,a,b", lambda n: f"{n},1.5,2.5"),
    "a word before spaced names": rows("#Fields: time a b", lambda n: f"{n} 1.5 2.5"),
    "a title before the names": rows("Logger 7,time,a,b", lambda n: f"{at(n)},1.5,2.5"),
    "one name for date and time": rows("time,a,b", lambda n: f"{at(n, '%F,%T')},1.5,2.5"),
    "an index with no name": rows("time,a,b", lambda n: f"{n},{at(n)},1.5,2.5"),
    "units with no names": rows("time,a,b", lambda n: f"{at(n)},1.5,C,2.5,%"),
    "settings above": SETTINGS + rows("time,a,b", lambda n: f"{at(n)},1.5,2.5"),
    "settings of the same shape": SETTINGS + "\n" + rows("#,a,b", lambda n: f"{n},1.5,2.5", 40),
    "events above": rows("time,event,code", lambda n: f"{at(n)},start,7", 3)
    + rows("time,a,b", lambda n: f"{at(n)},1.5,2.5"),
    "parts of the date": rows("time,year,hour,a,b", lambda n: f"{at(n)},2026,14,1.5,2.5"),
}


@pytest.mark.parametrize("case", LINED_UP)
def test_names_stand_over_their_own_columns(table, case):
    found = table(LINED_UP[case])
    assert (series(found), found.rejects) == ({"pump": {"a": {1.5}, "b": {2.5}}}, [])


def test_channels_whose_own_times_drift_apart_are_refused_with_the_way_out(table):
    header = "a Time,a,b Time,b"
    assert table(rows(header, lambda n: f"{at(n)},1,{at(n + 0.1)},2")).channels == ["a", "b"]
    text = rows(header, lambda n: f"{at(n)},1,{at(2 * n)},2")
    with pytest.raises(ValueError, match=r"own times.*--time and --include"):
        table(text)
    assert table(text, time="b Time", include=["b"]).times[-1] == T + 38 * 60


def test_a_table_that_is_passed_over_is_reported_and_can_be_chosen(table):
    assert "17 rows from line 2" in table(LINED_UP["settings above"]).ignored["an earlier table"]
    assert table(LINED_UP["settings above"], header=1).column("Offset") == [0.5] * 17


def test_further_tables_are_logged_once(table, caplog):
    text = rows("time,a", lambda n: f"{at(n)},1", 40) + "time,b\ntime,c\ntime,d\n"
    assert len(table(text).rows) == 40
    assert caplog.text.count("a second table") == 1


def test_a_remark_between_rows_loses_none_of_those_before_it(table):
    text = rows("time,a", lambda n: f"{at(n)},1" if n != 3 else "\nrestarted,by hand", 40)
    assert len(table(text).rows) == 39


def test_a_header_that_lacks_a_name_is_refused_until_confirmed(table):
    text = rows("time,flow,power", lambda n: f"{at(n)},1.5,2.5,3.5")
    with pytest.raises(ValueError, match=r"names 3 columns, but the rows have 4 cells.*--header"):
        table(text)
    assert table(text, header=1).channels == ["flow", "power", "column_4"]


def test_one_name_may_head_a_group_of_readings(table):
    found = table(rows("Year\tMonth\tDay\tHour\tProbes", lambda n: f"2026\t5\t19\t{n}\t1\t2\t3.5"))
    assert found.channels == ["Probes", "column_6", "column_7"]


def test_columns_past_a_header_of_times_alone_are_named_by_position(table):
    found = table(rows("date\ttime", lambda n: f"2026-05-19\t{n}:00\t1.5\t2.5"))
    assert (found.channels, np.diff(found.times)[0]) == (["column_3", "column_4"], 3_600)


@pytest.mark.parametrize(
    ("header", "channels"), [("a\tb", ["a", "b", "column_3"]), ("a\tb\tc\td", ["a", "b", "c"])]
)
def test_names_that_nothing_lines_up_are_refused_until_confirmed(table, header, channels):
    text = rows(header, lambda n: "1.5\t2.5\t3.5")
    with pytest.raises(ValueError, match=r"but the rows have 3 cells.*--header"):
        table(text)
    assert table(text, header=1).channels == channels
    assert table(text, header=0).channels == ["column_1", "column_2", "column_3"]


def test_a_table_that_holds_little_of_its_file_is_refused_with_the_way_out(table):
    text = rows("Input,Gain", lambda n: f"{n},1.0", 600)
    text += rows("time,a,b", lambda n: f"{at(n)},1,2", 1_500)
    with pytest.raises(ValueError, match=r"only 600 rows fit.*line 602.*--header"):
        table(text)
    assert len(table(text, header=602).rows) == 1_500


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a Quality", "Good", "Bad"),
        ("a.StatusCode", 0, 0x80310000),
        ("a_qc", 1, 4),
        ("Quality(a)", "Good", "Bad"),
        ("a_flag", "", "bad"),
        ("Quality", 192, 24),
        ("Quality", "Uncertain", "Bad_NoCommunication"),
        ("valid", "true", "false"),
        ("_QUALITY", 192, 0),
        ("Qualität", 192, 0),
        ("a_quality", "Gut", "Schlecht"),
        ("a_quality", "0xC0", "0x18"),
        ("a_status", 192, 24),
    ],
)
def test_a_value_marked_bad_is_missing(table, name, good, bad):
    found = table(
        rows(f"time,a,{name}", lambda n: f"{at(n)},7,{good}" if n % 5 else f"{at(n)},0,{bad}")
    )
    assert (found.channels, found.column("a")) == (["a"], [7] * 16)
    assert found.ignored == {name: "a quality mark"}


def test_each_of_several_marks_is_about_the_column_before_it(table):
    found = table(rows("time,a,Quality,b,Quality", lambda n: f"{at(n)},7,{192 * (n > 3)},2,192"))
    assert (len(found.column("a")), len(found.column("b"))) == (16, 20)


def test_a_mark_may_share_only_a_stem_with_its_channel(table):
    found = table(rows("time,a.Value,a.Quality,b", lambda n: f"{at(n)},7,{192 * (n > 3)},2"))
    assert (len(found.column("a.Value")), len(found.column("b"))) == (16, 20)


def test_a_status_that_is_blank_for_long_can_still_say_bad(table):
    text = rows("time,tag,value,status", lambda n: f"{at(n)},a,7,", 12_000)
    assert set(table(text + f"{at(12_000)},a,0,Bad\n").column("a")) == {7}


def test_marks_and_marker_rows_in_long_format(table):
    text = rows("VarName;Time;VarValue;Validity", lambda n: f"a;{at(n)};{n};{1 + (n == 3)}", 6)
    found = table(text + f"$RT_OFF$;{at(6)};0;1\n")
    assert (found.channels, found.column("a")) == (["a"], [0, 1, 2, 4, 5])


@pytest.mark.parametrize(
    "name", ["quality", "status", "Q", "air_quality", "a_status", "a_flag", "good", "NO"]
)
def test_a_reading_with_such_a_name_is_a_channel(table, name):
    found = table(rows(f"{name},time,a", lambda n: f"{n * 7 % 5},{at(n)},7"))
    assert (found.channels, len(found.column("a"))) == ([name, "a"], 20)


def units_of(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    records = [r for delivery in read_file(tmp_path / "a.csv") for r in delivery.records]
    return {name: unit for r in records for name, unit in (r.units or {}).items()}


@pytest.mark.parametrize(
    ("text", "units"),
    [
        (f"time,a (kW),b [m/s^2],c (left)\n{T},1,2,3\n", {"a (kW)": "kW", "b [m/s^2]": "m/s^2"}),
        (f"time,a,b\nTS,Deg C,l/min\n{T},1,2\n", {"a": "Deg C", "b": "l/min"}),
        (f"time,a,b\n{T},1480hPa,61.2%RH\n", {"a": "hPa", "b": "%RH"}),
        (f"time,tag,value,unit\n{T},a,1,bar\n{T},b,2,°C\n", {"a": "bar", "b": "°C"}),
        (f'{{"time": {T}, "a": {{"value": 1, "unit": "bar"}}}}\n', {"a": "bar"}),
    ],
)
def test_stated_units_are_kept(tmp_path, text, units):
    assert units_of(tmp_path, text) == units


def test_a_unit_may_change_its_prefix(table):
    assert table(f"time,a\n{T},1.044 kW\n{T + 1},888 W\n").column("a") == [1_044, 888]
    late = table(rows("time,a", lambda n: f"{T + n},{'2 kW' if n < 600 else '500 W'}", 601))
    assert late.column("a")[-2:] == [2, 0.5]
    long = table(f"time,tag,value,unit\n{T},a,900,W\n{T + 1},a,1.5,kW\n")
    assert long.column("a") == [900, 1_500]


def test_exponents_of_either_sign_are_not_units(table):
    found = table(rows("Time (s),a", lambda n: f"{(n + 1) * 0.025:.3E},1".replace("E-0", "E-"), 8))
    assert found.times == pytest.approx([(n + 1) * 0.025 for n in range(8)])


def test_words_for_missing_values_read_the_same_once_they_are_known(table, monkeypatch):
    text = rows(
        "time,a,b", lambda n: f"{T + n},{'Bad' if n % 3 else 1},{'Bad' if n % 50 == 1 else 2}", 200
    )
    whole = table(text)
    monkeypatch.setattr("streamsfa_connectors.tables.files.MAX_LINE_BYTES", 256)
    assert (table(text).rows, len(whole.rows)) == (whole.rows, 200)


def test_another_encoding_can_be_named(table):
    text = f"time,температура\n{T},1\n".encode("cp1251")
    assert table(text, encoding="windows-1251").channels == ["температура"]
    with pytest.raises(ValueError, match="unknown encoding"):
        TableOptions(encoding="klingon")


def lines(*messages):
    return "".join(f"{json.dumps(message)}\n" for message in messages)


def test_a_file_of_messages_from_two_devices_is_parted_from_its_first_row(table):
    text = lines(*({"ts": T + n, "device_id": "ab"[n % 2], "x": n % 2, "y": 2} for n in range(9)))
    assert series(table(text)) == {"pump/a": {"x": {0}, "y": {2}}, "pump/b": {"x": {1}, "y": {2}}}


def test_a_file_of_values_under_an_unknown_key_is_named_by_it(table):
    text = lines(*({"ts": T + n // 2, "what": "ab"[n % 2], "value": n % 2} for n in range(20)))
    assert series(table(text)) == {"pump": {"a": {0}, "b": {1}}}


def test_line_protocol_is_read_from_a_file(table):
    text = rows("# DML", lambda n: f"motor,end=de rms={n},rpm=1480i {(T + n) * 10**9}", 3)
    found = table(text + "motor rms=\n")
    assert found.rows == [
        ("pump", T + n, {"motor.de.rms": n, "motor.de.rpm": 1480}) for n in range(3)
    ]
    assert found.rejected_lines == [5]


def test_a_layout_stored_in_format_1_keeps_its_channels(tmp_path):
    path = tmp_path / "pump.jsonl"
    path.write_text(lines({"sensorId": "flow", "time": T, "value": 1}))
    content = Content.open(path)
    stored = Layout.model_validate({"encoding": "utf_8", "options": {}, "json_lines": True})
    rotated, new = (infer(content, TableOptions(), True, before) for before in (stored, None))
    readers = (Reader("", "pump", layout, Cursor()) for layout in (stored, rotated, new))
    channels = [Collected([reader.read(content, 999, True)]).channels for reader in readers]
    content.close()
    assert channels == [["value"], ["value"], ["flow"]]


@pytest.mark.parametrize(("start", "name"), [(b"\x89HDF\r\n", "HDF5"), (b"<?xml v", "XML")])
def test_a_format_that_is_not_read_says_so(table, start, name):
    with pytest.raises(ValueError, match=f"{name}, a format that is not read"):
        table(start + b"1,2\n3,4\n")


@pytest.mark.parametrize(
    ("header", "line", "expected"),
    [
        (
            "time,tag,value,host",
            lambda n: f"{at(n // 2)},f{n % 2},{n % 2},h{n % 2}",
            {"pump": {"f0": {0}, "f1": {1}}},
        ),
        (
            "time,device,a,b",
            lambda n: f"{at(n // 2)},m{n % 2},{n % 2},2",
            {"pump": {"a": {0}, "b": {2}}, "pump/m1": {"a": {1}, "b": {2}}},
        ),
    ],
)
def test_a_file_that_grows_row_by_row_keeps_its_names(tmp_path, header, line, expected):
    path, found = tmp_path / "pump.csv", Collected()
    layout, cursor = None, Cursor()
    for count in range(1, 40):
        path.write_text(rows(header, line, count))
        with closing(Content.open(path)) as content:
            layout = infer(content, TableOptions(), False, layout)
            found.add(Reader("", "pump", layout, cursor).read(content, 9_999, False))
    assert series(found) == expected
