"""When to commit the input that has been gathered.

Each commit writes some kilobytes whatever it holds, so a trickle of input shares one. But a broker
sends only a window of messages before it wants an answer, and drops what it cannot queue.
"""

import math
from dataclasses import dataclass

LINGER_SECONDS = 0.02  # after the first row, for the rest of its burst
# The most time between two commits, and the rows that are committed at once.
FILE_SECONDS, FILE_ROWS = 1.9, 100  # files lose nothing by waiting
BROKER_SECONDS, WINDOW_ROWS = 0.9, 20  # Mosquitto's window
# Half a window, which is all that some brokers send, is committed once input has paused this long.
PAUSE_SECONDS = 0.1
FLOOD_PAUSE_SECONDS = 0.001  # where it came straight after the last commit
RUSH_SECONDS = 2.0  # without gathering, when a broker seems to be waiting on a yet smaller window


@dataclass(slots=True)
class Cadence:
    """Times are by the monotonic clock."""

    _rows: int = 0
    _pushed: bool = False  # some of them came from a broker
    _began: float | None = None
    _arrived: float = 0.0
    _committed: float = 0.0
    _stalled: bool = False
    _rush_until: float = 0.0

    def gathered(self, now: float, rows: int, pushed: bool) -> None:
        self._rows, self._pushed = self._rows + rows, self._pushed or pushed
        self._began, self._arrived = now if self._began is None else self._began, now

    @property
    def due(self) -> float:
        """When what is gathered must be committed."""
        if self._began is None:
            return math.inf
        seconds, rows = (BROKER_SECONDS, WINDOW_ROWS) if self._pushed else (FILE_SECONDS, FILE_ROWS)
        if self._rows >= rows or (self._pushed and self._arrived < self._rush_until):
            return self._arrived
        due = max(self._committed + seconds, self._began + LINGER_SECONDS)
        if not self._pushed or self._rows < WINDOW_ROWS // 2:
            return due
        floods = self._arrived - self._committed < PAUSE_SECONDS
        return min(due, self._arrived + (FLOOD_PAUSE_SECONDS if floods else PAUSE_SECONDS))

    def committed(self, now: float) -> None:
        if now >= self.due:
            # Once, a long wait is the end of a burst. Twice in a row, a broker is waiting for us.
            stalled = self._pushed and now - self._arrived > BROKER_SECONDS / 2
            if stalled and self._stalled:
                self._rush_until = now + RUSH_SECONDS
            self._stalled = stalled
        self._rows, self._pushed, self._began, self._committed = 0, False, None, now
