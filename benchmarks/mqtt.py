"""The durable daemon beside a bare paho subscriber, each emptying the same queue at QoS 1.

Messages are queued first, so that no publisher competes for the processor. Use a Mosquitto that
enforces its in-flight window, as 2.0.20 does and 2.0.11 does not. The bare subscriber speaks
3.1.1, in which paho is faster. The daemon is timed as it comes, in version 5, and also in 3.1.1,
where a window of 20 messages makes the disk's sync time its limit.
"""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.timing import Figure
from tests.mqtt.broker import HOST, Mosquitto, find_mosquitto, paused
from tests.mqtt.running import FILTER, Running, message, mqtt_source

CHANNELS = tuple("abcdefgh")
BASELINE = 100
START = 1_790_000_000
TARGET = 0.6

Messages = list[tuple[str, str]]


def messages(assets: int, first: int, rows: int) -> Messages:
    """Return `rows` messages for each asset, with the assets taking turns."""
    values = np.random.default_rng(first).normal(size=(rows, assets, len(CHANNELS))).round(4)
    return [
        message(f"m{asset}", START + first + row, CHANNELS, values[row, asset].tolist())
        for row, asset in np.ndindex(rows, assets)
    ]


def time_bare(broker: Mosquitto, queue: Messages) -> float:
    client = Client(CallbackAPIVersion.VERSION2)
    waiting = len(queue)

    def on_message(client, userdata, received):
        nonlocal waiting
        json.loads(received.payload)
        waiting -= 1
        if not waiting:
            client.disconnect()

    client.on_message = on_message
    client.connect(HOST, broker.port)
    client.subscribe(FILTER, qos=1)
    broker.wait_for_subscription(FILTER)
    broker.publish(queue)
    start = time.perf_counter()
    client.loop_forever()
    return time.perf_counter() - start


def time_daemon(broker: Mosquitto, daemon: Running, queue: Messages) -> float:
    """Return the seconds until the last message's reading is in the sink."""
    goal = daemon.count() + len(queue)
    with paused(daemon.process):
        broker.publish(queue)
        start = time.perf_counter()
    daemon.wait_for_readings(goal)
    return time.perf_counter() - start


def compare(folder: Path, assets: int, version: str, count: int, rounds: int) -> Figure:
    rows = count // assets
    learned = BASELINE + 10  # rows before timing begins, so that every asset is being scored
    ours, theirs = [], []
    with (
        Mosquitto(find_mosquitto(), folder) as broker,
        Running(folder, BASELINE, mqtt_source(broker, version=version)) as daemon,
    ):
        broker.wait_for_subscription(FILTER)
        broker.publish(messages(assets, 0, learned))
        daemon.wait_for_readings(assets * learned)
        for turn in range(rounds):
            queue = messages(assets, learned + turn * rows, rows)
            ours.append(time_daemon(broker, daemon, queue))
            with Mosquitto(find_mosquitto(), folder) as other:
                theirs.append(time_bare(other, queue))
    scale = 1e6 / (rows * assets)
    job = f"MQTT {version} to JSON Lines, {assets:,} × 8 channels, Mosquitto {broker.version}"
    peer = "paho and json.loads"
    return Figure(job, scale * min(ours), peer, scale * min(theirs), "µs a message", TARGET)


def measure(quick: bool) -> Iterator[Figure]:
    many, count, rounds = (20, 2_000, 1) if quick else (1_000, 100_000, 2)
    for assets, version in (1, "5"), (many, "5"), (1, "3.1.1"):
        with tempfile.TemporaryDirectory() as folder:
            yield compare(Path(folder), assets, version, count, rounds)
