"""Short names that tell a sweep's problems, or pools of problems, apart."""

from gtdsweep.core.values import Setting
from gtdsweep.sweep.model import Sweep
from gtdsweep.sweep.pools import Pool, differing

_MOST_ENVIRONMENTS = 3


class ProblemNames:
    """A name gives the environment, and the settings that the sweep varies for it. No filter changes it."""

    def __init__(self, sweep: Sweep) -> None:
        self._problems = [group.problem for group in sweep.groups if group.label == sweep.groups[0].label]
        self._tuned = sweep.tune
        self._varied: dict[tuple[str, ...], tuple[str, ...]] = {}

    def of(self, pool: Pool) -> str:
        envs = tuple(dict.fromkeys(problem.env for problem in pool.problems))
        are_named = len(envs) <= _MOST_ENVIRONMENTS
        if envs not in self._varied:
            peers = [each for each in self._problems if each.env in envs or not are_named]
            self._varied[envs] = differing(peers)
        pooled = {"env", *self._tuned, *differing(pool.problems)}
        words = [
            f"{name}={_written(value)}"
            for name, value in pool.problems[0].columns.items()
            if name in self._varied[envs] and name not in pooled
        ]
        if len(pool.problems) > 1:
            words.append(f"mean of {len(pool.problems)}")
        return ", ".join([" + ".join(envs) if are_named else f"{len(envs)} environments", *words])


def _written(value: Setting) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_written, value))}]"
    return value if isinstance(value, str) else str(value).lower().removesuffix(".0")
