"""A pool is what has one winner: a label's groups on problems that differ only in the pooled columns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from gtdsweep.core.exceptions import InputError, suggest
from gtdsweep.core.scores import is_error
from gtdsweep.core.spelling import canonical_name
from gtdsweep.core.values import Setting
from gtdsweep.sweep.configurations import Configurations
from gtdsweep.sweep.model import Group, LearnerSpec, ProblemSpec, ReferenceScores, Sweep


@dataclass(frozen=True, eq=False)
class Pool:
    """Its groups have the same learner and configurations. Where nothing is pooled, there is one group."""

    groups: tuple[Group, ...]
    whole: Configurations  # those that were tuned, before any filter narrowed them
    across: tuple[str, ...] = ()
    is_scaled: bool = False
    all_groups: tuple[Group, ...] = ()  # if it has been narrowed to some of its problems

    @property
    def label(self) -> str:
        return self.groups[0].label

    @property
    def learner(self) -> LearnerSpec:
        return self.groups[0].learner

    @property
    def configurations(self) -> Configurations:
        return self.groups[0].configurations

    @property
    def axes(self) -> dict[str, tuple[float, ...]]:
        return self.configurations.axes

    @property
    def unlike_parameters(self) -> set[str]:
        """Those that each problem decides for itself, and on which its problems differ."""
        taken = self.configurations.from_problem
        return {name for name in taken if len({group.axes[name] for group in self.groups}) > 1}

    @property
    def size(self) -> int:
        return self.configurations.size

    @property
    def problems(self) -> list[ProblemSpec]:
        return [group.problem for group in self.groups]

    @property
    def problem_columns(self) -> dict[str, Setting]:
        """The columns that describe its problems, without the pooled ones."""
        return unpooled(self.groups[0].problem, self.across)

    @property
    def columns(self) -> dict[str, Setting]:
        return self.problem_columns | {"learner": self.learner.name, "label": self.label}

    @property
    def checkpoints(self) -> tuple[int, ...] | None:
        """None if its problems are scored at different steps, so that they have no mean learning curve."""
        first, *others = (problem.checkpoints for problem in self.problems)
        return first if all(other == first for other in others) else None

    def scales(self, metric: str) -> bool:
        return self.is_scaled and is_error(metric)

    def zero_score(self, metric: str, seeds: Sequence[int]) -> float:
        """Return the mean score of θ = 0 on these seeds, pooled and scaled as any other is."""

        def score(each: ProblemSpec | ReferenceScores) -> float:
            return each.zero_scores[metric] / (each.start_scores[metric] if self.scales(metric) else 1)

        return fmean(
            fmean(score(each.references_on(seed)) for seed in (seeds if each.instances else seeds[:1] or [0]))
            for each in self.problems
        )

    def having(self, configurations: Configurations) -> "Pool":
        return replace(self, groups=tuple(group.having(configurations) for group in self.groups))

    def keeping(self, is_kept: Callable[[Group], bool]) -> "Pool":
        """Return this pool on only some of its problems. There may be none."""
        return self._part(filter(is_kept, self.groups), self.across)

    def _part(self, groups: Iterable[Group], across: tuple[str, ...]) -> "Pool":
        return replace(self, groups=tuple(groups), across=across, all_groups=self.all_groups or self.groups)

    def with_every_problem(self) -> "Pool":
        return replace(self, groups=self.all_groups or self.groups).having(self.configurations)

    def only(self, config: int) -> "Pool":
        """Return this pool with just one of its configurations."""
        return self.having(self.configurations.only(config))

    def widened_to(self, wider: Configurations) -> "Pool":
        """Return this pool with more values on its axes, which its groups then list as `added`."""
        if wider == self.configurations:
            return self
        first = self.before_widening().axes
        new = {name: tuple(sorted(set(axis) - set(first[name]))) for name, axis in wider.axes.items()}
        return self._with_grid(wider, {name: values for name, values in new.items() if values})

    def before_widening(self) -> "Pool":
        if not (added := self.groups[0].added):
            return self
        return self._with_grid(self.configurations.where(lambda name, v: v not in added.get(name, ())), {})

    def _with_grid(self, grid: Configurations, added: dict[str, tuple[float, ...]]) -> "Pool":
        groups = (group.having(grid).model_copy(update={"added": added}) for group in self.groups)
        return replace(self, groups=tuple(groups), whole=grid)

    def apart(self) -> list["Pool"]:
        """Return a part for each of its problems. Every part still has the whole pool's winner."""
        return self.split_by(*self.across)

    def split_by(self, *columns: str) -> list["Pool"]:
        across = tuple(name for name in self.across if name not in columns)
        parts: dict[str, list[Group]] = {}
        for group in self.groups:
            parts.setdefault(repr(unpooled(group.problem, across)), []).append(group)
        return [self._part(part, across) for part in parts.values()]

    def moved_to(self, problems: Sequence[ProblemSpec]) -> "Pool":
        """Return the same learner and configurations on other problems, pooled where they differ."""
        groups = tuple(self.groups[0].model_copy(update={"problem": problem}) for problem in problems)
        return replace(self, groups=groups, across=differing(problems), all_groups=()).having(
            self.configurations
        )


def make_pools(groups: Iterable[Group], across: tuple[str, ...], is_scaled: bool) -> list[Pool]:
    members: dict[object, list[Group]] = {}
    for index, group in enumerate(groups):
        # An option that is None is no different from one that a problem lacks.
        settings = frozenset(item for item in unpooled(group.problem, across).items() if item[1] is not None)
        key = (group.label, settings) if across else index
        members.setdefault(key, []).append(group)
    pools = []
    for alike in members.values():
        shared = _shared_configurations(alike)
        pools.append(Pool(tuple(alike), shared, across, is_scaled).having(shared))
    return pools


def pools_of(sweep: Sweep) -> list[Pool]:
    return make_pools(sweep.groups, sweep.across, sweep.is_scaled)


def with_pools(sweep: Sweep, pools: Iterable[Pool]) -> Sweep:
    """Return the sweep with its groups as these pools have them."""
    groups = {_name(group): group for pool in pools for group in pool.groups}
    return sweep.model_copy(update={"groups": tuple(groups[_name(group)] for group in sweep.groups)})


def transfer_targets(sweep: Sweep, pools: Sequence[Pool]) -> list[list[list[ProblemSpec]]]:
    """For each of the sweep's pools, list the sets of problems that its winner is run on.

    Transfers to other noise give each problem of a pool its own target, and those are pooled in turn.
    """
    targets: dict[str, list[ProblemSpec]] = {}
    for transfer in sweep.transfers:
        targets.setdefault(_name(sweep.groups[transfer.group]), []).append(transfer.problem)
    return [
        [
            list({repr(problem.columns): problem for problem in alike}.values())
            for alike in zip(*(targets[_name(group)] for group in pool.groups), strict=False)
        ]
        if targets
        else []
        for pool in pools
    ]


def pooled_columns(wanted: Sequence[str], problems: Sequence[ProblemSpec]) -> tuple[str, ...]:
    """Return the columns that `across` stands for, in the spelling and order of the tables."""
    columns = {canonical_name(name): name for problem in problems for name in problem.columns}
    keys = {canonical_name(name) for name in wanted}
    for key in sorted(keys - columns.keys() - {"all"}):
        raise InputError(
            f"There is no problem column {key!r} to pool across. {suggest(key, [*columns.values(), 'all'])}"
        )
    if "all" in keys - columns.keys():
        return differing(problems) or ("env",)
    if "env" in keys:
        keys |= {key for key, name in columns.items() if any(name not in each.columns for each in problems)}
    return tuple(name for key, name in columns.items() if key in keys)


def unpooled(problem: ProblemSpec, across: tuple[str, ...]) -> dict[str, Setting]:
    return {name: value for name, value in problem.columns.items() if name not in across}


def differing(problems: Sequence[ProblemSpec]) -> tuple[str, ...]:
    """Return the columns on which these problems do not all agree."""
    columns = [problem.columns for problem in problems]
    names = dict.fromkeys(name for each in columns for name in each)
    return tuple(name for name in names if len({each.get(name) for each in columns}) > 1)


def _shared_configurations(groups: Sequence[Group]) -> Configurations:
    """Groups that were widened apart, and are pooled afterwards, have only some values in common."""
    first, *others = (groups[0].having(group.configurations).configurations for group in groups)
    if all(other == first for other in others):
        return first
    axes = [other.axes for other in others]
    return first.where(lambda name, value: all(value in each[name] for each in axes))


def _name(group: Group) -> str:
    return repr(group.columns)
