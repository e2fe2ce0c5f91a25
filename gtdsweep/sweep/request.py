"""A sweep as its file asks for it. Its keys are checked, but no problem has been built."""

from dataclasses import dataclass, field, replace

from gtdsweep.core.parameters import Parameter
from gtdsweep.core.scores import Score
from gtdsweep.core.user_code.references import Source
from gtdsweep.core.values import Setting
from gtdsweep.envs import Environment, Noise
from gtdsweep.learners import Learner
from gtdsweep.sweep.configurations import Configurations
from gtdsweep.sweep.model import Submission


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


@dataclass(frozen=True)
class SweepRequest:
    name: str
    problems: dict[ProblemRequest, list[ProblemRequest]]  # each with those that its winners transfer to
    learners: list[LearnerRequest]
    seeds: tuple[int, ...]
    holdout_count: int
    metrics: tuple[str, ...]
    select: Score
    across: tuple[str, ...]  # as written, so it may be ("all",)
    tune: dict[str, tuple[float, float]]
    is_scaled: bool
    halving: bool
    widen: bool
    select_place: str
    text: str
    submission: Submission
