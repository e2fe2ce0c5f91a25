"""The action probabilities π and μ: who gives them, who gets them, and what happens without them."""

import os
from dataclasses import replace

import numpy as np
import pytest
from support.per_sample import awkward_samples

import gtdsweep
from gtdsweep import InputError, Transitions, fit, make_problem
from gtdsweep.learners import Learner, Parameter, Scalar, Update

DATA = Transitions(**awkward_samples(30, 5))
WITHOUT = replace(DATA, pi=None, mu=None)
TD = fit("td", DATA, alpha=0.1, engine="numpy")
RATIO = Learner("ratio", lambda s: Update(s.pi / s.mu * s.delta * s.phi))
TWO_STEPS = {"features": np.eye(2), "rewards": [0, 1], "next_features": np.eye(2), "gamma": 0.9}


def on_numpy(learner, data, **values):
    return fit(learner, data, alpha=0.1, engine="numpy", **values)


def submit(store, learner, env, **more):
    sweep = {"steps": 30, "seeds": 1, "envs": [env], "learners": ["td", learner], "grid": {"alpha": 0.1}}
    return gtdsweep.submit(sweep | more, store, executor="inline", track="none", engine="numpy")


def test_a_finite_problem_gives_the_probabilities_of_the_action_taken():
    walk = make_problem("random-walk", target_right=0.9, behaviour_right=0.3, noise_features=1)
    steps = walk.sample(200)
    inner = ~steps.terminated
    went_right = (steps.next_features[:, :5].argmax(axis=1) > steps.features[:, :5].argmax(axis=1))[inner]
    np.testing.assert_allclose(steps.pi[inner], np.where(went_right, 0.9, 0.1))
    np.testing.assert_allclose(steps.mu[inner], np.where(went_right, 0.3, 0.7))
    assert np.array_equal(steps.pi / steps.mu, steps.rho)
    assert np.array_equal(next(walk.stream(200)).mu, steps.mu)
    assert next(walk.stream(200, probabilities=False)).pi is None


@pytest.mark.parametrize("engine", ["numpy", "numba"])
def test_a_rule_reads_them_without_declaring_anything(engine):
    np.testing.assert_allclose(fit(RATIO, DATA, alpha=0.1, engine=engine), TD, rtol=1e-12)


def test_a_sweep_gives_them_to_a_rule(tmp_path):
    walk = make_problem("random-walk", target_right=0.8, theta0="ones")
    td, ratio = submit(tmp_path, RATIO, walk).cells()["rmspbe_final"]
    assert ratio == pytest.approx(td, rel=1e-12)


@pytest.mark.parametrize("learner", ["tb", "abtd", RATIO])
def test_without_them_the_error_says_what_would_work(learner, tmp_path):
    with pytest.raises(
        InputError, match=r"needs the probabilities.*Transitions\(..., pi=..., mu=...\).*vtrace"
    ):
        on_numpy(learner, WITHOUT)
    for env, more in [
        ("cart-pole", {}),
        (make_problem("cart-pole"), {}),
        ("collision", {"transfer": {"envs": ["cart-pole"]}}),
    ]:
        with pytest.raises(InputError, match=r"needs the probabilities.*densities.*finite problem.*vtrace"):
            submit(tmp_path, learner, env, **more)
    assert not list(tmp_path.rglob("*.parquet"))


@pytest.mark.parametrize("name", ["pi", "mu", "terminated"])
def test_a_name_that_clashes_with_a_steps_is_refused(name):
    for own in ({"parameters": [Parameter(name, 2.0)]}, {"variables": [Scalar(name, 2)]}):
        with pytest.raises(InputError, match=f"'{name}' is taken.*my_{name}"):
            RATIO.variant("mine", **own)


@pytest.mark.parametrize(
    "is_late", [lambda s: s.k > 20, lambda s: int(s.k) > 20, lambda s: os.getpid() and s.k > 20]
)
def test_a_rule_that_reads_them_only_late_gets_them_or_is_refused(is_late, tmp_path):
    late = Learner("late", lambda s: Update((s.pi / s.mu if is_late(s) else s.rho) * s.delta * s.phi))
    np.testing.assert_allclose(on_numpy(late, DATA), TD, rtol=1e-12)
    with pytest.raises(InputError, match="needs the probabilities"):
        on_numpy(late, WITHOUT)
    td, mine = submit(tmp_path, late, make_problem("random-walk", target_right=0.8, theta0="ones")).cells()[
        "rmspbe_final"
    ]
    assert mine == pytest.approx(td, rel=1e-12)


def test_a_rule_that_cannot_be_traced_runs_without_them():
    assert on_numpy(Learner("mine", lambda s: Update(np.tanh(np.pi * s.delta) * s.e)), WITHOUT).any()


def test_a_rule_is_tried_again_when_what_it_calls_changes():
    parts = {"weight": lambda s: s.rho}
    learner = Learner("mine", lambda s: Update(parts["weight"](s) * s.delta * s.phi))
    on_numpy(learner, WITHOUT)
    parts["weight"] = lambda s: s.pi / s.mu
    np.testing.assert_allclose(on_numpy(learner, DATA), TD, rtol=1e-12)


def test_rho_is_their_ratio_only_if_it_is_left_out():
    data = Transitions(**TWO_STEPS, pi=[0, 1], mu=[0.5, 0.25])
    assert data.rho.tolist() == [0, 4] and data[1:].mu.tolist() == [0.25]
    assert replace(data, rho=[1, 2]).rho.tolist() == [1, 2]
    assert Transitions(**TWO_STEPS, rho=None).rho.tolist() == [1, 1]
    with pytest.raises(InputError, match="rho=None is ambiguous"):
        replace(data, rho=None)


def test_chunks_that_lack_them_can_still_be_joined():
    assert np.array_equal(Transitions.join([DATA[:9], DATA[9:]]).pi, DATA.pi)
    for chunks in ([DATA[:9], WITHOUT[9:]], [WITHOUT[:9], DATA[9:]]):
        joined = Transitions.join(chunks)
        assert joined.pi is None and np.array_equal(joined.rho, DATA.rho)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"pi": [1, 1]}, "both pi and mu"),
        ({"pi": [1, 2.5], "mu": [1, 1]}, "from 0 to 1, but it is 2.5 at step 1"),
        ({"pi": [-0.1, 1], "mu": [1, 1]}, "from 0 to 1, but it is -0.1 at step 0"),
        ({"pi": [1, 1], "mu": [1, 0]}, "above 0 and at most 1, but it is 0 at step 1"),
        ({"pi": [1], "mu": [1]}, "pi must have the shape"),
    ],
)
def test_what_is_no_probability_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        Transitions(**TWO_STEPS, **given)
