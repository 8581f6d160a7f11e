"""Compiled kernels: one decorator, and calls from inside them to SciPy's BLAS and LAPACK."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding, ir
from numba.core import cgutils, event, types
from numba.extending import get_cython_function_address, intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
}
_LEAN = _OPTIONS | {"_nrt": False}
_PART = _LEAN | {"no_cpython_wrapper": True}


def _cached(function: Function, options: dict[str, Any]) -> Function:
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the package's folder nor the user's home can be written.
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile `function` on first use and cache it on disk.

    Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
    """
    return _cached(function, _OPTIONS)


def lean_kernel(function: Function) -> Function:
    """A kernel that makes no arrays, so that it can pass them on without counting references."""
    return _cached(function, _LEAN)


def part(function: Function) -> Function:
    """A lean kernel that only kernels call. It compiles sooner, having no entry for Python."""
    return cast(Function, numba.njit(**_PART)(function))


def inline_part(function: Function) -> Function:
    """A part so small, or so often called, that a call would cost as much as its work."""
    return cast(Function, numba.njit(forceinline=True, **_PART)(function))


def macro(function: Function) -> Function:
    """A part that is written out where it is called, and so may return a view of an array."""
    return cast(Function, numba.njit(inline="always")(function))


def fortran_routine(library: str, name: str) -> Callable[[tuple[Any, ...]], None]:
    """Bind a routine of SciPy's "blas" or "lapack" for kernels, which pass it one tuple.

    Arrays go by address and scalars by reference; a character is given as its `ord`. The routine
    is linked by name, since Numba cannot cache a kernel that holds an address.
    """
    symbol = f"altmin_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def address(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            pointer = context.make_array(kind)(context, builder, value).data
        else:
            stored = types.float64 if isinstance(kind, types.Float) else types.int32
            pointer = cgutils.alloca_once_value(builder, context.cast(builder, value, kind, stored))
        return builder.bitcast(pointer, cgutils.voidptr_t)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arguments = zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
        pointers = [address(context, builder, kind, value) for kind, value in arguments]
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), pointers)

    def call(typing_context: Any, arguments: Any) -> Any:
        return types.void(arguments), generate

    return cast(Callable[[tuple[Any, ...]], None], intrinsic(call))


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """Says once why the first fit after installing is slow."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith("altmin."):
            self.given = True
            logging.getLogger("altmin").warning(
                "altmin: compiling for this machine. It takes a few seconds, the first time only."
            )

    def on_end(self, ended: Any) -> None:
        """Numba requires this method; the end needs no notice."""


event.register("numba:compile", _CompilationNotice())
