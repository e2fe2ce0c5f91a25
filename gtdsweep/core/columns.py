"""The name, role and meaning of every column that gtdsweep's tables have.

Options and parameters are columns too, under the names that environments and learners give them. A table
carries the role of each of its columns in `frame.attrs[ROLES]`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from gtdsweep.core.metric import Metric
from gtdsweep.core.scores import SUMMARIES, Score, curve_column, stderr_column

if TYPE_CHECKING:  # the command line's help reads this module, and must start at once
    import numpy as np

ROLES = "gtdsweep.roles"
METHOD = "gtdsweep.method"  # in a leaderboard's attrs: its `score`, its count of `seeds`, and `holm`
SPREAD_FORMAT = "#.2g"

# Every table has these parameters, in this order, even if no learner of the sweep does.
USUAL_PARAMETERS = ("alpha", "kappa", "eta", "nu", "lambda")

Rows = dict[str, "np.ndarray"]  # a table, as an array for each column


class Role(StrEnum):
    PROBLEM = "problem"
    LABEL = "label"
    PARAMETER = "parameter"
    MEASURE = "measure"


class Standing(StrEnum):
    """How a winner stands against its problem's leader. The middle three are a comparison's verdicts too."""

    LEADER = "leader"
    BETTER = "better"
    TIED = "within noise"
    WORSE = "worse"
    DIVERGED = "diverged"


@dataclass(frozen=True)
class Column:
    name: str
    meaning: str
    role: Role = Role.MEASURE
    is_score: bool = False  # an infinite value then means that a run diverged
    is_shared: bool = False  # a problem's rows usually agree on it, so a compact table may state it once
    number_format: str = "#.4g"  # in a compact table; trailing zeros stay, so that a column lines up
    interval: tuple[str, str] | None = None  # the columns that hold the ends of its 95% interval
    names_row: bool = False  # a table that is split into blocks repeats it in each
    is_remark: bool = False  # it is prose that most rows lack


def _problem(name: str, meaning: str) -> Column:
    return Column(name, meaning, Role.PROBLEM)


_COLUMNS = (
    _problem("env", "The environment."),
    _problem("steps", "The number of updates in a run."),
    _problem("checkpoints", "The steps at which runs are scored, if two problems differ in nothing else."),
    _problem("theta0", "The first weights."),
    _problem("noise_features", "The number of noise features."),
    _problem("noise_sigma", "The standard deviation of the noise features."),
    _problem("noise_mode", "Whether noise is drawn at every visit, or once for each state."),
    _problem("normalize", "Whether each feature vector is scaled to length 1."),
    Column("learner", "The learner.", Role.LABEL),
    Column("label", "The name of the learner's entry in the sweep.", Role.LABEL, names_row=True),
    # Cells, curves and weights
    Column("seed", "The seed, which fixes the samples.", names_row=True),
    Column("diverged", "Whether the cell diverged, or how many of a configuration's seeds did."),
    Column("diverged_at", "The first checkpoint at which the cell had diverged."),
    Column("step", "The number of updates so far.", names_row=True),
    Column("feature", "The feature's number."),
    Column("is_noise", "Whether the feature is a noise feature."),
    Column("weight", "The feature's final weight."),
    Column("weights", "A run's final weights, as the store holds them."),
    # Configurations and winners
    Column("score", "The metric's mean on the tuning seeds, which chose the winner.", is_score=True),
    Column("stderr", "The standard error of the score.", number_format=SPREAD_FORMAT),
    Column("seeds", "The number of tuning seeds that have run.", is_shared=True),
    Column(
        "holdout",
        "The metric's mean on the held-out seeds. This is the number to report.",
        is_score=True,
        interval=("holdout_low", "holdout_high"),
    ),
    Column("holdout_low", "The lower end of the 95% interval for the held-out mean."),
    Column("holdout_high", "The upper end of the 95% interval for the held-out mean."),
    Column(
        "p_best", "How often the configuration wins when the tuning seeds are resampled.", number_format=".2f"
    ),
    Column("at_edge", "The parameters that are at an end of their grid."),
    Column("zero_score", "The metric's value at θ = 0.", is_shared=True),
    Column("rank", "The configuration's place in its group, where 1 is the winner.", names_row=True),
    Column("note", "What a reader of the row should know.", is_remark=True),
    Column(
        "outdated",
        "Why the row, which an earlier version of gtdsweep made, may be wrong.",
        is_shared=True,
        is_remark=True,
    ),
    Column("problems", "The number of problems in the pool.", is_shared=True),
    # Comparisons
    Column("baseline", "The label that the others are compared with.", is_shared=True),
    Column("baseline_holdout", "The baseline's held-out score.", is_score=True, is_shared=True),
    Column(
        "difference",
        "The held-out score minus the baseline's, or in a leaderboard the leader's, seed by seed.",
        interval=("difference_low", "difference_high"),
    ),
    Column("difference_low", "The lower end of the 95% interval for the difference."),
    Column("difference_high", "The upper end of the 95% interval for the difference."),
    Column("verdict", "Whether the winner is better or worse than the baseline's, or within noise of it."),
    Column("samples", "The steps after which the mean curve is as good as the baseline's final value."),
    Column(
        "baseline_samples",
        "The steps after which the baseline's mean curve is as good as its final value.",
        is_shared=True,
    ),
    # Leaderboards
    Column("problem", "A short name for the problem or pool."),
    Column(
        "standing",
        "Whether the winner is the leader, is better or worse than it or within noise of it, or diverged.",
    ),
    Column("leader", "The label whose winner has the best tuning score on the problem."),
    Column(
        "p_value",
        "The p-value of the difference, after any correction for the number of comparisons.",
        number_format=SPREAD_FORMAT,
    ),
    Column(
        "problem_rank",
        "The learner's place on the problem by held-out score. Equal scores share their places.",
        number_format="g",
    ),
    Column("mean_rank", "The learner's mean place over the problems.", number_format=".2f"),
    Column("relative", "The held-out error divided by the baseline's.", is_score=True),
    Column("relative_low", "The lower end of the 95% interval for the relative error."),
    Column("relative_high", "The upper end of the 95% interval for the relative error."),
    # Sensitivity
    Column("parameter", "The parameter that the row is about.", names_row=True),
    Column(
        "low",
        "The parameter's least value in a configuration within 10% of the winner.",
        number_format=".12g",
    ),
    Column(
        "high",
        "The parameter's greatest value in a configuration within 10% of the winner.",
        number_format=".12g",
    ),
    Column("choices", "The parameter's names in the configurations within 10% of the winner."),
    Column(
        "importance",
        "The share of the scores' variance that the parameter explains alone.",
        number_format=".2f",
    ),
    Column("near_best", "The share of configurations within 10% of the winner.", number_format="#.2g"),
)


def metric_columns(metrics: Iterable[Metric]) -> dict[str, Column]:
    """Return the columns that are named after these metrics."""
    columns = []
    for metric in metrics:
        digits = "#.4g" if metric.chooses else ".4g"  # a count needs no trailing zeros
        columns += [
            Column(metric.name, f"The {metric.title} at this step.", number_format=digits),
            Column(curve_column(metric), f"The {metric.title} at each checkpoint, as the store holds it."),
        ]
        for by, summary in SUMMARIES.items():
            name, meaning = Score(metric, by).column, summary.meaning.format("value")
            columns += [
                Column(name, f"The {metric.title}, as {meaning}.", is_score=True, number_format=digits),
                Column(stderr_column(name), f"The standard error of {name}.", number_format=SPREAD_FORMAT),
            ]
    return {column.name: column for column in columns}


COLUMNS = {column.name: column for column in _COLUMNS}

# Options and parameters cannot have a column's name, apart from these everyday words. Only the tables that
# sum up a sweep have them, so `cells`, `configs`, `best` and `curves` show the user's under its own name.
FREE_NAMES = {"problem", "standing", "leader", "relative", "difference"}
FREE_NAMES |= {"parameter", "low", "high", "choices", "importance"}


def run_columns(metrics: Iterable[Metric]) -> list[str]:
    """Return the columns that a run has besides its scores, if it is kept in full."""
    return [*map(curve_column, metrics), "weights"]


def setting_column(name: str) -> str:
    """Name an option or a parameter, in a table that has a measure of its name."""
    return f"setting_{name}"


def tuned_column(problem_column: str) -> str:
    """Name the column of a transfer that describes the problem on which its winner was tuned."""
    return f"tuned_{problem_column}"
