"""Sample stores, which pin the results of the built-in learners and problems.

A sample is a folder in `samples/`. Its `project/` holds sweep files and the files that they name. They were
submitted in the order of their file names, which made `store.tar.xz`, and `expected.json.xz` holds the tables
that each gave straight afterwards. A sample is never regenerated or edited.

To pin a new built-in, or a new version of one, write sweeps in `samples/NAME/project/` and run:

    python tests/compatibility/stored.py NAME

The sample `first-release` was filled by that command with a checkout of commit b41d178 on `PYTHONPATH`,
and `outdated` with one of 8710e4c. `wrong.py` lists the numbers that a sample holds wrongly.
"""

import json
import lzma
import re
import shutil
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import gtdsweep
from gtdsweep.envs.catalogue import ENVIRONMENTS
from gtdsweep.learners import LEARNERS

FOLDER = Path(__file__).parent / "samples"
# Each is keyed by the column that names its members in a table.
BUILT_INS = {"learner": LEARNERS, "env": ENVIRONMENTS}
QUERY = """
    select env, label, lambda_, count(*) as cells, sum(diverged::int)::int as diverged, max(seed) as last_seed
    from cells group by all order by all
"""
TABLES = {
    "cells": lambda results: results.cells(),
    "configs": lambda results: results.configs(),
    "best": lambda results: results.best(),
    "top": lambda results: results.best(by="auc", top=3),
    "compare": lambda results: results.compare(holm=False),
    "transfer": lambda results: results.transfer(),
    "curves": lambda results: results.curves(),
    "held-out curves": lambda results: results.curves(holdout=True),
    "weights": lambda results: results.weights(),
    "held-out weights": lambda results: results.weights(holdout=True),
    "status": lambda results: pd.DataFrame([results.status()]),
    "sql": lambda results: results.sql(QUERY),
}


@dataclass(frozen=True)
class Sample:
    folder: Path

    @cached_property
    def expected(self):
        text = lzma.decompress((self.folder / "expected.json.xz").read_bytes()).decode()
        if '"rank_"' in text:  # atd's parameter had the name, and the column gave way
            text = text.replace('"rank"', '"max_rank"').replace('"rank_"', '"rank"')
        return json.loads(text)

    @property
    def sweeps(self):
        """The `name` and `tables` of each sweep file, in the order of submission."""
        return self.expected["sweeps"]

    @cached_property
    def format(self):
        with tarfile.open(self.folder / "store.tar.xz") as archive:
            description = next(each for each in archive if each.name.endswith("sweep.json"))
            return json.load(archive.extractfile(description))["format"]

    def unpack_store(self, destination):
        with tarfile.open(self.folder / "store.tar.xz") as archive:
            archive.extractall(destination, filter="data")
        return destination / "store"

    def submit(self, file, store):
        """A file that names atd's `rank` is submitted after the changelog's step."""
        path = self.folder / "project" / file
        if (text := re.sub(r"\brank:", "max_rank:", path.read_text())) != path.read_text():
            (path := store.parent / file).write_text(text)
        return submit(path, store)

    def is_current(self, row):
        """Whether the built-ins behind a row still have the versions that filled this sample."""
        then, now = self.expected["versions"], versions()
        used = [("learner", row["learner"]), ("env", row["env"]), ("env", row.get("tuned_env"))]
        return all(then[kind].get(name) == now[kind].get(name) for kind, name in used if name in then[kind])


def all_samples():
    return [Sample(folder) for folder in sorted(FOLDER.iterdir()) if folder.is_dir()]


def versions():
    # The first release gave its built-ins no versions of their own, so they count as version 1.
    return {
        kind: {name: getattr(built_in, "version", 1) for name, built_in in catalogue.items()}
        for kind, catalogue in BUILT_INS.items()
    }


def submit(file, store):
    return gtdsweep.submit(file, store, executor="inline", track="none")


def as_plain(frame):
    """A table as JSON can hold it, with every digit and its columns' types."""
    return {
        name: {"dtype": str(column.dtype), "values": [_plain_value(value) for value in column.tolist()]}
        for name, column in frame.items()
    }


def _plain_value(value):
    if isinstance(value, tuple | list | np.ndarray):
        return [_plain_value(each) for each in value]
    if pd.isna(value):
        return None
    return value.item() if isinstance(value, np.generic) else value


def rows_of(table):
    columns = [column["values"] for column in table.values()]
    return [dict(zip(table, values, strict=True)) for values in zip(*columns, strict=True)]


def fill(folder):
    if (folder / "expected.json.xz").exists():
        sys.exit(f"{folder.name} is already filled, and a sample is never regenerated. Add another.")
    with tempfile.TemporaryDirectory() as scratch:
        project = shutil.copytree(folder / "project", Path(scratch, "project")).resolve()
        sweeps = {file.name: _run(file, project / "store") for file in sorted(project.glob("*.yaml"))}
        # A store records where its user's files were, which must not be a place on this machine.
        for record in (project / "store").rglob("*.json"):
            record.write_bytes(record.read_bytes().replace(bytes(project), b"/project"))
        with tarfile.open(folder / "store.tar.xz", "w:xz") as archive:
            archive.add(project / "store", "store", filter=_without_owner)
    expected = json.dumps({"versions": versions(), "sweeps": sweeps})
    (folder / "expected.json.xz").write_bytes(lzma.compress(expected.encode()))


def _run(file, store):
    results, tables = submit(file, store), {}
    for name, read in TABLES.items():
        try:
            tables[name] = as_plain(read(results))
        except gtdsweep.InputError as error:
            print(f"{file.name} has no {name} table: {error}")
    return {"name": results.status()["name"], "tables": tables}


def _without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    fill(FOLDER / sys.argv[1])
