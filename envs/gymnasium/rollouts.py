"""Monte Carlo values of the target, at states that the behaviour visits."""

from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.progress import Bar
from gtdsweep.envs.gymnasium.completion import completed
from gtdsweep.envs.gymnasium.copying import StartOver
from gtdsweep.envs.gymnasium.hidden_noise import find_hidden_noise
from gtdsweep.envs.gymnasium.returns import Returns
from gtdsweep.envs.gymnasium.simulator import Simulator
from gtdsweep.envs.gymnasium.visits import Tested, certain_visits, visits
from gtdsweep.envs.sampling.randomness import Purpose, generator

FEWEST_ROLLOUTS = 2  # one would show no variance
_MOST_ALONE = {True: 0.5, False: 0.1}  # the share of observations that may be seen once, if discrete or not


class Values(NamedTuple):
    observations: np.ndarray
    means: np.ndarray
    variances: np.ndarray  # of each mean
    completed: np.ndarray  # the discounted share of each mean that rests on the reference estimate
    bounds: np.ndarray  # of the units that intervals resample


def estimate_values(simulator: Simulator, gamma: float, test_states: int, rollouts: int, draw: int) -> Values:
    """Each `draw` has test states and rollouts of its own. They are in the order of their visits."""
    if not draw:  # it does not depend on the draw, and a problem always has the first
        check_noise_is_fresh(simulator, test_states)
    tested = _tested(simulator, gamma, test_states, max(FEWEST_ROLLOUTS, rollouts), draw)
    observations = np.array([each.seen for each in tested]).reshape(test_states, *simulator.space.shape)
    values = Values(observations, *completed(simulator, gamma, tested, draw))
    if not all(np.isfinite(each).all() for each in values):
        raise InputError("It gave an observation or a reward that is not finite.")
    return values


def _tested(simulator: Simulator, gamma: float, count: int, rollouts: int, draw: int) -> list[Tested]:
    with Bar(f"Values of {simulator.env.name} at {'held-out ' * bool(draw)}test states", count, count) as bar:
        certain = list(bar.track(certain_visits(simulator, gamma, count, draw)))
        if len(certain) == count:
            return certain
        returns = Returns(simulator, gamma)
        while True:
            bar.go_back(len(certain))
            with suppress(StartOver):
                random, others = generator(draw, Purpose.ROLLOUTS, 1), []
                for run in bar.track(islice(visits(simulator, count, draw), len(certain), None)):
                    seeds = random.integers(2**62, size=rollouts).tolist()
                    others.append(Tested(run.seen, len(run.actions), returns.at(run, seeds)))
                returns.check()
                return certain + others


def check_noise_is_fresh(simulator: Simulator, test_states: int) -> None:
    """Noise that all of a state's rollouts share can be taken out only where observations repeat."""
    if not (cause := find_hidden_noise(simulator)):
        return
    seen = np.array([run.seen.ravel() for run in visits(simulator, test_states, 0)])
    alone = np.count_nonzero(np.unique(seen, axis=0, return_counts=True)[1] == 1)
    if alone > _MOST_ALONE[simulator.space.is_discrete] * test_states:
        raise InputError(
            f"{cause}. Every rollout from a state would meet the same noise, which would pass for part of "
            "the state's value. Draw the noise from `self.np_random`, in the step that uses it."
        )
