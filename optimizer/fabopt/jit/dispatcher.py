"""A kernel as Python and other kernels see it."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core import event, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.np.numpy_support import map_layout

from fabopt.jit.cache import cached
from fabopt.jit.loading import callable_of
from fabopt.jit.records import Arguments, Entry, Routine, Source

COMPILE_EVENT = "numba:compile"
"""A search's clock stands still during this event."""

_listeners: list[Callable[[], None]] = []
_item_type = functools.cache(numba.from_dtype)


@contextlib.contextmanager
def on_compile(listener: Callable[[], None]) -> Iterator[None]:
    """Within the block, calls `listener` whenever a kernel is about to be compiled."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


class Kernel(CPUDispatcher):
    """numba picks the code for the types of a call. Only a cache miss imports the compiler."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.function, targetoptions={"nopython": True})
        self._source = source
        self._routines: dict[Arguments, Routine] = {}

    def compile(self, sig: Arguments) -> Callable[..., Any]:
        """numba asks for this when Python first calls the kernel with these types."""
        call = Call(self, sig)
        with global_compiler_lock:
            if call not in loaded:
                loaded[call] = callable_of(self.entry(sig), self.py_func)
                self._insert([argument._code for argument in sig], loaded[call], False)
            return loaded[call]

    def typeof_pyval(self, val: object) -> types.Type:
        """As numba's own, which would work out the type of a record anew for each argument."""
        kind: types.Type
        if isinstance(val, tuple):
            kind = types.BaseTuple.from_types(list(map(self.typeof_pyval, val)), type(val))
        elif isinstance(val, np.void):
            kind = _item_type(val.dtype)
        elif isinstance(val, np.ndarray):
            is_readonly = not val.flags.writeable
            kind = types.Array(_item_type(val.dtype), val.ndim, map_layout(val), is_readonly)
        else:
            kind = super().typeof_pyval(val)
        self._types_active_call.add(kind)
        return kind

    def entry(self, arguments: Arguments) -> Entry:
        def build(_: str) -> Entry:
            with event.trigger_event(COMPILE_EVENT, {"dispatcher": self, "args": arguments}):
                for listener in _listeners:
                    listener()
                from fabopt.jit.compiler import compile_entry

                return compile_entry(self._routine(arguments))

        with global_compiler_lock:
            return cached(self.py_func, arguments, "entry", build)

    def _routine(self, arguments: Arguments) -> Routine:
        from fabopt.jit.compiler import compile_routine

        if arguments not in self._routines:
            build = functools.partial(compile_routine, self._source, arguments)
            self._routines[arguments] = cached(self.py_func, arguments, "routine", build)
        return self._routines[arguments]

    @functools.cached_property
    def _numba_type_(self) -> Any:
        from fabopt.jit.calls import Callee

        return Callee(self.__name__, self._routine)


class Call(NamedTuple):
    kernel: Kernel
    arguments: Arguments


loaded: dict[Call, Callable[..., Any]] = {}
"""The machine code for each kind of call that Python has made, in order."""
