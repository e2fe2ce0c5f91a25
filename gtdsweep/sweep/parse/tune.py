"""`select.tune`: the problem options that are tuned as a learner's parameters are."""

import math
from collections.abc import Sequence

from gtdsweep.core.exceptions import suggest
from gtdsweep.core.spelling import canonical_name, listed
from gtdsweep.core.values import Kind
from gtdsweep.sweep.parse.node import Node
from gtdsweep.sweep.request import ProblemRequest


def read_tune(node: Node | None, problems: Sequence[ProblemRequest]) -> dict[str, tuple[float, float]]:
    """Return the options in the order of the tables, each with the ends of its range."""
    if node is None or node.value == []:
        return {}
    named = [_checked(item, problems) for item in node.items("`tune`")]
    names = {*named, *(other for name in named for other in _dependents(name, problems))}
    kinds = (item for problem in problems for item in problem.environment.options.items())
    tune = {name: _ends(kind) for name, kind in kinds if name in names}
    for problem in problems:
        for name in (name for name in tune if name in problem.environment.options):
            if name not in problem.environment.representation:
                offered = listed(problem.environment.representation)
                others = f", which can name {offered} there" if offered else ""
                raise node.error(
                    f"{name} cannot be tuned on {problem.env}. It changes what is predicted or how that is "
                    f"scored, so the easiest problem would win. Remove it from `tune`{others}."
                )
            if name in problem.per_seed:
                raise node.error(f"{name} follows the seed, so it cannot be tuned. List its values.")
    return tune


def _checked(node: Node, problems: Sequence[ProblemRequest]) -> str:
    options = {canonical_name(name): name for each in problems for name in each.environment.options}
    if (key := canonical_name(node.text("`tune`", "an option of a problem"))) in options:
        return options[key]
    offered = dict.fromkeys(name for each in problems for name in each.environment.representation)
    raise node.error(
        f"`tune` names options that choose a problem's features, and {key!r} is not one. "
        f"{suggest(key, offered)} A learner's parameters are always tuned."
    )


def _dependents(name: str, problems: Sequence[ProblemRequest]) -> list[str]:
    """Return the options that have no effect with some values of this one, as `order` has none with tiles."""
    used: dict[object, dict[object, set[str]]] = {}
    for problem in problems:
        if (value := (options := dict(problem.options)).get(name)) is not None:
            own = (each for each in problem.environment.representation if options.get(each) is not None)
            used.setdefault(problem.environment, {}).setdefault(value, set()).update(own)
    by_value = (each.values() for each in used.values())
    return [other for sets in by_value for other in set.union(*sets) - set.intersection(*sets)]


def _ends(kind: Kind) -> tuple[float, float]:
    kind = getattr(kind, "kind", kind)  # of its values, if it may be null
    return getattr(kind, "low", -math.inf), getattr(kind, "high", math.inf)
