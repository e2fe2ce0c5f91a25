"""What a cell's scores are, and that nothing but the cell decides them."""

import numpy as np
import pytest
from support.sweeps import SMALL, SMALL_CELLS, assert_identical, submit

import gtdsweep
from gtdsweep.envs.exact.truth import METRICS

TRACED = SMALL["grid"] | {"lambda": [0, 0.6]}


@pytest.mark.parametrize(
    ("env", "noise", "steps"),
    [
        ("random-mdp-small", 3, 4500),
        ("random-mdp-small", 131, 2100),
        ("boyan", 0, 300),
        ("cart-pole", 2, 300),
    ],
)
def test_scores_are_the_errors_of_fit_on_the_seeds_sample(tmp_path, env, noise, steps):
    checkpoints, grid = [1, steps // 3, steps], {"alpha": [0.0003, 0.001], "kappa": 0.5}
    changes = {"envs": env, "noise": {"features": noise}, "steps": steps, "checkpoints": checkpoints}
    cells = submit(tmp_path, learners="tdc", seeds=[7], grid=grid, metrics=list(METRICS), **changes).cells()
    problem = gtdsweep.make_problem(env, noise_features=noise)
    for cell in cells.to_dict("records"):
        weights = [
            gtdsweep.fit("tdc", problem.sample(k, 7), alpha=cell["alpha"], kappa=0.5, engine="numpy")
            for k in checkpoints
        ]
        for metric in METRICS:
            errors = [problem.error(metric, theta) for theta in weights]
            assert cell[f"{metric}_final"] == pytest.approx(errors[-1], rel=1e-9)
            assert cell[f"{metric}_auc"] == pytest.approx(np.mean(errors), rel=1e-9)


@pytest.mark.parametrize("checkpoints", [[0, 3, 40, 90, 91, 100], [3, 40, 90, 91, 100]])
def test_each_summary_is_its_mean_of_the_errors_of_fit(tmp_path, checkpoints):
    env = {"name": "boyan", "theta0": "ones"}
    changes = {"envs": env, "noise": None, "steps": 100, "checkpoints": checkpoints, "learners": "td"}
    results = submit(tmp_path, seeds=[4], grid={"alpha": 0.1}, **changes)
    problem, steps = gtdsweep.make_problem("boyan", theta0="ones"), [0, 3, 40, 90, 91, 100]
    weights = [gtdsweep.fit("td", problem.sample(k, 4), alpha=0.1, theta0=np.ones(4)) for k in steps[1:]]
    errors = problem.error("rmspbe", np.array([np.ones(4), *weights]))
    shown = errors[-len(checkpoints) :]
    scores = results.cells().loc[0, ["rmspbe_final", "rmspbe_auc", "rmspbe_tail"]].tolist()
    assert scores == pytest.approx([errors[-1], shown.mean(), errors[-2:].mean()], rel=1e-9)
    assert results.curves()[["step", "rmspbe"]].to_numpy() == pytest.approx(np.c_[checkpoints, shown])


def test_a_cell_diverges_at_the_first_checkpoint_past_the_limit(tmp_path):
    changes = {"envs": "baird", "noise": None, "learners": "td", "steps": 2000, "checkpoints": 40}
    cells = submit(tmp_path, grid={"alpha": [0.001, 0.1]}, **changes).cells()
    assert cells["diverged"].tolist() == [False] * 3 + [True] * 3
    assert cells["diverged_at"].isna().tolist() == [True] * 3 + [False] * 3
    problem = gtdsweep.make_problem("baird")
    for cell in cells[cells["diverged"]].itertuples():
        before, at = (
            np.abs(gtdsweep.fit("td", problem.sample(k, cell.seed), theta0=problem.theta0, alpha=0.1)).max()
            for k in (cell.diverged_at - 50, cell.diverged_at)
        )
        assert before <= 1e7 < at  # a million times θ₀'s largest weight, 10
        assert cell.rmspbe_final == cell.rmspbe_auc == cell.rmspbe_area == cell.rmspbe_tail == np.inf


@pytest.mark.parametrize(("engine", "noise"), [("numba", 3), ("numba", 131), ("numpy", 3)])
def test_batching_changes_no_bit(tmp_path, engine, noise):
    changes = {"grid": TRACED, "noise": {"features": noise}, "steps": 60, "seeds": 2, "learners": "tdca-ist"}
    whole, *others = (
        submit(tmp_path / str(size), {"engine": engine, "cells_per_task": size}, **changes).cells()
        for size in (None, 1, 7, 1000)
    )
    assert 0 < whole["diverged"].sum() < len(whole)
    for other in others:
        assert_identical(whole, other)


def test_engines_agree_to_rounding(tmp_path):
    fast, plain = (submit(tmp_path / e, {"engine": e}, grid=TRACED).cells() for e in ("numba", "numpy"))
    assert_identical(fast[["diverged_at"]], plain[["diverged_at"]])
    np.testing.assert_allclose(fast["rmspbe_auc"], plain["rmspbe_auc"], rtol=1e-8)


def test_more_learners_seeds_values_and_metrics_change_no_other_cell(tmp_path):
    small = submit(tmp_path / "small").cells()
    wider = submit(
        tmp_path / "wider",
        seeds=[9, 2, 1, 0],
        learners=["td", "tdca-ist", "tdc"],
        grid=TRACED | {"alpha": [4, 0.01, 0.03, 0.003]},
        metrics=["rmsve", "rmspbe"],
    )
    shared = [
        wider.cells(learner=name, seed=[0, 1, 2], alpha=[0.003, 0.03, 4], lambda_=0)
        for name in SMALL["learners"]
    ]
    assert len(small) == sum(map(len, shared)) == SMALL_CELLS
    for name, cells in zip(SMALL["learners"], shared, strict=True):
        assert_identical(small[small["learner"] == name], cells[small.columns])
