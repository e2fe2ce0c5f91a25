"""A score is a metric, and a summary that turns its learning curve into one number."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gtdsweep.core.exceptions import InputError

NONZEROS = "nonzeros"  # the count of weights that are not 0
AREA = "area"
RESAMPLES = 400  # of the data behind an estimated score
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Summary:
    """A weighted mean of a run's errors, at its checkpoints unless it is `area`."""

    meaning: str
    title: str  # for an axis or a caption, with a place for the metric
    weights: Callable[[Sequence[int]], Sequence[float]] | None = None  # of the checkpoints, given their steps

    @property
    def neutral_meaning(self) -> str:
        """Its meaning for a metric that may be a count."""
        return self.meaning.replace("error", "value")


def _last(steps: Sequence[int]) -> list[float]:
    return [step == steps[-1] for step in steps]


def _alike(steps: Sequence[int]) -> list[float]:
    return [1] * len(steps)


def _last_tenth(steps: Sequence[int]) -> list[float]:
    return [10 * step > 9 * steps[-1] for step in steps]


SUMMARIES = {
    "final": Summary("the error at the last checkpoint", "Final {}", _last),
    "auc": Summary("the mean error over the checkpoints", "Mean {} over the checkpoints", _alike),
    AREA: Summary("the mean error over every step", "Area under the {} curve, per step"),
    "tail": Summary(
        "the mean error over the checkpoints in the last tenth of the run",
        "Mean {} at the last tenth's checkpoints",
        _last_tenth,
    ),
}
AT_CHECKPOINTS = {name: each.weights for name, each in SUMMARIES.items() if each.weights}

# Every stored cell has these. One that lacks another summary runs again only if a sweep selects by it.
BASIC_SUMMARIES = ("final", "auc")


class Score(NamedTuple):
    metric: str
    by: str

    @property
    def column(self) -> str:
        return f"{self.metric}_{self.by}"

    @property
    def title(self) -> str:
        return SUMMARIES[self.by].title.format(metric_title(self.metric))


SPARSITY = Score(NONZEROS, "final")  # what a table of winners shows beside their error


def is_error(metric: str) -> bool:
    """Only an error chooses winners, is scaled by its value at θ₀, or is set against that of θ = 0."""
    return metric != NONZEROS


def check_is_error(metric: str) -> None:
    if not is_error(metric):
        raise InputError(
            f"{metric} is no error, so it cannot rank configurations: one that learns nothing would win. "
            f"Rank by an error. With {metric} in `metrics`, the winners' table has {SPARSITY.column} too."
        )


def is_projected(metric: str) -> bool:
    """Whether it measures only the error that the features can express."""
    return metric.endswith(("mspbe", "neu"))


def check_compares_features(
    metric: str, remedy: str = "Rank by the sweep's own metric, or filter to one choice of features."
) -> None:
    if is_projected(metric):
        raise InputError(
            f"{metric} cannot choose among the features that `tune` names: it measures only the error that "
            f"they can express, so the poorest would win. {remedy}"
        )


def metric_title(metric: str) -> str:
    return metric.upper() if is_error(metric) else "count of non-zero weights"


def summary_weights(checkpoints: Sequence[int]) -> list[list[float]]:
    """Return a row for each of `AT_CHECKPOINTS`, with a weight for step 0 and for each later checkpoint."""
    return [[0] * (0 not in checkpoints) + [*weights(checkpoints)] for weights in AT_CHECKPOINTS.values()]


def score_columns(metrics: Iterable[str], summaries: Iterable[str] = SUMMARIES) -> list[str]:
    return [Score(metric, by).column for metric in metrics for by in summaries]


def is_area(column: str) -> bool:
    return column.endswith(f"_{AREA}")


def is_every_step(checkpoints: Sequence[int]) -> bool:
    return len(checkpoints) - (checkpoints[0] == 0) == checkpoints[-1]


def curve_column(metric: str) -> str:
    return f"{metric}_curve"


def shifts_column(metric: str, by: str) -> str:
    """How far each resample of the data moves a score. `by` is a summary, or "start" for the error of θ₀."""
    return f"{metric}_{by}-shifts"


def band_columns(metric: str) -> list[str]:
    """How far down and up the resamples move a curve, at the ends of a 95% interval."""
    return [f"{metric}_low-band", f"{metric}_high-band"]


def metric_of(column: str) -> str:
    """Return the metric of a score's or a curve's column."""
    return column.rpartition("_")[0]


def stderr_column(score_column: str) -> str:
    return f"{score_column}_stderr"
