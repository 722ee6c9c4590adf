"""Ctrl-C that comes while a kernel runs."""

import ctypes
import signal
from typing import NamedTuple

import numba
import numpy as np
import pytest

from fabopt.stopping import StoppingRule

send = ctypes.CDLL(None)["raise"]
send.argtypes, send.restype = [ctypes.c_int], ctypes.c_int


class Tables(NamedTuple):
    first: np.ndarray
    second: np.ndarray


@numba.njit
def interrupted(number):
    send(number)
    return Tables(np.zeros(2), np.ones(2))


@pytest.fixture
def handle_with():
    """A shell starts a background job with SIGINT ignored."""
    earlier = signal.getsignal(signal.SIGINT)
    yield lambda handler: signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGINT, earlier)


def test_it_ends_a_search_after_the_kernel_has_returned(handle_with):
    handle_with(signal.default_int_handler)
    stop, went_on = StoppingRule(0, 60), False
    with stop.running():
        interrupted(int(signal.SIGINT))
        went_on = True
    assert stop.stopped_by == "interrupt" and not went_on
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_programs_own_handler_stays(handle_with):
    heard = []
    handle_with(lambda number, _: heard.append(number))
    with StoppingRule(0, 60).running():
        interrupted(int(signal.SIGINT))
    assert heard == [signal.SIGINT]
