import numpy as np
import pytest
from scipy import sparse

from gtdsweep import InputError, Transitions, fit
from gtdsweep.learners import Learner, Scalar, Update, Vector
from gtdsweep.learners.prepared import prepare


def inner_td(s):
    """TD(0) in a Vector. θ takes the same steps, so it is TD's only if the Vector starts where θ does."""
    direction = s.td_error(s.u) * s.phi
    return Update(direction, u=s.along(direction))


def follower(initial):
    return Learner("follower", inner_td, variables=[Vector("u", initial=initial)])


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("engine", ["numpy", "numba"])
def test_a_vector_can_start_where_theta_does(engine, layout):
    random = np.random.default_rng(0)
    path, rewards, theta0 = random.integers(40, size=61), random.normal(size=60), random.normal(size=40)
    expected = theta0.copy()
    for state, reward, successor in zip(path, rewards, path[1:], strict=False):
        expected[state] += 0.3 * (reward + 0.9 * expected[successor] - expected[state])
    data = Transitions(layout(np.eye(40)[path[:-1]]), rewards, layout(np.eye(40)[path[1:]]), 0.9)
    assert fit(follower("theta0"), data, alpha=0.3, theta0=theta0, engine=engine) == pytest.approx(expected)


def test_where_it_starts_is_part_of_a_rules_identity():
    assert (
        prepare(follower(0)).identity
        == prepare(follower(0.0)).identity
        != prepare(follower("theta0")).identity
    )


@pytest.mark.parametrize(
    "variable",
    [Scalar("u", "theta0"), Vector("u", "theta"), Vector("u", [1, 2]), Vector("u", "theta0", True)],
)
def test_any_other_start_is_refused(variable):
    with pytest.raises(InputError, match="initial"):
        Learner("follower", inner_td, variables=[variable])
