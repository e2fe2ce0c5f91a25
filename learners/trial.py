"""A few steps of a rule on made-up samples, which show its mistakes and how it can be run."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gtdsweep.core.transitions import STEP_VECTORS
from gtdsweep.learners.blame import blame_rule, describe_in_rule, quietly
from gtdsweep.learners.engines.batch import NamedArrays, sample_names
from gtdsweep.learners.engines.compiled.program import trace
from gtdsweep.learners.engines.compiled.recording import MOST_PATHS, record
from gtdsweep.learners.engines.numpy_engine import Inputs, NumpyEngine, one_at_a_time
from gtdsweep.learners.learner import Learner
from gtdsweep.learners.probe import probe_step
from gtdsweep.learners.rule import Step

_CELLS, _FEATURES, _STEPS = 2, 3, 4
# A rule may make an array as long as its step number, so that number stays small enough to allocate.
_SCALES_AND_STEPS = [(1e-6, 1e3), (1e3, 1e4), (1e8, 1e6)]
_TELLS_APART = "It gives other results on {}, as it would if it tested a value's type or caught an exception."


@dataclass(frozen=True)
class Trial:
    fields: frozenset[str]  # of a step, which the rule read on any path
    why_not_compiled: str | None
    why_not_batched: str | None = None  # on NumPy


def try_rule(learner: Learner, *, has_effects: bool = False) -> Trial:
    """Raise an `InputError` if the rule fails.

    A rule that `has_effects`, such as writing a file, is never taken down a branch before its time.
    """
    if learner.own_engine:
        return Trial(frozenset(), "It has an engine of its own.")
    read: set[str] = set()
    noting = replace(learner, rule=lambda s: learner.rule(_NotingStep(s, read)))  # type: ignore[arg-type]
    ordinary = first_steps(learner)
    examples = (
        [ordinary, *_extremes(ordinary, late=not has_effects)] if learner.has_users_code else [ordinary]
    )
    with quietly():
        for inputs in examples:
            _take_paths(noting, inputs, 1 if has_effects else MOST_PATHS)
        why_not_compiled = _why_not_compiled(learner, examples, may_branch=not has_effects)
        why_not_batched = _why_not_batched(learner, examples)
    return Trial(frozenset(read.intersection(ordinary.sample)), why_not_compiled, why_not_batched)


def first_steps(learner: Learner) -> Inputs:
    """Take a few steps, and return the inputs of the next. This raises an `InputError` if the rule fails."""
    examples = {p.name: p.example or (0.5 if p.allows(0.5) else 0.0) for p in learner.all_parameters}
    parameters = {name: x[:, None] for name, x in varied(learner, examples, _CELLS).items()}
    for parameter in learner.all_parameters:
        parameters[parameter.name][0] = parameter.example
    state = {v.name: learner.initial(v, parameters, np.zeros(_FEATURES)) for v in learner.all_variables}
    with np.errstate(all="ignore"), blame_rule(learner):
        for k in range(1, _STEPS + 1):
            state = one_at_a_time(learner, Inputs(_sample(learner, k), parameters, state).of(...))
    return Inputs(_sample(learner, _STEPS + 1), parameters, state)


def varied(learner: Learner, values: Mapping[str, float], cells: int) -> dict[str, np.ndarray]:
    """Return configurations that differ from one another. The first is `values`."""
    scales = np.linspace(1, 0.5, cells)
    return {
        p.name: np.array([x if p.allows(x) else values[p.name] for x in values[p.name] * scales])
        for p in learner.all_parameters
    }


@dataclass(frozen=True)
class _NotingStep:
    _step: Step
    _read: set[str]

    def __getattr__(self, name: str) -> Any:
        self._read.add(name)
        return getattr(self._step, name)


def _sample(learner: Learner, k: int) -> dict[str, Any]:
    sample: dict[str, Any] = {}
    for i, name in enumerate(sample_names(learner)):
        vector = np.cos((k + i) * _FEATURES + np.arange(_FEATURES))
        vector.setflags(write=False)
        sample[name] = vector if name in STEP_VECTORS else 0.6 + 0.3 * vector[0]
    fixed = {"terminated": 0, "truncated": 0, "continues": 1, "k": k, "age": (k - 1) ** 0.5}
    return sample | {name: np.float64(value) for name, value in fixed.items()}


def _extremes(inputs: Inputs, *, late: bool) -> Iterator[Inputs]:
    """Yield the inputs with tiny and huge states and, if `late`, at step numbers that only long runs see."""
    for scale, k in _SCALES_AND_STEPS:
        clock = {"k": np.float64(k), "age": np.sqrt(k - 1)} if late else {}
        state = {name: scale * values for name, values in inputs.state.items()}
        yield Inputs({**inputs.sample, **clock}, inputs.parameters, state).of(...)


def _take_paths(learner: Learner, inputs: Inputs, most: int) -> None:
    """Take the branches that these inputs would not, so that what the rule reads or changes there shows."""
    paths: list[list[bool]] = [[]]
    for branches in paths:  # the list grows as branches are met
        forced = len(branches)
        with suppress(Exception, SystemExit):  # a rule may fail on a path that no real run takes
            probe_step(learner, inputs.as_written(learner, 0), branches)
        depths = range(forced, len(branches))[: most - len(paths)]
        paths += [[*branches[:depth], not branches[depth]] for depth in depths]


def _why_not_compiled(learner: Learner, examples: list[Inputs], may_branch: bool) -> str | None:
    try:
        for traceless in (False, True):
            recording = record(learner, traceless=traceless, may_branch=may_branch)
            trace(learner, traceless=traceless)
            for inputs in map(_without_trace, examples) if traceless else examples:
                if learner.has_users_code and not _is_faithful(learner, inputs, recording.evaluate):
                    return _TELLS_APART.format("the compiler's symbols")
    except (Exception, SystemExit) as error:  # it works on NumPy, so this is the compiler's limit
        return describe_in_rule(error, learner)
    return None


def _why_not_batched(learner: Learner, examples: list[Inputs]) -> str | None:
    if not learner.has_users_code:
        return None
    batch = NumpyEngine().start(
        learner, {name: x[:, 0] for name, x in examples[0].parameters.items()}, np.zeros(1)
    )
    with blame_rule(learner):
        batch.next_state(examples[0])
    if batch.why_not_batched:
        return batch.why_not_batched
    for inputs in examples:
        if not _is_faithful(learner, inputs, lambda *parts: batch.next_state(Inputs(*parts))):
            return _TELLS_APART.format("many cells at once")
    return None


def _without_trace(inputs: Inputs) -> Inputs:
    return inputs._replace(
        parameters={k: 0 * x if k == "lambda" else x for k, x in inputs.parameters.items()}
    )


def _is_faithful(learner: Learner, inputs: Inputs, next_state: Callable[..., NamedArrays]) -> bool:
    """Return whether another way to take a step gives what the rule does as written, but for rounding."""
    try:
        expected, found = one_at_a_time(learner, inputs), next_state(*inputs)
    except (Exception, SystemExit):  # a rule may fail on made-up inputs
        return True
    for name, values in expected.items():
        a, b = (np.where(np.isfinite(x), x, np.nan) for x in (values, found[name]))
        if not np.allclose(a, b, rtol=0, atol=1e-7 * np.abs(np.nan_to_num(a)).max(), equal_nan=True):
            return False
    return True
