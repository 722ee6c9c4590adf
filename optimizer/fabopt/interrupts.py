"""Keeps Ctrl-C out of the moment in which a kernel hands over its result.

numba calls Python to build that result, and ignores an exception there: it then raises
`SystemError`, or crashes. A signal that comes during a kernel is handled at just that moment.
"""

import _thread
import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

RETRY_S = 0.001


def _is_building_result(frame: FrameType) -> bool:
    is_in_named_tuple = frame.f_globals.get("__name__", "").startswith("namedtuple_")
    callers = (caller.f_code.co_name for caller, _ in traceback.walk_stack(frame))
    return is_in_named_tuple or "_numba_unpickle" in callers


def _interrupt(number: int, frame: FrameType | None) -> None:
    if not (frame and _is_building_result(frame)):
        raise KeyboardInterrupt
    threading.Timer(RETRY_S, _thread.interrupt_main).start()


@contextmanager
def safely_interrupted() -> Iterator[None]:
    """A program's own handler of Ctrl-C is left in place."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
