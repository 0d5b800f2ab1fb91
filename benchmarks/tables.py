"""Reading a CSV file and its times, beside pandas."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.timing import Figure, fastest
from streamsfa_connectors.tables.files import read_file

CHANNELS = 8
PIECE_ROWS = 100_000  # written at a time, so that making the file takes little memory
ISO, EUROPEAN = "%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S"


def write_log(path: Path, size: int, european: bool = False, gaps: bool = False) -> None:
    """Write about `size` bytes of a row a second. With `gaps`, 1% of the values are "Bad"."""
    random, rows = np.random.default_rng(0), 0
    with path.open("wb") as file:
        while file.tell() < size:
            values = random.normal(50, 10, (PIECE_ROWS, CHANNELS)).round(4)
            values[random.random(values.shape) < 0.01 * gaps] = np.nan
            frame = pl.DataFrame(values, [f"sensor_{n}" for n in range(CHANNELS)]).fill_nan(None)
            seconds = 1_790_000_000 + rows + np.arange(PIECE_ROWS)
            frame.insert_column(0, pl.Series("time", seconds * 1_000).cast(pl.Datetime("ms")))
            frame.write_csv(
                file,
                include_header=rows == 0,
                separator=";" if european else ",",
                decimal_comma=european,
                datetime_format=EUROPEAN if european else ISO,
                null_value="Bad",
            )
            rows += PIECE_ROWS


def _ours(path: Path) -> int:
    return sum(len(batch.times) for delivery in read_file(path) for batch in delivery.records)


def _pandas(path: Path, european: bool) -> int:
    marks = {"sep": ";", "decimal": ","} if european else {}
    frame = pd.read_csv(path, na_values="Bad", **marks)
    return len(pd.to_datetime(frame["time"], format=EUROPEAN if european else ISO))


def _figure(job: str, size: int, european: bool = False, gaps: bool = False) -> Figure:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        write_log(path, size, european, gaps)
        rows = {}
        jobs = {
            "ours": lambda: rows.update(ours=_ours(path)),
            "pandas": lambda: rows.update(pandas=_pandas(path, european)),
        }
        best = fastest(jobs, rounds=2)
        if rows["ours"] != rows["pandas"]:
            raise RuntimeError(f"the readers disagree on the rows: {rows}")
        job = f"Read {path.stat().st_size / 1e6:,.0f} MB of CSV, {job}"
    return Figure(job, best["ours"], "pandas, told the format", best["pandas"], "s", target=1.0)


def measure(quick: bool) -> Iterator[Figure]:
    size = 20_000_000 if quick else 1_000_000_000
    yield _figure(f"{CHANNELS} channels", size)
    yield _figure("decimal commas, day first", size // 10, european=True)
    yield _figure("words for missing values", size // 10, gaps=True)
