"""Arithmetic on WIDTH numbers at once, for kernels.

The compiler vectorises only innermost loops, and no call of `exp`. A value of this type stays in
vector registers across any loop. It takes + − × ÷, with its own kind or with a number.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from altmin.core.arrays import FloatArray

#: Four registers' worth, so that independent sums hide each other's latency.
WIDTH = 32 if binding.get_host_cpu_features().get("avx512f") else 16

Lanes: TypeAlias = Any
_FLOATS, _INTEGERS = (ir.VectorType(kind, WIDTH) for kind in (ir.DoubleType(), ir.IntType(64)))
_MANTISSA_BITS, _BIAS = 52, 1023


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _spread(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments, with each number copied to every lane."""
    spread, zero = [], ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None)
    for kind, value in zip(signature.args, values, strict=True):
        if isinstance(kind, types.Number):
            number = context.cast(builder, value, kind, types.float64)
            first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, zero)
        spread.append(value)
    return spread


def _operation(emit: Callable[..., Any], result: Any = _LANES) -> Callable[..., Any]:
    """A function of one or two arguments for kernels, from one that emits its instructions."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_spread(context, builder, signature, values))

    def unary(typing_context: Any, first: Any) -> Any:
        return result(first), generate

    def binary(typing_context: Any, first: Any, second: Any) -> Any:
        return result(first, second), generate

    function: Callable[..., Any] = intrinsic(unary if emit.__code__.co_argcount == 2 else binary)
    return function


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _spread(context, builder, signature, values)
        return getattr(builder, instruction)(*operands, flags=["contract"])

    for pair in ((_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)):
        lower_builtin(function, *pair)(generate)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    indices = [
        context.cast(builder, index, own, types.intp)
        for index, own in zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True)
    ]
    indices.append(context.get_constant(types.intp, 0))
    pointer = cgutils.get_item_pointer(context, builder, kind, array, indices)
    return builder.bitcast(pointer, _FLOATS.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """`array[index]`, for a contiguous array of floats whose last axis has WIDTH entries."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _LANES(array, index), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(typing_context: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return types.void(array, index, lanes), generate


def _call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, arguments, **flags)


def _floats(value: float) -> Any:
    return _FLOATS([value] * WIDTH)


def _integers(value: int) -> Any:
    return _INTEGERS([value] * WIDTH)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    value = _floats(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = _call(builder, "fmuladd", _FLOATS, value, x, _floats(coefficient))
    return value


def _maximum(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _exp(builder: Any, x: Any) -> Any:
    """eˣ = 2ⁿeʳ with |r| ≤ ½ log 2, for |x| < 700."""
    # Adding 1.5 · 2⁵² rounds to a whole number, and leaves it in the low bits.
    magic = _floats(1.5 * 2**_MANTISSA_BITS + _BIAS)
    shifted = _call(builder, "fma", _FLOATS, x, _floats(1 / math.log(2)), magic)
    bits = builder.bitcast(shifted, _INTEGERS)
    whole = _call(builder, "fma", _FLOATS, magic, _floats(-1.0), shifted)
    rest = _call(builder, "fma", _FLOATS, whole, _floats(-math.log(2)), x)
    series = _polynomial(builder, rest, [1 / math.factorial(k) for k in range(13)])
    power = builder.bitcast(builder.shl(bits, _integers(_MANTISSA_BITS)), _FLOATS)
    return builder.fmul(series, power)


def _log(builder: Any, x: Any) -> Any:
    """log x = n log 2 + 2 atanh((m − 1)/(m + 1)), with x = 2ⁿm and √½ ≤ m < √2, for x > 0."""
    bits, shift = builder.bitcast(x, _INTEGERS), _integers(_MANTISSA_BITS)
    whole = builder.ashr(builder.sub(bits, builder.bitcast(_floats(0.5**0.5), _INTEGERS)), shift)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(whole, shift)), _FLOATS)
    ratio = builder.fdiv(builder.fsub(mantissa, _floats(1.0)), builder.fadd(mantissa, _floats(1.0)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2 / (2 * k + 1) for k in range(10)])
    powers = builder.fmul(builder.sitofp(whole, _FLOATS), _floats(math.log(2)))
    return _call(builder, "fmuladd", _FLOATS, ratio, series, powers)


def _total(builder: Any, x: Any) -> Any:
    zero = ir.DoubleType()(-0.0)
    return _call(builder, "vector.reduce.fadd", zero.type, zero, x, fastmath=["reassoc"])


filled = _operation(lambda builder, number: number)
maximum = _operation(_maximum)
sqrt = _operation(lambda builder, x: _call(builder, "sqrt", _FLOATS, x))
exp = _operation(_exp)
log = _operation(_log)
total = _operation(_total, types.float64)


def aligned_zeros(*shape: int) -> FloatArray:
    """Zeros of shape (*shape, WIDTH), placed so that no register's worth straddles cache lines."""
    size = math.prod(shape) * WIDTH
    space = np.zeros(size + 8)
    first = -space.__array_interface__["data"][0] % 64 // 8
    return space[first : first + size].reshape(*shape, WIDTH)
