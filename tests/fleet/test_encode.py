from datetime import UTC, datetime, timedelta

import numpy as np

from streamsfa.fleet.encode import iso_times


def test_times_are_written_as_the_calendar_has_them():
    rng, epoch = np.random.default_rng(0), datetime(1970, 1, 1, tzinfo=UTC)
    leap_days = [datetime(year, 3, 1, tzinfo=UTC).timestamp() - 1 for year in (1900, 2000, 2024)]
    whole = [*rng.integers(-62e9, 253e9, 2000), *leap_days, -1, 0]
    times = np.concatenate([whole, rng.integers(-2e12, 4e12, 500) / 1e3, rng.uniform(0, 4e9, 500)])
    for time, text in zip(times, iso_times(times), strict=True):
        expected = epoch + timedelta(microseconds=round(time * 1e6))
        assert datetime.fromisoformat(text.decode()) == expected


def test_a_time_outside_the_calendar_is_written_as_its_end():
    ends = [b"0001-01-01T00:00:00Z", b"9999-12-31T23:59:59Z"]
    assert iso_times(np.array([-1e300, 1e300])) == ends
