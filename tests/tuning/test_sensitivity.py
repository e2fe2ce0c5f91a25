"""The good ranges of sampled parameters, on made-up scores whose true ranges are known."""

import numpy as np
import pytest
from support.sweeps import submit

from gtdsweep.run.executors import inline

GRID = {
    "alpha": {"log_uniform": [1e-6, 1]},
    "kappa": {"log_uniform": [1e-3, 1e3]},
    "lambda": {"uniform": [0, 1]},
}


@pytest.fixture
def tuned(tmp_path, monkeypatch):
    def tuned(score, grid=GRID, **search):
        attempt = inline.attempt

        def made_up(task):
            rows = attempt(task)
            scores = score(np.log10(rows["alpha"]), np.log10(rows["kappa"])) / (1 + rows["seed"] % 6)
            return rows | {"rmspbe_final": scores, "diverged_at": np.isinf(scores).astype(np.int64)}

        monkeypatch.setattr(inline, "attempt", made_up)
        results = submit(
            tmp_path, steps=2, seeds=6, learners="tdc", grid=grid, search={"samples": 64} | search
        )
        best = results.best()
        least = score(np.log10(best["alpha"][0]), np.log10(best["kappa"][0]))
        return results.sensitivity().set_index("parameter")[["low", "high"]], results.configs(), 1.1 * least

    return tuned


@pytest.mark.parametrize(("seed", "halving"), [(0, False), (1, True), (2, False)])
def test_a_parameter_with_no_effect_has_its_whole_range_and_the_others_their_own(tuned, seed, halving):
    def bowl(alpha, kappa):
        return np.where(alpha > -1, np.inf, 1 + (alpha + 3) ** 2 / 2 + (kappa - 1) ** 2 / 20)

    ranges, configs, limit = tuned(bowl, seed=seed, halving=halving)
    assert ranges.loc["lambda"].tolist() == [configs["lambda"].min(), configs["lambda"].max()]
    for name, centre, width, decades in (("alpha", -3, 2, 0.25), ("kappa", 1, 20, 0.6)):
        true = centre + np.sqrt(width * (limit - 1)) * np.array([-1, 1])
        assert np.log10(ranges.loc[name]).tolist() == pytest.approx(true, abs=decades)  # of six


def test_halving_does_not_narrow_a_listed_axis_that_has_no_effect(tuned):
    grid = {"alpha": GRID["alpha"], "kappa": {"base": 2, "from": -10, "to": 10}}
    ranges, _, _ = tuned(lambda alpha, kappa: 1 + (alpha + 3) ** 2, grid, halving=True)
    assert ranges.loc["kappa"].tolist() == [2**-10, 2**10]
