"""`envs`, `noise` and `transfer`: a sweep's problems. None is built here, so limits are checked first."""

import math
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import count, product
from pathlib import Path
from typing import Any

from gtdsweep.core.exceptions import blame_place
from gtdsweep.core.notices import notify, warn
from gtdsweep.core.values import Keywords, Kind, Setting
from gtdsweep.envs.catalogue import find_environment
from gtdsweep.envs.environment import NOISE_SETTINGS, Environment
from gtdsweep.envs.sampling.noise import NOISE_KINDS, Noise
from gtdsweep.sweep.limits import MAX_GROUPS, MAX_STEPS, MAX_TRANSFERS
from gtdsweep.sweep.model import PER_SEED
from gtdsweep.sweep.parse.axes import read_axis, read_checkpoints, read_integers
from gtdsweep.sweep.parse.names import NamesInUse
from gtdsweep.sweep.parse.node import Node
from gtdsweep.sweep.request import ProblemRequest

_RUN_KEYS = ("steps", "checkpoints")

_TunedValues = tuple[tuple[str, Setting], ...]  # a winner's tuned options, which go with it to a transfer
_Noiseless = list[tuple[ProblemRequest, "_NoiseAxes"]]  # each with the noise that it is still to be given


class ProblemReader:
    """Each environment is loaded once, however often it is named. `sweep` has the sweep's own keys."""

    def __init__(
        self, sweep: dict[str, Node], folder: Path, names: NamesInUse, learner_count: int, by_area: bool
    ) -> None:
        self._learner_count, self._by_area = learner_count, by_area
        self._inherited = {key: sweep[key] for key in _RUN_KEYS if key in sweep}
        self._folder, self._names = folder, names
        self._loaded: dict[object, Environment] = {}
        self._labels: dict[str, Environment] = {}
        self._lengths: set[tuple[int, int]] = set()

    def tuned(self, envs: Node, noise: Node) -> list[ProblemRequest]:
        """Return the distinct problems on which winners are chosen."""
        problems = self._read(envs, noise, [()])[()]
        groups = sum(axes.size for _, axes in problems) * self._learner_count
        envs.check_limit(groups, MAX_GROUPS, "groups (problems × learners)", "Split the sweep.")
        places = {key: each.node.place for _, each in problems for key, _ in each.axes}
        if "sigma" in places and "features" not in places:
            warn(f"{places['sigma']}: noise has a sigma but no `features`, so no noise is added.")
        return list(dict.fromkeys(_with_noise(problems, Noise())))

    def targets(
        self, transfer: Node, tuned: list[ProblemRequest], tune: Collection[str]
    ) -> dict[ProblemRequest, list[ProblemRequest]]:
        """Return each tuned problem with those on which its winners run unchanged.

        Repeats are kept, so that the targets of pooled problems stay in step.
        """
        if not (fields := transfer.fields("transfer", ("noise", "envs"))):
            return {problem: [] for problem in tuned}
        noise = fields.get("noise", Node(None, transfer.place))
        if "envs" in fields:
            winners = {problem: _tuned_values(problem, tune) for problem in tuned}
            read = self._read(fields["envs"], noise, dict.fromkeys(winners.values()))
            targets = {problem: read[values] for problem, values in winners.items()}
        else:
            axes = _NoiseAxes.read(noise, _noise_fields(noise))
            targets = {problem: [(replace(problem, place=transfer.place), axes)] for problem in tuned}
        runs = sum(axes.size for each in targets.values() for _, axes in each) * self._learner_count
        transfer.check_limit(runs, MAX_TRANSFERS, "transfers", "List fewer targets, or split the sweep.")
        return {problem: _with_noise(each, problem.noise) for problem, each in targets.items()}

    def _read(
        self, envs: Node, noise: Node, winners: Collection[_TunedValues]
    ) -> dict[_TunedValues, _Noiseless]:
        """Read the entries for each possible winner, with its values for the options that they have."""
        problems: dict[_TunedValues, _Noiseless] = {each: [] for each in winners}
        shared = _NoiseAxes.read(noise, section := _noise_fields(noise))
        for node in envs.items("envs"):
            environment, env, settings = self._entry(node)
            own = {key: settings.pop(name) for name, key in NOISE_SETTINGS.items() if name in settings}
            axes = _NoiseAxes.read(node, section | own) if own else shared
            for values, problem in self._problems(node, environment, env, settings, winners):
                problems[values].append((problem, axes))
            node.check_limit(sum(map(len, problems.values())), MAX_GROUPS, "problems", "Split the sweep.")
        return {values: list(dict.fromkeys(each)) for values, each in problems.items()}

    def _entry(self, node: Node) -> tuple[Environment, str, dict[str, Node]]:
        """Return an entry's environment, its `env` column, and its settings under their own names."""
        name, given = node.entry("An entry of envs", "{name: random-walk, features: tabular}")
        environment, settings = self._load(name), {}
        env = self._label(environment, name, given.pop("label", None) if name.thing is not None else None)
        for key, value in given.items():
            with value.blame():
                settings[environment.setting(key, _RUN_KEYS)] = value
        return environment, env, settings

    def _problems(
        self,
        node: Node,
        environment: Environment,
        env: str,
        own: dict[str, Node],
        winners: Collection[_TunedValues],
    ) -> Iterator[tuple[_TunedValues, ProblemRequest]]:
        fields = self._inherited | own
        if "steps" not in fields:
            raise node.error(f"{env} has no `steps`. Add a line like `steps: 2000` to the sweep.")
        lengths = read_integers(fields["steps"], "steps", 1, MAX_STEPS, MAX_GROUPS)
        theta0 = fields.get("theta0", Node("default", node.place))
        starts = [_theta0(item) for item in read_axis(theta0, "theta0")]
        kinds = environment.options
        axes = {name: _option_axis(value, name, kinds[name]) for name, value in own.items() if name in kinds}
        size = math.prod(map(len, axes.values())) * len(starts) * len(lengths) * len(winners)
        node.check_limit(size, MAX_GROUPS, "problems", "List fewer values, or split the sweep.")
        checkpoints = {steps: self._checkpoints(fields.get("checkpoints"), steps) for steps in lengths}
        resolved = []
        for tuned, values in product(winners, product(*axes.values())):
            given = dict(zip(axes, values, strict=True))
            for option, value in (item for item in tuned if item[0] in environment.representation):
                if option in given:
                    raise node.error(f"{option} is tuned, so a transfer takes the winner's. Remove it here.")
                with blame_place(f"{node.place}: The winners take their {option} to {env}"):
                    given[option] = kinds[option].checked(option, value)
            per_seed = tuple(name for name, value in given.items() if value is _EachSeed)
            with node.blame():
                options = environment.resolve({name: given[name] for name in given if name not in per_seed})
                self._names.add_options(environment.name, options)
            resolved.append(options | dict.fromkeys(per_seed, PER_SEED))
            settings = tuple(resolved[-1].items())
            for start, steps in product(starts, lengths):
                run = start, steps, checkpoints[steps]
                yield tuned, ProblemRequest(node.place, env, environment, settings, *run, per_seed)
        with node.blame():
            environment.check_used({name: values[0] for name, values in axes.items()}, resolved)

    def _load(self, name: Node) -> Environment:
        thing = name.text("An environment") if name.thing is None else name.thing
        if (key := thing if name.thing is None else id(thing)) not in self._loaded:
            with name.blame():
                environment = find_environment(thing, self._folder)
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
        if node and (last := checkpoints[-1]) < steps and (steps, last) not in self._lengths:
            self._lengths.add((steps, last))
            notify(
                f"{node.place}: Runs stop at the last checkpoint, after {last:,} of the {steps:,} steps, "
                f"and are scored there. To run them all, add {steps} to `checkpoints`."
            )
        return checkpoints


class _EachSeed:
    """Stands for `{per: seed}` among an option's values."""


def _option_axis(node: Node, name: str, kind: Kind) -> list[object]:
    if isinstance(kind, Keywords) or kind.takes_list:
        items = node.items(name)
        if kind.takes_list and not any(isinstance(item.value, list | dict) for item in items):
            items = [node]
        with node.blame():
            values: list[object] = [kind.checked(name, item.plain(name)) for item in items]
    else:
        items = read_axis(node, name, whole=type(kind.default) is int, kept=["per"])
        values = [_option(item, name, kind.default) if item.thing is None else item.thing for item in items]
    return list(dict.fromkeys(values))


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
class _NoiseAxes:
    """The values that were given for some fields of `Noise`."""

    node: Node = field(compare=False)
    axes: tuple[tuple[str, tuple[Any, ...]], ...]

    @classmethod
    def read(cls, node: Node, fields: dict[str, Node]) -> "_NoiseAxes":
        return cls(node, tuple((key, _noise_axis(fields[key], key)) for key in NOISE_KINDS if key in fields))

    @property
    def size(self) -> int:
        return math.prod(len(axis) for _, axis in self.axes)

    def over(self, base: Noise) -> list[Noise]:
        """Return every combination, with `base` for the fields that were not given."""
        axes = dict(self.axes)
        noises = [replace(base, **dict(zip(axes, values, strict=True))) for values in product(*axes.values())]
        for noise in noises:
            if isinstance(noise.sigma, tuple) and len(noise.sigma) != noise.features:
                raise self.node.error(
                    f"The sigma vector has {len(noise.sigma)} values for {noise.features} noise features. "
                    "Give one value for each feature, or one number for all."
                )
        return noises


def _with_noise(problems: _Noiseless, base: Noise) -> list[ProblemRequest]:
    return [replace(problem, noise=noise) for problem, axes in problems for noise in axes.over(base)]


def _noise_fields(node: Node) -> dict[str, Node]:
    is_none = isinstance(node.value, str) and node.value.lower() == "none"
    return {} if is_none else node.fields("noise", NOISE_KINDS)


def _noise_axis(node: Node, key: str) -> tuple[Any, ...]:
    what, kind = "The number of noise features" if key == "features" else key, NOISE_KINDS[key]

    def value(item: Node) -> Any:
        if key == "sigma" and isinstance(item.value, list):
            return tuple(each.checked(what, kind) for each in item.items(what))
        return item.checked(what, kind)

    return tuple(dict.fromkeys(map(value, read_axis(node, key, whole=key == "features"))))


def _tuned_values(problem: ProblemRequest, tune: Collection[str]) -> _TunedValues:
    options = dict(problem.options)
    return tuple((name, options.get(name)) for name in tune if name in problem.environment.options)
