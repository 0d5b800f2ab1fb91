from dataclasses import replace
from zoneinfo import ZoneInfo

import pytest

from streamsfa.fleet import phrases
from streamsfa.fleet.output import Event
from streamsfa.views import ranking, summary, words
from streamsfa.views.episodes import Episode, Story, windows
from streamsfa.views.overview import AssetState, Overview

MONDAY = 1_790_000_000.0  # 14:13:20 in UTC
DAY = 86_400
HOT = {"sensor": "bearing_t", "share": 0.9, "observed": 71.02, "expected": 62.04}


def at(seq):
    return {"seq": seq, "time": MONDAY + 60 * seq}


def event(kind, seq, **fields):
    return Event("pump", kind, **at(seq), **fields)


def test_troubles_rank_by_kind_then_size_and_below_them_the_acknowledged():
    worn = AssetState("d", "drifting", wear=5.0, wear_limit=4.0, unseen=["drift"])
    alarm = AssetState("y", "alarm", score=2.0, unseen=["alarm"])
    order = [
        replace(alarm, name="zz", severity="critical"),
        replace(alarm, name="z", score=900.0),
        alarm,
        AssetState("tripped", "idle", episode_kind="alarm", unseen=["alarm"]),
        replace(worn, name="x", wear=50.0),
        worn,
        AssetState("w", "ok", sensor_faults={"flow": "stuck"}, unseen=["sensor_fault"]),
        AssetState("v", "ok", silent=True, unseen=["silent"]),
        AssetState("over", "ok", unseen=["alarm"]),
        AssetState("c", "alarm", score=900.0, acknowledged=True),
        replace(alarm, name="muted", muted_until=MONDAY),
        AssetState("u", "ok", wear=3.9, wear_limit=4.0),
        AssetState("b", "ok", wear=0.1, wear_limit=4.0),
        AssetState("pump-2", "learning"),
        AssetState("Pump-10", "learning"),
    ]
    keys = [ranking.rank(state) for state in order]
    assert keys == sorted(set(keys))


def test_a_pump_that_alarms_and_trips_is_not_plain_idle():
    state = AssetState("pump", "idle", episode_kind="alarm", unseen=["alarm"])
    assert (ranking.condition(state), words.brief(state)) == ("alarm", ["Stopped during an alarm"])
    tripped = replace(state, limits=["t > 90"])
    assert words.brief(tripped) == ["Stopped after a hard limit", "hard limit: t > 90"]


def test_a_frozen_logger_is_not_also_listed_as_stuck_sensors():
    faults = {"a": "stuck", "b": "stuck", "c": "missing"}
    state = AssetState("pump", "ok", silent=True, frozen=True, sensor_faults=faults)
    assert words.brief(state) == ["Its logger repeats the same row", "c gives no value"]


def test_a_frozen_logger_is_silent_although_its_stuck_sensors_score_an_alarm():
    state = AssetState("pump", "alarm", contributors=[HOT], silent=True, frozen=True)
    assert ranking.condition(state) == "silent"
    assert words.brief(state) == [words.verdict(state)] == ["Its logger repeats the same row"]
    assert summary.as_text(Overview([state]), False).splitlines()[2].split()[1:3] == ["silent", "-"]


def test_a_drift_that_becomes_an_alarm_is_one_episode():
    ending = {"episode": 1, "start": at(10), "peak": at(40), "end": at(50), "contributors": [HOT]}
    story = Story(
        [
            event("drift_start", 10, episode=1, start=at(10)),
            event("sensor_fault", 12, sensor="flow"),
            event("alarm_start", 30, episode=1, start=at(10)),
            event("drift_end", 70, **ending),
            event("alarm_end", 70, **ending),
            event("accepted", 80, episode=1),
        ]
    )
    alarm, fault = story.episodes
    assert (fault.kind, fault.sensor, fault.end) == ("sensor_fault", "flow", None)
    assert words.told(alarm, AssetState("pump", zone="Europe/Berlin")) == (
        "Alarm 1 from 2026-09-21 16:23:20 (row 10) to 2026-09-21 17:03:20, for 40 min, then taken "
        "as normal. At its peak, 2026-09-21 16:53:20 (row 40): "
        "bearing_t is 71, 9 more than expected"
    )


def test_events_of_format_1_pair_up_although_drifts_have_no_number():
    story = Story(
        [
            event("alarm_end", 5, episode=1),  # its start is no longer kept
            event("drift_start", 10),
            event("alarm_start", 20, episode=2),
            event("new_normal", 30, episode=2),
            event("alarm_end", 30, episode=2),
            event("drift_end", 40),
        ]
    )
    found = [(e.kind, e.start["seq"], e.end["seq"], e.accepted) for e in story.episodes]
    assert found == [("drift", 10, 40, False), ("alarm", 20, 30, True)]


def test_an_open_episode_is_known_without_its_events():
    story = Story()
    story.catch_up(AssetState("pump", episode=3, episode_kind="alarm", start=at(9), blame=[HOT]))
    [episode] = story.episodes
    assert (episode.start, episode.end, episode.contributors) == (at(9), None, [HOT])


def test_short_episodes_are_kept_whole_and_long_ones_share_what_is_left():
    short, long = Episode("alarm", at(1000), end=at(1040)), Episode("alarm", at(10_000))
    granted = windows([short, long], newest=1_000_000, points=2000)
    assert sum((last - first) >> shift for first, last, shift in granted) <= 2000
    assert {(960, 1080, 0), (9960, 10_040, 0)} < set(granted)


def test_a_notice_gives_the_value_its_excess_its_course_and_what_lies_ahead():
    now = {"seq": 9000, "time": MONDAY}
    ahead = {"what": "zone D", "earliest": 13 * DAY, "latest": 21 * DAY, "in_rows": False}
    news = Event(
        "pump-7",
        "escalation",
        **now,
        contributors=[HOT],
        start={"seq": 1, "time": MONDAY - 6 * DAY},
        trend="rising",
        labels={"bearing_t": {"unit": "°C"}},
        forecasts=[ahead | {"seq": 8000, "time": MONDAY - DAY}],
    )
    assert words.notice(news, AssetState("pump-7", conditions=["motor_load"])) == (
        "bearing_t is 71 °C, 9 more than expected at this load, and rising since Tuesday; "
        "zone D in 12 to 20 days"
    )


@pytest.mark.parametrize(
    ("observed", "expected", "said"),
    [
        (1480.4, 1480.1, "Speed is 1,480.4 rpm, 0.3 more than expected"),
        (0.00012, 0.0005, "Speed is 0.00012 rpm, 0.00038 less than expected"),
        (5.0, None, "Speed is 5 rpm"),
        (None, 5.0, "Speed"),
    ],
)
def test_a_cause_shows_enough_digits_and_only_what_is_known(observed, expected, said):
    sensor = {"sensor": "n", "share": 1.0, "observed": observed, "expected": expected}
    assert phrases.cause(sensor, {"n": {"name": "Speed", "unit": "rpm"}}) == said


@pytest.mark.parametrize(
    ("earliest", "latest", "said"),
    [
        (0, 0, "at any moment"),
        (0, 5 * DAY, "within 5 days"),
        (600, 5 * DAY, "in 10 min to 5 days"),
        (7000, 7300, "in about 2 h"),
    ],
)
def test_a_near_forecast_reads_naturally(earliest, latest, said):
    assert phrases.forecast({"what": "D", "earliest": earliest, "latest": latest}) == f"D {said}"


@pytest.mark.parametrize("time", [-0.5, 1e15])
def test_a_time_that_is_no_date_is_given_in_seconds(time):
    assert words.clock(time, ZoneInfo("Europe/Berlin")) == f"{time:g} s"
