"""Limits on the reference workloads, put to the search as further one-job scenarios."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from fabopt.fabric.context import DesignContext
from fabopt.performance.failures import Exposure
from fabopt.search.evaluation import Evaluation
from fabopt.search.problem import Problem
from fabopt.search.references import references_of
from fabopt.search.sizing import Formula, NetworkOverhead, Occupancy, Run, Sizing


class GuardedSizing(Sizing):
    """The score of its own jobs; or inf, if a reference workload is over its limit."""

    def __init__(self, own: Sizing, stretches: Mapping[str, float]) -> None:
        references = references_of(own.servers, own.active_nodes, stretches)
        servers = own.servers.with_scenarios([one.job for one in references])
        super().__init__(servers, own.active_nodes, own.spare_nodes)
        self.own, self._own_jobs = own, len(own.tasks)
        self._limits_s = [one.ideal_s * stretches[one.job.name] for one in references]

    @cached_property
    def context(self) -> DesignContext:
        return self.own.context

    def score(self, runs: Sequence[Run], overhead: NetworkOverhead) -> float:
        score = self.own.score(runs[: self._own_jobs], overhead)
        return float(self._unless_over(score, [run.step_time_s for run in runs]))

    def score_at(self, useful_steps_s: Sequence[float], overhead: NetworkOverhead) -> float:
        score = self.own.score_at(useful_steps_s[: self._own_jobs], overhead)
        return self._unless_over(score, useful_steps_s)

    def allowance_s(
        self, task: int, floors_s: Sequence[float], overhead: NetworkOverhead, limit: float
    ) -> float:
        if task < self._own_jobs:
            return self.own.allowance_s(task, floors_s[: self._own_jobs], overhead, limit)
        return math.nextafter(self._limits_s[task - self._own_jobs], math.inf)

    def _unless_over(self, score: float, times_s: Sequence[float]) -> float:
        """Of numbers, or of arrays place by place."""
        for time_s, limit_s in zip(times_s[self._own_jobs :], self._limits_s, strict=True):
            score = cast(float, np.where(time_s > limit_s, math.inf, score))
        return score

    def counts_failures(self, task: int) -> bool:
        return task < self._own_jobs and super().counts_failures(task)

    def _goodput(
        self, formula: Formula, task: int, occupancy: Occupancy, exposure: Exposure | None
    ) -> float:
        return self.own._goodput(formula, task, occupancy, exposure)


class Guard:
    """How far each reference workload may be over its time on an ideal network."""

    def __init__(self, stretches: Mapping[str, float]) -> None:
        self._stretches = stretches
        self._sizings: dict[Sizing, GuardedSizing] = {}

    def sizing(self, own: Sizing) -> GuardedSizing:
        if own not in self._sizings:
            self._sizings[own] = GuardedSizing(own, self._stretches)
        return self._sizings[own]

    def problem(self, problem: Problem, limit: float) -> Problem:
        """For questions up to a score. Sizings that cannot reach it are left as they are."""
        return problem.with_sizings(
            self.sizing(sizing)
            if self._stretches and sizing.least_score <= limit * (1 + 1e-9)
            else sizing
            for sizing in problem.sizings
        )


def unguarded(evaluation: Evaluation) -> Evaluation:
    """With the instance's own jobs alone."""
    if not isinstance(sizing := evaluation.sizing, GuardedSizing):
        return evaluation
    own = slice(len(sizing.own.tasks))
    return replace(
        evaluation,
        sizing=sizing.own,
        given=evaluation.given[own],
        strips=evaluation.strips[own],
        picks=evaluation.picks[own],
    )
