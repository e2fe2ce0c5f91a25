"""Time limits, against sums over every step of an episode and against long runs."""

import numpy as np
import pytest
from scipy.linalg import solve_banded
from support.mdps import chain_arrays, random_arrays

from gtdsweep import FiniteMDP, InputError, Transitions, make_problem

# From state 0 a walk needs five steps to reach state 5, so a short limit leaves states unvisited.
WALK = chain_arrays(
    0.7 * np.eye(6, k=1) + 0.3 * np.eye(6, k=-1) + np.diag([0.3, 0, 0, 0, 0, 0.7]), rewards=np.arange(6.0)
)
MIXED = np.random.default_rng(0).normal(size=(6, 5)) * [1, 10, 0.1, 1, 3]
CASES = {
    "episodic": random_arrays(0, time_limit=3),
    "one step": random_arrays(1, time_limit=1),
    "endless": random_arrays(2, episodic=False, time_limit=37),
    "undiscounted": random_arrays(3, gamma=1, time_limit=4),
    "region": random_arrays(4, region=[1, 1, 0, 1, 1, 1], time_limit=5),
    "unvisited": WALK | {"time_limit": 3},
    "unvisited, mixed features": WALK | {"time_limit": 3, "features": MIXED},
    "unvisited, few features": WALK | {"time_limit": 4, "features": MIXED[:, :2]},
    "sparse": chain_arrays(np.roll(np.eye(40), 1, axis=1), rewards=np.arange(40.0), time_limit=50),
}
every_case = pytest.mark.parametrize("arrays", CASES.values(), ids=CASES)


def written_out(mdp, lambda_):
    """Return d, P, r̄ and K. A feature seen at time t meets the TD errors of times t to T − 1."""
    live, power = ~mdp.terminal & mdp.region, np.linalg.matrix_power
    roams = np.einsum("sa,sat->st", mdp.behaviour, mdp.transitions) * ~mdp.terminal
    joint = mdp.target[:, :, None] * mdp.transitions * live[:, None, None]
    P, r = joint.sum(axis=1) * live, (joint * np.atleast_3d(mdp.rewards)).sum(axis=(1, 2))
    at = [(mdp.start * ~mdp.terminal) @ power(roams, t) * live for t in range(mdp.time_limit)]
    decays = [power(mdp.gamma * lambda_ * P, k) for k in range(mdp.time_limit)]
    weighted = sum(np.diag(at[t]) @ sum(decays[: mdp.time_limit - t]) for t in range(mdp.time_limit))
    return sum(at) / np.sum(at), P, r, np.linalg.pinv(np.diag(sum(at))) @ weighted


@every_case
@pytest.mark.parametrize("lambda_", [0, 0.3, 1])
def test_errors_are_sums_over_the_steps_of_an_episode(arrays, lambda_):
    mdp = FiniteMDP(**arrays)
    problem, (d, P, r, K) = make_problem(mdp), written_out(mdp, lambda_)
    Phi, steps = mdp.features, np.eye(len(d)) - mdp.gamma * P
    A, b, C = Phi.T * d @ K @ steps @ Phi, Phi.T * d @ K @ r, Phi.T * d @ Phi
    theta = np.random.default_rng(0).normal(size=len(b))
    expected = {
        "msve": d @ (Phi @ theta - np.linalg.solve(steps, r)) ** 2,
        "msbe": d @ (K @ (r - steps @ Phi @ theta)) ** 2,
        "neu": np.sum((b - A @ theta) ** 2),
        "mspbe": (b - A @ theta) @ np.linalg.pinv(C, rcond=1e-12) @ (b - A @ theta),
    }
    assert {name: problem.error(name, theta, lambda_) for name in expected} == pytest.approx(expected)
    np.testing.assert_allclose(problem.fixed_point(lambda_), np.linalg.pinv(A, rcond=1e-12) @ b, atol=1e-6)
    rows = np.sqrt(d)[:, None] * K
    least = np.linalg.pinv(rows @ steps @ Phi, rcond=1e-12) @ rows @ r
    np.testing.assert_allclose(problem.minimiser("msbe", lambda_), least, atol=1e-6)


@every_case
def test_errors_are_those_of_a_long_run(arrays):
    problem, batches = make_problem(FiniteMDP(**arrays), noise_features=1), 40
    data, theta = problem.sample(80_000), np.random.default_rng(0).normal(size=problem.n_features)
    carries = data.gamma * 0.7 * data.rho[1:] * ~(data.terminated | data.truncated)[:-1]
    bands = np.array([np.ones(len(data)), np.append(-carries, 0)])
    traces = solve_banded((1, 0), bands, data.rho[:, None] * data.features)
    inside = data.features.any(axis=1).mean()

    def assert_mean(values, expected):
        means = values.reshape(batches, len(data) // batches, -1).mean(axis=1) / inside
        assert (abs(means.mean(axis=0) - expected) <= 5 * means.std(axis=0) / batches**0.5 + 1e-8).all()

    assert_mean(data.rho * (data.rewards - data.difference @ theta) ** 2, problem.error("mstde", theta))
    assert_mean(traces * (data.rewards - data.difference @ problem.fixed_point(0.7))[:, None], 0)


def test_an_episode_is_cut_after_its_limit_and_keeps_its_successor(tmp_path):
    np.savez(tmp_path / "ring.npz", **chain_arrays(np.roll(np.eye(5), 1, axis=1), time_limit=3))
    problem = make_problem(tmp_path / "ring.npz")
    data = Transitions.join(list(problem.stream(9000)))  # several chunks, which end within episodes
    assert data.features.argmax(axis=1).tolist() == [0, 1, 2] * 3000
    assert data.next_features.argmax(axis=1).tolist() == [1, 2, 3] * 3000
    assert data.truncated.tolist() == [False, False, True] * 3000
    assert problem.error("rmsve", [10, 10, 10, 0, 0]) == pytest.approx(0, abs=1e-12)
    assert not problem.inspect()["on_policy"]


def test_an_episode_that_ends_on_its_last_step_is_not_truncated():
    arrays = chain_arrays(np.eye(3, k=1), terminal=[0, 0, 1], time_limit=2)
    problem = make_problem(FiniteMDP(**arrays))
    assert not problem.sample(10).truncated.any()
    assert problem.inspect()["on_policy"]


@pytest.mark.parametrize("limit", [10**12, 2**63 - 1, 1e25])
def test_a_vast_limit_gives_the_stationary_distribution(limit):
    problem = make_problem(FiniteMDP(**chain_arrays([[0.9, 0.1], [0.3, 0.7]], time_limit=limit)))
    assert problem.error("msve", [11, 10]) == pytest.approx(0.75)
    np.testing.assert_allclose(problem.fixed_point(1), [10, 10])
    assert not problem.sample(10).truncated.any()


def test_a_limit_brings_runs_back_from_a_state_that_absorbs():
    problem = make_problem(FiniteMDP(**chain_arrays([[0, 1], [0, 1]], rewards=[1, 0], time_limit=4)))
    assert problem.error("msve", [0, 0]) == pytest.approx(1 / 4)


def test_each_limit_is_another_problem():
    limits = None, 2, 2.0, 3
    digests = [make_problem(FiniteMDP(**random_arrays(0, time_limit=each))).digest for each in limits]
    assert len(set(digests)) == 3 and digests[1] == digests[2]


@pytest.mark.parametrize("limit", [0, -1, 2.5, np.inf, [1, 2], "3"])
def test_a_limit_must_be_a_count_of_steps(limit):
    with pytest.raises(InputError, match="time_limit"):
        FiniteMDP(**random_arrays(0, time_limit=limit))
