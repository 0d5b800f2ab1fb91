"""`streamsfa run` as a process of its own, with a JSON Lines sink."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.mqtt.broker import PATIENCE, wait_for

TOPICS = "plant/{asset}/data"
FILTER = "plant/+/data"
COMPILE_PATIENCE = 5 * PATIENCE  # the first start compiles the kernels


def table(header, **keys):
    """A TOML table of plain values."""
    return "".join([f"{header}\n", *(f"{k} = {json.dumps(v)}\n" for k, v in keys.items())])


def mqtt_source(broker, **keys):
    return table("[[source]]", **{"type": "mqtt", "url": broker.url, "topics": [TOPICS], **keys})


def message(asset, time, channels, values):
    payload = json.dumps({"time": time, **dict(zip(channels, values, strict=True))})
    return TOPICS.format(asset=asset), payload


class Running:
    def __init__(self, folder, baseline, *tables, readings=True):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.output = self.folder / "out.jsonl"
        self.output.touch()
        self._config = self.folder / "config.toml"
        self._log = self.folder / "daemon.log"
        self.environment = dict(os.environ)
        self._lines = self._counted = 0
        monitor = table("[monitor]", baseline=baseline)
        sink = table("[[sink]]", type="jsonl", path=self.output.name) if readings else ""
        self._config.write_text("\n".join(['state_dir = "state"', monitor, sink, *tables]))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        command = [sys.executable, "-m", "streamsfa", "run", self._config]
        with self._log.open("a") as log:
            self.process = subprocess.Popen(command, stderr=log, env=self.environment)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        if self.process.wait(PATIENCE):
            raise RuntimeError(f"the daemon did not stop cleanly:\n{self.log}")

    def count(self):
        """Return the number of whole lines in the output, reading only those that are new."""
        if self.process.poll() is not None:
            raise RuntimeError(f"the daemon ended by itself:\n{self.log}")
        with self.output.open("rb") as file:
            file.seek(self._counted)
            new = file.read()
        self._lines += new.count(b"\n")
        self._counted += new.rfind(b"\n") + 1
        return self._lines

    def wait_for_readings(self, count):
        wait_for(lambda: self.count() >= count, COMPILE_PATIENCE)

    def status(self):
        command = [sys.executable, "-m", "streamsfa", "status", self._config, "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)

    def readings(self):
        return [json.loads(line) for line in self.output.read_text().splitlines()]
