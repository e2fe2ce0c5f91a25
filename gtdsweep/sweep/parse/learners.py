"""`learners` and `grid`: each entry's learner, label and configurations."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from gtdsweep.core.notices import notify
from gtdsweep.core.parameters import Parameter
from gtdsweep.core.spelling import canonical_name
from gtdsweep.core.user_code.references import Source
from gtdsweep.learners import Learner, find_learner
from gtdsweep.learners.catalogue import form_for, is_built_in, optional_parameters
from gtdsweep.learners.configuration import suggest_parameter
from gtdsweep.learners.optimizer import parameters_for
from gtdsweep.learners.schemes import SCHEME_PARAMETERS
from gtdsweep.sweep.limits import MAX_CELLS
from gtdsweep.sweep.parse.configurations import ConfigurationReader
from gtdsweep.sweep.parse.names import NamesInUse
from gtdsweep.sweep.parse.node import Node
from gtdsweep.sweep.parse.schemes import note_idle_betas, scheme_takers
from gtdsweep.sweep.parse.search import SearchKeys
from gtdsweep.sweep.request import LearnerRequest


@dataclass(frozen=True)
class _Entry:
    node: Node
    learner: Learner
    source: Source | None
    label: str
    axes: dict[str, Node]
    configs: list[Node]
    names_a_scheme: bool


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
    entries = _in_the_grids_forms(entries, grid, names)
    parameters = _parameters(list(entries.values()), grid, names)
    _check_grid(grid, parameters.values())
    trimmed: dict[str, dict[str, str]] = {}
    requests, count = [], 0
    for entry in entries.values():
        name, offered = entry.learner.name, parameters[entry.learner]
        reader = ConfigurationReader(name, offered, entry.node, trimmed.setdefault(name, {}))
        configurations = reader.read(grid, entry.axes, entry.configs, search)
        plain = tuple(parameter.plain() for parameter in offered)
        requests.append(LearnerRequest(entry.learner, entry.source, entry.label, plain, configurations))
        note_idle_betas(requests[-1])
        count += configurations.size
        entry.node.check_limit(count, MAX_CELLS, "cells for each seed", "Use a coarser grid.")
    for name, notes in trimmed.items():
        if notes:
            notify(f"Presets are trimmed to the range of {name}: {'; '.join(notes.values())}.")
    return requests


def _in_the_grids_forms(
    entries: dict[str, _Entry], grid: dict[str, Node], names: NamesInUse
) -> dict[str, _Entry]:
    """Give built-ins the optional parameters in `grid`, but for any that a user's learner has as its own."""
    users = (entry.learner for entry in entries.values() if not is_built_in(entry.learner))
    asked = grid.keys() - {key for learner in users for key in _keys(learner.all_parameters)}
    formed = {label: replace(each, learner=form_for(each.learner, asked)) for label, each in entries.items()}
    for entry in formed.values():
        with entry.node.blame():
            names.add_parameters(entry.learner.name, entry.learner.all_parameters)
    return formed


def _parameters(
    entries: list[_Entry], grid: dict[str, Node], names: NamesInUse
) -> dict[Learner, tuple[Parameter, ...]]:
    """Return each learner's own parameters, and the schemes' too if the sweep uses those."""
    places = {entry.learner: entry.node for entry in entries}
    parameters = {learner: learner.all_parameters for learner in places}
    for learner in scheme_takers(places, grid, any(entry.names_a_scheme for entry in entries)):
        parameters[learner] += tuple(SCHEME_PARAMETERS.values())
        with places[learner].blame():
            names.add_parameters(learner.name, parameters[learner])
    return parameters


def _keys(parameters: Iterable[Parameter]) -> list[str]:
    return [canonical_name(parameter.name) for parameter in parameters]


def _check_grid(grid: dict[str, Node], parameters: Iterable[tuple[Parameter, ...]]) -> None:
    known = list(dict.fromkeys(key for each in parameters for key in _keys(each)))
    for key, node in grid.items():
        if key not in known:
            advice = f"{suggest_parameter(key, known)} Otherwise remove it, or list a learner that has it."
            raise node.error(f"No listed learner has the parameter {key!r}. {advice}")


def _read_entry(node: Node, folder: Path, names: NamesInUse) -> _Entry:
    name, fields = node.entry("An entry of learners", "{name: tdc, alpha: 0.1}")
    reference = (
        name.thing if isinstance(name.thing, Learner) else name.text("A learner", "a name or a Learner")
    )
    with name.blame():
        learner, source = find_learner(reference, folder)
        names.add_parameters(learner.name, learner.all_parameters)
    label, keys = (
        fields.pop("label", Node(learner.name, name.place)).title("label"),
        _keys(learner.all_parameters),
    )
    configs = fields.pop("configs").items("configs") if "configs" in fields.keys() - keys else []
    names_a_scheme = False
    for given in (fields, *(config.mapping("A configuration") for config in configs)):
        for key, value in given.items():
            if key in optional_parameters(learner):
                learner, keys = form_for(learner, [key]), keys + optional_parameters(learner)
            if key in SCHEME_PARAMETERS and key not in keys:
                with value.blame():
                    keys, names_a_scheme = _keys(parameters_for(learner, [key])), True
            if key not in keys:
                others = optional_parameters(learner) + (["label", "configs"] if given is fields else [])
                raise value.error(
                    f"{learner.name} has no parameter {key!r}. {suggest_parameter(key, keys + others)}"
                )
    return _Entry(node, learner, source, label, fields, configs, names_a_scheme)
