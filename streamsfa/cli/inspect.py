"""`streamsfa inspect`, and the options with which it and `analyze` read a file."""

import contextlib
import gc
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from streamsfa_connectors.options import TableOptions

INPUT = click.Path(exists=True, allow_dash=True, path_type=Path)
_COLUMN = {"metavar": "COLUMN"}
_READING_OPTIONS: dict[tuple[str, ...], dict[str, Any]] = {
    ("--time",): _COLUMN | {"help": "The time column. A COLUMN is a name, or a position from 1."},
    ("--no-time",): {"is_flag": True, "help": "Use no column as the time."},
    ("--time-format",): {
        "metavar": "FORMAT",
        "help": 'A pattern such as "%d %m %Y %H:%M", or the unit of a number: '
        "s, ms, us, ns, min, h, days, excel, filetime, dotnet, labview or ntp.",
    },
    ("--timezone",): {"metavar": "ZONE", "help": "Of times that state none. Default: UTC."},
    ("--date-order",): {"type": click.Choice(["dmy", "mdy", "ymd"]), "help": "If in doubt."},
    ("--asset", "asset_column"): _COLUMN | {"help": "The column that names each row's asset."},
    ("--channel", "channel_column"): _COLUMN | {"help": "The column that names each row's sensor."},
    ("--exclude",): _COLUMN | {"multiple": True, "help": "Leave a column out. Can be repeated."},
    ("--include",): _COLUMN | {"multiple": True, "help": "Use only these. Can be repeated."},
    ("--keep",): {
        "metavar": "NAME",
        "multiple": True,
        "help": "Keep a column that looks like a counter or housekeeping. Can be repeated.",
    },
    ("--header",): {"type": int, "metavar": "LINE", "help": "The line of names; 0 if none."},
    ("--decimal",): {"type": click.Choice([".", ","]), "help": "The decimal mark, if in doubt."},
    ("--encoding",): {"metavar": "NAME", "help": "If not UTF-8, UTF-16 or Windows-1252."},
}


def reading_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add `keep`, and the options that `take_table_options` takes."""
    for names, details in reversed(_READING_OPTIONS.items()):
        function = click.option(*names, **details)(function)
    return function


def take_table_options(given: dict[str, Any]) -> "TableOptions":
    """Take the options that say how to read a file out of a command's arguments."""
    from streamsfa_connectors.options import TableOptions

    if given.pop("no_time"):
        given["time"] = False
    with option_errors():
        return TableOptions(**{name: given.pop(name) for name in TableOptions.model_fields})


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
def lasting_imports() -> Iterator[None]:
    """Hide what is imported from the garbage collector, whose walks take a third of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], object]]:
    """Yield a function that takes the share done. Only a terminal shows the bar."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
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
    with lasting_imports():
        from streamsfa.backtest.inspection import inspect_config, inspect_file
        from streamsfa.fleet.settings import AssetSettings

    if file.suffix == ".toml":
        if keep or any(table.values()) or table["header"] == 0:
            raise click.UsageError("a config says how its sources are read: set that there")
        click.echo(inspect_config(file, listen, as_json))
        return
    options, settings = take_table_options(table), AssetSettings(keep=keep)
    with progress_bar("Reading") as show_progress:
        text = inspect_file(file, options, settings, as_json, show_progress)
    click.echo(text)
