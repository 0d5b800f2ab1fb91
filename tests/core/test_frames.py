from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamsfa.core import frames

COLUMNS = {"count": [1, None], "on": [None, True], "price": [Decimal("2.5"), None]}


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).astype({"count": "Int64", "on": "boolean", "price": "Float64"}),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"on": pl.Int8}),
        pa.table(COLUMNS),
        [[1, None, 2.5], [pd.NA, True, np.nan]],
        np.ma.masked_equal([[1, -9, 2.5], [-9, 1, -9]], -9),
    ],
)
def test_every_kind_of_number_is_read_and_every_kind_of_hole_is_nan(X):
    values, names = frames.read(X)
    np.testing.assert_array_equal(values, [[1, np.nan, 2.5], [np.nan, 1, np.nan]], strict=True)
    assert names in (None, tuple(COLUMNS))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": [1], "state": ["on"]}), "'state' is 'on'"),
        (pl.DataFrame({"a": ["1.5"]}), "'a' is '1.5'"),
        (pd.DataFrame({"time": pd.to_datetime(["2026-01-01"])}), "'time' is"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "2 columns are named 'a'"),
        ([[1, 2], [3, "x"]], r"\(1, 1\) is 'x'"),
        (np.array([[1j]]), "where a number belongs"),
        (np.array([["2026-01-01"]], "datetime64[ns]"), "where a number belongs"),
        (np.ones((2, 2, 2)), r"found \(2, 2, 2\)"),
    ],
)
def test_what_is_no_table_of_numbers_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        frames.read(X)


def test_a_square_result_is_not_transposed():
    values = np.asfortranarray([[1.0, 2.0], [3.0, 4.0]])
    assert frames.like(pl.DataFrame({"a": [0, 0]}), values, ["x", "y"]).rows() == [(1, 2), (3, 4)]
