"""Readings as JSON Lines to what cannot be read back: standard output, a pipe or a device."""

import os
import select
from collections.abc import Sequence
from pathlib import Path

from streamsfa.service.sinks import Kind, Message, Refusal, Sink

_STANDARD_OUTPUT = 1


class StreamSink(Sink):
    """Raises EOFError once nobody will ever read standard output again."""

    kinds: tuple[Kind, ...] = ("reading",)

    def __init__(self, path: Path | None) -> None:
        self.name = str(path or "standard output")
        self._path = path
        self._descriptor: int | None = None

    def send(self, messages: Sequence[Message]) -> list[Refusal | None]:
        if self._descriptor is None:
            own = self._path is None
            self._descriptor = os.dup(_STANDARD_OUTPUT) if own else os.open(self.name, os.O_WRONLY)
        sent = 0
        try:
            # Only the first write waits for the reader, so what has gone is soon on record.
            while sent < len(messages) and (not sent or self._has_room(self._descriptor)):
                sent = self._write_some(self._descriptor, messages, sent)
        except OSError as error:
            if sent:
                return [None] * sent
            self.close()
            if self._path is None and isinstance(error, BrokenPipeError):
                raise EOFError("standard output was closed by its reader") from error
            raise
        return [None] * sent

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    @staticmethod
    def _has_room(descriptor: int) -> bool:
        return bool(select.select([], [descriptor], [], 0)[1])

    @staticmethod
    def _write_some(descriptor: int, messages: Sequence[Message], start: int) -> int:
        """Write as many lines as a pipe takes whole or not at all, so a kill cuts none in two."""
        data = bytearray()
        while start < len(messages) and (
            not data or len(data) + len(messages[start].body) < select.PIPE_BUF
        ):
            data += messages[start].body + b"\n"
            start += 1
        while data:
            del data[: os.write(descriptor, data)]
        return start
