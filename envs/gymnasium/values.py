"""Monte Carlo values of the target, at states that the behaviour visits.

They are slow to find, and so are cached. One file lists the sources that the rollouts read, and the values'
own name covers what those sources held.
"""

import io
import json
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.core.files.cache import keep, recall
from gtdsweep.core.progress import Bar
from gtdsweep.core.user_code.reads import UNKNOWN, UNSTEADY, Reads, kind_of, merge, portable, read_now
from gtdsweep.envs.definition import digest_of
from gtdsweep.envs.gymnasium.completion import completed
from gtdsweep.envs.gymnasium.copying import StartOver
from gtdsweep.envs.gymnasium.hidden_noise import find_hidden_noise
from gtdsweep.envs.gymnasium.returns import Returns, Tested, certain_visits, visits
from gtdsweep.envs.gymnasium.simulator import Simulator
from gtdsweep.envs.sampling.randomness import Purpose, draws_mark, generator
from gtdsweep.envs.unseeded import repeatable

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
    states = "held-out test states" if draw else "test states"
    with Bar(f"Values of {simulator.env.name} at {states}", count, count) as bar:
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


def monte_carlo_values(
    simulator: Simulator, gamma: float, test_states: int, rollouts: int, draw: int = 0
) -> Values:
    settings = gamma, test_states, rollouts, draw

    def estimate() -> list[np.ndarray]:
        with simulator.running():
            return list(estimate_values(simulator, *settings))

    reads, contents = _recalled(name := _name(simulator, *settings), simulator.home)
    if contents is None:
        np.savez(file := io.BytesIO(), *repeatable(simulator.env.name, estimate, _are_same))
        _keep(name, simulator.home, simulator.env.reads, contents := file.getvalue())
    else:
        merge(simulator.env.reads, reads)
    return Values(*np.load(io.BytesIO(contents)).values())


def are_cached(simulator: Simulator, gamma: float, test_states: int, rollouts: int, draw: int = 0) -> bool:
    return _recalled(_name(simulator, gamma, test_states, rollouts, draw), simulator.home)[1] is not None


def _name(simulator: Simulator, *settings: object) -> str:
    return digest_of(simulator.digest, draws_mark(), Values._fields, *settings)


def _recalled(name: str, home: str) -> tuple[Reads, bytes | None]:
    read_from, sources = json.loads(recall(f"sources-{name}") or '["", []]')
    reads = read_now(sources if read_from == home else portable(sources))
    return reads, recall(_values_name(name, reads))


def _keep(name: str, home: str, reads: Reads, contents: bytes) -> None:
    if UNSTEADY not in reads.values() and UNKNOWN not in map(kind_of, reads):
        keep(_values_name(name, reads), contents)
        keep(f"sources-{name}", json.dumps([home, list(reads)]).encode())


def _values_name(name: str, reads: Reads) -> str:
    return f"values-{digest_of(name, sorted(reads.items()))}"


def _are_same(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    return all(np.array_equal(*pair, equal_nan=True) for pair in zip(first, second, strict=True))
