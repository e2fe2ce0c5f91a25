"""Checks that a learner finds what it should on small problems, and that it does what it claims."""

from dataclasses import replace

import numpy as np

from gtdsweep.checker.subject import Subject, Verdict, split
from gtdsweep.envs import FiniteMDP, Problem, make_problem
from gtdsweep.envs.builtin.baird import baird
from gtdsweep.learners import diagnose
from gtdsweep.learners.learner import CONVERGENT, ON_POLICY

_STEP_SIZES = 2.0 ** -np.arange(11)
_STEPS = {"numpy": 4_000, "numba": 100_000}
_CHUNKS = 40
_DIAGNOSED_STEPS = 2_500
# The share of its first error that a learner may keep where it could have none. The star is slow to solve.
_ERROR_LEFT, _ERROR_LEFT_ON_THE_STAR = 0.1, 0.25


class _LongRun:
    """A run with no L1 penalty, for each step size that is worth trying."""

    def __init__(self, subject: Subject, problem: Problem) -> None:
        sizes = [size for size in _STEP_SIZES if subject.may_choose("alpha", size)]
        values = subject.values | ({"eta": 0.0} if subject.learner.prox else {})
        self._cells = {name: np.full(len(sizes) or 1, value) for name, value in values.items()}
        self._cells |= {"alpha": np.array(sizes)} if sizes else {}
        self._subject, self._problem, engine = subject, problem, subject.engines[-1]
        self._chunks = split(problem.sample(_STEPS[engine]), _STEPS[engine] // _CHUNKS)
        self._weights = subject.run(self._cells, self._chunks, engine, problem.theta0)
        self.second_half = self._weights[_CHUNKS // 2 :]

    def share_left(self, metric: str, weights: np.ndarray) -> np.ndarray:
        """Return each cell's error as a share of the first."""
        errors = self._problem.error(metric, weights) / self._problem.error(metric, self._problem.theta0)
        return np.where(np.isnan(errors), np.inf, errors)

    def divergence(self) -> str:
        """Describe how the run goes wrong with the least step size that soon diverges, if any does."""
        early, limit = _DIAGNOSED_STEPS // len(self._chunks[0]), self._problem.divergence_limit
        diverged = np.flatnonzero(~(np.abs(self._weights[:early]).max(axis=(0, 2)) <= limit))
        if not len(diverged):
            return ""
        values = self._subject.configuration(self._cells, diverged[-1])
        diagnosis = diagnose(self._subject.learner, self._chunks[:early], values, self._problem.theta0, limit)
        size = f" with α = {values['alpha']:.3g}" if "alpha" in values else ""
        return f" It diverges{size}. {diagnosis}" if diagnosis.step else ""


def finds_true_values(subject: Subject) -> Verdict:
    """Features are tabular and the target has no randomness, so all sound objectives share one minimum."""
    is_on_policy = subject.learner.claims == ON_POLICY
    right = 1 if is_on_policy else 0.6
    walk = make_problem("random-walk", states=3, gamma=0.5, target_right=1, behaviour_right=right)
    run = _LongRun(subject, walk)
    left = run.share_left("rmsve", run.second_half[-1]).min()
    detail = f"On an {'on' if is_on_policy else 'off'}-policy tabular walk, {_progress('RMSVE', left)}."
    if left <= _ERROR_LEFT:
        return Verdict("pass", detail)
    if not np.isfinite(left):
        return Verdict("fail", detail + run.divergence())
    detail += " Look at signs, γ and ρ. A penalty or too small a step also leaves some error."
    if subject.learner.claims is None:
        detail += f" If the rule is not meant for off-policy data, give it claims={ON_POLICY!r}."
    return Verdict("fail", detail + (run.divergence() if left > 1 else ""))


def approaches_fixed_point(subject: Subject) -> Verdict:
    """One weight serves two states, so each objective has its own minimum."""
    problem = make_problem(
        FiniteMDP(
            transitions=np.full((2, 1, 2), 0.5),
            rewards=np.ones((2, 1)),
            target=np.ones((2, 1)),
            features=[[0.5], [1]],
            start=[0.5, 0.5],
            gamma=0.8,
        )
    )
    run = _LongRun(subject, problem)
    weights = run.second_half[:, :, 0]
    unrest = np.nan_to_num(weights.std(axis=0) / np.abs(weights.mean(axis=0)), nan=np.inf)
    theta = weights[:, unrest.argmin()].mean()
    (fixed_point,) = problem.fixed_point(subject.values.get("lambda", 0))
    (msbe,), (mstde,) = problem.minimiser("msbe"), problem.minimiser("mstde")
    detail = (
        f"θ goes from 0 to {theta:.3g}. TD's fixed point is {fixed_point:.3g}; "
        f"MSBE is least at {msbe:.3g}, MSTDE at {mstde:.3g}."
    )
    if abs(theta - fixed_point) < abs(fixed_point):
        return Verdict("pass", detail)
    return Verdict("fail", detail + ("" if abs(theta) <= problem.divergence_limit else run.divergence()))


def converges_on_the_star(subject: Subject) -> Verdict:
    """TD itself diverges on Baird's star, so only a learner that claims to converge can fail there."""
    # The claim is about small steps. Importance weights of 7 would make a trace's variance infinite.
    values = subject.values | ({"lambda": 0.0} if "lambda" in subject.values else {})
    freed = Subject(subject.prepared, values, subject.given - {"alpha", "lambda"})
    run, claims = _LongRun(freed, _paying_star()), subject.learner.claims
    left = np.max([run.share_left("rmspbe", weights) for weights in run.second_half], axis=0).min()
    detail = f"With the best step size, {_progress('RMSPBE', left)}."
    if left <= _ERROR_LEFT_ON_THE_STAR:
        return Verdict("pass", detail)
    if claims not in (None, CONVERGENT):
        return Verdict("skip", f"{detail} Its claim, {claims!r}, allows that.")
    detail += run.divergence() if left > 1 else ""
    if claims == CONVERGENT and left <= 1 and freed.given:
        return Verdict("warn", f"{detail} The parameters that you set may make it slow.")
    if claims == CONVERGENT:
        return Verdict("fail", f"{detail} It claims to converge, so look at the signs of its corrections.")
    advice = (
        "TD does not converge here either, but a gradient method should. Set `claims` to say which it is."
    )
    return Verdict("warn", f"{detail} {advice}")


def _paying_star() -> Problem:
    """Baird's star, with rewards that move its solution and its θ₀ alike, so that θ starts at 0.

    The usual solution is 0, where a rule's own Vector would start and rest, however unstable it is there.
    No vector of equal entries solves this one.
    """
    star = baird(gamma=0.99)
    values = star.features @ -star.theta0
    rewards = np.broadcast_to(values[:, None, None] - star.gamma * values, star.transitions.shape)
    return make_problem(replace(star, rewards=rewards, theta0=np.zeros_like(star.theta0)))


def _progress(metric: str, left: float) -> str:
    if not np.isfinite(left):
        return f"the {metric} is not finite"
    return f"{left:.1%} of the first {metric} is left" if left <= 1 else f"the {metric} grows {left:.3g}-fold"
