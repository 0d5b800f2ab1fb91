"""What runs on Spark's executors: rows in, through the fleet, readings or states out."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql.streaming.state import GroupState

from streamsfa.fleet.encode import contributors_json, faults_json, number_columns
from streamsfa.fleet.fleet import Fleet
from streamsfa.fleet.output import Output
from streamsfa.fleet.settings import AssetSettings
from streamsfa.monitor import readings as r
from streamsfa.spark.table import runs
from streamsfa_connectors.records import Records

log = logging.getLogger("streamsfa")

CHUNK_ROWS = 10_000  # scored at once; the size of Spark's own Arrow batches
SORT_BYTES = 64 << 20  # of one asset's rows in a micro-batch; more goes to a temporary file
STATE_SCHEMA = "state binary"


@dataclass(frozen=True)
class Worker:
    """Each asset gets a fleet of its own, which is let go when the asset's rows end."""

    settings: AssetSettings
    channels: tuple[str, ...]

    @property
    def numbers(self) -> dict[str, int]:
        """The columns of the monitor's table that are sent back, by name."""
        codes = {"seq": r.SEQ, "time": r.TIME, "status": r.STATUS, "adopted": r.ADOPTED}
        return codes | number_columns(self.settings.n_components)

    @property
    def schema(self) -> str:
        """Flat, with the nested fields as JSON, since Spark unpacks that faster than pandas."""
        numbers = ", ".join(f"{name} double" for name in self.numbers)
        return f"asset string, {numbers}, sensor_faults binary, contributors binary"

    def readings(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Score a partition that is sorted by asset and time."""
        fleet = self._new_fleet()
        for batch in batches:
            outputs = []
            for asset, times, values in runs(batch):
                fleet = fleet if asset in fleet.assets else self._new_fleet()
                outputs.append(self._feed(fleet, asset, times, values))
            if columns := self._columns(outputs):
                yield pa.record_batch(columns)

    def states(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Score such a partition, and yield only each asset's final state."""
        fleet = self._new_fleet()
        for batch in batches:
            for asset, times, values in runs(batch):
                if asset not in fleet.assets:
                    yield from _dumps(fleet)
                    fleet = self._new_fleet()
                self._feed(fleet, asset, times, values)
        yield from _dumps(fleet)

    def step(self, key: Any, frames: Iterable[pd.DataFrame], state: GroupState) -> Iterator[Any]:
        """Score one asset's rows of a micro-batch, carrying on from its state."""
        (asset,), fleet = key, self._new_fleet()
        if state.exists:
            fleet.restore(asset, bytes(state.get[0]))
        chunks = (frame.iloc[:, 1:].to_numpy(np.float64) for frame in frames)
        for rows in _by_time(chunks):
            if columns := self._columns([self._feed(fleet, asset, rows[:, 0], rows[:, 1:])]):
                yield pd.DataFrame(columns, copy=False)
        if asset in fleet.assets:
            state.update((fleet.dump(asset),))

    def _new_fleet(self) -> Fleet:
        return Fleet(lambda asset: self.settings)

    def _feed(
        self, fleet: Fleet, asset: str, times: NDArray[np.float64], values: NDArray[np.float64]
    ) -> Output:
        output = fleet.feed(Records(asset, self.channels, values, times))
        for reject in output.rejects:
            log.warning("%r: %s", reject.origin, reject.reason)
        if output.dropped:
            log.warning("%r: rows dropped: %s", asset, output.dropped)
        return output

    def _columns(self, outputs: list[Output]) -> dict[str, Any]:
        scored = [(output.asset, output.readings) for output in outputs if output.readings]
        if not scored:
            return {}
        numbers = self.numbers
        table = np.concatenate([readings.table for _, readings in scored]).T[[*numbers.values()]]
        assets: list[str] = []
        faults: list[bytes] = []
        contributors: list[bytes] = []
        for asset, readings in scored:
            assets += [asset] * readings.rows
            faults += faults_json(readings)
            contributors += contributors_json(readings)
        columns = {"asset": assets, **dict(zip(numbers, table, strict=True))}
        return columns | {"sensor_faults": faults, "contributors": contributors}


def _dumps(fleet: Fleet) -> Iterator[pa.RecordBatch]:
    for asset in fleet.assets:
        yield pa.record_batch({"asset": [asset], "state": [fleet.dump(asset)]})


def _by_time(chunks: Iterable[NDArray[np.float64]]) -> Iterator[NDArray[np.float64]]:
    """Sort rows by their first column. Spark cannot sort a stream, and it may be a long one."""
    with tempfile.SpooledTemporaryFile(SORT_BYTES) as spool:
        width = 1
        for chunk in chunks:
            width = chunk.shape[1]
            spool.write(chunk.tobytes())
        size = spool.tell()
        spool.seek(0)
        flat = (
            np.memmap(spool, np.float64, "r") if size > SORT_BYTES else np.frombuffer(spool.read())
        )
        rows = flat.reshape(-1, width)
        order = np.argsort(rows[:, 0], kind="stable")
        for start in range(0, len(rows), CHUNK_ROWS):
            yield rows[order[start : start + CHUNK_ROWS]]
