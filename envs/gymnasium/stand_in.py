"""Choosing what to keep of the user's environment, so that every run gets one that behaves as it does."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gtdsweep.core.exceptions import InputError
from gtdsweep.envs.gymnasium.copying import differences
from gtdsweep.envs.gymnasium.parts import name_of, parts
from gtdsweep.envs.gymnasium.simulator import Run, Simulator, begin_episode
from gtdsweep.envs.sampling.randomness import Purpose, generator

_COMPARED_STEPS = 300


def stand_in(env: Any, make: Callable[[], Any], keeping: Callable[[Any], Simulator]) -> Simulator:
    """`env` has been reset with the seed 0, and `keeping` gives a simulator that holds it or `make`.

    The finished environment is best, because it holds whatever it read as it was made. But some classes
    pickle only their arguments, as those of Box2D and MuJoCo do, and so lose whatever was set later.
    """
    from gymnasium.utils import EzPickle

    if not any(isinstance(part.value, EzPickle) for part in parts(env, scalars=False)):
        try:
            if not differences(env, (simulator := keeping(env)).new_env()):
                return simulator
        except InputError:  # it cannot be pickled, so `make` cannot be holding it
            return keeping(make)
    with (simulator := keeping(make)).running():
        _check_alike(env, simulator)
    return simulator


def _check_alike(env: Any, simulator: Simulator) -> None:
    twins = simulator.new_env(), simulator.new_env()
    for twin in twins:
        begin_episode(twin, 0)
    lost = differences(env, twins[0]) - differences(*twins)  # the second are such things as the time
    runs = (Run(simulator, generator(0, Purpose.TRIAL), each) for each in (env, twins[0]))
    first, second = (run.take(_COMPARED_STEPS) for run in runs)
    begin_episode(env, 0)
    if lost or not all(np.array_equal(first[name], second[name]) for name in first):
        where = f" in `{min(map(name_of, lost))}`" if lost else ""
        raise InputError(
            f"Its copies differ from it{where}, because its class makes them anew from its arguments. Let "
            "`id` name a function that makes the environment and then changes it, with seeded draws only."
        )
