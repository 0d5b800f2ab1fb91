"""`streamsfa run`"""

import contextlib
import logging
import os
from pathlib import Path

import click

from streamsfa.cli.status import config_parameters


@click.command()
@config_parameters
def command(config: Path) -> None:
    """Monitor the sources in CONFIG until stopped."""
    from streamsfa.service.signals import stop_on_signals

    # Batches are small, so a pool of threads would only cost memory and spin while idle.
    for pool in ("OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ.setdefault(pool, "1")

    stops: list[None] = []

    def stop() -> None:
        stops.append(None)
        if daemon:
            daemon.stop()

    daemon = None
    with stop_on_signals(stop), contextlib.ExitStack() as stack:
        from streamsfa.service.config import load

        settings = load(config)
        from streamsfa.service.daemon import Daemon  # after the config, whose faults need no wait

        daemon = stack.enter_context(Daemon(settings))
        if settings.web:
            from streamsfa.web.server import serve

            address = stack.enter_context(serve(daemon, settings.web))
            logging.getLogger("streamsfa").info("dashboard at %s", address)
        if not stops:
            daemon.run()
