"""The places that links end in, numbered so that millions of them are counted quickly."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fabopt.structs import Ints


class Slots(NamedTuple):
    """The ports or cages of all devices, or the sockets of all cages, numbered in one sequence."""

    of_lower_end: Ints
    of_upper_end: Ints
    owners: Ints

    def uses(self) -> Ints:
        uses = np.zeros(len(self.owners), np.int32)
        for ends in (self.of_lower_end, self.of_upper_end):
            np.add.at(uses, ends, np.int32(1))
        return uses

    def disagreeing(self, lower: Ints, upper: Ints) -> tuple[NDArray[np.bool_], Ints]:
        """By link, whether an end differs from another in its slot; and by slot, its value."""
        value = np.zeros(len(self.owners), lower.dtype)
        value[self.of_lower_end], value[self.of_upper_end] = lower, upper
        return (value[self.of_lower_end] != lower) | (value[self.of_upper_end] != upper), value


def slots_of(count: int, lower: Ints, lower_slot: Ints, upper: Ints, upper_slot: Ints) -> Slots:
    """Each end of a link is in a slot, counted from 0, of one of `count` owners."""
    last = np.full(count, -1, lower_slot.dtype)
    np.maximum.at(last, lower, lower_slot)
    np.maximum.at(last, upper, upper_slot)
    sizes = last.astype(np.int64) + 1
    first = np.cumsum(sizes) - sizes
    owners = np.repeat(np.arange(count, dtype=np.int32), sizes)
    return Slots(first[lower] + lower_slot, first[upper] + upper_slot, owners)


def bundles(lower: Ints, upper: Ints) -> tuple[Ints, Ints, Ints]:
    """Each pair that is linked, and its number of links."""
    # With counts numpy sorts, which for millions of keys is many times faster than its hashing.
    pairs, counts = np.unique(np.left_shift(lower, 32, dtype=np.int64) | upper, return_counts=True)
    return pairs >> 32, pairs & 0xFFFF_FFFF, counts
