"""Fitting a learner, and writing and checking one's own."""

from runpy import run_path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gtdsweep
from gtdsweep import Transitions, fit
from gtdsweep.learners import (
    KAPPA,
    LEARNERS,
    Learner,
    Matrix,
    Parameter,
    Scalar,
    Step,
    Update,
    Vector,
    dot,
    outer,
    soft_threshold,
)

TWO_STEPS = {
    "features": [[1, 0], [0, 1]],
    "rewards": [1, 2],
    "next_features": [[0, 1], [5, 5]],
    "gamma": 0.5,
    "rho": [2, 1],
    "terminated": [False, True],
    "truncated": [False, False],
    "second_next_features": [[1, 1], [3, 3]],
    "second_rho": [0.5, 1],
    "second_terminated": [False, True],
}


def td(s: Step) -> Update:
    return Update(s.delta * s.e)


@pytest.fixture(scope="module")
def data():
    return gtdsweep.make_problem("collision", noise_features=1).sample(150)


@pytest.mark.parametrize("engine", ["auto", "numba", "numpy"])
def test_fit_learns_from_samples_of_ones_own(engine):
    theta = fit("td", Transitions(**TWO_STEPS), theta0=[1, 2], engine=engine, alpha=0.25, lambda_=0.5)
    assert_allclose(theta, [1.5, 2])
    assert_allclose(fit(learner="td", data=Transitions(**TWO_STEPS), alpha=0.25, lambda_=0.5), [0.75, 0.5])


def test_fit_rejects_bad_input_and_returns_diverged_weights(data):
    for learner, parameters in [("tdx", {"alpha": 0.1}), ("td", {}), ("td", {"alpha": 0.1, "kappa": 1})]:
        with pytest.raises(gtdsweep.InputError):
            fit(learner, data, **parameters)
    assert not (np.abs(fit("td", data, alpha=100)) < 1e6).all()


def test_learners_are_found_by_name_and_by_reference(data):
    assert_array_equal(fit("L1TD", data, alpha=0.02, eta=0.01), fit("td-ist", data, alpha=0.02, eta=0.01))
    learner = run_path("my_rule.py")["MY_TDRC"]
    expected = fit("tdrc", data, alpha=0.02, kappa=2, ridge=0.5, lambda_=0.5)
    for mine in (learner, "./my_rule.py:MY_TDRC", "my_rule:MY_TDRC"):
        assert_array_equal(fit(mine, data, alpha=0.02, kappa=2, pull=0.5, lambda_=0.5), expected)


def test_a_step_offers_every_documented_value():
    seen = {}
    expected = {
        "phi": [1, 0],
        "next_phi": [0, 1],
        "difference": [1, -0.5],
        "reward": 1,
        "gamma": 0.5,
        "rho": 2,
        "theta": [1, 2],
        "e": [2, 0],
        "delta": 1,
        "c": 0.375,
        "alpha": 0.1,
        "lambda_": 0.25,
        "k": 1,
        "second_next_phi": [1, 1],
        "second_rho": 0.5,
        "kappa": 1,
        "boost": 3,
        "careful": 1,
        "f": 4,
        "w": [5, 5],
        "a": [6, 0, 0, 6],
    }

    def rule(s):
        seen.update({name: np.ravel(getattr(s, name)) for name in expected})
        seen["td_error"] = s.td_error(0 * s.theta)
        return Update(s.delta * s.e)

    learner = Learner(
        name="watcher",
        rule=rule,
        variables=[Scalar("f", initial=4), Vector("w", initial=5), Matrix("a", initial=6)],
        parameters=[KAPPA, Parameter("boost", None, 0, 10, True), Parameter("careful", default=True)],
        double_sampling=True,
    )
    first = Transitions(
        **{name: value[:1] for name, value in TWO_STEPS.items() if name != "gamma"}, gamma=0.5
    )
    fit(learner, first, theta0=[1, 2], engine="numpy", alpha=0.1, lambda_=0.25, boost=3)
    for name, value in (expected | {"td_error": 1}).items():
        assert_allclose(seen[name], value, err_msg=name)


def test_a_parameter_keeps_to_its_range(data):
    gain = Parameter(name="gain", default=0.5, low=0, high=1, open_low=True)
    learner = Learner(
        "scaled", lambda s: Update(s.gain * s.delta * s.e), parameters=[gain], without=["lambda"]
    )
    assert_allclose(fit(learner, data, engine="numpy", alpha=0.04), fit("td", data, alpha=0.02))
    for wrong in ({"gain": 0}, {"gain": 1.5}, {"lambda_": 0.5}):
        with pytest.raises(gtdsweep.InputError):
            fit(learner, data, alpha=0.04, **wrong)


def test_variables_hold_traces_and_matrices(data):
    def own_trace(s):
        trace = s.rho * (s.gamma * s.lambda_ * s.trace + s.phi)
        return Update(s.delta * trace, trace=trace)

    def least_squares(s):
        left, right = np.matvec(s.inverse, s.e), np.vecmat(s.difference, s.inverse)
        inverse, b = s.inverse - outer(left / (1 + dot(right, s.e)), right), s.b + s.reward * s.e
        return Update(np.matvec(inverse, b) - s.theta, inverse=inverse, b=b)

    traced = Learner("traced", own_trace, variables=[Vector("trace", episodic=True)])
    assert_allclose(
        fit(traced, data, engine="numpy", alpha=0.02, lambda_=0.5), fit("td", data, alpha=0.02, lambda_=0.5)
    )
    solver = Learner("solver", least_squares, variables=[Matrix("inverse", initial=1), Vector("b")])
    assert_allclose(fit(solver, data, alpha=1), fit("lstd", data, epsilon=1))


def test_a_variant_adds_thresholding_acceleration_or_averaging(data):
    assert_array_equal(soft_threshold(np.array([-3.0, 0.5, 2.0]), 1), [-2, 0, 1])
    variant = LEARNERS["tdc"].variant("mine", prox=soft_threshold, accelerated=True)
    parameters = {"alpha": 0.05, "eta": 0.01, "nu": 0.3}
    assert_allclose(fit(variant, data, engine="numpy", **parameters), fit("tdca-ist", data, **parameters))

    averaged, steps = Learner("averaged", td, averaged=True), Transitions(**TWO_STEPS)
    assert_allclose(fit(averaged, steps, engine="numpy", alpha=0.25), [0.5, 0.25])
    assert_allclose(fit(averaged, steps, engine="numpy", alpha=0.25, average=False), [0.5, 0.5])


def test_every_documented_operation_compiles(data):
    def rule(s):
        size = np.sqrt(1 + np.sum(np.square(s.phi), axis=-1, keepdims=True) + dot(s.e, s.e) ** 2)
        gain = np.where(s.delta > 0, np.exp(-np.abs(s.delta)), np.log(2 + s.rho))
        error = np.sign(s.delta) * np.maximum(np.minimum(np.abs(s.delta), 1), 0.01)
        return Update(soft_threshold(np.clip(gain * error * s.e / size, -1, 1), 0.001))

    compiled, plain = (fit(Learner("busy", rule), data, engine=e, alpha=0.1) for e in ("numba", "numpy"))
    assert compiled.any()
    assert_allclose(compiled, plain, rtol=1e-9)


def test_check_passes_a_sound_learner_from_python_and_from_the_command_line(rows):
    table = gtdsweep.check(run_path("my_rule.py")["MY_TDRC"], pull=0.5)
    assert {"check", "result", "detail"} <= set(table)
    assert {"engines", "batching", "episodes", "true values", "fixed point"} <= set(table["check"])
    assert "fail" not in set(table["result"])
    printed = rows("check", "./my_rule.py:MY_TDRC", "--set", "pull=0.5", "--store", "unused")
    assert [row["result"] for row in printed] == table["result"].tolist()
