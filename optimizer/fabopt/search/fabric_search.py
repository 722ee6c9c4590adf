"""The decomposition for one sizing: cheapest first, from shapes to the master and the evaluator.

Each step takes whatever has the lowest bound on cost one stage on:

1. A sweep lists shapes, which bounds on cost and step time sift.
2. A shape and core hall get the Lagrangian bound of their exact fills.
3. The search along the line lists that candidate's cheapest fills that leave the jobs fast enough.
4. The master MILP chooses among the listed designs, and the evaluator accepts or cuts its choice.

What takes more than its share of work is put off to the next round, which has four times as much.
Nothing is dropped for that, and the bound counts all that waits. Out of turn, the most promising
shapes get a short *dive* for a design.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from fabopt.jit.threads import in_parts
from fabopt.search import master
from fabopt.search.bounds.hall_fills import tighten_bounds
from fabopt.search.candidates.candidate import (
    Candidate,
    FinishedShape,
    Listed,
    fills_work,
    least_search_work,
)
from fabopt.search.candidates.dive_queue import DiveQueue
from fabopt.search.candidates.listing import Finished, Listing
from fabopt.search.candidates.shape_queue import ShapeQueue
from fabopt.search.evaluation import Evaluation, evaluate
from fabopt.search.line.network_kinds import NetworkKinds
from fabopt.search.line.next_fills import CENT
from fabopt.search.ties import TieRank
from fabopt.stopping import StoppingRule
from fabopt_formulations.design_master import MasterProblem

FIRST_SHARE = 40_000
"""The work for each band of cost in the first round."""
BAND, WIDEST_BAND, MOST_BANDS = 0.01, 0.1, 10
"""Cuts are slow, so where there are any, bands widen until a round reaches the incumbent."""
ROUND_SHARES = 40
EAGERNESS = 1.04
"""Until there is a design, what is at hand goes before what may be this much cheaper."""
LISTING_SHARE, TIGHTENING_SHARE = 0.75, 0.6
NOTABLE_GAIN = 0.002
HARD_LINE_WORK = 4_000
MASTER_DESIGNS = 12
TIGHTENING_WORK, MOST_TIGHTENING_WORK, USUAL_FILLS_WORK = 4_000, 24_000, 1_500
MOST_WAITING_BYTES, SHAPE_BYTES, HALL_BYTES = 120_000_000, 330, 40
MOST_KEPT_SHAPES = 5_000
OnMiss = Callable[[Candidate | Listed, float], None] | None
"""Hears of each dive that finds nothing and each design that is cut, with the most it may cost."""


class Incumbent(NamedTuple):
    """The best design so far, and the master problem that chose it."""

    evaluation: Evaluation
    problem: MasterProblem | None = None


class Window(NamedTuple):
    """What is still of interest."""

    most_usd: float
    """For the networks."""
    tie_rank: TieRank | None
    """If there is an incumbent: within two cents of `most_usd`, only a lower rank is."""
    expects_none: bool
    """If so, all that is of interest will have to be listed, and in one sweep that is quickest."""
    diving_share: float
    """Of the work."""


class _Entry(NamedTuple):
    bound_usd: float
    least_rank: TieRank
    order: int
    candidate: Candidate


class FabricSearch:
    """Its `floor_usd` is true after every step."""

    def __init__(
        self,
        kinds: NetworkKinds,
        listing: Listing,
        solver: str,
        stop: StoppingRule,
        on_miss: OnMiss,
    ) -> None:
        self._on_miss = on_miss
        self._bounds = bounds = kinds.bounds
        self._kinds, self._solver, self._stop = kinds, solver, stop
        self._listing = listing
        self._rough, self._put_off_shapes = (ShapeQueue(bounds.space.hall_order) for _ in range(2))
        halls = len(bounds.space.hall_order)
        self._most_waiting = MOST_WAITING_BYTES // (SHAPE_BYTES + HALL_BYTES * halls)
        self._dives = DiveQueue(bounds)
        self._tight: list[_Entry] = []
        self._put_off: list[_Entry] = []
        self._listed: list[Listed] = []
        self._unproven: list[Listed] = []
        """Designs on which no order of the jobs was found to do, nor all ruled out."""
        self._accepted: list[Listed] = []
        self._fabrics: dict[bytes, FinishedShape] = {}
        self._misfits: Counter[str] = Counter()
        self._order = count()
        self._dropped_usd = self._put_off_usd = self._in_hand_usd = math.inf
        self._share, self._round_work = float(FIRST_SHARE), 0.0
        self._band_usd, self._band_work = 0.0, 0.0
        self._has_cuts = self._has_missed = False
        self.work = self._listing_work = self._tightening_work = self._diving_work = 0.0

    @property
    def _waiting_usd(self) -> float:
        return min(self._put_off_usd, self._put_off_shapes.least_usd)

    @property
    def _open_usd(self) -> float:
        tight_usd = self._tight[0].bound_usd if self._tight else math.inf
        listed_usd = self._listed[0].usd if self._listed else math.inf
        return min(self._listing.floor_usd, self._rough.least_usd, tight_usd, listed_usd)

    @property
    def floor_usd(self) -> float:
        """No design that reaches the score costs less, but for those that `step` has returned."""
        return min(self._open_usd, self._waiting_usd, self._dropped_usd, self._in_hand_usd)

    def is_settled(self, window: Window) -> bool:
        least_usd = min(self._open_usd, self._waiting_usd)
        return least_usd > window.most_usd or math.isinf(least_usd)

    def tighten(self, limit: float) -> None:
        """Lowers the limit on the score. A design that was taken may yet do, in a better order."""
        self._bounds.limit = limit
        self._listing.tighten(limit)
        listed = [*self._listed, *self._accepted]
        self._listed = sorted(
            (x for x in listed if x.candidate.fabric.least_score <= limit), key=_rank
        )
        self._accepted = []
        for one in self._listed:
            one.evaluation, one.is_doubtful = None, True

    def step(self, window: Window) -> Incumbent | None:
        """Returns a design if it has found one within the window."""
        started, self._in_hand_usd = self._stop.work, self._open_usd
        self._dropped_usd = min(self._dropped_usd, window.most_usd)
        found = self._take_next(window)
        self._in_hand_usd = math.inf
        self.work += self._stop.work - started
        self._round_work += self._stop.work - started
        return found

    def _take_next(self, window: Window) -> Incumbent | None:
        is_first, most_usd = window.tie_rank is None, min(window.most_usd, 1e300)
        eagerness = EAGERNESS if is_first else 1.0
        tight_usd = self._tight[0].bound_usd if self._tight else math.inf
        listed_usd = self._listed[0].usd if self._listed else math.inf
        hand_usd, floor_usd = min(self._rough.least_usd, tight_usd), self._listing.floor_usd
        others_usd = min(hand_usd, floor_usd)
        is_round_over = self._waiting_usd <= most_usd and (
            others_usd > most_usd
            or self._round_work > ROUND_SHARES * self._share
            or len(self._put_off_shapes) > self._most_waiting
        )
        is_notable = is_first or listed_usd * (1 + NOTABLE_GAIN) < most_usd
        is_due = is_round_over or others_usd > min(listed_usd + CENT, most_usd)
        if listed_usd <= most_usd and (is_notable or is_due):
            return self._run_master(window)
        wanted_usd = min(window.most_usd, listed_usd + CENT)
        is_dive_due = self._diving_work <= window.diving_share * self.work
        if is_dive_due and (shape := self._dives.pop(min(wanted_usd, most_usd))):
            started = self._stop.work
            self._dive(shape, most_usd)
            self._diving_work += self._stop.work - started
        elif is_round_over:
            self._start_round()
        elif hand_usd > most_usd or (
            hand_usd > floor_usd * eagerness and not self._should_turn_to_hand(hand_usd, window)
        ):
            self._list_shapes(wanted_usd, window)
        elif tight_usd <= min(most_usd, self._rough.least_usd * eagerness) or (
            tight_usd * self._likely_rise < most_usd and self._is_tightening_most()
        ):
            self._list_designs(heapq.heappop(self._tight), window, min(wanted_usd, most_usd))
        else:
            started = self._stop.work
            self._tighten(most_usd)
            self._tightening_work += self._stop.work - started
        return None

    @property
    def _likely_rise(self) -> float:
        """From a tight bound to a design. It is small while every fabric has had a line."""
        return EAGERNESS if self._has_missed or self._has_cuts else 1 + 2 * NOTABLE_GAIN

    def _is_tightening_most(self) -> bool:
        """Then a design from the candidates at hand may spare it all that costs more."""
        return self._tightening_work > TIGHTENING_SHARE * (self.work - self._listing_work)

    def _list_shapes(self, wanted_usd: float, window: Window) -> None:
        self._stop.progress.activity, started = "listing fabrics", self._stop.work
        found = self._listing.advance(wanted_usd, window.most_usd, window.expects_none)
        self._listing_work += self._stop.work - started
        if found:
            self._rough.add(found, min(window.most_usd, 1e300))
            if not self._bounds.is_open:
                self._dives.add(found, min(window.most_usd, 1e300))

    def _dive(self, found: Finished, most_usd: float) -> None:
        order, bounds_usd = self._bounds.space.hall_order, found.bounds_usd[0]
        fabric, core = self._fabric(found, 0), int(order[bounds_usd[order].argmin()])
        candidate = Candidate(fabric, core, float(bounds_usd[core]))
        listed = candidate.dive(min(most_usd, fabric.ceiling_usd), self._stop)
        self._listed = sorted(self._listed + listed, key=_rank)
        if self._on_miss and not listed:
            self._on_miss(candidate, most_usd)

    def _should_turn_to_hand(self, hand_usd: float, window: Window) -> bool:
        """A design among the shapes at hand would spare the listing all that costs more."""
        is_full = len(self._rough) + len(self._tight) > self._most_waiting
        may_gain = hand_usd * (1 if window.tie_rank is None else EAGERNESS) < window.most_usd
        return is_full or (may_gain and self._listing_work > LISTING_SHARE * self.work)

    def _start_round(self) -> None:
        self._share, self._round_work, self._band_usd = 4 * self._share, 0.0, 0.0
        self._tight += self._put_off
        heapq.heapify(self._tight)
        self._rough.add(self._put_off_shapes.pop(2**62, math.inf), math.inf)
        self._listed = sorted(self._listed + self._unproven, key=_rank)
        self._put_off, self._unproven, self._put_off_usd = [], [], math.inf

    def _is_band_spent(self, bound_usd: float, window: Window) -> bool:
        """A band of cost that has used its share waits, so that dearer designs get their turn."""
        if bound_usd > self._band_usd:
            is_wide = self._has_cuts and window.tie_rank is not None
            left = window.most_usd / max(self.floor_usd, 1) - 1 if is_wide else 0.0
            width = min(max(BAND, left / MOST_BANDS), WIDEST_BAND)
            self._band_usd, self._band_work = bound_usd * (1 + width), 0.0
        return self._band_work > self._share

    def _tighten(self, most_usd: float) -> None:
        space = self._bounds.space
        if self._band_work > self._share and self._rough.least_usd <= self._band_usd / (
            1 + 3 * BAND
        ):
            self._put_off_shapes.add(
                self._rough.pop(2**62, self._band_usd / (1 + 3 * BAND)), most_usd
            )
            return
        work = fills_work(self._bounds)
        batch_work = min(TIGHTENING_WORK + self._tightening_work / 20, MOST_TIGHTENING_WORK)
        found = self._rough.pop(int(batch_work / work) + 2, most_usd)
        ceilings_usd = self._bounds.ceilings_usd(found.partials, found.scores).clip(max=most_usd)
        fabrics = [self._fabric(found, row) for row in range(len(found.scores))]
        if self._has_missed:
            self._find_kinds(found, fabrics)
            ceilings_usd = np.minimum(ceilings_usd, [fabric.unreached_usd for fabric in fabrics])
        found.bounds_usd[found.bounds_usd > ceilings_usd[:, None]] = math.inf
        work *= int(np.isfinite(found.bounds_usd).sum())
        self._stop.count(200 + work)

        def tighten(rows: slice) -> None:
            own = found.partials.shapes[rows], found.bounds_usd[rows], found.rooms[rows]
            tighten_bounds(*own, space.campus, most_usd)

        in_parts(tighten, len(fabrics), work)
        rows, ranks = np.nonzero(found.bounds_usd[:, space.hall_order] <= ceilings_usd[:, None])
        for row, core in zip(rows.tolist(), space.hall_order[ranks].tolist(), strict=True):
            self._queue(Candidate(fabrics[row], core, float(found.bounds_usd[row, core])))

    def _find_kinds(self, found: Finished, fabrics: list[FinishedShape]) -> None:
        """All at once, which takes far less than one by one."""
        rows = np.flatnonzero([not fabric.has_kind for fabric in fabrics])
        if len(rows):
            kinds = self._kinds.of(found.partials.take(rows), found.rooms[rows])
            for row, kind in zip(rows.tolist(), kinds, strict=True):
                fabrics[row].kind = kind

    def _fabric(self, found: Finished, row: int) -> FinishedShape:
        """A shape leaves the queue once for each core hall, and is worked out only once."""
        partial = found.partials.take(slice(row, row + 1))
        if (key := np.asarray(partial.shapes).tobytes()) not in self._fabrics:
            if len(self._fabrics) > MOST_KEPT_SHAPES:
                self._fabrics.clear()
            rooms, score = found.rooms[row], float(found.scores[row])
            self._fabrics[key] = FinishedShape(self._kinds, partial, rooms, score)
        return self._fabrics[key]

    def _queue(self, candidate: Candidate, must_wait: bool = False) -> None:
        # Of equally cheap candidates, the one that may score best goes first.
        bound_usd = round(candidate.bound_usd, 3) - 1e-3
        entry = _Entry(bound_usd, candidate.fabric.least_rank, next(self._order), candidate)
        if must_wait:
            self._put_off.append(entry)
            self._put_off_usd = min(self._put_off_usd, bound_usd)
        elif bound_usd <= min(self._dropped_usd, 1e300):
            heapq.heappush(self._tight, entry)

    def _list_designs(self, entry: _Entry, window: Window, most_usd: float) -> None:
        candidate, started = entry.candidate, self._stop.work
        fabric, ceiling_usd = candidate.fabric, candidate.fabric.ceiling_usd
        if entry.bound_usd > ceiling_usd:
            return
        most_usd = min(most_usd, ceiling_usd)
        if window.tie_rank is not None and candidate.fabric.least_rank >= window.tie_rank:
            most_usd = min(most_usd, window.most_usd - 2 * CENT)
            if entry.bound_usd > window.most_usd - 3 * CENT:
                return
        if self._is_band_spent(entry.bound_usd, window):
            self._queue(candidate, must_wait=True)
            return
        self._stop.progress.activity = "filling the halls"
        # Larger halls have more fills to try before any line is whole.
        work = self._share * max(1 / 4, fills_work(self._bounds) / USUAL_FILLS_WORK)
        work = max(work, least_search_work(self._bounds))
        # Once some fabric has had no line, each is first asked whether it has any at all.
        least_usd = fabric.scored_usd(candidate.bound_usd)
        if self._has_missed and not fabric.may_have_line(candidate.bound_usd, work):
            fabric.kind.note_vain(self._stop.work - started, least_usd, fabric.most_islands)
            self._band_work += self._stop.work - started
            return
        listed, is_done = candidate.list_designs(most_usd, work, self._stop)
        if not candidate.seen:
            self._has_missed = True
            if self._stop.work - started > HARD_LINE_WORK:
                fabric.raise_islands(candidate.bound_usd, work, self._stop)
            fabric.kind.note_vain(self._stop.work - started, least_usd, fabric.most_islands)
        if is_done and not listed and candidate.bound_usd >= most_usd:
            candidate.bound_usd = max(candidate.bound_usd, most_usd + CENT / 2)
        # Once the evaluator has cut a design, it looks at each before the master does.
        for index, one in enumerate(listed if self._has_cuts else ()):
            if self._passes(one):
                listed = listed[index:]
                break
        else:
            listed = [] if self._has_cuts else listed
        self._listed = sorted(self._listed + listed, key=_rank)
        tie_usd = 0.0 if window.tie_rank is None else 3 * CENT
        if candidate.bound_usd <= min(window.most_usd - tie_usd, ceiling_usd):
            self._queue(candidate, must_wait=not is_done)
        self._band_work += self._stop.work - started

    def _passes(self, listed: Listed) -> bool:
        """Asks the evaluator, and cuts a design that fails."""
        bounds = self._bounds
        if listed.evaluation is None:
            listed.evaluation = evaluate(
                bounds.sizing, listed.design, bounds.limit, self._stop, self._share, self._misfits
            )
        evaluation = listed.evaluation
        if evaluation.score <= bounds.limit and math.isfinite(evaluation.score):
            return True
        self._has_cuts, listed.evaluation = self._has_cuts or not listed.is_doubtful, None
        if not listed.is_doubtful:
            self._kinds.orders.follow_more()
        if self._on_miss and not listed.is_doubtful:
            self._on_miss(listed, listed.usd)
        if evaluation.is_best_order:
            listed.candidate.rejected.append(listed.hall_nodes)
        else:
            self._unproven.append(listed)
            self._put_off_usd = min(self._put_off_usd, listed.usd)
        return False

    def _run_master(self, window: Window) -> Incumbent | None:
        """Of designs that cost the same, it is shown only the one that may score best."""
        started, first = self._stop.work, self._listed[0]
        if (self._has_cuts or first.is_doubtful) and not self._passes(first):
            del self._listed[0]
            self._band_work += self._stop.work - started
            return None
        dearer = [one for one in self._accepted if one.usd > first.usd]
        by_cost = {round(one.usd, 2): one for one in reversed(self._listed + dearer)}
        designs = sorted(by_cost.values(), key=_rank)[:MASTER_DESIGNS]
        problem = master.master_problem(designs, window.most_usd + CENT)
        chosen = master.choose(designs, problem, self._solver, self._stop)
        # It may combine the fills into a design that was not listed.
        is_new = chosen is not None and chosen.usd < first.usd - CENT
        if chosen is None or not (is_new and self._passes(chosen)):
            if chosen and is_new and chosen.hall_nodes in chosen.candidate.rejected:
                return None
            chosen = self._listed.pop(0)
        if not self._passes(chosen) or chosen.evaluation is None:
            return None
        self._accepted = [*dearer[-MASTER_DESIGNS:], chosen]
        return Incumbent(chosen.evaluation, problem)


def _rank(listed: Listed) -> tuple[float, TieRank]:
    return round(listed.usd, 2), listed.candidate.fabric.least_rank
