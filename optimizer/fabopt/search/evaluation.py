"""Places an instance's jobs on a design, and scores it."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from fabopt.fabric.design import Design, filled_islands
from fabopt.fabric.figures import figures_of, has_limits, missed_limits
from fabopt.instance.choice import allows
from fabopt.performance.pattern import Pick
from fabopt.performance.strip import Strip
from fabopt.search.job_placer import JobPlacer, has_many_jobs
from fabopt.search.sizing import Sizing
from fabopt.search.ties import TieRank, tie_rank
from fabopt.stopping import StoppingRule
from fabopt.structs import Ints

ORDER_WORK = 600_000
"""What the best order of the jobs on one design may take, unless a search says."""
LINK_S, SIDE_LINKS = 1.1e-6, 4


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A design with each job's nodes, strip and fastest pick; no picks if a job cannot run."""

    sizing: Sizing
    design: Design
    score: float
    given: list[Ints]
    strips: list[Strip]
    picks: list[Pick]
    is_best_order: bool
    """Whether no other order of the jobs does better; with a limit, whether none reaches that."""
    ran_cp_sat: bool

    @property
    def network_usd(self) -> float:
        return self.design.totals.usd

    @property
    def total_usd(self) -> float:
        return self.sizing.servers_usd + self.network_usd

    @property
    def report_s(self) -> float:
        """About what it takes to wire and verify the design, link by link."""
        design, shape, node = self.design, self.design.shape, self.sizing.servers.node
        links = self.sizing.nodes * (node.nics * int(shape.nic_ports) + SIDE_LINKS * node.hosts)
        links += sum(design.switch_count(t) * int(shape.up[t]) for t in range(shape.tier_count))
        return LINK_S * links

    @cached_property
    def rank(self) -> TieRank:
        return tie_rank(self.design.context, self.design.shape, self.score)


def evaluate(
    sizing: Sizing,
    design: Design,
    limit: float | None = None,
    stop: StoppingRule | None = None,
    order_work: float = ORDER_WORK,
    misfits: Counter[str] | None = None,
) -> Evaluation:
    """Each job takes its fastest layout and pattern, in the best order of the jobs.

    With a limit, any order that reaches it will do, and a score over it only says so.
    """
    placer = JobPlacer(sizing, design, math.inf if limit is None else limit, stop)
    is_permitted = meets_limits(design)
    if is_permitted and misfits is not None and has_many_jobs(sizing):
        placer.move_late_jobs(misfits, order_work)
    if is_permitted and not placer.is_best_order and (limit is None or placer.score > limit):
        placer.reorder(order_work)
    return _evaluation(placer, is_permitted)


def reordered(evaluation: Evaluation, stop: StoppingRule) -> Evaluation:
    """With the jobs in their best order, if they are few."""
    if evaluation.is_best_order or has_many_jobs(evaluation.sizing):
        return evaluation
    other = evaluate(evaluation.sizing, evaluation.design, evaluation.score * (1 - 1e-9), stop)
    return other if other.score < evaluation.score else evaluation


def polished(evaluation: Evaluation, limit: float, stop: StoppingRule) -> Evaluation:
    """With the jobs in their best order, and spares on every island if the objective stays.

    The bounds speak of spares at the end of the line. A faster design would contradict them.
    """
    sizing, design = evaluation.sizing, evaluation.design
    designs = [design] if len(sizing.scenarios) < len(sizing.tasks) else []
    spread = filled_islands(design.shape, design.hall_nodes, sizing.spare_nodes)
    if spread != design.islands and not sizing.instance.fabric.islands:
        designs.append(Design(design.context, design.shape, design.core, spread))
    for each in designs:
        placer = JobPlacer(sizing, each, limit, stop)
        placer.reorder(ORDER_WORK)
        is_no_worse = placer.score <= min(evaluation.score * (1 + 1e-9), limit)
        may_gain = each is design or sizing.servers.objective.minimizes_capital
        is_no_better = placer.score >= evaluation.score * (1 - 1e-9)
        if is_no_worse and (may_gain or is_no_better) and meets_limits(each):
            evaluation = _evaluation(placer, True)
    return evaluation


def meets_limits(design: Design) -> bool:
    """The instance's choices that depend on where the nodes lie: switch counts, and figures."""
    asked = design.context.instance.fabric
    tiers = enumerate(asked.tiers or ())
    if not all(allows(tier.count, design.switch_count(index)) for index, tier in tiers):
        return False
    return not (has_limits(asked) and any(missed_limits(asked, figures_of(design))))


def _evaluation(placer: JobPlacer, is_permitted: bool) -> Evaluation:
    placed = placer.placed
    return Evaluation(
        placer.sizing,
        placer.design,
        placer.score if is_permitted else math.inf,
        [job.nodes for job in placed],
        [job.strip for job in placed],
        [job.run.pick for job in placed if job.run.pick],
        placer.is_best_order or not is_permitted,
        placer.ran_cp_sat,
    )
