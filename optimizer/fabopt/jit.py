"""Compiles kernels with numba, and keeps the machine code between runs.

numba's own cache looks only at the file that defines a function, so it goes stale when a called
kernel or a constant in another file changes. Its shared index can also be mixed up by two runs
that compile at once. This cache keeps numba's choice of folder, and replaces the files in it.
"""

import contextlib
import functools
import hashlib
import itertools
import pickle
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import bytecode, caching, codegen, compiler, serialize, types
from numba.core.registry import CPUDispatcher
from numba.core.runtime.nrt import rtsys

F = TypeVar("F", bound=Callable[..., Any])

# numba names machine code by counters that start anew in each process. Kernels cached by two runs
# could then share a name while they take different records, and one be linked for the other.
cast(Any, bytecode.FunctionIdentity)._unique_ids = itertools.count(secrets.randbits(48))

_listeners: list[Callable[[], None]] = []


def kernel(function: F) -> F:
    """Compiles a function on its first call. It runs without the GIL, and divides as numpy does."""
    return _compiled(function, counts_references=True)


def borrowing(function: F) -> F:
    """A kernel that makes no array and returns none, and so need not count references."""
    return _compiled(function, counts_references=False)


def inlined(function: F) -> F:
    """A borrowing kernel in an inner loop, where a call would copy each array of its tuples."""
    return _compiled(function, counts_references=False, is_inlined=True)


class _Kernel(CPUDispatcher):  # type: ignore[misc, unused-ignore]
    """Other kernels call `inner`, a twin that is quicker to compile: Python cannot call it."""

    inner: Any
    _cache: Any

    @property
    def _numba_type_(self) -> Any:
        return self.inner._numba_type_


class _LinkedLibrary(codegen.JITCodeLibrary):  # type: ignore[misc, unused-ignore]
    """Of a twin, which only ever runs as part of its callers.

    numba would optimize it and emit its machine code with all that it calls, and so again at each
    depth of a chain of calls. Here only the kernel that Python calls does that.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # numba goes on to store a pointer in one of its globals, so those alone are emitted.
        names = (variable.name for variable in self._final_module.global_variables)
        pointers = [f'@"{name}" = common global i64 0' for name in names if "NumbaEnv" in name]
        cast(Any, self._codegen)._add_module(_module_of(self, pointers))
        self._finalized = True


def _module_of(library: Any, lines: list[str]) -> Any:
    header = str(library.codegen._create_empty_module(library.name))
    return cast(Any, codegen).ll.parse_assembly("\n".join([header, *lines]))


class _LinkedCompiler(compiler.Compiler):  # type: ignore[misc, unused-ignore]
    def define_pipelines(self) -> Any:
        self.state.library = cast(Any, _LinkedLibrary)(self.state.targetctx.codegen(), "twin")
        return super().define_pipelines()  # type: ignore[no-untyped-call, unused-ignore]


def _compiled(function: F, counts_references: bool, is_inlined: bool = False) -> F:
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined, unused-ignore]
        return function
    options: dict[str, Any] = {
        "nopython": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "_nrt": counts_references,
    }
    compiled = _Kernel(function, targetoptions=options | {"nogil": True})
    # Inlining takes a quarter off a step time. Mostly it would only lengthen the compile.
    inline = is_inlined or function.__module__.startswith("fabopt.performance")
    twin_options = options | {"no_cpython_wrapper": True, "forceinline": inline}
    compiled.inner = CPUDispatcher(
        function, targetoptions=twin_options, pipeline_class=_LinkedCompiler
    )
    # numba would compile a kernel anew for each constant that another one calls it with.
    template = compiled.inner.get_call_template
    compiled.inner.get_call_template = lambda args, kws: template(
        tuple(map(types.unliteral, args)), kws
    )
    # With no folder that can be written to, each run compiles afresh.
    with contextlib.suppress(RuntimeError):
        compiled._cache = _KernelCache(function)
    return cast(F, compiled)


@contextlib.contextmanager
def on_compile(listener: Callable[[], None]) -> Iterator[None]:
    """Within the block, calls `listener` whenever a kernel is about to be compiled."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


class _KernelCache(caching.FunctionCache):  # type: ignore[misc, unused-ignore]
    """One file for each kernel, signature and processor, stamped with what it was built from."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call, unused-ignore]
        self._function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Loading needs numba's runtime only. Its compiler's tables take 0.3 s to import.
        rtsys.initialize(target_context)
        path = self._path(sig, target_context.codegen())
        with contextlib.suppress(OSError, EOFError, pickle.PickleError), path.open("rb") as file:
            if pickle.load(file) == _fingerprint(self._function):
                return self._impl.rebuild(target_context, pickle.load(file))
        for listener in _listeners:
            listener()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        if not self._impl.check_cachable(data):
            return
        # Only twins are linked into others, so of its bitcode a run need load only the names.
        names = (function.name for function in data.library.get_defined_functions())
        stubs = [f'define void @"{name}"() {{ ret void }}' for name in names]
        data.library._shared_module = _module_of(data.library, stubs)
        path = self._path(sig, data.codegen)
        draft = path.with_suffix(f".{secrets.token_hex(8)}")
        stamp = pickle.dumps(_fingerprint(self._function))
        with contextlib.suppress(OSError):
            draft.write_bytes(stamp + cast(Any, serialize).dumps(self._impl.reduce(data)))
            draft.replace(path)
        with contextlib.suppress(OSError):
            draft.unlink()

    def _path(self, sig: Any, generator: Any) -> Path:
        key = f"{sig} {generator.magic_tuple()} {numba.__version__} {np.__version__}"
        digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        return Path(self.cache_path) / f"{self._impl.filename_base}.{digest}.nbc"


def _fingerprint(function: Any) -> str:
    """A hash of a kernel's source file, those of all that it calls, and the constants they read."""
    parts = {_source_hash(__file__)}
    seen, pending = {function}, [function]
    while pending:
        current = pending.pop()
        parts.add(_code_hash(current.__code__) + _source_hash(current.__code__.co_filename))
        for name, value in _globals_read(current):
            callee = getattr(value, "py_func", None)
            if callee is None:
                parts.add(f"{current.__qualname__} {name} {_describe(value)}")
            elif callee not in seen:
                seen.add(callee)
                pending.append(callee)
    return hashlib.sha256("\n".join(sorted(parts)).encode()).hexdigest()


def _globals_read(function: Any) -> Iterator[tuple[str, Any]]:
    names = {name for code in _code_objects(function.__code__) for name in code.co_names}
    for name in names & function.__globals__.keys():
        value = function.__globals__[name]
        if not isinstance(value, ModuleType):
            yield name, value
        elif value.__name__.startswith("fabopt"):
            yield from ((inner, vars(value)[inner]) for inner in names & vars(value).keys())


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _code_hash(code: CodeType) -> str:
    """Tells a loaded function from its file, should the file have been saved since the import."""
    text = [
        (part.co_code, part.co_names, [c for c in part.co_consts if isinstance(c, int | float)])
        for part in _code_objects(code)
    ]
    return hashlib.sha256(repr(text).encode()).hexdigest()


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return repr(value.tolist())
    if callable(value):
        return f"{getattr(value, '__name__', '')} {getattr(value, '_fields', '')}"
    return repr(value)


@functools.cache
def _source_hash(filename: str) -> str:
    return hashlib.sha256(Path(filename).read_bytes()).hexdigest()
