"""Rows of numbers that kernels fill in as they need them, found again by a hash."""

from typing import NamedTuple

import numpy as np

from fabopt.jit import borrowing
from fabopt.search.memo import Memo, find, fresh_memo, mixed, store
from fabopt.structs import Floats, Ints

ROOM = 2**23
LONGEST_SHELF = ROOM // 16
UNKNOWN = -1.0


class Shelves(NamedTuple):
    places: Memo
    """Where each shelf starts in `numbers`, and its length."""
    numbers: Floats
    taken: Ints
    """Two counts: how often all shelves were cleared, and the numbers handed out since."""


def no_shelves() -> Shelves:
    return Shelves(fresh_memo("shelves"), np.empty(ROOM), np.zeros(2, np.int64))


@borrowing
def make_room(shelves: Shelves, count: int) -> None:
    """For so many more shelves. It may clear all the others."""
    if shelves.taken[1] + count * LONGEST_SHELF > ROOM:
        shelves.taken[0], shelves.taken[1] = shelves.taken[0] + 1, 0


@borrowing
def shelf_start(shelves: Shelves, digest: int, length: int) -> int:
    """Of at least so many numbers, up to `LONGEST_SHELF`. New ones are `UNKNOWN`."""
    numbers, digest = shelves.numbers, mixed(digest, shelves.taken[0])
    slot, old, held = find(shelves.places, digest), 0, 0
    if slot >= 0:
        old, held = (
            int(shelves.places.entries[slot].first),
            int(shelves.places.entries[slot].second),
        )
    if held >= length:
        return old
    start, length = int(shelves.taken[1]), min(max(length, 2 * held), LONGEST_SHELF)
    for index in range(length):
        numbers[start + index] = numbers[old + index] if index < held else UNKNOWN
    store(shelves.places, digest, start, length)
    shelves.taken[1] += length
    return start
