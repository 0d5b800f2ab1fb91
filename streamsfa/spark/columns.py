"""Readings and events as Spark's columns.

Readings leave a worker flat, as numbers and three columns of text, and Spark nests them. A stream
must hand them over through pandas, which would convert nested values one by one.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from streamsfa.fleet.flat import Flat, Texts
from streamsfa.fleet.output import Output
from streamsfa.monitor.readings import (
    ALARM,
    SEVERITIES,
    STATISTICS,
    STATUSES,
    TOP,
)

Timing = Callable[[Column], Column]  # from epoch seconds to the type of the user's time column

_CODES = ("seq", "time", "status_code", "severity_code", "adopted")
_BLAME = ("share", "observed", "expected")
_TEXTS = ("asset", "faults", "blamed")
_ITEM, _KEY = "\x1e", "\x1f"  # ASCII's own separators, which no column's name holds
_CONTRIBUTOR = "struct<sensor:string,share:double,observed:double,expected:double>"
_CONTRIBUTORS = f"array<{_CONTRIBUTOR}>"
_MOMENTS = ("start", "peak", "end")
_EVENT_FIELDS = {
    "asset": "string",
    "kind": "string",
    "seq": "long",
    "time": "double",
    "episode": "long",
    "severity": "string",
    "message": "string",
    "contributors": _CONTRIBUTORS,
    "sensor": "string",
    **dict.fromkeys(_MOMENTS, "struct<seq:long,time:double,score:double>"),
    "trend": "string",
    "limits": "array<string>",
    "forecasts": "array<struct<what:string,severity:string,earliest:double,likely:double,"
    "latest:double,time:double>>",
    "rows": "long",
}


class ReadingColumns:
    def __init__(self, n_components: int) -> None:
        slow = (f"slow_{number + 1}" for number in range(n_components))
        self._measures = ["score", "wear", "wear_limit", *slow, *STATISTICS]
        blame = [f"{field}_{rank}" for field in _BLAME for rank in range(TOP)]
        self._numbers = [*_CODES, *self._measures, *blame]
        self.schema = ", ".join(
            [*(f"{name} double" for name in self._numbers), *(f"{name} string" for name in _TEXTS)]
        )
        self._labels = pd.Index(self._numbers), pd.Index(_TEXTS)

    def arrow(self, outputs: Sequence[Output]) -> Iterator[pa.RecordBatch]:
        if not (flat := _flattened(outputs)):
            return
        numbers, texts = flat
        taken = (pa.array(text.distinct, pa.string()).take(text.choices) for text in texts)
        yield pa.record_batch([*numbers, *taken], names=[*self._numbers, *_TEXTS])

    def pandas(self, outputs: Sequence[Output]) -> Iterator[pd.DataFrame]:
        if not (flat := _flattened(outputs)):
            return
        numbers, texts = flat
        taken = np.array([np.array(text.distinct, object)[text.choices] for text in texts])
        # Two blocks, since pandas pays for each block of each asset's frame.
        blocks = [
            pd.DataFrame(block.T, columns=labels, dtype=block.dtype, copy=False)
            for block, labels in zip((numbers, taken), self._labels, strict=True)
        ]
        yield pd.concat(blocks, axis=1)

    def finish(self, flat: DataFrame, timing: Timing) -> DataFrame:
        status = F.col("status_code").cast("int")
        faults = F.str_to_map("faults", F.lit(_ITEM), F.lit(_KEY))
        sensors = F.split("blamed", _ITEM)
        ranked = [
            F.struct(F.get(sensors, rank), *(_number(f"{field}_{rank}") for field in _BLAME))
            for rank in range(TOP)
        ]
        contributors = F.slice(
            F.array(*(it.cast(_CONTRIBUTOR) for it in ranked)), 1, F.size(sensors)
        )
        return flat.select(
            "asset",
            F.col("seq").cast("long"),
            timing(F.col("time")).alias("time"),
            F.get(F.lit(list(STATUSES)), status).alias("status"),
            (status == ALARM).alias("alarm"),
            F.get(F.lit(list(SEVERITIES)), F.col("severity_code").cast("int")).alias("severity"),
            *(_number(name).alias(name) for name in self._measures),
            (F.col("adopted") == 1).alias("adopted"),
            F.coalesce(faults, F.create_map().cast("map<string,string>")).alias("sensor_faults"),
            F.when(F.col("blamed").isNull(), F.array().cast(_CONTRIBUTORS))
            .otherwise(contributors)
            .alias("contributors"),
        )


def _number(name: str) -> Column:
    """Return a column with null where it is not finite. To Spark, NaN is above infinity."""
    return F.when(F.abs(name) < float("inf"), F.col(name))


def _flattened(outputs: Sequence[Output]) -> tuple[NDArray[np.float64], list[Texts]] | None:
    """Return the outputs' numbers as (columns, rows), and their texts."""
    if all(output.readings is None for output in outputs):
        return None
    flat = Flat(outputs)
    readings = flat.readings
    numbers = np.vstack(
        [
            *(getattr(readings, name) for name in (*_CODES, "score", "wear", "wear_limit")),
            *(readings.slow.T, readings.statistics.T, readings.top_share.T),
            *(flat.observed, flat.expected),
        ]
    )
    return numbers, [flat.assets, flat.faults(_KEY, _ITEM), flat.contributors(_ITEM)]


class EventColumns:
    """Events are few, so they leave a worker as they are."""

    def __init__(self) -> None:
        self.schema = ", ".join(f"`{name}` {kind}" for name, kind in _EVENT_FIELDS.items())
        self._arrow_schema = to_arrow_schema(StructType.fromDDL(self.schema))  # type: ignore[arg-type]

    def arrow(self, outputs: Sequence[Output]) -> Iterator[pa.RecordBatch]:
        events = [dataclasses.asdict(event) for output in outputs for event in output.events]
        if events:
            yield pa.RecordBatch.from_pylist(events, self._arrow_schema)

    def pandas(self, outputs: Sequence[Output]) -> Iterator[pd.DataFrame]:
        for batch in self.arrow(outputs):
            yield pd.DataFrame(batch.to_pylist(), dtype=object)

    def finish(self, flat: DataFrame, timing: Timing) -> DataFrame:
        def timed(struct: Column) -> Column:
            return struct.withField("time", timing(struct["time"]))

        return flat.withColumns(
            {
                "time": timing(F.col("time")),
                "forecasts": F.transform("forecasts", timed),
                **{name: timed(F.col(name)) for name in _MOMENTS},
            }
        )


Columns = ReadingColumns | EventColumns
