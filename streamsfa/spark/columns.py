"""Readings and events as Spark's columns.

Readings leave a worker in few and flat columns, and Spark nests them. A stream must hand them over
through pandas, which converts values one by one.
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

from streamsfa.core.frames import Floats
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

_ADOPTED = len(STATUSES) * len(SEVERITIES)  # one code holds the status, the severity and this flag
_BLAME = ("share", "observed", "expected")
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
        types = dict.fromkeys(["seq", "time", "code", *self._measures], "double")
        types |= {"asset": "string", "faults": "string", "blamed": "string"}
        types["blame"] = "array<double>"
        self.schema = ", ".join(f"{name} {kind}" for name, kind in types.items())
        self._names = pd.Index([*types])

    def arrow(self, outputs: Sequence[Output]) -> Iterator[pa.RecordBatch]:
        for numbers, texts, rows, blame in _flattened(outputs):
            taken = (pa.array(text.distinct, pa.string()).take(text.choices) for text in texts)
            starts = np.searchsorted(rows, np.arange(len(numbers[0]) + 1)) * blame.shape[1]
            lists = pa.ListArray.from_arrays(starts, blame.ravel())
            yield pa.record_batch([*numbers, *taken, lists], names=[*self._names])

    def pandas(self, outputs: Sequence[Output]) -> Iterator[pd.DataFrame]:
        for numbers, texts, rows, blame in _flattened(outputs):
            # One block, since pandas pays for each block of each asset's frame.
            cells = np.empty((len(self._names), len(numbers[0])), object)
            taken = (np.array(text.distinct, object)[text.choices] for text in texts)
            for place, column in enumerate([*numbers, *taken]):
                cells[place] = column
            cells[-1, rows] = np.fromiter(blame.tolist(), object, len(rows))
            yield pd.DataFrame(cells.T, columns=self._names, dtype=object, copy=False)

    def finish(self, flat: DataFrame, timing: Timing) -> DataFrame:
        """Nest the columns, in SQL since each step of a `Column` is a call to the JVM."""
        code = "CAST(code AS int)"
        status, severity = f"{code} % {len(STATUSES)}", f"{code} % {_ADOPTED} DIV {len(STATUSES)}"
        sensors = f"split(blamed, '{_ITEM}')"

        def contributor(rank: int) -> str:
            blame = (_finite(f"blame[{field * TOP + rank}]") for field in range(len(_BLAME)))
            return f"CAST(struct(get({sensors}, {rank}), {', '.join(blame)}) AS {_CONTRIBUTOR})"

        # `transform` would be shorter, but keeps Spark from compiling the whole step.
        ranked = f"slice(array({', '.join(map(contributor, range(TOP)))}), 1, size({sensors}))"
        return flat.withColumn("time", timing(F.col("time"))).selectExpr(
            "asset",
            "CAST(seq AS long)",
            "time",
            f"{_choice(status, STATUSES)} AS status",
            f"{status} = {ALARM} AS alarm",
            f"{_choice(severity, SEVERITIES)} AS severity",
            *(f"{_finite(name)} AS {name}" for name in self._measures),
            f"code >= {_ADOPTED} AS adopted",
            f"coalesce(str_to_map(faults, '{_ITEM}', '{_KEY}'), map()) AS sensor_faults",
            f"IF(blamed IS NULL, array(), {ranked}) AS contributors",
        )


def _finite(number: str) -> str:
    """Return SQL that gives null where a number is not finite. To Spark, NaN is above infinity."""
    return f"IF(abs({number}) < double('infinity'), {number}, NULL)"


def _choice(index: str, words: Sequence[str | None]) -> str:
    cases = (f"WHEN {place} THEN '{word}'" for place, word in enumerate(words) if word)
    return f"CASE {index} {' '.join(cases)} END"


def _flattened(
    outputs: Sequence[Output],
) -> Iterator[tuple[list[Floats], list[Texts], NDArray[np.intp], Floats]]:
    """Yield any readings' numbers and texts, the rows with contributors, and those rows' blame."""
    if all(output.readings is None for output in outputs):
        return
    flat = Flat(outputs)
    r = flat.readings
    code = r.status_code + len(STATUSES) * r.severity_code + float(_ADOPTED) * r.adopted
    numbers = [1.0 * r.seq, r.time, code, r.score, r.wear, r.wear_limit, *r.slow.T, *r.statistics.T]
    texts = [flat.assets, flat.faults(_KEY, _ITEM), flat.contributors(_ITEM)]
    rows = flat.blaming
    yield numbers, texts, rows, np.hstack([r.top_share[rows], flat.observed, flat.expected])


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
