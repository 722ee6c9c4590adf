"""Holds what `solve` claims against brute force: at any gap, in any hurry, and at any stop."""

import itertools
import math
from contextlib import ExitStack, contextmanager
from unittest import mock

import fabopt
from fabopt.stopping import OutOfTime, StoppingRule

SMALL_SHARES = {
    "proof.FIRST_WORK": 3_000,
    "question.FIRST_TURN": 1_000,
    "fabric_search.FIRST_SHARE": 1,
    "fabric_search.TIGHTENING_WORK": 20,
    "fabric_search.MOST_WAITING_BYTES": 6_000,
    "line.order_lines.GLANCE_WORK": 0.0,
    "line.order_lines.FIRST_JUNCTIONS_WORK": 0.0,
    "line.order_lines.LOST_SHARE": 1.0,
    "line.completion.PLAIN_WORK": 0.0,
    "line.network_kinds.FIRST_FAMILY_WORK": 0.0,
    "candidates.growing.MOST_WAITING_LEAVES": 8,
    "candidates.growing.BATCH_STEPS": 40,
    "candidates.shortlist.MANY_MODELS": 1,
    "candidates.shortlist.CHEAPEST": 1,
    "candidates.candidate.MOST_LISTED": 2,
    "candidates.candidate.PAUSE_WORK": 0.0,
}
"""With these, a small instance is put off, cut short and taken up again as a large one is."""
ROUNDING = 1e-9


def check_claims(data, results):
    """`results` are those of every design."""
    if data.get("objective", "cost") != "cost":
        check_solution(solved(data, gap=0.02), results, is_cheapest=False)
    # Brute force knows no other workloads, for whose sake a tie may go to a dearer design.
    data = data | {"max_other_slowdown": None}
    check_solution(solved(data, gap=0), results)
    check_solution(solved(data, gap=0.02), results)
    if results:
        _check_exact_budget(data, results)
    with hurried():
        if results:
            _check_exact_budget(data, results)
        with stopping_at(math.inf) as steps:
            check_solution(solved(data, gap=0), results)
        total = next(steps)
        for share, error in (
            (0.15, OutOfTime),
            (0.4, KeyboardInterrupt),
            (0.7, OutOfTime),
            (0.95, KeyboardInterrupt),
        ):
            with stopping_at(int(share * total), error):
                check_solution(solved(data, gap=0), results)


def _check_exact_budget(data, results):
    """The budget is, to the cent, the cost of the cheapest design."""
    usd = min(result.total_usd for result in results)
    budget = data.get("budget", {}) | {"total_usd": usd}
    within = [result for result in results if result.total_usd <= usd]
    check_solution(solved(data | {"budget": budget}, gap=0), within)


def solved(data, **options):
    return fabopt.solve(fabopt.parse_instance(data), explain="none", time_limit_s=600, **options)


@contextmanager
def hurried():
    with ExitStack() as stack:
        for name, value in SMALL_SHARES.items():
            stack.enter_context(mock.patch(f"fabopt.search.{name}", value))
        yield


@contextmanager
def stopping_at(step, error=OutOfTime):
    """Raises when the search counts work for the `step`-th time. It gives the counter."""
    steps, count = itertools.count(), StoppingRule.count

    def counting(stop, work):
        if next(steps) == step:
            raise error
        count(stop, work)

    with mock.patch.object(StoppingRule, "count", counting):
        yield steps


def check_solution(solution, results, is_cheapest=True):
    is_whole, gap = solution.search.stopped_by is None, solution.search.gap_asked
    best = min(results, default=None)
    told = f"{solution.status} at gap {gap}, stopped by {solution.search.stopped_by}: "
    told += f"{solution.objective} for {solution.cost and solution.cost.total_usd}, "
    told += f"bound {solution.bound}; brute force has {best}"
    if is_whole:
        assert solution.status == ("optimal" if results else "infeasible"), told
    if solution.cost is None:
        assert solution.status == "unknown" or not results, told
        return
    assert best, told
    sign = math.copysign(1, best.score)
    score, bound, slack = (
        sign * solution.objective,
        sign * solution.bound,
        ROUNDING * abs(best.score),
    )
    assert bound - slack <= best.score <= score + slack, told
    if solution.status == "optimal":
        assert score <= bound + gap * abs(bound) + slack, told
    if not is_cheapest:
        return
    within = max(bound + gap * abs(bound), score) + 0.01 * slack
    cheapest_usd = min(result.total_usd for result in results if result.score <= within)
    assert (solution.search.cost_bound_usd or 0) <= cheapest_usd, told
    if is_whole:
        assert solution.cost.total_usd == cheapest_usd, f"{told}, and {cheapest_usd} within the gap"
