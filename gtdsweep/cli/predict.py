"""The command that applies a winner to a file of observations."""

from functools import partial
from typing import Any

import click

from gtdsweep.cli import options
from gtdsweep.core.notices import notify


@click.command()
@click.argument("name")
@click.option(
    "--input", "source", metavar="FILE", required=True, help="A CSV or Parquet file of observations."
)
@click.option("--output", metavar="FILE", required=True, help="A .csv, .tsv, .csv.gz or .parquet file.")
@click.option("--column", metavar="NAME", default="value", show_default=True, help="The column to add.")
@options.metric
@options.by
@options.across
@options.where
@options.store
def predict(
    name: str, source: str, output: str, column: str, where: dict[str, Any], store: str | None, **choice: Any
) -> None:
    """Copy a file of observations, and add the winner's value of each."""
    from gtdsweep.value_function.files import predict_file, sweeps_files

    results = options.open_results(name, store, where)
    fit = partial(results.value_function, **choice, **where)
    predict_file(fit, source, output, column, sweeps_files(results))
    notify(f"Wrote {output}")


COMMANDS = [predict]
