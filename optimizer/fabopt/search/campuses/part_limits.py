"""A limit for each part on a campus, put to the search as one score."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from fabopt.fabric.context import DesignContext
from fabopt.search.evaluation import Evaluation
from fabopt.search.question import ROUNDING
from fabopt.search.sizing import PAST, NetworkOverhead, Run, Sizing

Slowdowns = tuple[float, ...]
"""By part, its step time over that on an ideal network."""


class LimitedParts(Sizing):
    """The slowdown of the part with the lowest limit; or inf, if another is over its own."""

    def __init__(self, own: Sizing, limits: Slowdowns) -> None:
        super().__init__(own.servers, own.active_nodes, own.spare_nodes)
        self.own, self._limits = own, limits
        self._tightest = limits.index(min(limits)) if limits else 0

    @cached_property
    def context(self) -> DesignContext:
        return self.own.context

    def job_key(self, task: int) -> str:
        return f"{super().job_key(task)} {self._limits[task]}"

    def score(self, runs: Sequence[Run], overhead: NetworkOverhead) -> float:
        if not runs or math.inf in self.ideals_s:
            return super().score(runs, overhead)
        return float(self.score_at([run.step_time_s for run in runs], overhead))

    def score_at(self, useful_steps_s: Sequence[float], overhead: NetworkOverhead) -> float:
        score = useful_steps_s[self._tightest] / self.ideals_s[self._tightest]
        for time_s, ideal_s, limit in zip(useful_steps_s, self.ideals_s, self._limits, strict=True):
            is_within = (time_s <= ideal_s * limit * (1 + ROUNDING)) & (time_s < math.inf)
            score = cast(float, np.where(is_within, score, math.inf))
        return score

    def allowance_s(
        self, task: int, floors_s: Sequence[float], overhead: NetworkOverhead, limit: float
    ) -> float:
        own = self._limits[task] * (1 + ROUNDING)
        return self.ideals_s[task] * PAST * (min(own, limit) if task == self._tightest else own)


def limited(sizing: Sizing, limits: Slowdowns) -> Sizing:
    """Its score is within the lowest of the limits only if every part keeps to its own."""
    return LimitedParts(sizing, limits) if len(set(limits)) > 1 else sizing


def unlimited(evaluation: Evaluation) -> Evaluation:
    """With the campus's own score: the worst slowdown."""
    if not isinstance(sizing := evaluation.sizing, LimitedParts):
        return evaluation
    return replace(evaluation, sizing=sizing.own, score=max(slowdowns_of(evaluation)))


def slowdowns_of(evaluation: Evaluation) -> Slowdowns:
    pairs = zip(evaluation.picks, evaluation.sizing.ideals_s, strict=True)
    return tuple(pick.step_time_s / ideal_s for pick, ideal_s in pairs)


def keeps_to(slowdowns: Slowdowns, limits: Slowdowns, rounding: float = ROUNDING) -> bool:
    return all(own <= limit * (1 + rounding) for own, limit in zip(slowdowns, limits, strict=True))
