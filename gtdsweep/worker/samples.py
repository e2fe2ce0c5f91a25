"""A task's samples. The next task on the same problem and seeds, for another learner, draws none."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from gtdsweep.core.transitions import Transitions
from gtdsweep.sweep.registry import PreparedProblem
from gtdsweep.worker.task import Task

_Wanted = tuple[int, tuple[int, ...], bool, bool]
_Kept = dict[_Wanted, list[Transitions]]
_latest: WeakKeyDictionary[PreparedProblem, tuple[tuple[int, ...], _Kept]] = WeakKeyDictionary()


def samples(task: Task, seeds: tuple[int, ...]) -> Iterable[Transitions]:
    """Return the chunks of some of a task's seeds, side by side."""
    wanted, chunks = _wanted(task, seeds), fresh_samples(task, seeds)
    if not task.shares_samples:
        _latest.clear()
        return chunks
    if _latest.get(task.problem, ((), {}))[0] != task.seeds:
        _latest.clear()
        _latest[task.problem] = task.seeds, {}
    kept = _latest[task.problem][1]
    if wanted not in kept:
        if not set(seeds).isdisjoint(seed for _, others, _, _ in kept for seed in others):
            kept.clear()  # a seed is held once
        kept[wanted] = list(chunks)
    return kept[wanted]


def fresh_samples(task: Task, seeds: tuple[int, ...]) -> Iterable[Transitions]:
    """They are drawn only as they are read, and leave what is kept for the next task as it is."""
    return task.problem.problem.replaying(task.recordings).streams(*_wanted(task, seeds))


def _wanted(task: Task, seeds: tuple[int, ...]) -> _Wanted:
    probabilities = task.shares_samples or task.learner.takes_probabilities
    return task.checkpoints[-1], seeds, task.learner.learner.double_sampling, probabilities
