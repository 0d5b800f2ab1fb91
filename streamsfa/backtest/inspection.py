"""Surveying a file or a config's sources, and telling the result."""

import contextlib
import json
import secrets
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from streamsfa.backtest.survey import Survey
from streamsfa.fleet.phrases import listed, printable
from streamsfa.fleet.settings import AssetSettings
from streamsfa_connectors.names import legible
from streamsfa_connectors.options import TableOptions
from streamsfa_connectors.records import Source
from streamsfa_connectors.tables.files import read_file

POLL_SECONDS = 0.05
QUIET_SECONDS = 3.0  # longer than a file source waits for a new file to settle


def inspect_file(
    path: Path,
    options: TableOptions,
    settings: AssetSettings,
    as_json: bool,
    show_progress: Callable[[float], object],
) -> str:
    """Return how a file, or a folder of snapshots, is understood."""
    reading, survey = read_file(path, options), Survey(lambda asset: settings)
    for delivery in reading:
        survey.add(delivery)
        show_progress(reading.progress)
    view = {**survey.view(), "input": reading.description}
    return json.dumps(view, indent=2) if as_json else _text(legible(path), view, survey)


def inspect_config(path: Path, listen: float, as_json: bool) -> str:
    """Return how each source is understood. A daemon's state and sessions are left alone."""
    from streamsfa.service.config import loading, sources

    loaded, views, texts = loading.load(path), [], []
    for settings in loaded.source:
        live = settings.type == "mqtt"
        own = {"persistent": False, "client_id": None} if live else {}
        client_id = f"sfalook{secrets.token_hex(6)}"
        source = sources.make_source(loaded, settings.model_copy(update=own), client_id)
        survey = Survey(loaded.monitor.for_fleet)
        with contextlib.closing(source):
            _drain(source, survey, listen if live else None)
            facts = {"state": source.health.detail} if source.health.detail else {}
        views.append({"source": sources.address(settings), **survey.view(), "input": facts})
        texts.append(_text(views[-1]["source"], views[-1], survey))
    return json.dumps({"sources": views}, indent=2) if as_json else "\n\n".join(texts)


def _drain(source: Source, survey: Survey, seconds: float | None) -> None:
    """Take deliveries for so many seconds, or else until the source has no more."""
    from streamsfa.service.store.span import by_asset

    source.start({})
    deadline = time.monotonic() + (seconds or QUIET_SECONDS)
    while time.monotonic() < deadline and not source.health.finished:
        delivery, polled = source.poll(), time.monotonic()
        for batch in delivery.interleaved:
            delivery.records += by_asset([batch])
        survey.add(delivery)
        source.confirm()
        if not delivery:
            time.sleep(POLL_SECONDS)
        elif seconds is None:
            # A file that is still growing is left once the reader has caught up with it.
            deadline += time.monotonic() - polled + POLL_SECONDS


def _text(title: str, view: dict[str, Any], survey: Survey) -> str:
    facts = dict(view["input"], rows=f"{view['rows']:,}")
    facts["time"] = "{first} to {last}".format_map(view["time"]) if view["time"] else "none"
    facts["assets"] = listed([*view["assets"]]) or "none"
    if waves := view["waveform"]:
        rate = (
            f"{waves['sample_rate']:,g} Hz" if waves["sample_rate"] else "a rate that is not stated"
        )
        facts["waveform"] = f"{waves['samples']:,} samples at {rate}"
    width = max(map(len, facts)) + 1
    lines = [
        title,
        *(f"  {name + ':':<{width}} {fact}" for name, fact in facts.items()),
        "",
        *_table(view["channels"]),
        "",
        *survey.losses.lines(),
    ]
    return "\n".join(map(printable, lines)).rstrip()


def _table(channels: dict[str, dict[str, Any]]) -> Iterator[str]:
    columns = ("mean", "min", "max", "missing")
    names = {name: printable(name) for name in channels}
    width = max(map(len, ["channel", *names.values()]))
    yield (
        f"  {'channel':<{width}}"
        + "".join(f"{column:>14}" for column in columns)
        + "  unit" * any(figures["unit"] for figures in channels.values())
    )
    for name, figures in channels.items():
        cells = ("-" if figures[key] is None else f"{figures[key]:.7g}" for key in columns)
        line = f"  {names[name]:<{width}}" + "".join(f"{cell:>14}" for cell in cells)
        yield f"{line}  {figures['unit'] or ''}".rstrip()
