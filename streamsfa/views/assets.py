"""An asset and its episodes as the JSON that pages read, in the report and from the API alike.

Sentences are made here and not in the browser, so that pages word things as the terminal does.
"""

import math
from collections.abc import Iterable
from dataclasses import asdict

from streamsfa.fleet import phrases
from streamsfa.fleet.encode import iso_time
from streamsfa.fleet.output import Event, Moment
from streamsfa.monitor import rules
from streamsfa.views import ranking, words
from streamsfa.views.charts import Json
from streamsfa.views.episodes import Episode
from streamsfa.views.overview import AssetState

_LISTED = (
    *("name", "status", "severity", "score", "wear", "wear_limit", "progress", "seq", "silent"),
    *("contributors", "sensor_faults", "limits", "defect"),
)


def moment(at: Moment, state: AssetState) -> Json:
    """Return a reading's `seq` and `time`, with the `text` that a page shows for them."""
    return {**at, "time": iso_time(at["time"]), "text": words.when(at, words.zone(state))}


def summary(state: AssetState) -> Json:
    """Return what a list of assets shows of one."""
    sensors = [*(cause["sensor"] for cause in state.contributors), *state.sensor_faults]
    return {
        **{field: getattr(state, field) for field in _LISTED},
        **moment(words.last_reading(state), state),
        "condition": ranking.condition(state),
        "brief": words.brief(state),
        "named": _named(sensors, state.defect, state),
    }


def detail(state: AssetState, episodes: Iterable[Episode], log: Iterable[Event]) -> Json:
    """Return what an asset's own page adds to its `summary`."""
    forecasts = zip(state.forecasts, words.outlook(state), strict=True)
    return {
        "verdict": words.verdict(state),
        "signs": list(words.signs(state)),
        "forecasts": [{**made, "time": iso_time(made["time"]), "text": t} for made, t in forecasts],
        "zone": str(words.zone(state)),
        "labels": state.labels,
        "conditions": state.conditions,
        "hard_limits": [_hard_limit(*limit) for limit in state.rules],
        "episodes": [_episode(episode, state) for episode in episodes],
        "events": [asdict(e) | moment(Moment(seq=e.seq, time=e.time), state) for e in log],
    }


def spectra(channels: list[Json]) -> list[Json]:
    """Return a fleet's spectra, with each channel's defect in words too."""
    return [c | {"diagnosis": c["defect"] and phrases.defect(c["defect"])} for c in channels]


def _hard_limit(rule: str, name: str, critical: bool) -> Json:
    sensor, low, high = rules.parse(rule)
    return {
        "sensor": sensor,
        "level": float(f"{low if math.isfinite(low) else high:.15g}"),  # as it was written
        "text": rule.strip().removeprefix(sensor).strip() if name == rule else name,
        "severity": "critical" if critical else "warning",
    }


def _named(sensors: list[str], defect: str | None, state: AssetState) -> list[str]:
    """Return the names that a page sets in bold where they begin a sentence."""
    names = [phrases.name(sensor, state.labels) for sensor in sensors]
    return [defect, *names] if defect else names


def _episode(episode: Episode, state: AssetState) -> Json:
    moments = {"start": episode.start, "peak": episode.peak, "end": episode.end}
    first, last, _ = episode.window(state.seq)
    sensors = [cause["sensor"] for cause in episode.contributors]
    return {
        "id": f"{episode.start['seq']} {episode.sensor or ''}",
        "kind": episode.kind,
        "number": episode.number,
        "severity": episode.severity,
        **{name: at and moment(at, state) for name, at in moments.items()},
        "lasted": words.lasted(episode.start, episode.end or words.last_reading(state)),
        "adopted": episode.accepted,
        "contributors": episode.contributors,
        "sensor": episode.sensor,
        "defect": episode.defect,
        "reasons": words.reasons(episode, state),
        "named": _named(sensors, episode.defect, state),
        "window": {"first": first, "last": last if episode.end else None},
    }
