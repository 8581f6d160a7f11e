"""Arithmetic on several numbers at once, for kernels.

The compiler vectorises only innermost loops, and only long ones. Lanes stay in vector registers
across any loop. They take + − × ÷, with their own kind or with a number. There are two kinds: WIDTH
lanes to work on many rows of data, and SHORT ones for the rows of a small matrix.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from altmin.core.arrays import FloatArray

#: Four registers' worth, so that independent sums hide each other's latency.
WIDTH = 32 if binding.get_host_cpu_features().get("avx512f") else 16
SHORT = 8
_INT = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes{width}")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.width))


def _lanes_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _Lanes)), None)


def _copies(builder: Any, value: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, width)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, width)(None))


def _spread(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments, with each number copied to every lane."""
    width = _lanes_among(signature.return_type, *signature.args).width
    return [
        value
        if isinstance(kind, _Lanes)
        else _copies(builder, context.cast(builder, value, kind, types.float64), width)
        for kind, value in zip(signature.args, values, strict=True)
    ]


def operation(emit: Callable[..., Any], result: Any = None) -> Callable[..., Any]:
    """A function of one or two arguments for kernels, from one that emits its instructions."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_spread(context, builder, signature, values))

    def unary(typing_context: Any, first: Any) -> Any:
        return (result or first)(first), generate

    def binary(typing_context: Any, first: Any, second: Any) -> Any:
        return (result or _lanes_among(first, second))(first, second), generate

    function: Callable[..., Any] = intrinsic(unary if emit.__code__.co_argcount == 2 else binary)
    return function


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda first, second: _lanes_among(first, second))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _spread(context, builder, signature, values)
        return getattr(builder, instruction)(*operands, flags=["contract"])

    for pair in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(function, *pair)(generate)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)


def _address(context: Any, builder: Any, signature: Any, values: Any, width: int) -> Any:
    """That of `array[index]`, for a contiguous array. A last index that is left out is 0."""
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    indices = [
        context.cast(builder, index, own, types.intp)
        for index, own in zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True)
    ]
    indices += [context.get_constant(types.intp, 0)] * (kind.ndim - len(indices))
    pointer = cgutils.get_item_pointer(context, builder, kind, array, indices)
    return builder.bitcast(pointer, ir.VectorType(ir.DoubleType(), width).as_pointer())


def _loader(width: int) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, width), align=8)

    def load(typing_context: Any, array: Any, index: Any) -> Any:
        return _Lanes(width)(array, index), generate

    function: Callable[..., Any] = intrinsic(load)
    return function


@intrinsic  # type: ignore[untyped-decorator]
def store(typing_context: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, lanes.width)
        builder.store(values[2], address, align=8)

    return types.void(array, index, lanes), generate


def _masked(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any, Any]:
    """An address, its alignment, and a mask of as many short lanes as the third argument."""
    count = _copies(
        builder, context.cast(builder, values[2], signature.args[2], types.int32), SHORT
    )
    mask = builder.icmp_signed("<", ir.VectorType(_INT, SHORT)(list(range(SHORT))), count)
    return _address(context, builder, signature, values, SHORT), _INT(8), mask


def _call_masked(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.masked.{name}.v{SHORT}f64.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), arguments)


@intrinsic  # type: ignore[untyped-decorator]
def load_some(typing_context: Any, array: Any, index: Any, count: Any) -> Any:
    """Short lanes from at most `count` entries, for rows that are not padded. The rest are 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zeros = ir.VectorType(ir.DoubleType(), SHORT)(None)
        return _call_masked(
            builder, "load", zeros.type, *_masked(context, builder, signature, values), zeros
        )

    return _Lanes(SHORT)(array, index, count), generate


@intrinsic  # type: ignore[untyped-decorator]
def store_some(typing_context: Any, array: Any, index: Any, count: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _call_masked(
            builder,
            "store",
            ir.VoidType(),
            values[3],
            *_masked(context, builder, signature, values),
        )

    return types.void(array, index, count, lanes), generate


def call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    """Emit one of LLVM's functions of vectors."""
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.{name}.v{arguments[-1].type.count}f64"
    function = cgutils.get_or_insert_function(builder.module, prototype, name)
    return builder.call(function, arguments, **flags)


def _maximum(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _absolute(builder: Any, x: Any) -> Any:
    return call(builder, "fabs", x.type, x)


def _above(builder: Any, x: Any, limit: Any) -> Any:
    is_small = builder.fcmp_ordered("<=", _absolute(builder, x), _absolute(builder, limit))
    return builder.select(is_small, x.type(None), x)


def _total(builder: Any, x: Any) -> Any:
    zero = ir.DoubleType()(-0.0)
    return call(builder, "vector.reduce.fadd", zero.type, zero, x, fastmath=["reassoc"])


load, load_short = _loader(WIDTH), _loader(SHORT)
filled, filled_short = (operation(lambda builder, x: x, _Lanes(width)) for width in (WIDTH, SHORT))
maximum, absolute = operation(_maximum), operation(_absolute)
#: The first argument, with 0 wherever it is no larger in size than the second.
above = operation(_above)
sqrt = operation(lambda builder, x: call(builder, "sqrt", x.type, x))
total = operation(_total, types.float64)


def aligned_zeros(*shape: int, width: int = WIDTH) -> FloatArray:
    """Zeros of shape (*shape, width), placed so that no register's worth straddles cache lines."""
    size = math.prod(shape) * width
    space = np.zeros(size + 8)
    first = -space.__array_interface__["data"][0] % 64 // 8
    return space[first : first + size].reshape(*shape, width)
