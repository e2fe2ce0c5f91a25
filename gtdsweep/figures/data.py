"""A figure's numbers as a table, with a row for each point that it shows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gtdsweep.core.columns import setting_column
from gtdsweep.core.spelling import setting_text
from gtdsweep.figures.chart import Bars, Chart, Heatmap, Lines, Panel, Series, Waterfall
from gtdsweep.figures.titles import Columns

_Rows = tuple[Columns, Mapping[str, Any], Mapping[str, Any]]  # whose they are, where, and what they measure


def plotted_numbers(chart: Chart) -> pd.DataFrame:
    parts = [rows for panel in chart.panels for rows in _rows(panel, chart)]
    taken = {name for *_, measures in parts for name in measures}
    parts = [(_apart(columns, taken), _apart(place, taken), rest) for columns, place, rest in parts]
    identity = list(dict.fromkeys(name for columns, _, _ in parts for name in columns))
    places = list(dict.fromkeys(name for _, place, _ in parts for name in place if name not in identity))
    frames = []
    for columns, place, measures in parts:
        values = {**place, **measures}
        fixed = {name: str(list(each)) if isinstance(each, tuple) else each for name, each in columns.items()}
        frames.append(pd.DataFrame(fixed | values, index=range(np.size(measures["mean"])), dtype=object))
    frame = pd.concat(frames, ignore_index=True)
    frame = frame[list(dict.fromkeys([*identity, *places, *frame]))]
    if chart.is_outdated:
        frame["outdated"] = "some of the sweep's results may be wrong; submit again"
    return frame.apply(_typed)


def _apart(columns: Columns, taken: set[str]) -> Columns:
    return {setting_column(name) if name in taken else name: each for name, each in columns.items()}


def _typed(column: pd.Series) -> pd.Series:
    """Whole numbers stay whole where some are missing. Values of several kinds become text, as in tables."""
    kind = pd.api.types.infer_dtype(column)
    if kind in ("mixed", "mixed-integer"):
        return column.map(setting_text, na_action="ignore")
    return column.astype("Int64") if kind == "integer" and column.isna().any() else column.infer_objects()


def _rows(panel: Panel, chart: Chart) -> Iterator[_Rows]:
    match panel:
        case Lines():
            yield from _line_rows(panel, chart)
        case Heatmap():
            axes = zip(panel.parameters, (panel.x, panel.y), panel.cells, panel.names, strict=True)
            place = {
                key: _named(cells, names) if names else values for key, values, cells, names in axes if key
            }
            yield (
                panel.columns[panel.learner],
                place,
                {"mean": panel.scores, "lacks_seeds": panel.lacks_seeds},
            )
        case Bars():
            for cluster in panel.clusters:
                for bar in cluster.bars:
                    measures = {"mean": bar.mean, "low": bar.low, "high": bar.high}
                    last = (
                        {"baseline": panel.baseline} if panel.baseline else {"zero_score": cluster.zero_score}
                    )
                    yield bar.columns, {}, measures | last
        case Waterfall():
            for fall in panel.falls:
                found = {
                    "mean": fall.scores,
                    "lacks_seeds": fall.lacks_seeds,
                    "share_diverged": fall.share_diverged,
                }
                yield panel.columns[fall.label], fall.parameters, found | {"zero_score": panel.zero_score}


def _line_rows(panel: Lines, chart: Chart) -> Iterator[_Rows]:
    """A level line, or a learner with no winner, is one row with no x."""
    drawn = {series.label: series for series in panel.series}
    for name, columns in panel.columns.items():
        zero: Any = panel.zero_score
        if series := drawn.get(name):
            place = {chart.x_column: _named(series.x, panel.names) if panel.names else series.x}
            measures: dict[str, Any] = {"mean": series.mean, "low": series.low, "high": series.high}
            if panel.real_features is not None:
                measures["is_noise"] = series.x > panel.real_features
            if chart.seeds:
                measures["lacks_seeds"] = series.lacks_seeds
            zero = zero.mean[np.searchsorted(zero.x, series.x)] if isinstance(zero, Series) else zero
        else:
            missing = np.inf if panel.notes.get(name, "").startswith("diverged") else np.nan
            place, measures = {}, {"mean": panel.levels.get(name, missing)}
        yield columns, place, measures | ({} if zero is None else {"zero_score": zero})


def _named(places: np.ndarray, names: Sequence[str]) -> list[str]:
    return [names[place] for place in places]
