"""The numbers for figures that set the learners side by side: `bars` and `waterfall`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gtdsweep.analysis.estimating import estimate
from gtdsweep.analysis.winners import baseline_for, baseline_label, by_problem
from gtdsweep.core.exceptions import InputError
from gtdsweep.figures.arrangement import Rivals
from gtdsweep.figures.chart import Bar, Bars, Chart, Cluster, Fall, Waterfall
from gtdsweep.figures.titles import lifted
from gtdsweep.figures.view import View, averaging
from gtdsweep.sweep.pools import Pool
from gtdsweep.tuning.estimates import Estimate

_PROBLEMS_IN_A_PANEL = 6


def bars(view: View) -> Chart:
    """Problems share an axis only when their errors are relative to a baseline."""
    seeds, pools = view.results.sweep.transfer_seeds, view.pools()
    if view.baseline is None:
        panels = [_absolute(view, rivals, seeds) for rivals in view.panels(pools)]
        caption = f"Each winner's {view.quantity}: {averaging(seeds)}."
        return Chart("bars", panels, "", view.score_name, caption, view.labels)
    if view.hue:
        raise InputError(
            "A baseline is one of a panel's learners, and --hue gives each its own panel. Drop one."
        )
    label = baseline_label(view.all_pools, view.baseline)
    baselines = by_problem(pool for pool in view.all_pools if pool.label == label)
    problems = view.arranged((view.subject(pool), pool) for pool in pools)
    count = -(-len(problems) // _PROBLEMS_IN_A_PANEL)
    panels = []
    for some in view.bounded(np.array_split(range(len(problems)), count)):
        title, names = lifted([problems[each].title for each in some])
        named = (replace(problems[each], title=name) for each, name in zip(some, names, strict=True))
        panels.append(Bars(title, [_relative(view, each, baselines, seeds) for each in named], label))
    caption = f"Each winner's {view.quantity}, divided by that of {label}: {averaging(seeds)}."
    quantity = f"{view.score.title}, relative to {label}"
    return Chart("bars", panels, "", quantity, caption, view.labels)


def waterfall(view: View) -> Chart:
    seeds, panels = view.results.sweep.seeds, []
    for rivals in view.panels(view.pools()):
        falls = [_fall(view, name, pool) for name, pool in rivals.lines.items()]
        panels.append(rivals.panel(Waterfall, falls=falls, zero_score=view.zero_score(rivals, seeds)))
    caption = (
        f"Every configuration's mean {view.quantity} on the tuning seeds, in the order of the grid within a "
        "row, and the share of configurations that diverged on some seed."
    )
    if any(fall.lacks_seeds.any() for panel in panels for fall in panel.falls):
        caption += f" A grey dot rests on fewer than the {len(seeds)} seeds."
    return Chart("waterfall", panels, "", view.score_name, caption, view.labels, len(seeds))


def _absolute(view: View, rivals: Rivals[Pool], seeds: Sequence[int]) -> Bars:
    found = [
        Bar(name, rivals.columns[name], *_scores(view, pool, seeds).interval())
        for name, pool in rivals.lines.items()
    ]
    return rivals.panel(
        Bars, clusters=[Cluster("", found, view.zero_score(rivals, seeds), _start(view, rivals))]
    )


def _relative(
    view: View, rivals: Rivals[Pool], baselines: dict[str, list[Pool]], seeds: Sequence[int]
) -> Cluster:
    first = next(iter(rivals.lines.values()))
    baseline = baseline_for(first, baselines[repr(first.problem_columns)][0], view.filter())
    theirs, found = _scores(view, baseline, seeds), []
    has_ratios = 0 < theirs.mean < np.inf
    for name, pool in rivals.lines.items():
        own = _scores(view, pool, seeds)
        ratio = own.mean / theirs.mean if has_ratios else np.inf if np.isinf(own.mean) else np.nan
        ends = own.ratio_interval(theirs) if np.isfinite(ratio) and len(seeds) > 1 else (np.nan, np.nan)
        is_unbounded = np.isfinite(ratio) and len(seeds) > 1 and np.isnan(ends[0])
        found.append(Bar(name, rivals.columns[name], ratio, *((0, np.inf) if is_unbounded else ends)))
    if has_ratios:
        return Cluster(rivals.title, found, None, _start(view, rivals) / theirs.mean)
    fate = "is 0" if theirs.mean == 0 else "diverged" if np.isinf(theirs.mean) else "has not run"
    return Cluster(f"{rivals.title}\n(the baseline {fate})", found, None)


def _start(view: View, rivals: Rivals[Pool]) -> float:
    if view.is_count:
        return np.inf
    return max(view.results.start_score(pool, view.metric) for pool in rivals.lines.values())


def _scores(view: View, pool: Pool, seeds: Sequence[int]) -> Estimate:
    """As in the leaderboard, a pool that a filter has made smaller has a winner of its own."""
    if (winner := view.results.ranking(pool, view.results.chooser(view.score)).winner) is not None:
        return estimate(view.results, pool.only(winner), seeds, view.score)
    return Estimate(np.full(len(seeds), np.inf if view.fate(pool) == "diverged" else np.nan))


def _fall(view: View, name: str, pool: Pool) -> Fall:
    ranking = view.results.ranking(pool, view.results.chooser(view.score))
    shown = view.results.ranking(pool, view.score) if view.is_count else ranking
    configs, diverged = ranking.order, ranking.diverged[ranking.order] > 0
    parameters = {
        key: [*map(pool.parameter(key).shown, values)]
        for key, values in pool.configurations.values(configs).items()
    }
    scores = np.where(diverged, np.inf, shown.mean[configs])
    return Fall(
        name, scores, (configs + 0.5) / pool.size, ~ranking.has_every_seed[configs] & ~diverged, parameters
    )
