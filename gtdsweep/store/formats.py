"""The store's JSON files, in the present format and in earlier ones. Reading never rewrites a file."""

import json
import re
from pathlib import Path
from typing import Any

from gtdsweep.core.exceptions import InputError, RunError
from gtdsweep.core.files.atomic import write_atomically
from gtdsweep.store.outdated import faults_of
from gtdsweep.version import FORMAT

Json = dict[str, Any]


def write_json(path: Path, **contents: Any) -> None:
    write_atomically(path, json.dumps({"format": FORMAT, **contents}).encode())


def read_json(path: Path) -> Json:
    check_format(path)
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise damaged(path, error) from error


def check_format(path: Path) -> None:
    stated = re.match(rb'\{\s*"format": *(\d+)', path.read_bytes())
    if stated and int(stated[1]) > FORMAT:
        raise InputError(
            f"{path} has store format {int(stated[1])}, from a newer gtdsweep. Upgrade to read it."
        )


def damaged(path: Path, cause: object) -> RunError:
    return RunError(f"{path} is damaged ({cause}). Submit the sweep again: its cells are kept.")


def current_sweep(description: Json) -> Json:
    """Return the sweep of a sweep.json file, as the present format has it."""
    sweep, stored_as = description["sweep"], description["format"]
    if stored_as == 1:
        sweep = _from_format_1(sweep)
    if stored_as <= 2:
        for group, faults in zip(sweep["groups"], faults_of(sweep), strict=True):
            group |= {"format": stored_as, "faults": faults}
    for each in (*sweep["groups"], *sweep["transfers"]):
        each["problem"].pop("caveats", None)
    return sweep


def _from_format_1(sweep: Json) -> Json:
    """Its keys had every option in them, and named users' code by a digest of its text."""

    def identified(spec: Json, name: str) -> Json:
        source = spec["source"]
        return spec | {"built_in": source is None, "identity": source["digest"] if source else name}

    for each in (*sweep["groups"], *sweep["transfers"]):
        problem = each["problem"]
        noise = {name: problem.pop(f"noise_{name}") for name in ("features", "sigma", "mode")}
        problem["noise"] = noise | {"normalize": problem.pop("normalize")}
        problem["real_width"] = problem["width"] - noise["features"]
        each["problem"] = identified(problem, problem["env"]) | {"options_in_key": list(problem["options"])}
    for group in sweep["groups"]:
        group["learner"] = identified(group["learner"], group["learner"]["name"])
        group["configurations"] = {"factors": [{name: axis} for name, axis in group.pop("axes").items()]}
    sweep["select"] = sweep.pop("select_metric"), sweep.pop("select_by")
    sweep["summaries"] = "final", "auc"
    return sweep
