"""The ways to deal nodes, replicas or stages out to campuses."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fabopt.stopping import StoppingRule
from fabopt.structs import Floats

TABLE_WORK, ROW_WORK, CELL_WORK = 100, 3, 0.001


def splits(
    total: int, most: Sequence[int], aims: Sequence[float], step: int, fewest: Sequence[int]
) -> Iterator[tuple[int, ...]]:
    """Those in the proportion of `aims` come first.

    All but the first get a multiple of `step`, or else as few or as many as they can have.
    """
    low, high = max(total - sum(most[:-1]), fewest[-1]), min(most[-1], total - sum(fewest[:-1]))
    if low > high:
        return
    if len(most) == 1:
        yield (total,)
        return
    aim = total * aims[-1] / sum(aims)
    sizes = {low, high, *range(-(-low // step) * step, high, step)}
    for size in sorted(sizes, key=lambda size: (abs(size - aim), size)):
        for others in splits(total - size, most[:-1], aims[:-1], step, fewest[:-1]):
            yield *others, size


def least_sum(tables: Sequence[Floats], total: int, stop: StoppingRule) -> tuple[float, list[int]]:
    """Of one entry from each table, whose places add up to `total`; and those places."""
    stop.count(TABLE_WORK * len(tables))
    # By table and total, the least sum of the tables before it.
    sums = np.full((len(tables), total + 1), math.inf)
    sums[0, 0] = 0
    for earlier, table, later in zip(sums, tables, sums[1:], strict=False):
        for start in np.flatnonzero(earlier < math.inf).tolist():
            stop.count(ROW_WORK + CELL_WORK * len(table))
            reached = later[start : start + len(table)]
            np.minimum(reached, earlier[start] + table[: len(reached)], out=reached)
    places: list[int] = []
    for earlier, table in zip(sums[::-1], tables[::-1], strict=True):
        left = total - sum(places)
        totals = table[: left + 1] + earlier[left::-1][: len(table)]
        if totals.min() == math.inf:
            return math.inf, [0] * len(tables)
        places.insert(0, int(totals.argmin()))
    return float(sum(table[place] for table, place in zip(tables, places, strict=True))), places


def in_proportion(total: int, weights: Sequence[int]) -> list[int]:
    """By the largest remainders."""
    whole = sum(weights) or 1
    shares = [total * weight // whole for weight in weights]
    by_rest = sorted(range(len(weights)), key=lambda index: -(total * weights[index] % whole))
    for index in by_rest[: total - sum(shares)]:
        shares[index] += 1
    return shares
