"""Routes demands between switches over any graph, and adds up the load on each link."""

from typing import NamedTuple

import numpy as np

from fabopt.jit import kernel
from fabopt.performance.traffic.dragonfly_paths import NO_PATH, trace_dragonfly
from fabopt.structs import Flags, Floats, Ints

_WORD_BITS = 64
_ROUNDS = 64
_FIRST_MARGIN, _MARGIN_DECAY, _DAMPING, _MOMENTUM = 0.5, 0.923, 0.7, 0.7


class Bundles(NamedTuple):
    """All the parallel links from one switch to another are a bundle. Each has its reverse."""

    first: Ints
    """By switch, its first bundle; one more entry ends the last."""
    head: Ints
    """The switch that the bundle leads to."""


class Demands(NamedTuple):
    """Traffic from switch to switch, sorted by target."""

    source: Ints
    target: Ints
    size: Floats


class _Paths(NamedTuple):
    """The steps of all paths to a few targets, each after those that lead to it.

    A stop is a switch on the way to one target. The targets themselves are stop 0.
    The steps from one stop are a run. Stops and bundles are unsigned, to index with no test.
    """

    stop: Ints
    """By run."""
    first_step: Ints
    """By run; one more entry ends the last."""
    next_stop: Ints
    bundle: Ints
    stops: int
    first_stop: Ints
    """By demand."""
    size: Floats


class Routes:
    """Every path that some demands may take: the shortest, and those up to `slack` hops longer.

    With `is_leaf`, by switch, they are instead the paths of a Dragonfly+.
    """

    def __init__(
        self,
        bundles: Bundles,
        gbps: Floats,
        demands: Demands,
        slack: int,
        is_leaf: Flags | None = None,
    ) -> None:
        self.hops: Ints = np.empty(len(demands.size), np.int64)
        """By demand: the length of its shortest path, or NO_PATH."""
        targets, starts, rows = np.unique(demands.target, return_index=True, return_inverse=True)
        starts = np.append(starts, len(rows))
        batches, is_used = [], np.zeros(len(gbps), bool)
        for low in range(0, len(targets), _WORD_BITS):
            some = targets[low : low + _WORD_BITS]
            span = slice(starts[low], starts[low + len(some)])
            sources = demands.source[span]
            distances = hops_from(bundles, gbps, some, np.arange(len(some)))
            self.hops[span] = distances[rows[span] - low, sources]
            ends = starts[low : low + len(some) + 1] - span.start
            steps, stops, first_stop = (
                _trace(bundles, gbps, distances, sources, ends, slack)
                if is_leaf is None
                else _trace_dragonfly(bundles, gbps, distances, sources, ends, is_leaf)
            )
            is_used.put(steps[2], True)
            batches.append(_in_runs(steps, stops, first_stop, demands.size[span]))
        self.used: Ints = np.flatnonzero(is_used)
        """The bundles on any of the paths. Weights and loads are for these alone."""
        place = np.empty(len(gbps), np.uint32)
        place[self.used] = np.arange(len(self.used))
        for paths in batches:
            paths.bundle[:] = place.take(paths.bundle)
        self._batches = batches

    def loads(self, weights: Floats, by_path: bool) -> Floats:
        """Each switch splits its traffic by its bundles' weights, or by those of whole paths."""
        load = np.zeros(len(self.used))
        for paths in self._batches:
            _add_loads(paths, weights, by_path, load)
        return load

    def balanced(
        self, gbps: Floats, background: Floats, enough: float = 0.0
    ) -> tuple[Floats, Floats]:
        """The weights of paths that leave the fullest bundle emptiest, and the loads they give.

        Each round turns traffic away from the bundles within a shrinking margin of the fullest.
        Without Nesterov's momentum the steps die out before needless detours are emptied.
        It stops once no bundle is fuller than `enough`.
        """
        weights, trend = gbps / gbps.max(initial=1.0), np.zeros(len(gbps))
        load = self.loads(weights, True)
        best, least, margin = (weights, load), np.inf, _FIRST_MARGIN
        for _ in range(_ROUNDS if len(load) else 0):
            fill = (load + background) / gbps
            if fill.max() < least * (1 - 1e-9):
                best, least = (weights, load), fill.max()
            if least <= enough * (1 + 1e-9):
                break
            step = _DAMPING * np.log(np.maximum(fill / (fill.max() * (1 - margin)), 1.0))
            trend = np.where(step > 0, _MOMENTUM * trend + step, 0.0)
            weights = weights * np.exp(-step - _MOMENTUM * trend)
            before, load = load, self.loads(weights, True)
            if np.abs(load - before).max() <= 1e-9 * load.max():
                break
            margin *= _MARGIN_DECAY
        return best


def _in_runs(steps: Ints, stops: int, first_stop: Ints, size: Floats) -> _Paths:
    is_first = np.ones(steps.shape[1] + 1, bool)
    is_first[1:-1] = steps[0, 1:] != steps[0, :-1]
    first_step = np.flatnonzero(is_first)
    columns = steps[0, first_step[:-1]], steps[1], steps[2]
    stop, next_stop, bundle = (column.astype(np.uint32) for column in columns)
    return _Paths(stop, first_step, next_stop, bundle, stops, first_stop, size)


@kernel
def hops_from(bundles: Bundles, gbps: Floats, origins: Ints, rows: Ints) -> Ints:
    """By row and switch: the hops from the nearest origin of that row. A row is a bit of a word."""
    switches = len(bundles.first) - 1
    hops = np.full((rows.max() + 1, switches), NO_PATH, np.int16)
    frontier = np.zeros(switches, np.int64)
    for index in range(len(origins)):
        frontier[origins[index]] |= 1 << rows[index]
    seen, reached = frontier.copy(), frontier.copy()
    for distance in range(NO_PATH):
        for switch in range(switches):
            bits = frontier[switch]
            if bits != 0:
                for row in range(len(hops)):
                    if bits >> row & 1:
                        hops[row, switch] = distance
                for bundle in range(bundles.first[switch], bundles.first[switch + 1]):
                    if gbps[bundle] > 0:
                        reached[bundles.head[bundle]] |= bits
        frontier[:] = reached & ~seen
        seen[:] = reached
        if not frontier.any():
            break
    return hops


@kernel
def _trace(
    bundles: Bundles, gbps: Floats, distances: Ints, sources: Ints, ends: Ints, slack: int
) -> tuple[Ints, int, Ints]:
    """The steps as three rows, the number of stops, and each demand's first stop.

    A state is a switch with the slack that is left there. Each step uses up one hop of the two.
    """
    width = slack + 1
    steps = np.empty((3, 0), np.int32)
    first_stop = np.zeros(len(sources), np.int64)
    stop_of = np.zeros(distances.shape[1] * width, np.int32)
    queue = np.empty(len(stop_of), np.int64)
    count, stops = 0, 1
    for row in range(len(distances)):
        if steps.shape[1] < count + len(gbps) * width:
            grown = np.empty((3, 2 * (count + len(gbps) * width)), np.int32)
            grown[:, :count] = steps[:, :count]
            steps = grown
        hops, done, queued, longest = distances[row], 0, 0, 0
        for demand in range(ends[row], ends[row + 1]):
            longest = max(longest, hops[sources[demand]] % NO_PATH)
        for left in range(longest + slack, 0, -1):
            for demand in range(ends[row], ends[row + 1]):
                state = sources[demand] * width + slack
                if hops[sources[demand]] > 0 and hops[sources[demand]] + slack == left:
                    if stop_of[state] == 0:
                        stop_of[state], queue[queued] = stops, state
                        stops, queued = stops + 1, queued + 1
                    first_stop[demand] = stop_of[state]
            level, done = queue[done:queued], queued
            for state in level:
                for bundle in range(
                    bundles.first[state // width], bundles.first[state // width + 1]
                ):
                    head = bundles.head[bundle]
                    if hops[head] >= left or gbps[bundle] == 0:
                        continue
                    following = head * width + left - 1 - hops[head]
                    if hops[head] > 0 and stop_of[following] == 0:
                        stop_of[following], queue[queued] = stops, following
                        stops, queued = stops + 1, queued + 1
                    steps[0, count], steps[1, count] = stop_of[state], stop_of[following]
                    steps[2, count] = bundle
                    count += 1
        for state in queue[:queued]:
            stop_of[state] = 0
    return steps[:, :count], stops, first_stop


def _trace_dragonfly(
    bundles: Bundles, gbps: Floats, distances: Ints, sources: Ints, ends: Ints, is_leaf: Flags
) -> tuple[Ints, int, Ints]:
    steps, stops, first_stops = [], 1, []
    for hops, some in zip(distances, np.split(sources, ends[1:-1]), strict=True):
        own, stops, first_stop = trace_dragonfly(*bundles, gbps, is_leaf, hops, some, stops)
        steps.append(own)
        first_stops.append(first_stop)
    return np.hstack(steps), stops, np.concatenate(first_stops)


@kernel
def _add_loads(paths: _Paths, weights: Floats, by_path: bool, load: Floats) -> None:
    first, next_stops, bundles = paths.first_step, paths.next_stop, paths.bundle
    onward = np.zeros(paths.stops)
    onward[0] = 1.0
    for run in range(len(paths.stop) - 1, -1, -1):
        total = 0.0
        for step in range(first[run + 1] - 1, first[run] - 1, -1):
            total += weights[bundles[step]] * (onward[next_stops[step]] if by_path else 1.0)
        onward[paths.stop[run]] = total
    arriving = np.zeros(paths.stops)
    for demand in range(len(paths.size)):
        arriving[paths.first_stop[demand]] += paths.size[demand]
    for run in range(len(paths.stop)):
        here, total = arriving[paths.stop[run]], onward[paths.stop[run]]
        for step in range(first[run], first[run + 1]):
            next_stop, bundle = next_stops[step], bundles[step]
            size = here * weights[bundle] * (onward[next_stop] if by_path else 1.0) / total
            arriving[next_stop] += size
            load[bundle] += size
