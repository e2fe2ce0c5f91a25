"""The environment `gymnasium`, whose options say which one is meant and how it is seen."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from gtdsweep.core.user_code.references import Source, WordOrCode
from gtdsweep.core.values import Count, Keywords, Nullable, Number, Required
from gtdsweep.envs.definition import Definition
from gtdsweep.envs.environment import Environment
from gtdsweep.envs.features.options import feature_map, feature_options, without_unused
from gtdsweep.envs.gymnasium.definition import SimulatedDefinition
from gtdsweep.envs.gymnasium.making import make_simulator
from gtdsweep.envs.gymnasium.simulator import Simulator
from gtdsweep.envs.gymnasium.table import read_table
from gtdsweep.envs.gymnasium.values import monte_carlo_values

GYMNASIUM = "gymnasium"

_SAMPLED_STEPS = 10_000
_SAMPLED_NUMBERS = 20_000_000  # so that images are sampled for fewer steps
_OPTIONS = {
    "id": Required(WordOrCode(None), "CartPole-v1"),
    "kwargs": Keywords(),
    "gamma": Required(Number(low=0, high=1), "0.99"),
    "target": WordOrCode(("uniform",), "uniform"),
    "behaviour": Nullable(WordOrCode(("uniform",))),
    **feature_options("default"),
    "test_states": Count(500, low=1, high=100_000),
    "rollouts": Count(20, low=1, high=100_000),
}


def gymnasium_environment(folder: Path) -> Environment:
    """Problems that differ only in features or γ share the work of making, sampling and valuing."""
    find_simulator, find_table = cache(make_simulator), cache(read_table)
    find_values = cache(monte_carlo_values)

    @cache
    def sample(simulator: Simulator) -> Any:
        steps = min(_SAMPLED_STEPS, max(_SAMPLED_NUMBERS // simulator.space.size, 200))
        return simulator.trial().take(steps)["features"]

    def build(**options: Any) -> Definition:
        policies = options["target"], options["behaviour"] or options["target"]
        simulator = find_simulator(options["id"], options["kwargs"], *policies, folder)
        if table := find_table(simulator):
            space = replace(simulator.space, is_bounded=True)  # its bounds count the table's states
            features = feature_map(options, space, lambda: table.observations, folder)
            return table.definition(options["id"], options["gamma"], features)
        features = feature_map(options, simulator.space, lambda: sample(simulator), folder)
        scoring = options["test_states"], options["rollouts"], find_values
        return SimulatedDefinition(options["gamma"], features, simulator, *scoring)

    summary = "A Gymnasium environment with discrete actions"
    source = Source(GYMNASIUM, "", str(folder.absolute()))
    return Environment(
        GYMNASIUM,
        summary,
        build,
        _OPTIONS,
        source,
        settle=without_unused,
        metric="rmsve",
        representation=tuple(feature_options("default")),
    )
