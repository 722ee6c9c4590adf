"""What the bounds remember of some jobs' step times, for all numbers of servers and all limits."""

from typing import NamedTuple

from fabopt.search.memo import SLOTS, Memo, fresh_memo, shared_memo
from fabopt.search.shelves import Shelves, no_shelves


class TimeMemos(NamedTuple):
    """Entries go by a job's index, so other jobs need other memos."""

    loads: Memo
    """Of some groups of ranks, on units of one size."""
    flows: Shelves
    """The same for a set of options, by option and kind of group."""
    families: Memo
    """The time of a family of layouts under some traffic, which many patterns and fabrics share."""
    lone_kinds: Memo
    """The same where only one kind of group is slowed."""
    option_sets: Memo
    """The least time of a set of options on a network."""


def new_time_memos() -> TimeMemos:
    times = fresh_memo("families"), fresh_memo("lone kinds"), fresh_memo("option sets", 2 * SLOTS)
    return TimeMemos(shared_memo("loads"), no_shelves(), *times)
