"""`--dry-run`: a sweep's size, and about how much time and disk it takes."""

import math
import time
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from gtdsweep.analysis.status import widening_notes
from gtdsweep.core.notices import notify
from gtdsweep.envs.gymnasium import forecast
from gtdsweep.learners import Learner
from gtdsweep.learners.configuration import schemes_in
from gtdsweep.learners.learner import ADAPTIVE
from gtdsweep.run.dependencies import Dependencies
from gtdsweep.run.plan import Block, Planner, blocks_in
from gtdsweep.run.settings import Settings
from gtdsweep.run.timers import SolveTimer, values_seconds
from gtdsweep.store.record import Record
from gtdsweep.sweep.model import Group, Sweep
from gtdsweep.sweep.pools import Pool, pools_of, with_pools
from gtdsweep.sweep.registry import Registry
from gtdsweep.tracking.destination import Destination
from gtdsweep.tracking.tracker import choose_level, run_count
from gtdsweep.tuning.tuner import Missing, Tuner
from gtdsweep.worker.prediction import dense_shares

# Measured on the machine of docs/performance.md.
_PROBE_SECONDS = 0.0045
_START_SECONDS = {"inline": 3.0, "ray": 9.0}
_TRACKING_START_SECONDS, _TRACKED_RUN_SECONDS = 4.0, 0.3e-3
_TRACKING_START_BYTES, _TRACKED_RUN_BYTES = 1_000_000, 3800
_SCORE_BYTES = 6
_CONFIGS_SAMPLED = 10_000


def estimate(sweep: Sweep, registry: Registry, record: Record, settings: Settings) -> pd.DataFrame:
    """Return a row for the whole sweep, and one for the part that the store lacks."""
    sweep = Dependencies(sweep, registry, record).keyed_sweep()
    planner = Planner(sweep, registry, settings.engine, settings.cells_per_task)
    slowness, rows = _slowness(), []
    solves = SolveTimer(registry)
    simulators = {each.simulator.digest: each.simulator for each in registry.simulated if each.simulator}
    rollouts, step_seconds = values_seconds(registry), cache(forecast.step_seconds)
    tuners = [Tuner(sweep, pool, record) for pool in pools_of(sweep)]
    lacking = [block for tuner in tuners for missing in tuner.all_missing() for block in blocks_in(missing)]
    reached = [tuner.pool for tuner in tuners]
    # What widening has added so far counts as if the file listed it.
    sweep = with_pools(sweep, map(Pool.having, pools_of(sweep), (pool.configurations for pool in reached)))
    winning = {repr(group.columns) for pool in reached for group in pool.only(pool.size // 2).groups}
    for part, blocks in {"whole sweep": _whole(sweep, record), "still to run": lacking}.items():
        groups = {id(block.group): block.group for block in blocks}.values()
        cells, configs = sum(block.cells for block in blocks), sum(group.size for group in groups)
        reruns = [
            Block(group, np.array([group.size // 2]), sweep.seeds + sweep.holdout_seeds)
            for group in groups
            if repr(group.columns) in winning
        ]
        seconds = sum(_seconds(each, planner, solves, settings.cores, slowness) for each in (blocks, reruns))
        simulated = [
            planner.recordings.steps(key) * step_seconds(simulators[key[0]])
            for key in planner.unrecorded(blocks + reruns)
        ]
        timed = rollouts + max(sum(simulated) / settings.cores, *simulated, 0.0)
        seconds += _START_SECONDS[settings.executor] if blocks else 0
        numbers = cells * len(sweep.score_columns)
        size = (
            numbers + sum(block.cells * _stored_length(block.group, len(sweep.metrics)) for block in reruns)
        ) * _SCORE_BYTES
        if blocks and settings.track != "none":
            destination = Destination.choose(settings.tracking_uri, record.store)
            runs = (
                run_count(sweep, choose_level(sweep, settings.track, destination)) * cells // sweep.cell_count
            )
            seconds += _TRACKING_START_SECONDS + runs * _TRACKED_RUN_SECONDS
            size = 2 * size + _TRACKING_START_BYTES + runs * _TRACKED_RUN_BYTES
        rows.append(
            (part, len(groups), configs, cells, round(seconds * slowness + timed), round(size / 1e6, 1))
        )
    table = pd.DataFrame(rows, columns=["part", "groups", "configurations", "cells", "seconds", "disk_mb"])
    _notify_of_searches(sweep, reached, int(table["cells"][0]), has_ended=not lacking)
    _notify_of_dense_cost(sweep, planner)
    return table


def _seconds(blocks: list[Block], planner: Planner, solves: SolveTimer, cores: int, slowness: float) -> float:
    """Estimate the time of blocks that run together."""
    total = longest = 0.0
    for block in blocks:
        work = planner.work(block)
        if (share := solves.share(block, work)) is not None:
            work = replace(work, solving=[each * share / slowness for each in work.solving])
        total += len(block.seeds) * work.seconds(
            _surviving(block, planner.learners[block.group.label].learner)
        )
        longest = max(longest, work.batch + work.by_bundle.max(initial=0))  # no task is less than a bundle
    return max(total / cores, longest)


def _whole(sweep: Sweep, record: Record) -> list[Block]:
    blocks: list[Block] = []
    for pool in pools_of(sweep):
        marks = Tuner(sweep, pool, record).forecast()
        for group, span in zip(pool.groups, pool.spans, strict=True):
            blocks += blocks_in(Missing(group, sweep.seeds, marks[span]))
    return blocks


def _notify_of_searches(sweep: Sweep, reached: list[Pool], cells: int, has_ended: bool) -> None:
    if sweep.halving:
        notify(f"Halving skips about {sweep.cell_count - cells:,} of the grid's {sweep.cell_count:,} cells.")
    for message in widening_notes(reached):
        notify(message)
    if sweep.widen and not has_ended:
        notify(
            "Widening may add values, and probes a wide grid with about a thousand cells for each axis "
            "besides α. The cells to come are not counted here."
        )


def _notify_of_dense_cost(sweep: Sweep, planner: Planner) -> None:
    notices = []
    for group in (each for each in sweep.groups if each.problem.active is not None):
        if shares := dense_shares(group, planner.learners[group.label]):
            some = "" if math.isclose(sum(shares.values()), 1) else " in some configurations"
            where = f"on the sparse features of {group.problem.env}{some}"
            notices.append(f"{group.label} runs at dense cost {where}: {'; '.join(shares)}.")
    for notice in dict.fromkeys(notices):
        notify(notice)


def _stored_length(group: Group, metric_count: int) -> int:
    """Count the numbers of a run that take space. Weights that no sparse step reaches compress to nothing."""
    problem = group.problem
    unreached = max(0, problem.width - problem.steps * (problem.active or problem.width))
    return problem.run_length(metric_count) - unreached


def _surviving(block: Block, learner: Learner) -> float:
    """Count configurations by their cost, given that steps above 2 / features mostly diverge at once."""
    if learner.has_matrices or learner.family == ADAPTIVE:  # it scales its own steps, so α says little
        return len(block.configs)
    some = block.configs[
        np.linspace(0, len(block.configs) - 1, min(len(block.configs), _CONFIGS_SAMPLED), dtype=int)
    ]
    values = block.group.configurations.values(some)
    alpha = values.get("alpha", np.zeros(1)) * (schemes_in(learner, values) == 0)  # a scheme bounds its steps
    features = block.group.problem.active or block.group.problem.width
    return len(block.configs) * float(np.where(alpha * features > 2, 0.15, 1).mean())


def _slowness() -> float:
    """Return this machine's time for a little work, over that of the machine that the costs come from."""
    times = []
    for _ in range(20):
        started = time.perf_counter()
        sum(i * i for i in range(50_000))
        times.append(time.perf_counter() - started)
    # So short a probe swings far more with a busy neighbour than a sweep does, so it is only half believed.
    return (min(times) / _PROBE_SECONDS) ** 0.5
