"""The random generators that an environment holds, which a seed must all fix."""

import pickle
import random
from collections.abc import Iterable
from typing import Any

import numpy as np

from gtdsweep.envs.gymnasium.parts import layers, parts

GLOBAL = [vars(np.random.mtrand)["_rand"], vars(random)["_inst"]]  # behind `np.random` and `random`
_SEEDED_BY_SEQUENCE = np.random.BitGenerator, np.random.SeedSequence
_KINDS = (np.random.Generator, np.random.RandomState, random.Random, *_SEEDED_BY_SEQUENCE)


def near(env: Any) -> list[Any]:
    """Look in each layer, and in the objects that it holds, such as its spaces. This is quick."""
    held = [value for layer in layers(env) for value in vars(layer).values()]
    held += [
        inner for value in held if not callable(value) for inner in getattr(value, "__dict__", {}).values()
    ]
    return _among(held)


def at_any_depth(env: Any) -> list[Any]:
    """Look wherever `reset` may have put a generator, which includes closures and the user's modules."""
    return _among(part.value for part in parts(env, through_code=True, scalars=False))


def reseed(generators: list[Any], seed: int) -> None:
    """Seed them in place, since other objects may share them. Setting a state would not move its spawn."""
    for part, each in enumerate(generators):
        inner: Any = each.bit_generator if isinstance(each, np.random.Generator) else each
        if isinstance(inner, _SEEDED_BY_SEQUENCE):
            inner.__init__([seed, part])  # type: ignore[misc]
        else:
            inner.seed(int(np.random.SeedSequence([seed, part]).generate_state(1)[0]))


def states(generators: Iterable[Any]) -> list[object]:
    """Return something that changes with any draw from any of them."""
    return list(map(_state, generators))


def _state(each: Any) -> object:
    if isinstance(each, random.Random):
        return random.Random.getstate(each)
    if isinstance(each, np.random.RandomState):
        return pickle.dumps(each.get_state(legacy=False))
    inner = getattr(each, "bit_generator", each)
    return pickle.dumps((inner.state, getattr(getattr(inner, "seed_seq", None), "n_children_spawned", 0)))


def _among(values: Iterable[Any]) -> list[Any]:
    found = {id(value): value for value in values if isinstance(value, _KINDS)}
    return [each for each in found.values() if each not in GLOBAL]
