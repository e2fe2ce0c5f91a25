"""Filling gaps: tasks go to the executor, and their rows to the collector."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import takewhile

import numpy as np

from gtdsweep.core.notices import notify_once
from gtdsweep.run.collector import Collector
from gtdsweep.run.executors import Executor, Outcome
from gtdsweep.run.executors.inline import InlineExecutor
from gtdsweep.run.ledger import Ledger
from gtdsweep.run.plan import Gap, Planner
from gtdsweep.run.progress import Progress
from gtdsweep.run.settings import Settings
from gtdsweep.store.record import Record
from gtdsweep.sweep.model import LearnerSpec, ProblemSpec
from gtdsweep.worker.reads import LEARNER, PROBLEM, take_reads


class Runner:
    """The executor starts only if something has to run, and lasts as long as `stack`."""

    _planner: Planner  # which `start` gives it

    def __init__(self, record: Record, ledger: Ledger, settings: Settings, stack: ExitStack) -> None:
        self._record, self._ledger, self._settings, self._stack = record, ledger, settings, stack
        self.collector = Collector(record)
        stack.callback(lambda: self.collector.flush())  # an interruption keeps what is done

    def start(self, planner: Planner) -> None:
        """Take up a sweep, or the same one under new keys, for which its recordings are still good."""
        if hasattr(self, "_planner"):
            planner.recordings = self._planner.recordings
        self._planner, self.collector = planner, Collector(self._record)

    def run(self, title: str, gaps: list[Gap], *, as_cells: bool, probes: Collection[Gap] = ()) -> None:
        """Raises `NewSources` if the user's code reads something that the keys do not cover.

        The user did not ask for the `probes` among the gaps, so one that fails does not fail the sweep.
        """
        suspects: list[Gap] = []
        executor, collector, ledger = self._executor, self.collector, self._ledger
        self._simulate(gaps)
        ledger.check_keys()
        tasks = takewhile(lambda _: not ledger.new_source, self._planner.tasks(gaps, executor.cpus))
        work = {id(gap): self._planner.seconds(gap) for gap in gaps}
        with Progress(title, sum(gap.cells for gap in gaps), sum(work.values())) as progress:
            for finished in executor.run(tasks):
                for gap, task, outcome in finished:
                    share = work[id(gap)] * task.cells / gap.cells
                    outcome = self._checked(
                        outcome, {PROBLEM: [gap.group.problem], LEARNER: [gap.group.learner]}
                    )
                    if isinstance(outcome, str):
                        if gap not in probes:
                            collector.add_failure(gap.group, task.cells, outcome)
                        elif task.configs > 1:  # one probe's error ends its whole task
                            configs = gap.group.configurations.find(task.parameters)[0]
                            suspects += [Gap(gap.group, each, task.seeds) for each in configs[:, None]]
                        else:
                            notify_once(f"Widening passes over a probe that failed: {outcome}")
                        progress.advance(0, 0, share)
                    elif not ledger.new_source:
                        collector.add(gap.group, outcome, as_cells=as_cells)
                        progress.advance(task.cells, int(np.count_nonzero(outcome["diverged_at"])), share)
                collector.flush_if_due()
        collector.flush()
        ledger.check_keys()
        if suspects:
            self.run("Probes, one by one", suspects, as_cells=as_cells, probes=set(suspects))

    def _simulate(self, gaps: list[Gap]) -> None:
        """A simulation that fails is left to the tasks, whose cells then fail with its error."""
        if not (missing := self._planner.unrecorded(gaps)):
            return
        recordings = self._planner.recordings
        with Progress("Simulated seeds", len(missing), sum(map(recordings.steps, missing))) as progress:
            for finished in self._executor.run(recordings.simulations(missing)):
                for key, simulation, outcome in finished:
                    outcome = self._checked(outcome, {PROBLEM: self._ledger.sharing(key[0])})
                    if not isinstance(outcome, str):
                        recordings.add(key, outcome)
                    progress.advance(1, 0, simulation.steps)

    def _checked(self, outcome: Outcome, parts: Mapping[str, Sequence[ProblemSpec | LearnerSpec]]) -> Outcome:
        for part, source, digest in [] if isinstance(outcome, str) else take_reads(outcome):
            for spec in parts[part]:
                if error := self._ledger.enter(spec, source, digest):
                    return error
        return outcome

    @cached_property
    def _executor(self) -> Executor:
        if self._settings.executor == "inline":
            return InlineExecutor()
        from gtdsweep.run.executors.on_ray import ray_executor

        return self._stack.enter_context(ray_executor(self._settings.address, self._settings.cpus))
