"""Small logs of a pump with one fault."""

import csv
import json
import wave
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

START = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
CHANNELS = ("flow", "head", "temp")
FAULT = slice(700, 740)


def pump(rows=900, seed=0):
    values = np.random.default_rng(seed).normal([30, 5, 60], 0.5, (rows, 3)).round(4)
    values[FAULT, 0] -= 10
    return values


def stamped(values):
    """Put a time before each row, a minute apart."""
    times = (datetime.fromtimestamp(START + 60 * row, UTC) for row in range(len(values)))
    return [[f"{time:%F %T}", *row] for time, row in zip(times, values.tolist(), strict=True)]


def write(path, rows, header=("time", *CHANNELS), mode="w"):
    Path(path).parent.mkdir(exist_ok=True)
    with Path(path).open(mode, newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows] if mode == "w" else rows)
    return path


def write_wav(path, samples, rate=4096):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((samples * 1000).astype("<i2").tobytes())


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def read_table(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
