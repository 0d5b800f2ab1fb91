"""Which asset needs a person first: one order for the terminal, the pages and notifications."""

import functools
import re
import unicodedata

from streamsfa.views.overview import AssetState

# Worst first, each with the name that people see.
CONDITIONS = {
    "alarm": "Alarm",
    "drifting": "Drifting",
    "sensor_fault": "Sensor fault",
    "silent": "Silent",
    "alarmed": "Had an alarm",
    "drifted": "Had drifted",
    "faulted": "Had a fault",
    "ok": "OK",
    "learning": "Learning",
    "idle": "Idle",
}
_PLACES = {name: place for place, name in enumerate(CONDITIONS)}
_OPEN = {"alarm": "alarm", "drift": "drifting"}
_OVER = {"alarm": "alarmed", "drift": "drifted", "sensor_fault": "faulted"}


def condition(state: AssetState) -> str:
    """Return the one word that sums an asset up."""
    if state.flagged:
        return state.status
    if state.episode_kind:  # it has stopped, or has had a few good rows
        return _OPEN[state.episode_kind]
    if state.silent:
        return "silent"
    if state.sensor_faults:
        return "sensor_fault"
    return _OVER.get(state.unseen[0], state.status) if state.unseen else state.status


def rank(state: AssetState) -> tuple[bool, bool, int, int, str]:
    """Return a key that sorts the neediest first."""
    if state.status == "alarm":
        excess = (state.peak.get("score") if state.peak else None) or state.score or 0.0
    else:
        excess = state.wear / state.wear_limit if state.wear and state.wear_limit else 0.0
    # Only a doubling counts, and nothing under half the limit, so that noise shuffles few rows.
    doublings = int(min(2 * excess, 1e18)).bit_length()
    place, critical = _PLACES[condition(state)], state.severity == "critical"
    return not state.needs_attention, not critical, place, -doublings, _natural(state.name)


def matches(name: str, search: str) -> bool:
    """Tell whether a name holds each word of a search, whatever the case, accents and marks.

    >>> matches("Süd/pump-17", "sud pump 17"), matches("pump-17", "pump17")
    (True, True)
    """
    return all(word in "".join(_words(name)) for word in _words(search))


@functools.lru_cache(maxsize=1 << 15)  # more than a fleet's names
def _words(text: str) -> list[str]:
    letters = unicodedata.normalize("NFKD", text).casefold()
    return re.findall(r"[^\W_]+", "".join(c for c in letters if not unicodedata.combining(c)))


@functools.lru_cache(maxsize=1 << 15)
def _natural(name: str) -> str:
    """Return a key by which "pump-2" comes before "Pump-10"."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name.casefold())
