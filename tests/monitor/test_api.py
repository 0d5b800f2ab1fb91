import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from river import anomaly, checks, preprocessing

from streamsfa import Monitor
from tests.monitor.machines import pump, watch


def eventful(channels=5):
    rows = pump(900, channels=channels)
    rows[300:400, 0] += 12
    rows[[20, 450, 451], -1] = np.nan
    rows[600:700, -1] = 3
    return rows


def as_dicts(rows):
    return [dict(enumerate(row)) for row in rows.tolist()]


@pytest.mark.parametrize("channels", [1, 5, 8, 19])
@pytest.mark.parametrize("baseline", [200, "200s"])
def test_every_way_of_calling_gives_the_same_readings(channels, baseline):
    rows = eventful(channels)
    expected = watch(rows, np.arange(900), baseline).dicts()
    updated, scored = Monitor(baseline), Monitor(baseline)
    for time, (x, reading) in enumerate(zip(as_dicts(rows), expected, strict=True)):
        assert updated.update(dict(reversed(x.items())), time) == reading
        assert scored.score_one(x, time) == (reading["score"] or 0.0)
        scored.learn_one(x, time)
    assert any(reading["alarm"] for reading in expected)


@given(st.lists(st.integers(0, 900), max_size=6), st.sampled_from([1, 5]))
def test_cutting_and_saving_never_change_a_reading(cuts, channels):
    rows, monitor, tables = eventful(channels), Monitor(200), []
    for piece in np.split(rows, sorted(cuts)):
        tables.append(monitor.update_many(piece).table)
        monitor = Monitor.from_bytes(monitor.to_bytes())
    np.testing.assert_array_equal(np.vstack(tables), watch(rows, baseline=200).table)


def test_a_long_baseline_takes_bounded_memory_however_it_is_cut():
    rows, monitor = pump(101_000), Monitor(100_000)
    for piece in np.array_split(rows[:99_999], 7):
        monitor.update_many(piece)
        monitor = pickle.loads(pickle.dumps(monitor))
        assert len(monitor.to_bytes()) < 2_500_000
    expected = watch(rows, baseline=100_000).table[99_999:]
    np.testing.assert_array_equal(monitor.update_many(rows[99_999:]).table, expected)
    assert len(monitor.to_bytes()) < 10_000


@given(
    arrays(
        float,
        st.tuples(st.integers(10, 60), st.integers(1, 4)),
        elements=st.floats() | st.sampled_from([0, 1, -7999, np.nan]),
        fill=st.sampled_from([0.1, np.nan]),
    ),
    st.integers(10, 30),
)
def test_any_values_give_finite_scores_once_learning_ends(rows, baseline):
    readings = watch(np.vstack([rows, rows[::-1] + 1]), baseline=baseline)
    learning = readings["status"] == "learning"
    for column in "score", "wear":
        np.testing.assert_array_equal(np.isfinite(readings[column]), ~learning)
    json.dumps(readings.dicts(), allow_nan=False)


def test_learning_ends_after_exactly_the_baselines_usable_rows():
    rows, monitor = pump(200), Monitor(100)
    rows[10:15] = np.nan
    monitor.update_many(rows[:55])
    assert monitor.progress == 0.5
    readings = monitor.update_many(rows[55:])
    assert readings["status"][49:51].tolist() == ["learning", "ok"]
    assert readings.reading(49).score is None
    assert monitor.progress == 1


def test_scoring_changes_no_state():
    monitor = Monitor(100)
    monitor.update_many(pump(200))
    before = monitor.to_bytes()
    x = {0: 60.0, 1: 50.0, 2: 50.0, 3: 50.0, 4: 50.0, "new": 1}
    score = monitor.score_one(x)
    assert monitor.to_bytes() == before
    assert score == monitor.update(x).score > 1


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_are_matched_by_column_name(library):
    rows, names, monitor = eventful(), [*"abcde"], Monitor(200)
    frame = library.DataFrame(dict(zip(names, rows.T, strict=True)))
    monitor.update_many(frame[:100][names[::-1]])
    readings = monitor.update_many(frame[100:])
    np.testing.assert_array_equal(readings["score"], watch(rows, baseline=200)["score"][100:])
    assert pd.DataFrame({**readings})["contributors"][250][0]["sensor"] == "a"


def test_channels_join_during_the_baseline_but_not_after():
    monitor = Monitor(100)
    for row, x in enumerate(as_dicts(pump(300, channels=4))):
        reading = monitor.update({k: v for k, v in x.items() if row >= (0, 0, 30, 200)[k]})
    assert monitor.inputs == (0, 1, 2)
    assert list(monitor.ignored) == [3]
    assert reading.status == "ok"


def test_text_is_refused_and_leaves_the_state_as_it_was():
    monitor = Monitor()
    monitor.learn_one({"a": 1.0})
    before = monitor.to_bytes()
    for x in {"a": "high"}, {"a": 1.0, "b": "2"}:
        with pytest.raises(ValueError, match="where a number belongs"):
            monitor.learn_one(x)
    assert monitor.to_bytes() == before


@pytest.mark.parametrize(
    "options", [{"baseline": 5}, {"baseline": "soon"}, {"sensitivity": 0}, {"n_components": 0}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=r"baseline|duration|sensitivity|n_components"):
        Monitor(**options)


def test_a_saved_monitor_loads_from_a_file(tmp_path):
    monitor = Monitor(100, idle="0 < 10")
    monitor.update_many(pump(200))
    monitor.save(tmp_path / "pump.monitor")
    assert Monitor.load(tmp_path / "pump.monitor").to_bytes() == monitor.to_bytes()


def test_it_passes_rivers_checks(monkeypatch):
    # river's own data for detectors is a download, so the checks get a simulated machine.
    rows = pump(700)
    faulty = np.arange(700) % 50 == 49
    rows[faulty, 1] += 5
    dataset = [
        ({f"x{k}": v for k, v in x.items()}, y)
        for x, y in zip(as_dicts(rows), faulty.tolist(), strict=True)
    ]
    monkeypatch.setattr(checks, "_yield_datasets", lambda *_, **__: [dataset])
    checks.check_estimator(Monitor(baseline=100))


def test_it_works_in_a_river_pipeline_and_filter():
    rows = as_dicts(pump(400))
    gate = anomaly.ThresholdFilter(Monitor(200), threshold=1)
    pipeline = preprocessing.MaxAbsScaler() | Monitor(200)
    for x in rows:
        gate.learn_one(x)
        pipeline.learn_one(x)
    faulty = rows[-1] | {3: 40.0}
    assert gate.classify(gate.score_one(faulty))
    assert pipeline.score_one(faulty) > 1 > pipeline.score_one(rows[-1])


def test_a_fit_that_is_interrupted_is_made_at_the_next_row(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    rows, monitor = pump(200), Monitor(100)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("streamsfa.monitor.monitor.fit", interrupt)
        monitor.update_many(rows[:100])
    expected = watch(rows, baseline=100).table[100:]
    np.testing.assert_array_equal(monitor.update_many(rows[100:]).table, expected)
