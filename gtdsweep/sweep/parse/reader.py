"""A sweep file, or the same keys in a dict, to a checked `SweepRequest`."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gtdsweep.core.exceptions import suggest
from gtdsweep.core.files.paths import expanded
from gtdsweep.core.metric import Metric
from gtdsweep.core.notices import notify, warn
from gtdsweep.core.scores import (
    AREA,
    SUMMARIES,
    Score,
)
from gtdsweep.core.spelling import canonical_name, listed
from gtdsweep.core.values import Count, Kind
from gtdsweep.envs.metrics import all_metrics
from gtdsweep.sweep.limits import (
    MAX_CELLS,
    MAX_GROUP_SCORES,
    MAX_INSTANCES,
    MAX_SAMPLES,
    MAX_SEEDS,
)
from gtdsweep.sweep.model import FIRST_HOLDOUT_SEED, Key, Submission, SweepSettings
from gtdsweep.sweep.parse.axes import SearchKeys, read_axis, read_integers
from gtdsweep.sweep.parse.document import dump, from_python, parse, read_text
from gtdsweep.sweep.parse.learners import read_learners
from gtdsweep.sweep.parse.names import NamesInUse
from gtdsweep.sweep.parse.node import Node
from gtdsweep.sweep.parse.overrides import read_overrides
from gtdsweep.sweep.parse.problems import ProblemReader
from gtdsweep.sweep.request import LearnerRequest, ProblemRequest, SweepRequest

_REQUIRED = {"seeds": "20", "envs": "[random-mdp-small]", "learners": "[gtd2, tdc]"}
_PLAIN = {
    name: key
    for name, field in SweepSettings.model_fields.items()
    for key in field.metadata
    if isinstance(key, Key)
}
_KEYS = (
    *_REQUIRED, "name", "steps", "checkpoints", "metrics", "noise", "grid", "transfer",
    "select.metric", "select.by", "select.across", "select.tune", "search.samples", "search.seed",
    *(key.path for key in _PLAIN.values()),
)  # fmt: skip


def read_sweep(
    source: str | os.PathLike[str] | Mapping[str, Any], overrides: Sequence[str] | Mapping[str, Any] = ()
) -> SweepRequest:
    """Read a sweep from a file or a dict. Any mistake raises an `InputError` that says where it is.

    `overrides` are `KEY=VALUE` strings, as `--set` takes them, or a mapping from dotted keys to values.
    """
    if isinstance(source, Mapping):
        root = from_python(source, "sweep")
        text, folder, file = dump(root), Path.cwd(), None
    else:
        path = expanded(source)
        text, folder, file = read_text(path), path.absolute().parent, path.name
        root = parse(text, lambda line: f"{path}, line {line}")
    root.mapping("A sweep")
    for override in (sets := read_overrides(overrides)):
        root = override.apply(root)
        text = text.removesuffix("\n") + "\n" + override.comment
    submission = Submission(file=file, sets=tuple(each.text for each in sets), text=dump(root))
    return read_keys(root, folder, text, submission)


def read_keys(root: Node, folder: Path, text: str, submission: Submission) -> SweepRequest:
    """Paths in the sweep start from `folder`."""
    fields, absent = _fields(root), Node(None, root.place)
    name = fields.get("name", Node(Path(submission.file or "sweep").stem, root.place)).title("name")
    seeds, names = _seeds(fields["seeds"]), NamesInUse()
    plain = {
        setting: key.convert(fields[key.path].checked(key.path, key.kind))
        for setting, key in _PLAIN.items()
        if key.path in fields
    }
    learners = _learners(fields, folder, names)
    by = fields["select.by"].choice("`by`", SUMMARIES) if "select.by" in fields else "final"
    reader = ProblemReader(fields, folder, names, len(learners), by_area=by == AREA)
    tuned = reader.tuned(fields["envs"], fields.get("noise", absent))
    tune = _tune(fields.get("select.tune"), tuned)
    problems = reader.targets(fields.get("transfer", absent), tuned, tune)
    own = {each.environment.metric for first, targets in problems.items() for each in (first, *targets)}
    usual = min(filter(None, own), default="rmsve" if tune else "rmspbe")
    metrics, score = _scores(fields.get("metrics"), fields.get("select.metric"), by, usual)
    with fields.get("metrics", absent).blame():
        names.add_metrics(metrics)
    if tune:
        with fields["select.tune"].blame():
            score.metric.check_chooses(among_features=True, remedy=f"Put `metric: {usual}` in `select`.")
    plain.setdefault("holdout_count", len(seeds))
    settings = SweepSettings(
        name=name, seeds=seeds, metrics=metrics, select=score, tune=tune, text=text, submission=submission,
        **plain,
    )  # fmt: skip
    across = _across(fields.get("select.across"))
    request = SweepRequest(settings, problems, learners, across, fields.get("select", absent).place)
    _check_size(request, fields.get("grid", fields["learners"]), fields["envs"])
    grids = [each.configurations for each in learners]
    if settings.widen and not any(len(axis) > 1 for grid in grids for axis in grid.free_axes.values()):
        warn(
            f"{fields['search'].place}: `widen` extends axes that list two or more values, and there is none."
        )
    if score.metric.is_projected and any(len(grid.axes.get("lambda", ())) > 1 for grid in grids):
        notify(f"{score.metric} is measured at λ = 0, which favours it. To choose λ, select by rmsve.")
    return request


def _fields(root: Node) -> dict[str, Node]:
    """Return the sweep's values by dotted key. A key that is unknown, or required and absent, is refused."""
    sections: dict[str, list[str]] = {}
    for section, *inner in (path.split(".") for path in _KEYS):
        sections.setdefault(section, []).extend(inner)
    fields = root.fields("A sweep", sections)
    for key, example in _REQUIRED.items():
        if key not in fields:
            raise root.error(f"The sweep has no `{key}`. Add a line like `{key}: {example}`.")
    return fields | {
        f"{section}.{key}": value
        for section, node in fields.items()
        if sections[section]
        for key, value in node.fields(section, sections[section]).items()
    }


def _learners(fields: dict[str, Node], folder: Path, names: NamesInUse) -> list[LearnerRequest]:
    samples, seed = fields.get("search.samples"), fields.get("search.seed")
    search = SearchKeys(
        samples.integer("search.samples", 1, MAX_SAMPLES) if samples else None,
        seed.checked("search.seed", Count()) if seed else 0,
    )
    grid = fields["grid"].mapping("grid") if "grid" in fields else {}
    learners = read_learners(fields["learners"], grid, search, folder, names)
    if samples and not any(each.configurations.drawn for each in learners):
        raise fields["search"].error(
            "`samples` draws from distributions, but no learner's parameter has one. "
            "Give one like `alpha: {log_uniform: [1e-5, 1]}`, or remove `samples`."
        )
    return learners


def _across(node: Node | None) -> tuple[str, ...]:
    items = node.items("`across`") if node and node.value != [] else []
    return tuple(item.text("`across`", "a problem column") for item in items)


def _seeds(node: Node) -> tuple[int, ...]:
    if isinstance(node.value, str):
        return tuple(range(node.integer("seeds", 1, MAX_SEEDS)))
    return read_integers(node, "seeds", 0, FIRST_HOLDOUT_SEED - 1, MAX_SEEDS)


def _scores(
    listed: Node | None, chosen: Node | None, by: str, usual: str
) -> tuple[tuple[Metric, ...], Score]:
    """Return the metrics to store, and the score that picks winners."""
    nodes = read_axis(listed, "metrics") if listed else []
    known = all_metrics()
    metrics = [known[node.choice("A metric", known)] for node in nodes]
    metric = next((each for each in metrics if each.chooses), known[usual])
    if chosen:
        metric = known[chosen.choice("A metric", known)]
        with chosen.blame():
            metric.check_chooses()
    return tuple(dict.fromkeys([*metrics, metric])), Score(metric, by)


def _check_size(request: SweepRequest, grid: Node, envs: Node) -> None:
    settings, sizes = request.settings, [each.configurations.size for each in request.learners]
    seeds = len(settings.seeds)
    advice = "Use a coarser grid or fewer seeds, or split the sweep."
    grid.check_limit(len(request.problems) * sum(sizes) * seeds, MAX_CELLS, "cells", advice)
    scores = max(sizes) * seeds * len(settings.metrics) * len(SUMMARIES)
    grid.check_limit(scores, MAX_GROUP_SCORES, "scores in one group", "Use fewer configurations or metrics.")
    problems = (each for tuned, targets in request.problems.items() for each in (tuned, *targets))
    instances = sum(bool(each.per_seed) for each in problems) * len(sizes) * (seeds + settings.holdout_count)
    envs.check_limit(instances, MAX_INSTANCES, "instances (problems × learners × seeds)", "Use fewer seeds.")


def _tune(node: Node | None, problems: Sequence[ProblemRequest]) -> dict[str, tuple[float, float]]:
    """Return the options that `select.tune` names, in the tables' order, each with the ends of its range."""
    if node is None or node.value == []:
        return {}
    named = [_tunable(item, problems) for item in node.items("`tune`")]
    names = {*named, *(other for name in named for other in _dependents(name, problems))}
    kinds = (item for problem in problems for item in problem.environment.options.items())
    tune = {name: _ends(kind) for name, kind in kinds if name in names}
    for problem in problems:
        for name in (name for name in tune if name in problem.environment.options):
            if name not in problem.environment.representation:
                offered = listed(problem.environment.representation)
                others = f", which can name {offered} there" if offered else ""
                raise node.error(
                    f"{name} cannot be tuned on {problem.env}. It changes what is predicted or how that is "
                    f"scored, so the easiest problem would win. Remove it from `tune`{others}."
                )
            if name in problem.per_seed:
                raise node.error(f"{name} follows the seed, so it cannot be tuned. List its values.")
    return tune


def _tunable(node: Node, problems: Sequence[ProblemRequest]) -> str:
    options = {canonical_name(name): name for each in problems for name in each.environment.options}
    if (key := canonical_name(node.text("`tune`", "an option of a problem"))) in options:
        return options[key]
    offered = dict.fromkeys(name for each in problems for name in each.environment.representation)
    raise node.error(
        f"`tune` names options that choose a problem's features, and {key!r} is not one. "
        f"{suggest(key, offered)} A learner's parameters are always tuned."
    )


def _dependents(name: str, problems: Sequence[ProblemRequest]) -> list[str]:
    """Return the options that have no effect with some values of this one, as `order` has none with tiles."""
    used: dict[object, dict[object, set[str]]] = {}
    for problem in problems:
        if (value := (options := dict(problem.options)).get(name)) is not None:
            own = (each for each in problem.environment.representation if options.get(each) is not None)
            used.setdefault(problem.environment, {}).setdefault(value, set()).update(own)
    by_value = (each.values() for each in used.values())
    return [other for sets in by_value for other in set.union(*sets) - set.intersection(*sets)]


def _ends(kind: Kind) -> tuple[float, float]:
    kind = getattr(kind, "kind", kind)  # of its values, if it may be null
    return getattr(kind, "low", -math.inf), getattr(kind, "high", math.inf)
