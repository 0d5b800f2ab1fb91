"""`streamsfa run`"""

import contextlib
import ctypes
import gc
import logging
import os
from pathlib import Path

import click

from streamsfa.cli._options import config_parameters
from streamsfa.service.config.locate import load_secrets

# Batches are small, so pools of threads or of freed pages would cost memory and gain nothing.
_FRUGAL = {
    "OPENBLAS_NUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
    "_RJEM_MALLOC_CONF": "narenas:1,dirty_decay_ms:0,muzzy_decay_ms:0",  # polars' allocator
}
M_ARENA_MAX = -8  # of glibc's `mallopt`
YOUNG_OBJECTS = 20_000  # new ones between two collections


@click.command()
@config_parameters
def command(config: Path) -> None:
    """Monitor the sources in CONFIG until stopped."""
    from streamsfa.service.signals import stop_on_signals

    for name, value in _FRUGAL.items():
        os.environ.setdefault(name, value)
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, 1)  # so that what one thread has freed serves the others

    stops: list[None] = []

    def stop() -> None:
        stops.append(None)
        if daemon:
            daemon.stop()

    daemon = None
    with stop_on_signals(stop), contextlib.ExitStack() as stack:
        from streamsfa.service.config.loading import load

        load_secrets(config)
        settings = load(config)
        from streamsfa.service.daemon import Daemon  # after the config, whose faults need no wait

        daemon = stack.enter_context(Daemon(settings))
        if settings.web:
            from streamsfa.web.server import serve

            address = stack.enter_context(serve(daemon, settings.web))
            logging.getLogger("streamsfa").info("dashboard at %s", address)
        # Otherwise the collector walks all of Numba, and all waiting input, many times a second.
        gc.freeze()
        gc.set_threshold(YOUNG_OBJECTS)
        if not stops:
            daemon.run()
