"""`vtrace`'s `clip`, and users' rules that already have the names of newer parameters."""

import json

import numpy as np
import pytest
from support import per_sample
from support.sweeps import assert_identical, resolved, submit

import gtdsweep
from gtdsweep import InputError, Transitions, fit, make_problem
from gtdsweep.figures.plotting import make_chart
from gtdsweep.learners import LEARNERS, Learner, Parameter, Scalar, Update
from gtdsweep.tuning.widening import next_values

ARRAYS = per_sample.awkward_samples(60, 5)
DATA, START = Transitions(**ARRAYS), np.cos(np.arange(5))
VALUES = {"alpha": 0.1, "lambda_": 0.7, "decay": 0.1}
WALK = {"name": "random-walk", "target_right": 0.8, "theta0": "ones"}
SWEEP = {"name": "small", "steps": 40, "seeds": 2, "envs": [WALK], "noise": {"features": 0}}


def run(store, learners, **grid):
    return submit(store, {"engine": "numpy"}, **SWEEP, learners=learners, grid={"alpha": 0.1} | grid)


@pytest.mark.parametrize("engine", ["numpy", "numba"])
@pytest.mark.parametrize("clip", [0.5, 1, 1.5])
def test_it_equals_the_per_sample_version(clip, engine):
    found = fit("vtrace", DATA, theta0=START, engine=engine, clip=clip, **VALUES)
    np.testing.assert_allclose(found, per_sample.fit("vtrace", ARRAYS, START, clip=clip, **VALUES), rtol=1e-9)
    assert np.abs(found - per_sample.fit("vtrace", ARRAYS, START, **VALUES)).max() > 1e-3


def test_it_moves_the_fixed_point_to_the_values_of_the_clipped_policy():
    """That policy is min(π, clip·μ), scaled to sum to 1 (Espeholt et al. 2018, theorem 1)."""
    walk = make_problem("random-walk", target_right=0.8)
    weights = fit("vtrace", walk.sample(100_000), alpha=0.002, clip=1)
    clipped = make_problem("random-walk", target_right=0.5 / (0.5 + 0.2))
    np.testing.assert_allclose(weights, clipped.fixed_point(), atol=0.02)
    assert np.abs(weights - walk.fixed_point()).max() > 0.05


def test_it_costs_accuracy_on_the_walk_of_the_tdrc_paper(tmp_path):
    walk = {"name": "random-walk", "gamma": 1, "left_reward": -1, "target_right": 0.6}
    sweep = {"envs": [walk], "steps": 2901, "checkpoints": list(range(1, 3000, 100)), "holdout_seeds": 0}
    grid = {"alpha": 2**-5, "clip": [1, 100]}
    results = submit(tmp_path, **SWEEP | sweep | {"seeds": 40}, learners="vtrace", grid=grid)
    assert results.configs()["rmspbe_auc"].tolist() == pytest.approx([0.076, 0.064], abs=0.003)


def test_cells_with_and_without_it_replay(tmp_path):
    plain = run(tmp_path, "vtrace")
    cells = plain.cells()
    assert (cells["clip"] == np.inf).all()
    run(tmp_path, "vtrace", clip=[1, 100])
    clipped = gtdsweep.load("small", tmp_path)
    assert clipped.cells(clip=100)["rmspbe_final"].tolist() == cells["rmspbe_final"].tolist()
    assert (clipped.cells(clip=1)["rmspbe_final"] != cells["rmspbe_final"]).any()
    for clip in (1, 100):  # one of these is no winner, and must be replayed
        finals = clipped.curves(clip=clip).query("step == 40")["rmspbe"]
        np.testing.assert_allclose(finals, clipped.cells(clip=clip)["rmspbe_final"], rtol=1e-9)
    assert_identical(run(tmp_path, "vtrace").cells(), cells)


def test_an_entry_can_have_it_alone_and_with_a_scheme():
    entries = ["vtrace", {"name": "vtrace", "label": "clipped", "optimizer": "adam", "clip": 1}]
    plain, clipped = resolved(SWEEP | {"learners": entries, "grid": {"alpha": 0.1}}).groups
    assert plain.axes["clip"] == (np.inf,) and clipped.axes["clip"] == (1,) and plain.key == clipped.key
    assert clipped.learner.built_in and "optimizer" in clipped.axes
    values = {"alpha": 0.1, "optimizer": "adam", "engine": "numpy"}
    assert np.array_equal(fit("vtrace", DATA, clip=100, **values), fit("vtrace", DATA, **values))


def test_an_axis_can_hold_no_limit_beside_numbers(tmp_path):
    """No ρ on this walk is above 0.8 / 0.5, so a clip of 2 is no limit either."""
    plain = run(tmp_path, "vtrace").cells()["rmspbe_final"].tolist()
    run(tmp_path, "vtrace", clip=[0.5, ".inf", 2])
    results = gtdsweep.load("small", tmp_path)
    for clip in (2, np.inf, ".inf"):
        assert results.cells(clip=clip)["rmspbe_final"].tolist() == plain
    (panel,) = make_chart(results._stored, "sensitivity", "rmspbe", "final", x="clip").panels
    assert panel.names == ["0.5", "2", "no limit"] and panel.series[0].x.tolist() == [0, 1, 2]
    assert panel.series[0].mean[2] == pytest.approx(np.mean(plain))


@pytest.mark.parametrize("unlimited", [{"clip": np.inf}, {"lambda": 0}])
def test_a_listed_configuration_has_no_limit_unless_it_names_one(unlimited):
    entry = {"name": "vtrace", "alpha": 0.1, "configs": [{"clip": 1}, unlimited]}
    sweep = resolved(SWEEP | {"learners": [entry]})
    assert sweep.groups[0].axes["clip"] == (1, np.inf)
    assert type(sweep).model_validate(json.loads(json.dumps(sweep.model_dump(mode="json")))) == sweep


@pytest.mark.parametrize("engine", ["numpy", "numba"])
@pytest.mark.parametrize("clip", [np.inf, ".inf"])
def test_an_infinite_clip_is_plain_vtrace(clip, engine):
    found = fit("vtrace", DATA, theta0=START, engine=engine, clip=clip, **VALUES)
    np.testing.assert_allclose(found, per_sample.fit("vtrace", ARRAYS, START, **VALUES), rtol=1e-9)


def test_widening_continues_the_numbers_beside_no_limit():
    clip = LEARNERS["vtrace"].all_parameters[-1]
    assert set(next_values(clip, (1, np.inf), upwards=False)) == {0.5, 0.25}


def test_it_must_be_above_zero():
    with pytest.raises(InputError, match="clip must be above 0"):
        fit("vtrace", DATA, alpha=0.1, clip=0)


def test_a_grids_clip_cannot_be_for_both_a_users_rule_and_vtrace():
    mine = LEARNERS["td"].variant("mine", parameters=[Parameter("clip", 2.0)])
    keys = SWEEP | {"grid": {"alpha": 0.1, "clip": 1}}
    with pytest.raises(InputError, match=r"of your own in mine.*vtrace"):
        resolved(keys | {"learners": ["vtrace", mine]})
    sweep = resolved(keys | {"learners": ["vtrace", LEARNERS["vtrace"].variant("same", averaged=True)]})
    assert [group.axes["clip"] for group in sweep.groups] == [(1,), (1,)]


def test_a_users_parameters_and_variables_keep_their_meaning_under_newer_names(tmp_path):
    names = ["clip", "zeta", "xi_zero", "xi_max", "meta", "tau", "nonzeros"]

    def rule(s):
        return Update(sum(getattr(s, name) for name in names) / -14 * s.delta * s.e)

    by_parameter = Learner("parameters", rule, parameters=[Parameter(name, -2.0) for name in names])
    by_variable = Learner("variables", rule, variables=[Scalar(name, -2) for name in names])
    scores = run(tmp_path, ["td", by_parameter, by_variable, "tb"]).best()["score"]
    assert scores.tolist() == pytest.approx([scores[0]] * 4, rel=1e-12)
