"""Agreement, within four combined standard errors, with figures measured on other people's programs."""

from dataclasses import replace

import numpy as np
import pytest

from gtdsweep import make_problem
from gtdsweep.envs.builtin.baird import baird
from gtdsweep.learners import LEARNERS
from gtdsweep.learners.configuration import single_cell
from gtdsweep.learners.prepared import prepare


def curve(problem, name, alpha, data, checkpoints, metric):
    columns = single_cell(LEARNERS[name], {"alpha": alpha})
    batch = prepare(LEARNERS[name]).start(columns, problem.theta0)
    batch.feed(data)
    spans = zip([0, *checkpoints], checkpoints, strict=False)
    return problem.error(metric, [batch.advance(*span)[0].copy() for span in spans])


def assert_agrees(scores, mean, stderr):
    own_stderr = np.std(scores, ddof=1) / np.sqrt(len(scores))
    assert own_stderr < 2 * stderr
    assert abs(np.mean(scores) - mean) < 4 * np.hypot(stderr, own_stderr)


# From rlai-lab/Regularized-GradientTD (Ghiassian et al. 2020): mean RMSPBE after steps 1, 101, 201, …
@pytest.mark.parametrize(
    ("name", "alpha", "mean", "stderr"),
    [
        ("td", 2**-5, 0.0635762, 0.000305487),
        ("gtd2", 2**-5, 0.0981087, 0.000315066),
        ("tdc", 2**-4, 0.0779783, 0.00028489),
        ("tdrc", 2**-5, 0.0663541, 0.000301246),
        ("htd", 2**-5, 0.0663564, 0.000304241),
    ],
)
def test_the_tabular_walk(name, alpha, mean, stderr):
    walk = make_problem("random-walk", gamma=1, left_reward=-1, target_right=0.6)
    curves = [
        curve(walk, name, alpha, walk.sample(3000, seed), range(1, 3000, 100), "rmspbe")
        for seed in range(200)
    ]
    assert_agrees(np.mean(curves, axis=1), mean, stderr)


@pytest.mark.parametrize(
    ("name", "alpha", "mean", "stderr"),
    [("tdc", 2**-8, 0.165145, 0.00262086), ("tdrc", 2**-6, 0.0943197, 0.00277825)],
)
def test_baird_from_the_centre(name, alpha, mean, stderr):
    star = make_problem(replace(baird(0.99), start=np.arange(7) == 6))
    samples = (star.sample(20_000, seed) for seed in range(50))
    curves = [curve(star, name, alpha, data, range(1, 20_000, 100), "rmspbe") for data in samples]
    assert_agrees(np.mean(curves, axis=1), mean, stderr)


# From sinaghiassian/OffpolicyAlgorithms (Ghiassian and Sutton 2021): mean RMSVE, a seed to each feature draw.
@pytest.mark.parametrize(
    ("name", "alpha", "mean", "stderr"), [("td", 2**-5, 0.326, 0.020), ("etd", 2**-8, 0.125, 0.006)]
)
def test_collision(name, alpha, mean, stderr):
    scores = []
    for draw in range(50):
        track = make_problem("collision", instance=draw)
        midpoints = range(25, 20_000, 50)  # stand for the mean over every step
        scores.append(curve(track, name, alpha, track.sample(20_000, draw), midpoints, "rmsve").mean())
    assert_agrees(scores, mean, stderr)
