"""Checks that a learner's results depend on its samples alone, and that its traces end with an episode."""

from dataclasses import replace

import numpy as np

from gtdsweep.checker.subject import Subject, Verdict, split
from gtdsweep.core.transitions import FIELDS, Transitions
from gtdsweep.learners import diagnose

_ROUNDING = 1e-8


def engines_agree(subject: Subject) -> Verdict:
    gaps = []
    for cells in (subject.cells(3), subject.cells(3, lambda_=0)):  # each compiles to its own loop
        expected = subject.run(cells, [_samples(60)])
        if reason := subject.prepared.why_not_compiled:
            return Verdict("skip", f"Only NumPy runs it. {reason}")
        gaps.append(_gap(expected, subject.run(cells, [_samples(60)], "numba")))
    detail = f"NumPy and numba differ by {max(gaps):.0e}."
    if max(gaps) <= _ROUNDING:
        return Verdict("pass", detail)
    return Verdict(
        "fail", f"{detail} The rule may magnify rounding, or depend on values that are not finite."
    )


def batching_changes_nothing(subject: Subject) -> Verdict:
    cells, data = subject.cells(19), _samples(60)
    for engine in subject.engines:
        together = subject.run(cells, [data], engine)[-1]
        for row in (0, 18):
            alone = subject.run(
                {name: values[[row]] for name, values in cells.items()}, split(data, 7), engine
            )
            if not np.array_equal(alone[-1, 0], together[row], equal_nan=True):
                fault = f"On {engine}, a cell changes with the cells beside it."
                return Verdict("fail", f"{fault} Look for state outside the rule.")
    return Verdict("pass", "A cell is the same to the bit alone and among others.")


def episodes_are_separate(subject: Subject) -> Verdict:
    """With θ = 0 and no reward, δ is 0: w and momentum stay put, and only traces and tallies fill up."""
    cells, paid = subject.cells(1), _samples(8, seed=1, ends=0)
    early = np.arange(paid.features.shape[1]) < 3

    def after(*chunks: Transitions) -> np.ndarray:
        return subject.run(cells, chunks)[-1, 0]

    for end in ("terminated", "truncated"):
        one, other, last = (_unpaid(_samples(4, seed, ends=0)) for seed in (2, 3, 4))
        last = replace(last[:1], **{end: [True]})  # type: ignore[arg-type]
        if not np.isfinite(after(paid, last, paid)).all():
            diagnosis = diagnose(subject.learner, [paid, last, paid], subject.configuration(cells, 0))
            return Verdict("fail", f"The weights are not finite after a {end} step. {diagnosis}")
        first, second = _using(Transitions.join([one, last]), early), _using(paid, ~early)
        weights = after(first, second)
        credits_earlier = _gap(weights, np.where(early, after(first, _unpaid(second)), weights)) > _ROUNDING
        # Tallies rightly remember the past too, but only a trace forgets them at a step with γ = ρ = 0.
        remembers, remembers_anyway = (
            _gap(after(one, step, paid), after(other, step, paid)) > _ROUNDING
            for step in (last, replace(last, gamma=0.0, rho=[0.0], pi=[0.0]))
        )
        if credits_earlier or (remembers and not remembers_anyway):
            advice = "Declare its variable with episodic=True."
            return Verdict("fail", f"A trace outlives a {end} episode. {advice}")
    return Verdict("pass", "No trace outlives a terminated or truncated episode.")


def _samples(steps: int, seed: int = 0, ends: float = 0.1) -> Transitions:
    """Return made-up off-policy steps, of which a share `ends` is terminated and as many are truncated."""
    random = np.random.default_rng(seed)
    features, next_features, second = random.uniform(-0.5, 0.5, (3, steps, 6))
    rho, second_rho = random.uniform(0.5, 1.5, (2, steps))
    terminated, truncated = random.random((2, steps)) < ends
    rewards = random.normal(size=steps)
    data = Transitions(features, rewards, next_features, 0.9, rho, terminated, truncated, second, second_rho)
    return replace(data, pi=rho / 2, mu=np.full(steps, 0.5))


def _unpaid(data: Transitions) -> Transitions:
    return replace(data, rewards=np.zeros(len(data)))


def _using(data: Transitions, columns: np.ndarray) -> Transitions:
    names = (name for name in data.arrays() if FIELDS[name].is_vector)
    return replace(data, **{name: getattr(data, name) * columns for name in names})


def _gap(a: np.ndarray, b: np.ndarray) -> float:
    """Return the largest difference over the largest value. All that is not finite counts as equal."""
    a, b = (np.where(np.isfinite(x), x, 1e300) for x in (a, b))
    return float(np.abs(a - b).max() / max(np.abs(a).max(), np.abs(b).max(), 1e-300))
