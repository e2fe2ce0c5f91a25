"""One try at a figure, in one layout."""

import io
import math
from typing import Any, NamedTuple

import matplotlib
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from gtdsweep.figures.chart import Chart
from gtdsweep.figures.drawing.fitting import Fitter, axes_of
from gtdsweep.figures.drawing.layout import Layout, needs, painter, title
from gtdsweep.figures.drawing.sharing import share

FONT_SIZE = 9  # painters draw marks to suit it

_LEAST_PANEL = 2  # ems


class PrintFigure(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Journals refuse Type 3 fonts, matplotlib's default. A user's settings must not change the size."""
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42, "savefig.bbox": "standard"}):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Jupyter shows a plain `Figure` only after pyplot has been used."""
        self.savefig(image := io.BytesIO(), format="png", dpi=200)
        return image.getvalue(), {"width": round(100 * self.get_figwidth())}


class Draft(NamedTuple):
    figure: Figure
    is_legible: bool
    is_roomy: bool


def draft(chart: Chart, layout: Layout) -> Draft:
    font, columns = layout.font, layout.columns
    pad, space = (0.25 * font / 72, 0) if layout.is_compact else (0.4 * font / 72, 0.02)
    figure = PrintFigure(
        layout.size, layout=ConstrainedLayoutEngine(h_pad=pad, w_pad=pad, hspace=space, wspace=space)
    )
    grid = figure.add_gridspec(math.ceil(len(chart.panels) / columns), columns)
    panels = [(figure.add_subplot(grid[number]), panel) for number, panel in enumerate(chart.panels)]
    legend_has_notes = all(panel.notes == chart.panels[0].notes for panel in chart.panels)
    for axes, panel in panels:
        axes.set_title(title(panel, with_notes=not (layout.is_compact and legend_has_notes)), pad=0.4 * font)
    width = layout.size[0] * 72 / font
    painter(chart).paint(panels, chart, width if layout.is_compact else width / columns)
    if layout.is_compact:
        share(figure, [axes for axes, _ in panels], columns, chart.quantity, font)
    layout.legend.add_to(figure, font)
    _scale(figure, font)
    fits = Fitter(figure, font).fit()
    rooms = [min(axes.bbox.size[side] for axes, _ in panels) * 72 / figure.dpi / font for side in (0, 1)]
    is_roomy = all(room >= need for room, need in zip(rooms, needs(chart), strict=True))
    if chart.is_outdated:  # a figure travels without the warning
        figure.text(
            0.5, 0.5, "outdated: submit again", size=2 * font, alpha=0.3, ha="center", in_layout=False
        )
    return Draft(figure, fits and min(rooms) >= _LEAST_PANEL, is_roomy)


def _scale(figure: Figure, font: float) -> None:
    """Give all text one size, and make marks and lines suit it."""
    scale = font / FONT_SIZE
    texts = [*figure.texts, *(text for axes in figure.axes for text in (axes.title, *axes.texts))]
    for axes, axis in axes_of(figure):
        texts += [axis.label, axis.get_offset_text()]
        axis.labelpad = 0.3 * font
        axis.set_tick_params("both", labelsize=font, length=1.8 * scale, width=0.7 * scale, pad=0.25 * font)
        axis.set_tick_params("major", length=3.2 * scale)
        axes.spines[:].set_linewidth(0.7 * scale)
    for text in texts:
        text.set(fontsize=font, parse_math=False)
    marks: list[Any] = [each for axes in figure.axes for each in (*axes.lines, *axes.collections)]
    for mark in marks + [each for legend in figure.legends for each in legend.findobj(Line2D)]:
        mark.set_linewidth(mark.get_linewidth() * scale)
        if isinstance(mark, Line2D):
            mark.set(
                markersize=mark.get_markersize() * scale, markeredgewidth=mark.get_markeredgewidth() * scale
            )
        elif isinstance(mark, PathCollection):
            mark.set_sizes(mark.get_sizes() * scale**2)
