"""Learners reduce to one another, descend their objectives and settle where theory says."""

import numpy as np
import pytest
from support.per_sample import awkward_samples

from gtdsweep import Transitions, fit, make_problem
from gtdsweep.learners import LEARNERS, Step

ENGINES = pytest.mark.parametrize("engine", ["numpy", "numba"])
SIMPLER = [
    *[(name, {"eta": 0}, name.removesuffix("-ist"), {}) for name in LEARNERS if name.endswith("-ist")],
    *[(f"{name}a", {"nu": 0}, name, {}) for name in ("gtd", "gtd2", "tdc")],
    ("tdca-ist", {"nu": 0, "eta": 0.02}, "tdc-ist", {"eta": 0.02}),
    ("tdca-ist", {"nu": 0.4, "eta": 0}, "tdca", {"nu": 0.4}),
    ("tdrc", {"ridge": 0}, "tdc", {}),
    ("etd-beta", {"beta": 0.9}, "etd", {}),
]


@ENGINES
@pytest.mark.parametrize(("name", "neutral", "simpler", "shared"), SIMPLER)
def test_a_neutral_value_gives_the_simpler_learner(name, neutral, simpler, shared, engine):
    data = Transitions(**awkward_samples(60, 5))
    for trace in [{}] if name.startswith("rg") else [{}, {"lambda_": 0.7}]:
        common = {"alpha": 0.1, "theta0": np.ones(5), "engine": engine, **trace}
        assert np.array_equal(fit(name, data, **common, **neutral), fit(simpler, data, **common, **shared))


@ENGINES
@pytest.mark.parametrize("lambda_", [0, 0.7])
@pytest.mark.parametrize("name", ["htd", "vtrace"])
def test_on_policy_it_is_td(name, lambda_, engine):
    data = Transitions(**awkward_samples(60, 5) | dict.fromkeys(["rho", "pi", "mu"]))
    weights, td = (fit(each, data, alpha=0.1, lambda_=lambda_, engine=engine) for each in (name, "td"))
    np.testing.assert_allclose(weights, td, rtol=1e-12)


@pytest.mark.parametrize("lambda_", [0, 0.6])
@pytest.mark.parametrize(("name", "objective"), [("gtd", "neu"), ("gtd2", "mspbe"), ("tdc", "mspbe")])
def test_the_expected_direction_is_the_gradient_of_half_the_objective(name, objective, lambda_):
    random, states, gamma = np.random.default_rng(0), 5, 0.9
    moves = random.dirichlet(np.ones(states), (states, 2))
    target, behaviour = random.dirichlet([3, 3], (2, states))
    rewards, phi, theta = (
        random.normal(size=(states, 2)),
        random.normal(size=(states, 3)),
        random.normal(size=3),
    )
    p, p_behaviour = (np.einsum("sa,sat->st", policy, moves) for policy in (target, behaviour))
    d = np.linalg.matrix_power(p_behaviour, 200)[0]
    weighted = phi.T * d @ np.linalg.inv(np.eye(states) - gamma * lambda_ * p)  # d(s)·E[γλe + φ | s]
    a, b = weighted @ (phi - gamma * p @ phi), weighted @ (target * rewards).sum(axis=1)
    metric = np.eye(3) if objective == "neu" else np.linalg.inv(phi.T * d @ phi)

    def half_objective(x):
        return (b - a @ x) @ metric @ (b - a @ x) / 2

    # Both directions are linear in the trace, so its mean in each state stands for every past.
    w, direction, w_change = metric @ (b - a @ theta), 0, 0
    for s, action, successor in np.ndindex(moves.shape):
        step = Step(
            phi=phi[s],
            next_phi=phi[successor],
            difference=phi[s] - gamma * phi[successor],
            gamma=gamma,
            c=gamma * (1 - lambda_),
            delta=rewards[s, action] + (gamma * phi[successor] - phi[s]) @ theta,
            e=target[s, action] / behaviour[s, action] * weighted[:, s] / d[s],
            w=w,
            alpha=1,
            kappa=1,
        )
        update, chance = LEARNERS[name].rule(step), d[s] * behaviour[s, action] * moves[s, action, successor]
        direction += chance * update.direction
        w_change += chance * update.variables["w"].direction
    slopes = [(half_objective(theta + h) - half_objective(theta - h)) / 2e-3 for h in 1e-3 * np.eye(3)]
    np.testing.assert_allclose(direction, -np.array(slopes), rtol=1e-8)
    np.testing.assert_allclose(w_change, 0, atol=1e-12)


def test_on_baird_td_diverges_and_gradient_td_does_not():
    baird = make_problem("baird")
    data, start = baird.sample(20_000), baird.error("rmspbe", baird.theta0)
    assert np.abs(fit("td", data, theta0=baird.theta0, alpha=0.01)).max() > baird.divergence_limit
    for name in ("gtd2", "tdc"):
        assert baird.error("rmspbe", fit(name, data, theta0=baird.theta0, alpha=0.004, kappa=4)) < start / 100


@pytest.fixture(scope="module")
def problem():
    return make_problem("random-mdp-small", states=6, actions=2, n_features=4, gamma=0.8, off_policy=True)


@pytest.fixture(scope="module")
def data(problem):
    return problem.sample(500_000)


def assert_settles(weights, goal, *others):
    """Nearer to its goal by far than 0 or any rival point is."""
    assert np.linalg.norm(weights - goal) < min(np.linalg.norm(goal - each) for each in (0, *others)) / 5


@pytest.mark.parametrize(
    ("name", "metric", "rival"), [("rg", "mstde", "msbe"), ("rg-double", "msbe", "mstde")]
)
def test_residual_gradient_finds_its_own_minimiser(problem, data, name, metric, rival):
    weights = fit(name, data, alpha=0.05, decay=0.5)
    assert_settles(weights, problem.minimiser(metric), problem.minimiser(rival), problem.fixed_point())


@pytest.mark.parametrize("name", ["gtd2-ist", "tdc-ist"])
def test_thresholding_finds_nesterovs_optimum(problem, data, name):
    eta = 0.03
    weights = fit(name, data, alpha=0.05, decay=0.5, kappa=4, eta=eta)
    rivals = [problem.regularised_optimum(other) for other in (0, 2 * eta)]
    assert_settles(weights, problem.regularised_optimum(eta), *rivals)


@pytest.mark.parametrize(("name", "step"), [("lstd", {}), ("lspe", {"alpha": 0.5})])
def test_least_squares_finds_the_fixed_point(name, step):
    boyan = make_problem("boyan")
    np.testing.assert_allclose(
        fit(name, boyan.sample(4000), lambda_=0.5, **step), [-24, -16, -8, 0], atol=0.5
    )


def test_lstd_is_a_direct_solve_at_its_default_epsilon(data):
    some = data[:3000]
    e = some.rho[:, None] * some.features
    a = 1e-3 * np.eye(4) + e.T @ (some.features - some.gamma * some.next_features)
    np.testing.assert_allclose(fit("lstd", some), np.linalg.solve(a, e.T @ some.rewards), rtol=1e-8)
