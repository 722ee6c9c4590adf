"""Keeps Ctrl-C out of the moment in which a kernel hands over its result.

numba calls Python to build that result, and ignores an exception there: it then raises
`SystemError`, or crashes. A signal that comes during a kernel is handled at just that moment.
"""

import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn


def _builds_results(frame: FrameType) -> bool:
    is_named_tuple = frame.f_globals.get("__name__", "").startswith("namedtuple_")
    return is_named_tuple or frame.f_code.co_name == "_numba_unpickle"


def _raise(*_: object) -> NoReturn:
    raise KeyboardInterrupt


def _interrupt(number: int, frame: FrameType | None) -> None:
    callers = [one.f_back for one, _ in traceback.walk_stack(frame) if _builds_results(one)]
    if not (callers and callers[-1]):
        _raise()
    # As a debugger would, it stops the kernel's caller at its next instruction.
    callers[-1].f_trace, callers[-1].f_trace_opcodes = _raise, True
    sys.settrace(lambda *_: None)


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
