"""Where a Markov chain spends its time, in the long run or under a time limit."""

from dataclasses import dataclass

import numpy as np

_EPS = np.finfo(float).eps
_SPARSE_SHARE = 0.03  # of a matrix's entries, below which sparse products are quicker


def distances(edges: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Return the fewest steps along `edges` from any of `sources` to each state, or −1 where none lead."""
    distance = np.full(len(edges), -1)
    frontier, steps = sources, 0
    while frontier.any():
        distance[frontier] = steps
        frontier, steps = edges[frontier].any(axis=0) & (distance < 0), steps + 1
    return distance


def closed_class(edges: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Return a set of states beyond `sources` that all lead to one another and nowhere else."""
    state = sources.argmax()
    while True:
        here = np.arange(len(edges)) == state
        ahead = distances(edges, here)
        no_return = np.where(distances(edges.T, here) < 0, ahead, -1)
        if no_return.max() < 0:
            return ahead >= 0
        state = no_return.argmax()


def stationary(moves: np.ndarray) -> np.ndarray:
    """Return the stationary distribution of an irreducible chain, periodic or not.

    This is the elimination of Grassmann, Taksar and Heyman. It never subtracts, so rare states and
    nearly separate parts keep their digits, which a linear solver loses.
    """
    size = len(moves)
    flows = moves.copy()
    for k in range(size - 1, 0, -1):
        flows[k, :k] += flows[k, k + 1 :] @ flows[k + 1 :, :k]
        flows[:k, k] += flows[:k, k + 1 :] @ flows[k + 1 :, k]
        flows[k, k] = max(flows[k, :k].sum(), 1e-300)  # an exit that has underflowed is still an exit
        flows[k, :k] /= flows[k, k]
    visits = np.ones(size)
    for k in range(1, size):
        visits[k] = visits[:k] @ flows[:k, k] / flows[k, k]
        visits[: k + 1] /= visits[: k + 1].sum()
    return visits


@dataclass(frozen=True, eq=False)
class TimeLimit:
    """Episodes begin at `start`, follow the behaviour's `moves` among live states, and are cut at `limit`."""

    start: np.ndarray
    moves: np.ndarray
    limit: int

    def visits(self, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Return Σ startᵀPᵗ over t < steps, and startᵀPᵗ at t = steps."""
        total, now = np.zeros_like(self.start), self.start
        if steps <= len(self.start):
            for _ in range(steps):
                total, now = total + now, now @ self.moves
            return total, now
        block, power = self.start, self.moves  # the sum and the matrix for 1, 2, 4, ... steps
        while steps:
            if steps % 2:
                total, now = block + total @ power, now @ power
            steps, block, power = steps // 2, block + block @ power, power @ power
            power /= np.maximum(power.sum(axis=1, keepdims=True), 1)  # or rounding would compound
        return total, now

    def traced(self, states: np.ndarray, decays: np.ndarray) -> np.ndarray:
        """Return Σₖ diag(wₖ)·decaysᵏ among `states`, which is (I − decays)⁻¹ with no limit.

        wₖ is the share of a state's visits that leave time for k more steps.
        """
        from scipy.sparse import csr_array

        backwards = csr_array(decays.T) if np.mean(decays > 0) < _SPARSE_SHARE else decays.T
        terms, left = 0, np.ones(len(states))
        while terms < self.limit and left.sum() > _EPS:
            terms, left = terms + 1, backwards @ left
        visits, now = self.visits(self.limit - terms)
        transposed = np.zeros_like(decays)
        for _ in range(terms):  # Horner's rule, from the highest power down
            visits, now = visits + now, now @ self.moves
            transposed = backwards @ transposed
            transposed[np.diag_indices_from(transposed)] += visits[states]
        return (transposed / np.where(visits > 0, visits, 1)[states]).T
