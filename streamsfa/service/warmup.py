"""Getting the kernels ready ahead of need, so that a broker's queue never waits for that.

The compiler never gives back the memory that it takes, so a child process compiles into the cache
and the daemon only loads from it.
"""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.core import event

from streamsfa.fleet.encode import reading_lines
from streamsfa.fleet.fleet import Fleet
from streamsfa.fleet.settings import AssetSettings
from streamsfa.fleet.vibration.settings import VibrationSettings
from streamsfa_connectors.records import Records, Waveform

LOAD_SECONDS = 2.0  # enough to load cached kernels; a compile goes on while input is taken in
STEP_SECONDS = 0.005
BASELINE = 100
ROWS = 1_200  # enough for a forecast
_THREAD = "warm-up"


class _NotCachedError(BaseException):
    """Not an `Exception`, which the fleet would take for one asset's trouble."""


class _Refusal(event.Listener):
    def on_start(self, _: Any) -> None:
        if threading.current_thread().name == _THREAD:
            raise _NotCachedError

    def on_end(self, _: Any) -> None:
        pass


def warm_up() -> Iterator[None]:
    """Begin, and return a job that ends when the kernels are ready."""
    thread = threading.Thread(target=_load, name=_THREAD)
    thread.start()
    thread.join(LOAD_SECONDS)
    return _waiting_for(thread)


def _load() -> None:
    try:
        with event.install_listener("numba:compile", _Refusal()):
            _rehearse()
    except _NotCachedError:
        with contextlib.suppress(OSError):
            subprocess.run(
                [sys.executable, "-m", __name__],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                start_new_session=True,  # so that Ctrl-C does not make the daemon compile instead
            )
        _rehearse()  # which compiles after all where no cache can be written


def _rehearse() -> None:
    """Learn a made-up machine and see it fail, which calls each kernel that plain rows need."""
    values = np.random.default_rng(0).normal(size=(ROWS, 4))
    values[-BASELINE // 2 :, 0] += 30
    channels = "a", "b", "load", "rssi"  # the last two names call for kernels of their own
    records = Records("rehearsal", channels, values, np.arange(float(ROWS)), partial=True)
    settings = AssetSettings(baseline=BASELINE, alarm_if=("a > 20",))
    reading_lines(Fleet(lambda asset: settings).feed(records))


def _rehearse_waveforms() -> None:
    """Only the child does this. Most daemons never need these kernels, and the rest load them."""
    samples = np.random.default_rng(0).normal(size=(8192, 1))
    settings = AssetSettings(vibration=VibrationSettings(rpm=1500))
    Fleet(lambda asset: settings).feed(Waveform("rehearsal", ("x",), samples, 25_600.0))


def _waiting_for(thread: threading.Thread) -> Iterator[None]:
    while thread.is_alive():
        thread.join(STEP_SECONDS)
        yield


if __name__ == "__main__":
    _rehearse()
    _rehearse_waveforms()
