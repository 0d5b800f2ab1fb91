"""Where readings and events go. A `Sink` is fed from its outbox, by a thread of its own."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple

from streamsfa.fleet.encode import event_json
from streamsfa.fleet.output import Event
from streamsfa.views.overview import AssetState

# A "status" replaces the asset's earlier ones. A "notice" says that a source or a sink has failed.
Kind = Literal["reading", "event", "status", "notice"]


class Message(NamedTuple):
    """One JSON object."""

    kind: Kind
    asset: str
    body: bytes  # one line, without its line end


class Refusal(NamedTuple):
    """A receiver's answer that it does not take one message, though it may take others."""

    reason: str
    final: bool = False  # the message itself is at fault, so trying again is of no use


class Busy(ConnectionError):
    """A receiver's request to be left alone for a while."""

    def __init__(self, reason: str, seconds: float) -> None:
        super().__init__(reason)
        self.seconds = seconds


class Sink(ABC):
    """A destination that may be slow or away. Making one checks its settings and opens nothing."""

    name: str  # for the log and `status`, with no secret in it
    kinds: tuple[Kind, ...]
    server = ""  # if set, only a sink for the same server may inherit its waiting messages
    doubt = ""  # why messages that it took may not have arrived
    batch_bytes = 64 << 10  # sent together, and so the most that a crash sends twice

    @abstractmethod
    def send(self, messages: Sequence[Message]) -> Sequence[Refusal | None]:
        """Deliver one or more messages from the first on, and return None for each that arrived.

        It may take its time. After an OSError the same messages come again, later.
        """

    def encode(self, event: Event, state: AssetState | None) -> bytes | None:
        """Return the body of an event's message, or None if this sink does not want it."""
        return event_json(event)

    def gathering_seconds(self) -> float:
        """Return how long the next message should wait for others to join it."""
        return 0.0

    def keep_alive(self) -> None:
        """Open or maintain a lasting connection, if there is one. An OSError says that it fails."""
        return

    def send_test(self) -> bool:
        """Send a test message, or return False if there can be none. An OSError says it failed."""
        return False

    def close(self) -> None:
        """Let go of connections."""
        return
