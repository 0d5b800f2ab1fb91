"""`streamsfa analyze`"""

from pathlib import Path
from typing import Any

import click

from streamsfa.cli.inspect import INPUT, option_errors, progress_bar, reading_options

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=INPUT)
@click.option(
    "--baseline",
    help="The healthy start: rows, a duration such as 7d, or the date at which it ends, such as "
    "2026-03-01. Default: 500.",
)
@click.option("--report", type=_FILE, help="Write charts and findings as one HTML page.")
@click.option("--out", type=_FILE, help="Write every reading to a .csv or a .jsonl; - is a pipe.")
@click.option(
    "--save-state",
    type=click.Path(file_okay=False, path_type=Path),
    help="Leave the models and a config in a folder, for the daemon to carry on from.",
)
@click.option("--sensitivity", type=float, help="Above 1 alarms sooner. Default: 1.")
@click.option("--idle", metavar="RULE", help='When the machine is stopped, such as "rpm < 100".')
@click.option("--name", help="Take all files as one asset of this name. Default: one a file.")
@reading_options
@click.option("--sample-rate", type=float, metavar="HZ", help="Of waveforms that state none.")
@click.option("--window", type=int, metavar="SAMPLES", help="Of a WAV file. Default: a second.")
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
    waveform snapshots, or - for standard input.
    """
    from streamsfa.backtest.analysis import Analysis, read_baseline
    from streamsfa.fleet.settings import AssetSettings, VibrationSettings
    from streamsfa_connectors.tables.options import TableOptions

    def take(*keys: str) -> dict[str, Any]:
        return {key: given.pop(key) for key in keys if given.get(key) is not None}

    with option_errors():
        options = TableOptions(
            **take("exclude", "time", "asset_column", "timezone", "date_order", "decimal")
        )
        if given["baseline"] is not None:
            given["baseline"] = read_baseline(given["baseline"], options.timezone)
        vibration = VibrationSettings(**take("sample_rate", "window"))
        settings = AssetSettings(vibration=vibration, **take(*given))
    with progress_bar("Analyzing") as show_progress:
        verdict = Analysis(files, options, settings, name, out, report, save_state).run(
            show_progress
        )
    click.echo(verdict, err=str(out) == "-")
