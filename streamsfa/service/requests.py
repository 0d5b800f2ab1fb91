"""What a person can ask of a daemon, running or stopped, and what it answers."""

import difflib
import time
from collections import deque
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import get_args

from streamsfa.fleet.phrases import counted, printable, spoken
from streamsfa.service.store.span import Command, Control

MAX_NOTE = 500  # characters
LONGEST_MUTE = 366 * 86_400.0
_DONE: dict[Command, str] = {
    "ack": "acknowledged",
    "accept": "its episode is learned as normal; `undo` takes that back",
    "undo": "the earlier model is back",
    "rebaseline": "learning a new baseline",
    "mute": "muted for",
    "unmute": "no longer muted",
    "remove": "removed",
}


@dataclass
class Request:
    command: Command
    asset: str  # a name, or a pattern in which * stands for any text
    note: str = ""
    seconds: float = 0.0  # of a mute
    answer: Future[str] = field(default_factory=Future)
    _controls: list[Control] = field(default_factory=list)

    def controls(self, known: Collection[str]) -> list[Control]:
        """Return its journal entries, or raise a ValueError if it cannot be carried out."""
        if self.command not in get_args(Command):
            raise ValueError(f"there is no command {self.command!r}")
        if len(self.note) > MAX_NOTE:
            raise ValueError(f"a note may have {MAX_NOTE} characters, not {len(self.note):,}")
        if self.command == "mute" and not 0 < self.seconds <= LONGEST_MUTE:
            raise ValueError("a mute needs a length, of a year at most, so that it ends by itself")
        note = printable(" ".join(self.note.split())) or None
        seconds = self.seconds if self.command == "mute" else None
        now = time.time()
        self._controls = [Control(self.command, a, now, note, seconds) for a in self._among(known)]
        return self._controls

    def outcome(self, refusals: Mapping[Control, str]) -> str:
        """Return a sentence on what it did, or raise a ValueError that says why it did nothing."""
        done = [control.asset for control in self._controls if control not in refusals]
        if not done:
            first = self._controls[0]
            if self.command == "ack":
                return "nothing to acknowledge"
            raise ValueError(f"cannot {self.command} {first.asset!r}: {refusals[first]}")
        who = printable(done[0]) if len(done) == 1 else counted(len(done), "asset")
        length = f" {spoken(self.seconds)}" if self.command == "mute" else ""
        return f"{who}: {_DONE[self.command]}{length}"

    def _among(self, known: Collection[str]) -> list[str]:
        if self.asset in known:  # first, so that a name with a * in it stands for itself
            return [self.asset]
        if "*" in self.asset and (found := [a for a in known if fnmatchcase(a, self.asset)]):
            return found
        near = difflib.get_close_matches(self.asset, known, n=1)
        hint = f"did you mean {near[0]!r}?" if near else "`streamsfa status` lists them"
        raise ValueError(f"there is no asset named {self.asset!r}; {hint}")


class RequestQueue:
    """Any thread may `put`. The daemon's loop does the rest."""

    def __init__(self) -> None:
        self._new: deque[Request] = deque()
        self._journalled: list[Request] = []

    def put(self, request: Request) -> None:
        self._new.append(request)

    def controls(self, known: Collection[str]) -> list[Control]:
        """Return the new requests' journal entries. Call `answer` once those are scored."""
        controls = []
        while self._new:
            request = self._new.popleft()
            try:
                controls += request.controls(known)
                self._journalled.append(request)
            except ValueError as error:
                request.answer.set_exception(error)
        return controls

    def answer(self, refusals: Mapping[Control, str]) -> None:
        while self._journalled:
            request = self._journalled.pop()
            try:
                request.answer.set_result(request.outcome(refusals))
            except ValueError as error:
                request.answer.set_exception(error)

    def turn_away(self) -> None:
        for request in [*self._new, *self._journalled]:
            request.answer.set_exception(OSError("the daemon stopped before it could answer"))
