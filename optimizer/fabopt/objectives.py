"""The objectives. Each is one class here, and `OBJECTIVES` lists them for all other code.

The search minimizes a *score*, and then capital. A score must never fall as step times, money or
power rise, or as goodput falls: that is what lets bounds on those bound it. The bounds pass in
arrays of times in place of numbers, so a score is plain arithmetic, with `greatest` for `max`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from fabopt.wording import money, seconds, significant, token_price

FAR = 1e4
"""A job that may take so many times as long has no limit at all."""


def greatest(values: Iterable[float]) -> float:
    """Of finite numbers, or of arrays place by place."""
    return reduce(lambda one, other: one * (one >= other) + other * (one < other), values)


def _rounded_down(share: float) -> str:
    return f"{math.floor(1e4 * share) / 1e4:.2%}"


class JobPace(NamedTuple):
    """How fast one job trains on a design."""

    scenario: int
    weight: float
    tokens_per_step: int
    step_time_s: float
    ideal_step_time_s: float
    goodput: float

    @property
    def useful_tokens_per_s(self) -> float:
        return self.tokens_per_step * self.goodput / self.step_time_s


class Achievement(NamedTuple):
    """All that an objective may judge a design by."""

    jobs: Sequence[JobPace]
    total_usd: float
    lifetime_usd: float
    """Capital and energy."""
    service_s: float
    power_kw: float
    """Of the servers and all networks."""
    flops: float
    """The peak of the GPUs that are not spares, in dense bf16 FLOP/s."""

    @property
    def mean_slowdown(self) -> float:
        """The worst scenario's weighted mean of step time over ideal."""
        weights = self._by_scenario(lambda job: job.weight)
        sums = self._by_scenario(lambda job: job.weight * job.step_time_s / job.ideal_step_time_s)
        return greatest(total / weight for total, weight in zip(sums, weights, strict=True))

    @property
    def useful_tokens_per_s(self) -> float:
        """Of all jobs together, in the worst scenario."""
        rates = self._by_scenario(lambda job: job.useful_tokens_per_s)
        return -greatest(-rate for rate in rates)

    def of_others(self, index: int, term: Callable[[JobPace], float]) -> float:
        """A sum over the jobs that run beside one."""
        scenario = self.jobs[index].scenario
        beside = (job for i, job in enumerate(self.jobs) if i != index and job.scenario == scenario)
        return sum(map(term, beside))

    def step_for_rate_s(self, index: int, tokens_per_s: float) -> float:
        """The step time of one job at which all together just reach a rate; `FAR` at most."""
        job = self.jobs[index]
        own = tokens_per_s - self.of_others(index, lambda other: other.useful_tokens_per_s)
        return job.tokens_per_step * job.goodput / greatest([own, job.useful_tokens_per_s / FAR])

    def _by_scenario(self, term: Callable[[JobPace], float]) -> list[float]:
        totals = [0.0] * (self.jobs[-1].scenario + 1)
        for job in self.jobs:
            totals[job.scenario] = totals[job.scenario] + term(job)
        return totals


class Headline(NamedTuple):
    """How a report shows a value that is none of its usual figures."""

    title: str
    note: str
    phrase: Callable[[float], str]
    scale: float = 1
    """From the value to the unit of the title."""
    is_money: bool = False


class Objective(ABC):
    """The value of a design, the score that ranks it, and the words for both."""

    name: str
    score_noun = "step time"
    is_maximized = False
    minimizes_capital = False
    """If so, `max_slowdown` caps the score, the gap is on capital, and jobs are optional."""
    takes_jobs = True
    """If not, the servers alone settle the value."""
    counts_failures = False
    """Whether it reads goodput. The spares are then searched with the fabric."""
    counts_lifetime_cost = False
    """Whether the score is in proportion to `lifetime_usd`."""
    headline: Headline | None = None

    @abstractmethod
    def value(self, achieved: Achievement) -> float:
        """In the objective's own unit."""

    @abstractmethod
    def phrase(self, value: float, jobs: int = 1) -> str:
        """A value or a bound, with its unit."""

    def label(self, jobs: int) -> str:
        return self.name.replace("_", " ")

    def gain_phrase(self, score: float, own_score: float) -> str:
        """What a better score gives, rounded down."""
        return f"cuts {self.score_noun} by at least {_rounded_down(1 - score / own_score)}"

    def change(self, score: float, own_score: float) -> float:
        """How much more of `score_noun` a score stands for, as a share."""
        return score / own_score - 1

    def score(self, achieved: Achievement) -> float:
        value = self.value(achieved)
        return 1 / value if self.is_maximized else value

    def allowance_s(self, achieved: Achievement, index: int, limit: float) -> float:
        """The step time of one job at which the score reaches a limit, all else being equal."""
        return math.inf

    def job_cost(self, job: JobPace) -> float:
        """The best order of the jobs on a design is the one with the least sum of these."""
        if self.counts_failures:
            return -job.useful_tokens_per_s
        return job.weight * job.step_time_s / job.ideal_step_time_s

    @property
    def shares_slack(self) -> bool:
        """Whether one job's delay leaves less for the others, rather than each having its limit."""
        return not self.minimizes_capital

    def value_at(self, score: float, total_usd: float) -> float:
        """The value of a design with this score and capital; of their bounds, its bound."""
        if self.minimizes_capital:
            return total_usd
        return 1 / score if self.is_maximized else score

    def score_margin(self, gap: float) -> float:
        """A score up to so many times its bound is within the gap."""
        return 1 / (1 - gap) if self.is_maximized else 1 + gap


class StepTime(Objective):
    name = "step_time"

    def value(self, achieved: Achievement) -> float:
        jobs = achieved.jobs
        return jobs[0].step_time_s if len(jobs) == 1 else achieved.mean_slowdown

    def allowance_s(self, achieved: Achievement, index: int, limit: float) -> float:
        if len(achieved.jobs) == 1:
            return limit
        slack = achieved.of_others(index, lambda other: limit * other.weight - self.job_cost(other))
        job = achieved.jobs[index]
        return (limit + slack / job.weight) * job.ideal_step_time_s

    def phrase(self, value: float, jobs: int = 1) -> str:
        return seconds(value) if jobs == 1 else significant(value, 5)

    def label(self, jobs: int) -> str:
        return "step time" if jobs == 1 else "step time over ideal"


class Cost(Objective):
    name = "cost"
    minimizes_capital = True

    def value(self, achieved: Achievement) -> float:
        return achieved.total_usd

    def score(self, achieved: Achievement) -> float:
        return greatest(job.step_time_s / job.ideal_step_time_s for job in achieved.jobs)

    def allowance_s(self, achieved: Achievement, index: int, limit: float) -> float:
        return limit * achieved.jobs[index].ideal_step_time_s

    def phrase(self, value: float, jobs: int = 1) -> str:
        return money(value)

    def label(self, jobs: int) -> str:
        return "total cost"


class Goodput(Objective):
    name = "goodput"
    score_noun = "time per useful token"
    is_maximized = True
    counts_failures = True
    headline = Headline("Useful tokens a second", "after failures", significant)

    def value(self, achieved: Achievement) -> float:
        return achieved.useful_tokens_per_s

    def allowance_s(self, achieved: Achievement, index: int, limit: float) -> float:
        return achieved.step_for_rate_s(index, 1 / limit)

    def phrase(self, value: float, jobs: int = 1) -> str:
        return f"{significant(value)} useful tokens/s"


class CostPerToken(Objective):
    name = "cost_per_token"
    score_noun = "cost per token"
    counts_failures = True
    counts_lifetime_cost = True
    headline = Headline("Cost of a million tokens", "capital and energy", token_price, 1e6, True)

    def value(self, achieved: Achievement) -> float:
        return achieved.lifetime_usd / (achieved.useful_tokens_per_s * achieved.service_s)

    def allowance_s(self, achieved: Achievement, index: int, limit: float) -> float:
        return achieved.step_for_rate_s(index, achieved.lifetime_usd / (limit * achieved.service_s))

    def phrase(self, value: float, jobs: int = 1) -> str:
        return f"{token_price(value * 1e6)} per million tokens"


class Capacity(Objective):
    name = "capacity"
    score_noun = "compute"
    is_maximized = True
    takes_jobs = False
    headline = Headline("Dense PFLOP/s", "peak, in bf16", lambda peak: significant(peak, 4), 1e-15)

    def value(self, achieved: Achievement) -> float:
        return achieved.flops

    def phrase(self, value: float, jobs: int = 1) -> str:
        return f"{significant(value / 1e15, 4)} PFLOP/s"

    def label(self, jobs: int) -> str:
        return "dense bf16 compute"

    def gain_phrase(self, score: float, own_score: float) -> str:
        return f"adds at least {_rounded_down(self.change(score, own_score))} to the compute"

    def change(self, score: float, own_score: float) -> float:
        return own_score / score - 1


STEP_TIME, COST, CAPACITY = StepTime(), Cost(), Capacity()
OBJECTIVES: dict[str, Objective] = {
    objective.name: objective
    for objective in (STEP_TIME, COST, Goodput(), CostPerToken(), CAPACITY)
}
