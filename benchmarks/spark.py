"""`monitor_fleet` beside the same Spark job with a function that does no modelling."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from benchmarks.timing import Figure, fastest
from streamsfa.spark import monitor_events, monitor_fleet
from streamsfa.spark.table import Table

CHANNELS = [f"s{number}" for number in range(8)]
BASELINE = 100
CORES = os.cpu_count() or 1
TARGET = 1 / 1.5
# As many numbers a row as a reading has.
COPIES = {f"out{number}": CHANNELS[number % len(CHANNELS)] for number in range(13)}
IDLE_SCHEMA = "asset string, time double, " + ", ".join(f"{name} double" for name in COPIES)


def start_session(folder):
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.shuffle.partitions": str(CORES),
        "spark.sql.adaptive.enabled": "false",  # it would leave cores idle on a small input
    }
    return SparkSession.builder.master(f"local[{CORES}]").config(map=settings).getOrCreate()


def write_history(spark, path, assets, rows):
    spark.range(assets * rows).select(
        F.concat(F.lit("pump"), F.col("id") % assets).alias("asset"),
        (1_790_000_000.0 + F.floor(F.col("id") / assets)).alias("time"),
        *(F.randn(seed).alias(name) for seed, name in enumerate(CHANNELS)),
    ).write.mode("overwrite").parquet(str(path))


def no_modelling(df):
    """Shuffle, sort and keep state as `monitor_fleet` does, and send back copies of the input."""
    names = {"asset": "asset", "time": "time"} | COPIES

    def copy_batches(batches):
        for batch in batches:
            yield pa.record_batch({name: batch[source] for name, source in names.items()})

    def copy_group(key, frames, state):
        rows = pd.concat(frames).sort_values("time")
        state.update((len(rows),))
        yield pd.DataFrame({name: rows[source].to_numpy() for name, source in names.items()})

    if df.isStreaming:
        groups = df.groupBy("asset")
        return groups.applyInPandasWithState(
            copy_group, IDLE_SCHEMA, "n long", "append", "NoTimeout"
        )
    ordered = Table.of(df, "asset", "time").ordered().toDF(*df.columns)
    return ordered.mapInArrow(copy_batches, IDLE_SCHEMA)


def run_stream(spark, path, job):
    """Run the history as one micro-batch, and return the bytes of state that Spark then holds."""
    rows = spark.readStream.schema(spark.read.parquet(str(path)).schema).parquet(str(path))
    with tempfile.TemporaryDirectory() as checkpoint:
        writer = job(rows).writeStream.format("noop").option("checkpointLocation", checkpoint)
        query = writer.trigger(availableNow=True).start()
        query.awaitTermination()
        return query.lastProgress["stateOperators"][0]["memoryUsedBytes"]


def compare(spark, path, assets, rows, streaming, rounds, events=False):
    """Return each job's least seconds, and its bytes of state."""
    write_history(spark, path, assets, rows)
    state = {}

    def run(name, job):
        if streaming:
            state[name] = run_stream(spark, path, job)
        else:
            job(spark.read.parquet(str(path))).write.format("noop").mode("overwrite").save()

    jobs = {
        "ours": lambda: run("ours", lambda df: monitor_fleet(df, baseline=BASELINE)),
        "idle": lambda: run("idle", no_modelling),
    }
    if events:
        jobs["events"] = lambda: run("events", lambda df: monitor_events(df, baseline=BASELINE))
    return fastest(jobs, rounds), state


def measure(quick: bool) -> Iterator[Figure]:
    assets, rows, rounds = (10, 200, 1) if quick else (1000, 300, 3)
    sizes = [(assets, rows), (assets, 10 * rows), (10 * assets, rows)]
    with tempfile.TemporaryDirectory() as name, start_session(Path(name)) as spark:
        path = Path(name) / "history"
        for streaming, mode in (False, "batch"), (True, "streaming"):
            compare(spark, path, assets // 5, rows, streaming, 1)  # warms workers, kernels and JVM
            times = []
            for size in sizes:
                first = size == sizes[0]  # the others take long enough for one round
                best, state = compare(spark, path, *size, streaming, rounds if first else 1, first)
                times.append(best)
                job = f"Spark {mode}, {size[0]:,} assets of {size[1]:,} rows"
                yield Figure(job, best["ours"], "no modelling", best["idle"], "s", TARGET)
                if first:
                    yield Figure(
                        f"{job}, events", best["events"], "no modelling", best["idle"], "s"
                    )

            # The inputs of the sizing formula in docs/spark.md, from how the time grows.
            costs = {}
            for job in "ours", "idle":
                base, longer, wider = (best[job] * CORES for best in times)
                a_row = (longer - base) / (9 * assets * rows)
                costs[job] = a_row * 1e6, ((wider - base) / (9 * assets) - rows * a_row) * 1e3
            for what, unit, ours, idle in zip(
                ("a row", "an asset"), ("core µs", "core ms"), *costs.values(), strict=True
            ):
                yield Figure(f"Spark {mode}, cost {what}", ours, "no modelling", idle, unit)
        ours, idle = (state[job] / sizes[-1][0] / 1000 for job in ("ours", "idle"))
        yield Figure("Spark streaming, state an asset", ours, "no modelling", idle, "kB")
