"""A paho client that takes messages in bulk, at a fraction of paho's own cost for each.

It leans on three of paho's private names, so the project allows only the versions that are tested.
"""

import contextlib
import os
import socket
import time
from collections.abc import Iterator

from paho.mqtt.client import PUBACK, PUBLISH, Client, MQTTv5

from streamsfa_connectors.mqtt.broker import hurry_tcp_acks
from streamsfa_connectors.payloads.decoder import MAX_MESSAGE_BYTES

DUP, QOS, RETAIN = 0b1000, 0b0110, 0b0001  # the flags of a message
READ_BYTES = 256 * 1024  # a few thousand ordinary messages; more than a TLS record, so none is left
# Room for the longest topic and properties, so that what is kept of a payload is still too long.
MAX_PACKET_BYTES = 2 * MAX_MESSAGE_BYTES
LEAVE_SECONDS = 1.0  # that a dead link may delay a stop
_PUBACK = bytes([PUBACK, 2])  # and then the two bytes of a message's id

Received = tuple[bytes, bytes, int]  # a message's topic, payload and flags


class BufferedClient(Client):
    """Takes messages out of the stream itself, and leaves every other packet to paho.

    Left to itself, paho makes three system calls to read a message and one to acknowledge it,
    builds a table of all version 5 properties for it, and holds up to 256 MB of it in memory.
    """

    owed = b""  # the acknowledgements of the messages that were read
    _unread = b""  # the start of a packet
    _excess = 0  # bytes still to come of a packet that is too long to keep
    _for_paho = b""

    def read(self) -> Iterator[list[Received]]:
        """Yield the messages in one read of the socket. The rest wait there, as back-pressure.

        Callbacks for other packets run in their place in the stream, between two lists.
        """
        try:
            data = super()._sock_recv(READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._hand_to_paho(b"")  # which it takes for the end of the connection
            return
        self._last_bytes_received = time.monotonic()
        dropped = min(self._excess, len(data))
        self._excess -= dropped
        data, start = self._unread + data[dropped:], 0
        try:
            while self.socket():
                messages, start, other = self._take_messages(data, start)
                yield messages
                if not other:
                    break
                self._hand_to_paho(other)
        except (ValueError, IndexError):  # whatever is at that port does not speak MQTT
            self._hand_to_paho(b"")
        self._unread = data[start:]
        hurry_tcp_acks(self)

    def acknowledge(self) -> None:
        """Acknowledge all QoS 1 messages so far, in one write."""
        owed, self.owed = self.owed, b""
        self._packet_queue(PUBACK, owed, 0, 1)

    def leave(self) -> None:
        """Disconnect, and let the broker hang up first.

        Closing a socket that holds unread bytes resets it, which can cost the broker the last
        acknowledgements.
        """
        if (connection := self.socket()) is None:
            return
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(connection.fileno())) as raw:
            self.disconnect()
            deadline = time.monotonic() + LEAVE_SECONDS
            raw.settimeout(LEAVE_SECONDS)
            while raw.recv(READ_BYTES) and time.monotonic() < deadline:
                pass

    def _take_messages(self, data: bytes, start: int) -> tuple[list[Received], int, bytes]:
        """Return the messages from `start` on, where they end, and any other packet after them."""
        messages: list[Received] = []
        owed, other, v5 = [self.owed], b"", self.protocol == MQTTv5
        while not other and start + 1 < len(data):
            first = data[start]
            try:
                size, body = _length(data, start + 1)
            except IndexError:
                break
            end = body + min(size, MAX_PACKET_BYTES)
            if end > len(data):
                break
            if first & 0xF0 == PUBLISH:
                payload = topic_end = body + 2 + (data[body] << 8 | data[body + 1])
                if first & QOS:
                    payload += 2
                    owed.append(data[topic_end:payload])
                if v5:  # past the properties, of which there are seldom any
                    payload = sum(_length(data, payload)) if data[payload] else payload + 1
                messages.append((data[body + 2 : topic_end], data[payload:end], first))
            else:
                other = data[start:end]
            start = body + size
        self._excess += max(0, start - len(data))
        self.owed = _PUBACK.join(owed)
        return messages, min(start, len(data)), other

    def _hand_to_paho(self, packet: bytes) -> None:
        self._for_paho = packet
        self.loop_read()

    def _sock_recv(self, bufsize: int) -> bytes:
        part, self._for_paho = self._for_paho[:bufsize], self._for_paho[bufsize:]
        return part


def _length(data: bytes, start: int) -> tuple[int, int]:
    """Return a variable byte integer (MQTT 5, section 1.5.5), and where it ends."""
    value = 0
    for shift in 0, 7, 14, 21:
        byte = data[start]
        start += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, start
    raise ValueError("a length of over four bytes")
