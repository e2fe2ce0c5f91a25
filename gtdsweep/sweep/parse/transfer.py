"""`transfer`: the problems on which each tuned problem's winners run unchanged."""

from collections.abc import Collection
from dataclasses import replace

from gtdsweep.core.exceptions import blame_place
from gtdsweep.core.spelling import canonical_name
from gtdsweep.sweep.limits import MAX_TRANSFERS
from gtdsweep.sweep.parse.node import Node
from gtdsweep.sweep.parse.noise import read_noise
from gtdsweep.sweep.parse.problems import ProblemReader
from gtdsweep.sweep.request import ProblemRequest


def read_targets(
    node: Node, tuned: list[ProblemRequest], learner_count: int, reader: ProblemReader, tune: Collection[str]
) -> dict[ProblemRequest, list[ProblemRequest]]:
    """Return the targets of each tuned problem."""
    if not (fields := node.fields("transfer", ("noise", "envs"))):
        return {problem: [] for problem in tuned}
    noise = read_noise(fields.get("noise", Node(None, node.place)))
    envs = reader.read(fields["envs"]) if "envs" in fields else []
    for entry in fields["envs"].items("envs") if envs else ():
        for name in entry.entry("An entry of envs", "")[1].keys() & map(canonical_name, tune):
            raise entry.error(f"{name} is tuned, so a transfer takes the winner's. Remove it here.")
    count = len(tuned) * learner_count * max(len(envs), 1) * noise.size
    node.check_limit(count, MAX_TRANSFERS, "transfers", "List fewer targets, or split the sweep.")
    return {
        problem: [
            replace(_with_tuned(target, problem, tune), noise=each)
            for target in envs or [replace(problem, place=node.place)]
            for each in noise.over(problem.noise)
        ]
        for problem in tuned
    }


def _with_tuned(target: ProblemRequest, problem: ProblemRequest, tune: Collection[str]) -> ProblemRequest:
    """Tuned options are part of a winner, so they go with it to any environment that has them."""
    environment, options = target.environment, target.environment.defaults | dict(target.options)
    for name in tune:
        if name in problem.environment.options and name in environment.representation:
            with blame_place(f"{target.place}: The winners take their {name} to {target.env}"):
                options[name] = environment.options[name].checked(name, dict(problem.options).get(name))
    return replace(target, options=tuple(environment.settle(options).items()))
