import numpy as np
import pytest
from support.sweeps import submit

from gtdsweep import fit, make_problem
from gtdsweep.envs.builtin.four_rooms import four_rooms


@pytest.mark.parametrize(("policy", "error"), [(0, 0.714709), (6, 0.760188)])
def test_the_errors_of_zero_are_those_of_the_authors_program(policy, error):
    assert make_problem("four-rooms", policy=policy).error("rmsve", np.zeros(12)) == pytest.approx(
        error, abs=5e-7
    )


def test_the_rooms_and_their_habits():
    tasks = [four_rooms(policy, high_variance=True) for policy in range(8)]
    assert [task.region.sum() for task in tasks] == [26, 26, 26, 26, 31, 31, 21, 21]
    assert tasks[0].transitions.shape == (104, 4, 104)
    habits = tasks[0].behaviour[tasks[0].behaviour.max(axis=1) > 0.25]
    np.testing.assert_allclose(habits, [[0.97, 0.01, 0.01, 0.01]] * 2 + [[0.01, 0.97, 0.01, 0.01]] * 2)
    # A hallway lies straight ahead of such a cell, so the target is certain of a move of chance 0.01.
    assert [(task.target / task.behaviour).max() for task in tasks] == pytest.approx([100] * 8)
    # The four cells are (1, 1), (1, 8), (8, 1) and (8, 8), and the third block of features tells the corner.
    corners = tasks[0].features[tasks[0].behaviour.max(axis=1) > 0.25, 8:].argmax(axis=1)
    assert corners.tolist() == [0, 2, 1, 3]


def test_all_eight_policies_see_one_trajectory():
    runs = [make_problem("four-rooms", policy=policy).sample(20_000, 1) for policy in range(8)]
    features = np.array([run.features for run in runs])
    inside = features.any(axis=2)
    assert (inside.sum(axis=0) == 2).all()  # a room has two tasks, and a hallway is the way into two
    assert (features[inside] == np.broadcast_to(features.max(axis=0), features.shape)[inside]).all()
    assert all(0 < run.rewards.sum() == run.rewards[run.terminated].sum() for run in runs)


def test_pooling_the_policies_gives_the_papers_measure(tmp_path):
    results = submit(
        tmp_path,
        envs=[{"name": "four-rooms", "policy": list(range(8))}],
        noise={},
        learners=["tdc"],
        grid={"alpha": 0.03},
        steps=2000,
        seeds=2,
        select={"metric": "rmsve", "across": ["policy"]},
    )
    problems = [make_problem("four-rooms", policy=policy) for policy in range(8)]
    errors = [
        each.error("rmsve", fit("tdc", each.sample(2000, seed), alpha=0.03))
        for each in problems
        for seed in range(2)
    ]
    assert results.best()["score"].item() == pytest.approx(np.mean(errors))
