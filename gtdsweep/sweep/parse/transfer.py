"""`transfer`: the problems on which each tuned problem's winners run unchanged."""

from collections.abc import Collection
from dataclasses import replace

from gtdsweep.sweep.limits import MAX_TRANSFERS
from gtdsweep.sweep.parse.node import Node
from gtdsweep.sweep.parse.noise import read_noise
from gtdsweep.sweep.parse.problems import Carried, ProblemReader
from gtdsweep.sweep.request import ProblemRequest


def read_targets(
    node: Node, tuned: list[ProblemRequest], learner_count: int, reader: ProblemReader, tune: Collection[str]
) -> dict[ProblemRequest, list[ProblemRequest]]:
    """Return the targets of each tuned problem."""
    if not (fields := node.fields("transfer", ("noise", "envs"))):
        return {problem: [] for problem in tuned}
    noise = read_noise(fields.get("noise", Node(None, node.place)))
    carried = {problem: _carried(problem, tune) for problem in tuned}
    envs = reader.read_for(fields["envs"], dict.fromkeys(carried.values())) if "envs" in fields else {}
    targets = {each: envs.get(carried[each]) or [replace(each, place=node.place)] for each in tuned}
    count = sum(map(len, targets.values())) * learner_count * noise.size
    node.check_limit(count, MAX_TRANSFERS, "transfers", "List fewer targets, or split the sweep.")
    return {
        problem: [replace(target, noise=each) for target in own for each in noise.over(problem.noise)]
        for problem, own in targets.items()
    }


def _carried(problem: ProblemRequest, tune: Collection[str]) -> Carried:
    options = dict(problem.options)
    return tuple((name, options.get(name)) for name in tune if name in problem.environment.options)
