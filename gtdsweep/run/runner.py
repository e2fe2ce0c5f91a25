"""Filling blocks: tasks go to the executor, and their rows to the collector."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import takewhile

import numpy as np

from gtdsweep.core.notices import notify_once
from gtdsweep.core.progress import Bar
from gtdsweep.run.collector import Collector
from gtdsweep.run.dependencies import Dependencies
from gtdsweep.run.executors.executor import Executor, Outcome
from gtdsweep.run.executors.inline import InlineExecutor
from gtdsweep.run.plan import Block, Planner
from gtdsweep.run.settings import Settings
from gtdsweep.store.record import Record
from gtdsweep.sweep.model import LearnerSpec, ProblemSpec
from gtdsweep.worker.reads import LEARNER, PROBLEM, take_reads


class Runner:
    """The executor starts only if something has to run, and lasts as long as `stack`."""

    def __init__(
        self,
        planner: Planner,
        dependencies: Dependencies,
        record: Record,
        settings: Settings,
        stack: ExitStack,
    ) -> None:
        self._planner, self._dependencies, self._settings, self._stack = (
            planner,
            dependencies,
            settings,
            stack,
        )
        self.collector = Collector(record)
        stack.callback(self.collector.flush)  # an interruption keeps what is done

    def run(self, title: str, blocks: list[Block], *, as_cells: bool, probes: Collection[Block] = ()) -> None:
        """Raises `NewDependency` if the user's code reads something that the keys do not cover.

        The user did not ask for the `probes` among the blocks, so one that fails does not fail the sweep.
        """
        suspects: list[Block] = []
        executor, collector, dependencies = self._executor, self.collector, self._dependencies
        self._simulate(blocks)
        dependencies.check_keys()
        tasks = takewhile(lambda _: not dependencies.new_source, self._planner.tasks(blocks, executor.cpus))
        work = {block: self._planner.seconds(block) for block in blocks}
        with Progress(title, sum(block.cells for block in blocks), sum(work.values())) as progress:
            for finished in executor.run(tasks):
                for block, task, outcome in finished:
                    share = work[block] * task.cells / block.cells
                    outcome = self._checked(
                        outcome, {PROBLEM: [block.group.problem], LEARNER: [block.group.learner]}
                    )
                    if isinstance(outcome, str):
                        if block not in probes:
                            collector.add_failure(block.group, task.cells, outcome)
                        elif task.configs > 1:  # one probe's error ends its whole task
                            configs = block.group.configurations.find(task.parameters)[0]
                            suspects += [Block(block.group, each, task.seeds) for each in configs[:, None]]
                        else:
                            notify_once(f"Widening passes over a probe that failed: {outcome}")
                        progress.advance(0, 0, share)
                    elif not dependencies.new_source:
                        collector.add(block.group, outcome, as_cells=as_cells)
                        progress.advance(task.cells, int(np.count_nonzero(outcome["diverged_at"])), share)
                collector.flush_if_due()
        collector.flush()
        dependencies.check_keys()
        if suspects:
            self.run("Probes, one by one", suspects, as_cells=as_cells, probes=set(suspects))

    def _simulate(self, blocks: list[Block]) -> None:
        """A simulation that fails is left to the tasks, whose cells then fail with its error."""
        if not (missing := self._planner.unrecorded(blocks)):
            return
        recordings = self._planner.recordings
        with Progress("Simulated seeds", len(missing), sum(map(recordings.steps, missing))) as progress:
            for finished in self._executor.run(recordings.simulations(missing)):
                for key, simulation, outcome in finished:
                    outcome = self._checked(outcome, {PROBLEM: self._dependencies.sharing(key[0])})
                    if not isinstance(outcome, str):
                        recordings.add(key, outcome)
                    progress.advance(1, 0, simulation.steps)

    def _checked(self, outcome: Outcome, parts: Mapping[str, Sequence[ProblemSpec | LearnerSpec]]) -> Outcome:
        for part, source, digest in [] if isinstance(outcome, str) else take_reads(outcome):
            for spec in parts[part]:
                if error := self._dependencies.enter(spec, source, digest):
                    return error
        return outcome

    @cached_property
    def _executor(self) -> Executor:
        if self._settings.executor == "inline":
            return InlineExecutor()
        from gtdsweep.run.executors.on_ray import ray_executor

        return self._stack.enter_context(ray_executor(self._settings.address, self._settings.cpus))


class Progress(Bar):
    _diverged = 0

    def advance(self, cells: int, diverged: int, work: float) -> None:
        self._diverged += diverged
        self.add(cells, work)

    def _counts(self) -> str:
        return f"{super()._counts()}, {self._diverged:,} diverged"
