"""The daemon's state in Prometheus's text format. docs/metrics.md lists the metrics.

The lines are written here, since the client library takes several times as long for a large fleet.
"""

import functools
from collections.abc import Callable, Iterable, Iterator

from streamsfa.monitor.readings import SEVERITIES, STATUSES
from streamsfa.views.overview import AssetState, Overview, SinkState

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Samples = Iterable[tuple[str, float | None]]  # labels in their braces, and a value if there is one

_OF_AN_ASSET: dict[str, tuple[str, Callable[[AssetState], float | None]]] = {
    "score": ("Score of the last reading; 1 is the limit.", lambda a: a.score),
    "wear": ("Distance from the healthy baseline.", lambda a: a.wear),
    "wear_limit": ("The wear above which the asset is drifting.", lambda a: a.wear_limit),
    "alarm": ("1 while in alarm.", lambda a: a.status == "alarm" and a.flagged),
    "severity": (
        "Of the open episode: 0 for none, 1 for a warning, 2 if critical.",
        lambda a: SEVERITIES.index(a.severity),
    ),
    "needs_attention": ("1 while a trouble waits to be seen.", lambda a: a.needs_attention),
    "acknowledged": ("1 if the present trouble is acknowledged.", lambda a: a.acknowledged),
    "muted": ("1 while muted for planned work.", lambda a: a.muted_until is not None),
    "silent": ("1 while no fresh data comes in.", lambda a: a.silent),
    "learning_progress": ("Share of the baseline learned.", lambda a: a.progress),
    "last_seen_timestamp_seconds": ("When the last input came.", lambda a: a.last_seen),
    "readings_total": ("Readings in the asset's life.", lambda a: a.seq),
    "holes_total": ("Holes in the asset's rows.", lambda a: a.holes),
    "missed_rows_total": ("Rows that those holes are likely to lack.", lambda a: a.missed_rows),
}
_OF_A_SINK: dict[str, tuple[str, Callable[[SinkState], float]]] = {
    "sink_up": ("1 while the sink works.", lambda s: s.ok),
    "sink_waiting_messages": ("Messages in its outbox.", lambda s: s.waiting),
    "sink_dropped_total": ("Messages that it gave up since the start.", lambda s: s.dropped),
}


def exposition(overview: Overview) -> bytes:
    """Return the text that Prometheus scrapes."""
    lines = []
    for short, meaning, samples in _families(overview):
        name, kind = f"streamsfa_{short}", "counter" if short.endswith("_total") else "gauge"
        lines += [f"# HELP {name} {meaning}\n", f"# TYPE {name} {kind}\n"]
        lines += [
            f"{name}{labels} {_WHOLE.get(value) or float(value)}\n"
            for labels, value in samples
            if value is not None
        ]
    return "".join(lines).encode()


_WHOLE: dict[float, str] = {0: "0.0", 1: "1.0"}  # most values, and slow to format each time


def _families(overview: Overview) -> Iterator[tuple[str, str, Samples]]:
    assets, counters = overview.assets, overview.counters
    labels = [_labels(asset=asset.name) for asset in assets]
    for name, (meaning, of_asset) in _OF_AN_ASSET.items():
        yield name, meaning, zip(labels, map(of_asset, assets), strict=True)
    statuses = (
        (f'{own[:-1]},status="{status}"}}', asset.status == status)
        for own, asset in zip(labels, assets, strict=True)
        for status in STATUSES
    )
    yield "status", "1 for the present status.", statuses
    faults = (
        (_labels(asset=asset.name, kind=kind, sensor=sensor), 1)
        for asset in assets
        for sensor, kind in asset.sensor_faults.items()
    )
    yield "sensor_fault", "1 for a faulty sensor.", faults
    yield "forecast_timestamp_seconds", "When a hard limit will be reached.", _forecasts(assets)

    for name, (meaning, of_sink) in _OF_A_SINK.items():
        yield name, meaning, ((_labels(sink=sink.name), of_sink(sink)) for sink in overview.sinks)
    sources = [(_labels(source=source.name), source.health) for source in overview.sources]
    yield "source_up", "1 while the source works.", ((own, it.ok) for own, it in sources)
    waiting = ((own, health.waiting) for own, health in sources)
    yield "source_waiting", "1 while nothing has come from the source yet.", waiting
    drops = ((_labels(cause=cause), rows) for cause, rows in counters.drops.items())
    yield "drops_total", "Input dropped since the start.", drops
    for name, meaning, number in [
        ("rows_total", "Rows scored since the start.", counters.rows),
        ("reconnects_total", "Reconnects of sources since the start.", counters.reconnects),
        ("dead_letters_total", "Inputs that were unusable.", overview.dead_letter_count),
        ("lag_seconds", "From taking input in to writing its readings.", counters.lag),
        ("outbox_messages", "Messages that wait for a sink.", counters.outbox),
        ("loop_age_seconds", "Since the engine's loop last turned.", overview.since_turn),
    ]:
        yield name, meaning, [("", number)]


def _forecasts(assets: list[AssetState]) -> Samples:
    times = {}  # by labels, since a rule can be written twice
    for asset in assets:
        for ahead in asset.forecasts:
            if ahead["in_rows"] or ahead["time"] is None:
                continue
            limit = {"limit": ahead["what"], "rule": ahead["rule"], "severity": ahead["severity"]}
            for bound in "earliest", "likely", "latest":
                if (seconds := ahead[bound]) is not None:
                    times[_labels(asset=asset.name, bound=bound, **limit)] = ahead["time"] + seconds
    return times.items()


@functools.lru_cache(maxsize=1 << 15)  # more than a fleet's names
def _labels(**labels: str) -> str:
    escapes = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})
    return (
        "{" + ",".join(f'{key}="{text.translate(escapes)}"' for key, text in labels.items()) + "}"
    )
