"""Which limits hold the winner back, and what relaxing each would buy."""

import math
from collections.abc import Iterator

from fabopt.explain.rounding import rounded_up, step_for
from fabopt.explain.winner import RATIO_PLACES, THINNER, WIDER, Winner
from fabopt.fabric.description import describe
from fabopt.fabric.port_rules import DEFAULT_LEAF_RATIO, DEFAULT_PATH_RATIO
from fabopt.instance.choice import Range, listed
from fabopt.instance.edits import Changes, change, with_changes
from fabopt.search.evaluation import Evaluation
from fabopt.search.problem import score_limit_of
from fabopt.solution.explanation import Limit
from fabopt.wording import counted, money, percent, ratio

WORK = 80_000
NEAR_BUDGET = 2 / 3
"""A quick explanation asks about a budget once this share of it is spent."""
USED_UP = 0.98
LEAST_SLOWDOWN_STEP = 0.01

_FIGURES = (
    "min_bisection",
    "min_all_to_all_gbps",
    "max_hops",
    "min_copper_share",
    "max_gpus_cut_off",
)


def binding(winner: Winner, changes: Changes, lead: str, better: Evaluation) -> Limit:
    """Where spares found no room, they would be the first to take what a relaxed limit gives."""
    text, sizing = f"{lead} {winner.gain(better)}.", better.sizing
    if sizing.spare_nodes < sizing.paying_spares:
        changes += (change(winner.instance, "compute.spare_nodes", sizing.spare_nodes),)
        text += f" Set compute.spare_nodes to {sizing.spare_nodes:,} too, or spares come first."
    return Limit(path=changes[0].path, text=text, changes=changes, outcome=winner.outcome(better))


def fewer_spares_sentence(paying: int, bought: int, is_traded: bool) -> str:
    wanted, room = counted(paying, "hot spare node"), bought or "none"
    cause = f"room was found for {room}"
    if is_traded:
        cause = f"a design with {room} is faster by more than that saves"
    return (
        f"{wanted} would lower the cost of a useful token, but within the limits and pins {cause}."
    )


def spare_limits(winner: Winner) -> Iterator[Limit]:
    """Says so if the limits or pins have left out spares that would pay."""
    sizing = winner.evaluation.sizing
    if sizing.spare_nodes < sizing.paying_spares:
        is_traded = winner.prober.proof.has_traded_spares
        text = fewer_spares_sentence(sizing.paying_spares, sizing.spare_nodes, is_traded)
        yield Limit(path="compute.spare_nodes", text=text)


def budget_limits(winner: Winner) -> Iterator[Limit]:
    """What it costs to come within the gap of an ideal network, or else to do any better."""
    instance, evaluation, prober = winner.instance, winner.evaluation, winner.prober
    shares = {name: getattr(evaluation, name) / usd for name, usd in instance.budget if usd}
    if not shares or (max(shares.values()) < NEAR_BUDGET and not prober.is_thorough):
        return
    variant = winner.near(winner.unbudgeted, WIDER, any_servers=True)
    better = None
    if evaluation.score > winner.ideal_score * winner.margin:
        for limit in (winner.ideal_score * winner.margin, math.inf):
            with prober.allowing(WORK):
                better = better or winner.faster(variant, limit)
    needs = {
        f"budget.{name}": rounded_up(getattr(better, name), step_for(getattr(better, name)))
        for name in shares
        if better and getattr(better, name) > getattr(instance.budget, name)
    }
    if better and needs:
        changes = tuple(change(instance, path, usd) for path, usd in needs.items())
        raised = " and ".join(f"{path} to {money(usd)}" for path, usd in needs.items())
        yield binding(winner, changes, f"The budget binds: raising {raised}", better)
        return
    for name, share in shares.items():
        if share >= USED_UP:
            yield Limit(path=f"budget.{name}", text=f"budget.{name} is {percent(share)} spent.")


def slowdown_limits(winner: Winner) -> Iterator[Limit]:
    """What twice the slowdown would save."""
    instance = winner.instance
    allowed = score_limit_of(instance)
    if math.isinf(allowed):
        return
    limit = allowed + max(allowed - 1, LEAST_SLOWDOWN_STEP)
    with winner.prober.allowing(WORK):
        better = winner.cheaper(winner.near(instance, THINNER), limit)
    if better and better.score > allowed:
        needed = rounded_up(better.score, 1e-4)
        lead = f"max_slowdown binds: raising it to {needed:g}"
        yield binding(winner, (change(instance, "max_slowdown", needed),), lead, better)


def figure_limits(winner: Winner) -> Iterator[Limit]:
    """What it would save to drop each limit on the fabric's figures."""
    instance = winner.instance
    for name in _FIGURES:
        if getattr(instance.fabric, name) is None:
            continue
        changes = (change(instance, f"fabric.{name}", None),)
        variant = winner.near(with_changes(instance, changes), (*THINNER, 4, 8))
        with winner.prober.allowing(WORK):
            better = winner.cheaper(variant)
        if better:
            yield binding(winner, changes, f"fabric.{name} binds: leaving it out", better)


def oversubscription_limits(winner: Winner) -> Iterator[Limit]:
    """What ratios of up to twice the limits would save, where those are defaults or ranges."""
    instance, choice = winner.instance, winner.instance.fabric
    if winner.fabric.tier_count < 2 or any(tier.up for tier in choice.tiers or ()):
        return
    defaults = (DEFAULT_LEAF_RATIO, DEFAULT_PATH_RATIO) if instance.has_workload else (1, 1)
    ranges = {
        name: Range[float](max=default) if given is None else given
        for name, default in zip(RATIO_PLACES, defaults, strict=True)
        if not listed(given := getattr(choice, name))
    }
    highs = {name: limits.max for name, limits in ranges.items() if limits.max}

    def up_to(name: str, most: float) -> Changes:
        return (change(instance, f"fabric.{name}", Range[float](min=ranges[name].min, max=most)),)

    doubled = [one for name, high in highs.items() for one in up_to(name, 2 * high)]
    with winner.prober.allowing(WORK):
        variant = winner.near(with_changes(instance, doubled), THINNER)
        better = winner.cheaper(variant) if highs else None
    if not better:
        return
    fabric = describe(better.design)
    used = {name: getattr(fabric, name) or 1 for name in RATIO_PLACES}
    # The limit on a whole path lapses once both ratios are given.
    over_path = math.prod(used.values()) > DEFAULT_PATH_RATIO + 1e-9
    needs = {
        name: max(rounded_up(used[name], 0.01), high)
        for name, high in highs.items()
        if used[name] > high + 1e-9 or (over_path and getattr(choice, name) is None)
    }
    if needs:
        changes = tuple(one for name, most in needs.items() for one in up_to(name, most))
        whose = "default" if all(one.current is None for one in changes) else "instance's"
        thinner = " and ".join(f"{ratio(most)} {RATIO_PLACES[n]}" for n, most in needs.items())
        fields = ", ".join(one.path for one in changes)
        lead = f"The {whose} limit on oversubscription binds: allowing {thinner} ({fields})"
        yield binding(winner, changes, lead, better)
