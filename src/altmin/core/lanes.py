"""Arithmetic on several numbers at once, for kernels.

The compiler vectorises only innermost loops, and only long ones. Lanes stay in vector registers
across any loop. They take + − × ÷, with their own kind or with a number. WIDTH lanes work on many
rows of data, and SHORT ones on the rows of a small matrix; both hold float64. A line, or a pair of
registers, holds what fits of an array's own type.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from altmin.core.arrays import RealArray

#: Four registers' worth, so that independent sums hide each other's latency.
WIDTH = 32 if binding.get_host_cpu_features().get("avx512f") else 16
SHORT = 8
LINE_BYTES, PAIR_BYTES = 64, 4 * WIDTH
_INT = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, width: int, number: Any = types.float64) -> None:
        self.width, self.number = width, number
        self.vector = ir.VectorType(
            ir.DoubleType() if number == types.float64 else ir.FloatType(), width
        )
        super().__init__(f"Lanes{width}x{number}")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, kind.vector)


def _lanes_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _Lanes)), None)


def _copies(builder: Any, value: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, width)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, width)(None))


def _spread(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments, with each number copied to every lane."""
    lanes = _lanes_among(signature.return_type, *signature.args)
    return [
        value
        if isinstance(kind, _Lanes)
        else _copies(builder, context.cast(builder, value, kind, lanes.number), lanes.width)
        for kind, value in zip(signature.args, values, strict=True)
    ]


def operation(
    emit: Callable[..., Any], result: Any = None, reduces: bool = False
) -> Callable[..., Any]:
    """A function of one or two arguments for kernels, from one that emits its instructions."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_spread(context, builder, signature, values))

    def unary(typing_context: Any, first: Any) -> Any:
        return (first.number if reduces else result or first)(first), generate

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


def _address(context: Any, builder: Any, signature: Any, values: Any, pointee: Any) -> Any:
    """That of `array[index]`, for a contiguous array. A last index that is left out is 0."""
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    indices = [
        context.cast(builder, index, own, types.intp)
        for index, own in zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True)
    ]
    indices += [context.get_constant(types.intp, 0)] * (kind.ndim - len(indices))
    pointer = cgutils.get_item_pointer(context, builder, kind, array, indices)
    return builder.bitcast(pointer, pointee.as_pointer())


def _lanes_of(array: Any, n_bytes: int) -> _Lanes:
    return _Lanes(8 * n_bytes // array.dtype.bitwidth, array.dtype)


def _loader(n_bytes: int) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = signature.return_type.vector
        return builder.load(_address(context, builder, signature, values, vector), align=4)

    def load(typing_context: Any, array: Any, index: Any) -> Any:
        return _lanes_of(array, n_bytes)(array, index), generate

    function: Callable[..., Any] = intrinsic(load)
    return function


@intrinsic  # type: ignore[untyped-decorator]
def line_length(typing_context: Any, array: Any) -> Any:
    """How many of `array`'s entries make a line, as a constant."""
    width = _lanes_of(array, LINE_BYTES).width
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, width)


@intrinsic  # type: ignore[untyped-decorator]
def zeros_like(typing_context: Any, lanes: Any) -> Any:
    return lanes(lanes), lambda *_: lanes.vector(None)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to bring the line at `array[index]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, ir.IntType(8))
        prototype = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, index), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(typing_context: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, lanes.vector)
        builder.store(values[2], address, align=4)

    return types.void(array, index, lanes), generate


def _masked(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any, Any]:
    """An address, its alignment, and a mask of as many short lanes as the third argument."""
    count = _copies(
        builder, context.cast(builder, values[2], signature.args[2], types.int32), SHORT
    )
    mask = builder.icmp_signed("<", ir.VectorType(_INT, SHORT)(list(range(SHORT))), count)
    return _address(context, builder, signature, values, _Lanes(SHORT).vector), _INT(8), mask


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
    vector = arguments[-1].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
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
    zero = x.type.element(-0.0)
    return call(builder, "vector.reduce.fadd", zero.type, zero, x, fastmath=["reassoc"])


def _largest(builder: Any, x: Any) -> Any:
    return call(builder, "vector.reduce.fmax", x.type.element, x, fastmath=["nnan"])


load, load_short = _loader(8 * WIDTH), _loader(8 * SHORT)
load_line, load_pair = _loader(LINE_BYTES), _loader(PAIR_BYTES)
filled, filled_short = (operation(lambda builder, x: x, _Lanes(width)) for width in (WIDTH, SHORT))
maximum, absolute = operation(_maximum), operation(_absolute)
#: The first argument, with 0 wherever it is no larger in size than the second.
above = operation(_above)
sqrt = operation(lambda builder, x: call(builder, "sqrt", x.type, x))
total = operation(_total, reduces=True)
largest = operation(_largest, reduces=True)


def aligned_zeros(*shape: int, width: int = WIDTH, dtype: Any = float) -> RealArray:
    """Zeros of shape (*shape, width), placed so that no register's worth straddles cache lines."""
    size = math.prod(shape) * width
    space = np.zeros(size + 16, dtype)
    first = -space.__array_interface__["data"][0] % LINE_BYTES // space.itemsize
    return space[first : first + size].reshape(*shape, width)
