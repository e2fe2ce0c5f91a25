"""The results that formats 1 and 2 may hold wrongly. Tables say so until a submit has run them again."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from gtdsweep.core.scores import AREA, is_every_step

Json = dict[str, Any]


class Fault(NamedTuple):
    affects: Callable[[Json, Json, Json], bool]  # given a sweep, a group, and a problem that it runs on
    remark: str  # for the group's rows, so it is short
    cause: str


def _selects_by_area(sweep: Json, group: Json, problem: Json) -> bool:
    is_whole = is_every_step(problem["checkpoints"]) and problem["checkpoints"][-1] == problem["steps"]
    return sweep["select"][1] == AREA and not is_whole


def _is_simulated(sweep: Json, group: Json, problem: Json) -> bool:
    return bool(problem.get("simulator"))


def _is_log(sweep: Json, group: Json, problem: Json) -> bool:
    """No other problem had data of its own for held-out seeds."""
    return bool(problem.get("held_out")) and not problem.get("simulator")


def _is_gymnasium_table(sweep: Json, group: Json, problem: Json) -> bool:
    return {"id", "test_states", "rollouts"} <= problem["options"].keys() and not problem.get("simulator")


def _may_be_gymnasium_table(sweep: Json, group: Json, problem: Json) -> bool:
    """A finished `Problem` leaves no options. One that a file holds is told by a table's sparse features."""
    if problem["options"] or problem.get("simulator") or problem.get("held_out"):
        return False
    return problem["env"] == "problem" or (":" in problem["env"] and bool(problem.get("active")))


def _has_collisions_xi(sweep: Json, group: Json, problem: Json) -> bool:
    """ξ₀ matters once ζ is above 0, and ξ_max above 0.5. Boyan's chain and Baird's star clip both."""
    if not (group["learner"]["built_in"] and group["learner"]["name"] == "abtd"):
        return False
    env = problem["env"] if problem["built_in"] else None
    axes = {name: set(values) for each in group["configurations"]["factors"] for name, values in each.items()}
    return env not in ("collision", "boyan", "baird") and (
        (max(axes["zeta"]) > 0 and axes["xi_zero"] == {1} and env != "four-rooms")
        or (max(axes["zeta"]) > 0.5 and axes["xi_max"] == {2})
    )


FAULTS = {
    AREA: Fault(
        _selects_by_area,
        "area is only from the checkpoints",
        "`area` was taken from the checkpoints alone, so it may be far from the mean over every step",
    ),
    "simulator": Fault(
        _is_simulated,
        "the simulator's scores are biased",
        "a simulator's scores held the Monte Carlo variance, and rollouts could run past an episode's end",
    ),
    "log": Fault(
        _is_log,
        "the log's scores and intervals are unsound",
        "a log's scores left out cut returns and multiplied ratios, and its intervals covered only seeds",
    ),
    "table": Fault(
        _is_gymnasium_table,
        "the table may not be the environment",
        "a Gymnasium table was used without its time limit, or a check that the environment follows it",
    ),
    "object": Fault(
        _may_be_gymnasium_table,
        "wrong if the problem is a Gymnasium table",
        "a problem was given as an object, and if it is a Gymnasium table, its time limit was ignored",
    ),
    "abtd": Fault(
        _has_collisions_xi,
        "abtd has Collision's ξ",
        "abtd ran with Collision's ξ₀ = 1 and ξ_max = 2, which need not be this problem's own",
    ),
}


def faults_of(sweep: Json) -> list[list[str]]:
    """Name the faults in each group's results, on its own problem or on any that it transfers to."""
    problems = [[group["problem"]] for group in sweep["groups"]]
    for transfer in sweep["transfers"]:
        problems[transfer["group"]].append(transfer["problem"])
    return [
        [name for name, fault in FAULTS.items() if any(fault.affects(sweep, group, each) for each in own)]
        for group, own in zip(sweep["groups"], problems, strict=True)
    ]


def remark_on(faults: Iterable[str]) -> str:
    remarks = [FAULTS[name].remark for name in dict.fromkeys(faults)]
    return "; ".join([*remarks, "submit again"]) if remarks else ""
