"""`streamsfa inspect`, and the options with which it and `analyze` read a file."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

INPUT = click.Path(exists=True, allow_dash=True, path_type=Path)
_COLUMN = {"metavar": "COLUMN"}
_READING_OPTIONS: dict[tuple[str, ...], dict[str, Any]] = {
    ("--time",): _COLUMN | {"help": "The time column. A COLUMN is a name, or a position from 1."},
    ("--asset", "asset_column"): _COLUMN | {"help": "The column that names each row's asset."},
    ("--exclude",): _COLUMN | {"multiple": True, "help": "Leave a column out. Can be repeated."},
    ("--keep",): {
        "metavar": "NAME",
        "multiple": True,
        "help": "Keep a column that looks like a counter or housekeeping. Can be repeated.",
    },
    ("--timezone",): {"metavar": "ZONE", "help": "Of times that state none. Default: UTC."},
    ("--date-order",): {"type": click.Choice(["dmy", "mdy", "ymd"]), "help": "If in doubt."},
    ("--decimal",): {"type": click.Choice([".", ","]), "help": "The decimal mark, if in doubt."},
}


def reading_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add `keep`, and an option for each field of `TableOptions`."""
    for names, details in reversed(_READING_OPTIONS.items()):
        function = click.option(*names, **details)(function)
    return function


@contextlib.contextmanager
def option_errors() -> Iterator[None]:
    """Report a setting that is refused under the name of its option."""
    from pydantic import ValidationError

    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        option = f"--{fault['loc'][-1]}".replace("_", "-")
        raise click.BadParameter(
            fault["msg"].removeprefix("Value error, "), param_hint=option
        ) from None


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], object]]:
    """Yield a function that takes the share done. Only a terminal shows the bar."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(label, total=1)
        yield lambda share: bar.update(task, completed=share)


@click.command()
@click.argument("file", type=INPUT)
@reading_options
@click.option(
    "--listen",
    type=click.FloatRange(0, min_open=True),
    default=10,
    metavar="SECONDS",
    help="How long to listen to each MQTT source of a config. Default: 10.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(file: Path, keep: tuple[str, ...], listen: float, as_json: bool, **table: Any) -> None:
    """Show how FILE is understood: rows, times, channels, and what is left out.

    FILE is what `analyze` takes, or a daemon's config (.toml), whose sources are then read.
    """
    from streamsfa.backtest.inspection import inspect_config, inspect_file
    from streamsfa.fleet.settings import AssetSettings
    from streamsfa_connectors.tables.options import TableOptions

    if file.suffix == ".toml":
        if keep or any(table.values()):
            raise click.UsageError("a config says how its sources are read: set that there")
        click.echo(inspect_config(file, listen, as_json))
        return
    with option_errors():
        options, settings = TableOptions(**table), AssetSettings(keep=keep)
    with progress_bar("Reading") as show_progress:
        text = inspect_file(file, options, settings, as_json, show_progress)
    click.echo(text)
