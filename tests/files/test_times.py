import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamsfa_connectors.tables import files
from streamsfa_connectors.times.values import parse_time, zone
from tests.files.collect import utc

MOMENT = utc("2024-03-14 17:05:09")


def column(times, name="time"):
    return f"{name};a\n" + "".join(f"{time};1\n" for time in times)


@pytest.mark.parametrize(
    ("text", "after"),
    [
        ("2024-03-14T17:05:09", 0),
        ("2024-03-14T17:05:09.25Z", 0.25),
        ("2024-03-14 18:05:09+01:00", 0),
        ("2024-03-14T12:05:09.123456789-0500", 0.123456),
        ("2024-03-14 17:05:09 UTC", 0),
        ("2024-03-14 18:05:09 +0100 CET", 0),
        ("2024-03-14 17:05:09,5", 0.5),
        ("2024/3/14 17:05", -9),
        ("14.03.2024 17:05:09", 0),
        ("14-03-2024 17:05:09", 0),
        ("3/14/2024 5:05:09 PM", 0),
        ("03/14/24 05:05:09 pm", 0),
        ("14 Mar 2024 17:05:09", 0),
        ("14-MAR-24 17:05:09", 0),
        ("March 14, 2024 at 5:05 PM", -9),
        ("Thu Mar 14 17:05:09 2024", 0),
        ("Thu, 14 Mar 2024 17:05:09 GMT", 0),
        ("2024-03-14_17-05-09", 0),
        ("20240314170509", 0),
        ("20240314T170509Z", 0),
        ("2024-03-14 24:00:00", 24_891),
        ("2024-03-14", -61_509),
        ("1710435909", 0),
        ("1710435909250", 0.25),
        ("1710435909000000000", 0),
        ("133549095090000000", 0),
        ("638460327090000000", 0),
        ("14 03 2024 17:05", -9),
        ("2024-03-14 17:05:09:250", 0.25),
        ("2024-03-14T18:05:09+01:00[Europe/Berlin]", 0),
        ("14/Mar/2024:17:05:09 +0000", 0),
        ("[2024-03-14 17:05:09]", 0),
        ("DT#2024-03-14-17:05:09", 0),
        ("2024-03-14-17.05.09.250000", 0.25),
        ("14-MAR-24 05.05.09.000000 PM", 0),
        ("14.03.2024 17.05", -9),
        ("14/03/2024 17h05", -9),
        ("14/03/2024 5:05:09 p. m.", 0),
        ("14 Sept 2024 17:05:09", 184 * 86_400),
        ("2024年3月14日 17:05:09", 0),
        ("2024-03-14 17:05:09 +0000 UTC", 0),
        ("Thu Mar 14 2024 18:05:09 GMT+0100 (Central European Standard Time)", 0),
    ],
)
def test_a_table_and_a_message_read_the_common_spellings_alike(table, text, after):
    expected = pytest.approx(MOMENT + after, abs=1e-5, rel=0)
    assert table(column([text])).times == [expected]
    assert parse_time(text, after=MOMENT) == expected


def test_dates_packed_into_digits_are_not_epoch_times(table):
    assert table(column([2024031423, 2024031500])).times[1] == utc("2024-03-15")
    assert table(column([240314170508, 240314170509])).times[1] == MOMENT
    assert table(column([2024031459, 2024031460])).times[1] == 2024031460


def test_a_span_of_time_is_not_read_as_an_offset(table):
    with pytest.raises(ValueError, match="a span of time"):
        table(column(f"2024-03-14 {hour:02}:00-{hour + 1:02}:00" for hour in range(8)))


def test_a_duration_beside_a_date_in_parts_is_not_its_time_of_day(table):
    assert table("year,month,day,sunshine,a\n2024,3,14,05:30,1\n").times == [utc("2024-03-14")]


def test_a_spreadsheets_days_are_a_time(table):
    assert table(column(["45365.711909722"])).times == [MOMENT]


@pytest.mark.parametrize("value", [None, True, "soon", "nan", float("inf"), 10**30, [1]])
def test_what_is_not_a_time_is_refused(value):
    with pytest.raises(ValueError, match="is not a time"):
        parse_time(value)


def test_a_repeated_local_time_follows_the_one_before():
    first = parse_time("2024-10-27 02:30", zone("Europe/Berlin"))
    assert first == utc("2024-10-27 00:30")
    assert parse_time("2024-10-27 02:30", zone("Europe/Berlin"), after=first + 1) == first + 3_600


def test_spellings_may_be_mixed(table):
    times = ["2024-03-14 23:59:59.5", "2024-03-15", "2024-03-15T01:00:01+01:00"]
    assert np.diff(table(column(times)).times).tolist() == [0.5, 1]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Year,Month,Day,Hour,Minute,Second", "2024,3,14,17,5,9"),
        ("#YY,MM,DD,hh,mm,ss", "24,03,14,17,05,09"),
        ("year,doy,hour,min,sec", "2024,74,17,5,9"),
        ("year,month,day,time", "2024,3,14,17:05:09"),
        ("Year,Day,HHMMSS", "2024,74,170509"),
        ("Año,Mes,Día,Hora,Minuto,Segundo", "2024,3,14,17,5,9"),
        ("logged", "1710435909"),
        ("Date,Time", "2024-03-14,18:05:09+01:00"),
        ("Time,Date", "5:05:09 PM,3/14/2024"),
        ("Date,Time", "14/03/2024,17.05.09"),
        ("Date,Time", "20240314,170509"),
        ("Date,Time", "3/14/2024,5:05:09 p"),
        ("Date,Time,ms", "2024-03-14,17:05:09,0"),
        ('"Date Time, GMT+02:00"', "2024-03-14 19:05:09"),
        ("installed,time", "2020-01-01 08:00:00,2024-03-14 17:05:09"),
    ],
)
def test_the_time_may_be_spread_over_columns(table, header, row):
    assert table(f"{header},a\n{row},1.5\n").rows == [("pump", MOMENT, {"a": 1.5})]


@pytest.mark.parametrize(
    ("name", "texts", "seconds"),
    [
        ("Time (s)", [0, 0.5], [0, 0.5]),
        ("t", [1, 2], [1, 2]),
        ("time", [-2, -1.5, 0], [-2, -1.5, 0]),
        ("millis", [500, 1500], [0.5, 1.5]),
        ("Elapsed [min]", [1, 2], [60, 120]),
        ("time", ["25:00:00", "25:00:01.5"], [90_000, 90_001.5]),
        ("time", ["23:59:59", "00:00:01"], [86_399, 86_401]),
        ("time", [100, 101, 0, 1], [100, 101, 102, 103]),
        ("T", [20, 21], [None, None]),
        ("t", [20, 22, 21], [None] * 3),
        ("TS_1", [20, 21], [None, None]),
        ("cycle time", [1, 2], [None, None]),
    ],
)
def test_elapsed_time_is_read_in_its_unit_and_never_starts_again(table, name, texts, seconds):
    assert table(column(texts, name)).times == seconds


def test_the_time_of_a_daily_maximum_is_not_the_rows_time(table):
    assert table("date,high,at\n2024-03-14,1.5,17:05\n").times == [utc("2024-03-14")]


def test_a_date_alone_is_not_used_where_there_is_more(table):
    assert table("date,timestamp,a\n2024-03-14,1710435909,1\n").times == [MOMENT]
    with pytest.raises(ValueError, match="column 'time', which holds 'noon'"):
        table("date,time,a\n2024-03-14,noon,1\n")


def test_epoch_times_need_no_header(table):
    assert table("1710435909,1.5\n1710435910,2.5\n").times == [MOMENT, MOMENT + 1]


@pytest.mark.parametrize(
    ("name", "texts", "first"),
    [
        ("time", ["03/04/2024 10:00", "13/04/2024 10:00"], "2024-04-03"),
        ("time", ["03/04/2024 10:00", "03/14/2024 10:00"], "2024-03-04"),
        ("time", ["03/04/2024 10:00", "03/04/2024 22:00", "04/04/2024 10:00"], "2024-04-03"),
        ("time", ["03/04/2024 10:00", "03/04/2024 22:00", "03/05/2024 10:00"], "2024-03-04"),
        ("time", ["11/03/2024 10:00", "12/03/2024 10:00", "01/04/2024 10:00"], "2024-03-11"),
        ("time", ["24-03-14 10:00", "24-03-14 22:00", "24-03-15 10:00"], "2024-03-14"),
        ("time", ["01/01/2024 10:00"], "2024-01-01"),
        ("Date (DD/MM/YYYY)", ["03/04/2024 10:00"], "2024-04-03"),
        ("time", ["03/04/2024 10:00"] * 20_000 + ["13/04/2024 10:00"], "2024-04-03"),
    ],
    ids=range(9),
)
def test_day_and_month_are_told_apart_by_the_data(table, name, texts, first):
    assert table(column(texts, name)).times[0] == utc(f"{first} 10:00")


@pytest.mark.parametrize(
    "texts", [["03/04/2024 10:00", "03/04/2024 11:00"], ["03.04.2024", "04.04.2024", "05.04.2024"]]
)
def test_where_they_cannot_be_the_message_names_the_option(table, texts):
    with pytest.raises(ValueError, match=r"03.04.2024.* dmy and mdy.*--date-order"):
        table(column(texts))
    assert table(column(texts), date_order="mdy").times[0] // 86_400 == utc("2024-03-04") // 86_400


def wall_clock(start, minutes, count, place="Europe/Berlin"):
    moments = [
        datetime.fromisoformat(start).replace(tzinfo=UTC) + timedelta(minutes=minutes * n)
        for n in range(count)
    ]
    texts = [f"{moment.astimezone(ZoneInfo(place)):%Y-%m-%d %H:%M}" for moment in moments]
    return texts, [moment.timestamp() for moment in moments]


@pytest.mark.parametrize("minutes", [5, 30, 60])
@pytest.mark.parametrize("start", ["2024-10-26 23:00", "2024-03-30 23:00"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_zone_gives_true_times_over_a_daylight_saving_change(
    table, minutes, start, order, monkeypatch
):
    monkeypatch.setattr(files, "MAX_LINE_BYTES", 128)
    texts, expected = wall_clock(start, minutes, 240 // minutes + 1)
    assert table(column(texts[::order]), timezone="Europe/Berlin").times == expected


def test_with_no_zone_times_stay_as_written_when_the_clock_goes_back(table):
    texts, _ = wall_clock("2024-10-26 22:00", 30, 12)
    assert table(column(texts)).times == [utc(text) for text in texts]


@pytest.mark.parametrize(
    ("texts", "hours"),
    [
        (["2024-10-27 02:30 CEST", "2024-10-27 02:30 CET"], [0.5, 1.5]),
        (["27 Oct 2024 01:00 EDT"], [5]),
    ],
)
def test_a_zones_abbreviation_counts(table, texts, hours):
    expected = [utc("2024-10-27") + 3_600 * hour for hour in hours]
    assert table(column(texts)).times == list(map(parse_time, texts)) == expected


def test_an_abbreviation_of_several_zones_needs_the_zone(table):
    text = "2024-03-14 22:35:09 IST"
    for read in lambda: table(column([text])), lambda: parse_time(text):
        with pytest.raises(ValueError, match=r"IST.*--timezone"):
            read()
    assert table(column([text]), timezone="Asia/Kolkata").times == [MOMENT]
    assert parse_time(text, zone("Asia/Kolkata")) == MOMENT


def as_messages(times):
    return "".join(f'{{"time": {json.dumps(time)}, "a": 1}}\n' for time in times)


@pytest.mark.parametrize("form", [column, as_messages])
@pytest.mark.parametrize(
    ("format", "value"),
    [
        ("%Y %j %Hh%Mm%S", "2024 074 17h05m09"),
        ("%d~%m~%Y %H:%M:%S.%f%z", "14~03~2024 18:05:09.000+0100"),
        ("labview", 3_793_280_709),
        ("excel", 45365.711909722),
        ("min", MOMENT / 60),
    ],
)
def test_a_time_format_settles_any_spelling_or_unit(table, form, format, value):
    assert (
        table(form([value] * 2), time_format=format).times == [pytest.approx(MOMENT, abs=1e-3)] * 2
    )


def test_a_time_format_that_is_none_is_refused(table):
    with pytest.raises(ValueError, match="neither a pattern"):
        table(column([1]), time_format="dd.mm.yyyy")


def test_the_time_can_be_set_aside(table):
    assert table(column(["soon", "later"]), time=False).times == [None, None]


@pytest.mark.parametrize("form", [column, as_messages])
@pytest.mark.parametrize(
    ("start", "step"),
    [(3_793_280_709, 60), (10**9, 60_000_000), (7 * 10**8, 2_000)],
    ids=["seconds since 1904", "a radio's microseconds", "a week of milliseconds"],
)
def test_counts_that_only_look_like_epoch_times_are_refused(table, form, start, step):
    with pytest.raises(ValueError, match="--time-format"):
        table(form([start + step * n for n in range(9)]))


@pytest.mark.parametrize("form", [column, as_messages])
@pytest.mark.parametrize(
    ("counts", "seconds"),
    [
        ([9_000, 11_000, 13_000, 1_000, 3_000], [9, 11, 13, 15, 17]),
        ([0, 600, 1_200], [0, 600, 1_200]),
    ],
)
def test_the_pace_of_a_count_tells_milliseconds_from_seconds(table, form, counts, seconds):
    assert table(form(counts)).times == seconds
    assert table(form(counts[:3]), time_format="s").times == counts[:3]


@pytest.mark.parametrize("form", [column, as_messages])
def test_rows_dated_1970_after_a_reboot_take_their_place(table, form):
    unset = ["1970-01-01 00:00:03", "1970-01-01 00:01:03"]
    times = [*unset, "2024-03-14 10:00", "2024-03-14 10:01", *unset, "2024-03-14 10:04"]
    seconds = np.array(table(form(times)).times) - utc("2024-03-14 10:00")
    assert seconds.tolist() == [-120, -60, 0, 60, 61, 121, 240]


@pytest.mark.parametrize("minutes", [10, 30])
def test_messages_keep_true_times_over_the_autumn_change(table, minutes):
    texts, expected = wall_clock("2024-10-26 23:00", minutes, 240 // minutes)
    assert table(as_messages(texts), timezone="Europe/Berlin").times == expected


def test_day_and_month_in_messages_are_told_apart_by_the_file(table):
    assert table(as_messages(["03/04/2024 10:00", "13/04/2024 10:00"])).times[0] == utc(
        "2024-04-03 10:00"
    )
    assert "--date-order" in table(as_messages(["03/04/2024 10:00"])).rejects[0].reason


def test_a_date_may_be_in_the_first_columns_with_no_header(table):
    assert table("2024,3,14,17,5,9,1.5\n").rows == [("pump", MOMENT, {"column_7": 1.5})]


ZONE_COLUMNS = [
    ("tz", "+02:00", 2),
    ("tz", "-0330", -3.5),
    ("Time Zone", "CEST", 2),
    ("tz_cd", "edt", -4),
    ("timezone", "Asia/Kolkata", 5.5),
    ("utc_offset", "-5", -5),
    ("utc_offset", "5.75", 5.75),
    ("UTC offset", "02:00:00", 2),
    ("gmtOffset", "7200", 2),
    ("utc_offset_min", "120", 2),
    ("zone", "UTC+2", 2),
    ("zone", "PDT", -7),
    ("offset", "+02:00", 2),
    ("where", "Asia/Tokyo", 9),
]


@pytest.mark.parametrize(("name", "zone", "hours"), ZONE_COLUMNS)
@pytest.mark.parametrize(("header", "gap"), [("time", " "), ("date,time", ",")])
def test_a_zone_in_its_own_column_places_the_time(table, header, gap, name, zone, hours):
    found = table(f"{header},{name},a\n2024-03-14{gap}17:05:09,{zone},1.5\n")
    assert found.rows == [("pump", MOMENT - 3_600 * hours, {"a": 1.5})]


@pytest.mark.parametrize(
    "zones", [("CEST", "CET"), ("+02:00", "+01:00"), ("2", "1"), ("Europe/Berlin",) * 2]
)
def test_a_zone_column_carries_rows_through_the_repeated_hour(table, zones):
    walls = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    lines = (f"2024-10-27 {wall},{zones[n > 2]},{n}.5\n" for n, wall in enumerate(walls))
    found = table("time,tz,a\n" + "".join(lines), timezone="Asia/Tokyo")
    assert found.times == [utc("2024-10-26 23:30") + 1_800 * n for n in range(6)]


def test_machines_in_one_file_may_each_have_a_zone(table):
    text = "time,tz,unit,a\n2024-03-14 18:05:09,Europe/Berlin,p,1\n2024-03-14 13:05:09,EDT,q,2\n"
    assert table(text, asset_column="unit").times == [MOMENT, MOMENT]


def test_zones_that_take_turns_tell_machines_apart(table):
    lines = (f"2024-03-14 12:{n // 2:02},{['CET', 'EST'][n % 2]},1.5,2\n" for n in range(20))
    found = table("time,tz,a,b\n" + "".join(lines))
    firsts = [("pump/CET", utc("2024-03-14 11:00")), ("pump/EST", utc("2024-03-14 17:00"))]
    assert [row[:2] for row in found.rows[::10]] == firsts


@pytest.mark.parametrize("time", ["2024-03-14T17:05:09Z", f"{MOMENT:.0f}"])
def test_a_zone_column_beside_a_true_time_is_no_channel(table, time):
    found = table(f"time,timezone,a\n{time},120,1.5\n")
    assert found.rows == [("pump", MOMENT, {"a": 1.5})]
    assert found.ignored == {"timezone": "part of the time"}


@pytest.mark.parametrize("zone", ["IST", "-330", "India Standard Time"])
def test_an_unclear_zone_column_is_refused_until_a_zone_is_given(table, zone):
    text = f"time,tz,a\n2024-03-14 22:35:09,{zone},1.5\n"
    with pytest.raises(ValueError, match=r"in column 'tz' does not tell the offset.*--timezone"):
        table(text)
    assert table(text, timezone="Asia/Kolkata", exclude=["tz"]).times == [MOMENT]


def test_a_row_with_an_unclear_zone_is_rejected(table):
    zones = ["CDT", "CDT", "CST", "", "CDT"]
    text = "time,tz,a\n" + "".join(f"2024-03-14 12:0{n},{z},1.5\n" for n, z in enumerate(zones))
    assert table(text).rejected_lines == [4, 5]
    assert table(text, timezone="America/Chicago").rejected_lines == [5]


@pytest.mark.parametrize(
    ("name", "cell"), [("zone", "WEST"), ("point", "PDT"), ("zone", "2"), ("offset", "-0.25")]
)
def test_a_column_that_only_resembles_a_zone_moves_no_time(table, name, cell):
    assert table(f"time,{name},a\n2024-03-14 17:05:09,{cell},1.5\n").times == [MOMENT]


@pytest.mark.parametrize(
    ("names", "cells"), [("Tx,Ty,Tz", "0,0,0"), ("TZ1,TZ2", "5,10"), ("a,TZ", "1.5,181.5")]
)
def test_a_sensor_that_is_named_like_a_zone_is_a_channel(table, names, cells):
    found = table(f"time,{names}\n2024-03-14 17:05:09,{cells}\n")
    assert (found.times, found.channels) == ([MOMENT], names.split(","))
