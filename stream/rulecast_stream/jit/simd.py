"""SIMD intrinsics, which read many bytes or numbers at once.

A vector read can run past its value, so every text must end in `PADDING`. Each read honours
Numba's bounds checking, which the tests turn on. The vector code is portable LLVM, not x86.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

BLOCK = 32  # Bytes in a vector.
GROUP = 16  # Floats in the vector of `group_bits_below`.
PADDING = bytes(2 * BLOCK)

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_BLOCK = ir.VectorType(_BYTE, BLOCK)
_ZERO_IS_DEFINED = ir.IntType(1)(0)

_Intrinsic = Callable[..., int]


def address_of(context: Any, builder: Any, kind: Any, array: Any, at: Any, loaded: Any) -> Any:
    """The address of a read of type `loaded` that starts at item `at` of a flat array."""
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        items = context.get_abi_sizeof(loaded) * 8 // kind.dtype.bitwidth
        for index in (at, builder.add(at, at.type(items - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [at]), loaded.as_pointer())


def splat(builder: Any, vector: Any, value: Any) -> Any:
    """A vector with this value in every lane."""
    first_lane = ir.IntType(32)(0)
    lanes = builder.insert_element(vector(None), value, first_lane)
    return builder.shuffle_vector(lanes, lanes, ir.VectorType(first_lane.type, vector.count)(None))


def _load_intrinsic(loaded: Any, finish: Callable[[Any, Any], Any]) -> _Intrinsic:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        text, at = arguments
        address = address_of(context, builder, signature.args[0], text, at, loaded)
        return finish(builder, builder.load(address, align=1))

    def read(typing_context: Any, text: Any, at: Any) -> Any:
        return types.int64(text, types.int64), generate

    compiled: _Intrinsic = intrinsic(read)
    return compiled


def _to_bitmask(builder: Any, lanes: Any) -> Any:
    return builder.zext(builder.bitcast(lanes, ir.IntType(lanes.type.count)), _WORD)


def _first_set_lane(builder: Any, lanes: Any) -> Any:
    bits = builder.bitcast(lanes, ir.IntType(BLOCK))
    return builder.zext(builder.cttz(bits, _ZERO_IS_DEFINED), _WORD)


def _special_lanes(builder: Any, block: Any) -> Any:
    # Compared as signed, control characters and bytes past ASCII are both below a space.
    lanes = builder.icmp_signed("<", block, _BLOCK(ord(" ")))
    for special in '"\\':
        lanes = builder.or_(lanes, builder.icmp_signed("==", block, _BLOCK(ord(special))))
    return lanes


def _digit_bits(builder: Any, block: Any) -> Any:
    digits = builder.sub(block, _BLOCK(ord("0")))
    return _to_bitmask(builder, builder.icmp_unsigned("<=", digits, _BLOCK(9)))


def _continuation_bits(builder: Any, block: Any) -> Any:
    return _to_bitmask(builder, builder.icmp_signed("<", block, _BLOCK(0xC0 - 256)))


def _compare_intrinsic(vector: Any, operator: str) -> _Intrinsic:
    """Compares a vector of bytes or of numbers with one value."""
    is_text = vector == _BLOCK

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, at, value = arguments
        loaded = builder.load(
            address_of(context, builder, signature.args[0], array, at, vector), align=1
        )
        values = splat(builder, vector, builder.trunc(value, _BYTE) if is_text else value)
        compare = builder.icmp_unsigned if is_text else builder.fcmp_ordered
        return _to_bitmask(builder, compare(operator, loaded, values))

    def compared(typing_context: Any, array: Any, at: Any, value: Any) -> Any:
        return types.int64(array, types.int64, types.int64 if is_text else types.float64), generate

    compiled: _Intrinsic = intrinsic(compared)
    return compiled


def _equal_bytes(typing_context: Any, left: Any, left_at: Any, right: Any, right_at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        blocks = [
            builder.load(address_of(context, builder, kind, array, at, _BLOCK), align=1)
            for kind, array, at in zip(
                signature.args[::2], arguments[::2], arguments[1::2], strict=True
            )
        ]
        return _first_set_lane(builder, builder.icmp_signed("!=", *blocks))

    return types.int64(left, types.int64, right, types.int64), generate


def _copy_block(typing_context: Any, source: Any, source_at: Any, target: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, target = (
            address_of(
                context,
                builder,
                signature.args[index],
                arguments[index],
                arguments[index + 1],
                _BLOCK,
            )
            for index in (0, 2)
        )
        builder.store(builder.load(source, align=1), target, align=1)
        return context.get_dummy_value()

    return types.none(source, types.int64, target, types.int64), generate


def _high_product(typing_context: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(each, wide) for each in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), _WORD)

    return types.uint64(types.uint64, types.uint64), generate


def _count_intrinsic(count: Callable[[Any, Any], Any]) -> _Intrinsic:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return count(builder, arguments[0])

    def counted(typing_context: Any, bits: Any) -> Any:
        return types.int64(types.int64), generate

    compiled: _Intrinsic = intrinsic(counted)
    return compiled


byte_at = _load_intrinsic(_BYTE, lambda builder, byte: builder.zext(byte, _WORD))
word_at = _load_intrinsic(_WORD, lambda builder, word: word)
copy_block: Callable[..., None] = intrinsic(_copy_block)

# Each counts the leading bytes of a block, up to BLOCK.
plain_string_bytes = _load_intrinsic(
    _BLOCK, lambda builder, block: _first_set_lane(builder, _special_lanes(builder, block))
)
equal_bytes: _Intrinsic = intrinsic(_equal_bytes)

# Each returns a bitmask with the first item in the lowest bit: of BLOCK bytes, 64 floats or GROUP.
bits_equal, bits_at_least = _compare_intrinsic(_BLOCK, "=="), _compare_intrinsic(_BLOCK, ">=")
special_bits = _load_intrinsic(
    _BLOCK, lambda builder, block: _to_bitmask(builder, _special_lanes(builder, block))
)
digit_bits = _load_intrinsic(_BLOCK, _digit_bits)
continuation_bits = _load_intrinsic(_BLOCK, _continuation_bits)  # Of UTF-8 sequences.
bits_above = _compare_intrinsic(ir.VectorType(ir.DoubleType(), 64), ">")
group_bits_below = _compare_intrinsic(ir.VectorType(ir.DoubleType(), GROUP), "<")

trailing_zeros = _count_intrinsic(lambda builder, bits: builder.cttz(bits, _ZERO_IS_DEFINED))
leading_zeros = _count_intrinsic(lambda builder, bits: builder.ctlz(bits, _ZERO_IS_DEFINED))
count_ones = _count_intrinsic(lambda builder, bits: builder.ctpop(bits))
high_product: _Intrinsic = intrinsic(_high_product)  # The top half of a 128-bit product.
