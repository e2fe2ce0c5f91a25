"""Drawing a `Chart` as a matplotlib figure, and saving it. pyplot and global settings are left alone."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

from matplotlib.figure import Figure

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.files.paths import exporting
from gtdsweep.core.values import Number
from gtdsweep.figures.chart import Chart
from gtdsweep.figures.layout import FONT_SIZE, Draft

Size = str | Sequence[float]

MARK = "Drawn by gtdsweep"  # in the metadata of every file

_INCHES, _POINTS = Number(low=1, high=50), Number(low=3, high=48)
_PRINT_FONT_SIZES = (8, 7, 6, 5)  # few journals take less than 5 points
_GROWTHS = (1, 1.3, 1.7, 2.2, 3, 5)


def draw(chart: Chart, size: Size | None = None, font_size: float | None = None) -> Figure:
    """With no size, the figure is as large as its text needs. With one, the text is as large as fits."""
    fonts = [] if font_size is None else [_POINTS.checked("The font size", font_size)]
    draft = Draft(chart)
    if size is None:
        for growth in _GROWTHS:
            if draft.finish(draft.natural((fonts or [FONT_SIZE])[0], growth)) or growth == _GROWTHS[-1]:
                return draft.figure
            draft = Draft(chart)
    width, height = inches(size)
    *larger, smallest = fonts or _PRINT_FONT_SIZES
    for font in larger:
        if (layout := draft.sized(font, (width, height))).may_be_roomy:
            if draft.finish(layout, must_be_roomy=True):
                return draft.figure
            draft = Draft(chart)
    if draft.finish(draft.sized(smallest, (width, height))):
        return draft.figure
    remedies = "a smaller --font-size, a larger --size" if fonts else "a larger --size"
    raise InputError(
        f"The figure's text does not fit in {width:g} × {height:g} inches at {smallest:g} points. "
        f"Give it {remedies}, or fewer panels and learners with --where."
    )


def save(figure: Figure, file: BinaryIO, image_format: str, dpi: int = 200) -> None:
    figure.savefig(file, format=image_format, dpi=dpi, metadata={"Creator": MARK})


def write_figure(figure: Figure, path: Path, dpi: int = 200) -> None:
    """Write the format that the suffix names, whole or not at all."""
    with exporting(path) as file:
        save(figure, file, path.suffix[1:].lower(), dpi)


def inches(size: Any) -> tuple[float, float]:
    try:
        width, height = map(float, re.split("[xX×]", size) if isinstance(size, str) else size)
    except (TypeError, ValueError):
        raise InputError(
            f"A size is a width and a height in inches, such as 3.25x2.4, not {size!r}. "
            'To filter by a column called size, give --where size=VALUE, or where={"size": VALUE}.'
        ) from None
    return _INCHES.checked("The width in inches", width), _INCHES.checked("The height in inches", height)
