"""The cheapest way to cable a link of each stock length."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import cast
from zlib import crc32

import numpy as np

from fabopt.catalog.parts import COPPER_KINDS, Fiber, Medium
from fabopt.fabric.costing import prices
from fabopt.fabric.costing.cages import Ends
from fabopt.fabric.costing.hookups import Hookup, Piece, hookups_by_speed, hookups_of
from fabopt.fabric.records import (
    FIBERS,
    FLOOR_USD,
    FLOOR_W,
    IS_COPPER,
    LINK_USD,
    LOWER_FIBERS,
    LOWER_USD,
    LOWER_W,
    STOCK_M,
    TRUNK,
    UPPER_MODULE,
    UPPER_USD,
    UPPER_W,
)
from fabopt.instance.instance import Procurement
from fabopt.structs import Floats

_Hookups = list[list[Hookup | None]]
"""By variant and stock length."""


@dataclass(frozen=True)
class Cabling:
    """For one pair of cages, by variant and stock length: the hookup and its numbers."""

    ends: Ends
    hookups: _Hookups
    table: Floats
    plan_w: tuple[float, float]
    """The most that a lower and an upper cage may draw."""
    saved: _Hookups | None
    """What a file in format 1 was counted with."""

    @property
    def is_possible(self) -> bool:
        return any(map(any, self.hookups))

    def reach_m(self, variant: int) -> float:
        """The longest stock length that can be cabled."""
        reached = [hookup is not None for hookup in self.hookups[variant]]
        return float(STOCK_M[reached].max(initial=0))


@dataclass(frozen=True, eq=False)
class Market:
    """The media on offer, and the buyer's terms."""

    media: tuple[Medium, ...]
    fibers: tuple[Fiber, ...]
    terms: Procurement
    longest_m: float
    """Longer reaches are of no use on this site, so racks need not be planned for their draw."""
    across_m: float = 0
    """Between the site's furthest halls, for the networks whose links are chosen to span it."""
    saved: "Market | None" = None
    """The parts of a file in format 1. Its racks were planned for them, and they stand in on
    a link that nothing else can cable."""
    passive_rows: dict[tuple[object, ...], tuple[Floats, Floats]] = field(default_factory=dict)
    pieces_usd: dict[tuple[object, ...], Floats] = field(default_factory=dict)


@lru_cache(maxsize=64)
def market_of(
    media: tuple[Medium, ...],
    fibers: tuple[Fiber, ...],
    terms: Procurement,
    longest_m: float,
    across_m: float = 0,
    saved: Market | None = None,
) -> Market:
    """Equal markets are one object, so that they share their cabling."""
    return Market(media, fibers, terms, longest_m, across_m, saved)


@lru_cache(maxsize=4096)
def cabling_of(market: Market, ends: Ends) -> Cabling:
    """The cheapest hookup that reaches each length; of equals, the one that draws least."""
    media = _best_of_each_class(market, ends.branded)
    hookups, table = _cheapest(market, ends, hookups_of(media, market.fibers, ends), True)
    as_saved, planned = None, table
    if saved := market.saved:
        offers = hookups_by_speed(saved.media, saved.fibers, ends)
        as_saved, planned = _cheapest(saved, ends, offers, False)
        for variant, stock in np.argwhere(np.isinf(table[:, :, LINK_USD])).tolist():
            hookups[variant][stock] = as_saved[variant][stock]
            table[variant, stock] = planned[variant, stock]
    for floor in (FLOOR_USD, FLOOR_W):
        table[:, ::-1, floor] = np.minimum.accumulate(table[:, ::-1, floor], axis=1)
    plan_w = float(planned[:, :, LOWER_W].max()), float(planned[:, :, UPPER_W].max())
    return Cabling(ends, hookups, table, plan_w, as_saved)


@lru_cache(maxsize=128)
def _best_of_each_class(market: Market, branded: bool) -> list[Medium]:
    """Of parts that differ only in price and power, no other is ever chosen."""
    best: dict[tuple[object, ...], Medium] = {}
    physical = [name for name in Medium.model_fields if name not in _NOT_PHYSICAL]
    for part in sorted(
        market.media, key=lambda m: (prices.medium_usd(m, branded, market.terms), m.power_w)
    ):
        best.setdefault(tuple(getattr(part, name) for name in physical), part)
    names = {part.name for part in best.values()}
    return [part for part in market.media if part.name in names]


_NOT_PHYSICAL = {
    *("name", "source", "estimates", "builtin_price", "part_numbers"),
    *("price_usd", "branded_usd", "own_prices", "power_w", "shipping"),
}


def _cheapest(
    market: Market, ends: Ends, offers: Iterable[tuple[int, Hookup]], counts_path: bool
) -> tuple[_Hookups, Floats]:
    """Without `counts_path`, only the modules' own reach binds."""
    table = np.zeros((TRUNK + 1, len(STOCK_M), FLOOR_W + 1))
    table[:, :, [LINK_USD, FLOOR_USD, FLOOR_W]] = np.inf
    hookups: _Hookups = [[None] * len(STOCK_M) for _ in range(TRUNK + 1)]
    for variant, hookup in offers:
        reach_m = min(hookup.lower.reach_m, hookup.upper.reach_m)
        rows = _rows(market, ends, hookup, hookup.longest_run_m if counts_path else reach_m)
        best = table[variant, : len(rows)]
        cheaper = rows[:, FLOOR_USD] < best[:, FLOOR_USD]
        equal = rows[:, FLOOR_USD] == best[:, FLOOR_USD]
        wins = np.flatnonzero(cheaper | equal & (rows[:, FLOOR_W] < best[:, FLOOR_W]))
        best[wins] = rows[wins]
        for stock in wins.tolist():
            hookups[variant][stock] = hookup
    return hookups, table


def _rows(market: Market, ends: Ends, hookup: Hookup, longest_run_m: float) -> Floats:
    """A hookup's row of the table, for each length that it reaches."""
    terms = market.terms
    runs_m, rows = _passive_rows(market, ends, hookup)
    rows = rows[: np.searchsorted(runs_m, longest_run_m, side="right")].copy()
    for column, part in zip((LOWER_USD, UPPER_USD), hookup.cage_parts(ends), strict=True):
        if part and part.length_prices:
            lengths_m = runs_m[: len(rows)].tolist()
            rows[:, column] += [prices.medium_usd(part, ends.branded, terms, m) for m in lengths_m]
        elif part:
            rows[:, column] += prices.medium_usd(part, ends.branded, terms)
    rows[:, : LINK_USD + 1] *= 1 + terms.cold_spare_share
    rows[:, LINK_USD] += terms.labor_usd_per_link
    lower_w, upper_w = hookup.cage_w(ends)
    rows[:, LOWER_W : IS_COPPER + 1] = lower_w, upper_w, hookup.kind in COPPER_KINDS
    rows[:, FLOOR_USD] = (
        rows[:, LINK_USD]
        + rows[:, LOWER_USD] / ends.lower_ports
        + rows[:, UPPER_USD] / ends.upper_ports
    )
    rows[:, FLOOR_W] = lower_w / ends.lower_ports + upper_w / ends.upper_ports
    if hookup.fiber and (ends.shares_module or hookup.seats[1].sockets == ends.upper_ports):
        rows[:, UPPER_MODULE] = 1 + crc32(hookup.upper.name.encode(errors="replace"))
    if ends.shares_module:  # So that the choice falls on the module that a host's link would take.
        rows[:, FLOOR_USD] += prices.medium_usd(hookup.upper, ends.branded, terms)
    return rows


def _passive_rows(market: Market, ends: Ends, hookup: Hookup) -> tuple[Floats, Floats]:
    """By stock length: the run, and a row with only the fiber. Many hookups have the same."""
    pieces = ((piece.kind, piece.needed) for piece in hookup.pieces(ends, 1))
    key = (hookup.fiber or hookup.upper).name, *pieces
    if key not in market.passive_rows:
        stocks_m = STOCK_M[market.longest_m >= STOCK_M]
        runs_m = np.array([hookup.run_m(stock_m) for stock_m in stocks_m.tolist()])
        rows = np.zeros((len(runs_m), FLOOR_W + 1))
        # A piece's length is plain arithmetic, which takes an array as it takes a number.
        for piece in hookup.pieces(ends, cast(float, runs_m)):
            usd, needed = _pieces_usd(market, piece), piece.needed
            for column, count in zip((LINK_USD, LOWER_USD, UPPER_USD), needed, strict=True):
                rows[:, column] += usd * count
            if piece.kind == "trunk":
                rows[:, FIBERS], rows[:, LOWER_FIBERS] = needed.per_link, needed.per_lower
        market.passive_rows[key] = runs_m, rows
    return market.passive_rows[key]


def _pieces_usd(market: Market, piece: Piece) -> Floats:
    """For each of its lengths."""
    lengths_m = np.atleast_1d(piece.length_m).tolist()
    if (key := (piece.kind, piece.fiber.name, *lengths_m)) not in market.pieces_usd:
        pieces = (piece._replace(length_m=length_m) for length_m in lengths_m)
        market.pieces_usd[key] = np.array([prices.piece_usd(one, market.terms) for one in pieces])
    return market.pieces_usd[key]
