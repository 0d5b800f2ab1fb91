"""`streamsfa demo`"""

import click


@click.command()
@click.option(
    "--duration",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="Stop this long after the first readings, instead of at Ctrl+C.",
)
def command(duration: float | None) -> None:
    """Watch a few simulated pumps, in the terminal and on the dashboard.

    Their logs go through the real file tail and daemon, in a temporary folder.
    """
    from streamsfa.demo.run import run

    run(duration)
