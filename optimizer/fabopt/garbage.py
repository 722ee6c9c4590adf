"""A pause of the garbage collector, for work that makes millions of small objects."""

import contextlib
import gc
from collections.abc import Iterator

MOST_FROZEN_BY_PYTHON = 1_000
"""Python 3.12 freezes some 400 objects of its own. A program's `gc.freeze` takes thousands."""


@contextlib.contextmanager
def not_collecting() -> Iterator[None]:
    """Leaves any garbage to the next full collection, which a command never reaches."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        # Together these move every object to the oldest generation, even those that a caller froze.
        if gc.get_freeze_count() <= MOST_FROZEN_BY_PYTHON:
            gc.freeze()
            gc.unfreeze()
        gc.enable()
