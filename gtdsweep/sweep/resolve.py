"""From a request to a `Sweep`, with the learners and problems that run it."""

from dataclasses import replace

from gtdsweep.core.exceptions import blame_place
from gtdsweep.core.user_code.inspection.outdated import bring_up_to_date
from gtdsweep.envs.features.ranges import ENDS, Bound
from gtdsweep.learners.catalogue import is_built_in
from gtdsweep.learners.identity import identify
from gtdsweep.learners.reach import LearnerReach
from gtdsweep.sweep.building import build_problems
from gtdsweep.sweep.model import Group, LearnerSpec, Sweep, Transfer
from gtdsweep.sweep.pool_checks import check_pools, check_scalable, check_tuned
from gtdsweep.sweep.pools import pooled_columns, pools_of
from gtdsweep.sweep.registry import Registry
from gtdsweep.sweep.request import LearnerRequest, ProblemRequest, SweepRequest


def resolve(request: SweepRequest, solve: bool = True, cores: int = 1) -> tuple[Sweep, Registry]:
    """Without `solve`, the sweep has its keys and sizes, which are all that an estimate needs.

    A learner is refused if this machine lacks the memory to run it on so many `cores` at once.
    """
    registry = Registry(request.metrics)
    learners = [(entry, _learner_spec(entry, registry)) for entry in request.learners]
    specs = build_problems(request, registry if solve else None, cores)

    def distinct(problems: list[ProblemRequest]) -> list[ProblemRequest]:
        """A problem whose own θ₀ is zero is the same with `theta0: zeros` as without."""
        firsts: dict[ProblemRequest, ProblemRequest] = {}
        for problem in problems:
            firsts.setdefault(replace(problem, theta0=specs[problem].theta0), problem)
        return list(firsts.values())

    groups, transfers = list[Group](), list[Transfer]()
    for problem in distinct(list(request.problems)):
        targets = [specs[target] for target in distinct(request.problems[problem])]
        for entry, learner in learners:
            transfers += [Transfer(group=len(groups), problem=target) for target in targets]
            own = entry.configurations.on(specs[problem].constants)
            parts = {"learner": learner, "label": entry.label, "configurations": own}
            groups.append(Group.model_validate({"problem": specs[problem], **parts}))
    with blame_place(request.select_place):
        sweep = Sweep(
            name=request.name,
            groups=tuple(groups),
            transfers=tuple(transfers),
            seeds=request.seeds,
            holdout_count=request.holdout_count,
            metrics=request.metrics,
            select=request.select,
            across=pooled_columns(
                request.across, [specs[problem] for problem in request.problems], request.tune
            ),
            tune=request.tune,
            ranges=tuple(end for end in ENDS if any(_sets_range(each, end) for each in specs)),
            is_scaled=request.is_scaled,
            halving=request.halving,
            widen=request.widen,
            text=request.text,
            submission=request.submission,
        )
        if sweep.is_scaled:
            check_scalable(list(specs.values()))
        if sweep.across or sweep.tune:
            check_pools(pools_of(sweep), sweep.select.metric)
        if sweep.tune:
            check_tuned(sweep)
    return sweep, registry


def _sets_range(problem: ProblemRequest, end: str) -> bool:
    """An argument of a user's function may have the same name."""
    return end in dict(problem.options) and isinstance(problem.environment.options[end], Bound)


def _learner_spec(entry: LearnerRequest, registry: Registry) -> LearnerSpec:
    if not is_built_in(learner := entry.learner):
        bring_up_to_date(learner, LearnerReach(learner))
    spec = LearnerSpec(
        name=learner.name,
        built_in=is_built_in(learner),
        source=entry.source,
        identity=identify(learner),
        parameters=entry.parameters,
    )
    # A copy has no compiled loops, which hold what the rule read during an earlier submit.
    registry.add_learner(spec, learner if spec.built_in else replace(learner))
    return spec
