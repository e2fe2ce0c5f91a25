"""The numbers for figures of each winner's runs: `curves` and `weights`."""

from collections.abc import Sequence

import numpy as np

from gtdsweep.analysis.estimating import curve_interval
from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.limits import MAX_FEATURES
from gtdsweep.figures.chart import Chart, Lines, Series
from gtdsweep.figures.view import View, averaging, whose_winners
from gtdsweep.sweep.pools import Pool
from gtdsweep.tuning.statistics import interval

_SPARSE_RANKS = 500


def curves(view: View) -> Chart:
    """A pool has one panel with its mean curves, unless its problems have different checkpoints."""
    seeds, panels = _seeds(view), []
    pools = [each for pool in view.pools(["seed"]) for each in ([pool] if pool.checkpoints else pool.apart())]
    for rivals in view.panels(pools):
        panel = rivals.panel(Lines, zero_score=view.zero_score(rivals, seeds))
        for name, pool in rivals.lines.items():
            if single := _shown(view, name, pool, panel):
                runs = view.results.runs(single, seeds, view.score)
                _note_divergence(panel, name, runs.diverged)
                curve = curve_interval(view.results, runs, view.metric)
                panel.series.append(Series(name, np.array(pool.checkpoints), *curve))
        panels.append(panel)
    caption = f"Each winner's learning curve: {averaging(seeds)}.{whose_winners(pools)}"
    return Chart("curves", panels, "Steps", view.metric_name, caption, view.labels, x_column="step")


def weights(view: View) -> Chart:
    seeds, panels = _seeds(view), []
    pools = [each for pool in view.pools(["seed"]) for each in pool.apart()]
    for rivals in view.panels(pools):
        panel = rivals.panel(Lines)
        shown = {name: _shown(view, name, pool, panel) for name, pool in rivals.lines.items()}
        # Every line's noise weights start after the most real features that any has.
        panel.real_features = most = max(
            (shown[name] or pool).problems[0].real_width for name, pool in rivals.lines.items()
        )
        for name, single in shown.items():
            if single:
                runs = view.results.group_runs(single.groups[0], seeds, ["weights"])
                _note_divergence(panel, name, runs.diverged)
                if not runs.diverged.any():
                    real, width = runs.group.problem.real_width, runs.group.problem.width
                    ranks = np.concatenate([_drawn_ranks(real), np.arange(real, width) + 1])
                    sizes = np.array([_sorted_sizes(each, real)[ranks - 1] for each in runs["weights"][0]])
                    places = np.where(ranks > real, ranks + most - real, ranks)
                    panel.series.append(Series(name, places, *interval(sizes.T)))
        panels.append(panel)
    caption = f"Each winner's final weights, sorted by size in every run: {averaging(seeds)}."
    caption += whose_winners(pools)
    return Chart(
        "weights", panels, "Weights, sorted by size", "Final |θ|", caption, view.labels, x_column="place"
    )


def _sorted_sizes(weights: np.ndarray, real: int) -> np.ndarray:
    return np.concatenate([np.sort(part)[::-1] for part in np.split(np.abs(weights), [real])])


def _drawn_ranks(count: int) -> np.ndarray:
    """Sorted sizes only fall, so a few ranks show the curve of very many."""
    if count <= MAX_FEATURES:
        return np.arange(1, count + 1)
    return np.unique(np.geomspace(1, count, _SPARSE_RANKS).round().astype(int))


def _seeds(view: View) -> Sequence[int]:
    sweep = view.results.sweep
    if not any(key.lower() == "seed" for key in view.where):
        return sweep.transfer_seeds
    wanted = view.filter(["seed"])
    if not (seeds := [seed for seed in sweep.seeds + sweep.holdout_seeds if wanted.accepts("seed", seed)]):
        raise InputError("The sweep has no such seed.")
    return seeds


def _shown(view: View, name: str, pool: Pool, panel: Lines) -> Pool | None:
    """Return the configuration to draw, with a note in the panel if the pool has no winner."""
    if winner := view.results.winner(pool, view.score):
        return winner
    panel.notes[name] = view.fate(pool)
    # A lone configuration is replayed to show how it diverges, unless that needs files that may be gone.
    is_built_in = pool.learner.built_in and all(problem.built_in for problem in pool.problems)
    return pool if panel.notes[name] == "diverged" and pool.size == 1 and is_built_in else None


def _note_divergence(panel: Lines, label: str, diverged: np.ndarray) -> None:
    if count := int(diverged.sum()):
        panel.notes.setdefault(label, f"diverged on {count} of {diverged.size} seeds")
