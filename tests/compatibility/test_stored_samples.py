"""Today's code reads, reproduces and reuses the cells of the sample stores. `stored.py` describes them."""

import math
from dataclasses import replace
from functools import cache, partial

import gymnasium
import numpy as np
import pandas as pd
import pytest
import scipy
from compatibility.stored import BUILT_INS, TABLES, all_samples, as_plain, rows_of
from compatibility.wrong import (
    WRONG_ROWS,
    had_tuning_zero_score,
    had_wrong_areas,
    is_area,
    is_in_doubt,
    right_part,
    was_wrong,
)

import gtdsweep

SAMPLES = all_samples()
SUBMITTED = [(sample, file) for sample in SAMPLES for file in sample.sweeps]
# A store shows each sweep as it was last submitted.
SHOWN = list({(sample, sample.sweeps[file]["name"]): (sample, file) for sample, file in SUBMITTED}.values())
NAMES = [(kind, name) for kind, catalogue in BUILT_INS.items() for name in catalogue]
# In these tables a row depends on no other learner than its own.
RERUN_TABLES = ["cells", "best", "transfer", "curves", "held-out curves", "weights", "held-out weights"]
TEXT = str(pd.Series(["text"]).dtype)  # pandas 2 holds text as objects
# Older SciPy finds the t distribution's quantiles to fewer digits, which shows in an interval's end near 0.
ABSOLUTE_TOLERANCE = 1e-11 if np.lib.NumpyVersion(scipy.__version__) < "1.17.0" else 1e-12


@pytest.fixture(scope="module", autouse=True)
def cliff():
    """A sample names it by the version that it has in later releases of Gymnasium."""
    with pytest.MonkeyPatch.context() as patch:
        if (id_ := "CliffWalking-v1") not in gymnasium.registry:
            patch.setitem(gymnasium.registry, id_, replace(gymnasium.spec("CliffWalking-v0"), id=id_))
        yield


def for_each(sweeps):
    ids = [f"{sample.folder.name}/{file}" for sample, file in sweeps]
    return pytest.mark.parametrize(("sample", "file"), sweeps, ids=ids)


def is_close(now, then):
    """Another kind of CPU rounds differently."""
    if isinstance(now, float) and isinstance(then, float):
        return math.isclose(now, then, rel_tol=1e-9, abs_tol=ABSOLUTE_TOLERANCE)
    return now == then


def differences(now, then):
    """The places where today's rows differ from the stored ones. Today's may have more columns."""
    if len(now) != len(then):
        return [f"there are {len(now)} rows, and there were {len(then)}"]
    return [
        f"{name} is {ours.get(name)!r}, and was {value!r}"
        for ours, theirs in zip(now, then, strict=True)
        for name, value in theirs.items()
        if name not in ours or not is_close(ours[name], value)
    ]


def assert_same_tables(results, sample, file, compared=lambda row: row):
    for name, then in sample.sweeps[file]["tables"].items():
        now = as_plain(TABLES[name](results))
        assert [column for column in now if column in then] == list(then), name
        types = {c: TEXT if then[c]["dtype"] == "str" else then[c]["dtype"] for c in then}
        assert {c: now[c]["dtype"] for c in then} == types, name
        rows = [compared(_without_blank_holdout(row) if name == "top" else row) for row in rows_of(then)]
        assert differences(rows_of(now), rows)[:5] == [], name


def _without_blank_holdout(row):
    """The winner by another score than the sweep's used to have no held-out score."""
    is_gained = row.get("rank", 1) == 1 and row["holdout"] is None
    return {name: value for name, value in row.items() if not (is_gained and name.startswith("holdout"))}


def stored_cells(sample, file):
    return rows_of(sample.sweeps[file]["tables"]["cells"])


def is_users_code(row):
    """Whether a row comes from a user's Python learner or Python problem."""
    return row["learner"] not in BUILT_INS["learner"] or ":" in row["env"]


@for_each(SHOWN)
def test_a_stored_sweep_gives_the_tables_that_it_gave_then(sample, file, tmp_path):
    """Old areas are shown only where they chose the winners, and are then marked as outdated."""
    results = gtdsweep.load(sample.sweeps[file]["name"], sample.unpack_store(tmp_path))
    are_replaced = had_wrong_areas(sample, file) and results._stored.sweep.select.by != "area"

    def kept(row):
        moved = "zero_score" if had_tuning_zero_score(sample, file) else None
        return {k: v for k, v in row.items() if k != moved and not (are_replaced and is_area(k))}

    assert_same_tables(results, sample, file, kept)
    for row in rows_of(as_plain(results.cells())):
        assert bool(row.get("outdated")) == is_in_doubt(sample, file, row)


@pytest.fixture(scope="module")
def rerun(tmp_path_factory):
    """Runs a sweep file once in an empty store, and gives the rows of its tables."""

    @cache
    def run(sample, file):
        results = sample.submit(file, tmp_path_factory.mktemp("store"))
        names = [name for name in RERUN_TABLES if name in sample.sweeps[file]["tables"]]
        return {name: rows_of(as_plain(TABLES[name](results))) for name in names}

    return run


@for_each([each for each in SHOWN if had_wrong_areas(*each)])
def test_an_old_area_is_replaced_by_a_right_one_or_marked(sample, file, tmp_path, rerun):
    """One is blank only if a replay needs a user's files, which are not beside this store."""
    cells = gtdsweep.load(sample.sweeps[file]["name"], sample.unpack_store(tmp_path)).cells()
    for shown, right in zip(rows_of(as_plain(cells)), rerun(sample, file)["cells"], strict=True):
        for name in filter(is_area, shown) if not shown.get("outdated") else ():
            needs_files = any(shown[kind] not in BUILT_INS[kind] for kind in BUILT_INS)
            assert is_close(shown[name], right[name]) or (needs_files and shown[name] is None)


def holds(sample, file, row):
    """Whether a submit must give a stored row again."""
    return sample.is_current(row) and not was_wrong(sample, file, row)


def changes(rerun, is_wanted):
    """A line for each table of each sweep in which the wanted rows have changed."""
    lines = []
    for sample, file in SUBMITTED:
        for name, table in sample.sweeps[file]["tables"].items():
            then = [row for row in rows_of(table) if name in RERUN_TABLES and is_wanted(row)]
            if then := [right_part(sample, file, row) for row in then if holds(sample, file, row)]:
                now = [
                    row for row in rerun(sample, file)[name] if is_wanted(row) and holds(sample, file, row)
                ]
                if found := differences(now, then):
                    lines.append(f"  {sample.folder.name}/{file}, {name}: {found[0]}")
    return "\n".join(lines)


@pytest.mark.parametrize(("kind", "name"), NAMES)
def test_a_built_in_still_gives_its_stored_results(rerun, kind, name):
    if changed := changes(rerun, lambda row: row[kind] == name):
        pytest.fail(
            f"The results of the {kind} {name!r} have changed, so new cells would mix with stored ones.\n"
            f"{changed}\n"
            f"If you changed {name!r} on purpose, raise its `version` and pin it with a new sample, "
            "as tests/compatibility/stored.py explains. A changed learner also fails this test for the "
            "problems that it ran on, and a changed problem for its learners; those keep their versions.",
            pytrace=False,
        )


def test_users_own_learners_and_problems_still_give_their_stored_results(rerun):
    assert changes(rerun, lambda row: any(row[kind] not in BUILT_INS[kind] for kind in BUILT_INS)) == ""


def test_every_built_in_is_pinned_by_a_sample():
    pinned = {
        (kind, row[kind])
        for sample, file in SUBMITTED
        for row in stored_cells(sample, file)
        if holds(sample, file, row) and not row["diverged"]
        for kind in BUILT_INS
    }
    unpinned = [name for kind, name in NAMES if (kind, name) not in pinned]
    assert not unpinned, (
        f"No sample holds cells of {', '.join(unpinned)} at today's versions. "
        "Add one, as tests/compatibility/stored.py explains."
    )


@for_each(SUBMITTED)
def test_submitting_a_stored_sweep_again_reruns_only_what_was_wrong(sample, file, tmp_path):
    store, tables = sample.unpack_store(tmp_path), sample.sweeps[file]["tables"]
    before = set(store.rglob("*.parquet"))
    results = sample.submit(file, store)
    after = set(store.rglob("*.parquet"))
    assert before <= after

    # A group has one row in `best` and one folder in `cells`. Its transfers have a folder each in `curves`.
    groups, transfers = rows_of(tables["best"]), rows_of(tables.get("transfer", {}))
    for kind, rows in (("cells", groups), ("curves", groups + transfers)):
        may_rerun = sum(is_users_code(row) or not holds(sample, file, row) for row in rows)
        grown = {path.parent for path in after - before if path.parent.parent.name == kind}
        assert len(grown) <= may_rerun, f"Stored {kind} were run again."
        assert len(grown) >= sum(was_wrong(sample, file, row) for row in rows), f"Wrong {kind} were kept."

    is_kept, compared = partial(holds, sample, file), partial(right_part, sample, file)
    now, then = rows_of(as_plain(results.cells())), stored_cells(sample, file)
    assert not any("outdated" in row for row in now)
    if all(map(is_kept, groups + transfers)):
        assert_same_tables(results, sample, file, compared)
    else:
        assert differences([*filter(is_kept, now)], [*map(compared, filter(is_kept, then))]) == []


@for_each([(sample, file) for sample, file in SUBMITTED if (sample.folder.name, file) in WRONG_ROWS])
def test_a_submit_replaces_what_was_wrong_with_what_an_empty_store_gets(sample, file, tmp_path, rerun):
    now = rows_of(as_plain(sample.submit(file, sample.unpack_store(tmp_path)).cells()))
    assert differences(now, rerun(sample, file)["cells"]) == []
