import dataclasses
import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamsfa import Monitor, VibrationFeatures
from streamsfa.fleet import fleet as fleet_module
from streamsfa.fleet.fields import why_left_out
from streamsfa.fleet.settings import AssetSettings
from streamsfa_connectors.records import MAX_CHANNELS, Records, Waveform
from tests.fleet.feeding import CHANNELS, T0, as_json, new_fleet, noise, pieces, scored_times, whole


def faulty(rows=400, channels=3):
    values = noise(rows, channels)
    values[rows // 2 : rows // 2 + 30, 0] += 30
    return values


@pytest.mark.parametrize("channels", [("z", "b", "k"), ("lone",)])
def test_with_even_times_the_readings_equal_the_monitors(channels):
    values = faulty(channels=len(channels))
    values[[0, 150], -1] = np.nan
    times = T0 + np.arange(400)
    ours = new_fleet().feed(Records("pump", channels, values, times)).readings
    theirs = Monitor(baseline=100).update_many(values, times, inputs=channels)
    assert theirs["alarm"].any()
    for column in ("seq", "status", "score", "wear", "slow_1", "sensor_faults", "contributors"):
        np.testing.assert_array_equal(ours[column], theirs[column])


def unruly_messages(seed):
    """Partial messages with every trouble: lag, loss, repeats, wild times, a late channel."""
    rng, messages, shift = np.random.default_rng(seed), [], 0
    for t, row in enumerate(faulty(240, 4)):
        shift -= 1000 * (rng.random() < 0.004)
        fields = dict(zip("dcba"[: 3 + (t > 20)], row, strict=False)) | {
            "rssi": -t,
            "Id": row[0] * (t > 40),
        }
        for part in [fields] if rng.random() < 0.5 else [dict([f]) for f in fields.items()]:
            offset = rng.choice([0, -1, -3, 1e9], p=[0.96, 0.02, 0.015, 0.005])
            messages += [(t + shift + offset, part)] * (rng.random() > 0.05)
        if rng.random() < 0.03:
            messages += messages[-rng.integers(1, 20) :]
    return messages


@given(st.integers(0, 99), st.sets(st.integers(1, 600), max_size=12), st.booleans())
def test_batching_and_restoring_never_change_a_result(seed, cuts, arrival):
    messages = unruly_messages(seed)
    at_once = new_fleet(baseline=80).feed(pieces(*messages, arrival=arrival))
    fleet, outputs = new_fleet(baseline=80), []
    for start, end in itertools.pairwise([0, *sorted(cuts), None]):
        if batch := messages[start:end]:
            outputs.append(fleet.feed(pieces(*batch, arrival=arrival)))
        if start % 2:
            saved, fleet = fleet.dump("pump"), new_fleet(baseline=80)
            fleet.restore("pump", saved)
    assert not at_once.rejects
    assert as_json(*outputs) == as_json(at_once)
    assert [event for output in outputs for event in output.events] == at_once.events
    assert sum((Counter(output.dropped) for output in outputs), Counter()) == at_once.dropped


@pytest.mark.parametrize(
    "name",
    ["uptime", "UptimeSec", "battery", "Battery (%)", "Wifi.RSSI", "linkquality", "ENERGY.Total",
     "aenergy.total", "flow_totalizer", "free_heap", "fCnt", "device_id", "BattV_Min"],
)  # fmt: skip
def test_housekeeping_is_left_out_by_name(name):
    assert why_left_out(name, AssetSettings())


@pytest.mark.parametrize(
    "name",
    ["Voltage", "total_pressure", "battery_temperature", "particle_count", "ID fan current",
     "x_band_1_2hz", "bath", "sequence_valve_pressure", "温度"],
)  # fmt: skip
def test_a_sensor_with_a_like_name_is_kept(name):
    assert why_left_out(name, AssetSettings()) is None


def test_keep_and_exclude_override_and_a_note_says_why_once():
    fleet = new_fleet(keep=["batt*"], exclude=["debug.*"])
    records = Records("pump", ("a", "battery", "debug.x", "rssi"), noise(5, 4))
    first, second = fleet.feed(records), fleet.feed(records)
    assert first.readings.inputs == ("a", "battery")
    assert set(fleet.ignored("pump")) == {"debug.x", "rssi"}
    assert any("'rssi'" in note and "radio" in note for note in first.notes)
    assert not second.notes


def test_a_kept_counter_stays_in_the_model():
    values = np.column_stack([noise(150, 1), np.arange(150), np.arange(150) ** 2])
    fleet = new_fleet(keep=["ste*"])
    fleet.feed(Records("pump", ("a", "steps", "turns"), values))
    assert set(fleet.ignored("pump")) == {"turns"}


def test_a_sensor_with_a_counters_name_is_watched_and_a_counter_is_not():
    values = np.column_stack([50 + noise(400), np.arange(400) % 256, np.arange(400) ** 1.5])
    values[350:, 1] += 20
    channels, fleet = ("a", "power_total", "Id", "seq", "energy_today"), new_fleet(baseline=300)
    output = fleet.feed(Records("pump", channels, values))
    assert set(fleet.ignored("pump")) == {"seq", "energy_today"}
    assert "Id" in output.readings.inputs
    alarm = next(event for event in output.events if event.kind == "alarm_start")
    assert alarm.contributors[0]["sensor"] == "power_total"


@pytest.mark.parametrize("junk_rows", [1, 40])
def test_junk_names_give_way_and_assets_with_rows_do_not(monkeypatch, junk_rows):
    monkeypatch.setattr(fleet_module, "MAX_ASSETS", 40)
    fleet, gone = new_fleet(), []
    fleet.feed(whole(range(50)))
    for number in range(200):
        gone += fleet.make_room()
        junk = dataclasses.replace(whole(range(junk_rows)), asset=f"{number:x}")
        assert not fleet.feed(junk).rejects
    assert "pump" in fleet.assets and len(fleet.assets) + len(gone) == 201
    assert [(event.asset, event.kind) for event in gone[0].events] == [("0", "removed")]


def test_an_asset_with_a_model_never_gives_way(monkeypatch):
    monkeypatch.setattr(fleet_module, "MAX_ASSETS", 1)
    fleet = new_fleet(baseline=50)
    fleet.feed(Records("pump", CHANNELS, noise(60), np.arange(60.0)))
    assert fleet.make_room() == []


def test_too_many_channels_are_refused_and_the_known_ones_go_on():
    flood = {f"x{number}": 1 for number in range(MAX_CHANNELS)}
    output = new_fleet().feed(pieces((0, {"a": 0}), (1, flood), (1, {"a": 1}), (2, {"a": 2})))
    assert "limit of 2,000 channels" in output.rejects[0].reason
    assert scored_times(output) == [0, 1, 2]


def test_too_many_assets_are_refused(monkeypatch):
    monkeypatch.setattr(fleet_module, "MAX_ASSETS", 2)
    fleet = new_fleet()
    outputs = [fleet.feed(dataclasses.replace(whole([0]), asset=name)) for name in "xyz"]
    assert list(fleet.assets) == ["x", "y"]
    assert "already 2 assets" in outputs[2].rejects[0].reason


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (Records("bad", CHANNELS, noise(4, 2), np.arange(4.0)), "shape"),
        (Records("bad", ("a", "a"), noise(4, 2), np.arange(4.0)), "two fields"),
        (Records("bad", CHANNELS, noise(4)), "no times"),
        (Records("x" * 300, CHANNELS, noise(4), np.arange(4.0)), "name"),
        (Waveform("bad", ("x",), noise(64, 1)), "sample rate"),
    ],
)
def test_one_bad_asset_never_stops_the_others(bad, reason):
    fleet = new_fleet(baseline="1h")
    output = fleet.feed(bad)
    assert reason in output.rejects[0].reason
    assert output.dropped["refused"]
    assert fleet.feed(whole(range(3))).readings.rows == 3


def test_a_snapshot_becomes_one_row_of_features_once():
    fleet, wave = new_fleet(), Waveform("pump", ("x", "y"), noise(2048, 2), 8000, T0)
    readings, features = fleet.feed(wave).readings, VibrationFeatures(8000)
    assert dict(zip(readings.inputs, readings.observed[0], strict=True)) == dict(
        zip(features.names("xy"), features.transform_many(wave.samples[None])[0], strict=True)
    )
    assert fleet.feed(wave).dropped == {"repeated": 1}


@pytest.mark.parametrize("size", [100, 256, 700])
def test_a_stream_gives_the_same_rows_however_it_is_cut_restored_or_redelivered(size):
    samples, options = noise(2560, 1), {"vibration": {"sample_rate": 1024, "window": 256}}

    def piece(start, size):
        part = samples[start : start + size]
        return Waveform("pump", ("x",), part, time=T0 + start / 1024, continuous=True)

    at_once = new_fleet(**options).feed(piece(0, 2560))
    fleet, outputs = new_fleet(**options), []
    for start in range(0, 2560, size):
        outputs += [fleet.feed(piece(start, size)), fleet.feed(piece(max(0, start - size), size))]
        saved, fleet = fleet.dump("pump"), new_fleet(**options)
        fleet.restore("pump", saved)
    assert scored_times(*outputs) == scored_times(at_once) == [n / 4 for n in range(10)]
    observed = np.vstack([output.readings.observed for output in outputs if output.readings])
    np.testing.assert_array_equal(observed, at_once.readings.observed)


def test_a_window_never_spans_a_lost_piece():
    fleet = new_fleet(vibration={"sample_rate": 100, "window": 150})
    waves = [Waveform("pump", ("x",), noise(100, 1), None, T0 + t, True) for t in (0, 2, 3)]
    assert scored_times(*map(fleet.feed, waves)) == [2]


def test_a_rebaseline_learns_again_and_goes_on_counting():
    fleet = new_fleet()
    fleet.feed(whole(range(210), faulty()[:210]))
    assert [e.kind for e in fleet.rebaseline("pump").events][-2:] == ["alarm_end", "rebaselined"]
    values = faulty()
    values[0] = values[209]
    output = fleet.feed(whole(range(209, 609), values))
    assert output.dropped == {"repeated": 1}
    assert output.readings.seq[0] == 211
    assert (output.events[0].kind, output.events[0].seq) == ("baseline_learned", 311)
    assert next(e.episode for e in output.events if e.kind == "alarm_start") == 2


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"baseline": 200}, "baseline was 100 and is 200"), ({"exclude": ["b"]}, "'b' is in the")],
)
def test_settings_that_do_not_fit_wait_for_a_rebaseline(change, reason):
    old, new = new_fleet(), new_fleet(**change)
    old.feed(whole(range(150), noise(150)))
    new.restore("pump", old.dump("pump"))
    new.restore("pump", new.dump("pump"))
    assert reason in new.standing("pump")["misfit"]
    assert as_json(new.feed(whole([150]))) == as_json(old.feed(whole([150])))
    new.rebaseline("pump")
    readings = new.feed(whole([151])).readings
    assert (readings.seq[0], new.standing("pump")["misfit"]) == (152, None)
    assert ("b" in readings.inputs) == ("exclude" not in change)


def test_a_config_that_names_no_baseline_fits_any_model():
    old, new = new_fleet(), new_fleet(baseline="auto")
    old.feed(whole(range(150), noise(150)))
    new.restore("pump", old.dump("pump"))
    assert (new.standing("pump")["misfit"], new.standing("pump")["progress"]) == (None, 1)


def test_sensitivity_can_change_without_learning_again():
    old, new = new_fleet(), new_fleet(sensitivity=4)
    old.feed(whole(range(150), noise(150)))
    new.restore("pump", old.dump("pump"))
    assert new.feed(whole([150])).readings.score[0] > old.feed(whole([150])).readings.score[0]


def test_a_damaged_state_is_refused():
    fleet = new_fleet()
    fleet.feed(whole([0]))
    with pytest.raises(ValueError, match="damaged"):
        fleet.restore("pump", fleet.dump("pump")[:-1])


@pytest.mark.parametrize("batch", [7, 1000])
@pytest.mark.parametrize(("start", "learning"), [(0, 160), (155, 505), (200, 500)])
def test_a_baseline_ends_at_its_date_or_else_has_the_usual_length(start, learning, batch):
    fleet, outputs = new_fleet(baseline="2026-09-21T14:16"), []  # 160 s after T0
    for first in range(0, 600, batch):
        rows = slice(first, first + batch)
        outputs.append(fleet.feed(whole(start + np.arange(600)[rows], noise(600)[rows])))
    assert [reading["status"] for reading in as_json(*outputs)].count("learning") == learning
    assert fleet.standing("pump")["seq"] == 600
