"""`streamsfa analyze`"""

import re
from pathlib import Path
from typing import Any

import click

from streamsfa.cli.inspect import (
    INPUT,
    lasting_imports,
    progress_bar,
    reading_options,
    take_table_options,
)

_FILE = click.Path(dir_okay=False, path_type=Path)
_RULES: dict[str, Any] = {"metavar": "RULE", "multiple": True}


def _items(_: object, __: object, texts: tuple[str, ...]) -> list[str] | None:
    """Split lists such as rpm,load. A comma before a space belongs to a name."""
    return [item for text in texts for item in re.split(",(?! )", text) if item] if texts else None


def _pairs(_: object, __: object, texts: tuple[str, ...]) -> dict[str, str] | None:
    items = [item for text in texts for item in re.split(r",\s*(?=[^,=]+=)", text)]
    if wrong := [item for item in items if "=" not in item]:
        raise click.BadParameter(f"write KEY=VALUE, not {wrong[0]!r}")
    return dict(map(str.strip, item.rsplit("=", 1)) for item in items) or None  # type: ignore[misc]


_NAMES: dict[str, Any] = {"metavar": "NAMES", "multiple": True, "callback": _items}
_PAIRS: dict[str, Any] = {"metavar": "KEY=VALUE", "multiple": True, "callback": _pairs}


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=INPUT)
@click.option(
    "--baseline",
    help="The healthy start: rows, a duration such as 7d, or the date at which it ends, such as "
    "2026-03-01. Default: auto.",
)
@click.option("--report", type=_FILE, help="Write charts and findings as one HTML page.")
@click.option("--out", type=_FILE, help="Write every reading to a .csv or a .jsonl; - is a pipe.")
@click.option(
    "--save-state",
    type=click.Path(file_okay=False, path_type=Path),
    help="Leave the models and a config in a folder, for the daemon to carry on from.",
)
@click.option("--conditions", **_NAMES, help="What drives the machine, such as 'rpm,ambient*'.")
@click.option("--idle", **_RULES, help='When the machine is stopped, such as "rpm < 100".')
@click.option("--alarm-if", **_RULES, help='A critical limit, such as "bearing_t > 90".')
@click.option("--warn-if", **_RULES, help="A limit that is only a warning.")
@click.option("--sensitivity", type=float, help="Above 1 alarms sooner. Default: 1.")
@click.option("--n-components", type=int, help="Slow features in a reading. Default: 3.")
@click.option("--units", **_PAIRS, help="Channels' units, such as 'bearing_t=°C,flow=m³/h'.")
@click.option("--names", **_PAIRS, help="What to call channels, such as 't4=Drive-end bearing'.")
@click.option("--name", help="Take all files as one asset of this name. Default: one a file.")
@reading_options
@click.option("--sample-rate", type=float, metavar="HZ", help="Of waveforms that state none.")
@click.option("--window", type=int, metavar="SAMPLES", help="Of a WAV file. Default: a second.")
@click.option("--unit", metavar="UNIT", help="Of waveforms: g, mg, m/s2 or mm/s2.")
@click.option("--scale", type=float, help="What a sample of 1 is in that unit: a WAV's full scale.")
@click.option("--rpm", metavar="SPEED", help="The shaft's speed, or the channel that holds it.")
@click.option(
    "--bearing",
    **_PAIRS,
    help="Its orders, outer=3.585,inner=5.415,ball=2.357,cage=0.398, or its geometry, "
    "balls=9,ball_diameter=7.94,pitch_diameter=39.04.",
)
@click.option("--group", type=click.Choice([1, 2]), help="For ISO 20816-3 zones: 1 is over 300 kW.")
@click.option("--support", type=click.Choice(["rigid", "flexible"]), help="For those zones.")
@click.option("--velocity", **_NAMES, help="Plain channels in mm/s RMS, to which zones apply too.")
def command(
    files: tuple[Path, ...],
    name: str | None,
    out: Path | None,
    report: Path | None,
    save_state: Path | None,
    **given: Any,
) -> None:
    """Run recorded data through the monitor, and say what it would have found.

    FILE is a table (CSV and the like, JSON Lines, .xlsx, Parquet), a WAV file, a folder of
    waveform snapshots, or - for standard input. Rules, names and pairs can be repeated.
    """
    with lasting_imports():
        from pydantic import ValidationError

        from streamsfa.backtest.analysis import Analysis, read_baseline
        from streamsfa.fleet.settings import AssetSettings
        from streamsfa.fleet.vibration.settings import VibrationSettings

    options = take_table_options(given)
    keys = {key: value for key, value in given.items() if value not in (None, ())}
    if "baseline" in keys:
        keys["baseline"] = read_baseline(keys["baseline"], options.timezone)
    vibration = {key: keys.pop(key) for key in VibrationSettings.model_fields if key in keys}
    try:
        if vibration:
            keys["vibration"] = VibrationSettings(**vibration)
        settings = AssetSettings(**keys)
    except ValidationError as error:
        fault = error.errors()[0]
        option = f"--{fault['loc'][0]}".replace("_", "-") if fault["loc"] else None
        message = fault["msg"].removeprefix("Value error, ")
        raise click.BadParameter(message, param_hint=option) from None
    analysis = Analysis(files, options, settings, name, out, report, save_state)
    with progress_bar("Analyzing") as show_progress:
        verdict = analysis.run(show_progress)
    click.echo(verdict, err=str(out) == "-")
