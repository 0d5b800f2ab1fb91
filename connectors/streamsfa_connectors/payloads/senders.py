"""Noticing that the text which is left out of messages is what tells their values apart.

A state such as "open", or a recipe's name, also changes and comes back. So the less a field's name
says that it is an identifier, the more regularly its texts must take turns.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from streamsfa_connectors.fields import LOOSE_NAMES, UNIT_KEY, bare, names_a_device, names_a_sensor
from streamsfa_connectors.payloads.keys import keys_of

MAX_WATCHED = 20_000  # kinds of message, counting each asset's apart
RETURNS_IF_NAMED, RETURNS_IF_NOT = 2, 8  # of a field to its first text
MIN_SERIES = 8  # messages with one text, before a return to their start shows a second series
LONGEST_TURN = 100  # of a numeric `id`; one that comes round more slowly counts messages
OFTEN = 0.25  # the share of messages in which a field changes


@dataclass(slots=True)
class _Changes:
    """Of one field, from message to message."""

    count: int = 0
    ties: int = 0  # within one instant
    returns: int = 0  # to its first text
    coarse: bool = False  # it has also stayed the same within one instant, so ties show nothing


@dataclass(slots=True)
class _Watch:
    first: dict[str, str]
    last: dict[str, str]
    start: float | None
    time: float | None
    steps: int = 0  # from one message to the next
    changes: defaultdict[str, _Changes] = field(default_factory=lambda: defaultdict(_Changes))


class Senders:
    """Watches the text beside each asset's values."""

    def __init__(self) -> None:
        self._watches: dict[tuple[str, tuple[str, ...]], _Watch] = {}

    def splitting(
        self, asset: str, channels: tuple[str, ...], texts: dict[str, str], time: float | None
    ) -> tuple[str, str] | None:
        """Return a field that has just shown itself to name the sender, and its first text."""
        watch = self._watches.get((asset, channels))
        if watch is None:
            if len(self._watches) < MAX_WATCHED:
                self._watches[asset, channels] = _Watch(texts, texts, time, time)
            return None
        tie = time is not None and time == watch.time
        steps_back = time is not None and watch.time is not None and time < watch.time
        last, watch.last, watch.time = watch.last, texts, time
        watch.steps += 1
        if texts == last and not tie:
            return None
        # As in an export of one device after another.
        starts_again = time is not None and watch.start is not None and time <= watch.start
        for name, first in watch.first.items():
            changes = watch.changes[name]
            if name not in texts or name not in last or texts[name] == last[name]:
                changes.coarse |= tie
                continue
            changes.count += 1
            changes.ties += tie
            changes.returns += texts[name] == first and not starts_again  # else a redelivery
            turns = _takes_turns(name, first, changes, watch.steps, channels)
            first_change = changes.count == 1 and watch.steps > MIN_SERIES
            second_series = steps_back and first_change and _is_nameless(channels)
            if turns or (starts_again and (second_series or names_a_device(name))):
                return name, first
        return None


def _takes_turns(
    name: str, first: str, changes: _Changes, steps: int, channels: tuple[str, ...]
) -> bool:
    if changes.returns < RETURNS_IF_NAMED:
        return False
    if names_a_device(name) or UNIT_KEY.fullmatch(bare(name)):
        return True
    if bare(name) == "id" and first.isdigit() and changes.count >= LONGEST_TURN * changes.returns:
        return False
    nameless = _is_nameless(channels)
    if names_a_sensor(name) or bare(name) == "id" or (nameless and bare(name) in LOOSE_NAMES):
        return changes.count > OFTEN * steps
    if changes.ties >= 2 * RETURNS_IF_NAMED and not changes.coarse:
        return True
    return nameless and changes.returns >= RETURNS_IF_NOT and changes.count == steps


def _is_nameless(channels: tuple[str, ...]) -> bool:
    """Whether a row holds one number, under a key such as `value`."""
    return len(channels) == 1 and keys_of(channels[0].rpartition(".")[2]).value is not None


def names_channel(field: str, channels: int) -> bool:
    """Whether a field that tells rows apart names their sensor, rather than their asset."""
    return channels <= 1 and (names_a_sensor(field) or not names_a_device(field))
