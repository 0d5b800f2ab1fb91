"""`status`, `ack` and `rebaseline`: through the daemon if it runs, and on its store if not."""

from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from streamsfa.service import control
from streamsfa.service.overview import Overview


def overview(state_dir: Path) -> tuple[Overview, bool]:
    """Return how things stand, and whether a daemon is running."""
    if (answer := control.ask(state_dir, {"command": "status"})) is not None:
        return TypeAdapter(Overview).validate_python(answer), True
    from streamsfa.service import stopped  # brings Numba

    return stopped.overview(state_dir), control.is_locked(state_dir)


def submit(state_dir: Path, command: Literal["ack", "rebaseline"], asset: str) -> str:
    """Carry out a command on an asset, or on all ("*"), and return a sentence on what it did."""
    if (answer := control.ask(state_dir, {"command": command, "asset": asset})) is not None:
        return str(answer)
    from streamsfa.service import stopped
    from streamsfa.service.requests import Request

    return stopped.submit(state_dir, Request(command, asset))
