"""When a search stops: at a proof within the gap, at the time limit, or on Ctrl-C.

A search also counts its *work*, in units of roughly a microsecond. Unlike time, that count is the
same on every run, so whatever is shared out by work gives the same answer on any machine.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from numba.core import event

from fabopt.errors import InputError
from fabopt.interrupts import safely_interrupted
from fabopt.stop_reason import Stop

WORK_A_SECOND, GRACE_S, LATE_S = 250_000, 0.3, 0.7


class OutOfTime(Exception):
    """The time limit has passed."""


class OutOfWork(Exception):
    """The work that was allowed for one part of a search is spent."""


class _Compiling(event.Listener, threading.local):
    """The time that each thread has spent compiling. One kernel's compile nests those it calls."""

    spent_s, _depth, _started = 0.0, 0, 0.0

    def on_start(self, event: object) -> None:
        if not self._depth:
            self._started = time.monotonic()
        self._depth += 1

    def on_end(self, event: object) -> None:
        self._depth -= 1
        if not self._depth:
            self.spent_s += time.monotonic() - self._started


_compiling = _Compiling()
event.register("numba:compile", _compiling)


def _now_s() -> float:
    return time.monotonic() - _compiling.spent_s


@dataclass
class Progress:
    """Where a search stands. The objective and bound are None until there is one."""

    activity: str = "reading the catalog"
    shapes: int = 0
    objective: float | None = None
    bound: float | None = None


class StoppingRule:
    """Its clock starts at its creation, and leaves out the compiling of a first run."""

    def __init__(
        self, gap: float, time_limit_s: float, listener: Callable[[Progress], object] | None = None
    ) -> None:
        if not time_limit_s > 0:
            raise InputError(f"time limit: must be above 0 seconds, not {time_limit_s}")
        if not 0 <= gap < 1:
            raise InputError(
                f"gap: must be a share from 0 to below 1, such as 0.005 for 0.5%, not {gap}"
            )
        self.gap, self.time_limit_s = gap, time_limit_s
        self.stopped_by: Stop | None = None
        self.progress = self._reported = Progress()
        self.work = 0.0
        self.reserved_s = 0.0
        """Of the time limit, for what follows the search."""
        self._most_work = math.inf
        self._listener = listener
        self._started_s = _now_s()

    @property
    def left_s(self) -> float:
        return self._started_s + self.time_limit_s - self.reserved_s - _now_s()

    @property
    def work_left(self) -> float:
        return self._most_work - self.work

    def reserve(self, seconds: float) -> None:
        """For work after the search, which may end a little late. It keeps half the time.

        A search that is not reported has no say.
        """
        if self.progress is self._reported:
            self.reserved_s = min(max(seconds - LATE_S, 0.0), self.time_limit_s / 2)

    def in_time(self, work: float) -> float:
        """As much of a kernel's work as can end near the time limit, since it cannot be stopped."""
        return float(min(work, WORK_A_SECOND * (max(self.left_s, 0) + GRACE_S)))

    def is_out_of_time(self) -> bool:
        if self.stopped_by is None and self.left_s <= 0:
            self.stopped_by = "time limit"
        return self.stopped_by is not None

    def count(self, work: float) -> None:
        """Notes work in the middle of a step, which only the time limit may cut short."""
        self.work += work
        self.check_time()

    def check_time(self) -> None:
        if self.left_s <= 0:
            raise OutOfTime

    def check(self) -> None:
        """Between two steps: reports progress, and raises if no time or work is left."""
        if self._listener:
            self._listener(self._reported)
        self.check_time()
        if self.work_left <= 0:
            raise OutOfWork

    def report_only(self, activity: str) -> None:
        """From now on the listener hears of this alone, and not of the searches that it runs."""
        self._reported.activity, self.progress = activity, Progress()

    @contextmanager
    def unreported(self) -> Iterator[None]:
        """The listener is still called, but hears nothing of the searches in the block."""
        own, self.progress = self.progress, Progress()
        try:
            yield
        finally:
            self.progress = own

    @contextmanager
    def allowing(self, work: float = math.inf) -> Iterator[None]:
        """The block ends quietly once it has done so much work, or all that is allowed outside."""
        outer, self._most_work = self._most_work, min(self._most_work, self.work + work)
        try:
            with suppress(OutOfWork):
                yield
        finally:
            self._most_work = outer

    @contextmanager
    def in_share_of_time(self, share: float) -> Iterator[None]:
        """Within the block the time limit comes sooner, and leaves the rest for what follows."""
        held_s = (1 - share) * self.left_s if math.isfinite(self.left_s) else 0.0
        self.time_limit_s -= held_s
        try:
            yield
        finally:
            self.time_limit_s += held_s

    @contextmanager
    def running(self) -> Iterator[None]:
        """The time limit or Ctrl-C ends the block quietly, and sets `stopped_by`."""
        try:
            with safely_interrupted():
                yield
        except OutOfTime:
            self.stopped_by = "time limit"
        except KeyboardInterrupt:
            self.stopped_by = "interrupt"
