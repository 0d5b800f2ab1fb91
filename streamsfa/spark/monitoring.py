"""A monitor for each asset of a DataFrame."""

import os
from pathlib import Path
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from streamsfa.fleet.asset import new_monitor
from streamsfa.fleet.encode import number_columns
from streamsfa.fleet.settings import AssetSettings
from streamsfa.monitor.readings import ALARM, STATUSES
from streamsfa.spark.table import Table
from streamsfa.spark.workers import STATE_SCHEMA, Worker

_FAULTS = "map<string,string>"
_CONTRIBUTORS = "array<struct<sensor:string,share:double,observed:double,expected:double>>"


def monitor_fleet(
    df: DataFrame, asset: str = "asset", time: str = "time", **monitor_options: Any
) -> DataFrame:
    """Return a reading for each row of a batch or a streaming DataFrame.

    Parameters
    ----------
    df
        Every column of numbers or booleans, other than the next two, is a channel.
    asset
        The column that says whose row it is.
    time
        The column of timestamps, or of epoch seconds.
    monitor_options
        The keys of a config's `[monitor]` table, such as `baseline` and `exclude`.
    """
    table, worker = _prepare(df, asset, time, monitor_options)
    if df.isStreaming:
        flat = table.frame.groupBy("asset").applyInPandasWithState(
            worker.step, worker.schema, STATE_SCHEMA, "append", "NoTimeout"
        )
    else:
        flat = table.ordered().mapInArrow(worker.readings, worker.schema)

    status, numbers = F.col("status").cast("int"), number_columns(worker.settings.n_components)
    contributors = F.concat(F.lit("["), F.col("contributors").cast("string"), F.lit("]"))
    return flat.select(
        F.col("asset").cast(table.asset_type),
        F.col("seq").cast("long"),
        table.as_given(F.col("time")).alias("time"),
        F.get(F.lit(list(STATUSES)), status).alias("status"),
        (status == ALARM).alias("alarm"),
        *(F.nanvl(name, F.lit(None)).alias(name) for name in numbers),
        F.col("adopted").eqNullSafe(1).alias("adopted"),
        _parsed(F.col("sensor_faults").cast("string"), F.create_map(), _FAULTS, "sensor_faults"),
        _parsed(contributors, F.array(), _CONTRIBUTORS, "contributors"),
    )


def save_state(
    df: DataFrame,
    state_dir: str | os.PathLike[str],
    asset: str = "asset",
    time: str = "time",
    **monitor_options: Any,
) -> None:
    """Run a batch of history, and write a new folder from which a daemon carries on.

    The daemon's `[monitor]` table must hold the same options. The states pass through the driver,
    so filter `df` to the assets of one daemon.
    """
    if df.isStreaming:
        raise ValueError("save_state needs a batch DataFrame; read the history with spark.read")
    table, worker = _prepare(df, asset, time, monitor_options)
    states = table.ordered().mapInArrow(worker.states, f"asset string, {STATE_SCHEMA}")
    models = ((row.asset, bytes(row.state)) for row in states.toLocalIterator())
    from streamsfa.service import stopped  # here, since executors import this module too

    stopped.create(Path(state_dir), models, worker.settings)


def _prepare(df: DataFrame, asset: str, time: str, options: dict[str, Any]) -> tuple[Table, Worker]:
    settings = AssetSettings(**options)
    new_monitor(settings)  # so that bad options fail here, and not for each asset on an executor
    table = Table.of(df, asset, time)
    return table, Worker(settings, table.channels)


def _parsed(json: Column, empty: Column, kind: str, name: str) -> Column:
    """Parse JSON, except for the "{}" or "[]" that most rows hold."""
    is_empty = F.octet_length(json) == len("{}")
    return F.when(is_empty, empty.cast(kind)).otherwise(F.from_json(json, kind)).alias(name)
