"""A table in which kernels remember results by a 64-bit hash of what they depend on."""

import itertools
import threading
from typing import NamedTuple

import numpy as np

from fabopt.jit import inlined
from fabopt.structs import Struct, Table, new_table

SLOTS = 2**18


class Entry(Struct):
    """Two numbers beside their key, so that a look-up reads memory in one place."""

    key: int
    first: float
    second: float


class Memo(NamedTuple):
    """Each hash has one slot, and a new entry takes the place of an old one."""

    entries: Table[Entry]
    owner: int
    """Entries of other owners are never found."""


class _Tables(threading.local):
    def __init__(self) -> None:
        self.owners = itertools.count(1)
        self.by_use: dict[str, Table[Entry]] = {}


_tables = _Tables()


def shared_memo(use: str, slots: int = SLOTS) -> Memo:
    """For results that depend on nothing but their hash. `slots` is a power of 2."""
    if use not in _tables.by_use:
        _tables.by_use[use] = new_table(Entry, slots)
    return Memo(_tables.by_use[use], 0)


def fresh_memo(use: str, slots: int = SLOTS) -> Memo:
    """It starts out empty, whatever the table has held before."""
    return shared_memo(use, slots)._replace(owner=next(_tables.owners))


@inlined
def mixed(digest: int, value: int) -> int:
    """The hash with one more value in it. The factor is 2**64 over the golden ratio."""
    # A hash may start from a small number, which must not cancel against the value.
    digest = ((digest * -7046029254386353131) ^ value) * -7046029254386353131
    digest = (digest ^ ((digest >> 32) & 0xFFFFFFFF)) * -7046029254386353131
    return (digest ^ ((digest >> 29) & 0x7FFFFFFFF)) + 1


@inlined
def mixed_float(digest: int, value: float) -> int:
    return mixed(digest, np.float64(value).view(np.int64))  # type: ignore[arg-type]


@inlined
def find(memo: Memo, digest: int) -> int:
    """The slot of an entry, or -1."""
    slot = digest & (len(memo.entries) - 1)
    return slot if memo.entries[slot].key == mixed(digest, memo.owner) else -1


@inlined
def store(memo: Memo, digest: int, first: float, second: float) -> None:
    slot = digest & (len(memo.entries) - 1)
    memo.entries[slot].key = mixed(digest, memo.owner)
    memo.entries[slot].first, memo.entries[slot].second = first, second


@inlined
def recalled_s(memo: Memo, digest: int, cutoff_s: float) -> float:
    """For entries of a time and the cutoff that it was held to: at most `cutoff_s`, or else -1."""
    slot = find(memo, digest)
    if slot < 0 or memo.entries[slot].second <= memo.entries[slot].first < cutoff_s:
        return -1.0
    return float(min(memo.entries[slot].first, cutoff_s))
