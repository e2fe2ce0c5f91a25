"""Building the problems that a sweep asks for, each of them once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np
from threadpoolctl import threadpool_limits

from gtdsweep.core.constants import Constants
from gtdsweep.core.exceptions import InputError, blame_place
from gtdsweep.core.metric import needed_errors
from gtdsweep.core.transitions import lacking_probabilities
from gtdsweep.core.user_code.references import GivenCode
from gtdsweep.envs.definition import Definition
from gtdsweep.envs.estimated.reads import reads_of
from gtdsweep.envs.problem import check_metric
from gtdsweep.learners.prepared import check_memory
from gtdsweep.sweep.identity import make_key, options_in_key, problem_identity
from gtdsweep.sweep.limits import MAX_RUN_VALUES
from gtdsweep.sweep.model import (
    Instance,
    ProblemSpec,
    ReferenceScores,
    SimulatorSpec,
    SweepSettings,
)
from gtdsweep.sweep.registry import Registry
from gtdsweep.sweep.request import ProblemRequest, SweepRequest

Specs = dict[ProblemRequest, ProblemSpec]


def build_problems(request: SweepRequest, registry: Registry | None, cores: int) -> Specs:
    """Describe every problem, and solve it into `registry` if there is one."""
    instances = {problem: request.instances(problem) for problem in request.all_problems}
    singles = (one for problem, by_seed in instances.items() for one in by_seed.values() or [problem])
    with threadpool_limits(1):  # BLAS rounds differently for each number of threads
        specs = _single_specs(singles, request, registry, cores)
    for problem, by_seed in instances.items():
        if own := {seed: specs[one] for seed, one in by_seed.items()}:
            with blame_place(problem.place):
                specs[problem] = _joined(problem, own, request)
    return _told_apart({problem: specs[problem] for problem in instances})


def _single_specs(
    problems: Iterable[ProblemRequest], request: SweepRequest, registry: Registry | None, cores: int
) -> Specs:
    """Problems that differ only in noise, θ₀ or length share a definition, and one is held at a time."""
    sharing: dict[object, list[ProblemRequest]] = defaultdict(list)
    for problem in dict.fromkeys(problems):
        sharing[problem.environment, problem.options].append(problem)
    specs, widths = {}, set()
    for first, *others in sharing.values():
        with blame_place(first.place):
            definition = first.environment.define(dict(first.options))
            _check_needs(first.env, definition, request)
            definition.footprint(needed_errors(request.settings.metrics)).check_sweep(cores)
            shared = {
                "constants": _own_constants(first.env, definition, request),
                "prediction": definition.prediction if request.settings.tune else "",
            }
        for problem in (first, *others):
            with blame_place(problem.place):
                spec = _described(problem, definition).model_copy(update=shared)
                _check_run_size(spec, request.settings)
                if spec.width not in widths:
                    _check_memory(spec.width, request, cores)
                    widths.add(spec.width)
                specs[problem] = _solved(spec, definition, registry) if registry else spec
    return specs


def _described(problem: ProblemRequest, definition: Definition) -> ProblemSpec:
    environment, options = problem.environment, dict(problem.options)
    weights = definition.first_weights(problem.noise, problem.theta0)
    is_stored_whole = not any(isinstance(value, GivenCode) for value in options.values())
    simulator = definition.simulator
    return ProblemSpec(
        env=problem.env,
        built_in=definition.digest is None,
        source=environment.source if is_stored_whole else None,
        identity=problem_identity(environment, definition),
        options={name: str(value) if isinstance(value, str) else value for name, value in options.items()},
        options_in_key=options_in_key(environment, definition.digest is None, options),
        theta0=problem.theta0 if np.any(weights) else "zeros",
        noise=problem.noise,
        steps=problem.steps,
        checkpoints=problem.checkpoints,
        width=len(weights),
        real_width=definition.n_real_features,
        active=None if definition.active is None else definition.active + problem.noise.features,
        zero_scores={},
        simulator=SimulatorSpec.model_validate(simulator, from_attributes=True) if simulator else None,
    )


def _solved(spec: ProblemSpec, definition: Definition, registry: Registry) -> ProblemSpec:
    problem = registry.add_problem(spec, definition)
    thetas = {"zero_scores": np.zeros(spec.width), "start_scores": problem.theta0}
    both = problem, problem.held_out
    tuning, held_out = ({name: each.scores(theta) for name, theta in thetas.items()} for each in both)
    others = {
        "held_out": ReferenceScores(**held_out) if problem.evaluator.held_out else None,
        "reads": tuple(sorted(reads_of(problem).items())),
        "units": min((each.units for part in both for each in part.resampled.values()), default=0),
        "resampled_values": sum(each.values for each in problem.held_out.resampled.values()),
    }
    return spec.model_copy(update=tuning | others)


def _joined(problem: ProblemRequest, by_seed: dict[int, ProblemSpec], request: SweepRequest) -> ProblemSpec:
    """Describe a problem that each seed has its own instance of."""
    first, options = by_seed[request.settings.seeds[0]], dict(problem.options)
    if any(each.width != first.width for each in by_seed.values()):
        raise InputError(
            f"{' and '.join(problem.per_seed)} cannot follow the seed, "
            f"because the number of features of {problem.env} would change with it."
        )
    tuning = [by_seed[seed] for seed in request.settings.seeds]
    identities = {seed: each.identity for seed, each in by_seed.items()}
    joined = {
        "identity": first.identity if first.built_in else make_key(identities),
        "options": options,
        "options_in_key": options_in_key(problem.environment, first.built_in, options),
        "theta0": "zeros" if all(each.theta0 == "zeros" for each in by_seed.values()) else problem.theta0,
        "zero_scores": {name: fmean(each.zero_scores[name] for each in tuning) for name in first.zero_scores},
        "start_scores": {
            name: fmean(each.start_scores[name] for each in tuning) for name in first.zero_scores
        },
        "per_seed": problem.per_seed,
        "prediction": first.prediction and make_key([each.prediction for each in by_seed.values()]),
        "constants": _common_constants(problem.env, [each.constants for each in by_seed.values()], request),
        "instances": {seed: Instance.model_validate(x, from_attributes=True) for seed, x in by_seed.items()},
    }
    return first.model_copy(update=joined)


def _check_needs(env: str, definition: Definition, request: SweepRequest) -> None:
    """Refuse metrics and learners that need what this kind of problem cannot give."""
    for metric in request.settings.metrics:
        with blame_place(env):
            check_metric(metric, definition.metrics)
    for entry in request.learners:
        if entry.learner.double_sampling and not definition.has_second_sample:
            raise InputError(
                f"{entry.learner.name} needs two independent successors of each state, and {env} gives only "
                "one. Run it on a problem that has a model, or use rg, which needs only one."
            )
        if entry.prepared.needs_probabilities and not definition.has_probabilities:
            cause = f"{env} has none, and the densities of continuous actions cannot stand in for them"
            remedy = "Run it on a finite problem, such as collision, or on a log with the columns pi and mu"
            raise lacking_probabilities(entry.learner.name, cause, remedy)


def _check_run_size(spec: ProblemSpec, settings: SweepSettings) -> None:
    seeds = len(settings.seeds) + settings.holdout_count
    values = seeds * (len(spec.checkpoints) * len(settings.metrics) + spec.width)
    if values > MAX_RUN_VALUES:
        raise InputError(
            f"A winner's curves and weights on {seeds:,} tuning and held-out seeds would be {values:,} "
            f"numbers, more than the limit of {MAX_RUN_VALUES:,}. Use fewer seeds, checkpoints or metrics."
        )


def _check_memory(width: int, request: SweepRequest, cores: int) -> None:
    for entry in request.learners:
        largest = {name: axis[-1] for name, axis in entry.configurations.axes.items()}
        runs = max(entry.configurations.size * len(request.settings.seeds), request.settings.holdout_count)
        check_memory(entry.learner, largest, width, min(cores, runs))


def _told_apart(specs: Specs) -> Specs:
    """Make the checkpoints a column if some problems differ in nothing else."""
    looks: dict[tuple[object, ...], str] = {}
    for problem, spec in specs.items():
        if looks.setdefault((*spec.columns.items(), spec.checkpoints), spec.identity) != spec.identity:
            raise InputError(
                f"{problem.place}: Two different problems would look alike in the tables, because their "
                "functions have the same name. Define each with `def`, under a name of its own."
            )
    if len({look[:-1] for look in looks}) == len(looks):
        return specs
    return {problem: spec.model_copy(update={"shows_checkpoints": True}) for problem, spec in specs.items()}


def _own_constants(env: str, definition: Definition, request: SweepRequest) -> Constants:
    """They may cost a solve, so a sweep that takes none has none."""
    if not any(entry.configurations.from_problem for entry in request.learners):
        return {}
    cause = f"on {env} they cannot be known, since its policies cannot be asked about every state"
    return _sufficient(definition.constants, request, cause, "")


def _common_constants(env: str, instances: Sequence[Constants], request: SweepRequest) -> Constants:
    """A configuration has one value on all its seeds, so their instances must agree."""
    common = {name: x for name, x in instances[0].items() if all(each.get(name) == x for each in instances)}
    cause = f"they differ between the seeds' instances of {env}"
    return _sufficient(common, request, cause, " Or list the instances, and pool them with `select.across`.")


def _sufficient(constants: Constants, request: SweepRequest, cause: str, advice: str) -> Constants:
    for entry in request.learners:
        taken, axes = entry.configurations.from_problem, entry.configurations.axes
        # An axis with several values may be widened past the point where a constant takes effect.
        needed = [name for name, (by, limit) in taken.items() if axes[by][1:] or axes[by][0] > limit]
        if not constants.keys() >= set(needed):
            raise InputError(
                f"{entry.learner.name} takes {' and '.join(taken)} from the problem, as the least and "
                f"greatest values of 1/max(π, μ), but {cause}. "
                f"Give {' and '.join(needed)} in its entry.{advice}"
            )
    return constants
