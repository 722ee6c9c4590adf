"""Kernels run without the GIL, so a second thread can take half of a batch of rows.

Each row's result is the same whichever thread works it out.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")

PART_WORK, MOST_PARTS = 1_000, 8
"""A part takes at least so many microseconds, to be worth a thread's start."""


def in_parts(run: Callable[[slice], Result], rows: int, work: float) -> list[Result]:
    """The results for consecutive slices of some rows, which take about so many microseconds."""
    parts = max(min(rows, int(work / PART_WORK), MOST_PARTS), 1)
    edges = pairwise(rows * part // parts for part in range(parts + 1))
    return on_two_threads(run, [slice(*pair) for pair in edges], slice(0, 0))


def on_two_threads(
    run: Callable[[Part], Result], parts: Sequence[Part], nothing: Part
) -> list[Result]:
    """The results in order. `nothing` is a part with no rows."""
    if len(parts) < 2:
        return list(map(run, parts))
    run(nothing)  # Only this thread's clock stands still while it compiles.
    results: dict[int, Result] = {}
    waiting = iter(range(len(parts)))

    def take_parts() -> None:
        for index in waiting:
            results[index] = run(parts[index])

    # The thread ends with the call, so none is ever lost to a fork.
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(take_parts)
        take_parts()
        other.result()
    return [results[index] for index in range(len(parts))]
