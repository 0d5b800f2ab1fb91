"""The numbers 0 to 255 that a node gives its messages, which show what was missed."""

from array import array

NUMBERS = 256
REORDER_SECONDS = 2.0  # that a message may lag behind later ones, as in a cluster of brokers


class Numbering:
    """The latest number, and those that were skipped and may yet come."""

    def __init__(self) -> None:
        self.last: int | None = None
        self._stamps = array("Q", bytes(8 * NUMBERS))  # of the latest message with each number
        self._awaited: set[int] = set()
        self._missed = 0
        self._due = 0.0

    def restart(self) -> None:
        self.last = None
        self._awaited.clear()

    def follows(self, number: int) -> bool:
        """Whether nothing was missed before a number. Some nodes never count it up."""
        return self.last is not None and (number - self.last) % NUMBERS <= 1

    def is_repeat(self, number: int, stamp: int) -> bool:
        return stamp > 0 and self._stamps[number] == stamp

    def add(self, number: int, stamp: int, now: float) -> bool:
        """Take note of a message. Return False if later ones came before it."""
        self._stamps[number] = stamp
        if awaited := number in self._awaited:
            self._awaited.remove(number)
        if self.last is not None and not self.follows(number):
            if awaited and stamp <= self._stamps[self.last]:  # or the numbers have come round
                self._missed -= 1
                return False
            skipped = range(self.last + 1, self.last + (number - self.last) % NUMBERS)
            self._awaited.update(each % NUMBERS for each in skipped)
            self._due = self._due if self._missed else now + REORDER_SECONDS
            self._missed += len(skipped)
        self.last = number
        return True

    def take_missed(self, now: float) -> int | None:
        """Return how many messages will not come any more, or None while they still may."""
        if self._missed and now < self._due:
            return None
        missed, self._missed = self._missed, 0
        self._awaited.clear()
        return missed
