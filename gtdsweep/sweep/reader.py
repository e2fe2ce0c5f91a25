"""A sweep file, or the same keys in a dict, to a `Sweep` with the learners and problems that run it."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gtdsweep.core.files.paths import expanded
from gtdsweep.core.learn import CONTROL
from gtdsweep.core.notices import cautions, notice_scope, notify, warn
from gtdsweep.core.scores import AREA, REDUCTIONS, Score
from gtdsweep.core.summary import Summary
from gtdsweep.core.user_code.inspection.import_graph import imported_beside
from gtdsweep.core.user_code.references import files_loaded
from gtdsweep.core.values import Choice, Count, Flag
from gtdsweep.envs.metrics.errors import ONLINE_ERROR, RMSPBE, RMSVE
from gtdsweep.sweep.building import Builder
from gtdsweep.sweep.control_checks import usual_metric
from gtdsweep.sweep.definitions import Definitions
from gtdsweep.sweep.limits import MAX_CELLS, MAX_GROUP_SCORES, MAX_INSTANCES, MAX_SEEDS
from gtdsweep.sweep.model import FIRST_HOLDOUT_SEED, ProblemSpec, Submission, Sweep
from gtdsweep.sweep.parse.axes import read_integers
from gtdsweep.sweep.parse.document import dump, from_python, parse, read_text
from gtdsweep.sweep.parse.learners import LearnerEntry, read_learners, styles_of
from gtdsweep.sweep.parse.metrics import MetricReader
from gtdsweep.sweep.parse.names import NamesInUse
from gtdsweep.sweep.parse.node import Node, setting
from gtdsweep.sweep.parse.overrides import read_overrides
from gtdsweep.sweep.parse.problems import RUN_KEYS, ProblemReader
from gtdsweep.sweep.parse.tune import read_tune
from gtdsweep.sweep.pool_checks import check_selection
from gtdsweep.sweep.pools import pooled_columns
from gtdsweep.sweep.registry import Registry

_REQUIRED = {"envs": "[random-mdp-small]", "learners": "[gtd2, tdc]"}
_OPTIONAL = ("name", "learn", "test_episodes", "holdout_seeds", "metrics", "noise", "grid", "transfer")
_SECTIONS = {
    "select": ("metric", "by", "summary", "across", "tune", "scale"),
    "search": ("samples", "seed", "halving", "widen"),
}


def read_sweep(
    source: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Sequence[str] | Mapping[str, Any] = (),
    *,
    solve: bool = True,
    cores: int = 1,
    when_named: Callable[[str], object] = lambda _: None,
) -> tuple[Sweep, Registry]:
    """Read a sweep from a file or a dict. Any mistake raises an `InputError` that says where it is.

    `overrides` are `KEY=VALUE` strings, as `--set` takes them, or a mapping from dotted keys to values.
    Without `solve`, the sweep has its keys and sizes, which are all that an estimate needs. A learner is
    refused if this machine lacks the memory to run it on so many `cores` at once. `when_named` is given the
    name once the keys are checked and the user's files are imported, before any problem is built.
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
        comment = "".join(f"# {line}\n" for line in f"--set {override.text}".splitlines())
        text = text.removesuffix("\n") + "\n" + comment
    submission = Submission(file=file, sets=tuple(each.text for each in sets), text=dump(root))
    with files_loaded() as loaded:
        sweep, registry = read_keys(
            root, folder, text, submission, NamesInUse(), solve=solve, cores=cores, when_named=when_named
        )
    imports = sorted({(name, imported_beside(path, seen)) for name, path, seen in loaded})
    return sweep.changed(imports=tuple(imports)), registry


@notice_scope()
def read_keys(
    root: Node,
    folder: Path,
    text: str,
    submission: Submission,
    names: NamesInUse,
    *,
    solve: bool,
    cores: int = 1,
    when_named: Callable[[str], object] = lambda _: None,
) -> tuple[Sweep, Registry]:
    """Paths in the sweep start from `folder`. Every key and limit is checked before a problem is built."""
    fields, absent = _fields(root), Node(None, root.place)
    name = fields.get("name", Node(Path(submission.file or "sweep").stem, root.place)).title("name")
    learn, learners = read_learners(fields, folder, names)
    usual_by = AREA if learn == CONTROL else "final"
    by = fields["select.by"].choice("`by`", REDUCTIONS) if "select.by" in fields else usual_by
    reader = ProblemReader(fields, folder, names, len(learners), by == AREA, learn)
    tuned = reader.tuned(fields["envs"], fields.get("noise", absent))
    tune = read_tune(_items(fields, "select.tune"), tuned, reader.environments)
    problems = reader.targets(fields.get("transfer", absent), tuned, tune)
    seeds, holdout_count = _seeds_of(root, fields, bool(reader.is_recorded))
    own = (each.metric for each in reader.environments.values() if each.metric)
    usual = min(own, default=RMSVE.name if tune else RMSPBE.name)
    if reader.is_recorded:
        usual, by = ONLINE_ERROR.name, by if "select.by" in fields else AREA
    if learn == CONTROL:
        usual = usual_metric(reader.places, reader.environments, seeds[0])
    scoring = MetricReader(folder)
    metrics, chosen = scoring.read(fields.get("metrics"), fields.get("select.metric"), usual)
    with fields.get("metrics", absent).blame():
        names.add_metrics(metrics)
    if tune:
        with fields["select.tune"].blame():
            chosen.check_chooses(among_features=True, remedy=f"Put `metric: {usual}` in `select`.")
    sweep = Sweep(
        name=name,
        learn=learn,
        seeds=seeds,
        holdout_count=holdout_count,
        metrics=metrics,
        select=Score(chosen, by, _summary(fields, holdout_count, bool(reader.is_recorded))),
        own_metrics=tuple(scoring.own),
        tune=tune,
        is_scaled=setting(fields, "select.scale", Choice(("none", "start"))) == "start",
        halving=setting(fields, "search.halving", Flag()),
        widen=setting(fields, "search.widen", Flag()),
        text=text,
        submission=submission,
        groups=(),
        styles=styles_of(learners),
    )
    across = [each.text("`across`", "a problem column") for each in _items(fields, "select.across")]
    _check_sizes(sweep, problems, learners, fields)
    when_named(name)
    definitions = Definitions(sweep, reader.environments, reader.places)
    if usual == RMSPBE.name:
        # Where few states matter, wrong values can have a Bellman error of 0 in them all, as θ = 0 often has.
        metrics, other = scoring.read(fields.get("metrics"), fields.get("select.metric"), RMSVE.name)
        if other != chosen and definitions.have_interest():
            sweep = sweep.changed(metrics=metrics, select=sweep.select._replace(metric=other))
    _note_idle_widening(sweep, learners, fields)
    sweep = Builder(sweep, learners, definitions, registry := Registry(sweep), solve, cores).build(problems)
    with fields.get("select", absent).blame():
        sweep = sweep.changed(across=pooled_columns(across, [group.problem for group in sweep.groups], tune))
        check_selection(sweep)
    return sweep.changed(cautions=cautions()), registry


def _fields(root: Node) -> dict[str, Node]:
    """Return the sweep's values by dotted key. A key that is unknown, or required and absent, is refused."""
    fields = root.fields("A sweep", ["seeds", *_REQUIRED, *RUN_KEYS, *_OPTIONAL, *_SECTIONS])
    for key, example in _REQUIRED.items():
        if key not in fields:
            raise root.error(f"The sweep has no `{key}`. Add a line like `{key}: {example}`.")
    for name in (name for name in _SECTIONS if name in fields):
        fields |= {f"{name}.{key}": node for key, node in fields[name].fields(name, _SECTIONS[name]).items()}
    return fields


def _items(fields: dict[str, Node], key: str) -> list[Node]:
    return fields[key].items(key) if key in fields and fields[key].value != [] else []


def _seeds_of(root: Node, fields: dict[str, Node], is_recorded: bool) -> tuple[tuple[int, ...], int]:
    """Return the tuning seeds, and how many are held out."""
    if not (is_recorded or "seeds" in fields):
        raise root.error("The sweep has no `seeds`. Add a line like `seeds: 20`.")
    seeds = _seeds(fields["seeds"]) if "seeds" in fields else (0,)
    held_out = setting(fields, "holdout_seeds", Count(len(seeds), high=MAX_SEEDS))
    if not is_recorded:
        return seeds, held_out
    if seeds != (0,) or held_out > 1:
        notify(
            "A recorded log has one order, so it has one tuning seed and one held-out seed: its two halves."
        )
    return (0,), min(held_out, 1)


def _summary(fields: dict[str, Node], held_out: int, is_recorded: bool) -> Summary:
    if not (node := fields.get("select.summary")):
        return Summary.MEAN
    summary = Summary(node.choice("`summary`", [each.value for each in Summary]))
    if is_recorded and summary.is_robust:
        notify(f"A recorded log has one run on each half, so `summary: {summary}` changes nothing.")
        return Summary.MEAN
    if lack := summary.lack(held_out):
        warn(f"{node.place}: {lack}")
    return summary


def _seeds(node: Node) -> tuple[int, ...]:
    if isinstance(node.value, str):
        return tuple(range(node.integer("seeds", 1, MAX_SEEDS)))
    return read_integers(node, "seeds", 0, FIRST_HOLDOUT_SEED - 1, MAX_SEEDS)


def _check_sizes(
    sweep: Sweep,
    problems: dict[ProblemSpec, list[ProblemSpec]],
    learners: list[LearnerEntry],
    fields: dict[str, Node],
) -> None:
    grids, node = [each.configurations for each in learners], fields.get("grid", fields["learners"])
    seeds, sizes = len(sweep.seeds), [grid.size for grid in grids]
    advice = "Use a coarser grid or fewer seeds, or split the sweep."
    node.check_limit(len(problems) * sum(sizes) * seeds, MAX_CELLS, "cells", advice)
    scores = max(sizes) * seeds * len(sweep.metrics) * len(REDUCTIONS)
    node.check_limit(scores, MAX_GROUP_SCORES, "scores in one group", "Use fewer configurations or metrics.")
    per_seed = sum(bool(each.per_seed) for tuned, targets in problems.items() for each in (tuned, *targets))
    count, things = per_seed * len(grids) * (seeds + sweep.holdout_count), "problems × learners × seeds"
    fields["envs"].check_limit(count, MAX_INSTANCES, f"instances ({things})", "Use fewer seeds.")


def _note_idle_widening(sweep: Sweep, learners: list[LearnerEntry], fields: dict[str, Node]) -> None:
    grids = [each.configurations for each in learners]
    if sweep.widen and not any(len(axis) > 1 for grid in grids for axis in grid.free_axes.values()):
        place = fields["search"].place
        warn(f"{place}: `widen` extends axes that list two or more values, and there is none.")
