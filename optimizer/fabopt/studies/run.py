"""Solves many instances: in chains, wherever the user asks, and saving each as it comes."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fabopt.errors import InputError
from fabopt.instance.instance import Budget, Instance
from fabopt.interrupts import safely_interrupted
from fabopt.search.master import checked_solver
from fabopt.solution.saving import save_safely, with_source
from fabopt.solution.solution import Solution
from fabopt.stopping import StoppingRule
from fabopt.studies.chain import solve_chain
from fabopt.studies.dask_cluster import dask_pool
from fabopt.studies.journal import Journal
from fabopt.studies.orders import Chain, Order, Outcome, SolveOptions, failure
from fabopt.studies.pool import Pool
from fabopt.studies.processes import process_pool
from fabopt.studies.result import Case

STOP_PATIENCE_S = 10.0
"""How long workers get, after Ctrl-C, to hand in their best designs."""


class Work(NamedTuple):
    """An instance, or why there is none, and the file for its solution if that is wanted."""

    instance: Instance | InputError
    target: Path | None = None
    inputs: Sequence[Path] = ()
    """The instance's file, and then those that it names."""


class RunProgress(NamedTuple):
    """Where a run stands."""

    done: int
    total: int
    resumed: int
    """Of those done, the cases that an earlier run finished."""
    is_compiling: bool = False


OnProgress = Callable[[RunProgress], object]


@dataclass
class Run:
    """Call `finish` once."""

    works: Sequence[Work]
    options: SolveOptions
    workers: int | None = None
    scheduler: str | None = None
    on_progress: OnProgress | None = None
    is_interrupted: bool = False
    _rows: dict[int, Case] = field(default_factory=dict)
    _journal: Journal | None = None
    _resumed: int = 0

    def finish(self, journal_path: Path | None, resume: bool) -> list[Case]:
        """A row for each work, in order. After Ctrl-C, those not reached are `unknown`."""
        StoppingRule(self.options.gap, self.options.time_limit_s)
        checked_solver(self.options.solver)
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers: must be at least 1, not {self.workers}")
        self._journal = Journal(journal_path, self.options) if journal_path else None
        for number, (instance, target, _) in enumerate(self.works):
            if isinstance(instance, InputError):
                self._rows[number] = failure(number, instance).row
            elif resume and self._journal and (row := self._journal.recall(instance, target)):
                self._rows[number], self._resumed = row, self._resumed + 1
        try:
            self._tell()
            if chains := self._chains():
                self._solve(chains)
        except KeyboardInterrupt:
            self.is_interrupted = True
        missing = Case(status="unknown", note="not run")
        return [self._rows.get(number, missing) for number in range(len(self.works))]

    def _chains(self) -> list[Chain]:
        by_key: dict[str, list[int]] = {}
        instances = {
            number: work.instance
            for number, work in enumerate(self.works)
            if number not in self._rows and isinstance(work.instance, Instance)
        }
        for number, instance in instances.items():
            key = instance.model_dump_json(exclude={"name", "budget"})
            by_key.setdefault(key, []).append(number)
        return [
            [
                Order(n, instances[n].model_dump_json(), self.works[n].target is not None)
                for n in sorted(numbers, key=lambda n: _largest_first(instances[n].budget))
            ]
            for numbers in by_key.values()
        ]

    @safely_interrupted()
    def _solve(self, chains: list[Chain]) -> None:
        if (elsewhere := self._pool(chains)) is None:
            for chain in chains:
                if not self.is_interrupted:
                    self._take(solve_chain(chain, self.options))
            return
        with elsewhere as pool:
            pool.on_compile = lambda: self._tell(is_compiling=True)
            try:
                self._take(pool.outcomes())
            except KeyboardInterrupt:
                self.is_interrupted = True
                with suppress(OSError):
                    pool.ask_to_stop()
                self._take(pool.outcomes(STOP_PATIENCE_S))

    def _pool(self, chains: list[Chain]) -> AbstractContextManager[Pool] | None:
        """None if this process will do."""
        if self.scheduler is not None:
            return dask_pool(self.scheduler, chains, self.options)
        if len(chains) == 1 or self.workers == 1:
            return None
        import loky

        workers = min(self.workers or loky.cpu_count(), len(chains))
        return process_pool(workers, chains, self.options) if workers > 1 else None

    def _take(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            instance, target, inputs = self.works[outcome.number]
            if target and outcome.solution_json:
                solution = Solution.model_validate_json(outcome.solution_json)
                outcome = _saved(outcome, with_source(solution, inputs, target), target)
            if self._journal and isinstance(instance, Instance):
                self._journal.record(instance, target, outcome)
            self._rows[outcome.number] = outcome.row
            self.is_interrupted |= outcome.stopped_by == "interrupt"
            self._tell()

    def _tell(self, is_compiling: bool = False) -> None:
        if self.on_progress:
            self.on_progress(
                RunProgress(len(self._rows), len(self.works), self._resumed, is_compiling)
            )


def _largest_first(budget: Budget) -> tuple[float, float]:
    return -(budget.network_usd or math.inf), -(budget.total_usd or math.inf)


def _saved(outcome: Outcome, solution: Solution, target: Path) -> Outcome:
    try:
        path = save_safely(solution, target)
    except InputError as error:
        return failure(outcome.number, error)
    changes = {"solution": str(path)}
    if solution.status == "infeasible" and solution.explanation.summary:
        changes["note"] = solution.explanation.summary[0]
    return outcome.model_copy(update={"row": outcome.row.model_copy(update=changes)})
