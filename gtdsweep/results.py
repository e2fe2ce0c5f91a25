"""What `submit` and `load` return: a stored sweep's tables, with its figures and its report."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gtdsweep.analysis.analysis import Across, Analysis

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from gtdsweep.value_function.function import ValueFunction

__all__ = ["Results"]


class Results(Analysis):
    """A stored sweep.

    A keyword that names a column filters any table, as in `learner="tdc"`, `alpha=[0.1, 0.2]` or
    `lambda_=0`. `metric`, `by` and `across` choose the score and the pools, and
    default to the sweep's `select`.
    """

    def __repr__(self) -> str:
        return f"<Results of {self.sweep.name!r}: {self.sweep.cell_count:,} cells in {self.record.store}>"

    def _repr_html_(self) -> str:
        from gtdsweep.report.summary import notebook_summary

        return notebook_summary(self)

    @property
    def store(self) -> Path:
        """The results folder."""
        return self.record.store

    def sweep_text(self) -> str:
        """Return the YAML of the sweep as it really ran, with each `--set` applied and no password."""
        from gtdsweep.handover.text import sweep_text

        return sweep_text(self.sweep)

    def export(self, output: str | PathLike[str], include: Sequence[str | PathLike[str]] = ()) -> None:
        """Write a zip file from which someone else can run the sweep again, and list what it holds.

        It has code, the files that the sweep names, and a log's columns that are used. `include` adds others.
        """
        from gtdsweep.handover.export import write_export

        write_export(self, output, include)

    def value_function(
        self, metric: str | None = None, by: str | None = None, *, across: Across = None, **where: Any
    ) -> "ValueFunction":
        """Return the one matching winner as a function of observations. A log's is fitted on all its rows."""
        from gtdsweep.value_function.fitting import fit_winner

        return fit_winner(self, self.criterion(metric, by), across, where)

    def plot(self, kind: str, **options: Any) -> "Figure":
        """Draw a `curves`, `sensitivity`, `heatmap`, `noise`, `weights`, `bars` or `waterfall` figure.

        The options are `x`, `y`, `hue`, `baseline`, `size=(width, height)` in inches, and `font_size`.
        """
        from gtdsweep.figures import plot

        return plot(self, kind, **options)

    def plot_data(self, kind: str, **options: Any) -> "pd.DataFrame":
        """Return the numbers that `plot` draws with these options."""
        from gtdsweep.figures import plot_data

        return plot_data(self, kind, **options)

    def report(self, output: str | PathLike[str]) -> None:
        """Write one HTML page of tables, warnings and figures."""
        from gtdsweep.report.page import write_report

        write_report([self], output)
