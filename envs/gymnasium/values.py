"""A simulator's Monte Carlo values, which are slow to find and so are cached.

One file lists the sources that the rollouts read. The values' own name covers what those sources held.
"""

import io
import json

import numpy as np

from gtdsweep.core.files.cache import keep, recall
from gtdsweep.core.user_code.reads import UNKNOWN, UNSTEADY, Reads, kind_of, merge, portable, read_now
from gtdsweep.envs.definition import digest_of
from gtdsweep.envs.gymnasium.rollouts import Values, estimate_values
from gtdsweep.envs.gymnasium.simulator import Simulator
from gtdsweep.envs.sampling.known_draws import draws_mark
from gtdsweep.envs.unseeded import repeatable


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
