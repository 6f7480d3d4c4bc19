"""The compile policy: every compiled function goes through `kernel` or `helper`."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, codegen, compiler, event

Function = TypeVar("Function", bound=Callable[..., Any])

# Never "nnan" or "ninf": kernels rely on NaN and infinity.
_EXACT = frozenset({"contract"})
_REORDERED = frozenset({"contract", "reassoc", "nsz"})


def plain_int(value: int) -> int:
    """A constant that numba takes for any integer. For a literal, it compiles callees again."""
    return cast(int, np.int64(value))


ZERO = plain_int(0)


def _source_digest() -> str:
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for layer in ("base", "data", "estimators"):
        for path in sorted((package / layer).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


_DIGEST = _source_digest()


class _OptionalCache(caching.FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """As inherited, but without first importing what only compiling needs, which is slow."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """A full disk costs another compile next time, and not this result."""
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Makes a kernel call its own copies of its helpers.

    Otherwise it calls whichever copy was loaded first. Copies round differently, so the run that
    compiled would differ in its last digits from the runs that read the cache.
    """

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"


class _HelperLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Only kernels' copies of a helper ever run, so it is not optimised or assembled by itself."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()  # what callers link in
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),
            (self._final_module, "internal"),
        ):
            for function in module.functions:
                if not function.is_declaration and function.linkage.name != "internal":
                    function.linkage = linkage
        passes, builder = self._codegen._module_pass_manager(opt=0)
        passes.add_global_dead_code_eliminate_pass()
        passes.run(self._final_module, builder)


class _KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    library_class: type = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(
            self.state.targetctx.codegen(), function.__qualname__
        )
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class HelperCompiler(_KernelCompiler):
    library_class = _HelperLibrary


def _compile(function: Any, flags: frozenset[str], *, entry: bool) -> Any:
    options = {
        "nogil": True,
        "fastmath": set(flags),
        "error_model": "numpy",
        "no_cpython_wrapper": not entry,
        "no_cfunc_wrapper": True,
        # Kernels allocate nothing, so they can do without reference counting.
        "_nrt": False,
        "pipeline_class": _KernelCompiler if entry else HelperCompiler,
    }
    # numba stamps a cache with the function's own file only, and names it after the
    # qualified name. The digest makes a change to any callee's file a cache miss.
    function.__qualname__ += f"_{_DIGEST}"
    dispatcher = numba.njit(**options)(function)
    if entry and not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # no writable cache folder
            dispatcher._cache = _OptionalCache(function)  # as `cache=True` would
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first use, and cache it on disk."""
    return cast(Function, _compile(function, _EXACT, entry=True))


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, _compile(function, _EXACT, entry=False))


def summing_helper(function: Function) -> Function:
    """Like `helper`, but sums may be reordered, which lets them vectorise."""
    return cast(Function, _compile(function, _REORDERED, entry=False))


@contextmanager
def on_first_compile(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` when the first kernel that is not in the cache starts to compile."""
    waiting = [announce]

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            if waiting:
                waiting.pop()()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
