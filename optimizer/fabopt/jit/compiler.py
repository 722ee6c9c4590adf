"""Compiles one function to a routine, and a routine to an entry for Python.

numba would optimize a function again in each kernel that calls it. Here it is optimized once and
called by its symbol, unless it is small enough to copy.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler, postproc, targetconfig
from numba.core.environment import Environment
from numba.core.registry import cpu_target
from numba.core.runtime.nrt import rtsys

from fabopt.garbage import not_collecting
from fabopt.jit import machine_code
from fabopt.jit.calls import descriptor
from fabopt.jit.front_end import remembering_signatures, typed
from fabopt.jit.lowering import Lowering
from fabopt.jit.records import Arguments, Entry, Routine, Source

FULL, BEFORE_COPYING, NONE = 2, 1, 0
"""Levels of optimization."""


def compile_routine(source: Source, arguments: Arguments, symbol: str) -> Routine:
    with _compiling(symbol, source.counts_references) as (context, library):
        body, variables, result, calls = typed(source.function, arguments)
        size = sum(len(block.body) for block in body.blocks.values())
        if source.counts_references:
            postproc.PostProcessor(body).run(emit_dels=True)
        defined = descriptor(symbol, arguments, result, variables, calls)
        lowering = Lowering(context, library, defined, body, metadata={})
        lowering.lower()
    module, callees = library.module, lowering.callees
    size += sum(callee.size for callee in callees if callee.bitcode)
    objects = {name: code for callee in callees for name, code in callee.objects.items()}
    bitcodes = dict.fromkeys(callee.bitcode for callee in callees if callee.bitcode)
    machine_code.link(module, [*library.helpers(), *map(llvm.parse_bitcode, bitcodes)], {symbol})
    if size <= source.most_copied:
        machine_code.optimize(module, BEFORE_COPYING)
        module.get_function(symbol).add_function_attribute("alwaysinline")
        return Routine(symbol, arguments, result, size, module.as_bitcode(), objects)
    return Routine(symbol, arguments, result, size, None, objects | {symbol: _optimized(module)})


def compile_entry(routine: Routine) -> Entry:
    called = descriptor(routine.symbol, routine.arguments, routine.result)
    symbol, environment = called.llvm_cpython_wrapper_name, Environment({})
    with _compiling(symbol, counts_references=True) as (context, library):
        context.create_cpython_wrapper(library, called, environment, None, release_gil=True)
    machine_code.link(library.module, library.helpers(), {symbol, called.env_name})
    # It does little but call Python's C functions.
    objects = routine.objects | {symbol: machine_code.object_file(library.module, NONE)}
    if routine.bitcode:
        objects[routine.symbol] = _optimized(llvm.parse_bitcode(routine.bitcode))
    return Entry(symbol, objects, called.env_name, list(environment.consts))


def _optimized(module: llvm.ModuleRef) -> bytes:
    machine_code.optimize(module, FULL)
    return machine_code.object_file(module, FULL)


class _Library(codegen.JITCodeLibrary):
    """Takes the module that numba lowers, as it is."""

    def add_llvm_module(self, ll_module: llvm.ModuleRef) -> None:
        self.module = ll_module

    def helpers(self) -> list[llvm.ModuleRef]:
        """What it calls of numba's own code, such as `np.cumsum`. The runtime is always loaded."""
        others = [one for one in dict.fromkeys(self._linking_libraries) if one is not rtsys.library]
        return [other._get_module_for_linking().clone() for other in others]


@contextlib.contextmanager
def _compiling(symbol: str, counts_references: bool) -> Iterator[tuple[Any, _Library]]:
    """numba's context for lowering, and the library that will take the result."""
    target = cpu_target.target_context
    cpu_target.typing_context.refresh()
    target.refresh()
    # numba compiles its helpers anew for each set of flags, so all kernels show it the same.
    flags = compiler.Flags()
    flags.nrt, flags.error_model = True, "numpy"
    flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    context = compiler._make_subtarget(target, flags).subtarget(enable_nrt=counts_references)
    library = _Library(target.codegen(), symbol)
    with (
        targetconfig.ConfigStack().enter(flags),
        context.push_code_library(library),
        remembering_signatures(),
        not_collecting(),
    ):
        yield context, library
