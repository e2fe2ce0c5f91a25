"""What a worker is sent. It is complete in itself, so a worker needs none of the user's files."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gtdsweep.core.columns import Rows
from gtdsweep.envs.gymnasium.simulator import Simulator
from gtdsweep.learners.prepared import PreparedLearner
from gtdsweep.sweep.registry import PreparedProblem


@dataclass(frozen=True, eq=False)
class Task:
    """Every configuration in `parameters`, on every seed."""

    problem: PreparedProblem
    learner: PreparedLearner
    parameters: Rows
    seeds: tuple[int, ...]
    checkpoints: tuple[int, ...]
    keep_curves: bool = False
    recordings: Mapping[int, Rows] = field(default_factory=dict)  # of seeds that are already simulated
    shares_samples: bool = False  # with the tasks beside it, so they are worth keeping
    scores_area: bool = True  # which takes many more steps than the checkpoints

    @property
    def configs(self) -> int:
        return len(next(iter(self.parameters.values())))

    @property
    def cells(self) -> int:
        return self.configs * len(self.seeds)


@dataclass(frozen=True, eq=False)
class Simulation:
    """The first steps of one seed, as observations, which many tasks will learn from."""

    simulator: Simulator
    seed: int
    steps: int

    def run(self) -> Rows:
        return next(self.simulator.walk(self.seed, [self.steps]))


Job = Task | Simulation
