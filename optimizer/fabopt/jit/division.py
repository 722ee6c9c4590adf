"""Python's `//` and `%` of integers, with a short cut for a power of two.

Counting traffic and ports is chiefly division, and most of their divisors are such.
"""

from llvmlite.ir import IRBuilder, Value
from numba.core import cgutils


def divided(builder: IRBuilder, top: Value, bottom: Value, is_rest: bool) -> Value:
    """The quotient or the rest of two int64."""
    zero, mask = top.type(0), builder.sub(bottom, top.type(1))
    has_one_bit = builder.icmp_unsigned("==", builder.and_(bottom, mask), zero)
    is_power_of_two = builder.and_(has_one_bit, builder.icmp_signed(">", bottom, zero))
    with builder.if_else(is_power_of_two) as (if_so, if_not):
        with if_so:
            if is_rest:
                short_cut = builder.and_(top, mask), builder.block
            else:
                shift = builder.cttz(bottom, cgutils.true_bit)
                short_cut = builder.ashr(top, shift), builder.block
        with if_not:
            general = _floored(builder, top, bottom, is_rest), builder.block
    result = builder.phi(top.type)
    result.add_incoming(*short_cut)
    result.add_incoming(*general)
    return result


def _floored(builder: IRBuilder, top: Value, bottom: Value, is_rest: bool) -> Value:
    """With no branch. The processor would trap on 0 and may on -1, so those multiply instead."""
    zero, one = top.type(0), top.type(1)
    may_trap = builder.icmp_unsigned("<=", builder.add(bottom, one), one)
    divisor = builder.select(may_trap, one, bottom)
    rest = builder.srem(top, divisor)
    has_other_sign = builder.icmp_signed("<", builder.xor(rest, divisor), zero)
    is_over = builder.and_(has_other_sign, builder.icmp_signed("!=", rest, zero))
    if is_rest:
        return builder.select(is_over, builder.add(rest, divisor), rest)
    quotient = builder.sub(builder.sdiv(top, divisor), builder.zext(is_over, top.type))
    return builder.select(may_trap, builder.mul(top, bottom), quotient)
