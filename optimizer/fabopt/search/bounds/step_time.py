"""Lower bounds on the score of topologies, finished or not, however their halls are filled."""

import math
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from fabopt.search.bounds.job_times import Networks, Place
from fabopt.search.bounds.line_start import NetworkView
from fabopt.search.bounds.network_views import NetworkViews
from fabopt.search.candidates.design_space import DesignSpace
from fabopt.search.candidates.partials import PartialTopologies
from fabopt.search.job_placer import FEW_JOBS
from fabopt.search.sizing import NetworkOverhead
from fabopt.stopping import StoppingRule
from fabopt.structs import Flags, Floats, Ints, Table

LEAST_STRETCH, MOST_STRETCH = 1.03, 3.0
"""How far over its ideal a job's time is worked out: with many jobs at least, and at most."""
OPEN_STRETCH = 20.0
BATCH_WORK, ROW_WORK, JOB_WORK = 400, 1.0, 100


class Passing(NamedTuple):
    """The rows of some networks that no bound has ruled out yet."""

    rows: Ints
    networks: Networks
    times_s: Floats
    """Bounds on useful steps, by job and row."""

    def among(self, passes: Flags) -> "Passing":
        """`passes` has a flag for each of the networks that there were at first."""
        kept = np.flatnonzero(passes[self.rows])
        if len(kept) == len(self.rows):
            return self
        return Passing(self.rows[kept], self.networks.take(kept), self.times_s[:, kept])


class StepTimeBounds:
    """Bounds that are as tight as they can be up to one score, and only say "more" beyond it."""

    among_others = Place.ANYWHERE

    def __init__(self, space: DesignSpace, limit: float, stop: StoppingRule) -> None:
        self.space, self.sizing, self.limit, self._stop = space, space.sizing, limit, stop
        self.is_open = not self.sizing.tasks or limit >= OPEN_STRETCH * self.sizing.least_score
        """Whether every fabric passes. Under a very loose limit, the evaluator alone decides."""

    @cached_property
    def _ideals_s(self) -> Floats:
        return np.array([run.useful_step_s for run in self.sizing.ideal_runs])

    @cached_property
    def _shares_slack(self) -> bool:
        sizing = self.sizing
        return sizing.servers.objective.shares_slack and len(sizing.scenarios) < len(sizing.tasks)

    @cached_property
    def most_s(self) -> Floats:
        """By job, the time for each useful step from which on it is not worked out."""
        stretch = max(1 + 4 * (self.limit / self.sizing.least_score - 1), LEAST_STRETCH)
        stretches = [
            stretch if len(jobs) > FEW_JOBS else max(stretch, MOST_STRETCH)
            for jobs in self.sizing.scenarios
            for _ in jobs
        ]
        return self._ideals_s * stretches

    @cached_property
    def _scenarios(self) -> list[list[int]]:
        """In each, the job with least room to slow down comes first: it rules out most."""
        ideals_s, free = self._ideals_s.tolist(), NetworkOverhead(0, 0, None)

        def room(task: int) -> tuple[float, str]:
            allowed_s = self.sizing.allowance_s(task, ideals_s, free, self.limit)
            return round(allowed_s / ideals_s[task], 9), self.sizing.job_key(task)

        return [sorted(jobs, key=room) for jobs in self.sizing.scenarios]

    def sift(self, partials: PartialTopologies, tier: int) -> PartialTopologies:
        """Of those whose last tier is `tier`: the ones that may pass, with the uplinks that may."""
        if self.is_open or not len(partials.shapes):
            return partials
        views = NetworkViews(self.space, partials, tier)
        networks = self.networks_of(partials, views.table, tier, is_rough=True)
        # The most uplinks are tried first, since most rows end there, and then the fewest.
        too_few, enough = partials.costs["up_min"] - 1, partials.costs["up_max"] + 1
        rows, uplinks, is_first = np.arange(len(enough)), enough - 1, True
        counts_cost = self.sizing.servers.objective.counts_lifetime_cost
        while len(rows):
            thinned = networks.take(rows)._replace(views=views.with_uplinks(rows, uplinks))
            scores = self.scores(thinned) if is_first and counts_cost else self._verdicts(thinned)
            passes = scores <= self.limit
            if is_first:
                ceilings_usd = self.ceilings_usd(partials, scores)
            enough[rows[passes]], too_few[rows[~passes]] = uplinks[passes], uplinks[~passes]
            rows = np.flatnonzero(too_few + 1 < enough)
            uplinks = too_few[rows] + 1 if is_first else (too_few[rows] + enough[rows]) // 2
            is_first = False
        kept = np.flatnonzero(enough <= partials.costs["up_max"])
        partials = partials.take(kept)
        partials.costs["up_min"], partials.costs["ceiling_usd"] = enough[kept], ceilings_usd[kept]
        return partials

    def ceilings_usd(self, partials: PartialTopologies, scores: Floats) -> Floats:
        """The most that each may cost, given the bound on its score at its least cost."""
        if self.is_open or not self.sizing.servers.objective.counts_lifetime_cost:
            return np.where(scores <= self.limit, math.inf, -math.inf)
        usd, watts = partials.costs["bound_usd"], self.space.least_w(partials)
        network = NetworkOverhead(cast(float, usd), cast(float, watts), None)
        least, dearer = (
            self.sizing.score_at(self._ideals_s.tolist(), overhead)
            for overhead in (network, network._replace(network_usd=network.network_usd + 1e9))
        )
        # A lone node has no bound on its score, and so no ceiling.
        with np.errstate(divide="ignore"):
            ceilings_usd: Floats = usd + 1e9 * (self.limit / scores - 1) * least / (dearer - least)
        return ceilings_usd * (1 + 1e-9)

    def finished_scores(self, finished: PartialTopologies) -> Floats:
        if self.is_open or not len(finished.shapes):
            return np.zeros(len(finished.shapes))
        views = NetworkViews(self.space, finished, None)
        scores = self._verdicts(self.networks_of(finished, views.table, None, is_rough=True))
        passing = np.flatnonzero(scores <= self.limit)
        if len(passing):
            networks = self.networks_of(finished.take(passing), views.table.take(passing), None)
            scores[passing] = self.scores(networks)
        return scores

    def _verdicts(self, networks: Networks) -> Floats:
        """Scores that only tell which are over the limit."""
        return self.scores(networks._replace(any_will_do=True))

    def scores(self, networks: Networks) -> Floats:
        """In each scenario some job comes first, and the others follow."""
        scores, passing = self.in_any_order(networks)
        for jobs in (jobs for jobs in self._scenarios if 1 < len(jobs) <= FEW_JOBS):
            least, left = np.full(len(scores), math.inf), passing
            for first in {self.sizing.job_key(task): task for task in jobs}.values():
                rows, its, times_s = left
                own = self.score(self.led_by(times_s, first, its), its)
                least[rows] = np.minimum(least[rows], own)
                left = left.among(least > self.limit) if networks.any_will_do else left
            scores[passing.rows] = least[passing.rows]
            passing = passing.among(scores <= self.limit)
        return scores

    def in_any_order(self, networks: Networks) -> tuple[Floats, Passing]:
        """The scores with each job at the best place that it could have, and those that pass."""
        count = len(networks.usd)
        scores, ideals_s = np.zeros(count), np.repeat(self._ideals_s[:, None], count, axis=1)
        passing = Passing(np.arange(count), networks, ideals_s)
        for jobs in self._scenarios:
            place = Place.FIRST if len(jobs) == 1 else self.among_others
            alike: dict[str, int] = {}
            for task in (tried := list(jobs)):
                rows, networks, times_s = passing
                if not len(rows):
                    break
                allowed_s = self._allowed_s(times_s, task, networks)
                if (twin := alike.setdefault(self.sizing.job_key(task), task)) == task:
                    self._raise(times_s, task, place, networks, allowed_s, len(jobs) == 1)
                times_s[task] = times_s[twin]
                is_over = bool((times_s[task] >= allowed_s).any())
                if is_over or len(jobs) <= FEW_JOBS or task == tried[-1]:
                    scores[rows] = self.score(times_s, networks)
                    passing = passing.among(scores <= self.limit)
                if is_over and len(jobs) > FEW_JOBS:
                    jobs.insert(0, jobs.pop(jobs.index(task)))  # It may well rule out more.
        return scores, passing

    def led_by(self, times_s: Floats, first: int, networks: Networks) -> Floats:
        """Those bounds, if this job comes first in its scenario."""
        times_s, jobs = times_s.copy(), self._scenarios[self.sizing.tasks[first].scenario]
        order = sorted(jobs, key=lambda task: task != first)
        for task in order if len(networks.usd) else ():
            place = Place.FIRST if task == first else Place.LATER
            allowed_s = self._allowed_s(times_s, task, networks)
            self._raise(times_s, task, place, networks, allowed_s, task == order[-1])
        return times_s

    def _allowed_s(self, times_s: Floats, task: int, networks: Networks) -> float:
        """One for each view, or for all."""
        floors_s = cast(list[float], times_s) if self._shares_slack else self._ideals_s.tolist()
        return self.sizing.allowance_s(task, floors_s, networks.overhead, self.limit)

    def _raise(
        self,
        times_s: Floats,
        task: int,
        place: Place,
        networks: Networks,
        allowed_s: float,
        is_last: bool,
    ) -> None:
        """Of the bounds on useful steps by job and view, it raises one job's to its own."""
        if self._shares_slack and not is_last:
            networks = networks._replace(any_will_do=False)  # The next job gets what this leaves.
        job_times = self.space.job_times
        cutoffs_s = np.full(len(networks.usd), allowed_s).clip(max=self.most_s[task])
        self._stop.count(JOB_WORK)
        trial = job_times.trial(task, place)
        own_s = job_times.useful_times_s(trial, networks, cutoffs_s, self._stop)
        times_s[task] = np.maximum(times_s[task], own_s)

    def score(self, times_s: Floats, networks: Networks) -> Floats:
        return cast(Floats, self.sizing.score_at(cast(list[float], times_s), networks.overhead))

    def networks_of(
        self,
        partials: PartialTopologies,
        views: Table[NetworkView],
        tier: int | None,
        is_rough: bool = False,
    ) -> Networks:
        """Of topologies that are finished, or else chosen up to `tier`."""
        self._stop.count(BATCH_WORK + ROW_WORK * len(partials.shapes))
        parts = self.space.job_times.parts
        exposures = parts.of_partials(partials, tier, is_exact=not is_rough)
        usd, watts = partials.costs["bound_usd"], self.space.least_w(partials)
        return Networks(views, usd, watts, exposures, is_rough)


class LeadingTimes(StepTimeBounds):
    """Each job as if it led the line. That is no bound, but a better guess at what will pass."""

    among_others = Place.FIRST
