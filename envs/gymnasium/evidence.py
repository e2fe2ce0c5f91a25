"""How strongly some outcomes speak against the chances that were stated for them.

The measure is a likelihood ratio, of a mixture of other chances to the stated ones. Where those are right
it is a martingale of mean 1, so it passes k with probability at most 1/k (Ville's inequality). That holds
for any counts, however small, and however each draw was chosen from the draws before it.
"""

from collections.abc import Iterable

import numpy as np

_CONCENTRATIONS = (1, 10, 100, 1e3, 1e4)  # of Dirichlet priors, from far off the stated chances to near them
_WRONG_SHARES = np.array([[0.999], [0.03], [0.001]])  # how many of the groups may be off


def log_evidence(outcomes: np.ndarray, chances: np.ndarray, groupings: Iterable[np.ndarray]) -> float:
    """Draw i gave outcome number `outcomes[i]`, whose stated chance was `chances[i]`.

    A grouping has a label for each draw, known before it was made. Draws that share a label must share their
    stated chances, and the alternative is that they share some others.
    """
    from scipy.special import gammaln, logsumexp

    ratios = []
    for labels in groupings:
        _, groups, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        cells = groups * (outcomes.max() + 1) + outcomes
        _, firsts, counts = np.unique(cells, return_index=True, return_counts=True)
        stated = chances[firsts]
        for weight in _CONCENTRATIONS:
            terms = gammaln(weight * stated + counts) - gammaln(weight * stated) - counts * np.log(stated)
            by_group = np.bincount(groups[firsts], terms) + gammaln(weight) - gammaln(weight + sizes)
            mixed = np.logaddexp(np.log1p(-_WRONG_SHARES), np.log(_WRONG_SHARES) + by_group)
            ratios.extend(mixed.sum(axis=1))
    return float(logsumexp(ratios) - np.log(len(ratios)))
