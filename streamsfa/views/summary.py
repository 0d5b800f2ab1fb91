"""An overview as `status` prints it."""

import io
import json
import re
import time
from collections.abc import Iterator
from dataclasses import asdict

from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamsfa.fleet.phrases import counted, printable, spoken
from streamsfa.views import ranking, words
from streamsfa.views.overview import AssetState, Overview

DEAD_LETTERS_PRINTED = 3
UNWRAPPED = 10_000  # columns, so that each asset is one line to `grep`
_NUMBER = re.compile(r" \(\d+\)$")  # of a source whose address an earlier one has
_HEADINGS = ("ASSET", "STATUS", "SCORE", "WEAR", "SEQ", "LAST INPUT", "WHY")


def as_json(overview: Overview, running: bool) -> str:
    return json.dumps({"running": running, **asdict(overview)}, indent=2)


def as_text(overview: Overview, running: bool) -> str:
    lines = [_headline(overview, running), *_table(overview.assets), *_details(overview)]
    return "\n".join(map(printable, lines))


def _headline(overview: Overview, running: bool) -> str:
    if not running:
        return "The daemon is not running. This is its stored state."
    if not overview.sources:
        return "The daemon is starting. This is its stored state."
    return f"The daemon is running, and has made {counted(overview.counters.rows, 'reading')}."


def _table(assets: list[AssetState]) -> list[str]:
    if not assets:
        return ["No assets yet."]
    table = Table(*_HEADINGS, box=None, pad_edge=False)
    for asset in sorted(assets, key=ranking.rank):
        table.add_row(*(Text(printable(cell)) for cell in _cells(asset)))
    Console(file=(out := io.StringIO()), width=UNWRAPPED, color_system=None).print(table)
    return [line.rstrip() for line in out.getvalue().splitlines()]


def _cells(asset: AssetState) -> tuple[str, ...]:
    status = f"learning {asset.progress:.0%}" if asset.status == "learning" else asset.status
    if ranking.condition(asset) == "silent":  # its last status is no news
        status = "silent"
    flags = {
        "critical": asset.severity == "critical",
        "silent": asset.silent and status != "silent",
        "acknowledged": asset.acknowledged,
        f"muted for {spoken((asset.muted_until or 0) - time.time())}": asset.muted_until,
    }
    plain = ranking.condition(asset) in ("ok", "learning", "idle")
    why = words.outlook(asset) if plain else words.brief(asset)
    return (
        asset.name,
        ", ".join([status, *(flag for flag, on in flags.items() if on)]),
        *("-" if value is None else f"{value:.2f}" for value in (asset.score, asset.wear)),
        str(asset.seq),
        f"{spoken(time.time() - asset.last_seen)} ago" if asset.last_seen else "-",
        "; ".join([*why, f"note: {asset.note}"] if asset.note else why),
    )


def _details(overview: Overview) -> Iterator[str]:
    yield from (f"warning: {warning}" for warning in overview.warnings)
    yield from (f"{asset.name}: {asset.misfit}" for asset in overview.assets if asset.misfit)
    for source in overview.sources:
        health = source.health
        detail = health.detail.removeprefix(f"{_NUMBER.sub('', source.name)}: ")
        doubt = " (not ok)" if not health.ok else " (waiting)" if health.waiting else ""
        yield f"source {source.name}: {detail or 'ok'}{doubt}"
    for sink in overview.sinks:
        waiting = f", {counted(sink.waiting, 'message')} waiting" if sink.waiting else ""
        dropped = f", {counted(sink.dropped, 'reading')} dropped" if sink.dropped else ""
        yield f"sink {sink.name}: {sink.detail or 'ok'}{waiting}{dropped}"
    if drops := overview.counters.drops:
        yield "dropped: " + ", ".join(f"{count:,} {cause}" for cause, count in drops.items())
    if overview.dead_letter_count:
        yield f"dead letters: {overview.dead_letter_count:,}, most recently:"
    for letter in overview.dead_letters[:DEAD_LETTERS_PRINTED]:
        yield f"  {spoken(time.time() - letter.time)} ago, {letter.origin}: {letter.reason}"
