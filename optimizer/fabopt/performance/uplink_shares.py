"""How jobs that lie behind the same uplinks divide them, in `solve` and in `place`."""

import numpy as np

from fabopt.structs import Floats, Ints


def uplink_shares(unit_of: Ints, units: int, own: Ints, rivals: Ints) -> Floats:
    """By unit: a job's share of the way out, which is its share of what jobs hold there.

    `own` and `rivals` index `unit_of`, by node or by host. Where the job holds nothing, it is 1.
    """
    mine, theirs = (np.bincount(unit_of[held], minlength=units) for held in (own, rivals))
    return np.where(mine > 0, mine / np.maximum(mine + theirs, 1), 1.0)
