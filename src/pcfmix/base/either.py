"""Logic that both Python and kernels call."""

from typing import cast

from numba.extending import register_jitable

from pcfmix.base.jit import Function, HelperCompiler

_register = register_jitable(
    fastmath={"contract"}, error_model="numpy", _nrt=False, pipeline_class=HelperCompiler
)


def either(function: Function) -> Function:
    """Leave a function to the interpreter, and compile a copy only if a kernel calls it.

    One fit thus compiles no more than the kernels that it steers, and sees Ctrl-C between them.
    The function may call kernels and its own kind, but no helper.
    """
    return cast(Function, _register(function))
