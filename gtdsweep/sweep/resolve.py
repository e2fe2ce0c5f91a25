"""From a request to a `Sweep`, with the learners and problems that run it."""

from dataclasses import replace

from gtdsweep.core.exceptions import blame_place
from gtdsweep.core.user_code.inspection.outdated import bring_up_to_date
from gtdsweep.learners.catalogue import is_built_in
from gtdsweep.learners.reach import LearnerReach
from gtdsweep.sweep.building import build_problems
from gtdsweep.sweep.model import Group, LearnerSpec, Sweep, Transfer
from gtdsweep.sweep.pool_checks import check_selection
from gtdsweep.sweep.pools import pooled_columns
from gtdsweep.sweep.registry import Registry
from gtdsweep.sweep.request import LearnerRequest, ProblemRequest, SweepRequest


def resolve(request: SweepRequest, solve: bool = True, cores: int = 1) -> tuple[Sweep, Registry]:
    """Without `solve`, the sweep has its keys and sizes, which are all that an estimate needs.

    A learner is refused if this machine lacks the memory to run it on so many `cores` at once.
    """
    registry = Registry(request.settings.metrics)
    learners = [(entry, _learner_spec(entry, registry)) for entry in request.learners]
    specs = build_problems(request, registry if solve else None, cores)
    # A problem whose own θ₀ is zero is the same with `theta0: zeros` as without.
    distinct: dict[ProblemRequest, ProblemRequest] = {}
    for problem in request.problems:
        distinct.setdefault(replace(problem, theta0=specs[problem].theta0), problem)
    groups, transfers = list[Group](), list[Transfer]()
    for problem in distinct.values():
        targets = [specs[target] for target in request.problems[problem]]
        for entry, learner in learners:
            transfers += [Transfer(group=len(groups), problem=target) for target in targets]
            own = entry.configurations.on(specs[problem].constants)
            parts = {"learner": learner, "label": entry.label, "configurations": own}
            groups.append(Group.model_validate({"problem": specs[problem], **parts}))
    with blame_place(request.select_place):
        tuned = [specs[problem] for problem in request.problems]
        sweep = Sweep(
            **dict(request.settings),
            groups=tuple(groups),
            transfers=tuple(transfers),
            across=pooled_columns(request.across, tuned, request.settings.tune),
        )
        check_selection(sweep)
    return sweep, registry


def _learner_spec(entry: LearnerRequest, registry: Registry) -> LearnerSpec:
    if not is_built_in(learner := entry.learner):
        bring_up_to_date(learner, LearnerReach(learner))
    spec = LearnerSpec(
        name=learner.name,
        built_in=is_built_in(learner),
        source=entry.source,
        identity=entry.prepared.identity,
        parameters=entry.parameters,
    )
    registry.add_learner(spec, entry.prepared)
    return spec
