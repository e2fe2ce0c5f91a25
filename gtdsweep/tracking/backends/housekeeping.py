"""Renaming and deleting a sweep's experiment. Either can be repeated after a kill, and then finishes.

Each returns what became of the experiment, as the end of a sentence, or nothing if there was none.
"""

from collections.abc import Callable

from mlflow import MlflowClient
from mlflow.entities import Experiment

from gtdsweep.core.exceptions import InputError
from gtdsweep.tracking.backends import experiments
from gtdsweep.tracking.backends.retries import persist, unless
from gtdsweep.tracking.content import names
from gtdsweep.tracking.content.ownership import Proofs, is_proven

_SET_ASIDE = r"( \(deleted \w+\))?"


def rename(client: MlflowClient, old: str, new: str, proofs: Proofs, only_check: bool) -> str:
    found = _active(experiments.namesakes(client, old))
    if not (experiment := experiments.ours_among(found, proofs)):
        return _left_alone(found)
    holders = experiments.namesakes(client, new)
    for holder in holders:
        is_anothers = names.OWNER in holder.tags and not is_proven(holder.tags, proofs)
        if not is_anothers and holder.experiment_id != experiment.experiment_id:
            freeing = "Restore and rename it" if holder.lifecycle_stage == "deleted" else "Rename it"
            raise InputError(
                f"MLflow already has an experiment {holder.name!r}, which is {holder.lifecycle_stage}. "
                f"{freeing} in MLflow's UI, or choose another name."
            )
    name = experiments.free_name(new, holders)
    if not only_check:
        _rename(client, experiment, name)
    return f"is now {name!r}"


def delete(client: MlflowClient, name: str, proofs: Proofs, clear: Callable[[Experiment, bool], None]) -> str:
    """`clear` removes our files, and also our runs if it is asked to."""
    found = _active(experiments.namesakes(client, name, _SET_ASIDE))
    if not (experiment := experiments.ours_among(found, proofs)):
        return _left_alone(found)
    number = experiment.experiment_id
    if any(names.LEVEL not in run.data.tags for run in experiments.search(client, number, "")):
        _untag(client, number, names.SUMMARY)
        clear(experiment, True)
        _untag(client, number, names.OWNER)  # the next sweep of this name may have it
        return "is kept for the runs that you added to it, and the sweep's runs are deleted"
    clear(experiment, False)
    _rename(client, experiment, f"{name} (deleted {number})")  # a deleted experiment still holds its name
    with unless("RESOURCE_DOES_NOT_EXIST"):
        persist(lambda: client.delete_experiment(number))
    return "is deleted"


def _active(found: list[Experiment]) -> list[Experiment]:
    return [each for each in found if each.lifecycle_stage == "active"]


def _left_alone(others: list[Experiment]) -> str:
    return "may be another store's, so it was left as it is" if others else ""


def _untag(client: MlflowClient, number: str, tag: str) -> None:
    with unless("RESOURCE_DOES_NOT_EXIST"):
        persist(lambda: client.delete_experiment_tag(number, tag))


def _rename(client: MlflowClient, experiment: Experiment, new: str) -> None:
    if names.FIRST_NAME not in experiment.tags:
        client.set_experiment_tag(experiment.experiment_id, names.FIRST_NAME, experiment.name)
    persist(lambda: client.rename_experiment(experiment.experiment_id, new))
