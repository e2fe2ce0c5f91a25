from typing import Any

import click

from gtdsweep.cli import options
from gtdsweep.run.settings import CHOICES


def _choice(name: str, description: str) -> Any:
    values = click.Choice(CHOICES[name], case_sensitive=False)
    return click.option(
        f"--{name}", type=values, default=CHOICES[name][0], show_default=True, help=description
    )


@click.command()
@click.argument("file")
@options.store
@click.option("--dry-run", is_flag=True, help="Count the cells and estimate time and disk. Run nothing.")
@click.option("--set", multiple=True, metavar="KEY=VALUE", help="Override the file: grid.alpha=[0.1,0.2].")
@_choice("executor", "Run through Ray, or in this process.")
@click.option("--cpus", type=click.IntRange(1), help="Use at most this many cores.")
@click.option("--address", help="Run on this existing Ray cluster.")
@click.option("--detach", is_flag=True, help="Run the driver on the cluster too, as a Ray job.")
@click.option("--cells-per-task", type=click.IntRange(1), help="[default: about a second's work]")
@_choice("engine", "The compiled engine, or the NumPy reference.")
@_choice("track", "What gets an MLflow run of its own.")
@click.option(
    "--tracking-uri", metavar="URI", help="[default: $MLFLOW_TRACKING_URI, or mlflow.db in the store]"
)
@options.table_format
def submit(file: str, style: str, **flags: Any) -> None:
    """Run what is missing of a sweep, track it, and print its best table."""
    from gtdsweep import api
    from gtdsweep.cli.queries import show_best

    outcome: Any = api.submit(file, **flags)
    if flags["dry_run"]:
        options.show(outcome, style)
    elif flags["detach"]:
        click.echo(outcome)
    else:
        show_best(outcome.best(), style)


COMMANDS = [submit]
