"""A limit on connections that silent or stalled clients cannot use to lock others out."""

import asyncio
import time
from typing import cast

from uvicorn.protocols.http.h11_impl import H11Protocol

MOST = 128  # twenty browsers, and far fewer than the files that a process may open


class Connection(H11Protocol):
    """When there are too many, the one whose client has been quiet longest gives way."""

    heard_at = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        others = cast(set[Connection], self.connections)
        if len(others) >= MOST:
            quietest = min(others, key=lambda other: other.heard_at)
            others.remove(quietest)
            quietest.transport.abort()  # `close` would wait for a client that reads nothing
        self.heard_at = time.monotonic()
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self.heard_at = time.monotonic()
        super().data_received(data)
