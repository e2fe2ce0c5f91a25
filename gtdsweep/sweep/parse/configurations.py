"""One learner's configurations, from its axes, its `configs` and its distributions."""

import math
from collections.abc import Sequence
from itertools import product

from gtdsweep.core.constants import ProblemParameter
from gtdsweep.core.exceptions import suggest
from gtdsweep.core.parameters import Parameter
from gtdsweep.core.spelling import canonical_name
from gtdsweep.core.values import INFINITY
from gtdsweep.sweep.configurations import Configurations, Factor, joint_factor
from gtdsweep.sweep.limits import MAX_SAMPLES
from gtdsweep.sweep.parse.axes import DISTRIBUTIONS, PRESETS, Distribution, SearchKeys, draw, read_axis
from gtdsweep.sweep.parse.node import Node


class ConfigurationReader:
    """What a preset loses to the learner's ranges is noted in `trimmed`, by parameter."""

    def __init__(
        self, learner: str, parameters: Sequence[Parameter], entry: Node, trimmed: dict[str, str]
    ) -> None:
        self._learner, self._entry, self._trimmed = learner, entry, trimmed
        self._parameters = {canonical_name(each.name): each for each in parameters}

    def read(
        self, grid: dict[str, Node], own: dict[str, Node], configs: list[Node], search: SearchKeys
    ) -> Configurations:
        given, rows = grid | own, [config.mapping("A configuration") for config in configs]
        for key in own:
            if rows and all(key in row for row in rows):
                raise own[key].error(f"{key} is given here and in every one of `configs`. Keep one.")
        listed = [key for key in self._parameters if any(key in row for row in rows)]
        rest = [key for key in self._parameters if key not in listed]
        drawn = [key for key in rest if key in given and _is_distribution(given[key])]
        factors = [{self._name(key): self._axis(key, given, self._entry)} for key in rest if key not in drawn]
        factors += [self._listed(listed, configs, given)] if listed else []
        factors += [self._drawn(drawn, given, search)] if drawn else []
        # Ties go to the configuration with the lowest number, so the factors follow the parameters' order.
        order = [parameter.name for parameter in self._parameters.values()]
        factors.sort(key=lambda factor: order.index(next(iter(factor))))
        omitted = (self._parameters[key] for key in rest if key not in given)
        return Configurations(
            factors=tuple(factors),
            drawn=tuple(map(self._name, drawn)),
            from_problem={
                each.name: each.idle_until for each in omitted if isinstance(each, ProblemParameter)
            },
        )

    def _name(self, key: str) -> str:
        return self._parameters[key].name

    def _listed(self, keys: list[str], configs: list[Node], given: dict[str, Node]) -> Factor:
        """A configuration that leaves out what others state takes that parameter's axis, or its default."""
        rows: list[tuple[float, ...]] = []
        for config in configs:
            nodes = given | config.mapping("A configuration")
            axes = [self._axis(key, nodes, config) for key in keys]
            count = len(rows) + math.prod(map(len, axes))
            config.check_limit(count, MAX_SAMPLES, "listed configurations", "Use a grid for some parameters.")
            rows += product(*axes)
        return joint_factor([self._name(key) for key in keys], rows)

    def _drawn(self, keys: list[str], given: dict[str, Node], search: SearchKeys) -> Factor:
        distributions = [self._distribution(given[key], self._parameters[key]) for key in keys]
        if search.samples is None:
            raise given[keys[0]].error(
                f"{keys[0]} is a distribution, so the sweep must say how many points to draw. "
                "Add a line like `search: {samples: 64}`."
            )
        return joint_factor(
            [self._name(key) for key in keys], draw(distributions, search.samples, search.seed)
        )

    def _distribution(self, node: Node, parameter: Parameter) -> Distribution:
        name = parameter.name
        (kind, ends), *others = node.fields(name, DISTRIBUTIONS).items()
        if not parameter.is_number:
            raise node.error(f"{name} is {parameter.range}, so it cannot be drawn. List its values.")
        if others or not isinstance(ends.value, list) or len(ends.value) != 2:
            raise node.error(
                f"Write a distribution of {name} with its two ends, like {{{kind}: [0.001, 1]}}."
            )
        low, high = (end.number(name) for end in ends.value)
        if kind == "log_uniform" and min(low, high) <= 0:
            raise node.error(
                f"A log_uniform range of {name} cannot reach 0 or below. Its ends are values, not exponents: "
                "write it like {log_uniform: [1e-5, 1]}."
            )
        if low >= high:
            raise node.error(f"The range of {name} must rise, but it goes from {low:g} to {high:g}.")
        for end in ends.value:
            self._values(end, parameter)
        return Distribution(low, high, is_log=kind == "log_uniform", is_whole=parameter.whole)

    def _axis(self, key: str, given: dict[str, Node], owner: Node) -> tuple[float, ...]:
        parameter = self._parameters[key]
        if key in given:
            items = read_axis(given[key], key)
            return tuple(sorted({value for item in items for value in self._values(item, parameter)}))
        if parameter.default is None:
            place = "this entry" if owner is self._entry else "this configuration"
            raise owner.error(
                f"{self._learner} needs {key}, which has no default. Give it in `grid` or in {place}."
            )
        if isinstance(parameter, ProblemParameter) and owner is not self._entry:
            raise owner.error(
                f"Other configurations give {key}, so this one cannot take it from the problem. "
                "Give it here too, or move this one to an entry with its own label."
            )
        return (parameter.stored(parameter.default),)

    def _values(self, node: Node, parameter: Parameter) -> list[float]:
        """Return the one value that a node gives, or a preset's many."""
        name = parameter.name
        if parameter.is_limit and node.text(name, "a number").lower() in INFINITY:
            return [math.inf]
        if not parameter.is_number or not node.text(name, "a number")[:1].isalpha():
            return [parameter.stored(node.checked(f"{name} of {self._learner}", parameter.kind))]
        preset = _preset(node, canonical_name(name))
        kept = [float(value) for value in preset if parameter.allows(value)]
        if not kept:
            raise node.error(
                f"{name} of {self._learner} must be {parameter.range}, and no preset value is. List values."
            )
        if dropped := [f"{value:g}" for value in preset if value not in kept]:
            self._trimmed[name] = f"{name} is {parameter.range}, which leaves out {', '.join(dropped)}"
        return kept


def _is_distribution(node: Node) -> bool:
    return isinstance(node.value, dict) and not node.value.keys().isdisjoint(DISTRIBUTIONS)


def _preset(node: Node, key: str) -> tuple[float, ...]:
    word = node.text(key).lower()
    presets = {name: grids[key] for name, grids in PRESETS.items() if key in grids}
    if word not in presets:
        advice = suggest(word, presets) if presets else f"No preset covers {key}, so list its values."
        raise node.error(f"{key} must be a number or a preset, not {node.value!r}. {advice}")
    return presets[word]
