"""The compile policy: every compiled function goes through a decorator here."""

import io
import os
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from inspect import getfile
from pathlib import Path
from threading import RLock
from typing import Any, cast

import llvmlite.binding
import numba
import numpy as np
from numba.extending import register_jitable

from pcfmix._compiled.kernel_store import read_kernel, write_kernel

# The minor versions of numba whose private classes were tested. Any other gets plain `njit`.
_TESTED = {"0.68"}
_IS_PLAIN = ".".join(numba.__version__.split(".")[:2]) not in _TESTED or bool(
    os.environ.get("PCFMIX_PLAIN_NUMBA")
)
if not _IS_PLAIN:
    from pcfmix._compiled import numba_internals

# Never "nnan" or "ninf": kernels rely on NaN and infinity.
_EXACT = frozenset({"contract"})
_REORDERED = frozenset({"contract", "reassoc", "nsz"})

_compiling = RLock()  # held while numba's settings are ours
_announcements: list[Callable[[], None]] = []


def plain_int(value: int) -> int:
    """A constant that numba takes for any integer. For a literal, it compiles callees again."""
    return cast(int, np.int64(value))


ZERO = plain_int(0)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, on first use, and cache it on disk."""
    dispatcher = _dispatcher(function, _EXACT, is_entry=True)
    key_of = partial(_key, function)
    if _IS_PLAIN:
        dispatcher.compile = partial(_compile_plainly, dispatcher, dispatcher.compile, key_of)
    else:
        numba_internals.use_store(dispatcher, key_of, _announce)
    dispatcher.compile = _configured(DISABLE_JIT=0)(dispatcher.compile)
    return cast(Function, dispatcher)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, _dispatcher(function, _EXACT, is_entry=False))


def summing_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `helper`, but sums may be reordered, which lets them vectorise."""
    return cast(Function, _dispatcher(function, _REORDERED, is_entry=False))


def either[Function: Callable[..., Any]](function: Function) -> Function:
    """Leave a function to the interpreter, and compile a copy only if a kernel calls it.

    One fit thus compiles no more than the kernels that it steers, and sees Ctrl-C between them.
    The function may call kernels and its own kind, but no helper.
    """
    return cast(Function, register_jitable(**_options(_EXACT, is_entry=False))(function))


@contextmanager
def on_first_compile(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` when the first kernel that is not in the cache starts to compile."""
    _announcements.append(announce)
    try:
        yield
    finally:
        _announcements.clear()


def _announce() -> None:
    if _announcements:
        _announcements.pop()()


def _options(flags: frozenset[str], is_entry: bool) -> dict[str, Any]:
    tuning = {} if _IS_PLAIN else numba_internals.compile_options(is_entry)
    return {"fastmath": set(flags), "error_model": "numpy", **tuning}


def _dispatcher(function: Any, flags: frozenset[str], is_entry: bool) -> Any:
    # Plain numba gives every kernel a copy of each helper, all under one name and each optimised
    # anew, and runs the copy that was loaded first. Their sums round differently, so the last
    # digits would depend on what came from the cache. An inlined helper leaves nothing to share.
    inlining = {"forceinline": True} if _IS_PLAIN and not is_entry else {}
    # Vector instructions have no interpreted form, so NUMBA_DISABLE_JIT cannot apply to kernels.
    with _configured(DISABLE_JIT=0):
        return numba.njit(nogil=True, **_options(flags, is_entry), **inlining)(function)


@contextmanager
def _configured(**settings: Any) -> Iterator[None]:
    with _compiling:
        before = {name: getattr(numba.config, name) for name in settings}
        vars(numba.config).update(settings)
        try:
            yield
        finally:
            vars(numba.config).update(before)


def _key(function: Any, signature: Any) -> str:
    name = f"{function.__module__}.{function.__qualname__}"
    return f"{name}{signature} {function.__code__.co_code.hex()} {_toolchain()}"


@cache
def _toolchain() -> str:
    """All but the source that decides a kernel's machine code."""
    llvm, config = llvmlite.binding, numba.config
    versions = sys.version, np.__version__, numba.__version__, llvmlite.__version__
    host = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
    asked = config.CPU_NAME, config.CPU_FEATURES, config.ENABLE_AVX, config.BOUNDSCHECK, _IS_PLAIN
    return repr([versions, host[:2], sorted(host[2].items()), asked, int(config.OPT)])


def _compile_plainly(
    dispatcher: Any, compile: Callable[[Any], Any], key_of: Callable[[Any], str], signature: Any
) -> Any:
    """Give numba's own cache a private folder for this one signature, and store that whole."""
    # For source in a zip file, numba would ignore the folder.
    if signature in dispatcher.signatures or not os.path.isfile(getfile(dispatcher.py_func)):
        return compile(signature)
    content = read_kernel(key := key_of(signature))
    if not content:
        _announce()
    with suppress(OSError, RuntimeError), tempfile.TemporaryDirectory() as folder:
        if content:
            zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
        with _configured(CACHE_DIR=folder):
            dispatcher.enable_caching()
        hits = dispatcher.stats.cache_hits.total()
        compile(signature)
        if dispatcher.stats.cache_hits.total() == hits:
            write_kernel(key, _zipped(Path(folder)))
    return compile(signature)  # done already, unless the folder could not be had


def _zipped(folder: Path) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder))
    return content.getvalue()
