"""A sweep as its file asks for it. Its keys are checked, but no problem has been built.

A request holds live environments and learners. `resolve` turns it into a `Sweep`, which is plain data.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

from gtdsweep.core.parameters import Parameter
from gtdsweep.core.user_code.references import Source
from gtdsweep.core.values import Setting
from gtdsweep.envs.environment import Environment
from gtdsweep.envs.sampling.noise import Noise
from gtdsweep.learners import Learner
from gtdsweep.learners.prepared import PreparedLearner, prepare
from gtdsweep.sweep.configurations import Configurations
from gtdsweep.sweep.model import SweepSettings


@dataclass(frozen=True)
class ProblemRequest:
    """Equal requests are one problem."""

    place: str = field(compare=False)  # in the file, for messages
    env: str = field(compare=False)
    environment: Environment
    options: tuple[tuple[str, Setting], ...]
    theta0: str | tuple[float, ...]
    steps: int
    checkpoints: tuple[int, ...]
    per_seed: tuple[str, ...] = ()  # the options that equal the seed
    noise: Noise = field(default_factory=Noise)

    def on_seed(self, seed: int) -> "ProblemRequest":
        options = dict(self.options) | dict.fromkeys(self.per_seed, seed)
        return replace(self, options=tuple(options.items()), per_seed=())


@dataclass(frozen=True)
class LearnerRequest:
    """One entry of `learners`, before it is crossed with the problems."""

    learner: Learner
    source: Source | None
    label: str
    parameters: tuple[Parameter, ...]  # the learner's own, and the schemes' if the sweep uses those
    configurations: Configurations

    @cached_property
    def prepared(self) -> PreparedLearner:
        return prepare(self.learner)


@dataclass(frozen=True)
class SweepRequest:
    settings: SweepSettings
    problems: dict[ProblemRequest, list[ProblemRequest]]  # each with those that its winners transfer to
    learners: list[LearnerRequest]
    across: tuple[str, ...]  # as written, so it may be ("all",)
    select_place: str  # in the file, for messages

    @property
    def all_problems(self) -> list[ProblemRequest]:
        """The tuned problems and then the targets of transfers, each once."""
        return list(dict.fromkeys(chain(self.problems, *self.problems.values())))

    def instances(self, problem: ProblemRequest) -> dict[int, ProblemRequest]:
        """Return each seed's own problem. There are none unless an option follows the seed."""
        seeds = self.settings.seeds + self.settings.holdout_seeds if problem.per_seed else ()
        return {seed: problem.on_seed(seed) for seed in seeds}
