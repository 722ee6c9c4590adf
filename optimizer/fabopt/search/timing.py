"""A job's fastest picks on a network, found only as far as they are asked for."""

import math
from collections.abc import Callable
from dataclasses import replace

from fabopt.performance.pattern import Pick
from fabopt.performance.scorer import Scorer
from fabopt.performance.strip import Strip


class Timing:
    def __init__(
        self, scorer: Scorer, strip: Strip, on_batch: Callable[[], None] = lambda: None
    ) -> None:
        self._scorer, self._strip, self._on_batch = scorer, strip, on_batch
        self._known: dict[int, tuple[float, Pick | None]] = {}

    def fastest(self, nodes: int, cutoff_s: float = math.inf) -> Pick | None:
        """The fastest pick on at most so many nodes, unless it takes more than `cutoff_s`."""
        searched_s, best = self._known.get(nodes, (0.0, None))
        if best is None and searched_s < cutoff_s:
            strip = self._strip if nodes >= self._strip.nodes else replace(self._strip, nodes=nodes)
            best = self._scorer.fastest(strip, cutoff_s, self._on_batch)
            self._known[nodes] = cutoff_s, best
        return best if best and best.step_time_s <= cutoff_s else None
