"""Kill the daemon, restart its broker and rotate its logs at random, and audit what comes out.

python -m benchmarks.chaos [--rows 1000000] [--faults 200] [--seed 0]
"""

import contextlib
import random
import shutil
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import click
import numpy as np
from pydantic_core import from_json

from streamsfa.fleet.encode import reading_lines
from streamsfa.fleet.fleet import Fleet
from streamsfa.fleet.settings import AssetSettings
from streamsfa_connectors.records import Records
from tests.mqtt.broker import Mosquitto, find_mosquitto, wait_for
from tests.mqtt.running import FILTER, Running, message, mqtt_source, table

PUBLISHED = ("pump", "fan", "mill")
LOGGED = ("press", "kiln", "lathe")
CHANNELS = tuple("abcdefgh")
BASELINE = 200
START = 1_790_000_000
FAULTS = ("kill", "broker restart", "kill", "rename", "kill", "copy and truncate")
LONGEST_PAUSE = 0.3  # seconds before a fault: about as long as one step's rows take to handle
HASTE = 0.25  # share of faults that do not wait for the daemon to recover from the last one
QUIET_SECONDS = 60  # with no new reading, after which the missing ones count as lost


@dataclass(frozen=True)
class Audit:
    """The output, beside that of a fleet that was given each asset's rows in one batch."""

    rows: int
    faults: Counter[str]
    lost: int
    doubled: int
    different: int  # in any field, to the last digit


class Log:
    """A CSV file that a logger writes in blocks, which end in the middle of a line."""

    def __init__(self, path: Path) -> None:
        self.path, self._rest, self._rotations = path, "", 0
        self._begin()

    def append(self, times: list[int], rows: list[list[float]], held_back: int) -> None:
        lines = (",".join(map(str, [time, *row])) for time, row in zip(times, rows, strict=True))
        text = self._rest + "".join(f"{line}\n" for line in lines)
        self._rest = text[len(text) - held_back :]
        with self.path.open("a") as file:
            file.write(text[: len(text) - held_back])

    def finish_line(self) -> None:
        self.append([], [], 0)

    def rotate(self, copy: bool) -> None:
        self.finish_line()
        self._rotations += 1
        for age in range(self._rotations, 1, -1):
            self._aged(age - 1).rename(self._aged(age))
        (shutil.copy if copy else shutil.move)(self.path, self._aged(1))
        self._begin()

    def _aged(self, age: int) -> Path:
        return self.path.with_name(f"{self.path.name}.{age}")

    def _begin(self) -> None:
        self.path.write_text(",".join(["time", *CHANNELS]) + "\n")


def machine(rng: np.random.Generator, rows: int) -> np.ndarray:
    """Sensors that follow two cycles, with jumps now and then so that alarms are compared too."""
    step = np.arange(rows)[:, None]
    values = np.sin(step / [3.0, 7.0]) @ rng.normal(size=(2, len(CHANNELS)))
    values += 0.2 * rng.normal(size=values.shape)
    values[:, :1] += 5 * (step % (5 * BASELINE) > 4.8 * BASELINE)
    return values.round(4)


def run(folder: Path, mosquitto: str, rows: int, faults: int, seed: int) -> Audit:
    chance, rng = random.Random(seed), np.random.default_rng(seed)
    each = -(-rows // len(PUBLISHED + LOGGED))
    data = {asset: machine(rng, each) for asset in PUBLISHED + LOGGED}
    logs = {asset: Log(folder / f"{asset}.csv") for asset in LOGGED}
    sources = [table("[[source]]", type="file", path=f"{a}.csv", asset=a) for a in LOGGED]
    plan = [FAULTS[index % len(FAULTS)] for index in range(faults)]
    chance.shuffle(plan)

    with (
        Mosquitto(mosquitto, folder) as broker,
        Running(folder, BASELINE, mqtt_source(broker), *sources) as daemon,
        broker.client("publisher", window=20) as publisher,
    ):
        broker.wait_for_subscription(FILTER)
        # The last part has no fault after it, so the daemon must recover from every one.
        for fault, part in zip_longest(plan, np.array_split(np.arange(each), faults + 1)):
            before = daemon.count()
            times = (START + part).tolist()
            for asset, log in logs.items():
                log.append(times, data[asset][part].tolist(), held_back=chance.randrange(20))
            for index, stamp in zip(part, times, strict=True):
                for asset in PUBLISHED:
                    values = data[asset][index].tolist()
                    sent = publisher.publish(*message(asset, stamp, CHANNELS, values), qos=1)
            if chance.random() > HASTE:
                daemon.wait_for_readings(before + 1)
            time.sleep(LONGEST_PAUSE * chance.random() ** 2)
            if fault == "kill":
                daemon.kill()
                daemon.start()
            elif fault == "broker restart":
                broker.restart()
                wait_for(lambda: "as publisher" in broker.log and publisher.is_connected())
            elif fault:
                for log in logs.values():
                    log.rotate(copy=fault != "rename")
            wait_for(sent.is_published)
        for log in logs.values():
            log.finish_line()
        with contextlib.suppress(TimeoutError):
            while (count := daemon.count()) < each * len(data):
                wait_for(lambda: daemon.count() > count, QUIET_SECONDS)
        daemon.stop()
    return audit(daemon.output, data, Counter(plan))


def undisturbed(asset: str, values: np.ndarray) -> list[bytes]:
    fleet = Fleet(lambda asset: AssetSettings(baseline=BASELINE))
    records = Records(asset, CHANNELS, values, START + np.arange(len(values), dtype=float))
    return reading_lines(fleet.feed(records)).splitlines(keepends=True)


def audit(output: Path, data: dict[str, np.ndarray], faults: Counter[str]) -> Audit:
    expected = {}
    for asset, values in data.items():
        expected.update((_identity(line), hash(line)) for line in undisturbed(asset, values))
    seen: Counter[tuple[str, str]] = Counter()
    different = 0
    with output.open("rb") as file:
        for line in file:
            seen[identity := _identity(line)] += 1
            different += expected.get(identity) != hash(line)
    rows = sum(map(len, data.values()))
    lost = rows - len(expected.keys() & seen.keys())
    return Audit(rows, faults, lost, seen.total() - len(seen), different)


def _identity(line: bytes) -> tuple[str, str]:
    reading = from_json(line)
    return reading["asset"], reading["time"]


@click.command(help=__doc__.splitlines()[0])
@click.option("--rows", default=1_000_000, show_default=True)
@click.option("--faults", default=200, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(rows: int, faults: int, seed: int) -> None:
    folder = Path(tempfile.mkdtemp(prefix="streamsfa-chaos-"))
    found = run(folder, find_mosquitto(), rows, faults, seed)
    print(f"{found.rows:,} rows; " + ", ".join(f"{k}: {n}" for k, n in found.faults.most_common()))
    print(f"{found.lost} lost, {found.doubled} doubled, {found.different} different")
    if found.lost or found.doubled or found.different:
        raise click.ClickException(f"the logs, the state and the output are kept in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
