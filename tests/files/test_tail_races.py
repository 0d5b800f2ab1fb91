"""A logger that writes and rotates between any two of the source's calls to the system."""

import gzip
import os
import random

import pytest

from streamsfa_connectors.tables.text import Content
from streamsfa_connectors.tail import feed
from tests.files.following import HEADER, Tail, append, rows


class Logger:
    """Works as logrotate and a writer do, one system call at each `step`."""

    def __init__(self, log, dice, header):
        self.log, self.dice, self.header = log, dice, header
        self.written = self._clock = 0
        self._steps = self._work()
        log.write_text(header)

    def step(self):
        """Return False once all is done."""
        self._clock += 1
        if changed := next(self._steps, None):  # the system's own clock is too coarse to repeat
            os.utime(changed, (self._clock, self._clock))
        return changed is not None

    def _work(self):
        compress = self.dice.random() < 0.25
        for copies in range(6):
            for _ in range(self.dice.choice([1, 1, 3])):
                first, self.written = self.written, self.written + self.dice.choice([1, 3, 40])
                append(self.log, rows(first, self.written))
                yield self.log
            for age in range(copies, 0, -1):
                for end in "", ".gz":
                    if self._aged(age, end).name in os.listdir(self.log.parent):  # noqa: PTH208
                        self._aged(age, end).rename(self._aged(age + 1, end))
                        yield False
            if compress and copies:
                packed = gzip.compress(self._aged(2).read_bytes())
                yield from self._copy(packed, self._aged(2, ".gz"))
                self._aged(2).unlink()
            elif self.dice.random() < 0.5:
                yield from self._copy(self.log.read_bytes(), self._aged(1))
                self.log.write_text("")
                yield self.log
                append(self.log, self.header)
                yield self.log
                continue
            self.log.rename(self._aged(1))
            yield False
            append(self.log, self.header)
            yield self.log

    def _copy(self, content, path):
        cut = self.dice.randrange(len(content))
        for piece in b"", content[:cut], content[cut:]:
            append(path, piece)
            yield path

    def _aged(self, age, end=""):
        return self.log.with_name(f"{self.log.name}.{age}{end}")


@pytest.mark.parametrize("seed", [*range(60), 650])
def test_rotations_in_the_middle_of_a_poll_keep_every_row_in_its_place(tmp_path, seed, monkeypatch):
    dice = random.Random(seed)
    logger = Logger(tmp_path / "log.csv", dice, dice.choice([HEADER, "x,n,flow\n"]))
    tail = Tail(tmp_path, dice.choice(["log.csv", "log.csv*"])).drain()
    haste, burst = dice.choice([0.02, 0.1, 0.3]), dice.choice([2, 12])

    def interrupted(call):
        def after_some_steps(*arguments, **options):
            for _ in range(dice.randrange(burst) if dice.random() < haste else 0):
                logger.step()
            return call(*arguments, **options)

        return after_some_steps

    with monkeypatch.context() as patch:
        patch.setattr(feed, "BLOCK_BYTES", 512)
        for owner, name in (os, "stat"), (os, "scandir"), (Content, "open"), (Content, "at"):
            patch.setattr(owner, name, interrupted(getattr(owner, name)))
        while logger.step():
            if dice.random() < 0.1:
                tail.restart()
            if dice.random() < 0.4:
                tail.poll()
    assert tail.numbers() == list(range(logger.written))
    assert not tail.holes
    assert not tail.rejects
    assert tail.source.health.ok
