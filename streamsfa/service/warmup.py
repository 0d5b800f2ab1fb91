"""Loading or compiling the kernels ahead of need, so that a broker's queue never waits for that."""

import threading
from collections.abc import Iterator

import numpy as np

from streamsfa.fleet.fleet import Fleet
from streamsfa.fleet.settings import AssetSettings
from streamsfa_connectors.records import Records

LOAD_SECONDS = 2.0  # enough to load cached kernels; a compile goes on while input is taken in
STEP_SECONDS = 0.005
BASELINE = 100


def warm_up() -> Iterator[None]:
    """Begin, and return a job that ends when the kernels are ready."""
    thread = threading.Thread(target=_rehearse, name="warm-up")
    thread.start()
    thread.join(LOAD_SECONDS)
    return _waiting_for(thread)


def _rehearse() -> None:
    rows = 2 * BASELINE
    values = np.random.default_rng(0).normal(size=(rows, 2))
    records = Records("rehearsal", ("a", "b"), values, np.arange(float(rows)), partial=True)
    Fleet(lambda asset: AssetSettings(baseline=BASELINE)).feed(records)


def _waiting_for(thread: threading.Thread) -> Iterator[None]:
    while thread.is_alive():
        thread.join(STEP_SECONDS)
        yield
