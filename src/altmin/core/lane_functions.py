"""`exp` and `log` for lanes of the full width, right to rounding."""

import math
from typing import Any

from llvmlite import ir

from altmin.core.lanes import WIDTH, call, operation

_FLOATS, _INTEGERS = (ir.VectorType(kind, WIDTH) for kind in (ir.DoubleType(), ir.IntType(64)))
_MANTISSA_BITS, _BIAS = 52, 1023


def _floats(value: float) -> Any:
    return _FLOATS([value] * WIDTH)


def _integers(value: int) -> Any:
    return _INTEGERS([value] * WIDTH)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    value = _floats(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = call(builder, "fmuladd", _FLOATS, value, x, _floats(coefficient))
    return value


def _exp(builder: Any, x: Any) -> Any:
    """eˣ = 2ⁿeʳ with |r| ≤ ½ log 2, for |x| < 700."""
    # Adding 1.5 · 2⁵² rounds to a whole number, and leaves it in the low bits.
    magic = _floats(1.5 * 2**_MANTISSA_BITS + _BIAS)
    shifted = call(builder, "fma", _FLOATS, x, _floats(1 / math.log(2)), magic)
    bits = builder.bitcast(shifted, _INTEGERS)
    whole = call(builder, "fma", _FLOATS, magic, _floats(-1.0), shifted)
    rest = call(builder, "fma", _FLOATS, whole, _floats(-math.log(2)), x)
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
    return call(builder, "fmuladd", _FLOATS, ratio, series, powers)


exp, log = operation(_exp), operation(_log)
