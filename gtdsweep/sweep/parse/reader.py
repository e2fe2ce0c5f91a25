"""A sweep file, or the same keys in a dict, to a checked `SweepRequest`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gtdsweep.core.files.paths import expanded
from gtdsweep.core.notices import notify, warn
from gtdsweep.core.scores import (
    AREA,
    NONZEROS,
    SUMMARIES,
    Score,
    check_compares_features,
    check_is_error,
    is_error,
    is_projected,
)
from gtdsweep.envs import METRICS, Noise
from gtdsweep.sweep.limits import MAX_CELLS, MAX_GROUP_SCORES, MAX_GROUPS, MAX_INSTANCES, MAX_SEEDS
from gtdsweep.sweep.model import FIRST_HOLDOUT_SEED, Submission
from gtdsweep.sweep.parse.axes import read_axis, read_integers
from gtdsweep.sweep.parse.document import dump, from_python, parse, read_text
from gtdsweep.sweep.parse.learners import read_learners
from gtdsweep.sweep.parse.names import NamesInUse
from gtdsweep.sweep.parse.node import Node
from gtdsweep.sweep.parse.overrides import read_overrides
from gtdsweep.sweep.parse.problems import ProblemReader, read_noise, read_targets
from gtdsweep.sweep.parse.search import read_search
from gtdsweep.sweep.parse.tune import read_tune
from gtdsweep.sweep.request import ProblemRequest, SweepRequest

_REQUIRED = {"seeds": "20", "envs": "[random-mdp-small]", "learners": "[gtd2, tdc]"}
_SECTIONS = ("noise", "grid", "select", "search", "transfer")
_OPTIONAL = ("name", "steps", "holdout_seeds", "checkpoints", "metrics", *_SECTIONS)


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
    fields = root.fields("A sweep", (*_REQUIRED, *_OPTIONAL))
    for key, example in _REQUIRED.items():
        if key not in fields:
            raise root.error(f"The sweep has no `{key}`. Add a line like `{key}: {example}`.")
    grid = fields.get("grid", fields["learners"])
    fields = dict.fromkeys(_SECTIONS, Node(None, root.place)) | fields
    name = fields.get("name", Node(Path(submission.file or "sweep").stem, root.place)).title("name")
    seeds, holdout = _seeds(fields["seeds"]), fields.get("holdout_seeds")
    select = fields["select"].fields("select", ("metric", "by", "across", "tune", "scale"))
    search, names = read_search(fields["search"]), NamesInUse()

    learners = read_learners(fields["learners"], fields["grid"].mapping("grid"), search, folder, names)
    search.check_used([each.configurations for each in learners])
    by = select["by"].choice("`by`", SUMMARIES) if "by" in select else "final"
    reader = ProblemReader(fields, folder, names, by_area=by == AREA)
    tuned = _tuned_problems(fields, len(learners), reader)
    tune = read_tune(select.get("tune"), tuned)
    problems = read_targets(fields["transfer"], tuned, len(learners), reader, tune)
    own = {each.environment.metric for first, targets in problems.items() for each in (first, *targets)}
    usual = min(filter(None, own), default="rmsve" if tune else "rmspbe")
    metrics, score = _scores(fields.get("metrics"), select, by, usual)
    if tune:
        with select["tune"].blame():
            check_compares_features(score.metric, f"Put `metric: {usual}` in `select`.")
    across = select["across"].items("`across`") if "across" in select and select["across"].value != [] else []
    request = SweepRequest(
        name=name,
        problems=problems,
        learners=learners,
        seeds=seeds,
        holdout_count=holdout.integer("holdout_seeds", 0, MAX_SEEDS) if holdout else len(seeds),
        metrics=metrics,
        select=score,
        across=tuple(node.text("`across`", "a problem column") for node in across),
        tune=tune,
        is_scaled="scale" in select and select["scale"].choice("`scale`", ("none", "start")) == "start",
        halving=search.halving,
        widen=search.widen,
        select_place=fields["select"].place,
        text=text,
        submission=submission,
    )
    _check_size(request, grid, fields["envs"])
    varies_lambda = any(len(each.configurations.axes.get("lambda", ())) > 1 for each in learners)
    if is_projected(score.metric) and varies_lambda:
        notify(f"{score.metric} is measured at λ = 0, which favours it. To choose λ, select by rmsve.")
    return request


def _seeds(node: Node) -> tuple[int, ...]:
    if isinstance(node.value, str):
        return tuple(range(node.integer("seeds", 1, MAX_SEEDS)))
    return read_integers(node, "seeds", 0, FIRST_HOLDOUT_SEED - 1, MAX_SEEDS)


def _scores(
    listed: Node | None, select: dict[str, Node], by: str, usual: str
) -> tuple[tuple[str, ...], Score]:
    """Return the metrics to store, and the score that picks winners."""
    nodes = read_axis(listed, "metrics") if listed else []
    metrics = [node.choice("A metric", (*METRICS, NONZEROS)) for node in nodes]
    metric = next(filter(is_error, metrics), usual)
    if "metric" in select:
        metric = select["metric"].choice("A metric", (*METRICS, NONZEROS))
        with select["metric"].blame():
            check_is_error(metric)
    return tuple(dict.fromkeys([*metrics, metric])), Score(metric, by)


def _tuned_problems(
    fields: dict[str, Node], learner_count: int, reader: ProblemReader
) -> list[ProblemRequest]:
    envs, noise = reader.read(fields["envs"]), read_noise(fields["noise"])
    fields["envs"].check_limit(
        len(envs) * noise.size * learner_count, MAX_GROUPS, "groups (problems × learners)", "Split the sweep."
    )
    if "sigma" in noise.axes and "features" not in noise.axes:
        warn(f"{noise.node.place}: noise has a sigma but no `features`, so no noise is added.")
    noises = noise.over(Noise())
    return [replace(problem, noise=each) for problem in envs for each in noises]


def _check_size(request: SweepRequest, grid: Node, envs: Node) -> None:
    sizes, seeds = [each.configurations.size for each in request.learners], len(request.seeds)
    advice = "Use a coarser grid or fewer seeds, or split the sweep."
    grid.check_limit(len(request.problems) * sum(sizes) * seeds, MAX_CELLS, "cells", advice)
    scores = max(sizes) * seeds * len(request.metrics) * len(SUMMARIES)
    grid.check_limit(scores, MAX_GROUP_SCORES, "scores in one group", "Use fewer configurations or metrics.")
    problems = (each for tuned, targets in request.problems.items() for each in (tuned, *targets))
    instances = sum(bool(each.per_seed) for each in problems) * len(sizes) * (seeds + request.holdout_count)
    envs.check_limit(instances, MAX_INSTANCES, "instances (problems × learners × seeds)", "Use fewer seeds.")
