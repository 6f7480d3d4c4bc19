"""Every use of numba's private classes. They make compiling and loading quicker, and no more.

`jit.py` imports this only under the versions of numba with which it was tested.
"""

import pickle
from collections.abc import Callable
from typing import Any

from numba.core import caching, codegen, compiler, serialize

from pcfmix._compiled.kernel_store import read_kernel, write_kernel


def compile_options(is_entry: bool) -> dict[str, Any]:
    return {
        "no_cpython_wrapper": not is_entry,
        "no_cfunc_wrapper": True,
        "_nrt": False,  # kernels allocate nothing, so they can do without reference counting
        "pipeline_class": _KernelCompiler if is_entry else _HelperCompiler,
    }


def use_store(dispatcher: Any, key_of: Callable[[Any], str], on_miss: Callable[[], None]) -> None:
    """As `cache=True`, which would first import all that only compiling needs."""

    class Cache(caching.NullCache):  # type: ignore[misc]
        def load_overload(self, signature: Any, context: Any) -> Any:
            if content := read_kernel(key_of(signature)):
                return compiler.CompileResult._rebuild(context, *pickle.loads(content))
            on_miss()
            return None

        def save_overload(self, signature: Any, compiled: Any) -> None:
            if not compiled.library.has_dynamic_globals:  # addresses that only this process has
                write_kernel(key_of(signature), serialize.dumps(compiled._reduce()))

    dispatcher._cache = Cache()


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


class _HelperCompiler(_KernelCompiler):
    library_class = _HelperLibrary
