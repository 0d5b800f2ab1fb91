"""Arrays or data frames in, and the same kind out."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# A larger value counts as missing, as infinity does, so that no sum of squares can overflow.
LARGEST = 1e100
# float() would take these.
_NOT_NUMBERS = str, bytes, np.complexfloating, np.datetime64, np.timedelta64


def number(value: Any, name: Hashable) -> float:
    """Return the value of the channel `name` as a float, NaN if it is missing."""
    if value is None or type(value).__name__ == "NAType":  # pandas need not be installed
        return np.nan
    try:
        if not isinstance(value, _NOT_NUMBERS):
            return float(value)
    except OverflowError:
        return np.inf
    except TypeError:
        pass
    raise ValueError(
        f"{name!r} is {value!r:.60}, where a number belongs; convert it or leave it out"
    )


def floats(values: Any) -> Floats:
    """Return an array as float64, with NaN for None and for masked entries. Text is refused."""
    array = np.asarray(values)
    if array.dtype.kind in "fiub":
        array = array.astype(np.float64, copy=False)
    else:
        if array.dtype.kind in "US":  # one word in a list has turned every number into text
            array = np.asarray(values, object)
        cells = [number(value, place) for place, value in np.ndenumerate(array)]
        array = np.reshape(cells, array.shape)
    return np.where(values.mask, np.nan, array) if hasattr(values, "recordmask") else array


def read(X: Any) -> tuple[Floats, tuple[Hashable, ...] | None]:
    """Return the values of a 2-D array or data frame, and a frame's column names.

    The values may be a read-only view of X, in any memory order.
    """
    frame = _frame(X)
    if frame is None:
        values = floats(X)
        if values.ndim != 2:
            raise ValueError(
                f"expected a data frame or the shape (rows, channels), found {values.shape}; "
                "for a single channel, pass x.reshape(-1, 1)"
            )
        return values, None
    if frame.implementation.is_pandas_like():
        if all(dtype.kind in "fiub" for dtype in set(X.dtypes)):
            return X.to_numpy(np.float64, na_value=np.nan), tuple(X.columns)
    elif frame.columns and all(dtype.is_numeric() for dtype in frame.schema.values()):
        return floats(frame.to_numpy()), tuple(frame.columns)
    values = np.empty(frame.shape, order="F")
    for j, column in enumerate(frame.iter_columns()):
        if column.dtype.is_numeric():
            values[:, j] = floats(column.to_numpy())
        else:
            values[:, j] = [number(value, column.name) for value in column.to_list()]
    return values, tuple(frame.columns)


def like(X: Any, values: Floats, columns: Sequence[Hashable]) -> Any:
    """Return 2-D `values` as the kind of thing that X is, with its index if it has one."""
    frame = _frame(X)
    if frame is None:
        return values
    library = frame.__native_namespace__()
    if frame.implementation.is_pandas_like():
        return library.DataFrame(values, index=X.index, columns=list(columns), copy=False)
    import narwhals.stable.v2 as nw

    named = dict(zip(map(str, columns), values.T, strict=True))
    return nw.from_dict(named, backend=library).to_native()


def _frame(X: Any) -> Any:
    if not hasattr(X, "columns"):
        return None
    import narwhals.stable.v2 as nw  # arrays never need it

    if hasattr(X, "index") and len(set(X.columns)) < len(X.columns):
        [(name, count)] = Counter(X.columns).most_common(1)
        raise ValueError(f"{count} columns are named {name!r}; give each its own name")
    return nw.from_native(X, eager_only=True)
