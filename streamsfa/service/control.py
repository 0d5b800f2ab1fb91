"""The state folder's lock, and the socket through which commands reach the daemon that holds it."""

import contextlib
import fcntl
import json
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

LOCK_SECONDS = 2.0  # long enough for a killed daemon to let go
ANSWER_SECONDS = 120.0
ASKING_SECONDS = 5.0
MAX_REQUEST_BYTES = 64 << 10
MAX_ADDRESS_BYTES = 100  # of a socket's path, on every system
_SOCKET = "control.sock"


@contextlib.contextmanager
def lock(state_dir: Path) -> Iterator[None]:
    """Hold the folder for this process alone. The system lets go of it however the process ends."""
    state_dir.mkdir(parents=True, exist_ok=True)
    with (state_dir / "lock").open("ab") as file:
        deadline = time.monotonic() + LOCK_SECONDS
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise OSError(
                        f"{state_dir} is locked: another streamsfa is already running on this "
                        "state. Stop it, or give this one a state_dir of its own"
                    ) from None
                time.sleep(LOCK_SECONDS / 50)
        yield


def is_locked(state_dir: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), (state_dir / "lock").open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@contextlib.contextmanager
def serve(state_dir: Path, answer: Callable[[dict[str, Any]], Any]) -> Iterator[None]:
    """Answer requests in threads. Hold the lock first. The folder's permissions say who may ask."""
    (state_dir / _SOCKET).unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        with _address(state_dir) as address:
            listener.bind(address)
        listener.listen()
        threading.Thread(target=_accept, args=(listener, answer), daemon=True).start()
        try:
            yield
        finally:
            (state_dir / _SOCKET).unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # which ends the wait in `accept`


def ask(state_dir: Path, request: dict[str, Any]) -> Any:
    """Return the running daemon's answer, or None if there is no daemon."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(ANSWER_SECONDS)
        try:
            with _address(state_dir) as address:
                connection.connect(address)
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        except PermissionError:
            raise OSError(f"not allowed to use {state_dir}: run as the daemon's user") from None
        connection.sendall(json.dumps(request).encode() + b"\n")
        with connection.makefile("rb") as stream:
            line = stream.readline()
    if not line.endswith(b"\n"):
        raise OSError("the daemon stopped before it answered")
    reply = json.loads(line)
    if "error" in reply:
        raise ValueError(reply["error"])
    return reply["answer"]


def _accept(listener: socket.socket, answer: Callable[[dict[str, Any]], Any]) -> None:
    with contextlib.suppress(OSError):
        while True:
            connection, _ = listener.accept()
            threading.Thread(target=_reply, args=(connection, answer), daemon=True).start()


def _reply(connection: socket.socket, answer: Callable[[dict[str, Any]], Any]) -> None:
    with contextlib.suppress(OSError), connection, connection.makefile("rb") as stream:
        connection.settimeout(ASKING_SECONDS)
        try:
            reply = {"answer": answer(json.loads(stream.readline(MAX_REQUEST_BYTES)))}
        except (ValueError, OSError) as error:
            reply = {"error": str(error)}
        connection.sendall(json.dumps(reply).encode() + b"\n")


@contextlib.contextmanager
def _address(state_dir: Path) -> Iterator[str]:
    """Yield a path to the socket that is short enough, through a link if need be."""
    if len(bytes(state_dir / _SOCKET)) <= MAX_ADDRESS_BYTES:
        yield str(state_dir / _SOCKET)
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "s")
        link.symlink_to(state_dir.absolute())
        yield str(link / _SOCKET)
