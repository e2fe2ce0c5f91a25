"""`learners` and `grid`: each entry's learner, label and configurations."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from gtdsweep.core.notices import notify
from gtdsweep.core.parameters import Parameter
from gtdsweep.core.spelling import canonical_name
from gtdsweep.core.user_code.references import Source
from gtdsweep.learners import Learner
from gtdsweep.learners.catalogue import find_learner
from gtdsweep.learners.configuration import no_such_parameter, suggest_parameter
from gtdsweep.learners.optimizer import parameters_of, why_no_scheme
from gtdsweep.learners.rules.td import CLIP
from gtdsweep.learners.schemes import OPTIMIZER, SCHEME_PARAMETERS, SCHEMES
from gtdsweep.sweep.limits import MAX_CELLS
from gtdsweep.sweep.parse.axes import SearchKeys
from gtdsweep.sweep.parse.configurations import ConfigurationReader
from gtdsweep.sweep.parse.names import NamesInUse
from gtdsweep.sweep.parse.node import Node
from gtdsweep.sweep.request import LearnerRequest

# In a user's rule these names usually mean something else, so one key of `grid` may not set both.
_UNSHARED = SCHEME_PARAMETERS | {CLIP.name: CLIP}


@dataclass(frozen=True)
class _Entry:
    node: Node
    learner: Learner
    source: Source | None
    label: str
    parameters: dict[str, Parameter]
    axes: dict[str, Node]
    configs: list[Node]


def read_learners(
    learners: Node, grid: dict[str, Node], search: SearchKeys, folder: Path, names: NamesInUse
) -> list[LearnerRequest]:
    entries: dict[str, _Entry] = {}
    for node in learners.items("learners"):
        entry = _read_entry(node, folder, names)
        if entry.label in entries:
            raise node.error(
                f"The label {entry.label!r} is taken by {entries[entry.label].node.place}. "
                f"Give one entry its own, like {{name: {entry.learner.name}, label: second}}."
            )
        entries[entry.label] = entry
    for key, node in grid.items():
        _check_grid_key(key, node, entries.values())
    _note_skipped_schemes(grid, entries.values())
    trimmed: dict[str, dict[str, str]] = {}
    requests, count = [], 0
    for entry in entries.values():
        name, offered = entry.learner.name, list(entry.parameters.values())
        reader = ConfigurationReader(name, offered, entry.node, trimmed.setdefault(name, {}))
        configurations = reader.read(grid, entry.axes, entry.configs, search)
        plain = tuple(parameter.plain() for parameter in offered)
        requests.append(LearnerRequest(entry.learner, entry.source, entry.label, plain, configurations))
        _note_idle_betas(requests[-1])
        count += configurations.size
        entry.node.check_limit(count, MAX_CELLS, "cells for each seed", "Use a coarser grid.")
    for name, notes in trimmed.items():
        if notes:
            notify(f"Presets are trimmed to the range of {name}: {'; '.join(notes.values())}.")
    return requests


def _check_grid_key(key: str, node: Node, entries: Collection[_Entry]) -> None:
    takers = [entry for entry in entries if key in entry.parameters]
    if not takers and key in SCHEME_PARAMETERS:
        first = next(iter(entries)).learner
        raise node.error(
            f"{key} needs a learner that takes a step-size scheme. {first.name} does not. "
            f"{why_no_scheme(first)}"
        )
    if not takers:
        known = list(dict.fromkeys(name for entry in entries for name in entry.parameters))
        advice = f"{suggest_parameter(key, known)} Otherwise remove it, or list a learner that has it."
        raise node.error(f"No listed learner has the parameter {key!r}. {advice}")
    ours = [entry.label for entry in takers if entry.parameters[key] is _UNSHARED.get(key)]
    users = [entry.label for entry in takers if entry.label not in ours]
    if ours and users:
        raise node.error(
            f"{key} is a parameter of your own in {users[0]}, and a built-in one in {ours[0]}, so `grid` "
            "would set both. Give it in the entries that it is meant for instead."
        )


def _note_skipped_schemes(grid: dict[str, Node], entries: Collection[_Entry]) -> None:
    for key in (key for key in grid if key in SCHEME_PARAMETERS):
        others = dict.fromkeys(entry.learner.name for entry in entries if key not in entry.parameters)
        if others and any(entry.parameters.get(key) is SCHEME_PARAMETERS[key] for entry in entries):
            notify(
                f"{', '.join(others)} can take no step-size scheme, and will run without the grid's {key}."
            )
            return


def _note_idle_betas(request: LearnerRequest) -> None:
    """Say so if an entry is given values of a beta that none of its schemes uses."""
    if OPTIMIZER not in request.parameters:
        return
    axes = request.configurations.axes
    chosen = {OPTIMIZER.shown(value) for value in axes[OPTIMIZER.name]}
    for beta in SCHEME_PARAMETERS.values():
        if chosen <= set(beta.ignored_by) and axes[beta.name] != (beta.default,):
            users = ", ".join(name for name in SCHEMES if name not in beta.ignored_by)
            notify(f"{beta.name} has no effect on {request.label} unless its optimizer is one of {users}.")


def _read_entry(node: Node, folder: Path, names: NamesInUse) -> _Entry:
    name, fields = node.entry("An entry of learners", "{name: tdc, alpha: 0.1}")
    reference = (
        name.thing if isinstance(name.thing, Learner) else name.text("A learner", "a name or a Learner")
    )
    with name.blame():
        learner, source = find_learner(reference, folder)
        parameters = {canonical_name(each.name): each for each in parameters_of(learner)}
        names.add_parameters(learner.name, parameters.values())
    label = fields.pop("label", Node(learner.name, name.place)).title("label")
    configs = fields.pop("configs").items("configs") if "configs" in fields.keys() - parameters else []
    for given in (fields, *(config.mapping("A configuration") for config in configs)):
        for key, value in given.items():
            if key not in parameters:
                others = ["label", "configs"] if given is fields else []
                raise value.error(no_such_parameter(learner, key, [*parameters, *others]))
    return _Entry(node, learner, source, label, parameters, fields, configs)
