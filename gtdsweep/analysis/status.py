"""How far a stored sweep has come, and what its search skipped or added."""

from pathlib import Path
from typing import Any

from gtdsweep.core.exceptions import InputError, RunError
from gtdsweep.core.notices import warn
from gtdsweep.store.record import Record
from gtdsweep.sweep.model import Sweep, outdated_remark
from gtdsweep.sweep.pools import Pool, pools_of
from gtdsweep.tuning.tuner import Tuner

COLUMNS = ("name", "state", "cells", "done", "diverged", "failed", "error")


def status(record: Record) -> dict[str, Any]:
    """The state is `running`, `failed`, `incomplete` (it was interrupted) or `done`.

    With halving, `skipped` counts the cells that it will not run. With widening, `added` counts its cells.
    `outdated` says why results from an earlier version may be wrong, if they may.
    """
    running, sweep, failures = record.is_running(), record.sweep(), record.failures()
    done = diverged = 0
    for group in sweep.groups:
        cells = record.read("cells", group, sweep.seeds, sweep.required_columns, [])
        done, diverged = done + int(cells.done.sum()), diverged + int(cells.diverged.sum())
    pools = pools_of(sweep)
    left = sweep.cell_count - done
    if sweep.halving:
        left = sum(Tuner.of_stored(sweep, pool, record).left_in_grid() for pool in pools)
    finished = left == 0 and record.is_finished()
    state = "running" if running else "failed" if failures else "done" if finished else "incomplete"
    failed = sum(failure["cells"] for failure in failures)
    error = failures[0]["error"] if failures else ""
    row = dict(
        zip(COLUMNS, (sweep.name, state, sweep.cell_count, done, diverged, failed, error), strict=True)
    )
    if sweep.halving:
        row["skipped"] = sweep.cell_count - done - left
    if sweep.widen:
        configs = sum(len(pool.problems) * (pool.size - pool.before_widening().size) for pool in pools)
        row["added"] = configs * len(sweep.seeds)
    if remark := outdated_remark(sweep.groups):
        row["outdated"] = remark
    return row


def of_every_sweep(store: Path) -> list[dict[str, Any]]:
    """One that cannot be read gets a warning, and does not hide the others."""
    rows = []
    for record in Record.all(store):
        try:
            rows.append(status(record))
        except (InputError, RunError) as error:
            warn(str(error))
    return rows


def search_notes(record: Record, sweep: Sweep) -> list[str]:
    """Say what halving skipped, and what widening added."""
    notes = []
    if sweep.halving:
        notes.append("Halving skips {skipped:,} of the grid's {cells:,} cells.".format_map(status(record)))
    if sweep.widen:
        notes += widening_notes(pools_of(sweep)) or ["Widening added no values."]
    return notes


def widening_notes(pools: list[Pool]) -> list[str]:
    """Give each widened axis as a sweep file would have it."""
    notes, columns = [], [pool.problem_columns for pool in pools]
    telling = [name for name in columns[0] if any(each.get(name) != columns[0][name] for each in columns)]
    for pool, place in zip(pools, columns, strict=True):
        where = ", ".join(f"{name}={place[name]}" for name in telling if name in place)
        owner = f"{pool.label} ({where})" if where else pool.label
        for name, added in pool.groups[0].added.items():
            notes.append(
                f"Widening added {_listed(added)} to {name} for {owner}, "
                f"which makes it {name}: [{_listed(pool.axes[name])}]"
            )
    return notes


def _listed(values: tuple[float, ...]) -> str:
    return ", ".join(repr(value).removesuffix(".0") for value in values)
