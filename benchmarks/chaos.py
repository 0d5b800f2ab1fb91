"""Kill the daemon and upset its broker, logs, clocks and sinks at random, and audit its output.

python -m benchmarks.chaos [--rows 1000000] [--faults 200] [--seed 0]
"""

import contextlib
import random
import shutil
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path

import click
import numpy as np
from pydantic_core import from_json

from streamsfa.fleet.encode import reading_lines
from streamsfa.fleet.fleet import Fleet
from streamsfa.fleet.output import Output
from streamsfa.fleet.settings import AssetSettings
from streamsfa_connectors.records import Records
from tests.mqtt.broker import Mosquitto, find_mosquitto, wait_for
from tests.mqtt.receiver import Receiver
from tests.mqtt.running import FILTER, Running, message, mqtt_source, table

PUBLISHED = ("pump", "fan", "mill")
LOGGED = ("press", "kiln", "lathe")
CHANNELS = tuple("abcdefgh")
BASELINE = 200
START = 1_790_000_000
ROTATIONS = ("rename", "copy and truncate")
EDITS = ("rows deleted", "head trimmed", "line ends converted")
FAULTS = (*["kill"] * 4, "broker restart", *ROTATIONS, *EDITS, "clock reset", "sink outage")
RESET_SECONDS = 100 * 86_400  # that a clock goes back: far enough that no time comes twice
LONGEST_PAUSE = 0.3  # seconds before a fault: about as long as one step's rows take to handle
HASTE = 0.25  # share of faults that do not wait for the daemon to recover from the last one
OUTBOX_BYTES = 10  # for each row, in the dead sink's outbox: about one reading in forty fits
QUIET_SECONDS = 60  # with no new reading, after which the missing ones count as lost


@dataclass(frozen=True)
class Audit:
    """The output, beside that of a fleet that was given each asset's rows in one batch."""

    rows: int
    faults: Counter[str]
    lost: int
    doubled: int
    different: int  # in any field, to the last digit
    unsent: int  # alarms that a webhook, or the sink that was dead, never got
    kept: int = 0  # readings that the dead sink got in the end
    overflowed: bool = False  # the log says that its outbox was full


@dataclass(frozen=True)
class Revived:
    """What waited for a dead sink."""

    accepted: list[dict]  # events
    readings: int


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

    def edit(self, how: str, unread: int) -> None:
        """Save the file anew, with its last `unread` lines as they are."""
        header, *lines = self.path.read_bytes().splitlines(keepends=True)
        read = max(0, len(lines) - unread)
        if how == "rows deleted":
            del lines[read // 3 : read // 2]
        elif how == "head trimmed":
            del lines[: read // 2]
        content = b"".join([header, *lines])
        if how == "line ends converted":
            content = (
                content.replace(b"\r\n", b"\n")
                if b"\r" in header
                else content.replace(b"\n", b"\r\n")
            )
        self.path.write_bytes(content)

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
    plan = [FAULTS[index % len(FAULTS)] for index in range(faults)]
    chance.shuffle(plan)
    # The last part has no fault after it, so the daemon must recover from every one.
    steps = list(zip_longest(plan, np.array_split(np.arange(each), faults + 1)))
    times = START + np.arange(each)
    for fault, part in steps:
        times[part[-1] + 1 :] -= RESET_SECONDS * (fault == "clock reset")
    outputs = [undisturbed(asset, times, values) for asset, values in data.items()]

    with (
        Mosquitto(mosquitto, folder) as broker,
        Receiver() as healthy,
        Receiver() as flaky,
        Mosquitto(mosquitto, folder) as dead,  # until the very end
        broker.client("publisher", window=20) as publisher,
    ):
        dead.stop()
        tables = [
            mqtt_source(broker),
            *(table("[[source]]", type="file", path=f"{a}.csv", asset=a) for a in LOGGED),
            *(table("[[sink]]", type="webhook", url=hook.url) for hook in (healthy, flaky)),
            table("[[sink]]", type="mqtt", url=dead.url, outbox_mb=rows * OUTBOX_BYTES / 1e6),
        ]
        with Running(folder, BASELINE, *tables) as daemon:
            broker.wait_for_subscription(FILTER)
            for fault, part in steps:
                if fault in EDITS:  # only rows that were read may be deleted
                    catch_up(daemon, logs, part[0] * len(data))
                before, stamps = daemon.count(), times[part].tolist()
                for asset, log in logs.items():
                    log.append(stamps, data[asset][part].tolist(), held_back=chance.randrange(20))
                for index, stamp in zip(part, stamps, strict=True):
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
                elif fault == "sink outage":  # begins, or ends
                    flaky.answers = [] if flaky.answers else [503] * rows
                for log in logs.values():
                    if fault in ROTATIONS:
                        log.rotate(copy=fault != "rename")
                    elif fault in EDITS:
                        log.edit(fault, unread=len(part))
                wait_for(sent.is_published)
            flaky.answers = []
            catch_up(daemon, logs, each * len(data))
            with contextlib.suppress(TimeoutError):
                wait_for(lambda: not unsent(outputs, healthy, flaky), 2 * QUIET_SECONDS)
            daemon.stop()
            revived = revive(dead, daemon)
    found = audit(daemon.output, outputs, Counter(plan), unsent(outputs, healthy, flaky, revived))
    return replace(found, kept=revived.readings, overflowed="its outbox is full" in daemon.log)


def revive(broker: Mosquitto, daemon: Running) -> Revived:
    broker.start()
    with broker.listen("streamsfa/+/+") as heard:
        daemon.start()
        wait_for(lambda: heard and not daemon.status()["counters"]["outbox"], 5 * QUIET_SECONDS)
        daemon.stop()
        broker.publish([("streamsfa/last/word", b"")])
        wait_for(lambda: heard[-1].topic.endswith("word"))
    events = [from_json(it.payload) for it in heard if it.topic.endswith("events")]
    return Revived(events, sum(it.topic.endswith("readings") for it in heard))


def catch_up(daemon: Running, logs: dict[str, Log], readings: int) -> None:
    """Wait for a number of readings, for as long as they keep coming."""
    for log in logs.values():
        log.finish_line()
    with contextlib.suppress(TimeoutError):
        while (count := daemon.count()) < readings:
            wait_for(lambda: daemon.count() > count, QUIET_SECONDS)


def undisturbed(asset: str, times: np.ndarray, values: np.ndarray) -> list[Output]:
    fleet = Fleet(lambda asset: AssetSettings(baseline=BASELINE))
    return [fleet.feed(Records(asset, CHANNELS, values, times.astype(float))), fleet.flush(asset)]


def unsent(outputs: list[list[Output]], *sinks: Receiver | Revived) -> int:
    events = (event for output in chain(*outputs) for event in output.events)
    alarms = {(event.asset, event.seq) for event in events if event.kind == "alarm_start"}
    got = [
        {(e["asset"], e["seq"]) for e in sink.accepted if e["kind"] == "alarm_start"}
        for sink in sinks
    ]
    return len(alarms - set.intersection(*got))


def audit(path: Path, outputs: list[list[Output]], faults: Counter[str], unsent: int) -> Audit:
    expected = {}
    for output in chain(*outputs):
        lines = reading_lines(output).splitlines(keepends=True)
        expected.update((_identity(line), hash(line)) for line in lines)
    seen: Counter[tuple[str, str]] = Counter()
    different = 0
    with path.open("rb") as file:
        for line in file:
            seen[identity := _identity(line)] += 1
            different += expected.get(identity) != hash(line)
    lost = len(expected.keys() - seen.keys())
    return Audit(len(expected), faults, lost, seen.total() - len(seen), different, unsent)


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
    lost = found.lost + max(0, rows - found.rows)  # the undisturbed fleet must lose none either
    print(f"{found.rows:,} rows; " + ", ".join(f"{k}: {n}" for k, n in found.faults.most_common()))
    print(f"{lost} lost, {found.doubled} doubled, {found.different} different")
    print(f"{found.unsent} alarms unsent")
    full = "its outbox was full" if found.overflowed else "its outbox was never said to be full"
    print(f"{found.kept:,} readings kept for the dead sink; {full}")
    bounded = found.overflowed and 0 < found.kept < found.rows / 10
    if lost or found.doubled or found.different or found.unsent or not bounded:
        raise click.ClickException(f"the logs, the state and the output are kept in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
