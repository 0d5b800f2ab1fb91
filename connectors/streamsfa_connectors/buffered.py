"""A paho client that reads and writes its socket in bulk."""

import socket
import struct
import sys
from collections.abc import Iterable

from paho.mqtt.client import PUBACK, Client

from streamsfa_connectors.payloads import MAX_MESSAGE_BYTES

READ_BYTES = 256 * 1024  # a few thousand ordinary messages; more than a TLS record, so none is left
# Room for the longest topic and properties, so that what is kept of a payload is still too long.
MAX_PACKET_BYTES = 2 * MAX_MESSAGE_BYTES
_PUBACK = struct.Struct("!BBH")  # packet type, length of the rest, message id


class BufferedClient(Client):
    """Left to itself, paho makes three system calls to read a message and one to acknowledge it,
    and holds a message of up to 256 MB in memory several times over."""

    _received = b""
    _offset = 0
    _may_read = False

    def read(self) -> None:
        """Handle the packets in one read of the socket. The rest wait there, as back-pressure."""
        self._may_read = True
        while not self.loop_read() and self._offset < len(self._received):
            pass
        # Mosquitto sends one message and holds the rest of its window until TCP acknowledges that
        # one, which the kernel would put off for 40 ms in the hope of a reply to send with it.
        if sys.platform == "linux" and isinstance(connection := self.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def acknowledge(self, message_ids: Iterable[int]) -> None:
        """Acknowledge QoS 1 messages in one write."""
        packets = b"".join([_PUBACK.pack(PUBACK, 2, message_id) for message_id in message_ids])
        self._packet_queue(PUBACK, packets, 0, 1)

    def _sock_recv(self, bufsize: int) -> bytes:
        start = self._offset
        if start >= len(self._received):
            if not self._may_read:
                raise BlockingIOError
            self._may_read = False
            del self._in_packet["packet"][MAX_PACKET_BYTES:]
            self._received, start = super()._sock_recv(READ_BYTES), 0
        self._offset = start + bufsize
        return self._received[start : start + bufsize]
