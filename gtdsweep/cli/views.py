"""Commands that write a figure or a report."""

from typing import Any

import click

from gtdsweep.cli import options
from gtdsweep.core.notices import notify


@click.command()
@click.argument("name")
@click.argument("kind")
@click.option("--output", metavar="FILE", help="A .png, .pdf or .svg file.  [default: NAME-KIND.png]")
@click.option(
    "--x",
    metavar="PARAMETER",
    help="The horizontal axis of a sensitivity figure or heat map.  [default: alpha]",
)
@click.option("--y", metavar="PARAMETER", help="The vertical axis of a heat map.  [default: kappa]")
@click.option(
    "--hue", metavar="COLUMN", help="Draw a line for each value of it, and a panel for each learner."
)
@click.option("--baseline", metavar="LABEL", help="Draw bars relative to this learner's.")
@click.option(
    "--size", metavar="WxH", help="The file's size in inches, such as 3.25x2.4.  [default: what it needs]"
)
@click.option(
    "--font-size",
    type=float,
    metavar="POINTS",
    help="[default: 9, or with --size, the largest of 8 to 5 that fits]",
)
@click.option(
    "--data", metavar="FILE", help="Also write the plotted numbers, to a .csv, .json or .parquet file."
)
@options.metric
@options.by
@options.across
@options.where
@options.store
def plot(
    name: str,
    kind: str,
    output: str | None,
    size: str | None,
    font_size: float | None,
    data: str | None,
    where: dict[str, Any],
    store: str | None,
    **choices: Any,
) -> None:
    """Draw a figure. KIND is curves, sensitivity, heatmap, noise, weights, bars or waterfall."""
    from gtdsweep.core.files.outputs import back_up_unless_marked, checked_output, file_stem
    from gtdsweep.figures import chart_of
    from gtdsweep.figures.data import plotted_numbers
    from gtdsweep.figures.drawing import MARK, draw, write_figure
    from gtdsweep.tables.formats import save_table

    usual = f"{file_stem(name)}-{file_stem(kind.lower())}.png"
    path = checked_output(output or usual, (".png", ".pdf", ".svg"))
    table = None if data is None else checked_output(data, (".csv", ".json", ".parquet"))
    chart = chart_of(options.open_stored(name, store), kind, where, **choices)
    figure = draw(chart, size, font_size)
    if not output:
        back_up_unless_marked(path, MARK)
    write_figure(figure, path)
    notify(f"Wrote {path}")
    if table:
        save_table(plotted_numbers(chart), table)
        notify(f"Wrote {table}")


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.option("--output", metavar="FILE", help="An .html file.  [default: NAME.html]")
@options.store
def report(names: tuple[str, ...], output: str | None, store: str | None) -> None:
    """Write one self-contained page of tables, warnings and figures."""
    from gtdsweep.core.files.outputs import default_output, file_stem
    from gtdsweep.report.page import MARK, write_report

    sweeps = [options.open_stored(name, store) for name in dict.fromkeys(names)]
    output = output or default_output(f"{file_stem(names[0]) if len(sweeps) == 1 else 'report'}.html", MARK)
    write_report(sweeps, output)
    notify(f"Wrote {output}")


COMMANDS = [plot, report]
