"""Where readings and events go. A `Sink` is fed from the outbox, by a thread of its own."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple, Protocol

Kind = Literal["reading", "event", "status"]


class Message(NamedTuple):
    """One JSON object about an asset. A "status" replaces the asset's earlier ones."""

    kind: Kind
    asset: str
    body: bytes  # one line, without its line end


class Sink(Protocol):
    """A destination that may be slow or away. Making one checks its settings and opens nothing."""

    @property
    def name(self) -> str:
        """What to call it in the log and in `status`, with no secret in it."""

    @property
    def kinds(self) -> Collection[Kind]:
        """The kinds of message that it takes."""

    def start(self) -> None:
        """Begin to connect, if there is a connection to keep up. This must not wait."""

    def send(self, messages: Sequence[Message]) -> int:
        """Deliver messages from the first on, and return how many have arrived: at least one.

        It may wait for some seconds. After an OSError the same messages come again, later. A
        ValueError says that the first one can never be delivered, and makes it a dead letter.
        """

    def close(self) -> None:
        """Let go of connections."""
