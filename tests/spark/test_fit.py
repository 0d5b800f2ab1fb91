import numpy as np
import pandas as pd
import pytest

from streamsfa import SFA
from streamsfa.spark import fit


def walks(lengths):
    """Assets at far-apart levels, so that one difference across two of them would show."""
    frames = []
    for number, rows in enumerate(lengths):
        values = np.random.default_rng(number).normal(size=(rows, 3)).cumsum(axis=0) + 20 * number
        frame = pd.DataFrame(values, columns=["x", "b", "m"])
        frames.append(frame.assign(asset=f"pump{number}", time=np.arange(rows)))
    return frames


@pytest.mark.parametrize(
    ("lengths", "partitions", "options"),
    [
        ([500], 3, {}),
        ([400, 1, 3, 200], 4, {"difference": "central", "degree": 2}),
        ([30, 20], 12, {"lags": 2, "delay": 2}),  # partitions shorter than the lags
    ],
)
def test_merged_partitions_equal_one_pass(spark, lengths, partitions, options):
    frames, expected = walks(lengths), SFA(**options)
    for frame in frames:
        expected.learn_many(frame[["x", "b", "m"]])
        expected.mark_gap()
    expected.solve()
    rows = spark.createDataFrame(pd.concat(frames).sample(frac=1, random_state=0))
    before = spark.conf.get("spark.sql.shuffle.partitions")
    spark.conf.set("spark.sql.shuffle.partitions", partitions)
    try:
        found = fit(rows, **options)
    finally:
        spark.conf.set("spark.sql.shuffle.partitions", before)
    assert (found.inputs, found.n_rows) == (expected.inputs, sum(lengths))
    np.testing.assert_allclose(found.slowness, expected.slowness, rtol=1e-8)
    np.testing.assert_allclose(np.abs(found.weights), np.abs(expected.weights), rtol=1e-6)


def test_forgetting_is_refused(spark):
    with pytest.raises(ValueError, match="half_life"):
        fit(spark.createDataFrame(walks([5])[0]), half_life=100)
