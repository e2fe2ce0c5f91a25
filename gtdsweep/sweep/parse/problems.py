"""`envs`, `noise` and `transfer`: a sweep's problems. None is built here, so limits are checked first."""

import math
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import count, product
from pathlib import Path
from typing import Any

from gtdsweep.core.exceptions import blame_place, suggest
from gtdsweep.core.spelling import canonical_name
from gtdsweep.core.values import Keywords, Setting
from gtdsweep.envs import NOISE_KINDS, Environment, Noise, as_environment
from gtdsweep.sweep.limits import MAX_GROUPS, MAX_STEPS, MAX_TRANSFERS
from gtdsweep.sweep.model import PER_SEED
from gtdsweep.sweep.parse.axes import read_axis, read_integers
from gtdsweep.sweep.parse.checkpoints import notify_if_cut_short, read_checkpoints
from gtdsweep.sweep.parse.names import NamesInUse
from gtdsweep.sweep.parse.node import Node
from gtdsweep.sweep.request import ProblemRequest

_RUN_KEYS = ("steps", "checkpoints", "theta0")

Carried = tuple[tuple[str, Setting], ...]  # a winner's tuned options, which go with it to a transfer


class ProblemReader:
    """Each environment is loaded once, however often it is named. `sweep` has the sweep's own keys."""

    def __init__(self, sweep: dict[str, Node], folder: Path, names: NamesInUse, by_area: bool) -> None:
        self._by_area = by_area
        self._inherited = {key: sweep[key] for key in _RUN_KEYS if key in sweep}
        self._folder, self._names = folder, names
        self._loaded: dict[object, Environment] = {}
        self._labels: dict[str, Environment] = {}
        self._lengths: set[tuple[int, int]] = set()

    def read(self, envs: Node) -> list[ProblemRequest]:
        """Return the distinct problems of a list of entries, without noise."""
        return self.read_for(envs, [()])[()]

    def read_for(self, envs: Node, winners: Collection[Carried]) -> dict[Carried, list[ProblemRequest]]:
        """Read the entries for each possible winner, with its values for the options that they have."""
        problems: dict[Carried, list[ProblemRequest]] = {each: [] for each in winners}
        for node in envs.items("envs"):
            for carried, problem in self._read_entry(node, winners):
                problems[carried].append(problem)
            node.check_limit(sum(map(len, problems.values())), MAX_GROUPS, "problems", "Split the sweep.")
        return {carried: list(dict.fromkeys(each)) for carried, each in problems.items()}

    def _read_entry(
        self, node: Node, winners: Collection[Carried]
    ) -> Iterator[tuple[Carried, ProblemRequest]]:
        name, own = node.entry("An entry of envs", "{name: random-walk, features: tabular}")
        environment = self._load(name)
        env = self._label(environment, name, own.pop("label", None) if name.thing is not None else None)
        fields = self._inherited | own
        if "steps" not in fields:
            raise node.error(f"{env} has no `steps`. Add a line like `steps: 2000` to the sweep.")
        lengths = read_integers(fields["steps"], "steps", 1, MAX_STEPS, MAX_GROUPS)
        theta0 = fields.get("theta0", Node("default", node.place))
        starts = [_theta0(item) for item in read_axis(theta0, "theta0")]
        axes = _option_axes(environment, {key: value for key, value in own.items() if key not in _RUN_KEYS})
        size = math.prod(map(len, axes.values())) * len(starts) * len(lengths) * len(winners)
        node.check_limit(size, MAX_GROUPS, "problems", "List fewer values, or split the sweep.")
        checkpoints = {steps: self._checkpoints(fields.get("checkpoints"), steps) for steps in lengths}
        resolved = []
        for carried, values in product(winners, product(*axes.values())):
            given = dict(zip(axes, values, strict=True))
            for option, value in (item for item in carried if item[0] in environment.representation):
                if option in given:
                    raise node.error(f"{option} is tuned, so a transfer takes the winner's. Remove it here.")
                with blame_place(f"{node.place}: The winners take their {option} to {env}"):
                    given[option] = environment.options[option].checked(option, value)
            per_seed = tuple(name for name, value in given.items() if value is _EachSeed)
            with node.blame():
                options = environment.resolve({name: given[name] for name in given if name not in per_seed})
                self._names.add_options(environment.name, options)
            resolved.append(options | dict.fromkeys(per_seed, PER_SEED))
            settings = tuple(resolved[-1].items())
            for start, steps in product(starts, lengths):
                run = start, steps, checkpoints[steps]
                yield carried, ProblemRequest(node.place, env, environment, settings, *run, per_seed)
        with node.blame():
            environment.check_used({name: values[0] for name, values in axes.items()}, resolved)

    def _load(self, name: Node) -> Environment:
        thing = name.text("An environment") if name.thing is None else name.thing
        if (key := thing if name.thing is None else id(thing)) not in self._loaded:
            with name.blame():
                environment = as_environment(thing, self._folder)
                # An option such as `low` is a column, and so claims its name, only once it is set.
                self._names.add_options(environment.name, environment.settle(environment.defaults))
            # One file may be named by several paths.
            self._loaded[key] = self._loaded.setdefault(environment.source or environment, environment)
        return self._loaded[key]

    def _label(self, environment: Environment, name: Node, label: Node | None) -> str:
        """Return the `env` column. Objects that have no label, and would look alike, are numbered."""
        env = label.title("label") if label else environment.name
        if name.thing is not None and not label:
            numbered = (env if number == 1 else f"{env}-{number}" for number in count(1))
            env = next(each for each in numbered if self._labels.get(each, environment) is environment)
        if self._labels.setdefault(env, environment) is not environment:
            raise name.error(
                f"Another environment is already called {env!r}. Give each object its own label."
            )
        return env

    def _checkpoints(self, node: Node | None, steps: int) -> tuple[int, ...]:
        checkpoints = read_checkpoints(node, steps)
        if self._by_area:  # a run stops at its last checkpoint, and `area` is the mean over every step
            return tuple(sorted({*checkpoints, steps}))
        if node and (steps, checkpoints[-1]) not in self._lengths:
            self._lengths.add((steps, checkpoints[-1]))
            notify_if_cut_short(steps, checkpoints, node.place)
        return checkpoints


class _EachSeed:
    """Stands for `{per: seed}` among an option's values."""


def _option_axes(environment: Environment, fields: dict[str, Node]) -> dict[str, list[object]]:
    names = {canonical_name(name): name for name in environment.defaults}
    axes = {}
    for key, node in fields.items():
        if key not in names:
            raise node.error(
                f"{environment.name} has no option {key!r}. {suggest(key, [*names, *_RUN_KEYS])}"
            )
        name, default = names[key], environment.defaults[names[key]]
        if isinstance(kind := environment.options[name], Keywords) or kind.takes_list:
            items = node.items(name)
            if kind.takes_list and not any(isinstance(item.value, list | dict) for item in items):
                items = [node]
            with node.blame():
                values: list[object] = [kind.checked(name, item.plain(name)) for item in items]
        else:
            items = read_axis(node, name, whole=type(default) is int, kept=["per"])
            values = [_option(item, name, default) if item.thing is None else item.thing for item in items]
        axes[name] = list(dict.fromkeys(values))
    return axes


def _option(node: Node, name: str, default: Setting) -> object:
    """Read an option's value as the kind of thing that its default is."""
    if isinstance(node.value, dict):
        node.fields(name, ["per"]).get("per", node).choice("`per`", ["seed"])
        if not (type(default) is int or default is None):
            raise node.error(f"Only a whole number can follow the seed, and {name} is not one.")
        return _EachSeed
    if isinstance(default, bool):
        return node.flag(name)
    if isinstance(default, int) and node.number(name).is_integer():
        return node.integer(name, -sys.maxsize, sys.maxsize)
    if isinstance(default, int | float):
        return node.number(name)
    text = node.text(name, "one value")
    return text if isinstance(default, str) else node.plain(name)


def _theta0(node: Node) -> str | tuple[float, ...]:
    if isinstance(node.value, list):
        return tuple(item.number("theta0") for item in node.items("theta0"))
    if not node.text("theta0")[:1].isalpha():
        raise node.error(
            "theta0 must be zeros, ones or a vector. A list is an axis, "
            "so write a vector as a list inside a list, like [[1, 0, 2]]."
        )
    return node.choice("theta0", ("zeros", "ones", "default"))


@dataclass(frozen=True)
class NoiseAxes:
    node: Node
    axes: dict[str, list[Any]]  # only the keys that were given

    @property
    def size(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def over(self, base: Noise) -> list[Noise]:
        """Return every combination, with `base` for the keys that were not given."""
        combinations = product(*self.axes.values())
        noises = [replace(base, **dict(zip(self.axes, values, strict=True))) for values in combinations]
        for noise in noises:
            if isinstance(noise.sigma, tuple) and len(noise.sigma) != noise.features:
                raise self.node.error(
                    f"The sigma vector has {len(noise.sigma)} values for {noise.features} noise features. "
                    "Give one value for each feature, or one number for all."
                )
        return noises


def read_noise(node: Node) -> NoiseAxes:
    is_none = isinstance(node.value, str) and node.value.lower() == "none"
    fields = {} if is_none else node.fields("noise", NOISE_KINDS)
    axes = {
        key: list(
            dict.fromkeys(_value(each, key) for each in read_axis(fields[key], key, whole=key == "features"))
        )
        for key in NOISE_KINDS
        if key in fields
    }
    return NoiseAxes(node, axes)


def _value(node: Node, key: str) -> Any:
    what, kind = "The number of noise features" if key == "features" else key, NOISE_KINDS[key]
    if key == "sigma" and isinstance(node.value, list):
        return tuple(item.checked(what, kind) for item in node.items(what))
    return node.checked(what, kind)


def read_targets(
    node: Node, tuned: list[ProblemRequest], learner_count: int, reader: ProblemReader, tune: Collection[str]
) -> dict[ProblemRequest, list[ProblemRequest]]:
    """Return the targets of each tuned problem."""
    if not (fields := node.fields("transfer", ("noise", "envs"))):
        return {problem: [] for problem in tuned}
    noise = read_noise(fields.get("noise", Node(None, node.place)))
    carried = {problem: _carried(problem, tune) for problem in tuned}
    envs = reader.read_for(fields["envs"], dict.fromkeys(carried.values())) if "envs" in fields else {}
    targets = {each: envs.get(carried[each]) or [replace(each, place=node.place)] for each in tuned}
    count = sum(map(len, targets.values())) * learner_count * noise.size
    node.check_limit(count, MAX_TRANSFERS, "transfers", "List fewer targets, or split the sweep.")
    return {
        problem: [replace(target, noise=each) for target in own for each in noise.over(problem.noise)]
        for problem, own in targets.items()
    }


def _carried(problem: ProblemRequest, tune: Collection[str]) -> Carried:
    options = dict(problem.options)
    return tuple((name, options.get(name)) for name in tune if name in problem.environment.options)
