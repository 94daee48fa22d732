"""A bitset with one bit for each row of a block, as a Numba value with `&`, `|`, `^` and `~`.

It is one LLVM vector: a loop over its words would spend most of its time on aliasing checks.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from rulecast_stream.jit.simd import address_of, splat

BLOCK_ROWS = 1024
BLOCK_WORDS = BLOCK_ROWS // 64

Bitset = int  # For mypy, which needs only the operators.

_WORDS = ir.VectorType(ir.IntType(64), BLOCK_WORDS)


class _BitsetType(types.Type):  # type: ignore[misc]
    pass


_BITSET = _BitsetType("Bitset")
register_model(_BitsetType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORDS))


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    def typer(left: Any, right: Any = _BITSET) -> Any:
        return _BITSET if left == right == _BITSET else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)

    type_callable(function)(lambda context: typer)
    lower_builtin(function, types.VarArg(_BITSET))(generate)


_define_operator(operator.and_, "and_")
_define_operator(operator.or_, "or_")
_define_operator(operator.xor, "xor")
_define_operator(operator.invert, "not_")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first_word = builder.mul(arguments[1], arguments[1].type(BLOCK_WORDS))
    return address_of(context, builder, signature.args[0], arguments[0], first_word, _WORDS)


def _load_bitset(typing_context: Any, table: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _BITSET(table, types.int64), generate


def _store_bitset(typing_context: Any, table: Any, index: Any, bitset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.none(table, types.int64, _BITSET), generate


def _fill_bitset(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return splat(builder, _WORDS, arguments[0])

    return _BITSET(types.int64), generate


# A table is a contiguous array whose last axis holds a bitset's words.
load_bitset: Callable[..., Bitset] = intrinsic(_load_bitset)
store_bitset: Callable[..., None] = intrinsic(_store_bitset)
# Repeats one word: 0 gives no rows, and -1 all rows.
fill_bitset: Callable[[int], Bitset] = intrinsic(_fill_bitset)
