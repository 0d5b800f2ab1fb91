"""What passes between a daemon and whatever started it: signals in, systemd notices out."""

import contextlib
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@contextlib.contextmanager
def stop_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` on SIGTERM or Ctrl-C. A second one ends the process at once, which is safe."""

    def handle(*_: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        stop()

    before = {number: signal.signal(number, handle) for number in _STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class Systemd:
    """Speaks sd_notify(3), where systemd is listening."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._period = float(os.environ.get("WATCHDOG_USEC", "inf")) / 1e6 / 4  # half is the least
        self._fed_at = time.monotonic()

    def notify(self, state: str) -> None:
        if self._address:
            with (
                contextlib.suppress(OSError),
                socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as s,
            ):
                s.sendto(state.encode(), socket.MSG_DONTWAIT, self._address)

    def feed_watchdog(self, now: float) -> None:
        if now - self._fed_at >= self._period:
            self._fed_at = now
            self.notify("WATCHDOG=1")
