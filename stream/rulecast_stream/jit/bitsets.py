"""A line holds one bit for each row of a block. To Numba it is a value, with `&`, `|`, `^` and `~`.

A loop over its words would cost more in counting and in checks for overlap than in work.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from rulecast_stream.jit.simd import address_of, spread

BLOCK_ROWS = 1024
BLOCK_WORDS = BLOCK_ROWS // 64

Bitset = int  # To a type checker, which sees only the operators.

_WORDS = ir.VectorType(ir.IntType(64), BLOCK_WORDS)


class _BitsetType(types.Type):  # type: ignore[misc]
    pass


_LINE = _BitsetType("Line")
register_model(_BitsetType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORDS))


def _define(function: Callable[..., Any], instruction: str) -> None:
    def typer(left: Any, right: Any = _LINE) -> Any:
        return _LINE if left == right == _LINE else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)

    type_callable(function)(lambda context: typer)
    lower_builtin(function, types.VarArg(_LINE))(generate)


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.invert, "not_")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first_word = builder.mul(arguments[1], arguments[1].type(BLOCK_WORDS))
    return address_of(context, builder, signature.args[0], arguments[0], first_word, _WORDS)


def _line_at(typing_context: Any, table: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _LINE(table, types.int64), generate


def _put_line(typing_context: Any, table: Any, index: Any, line: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.none(table, types.int64, _LINE), generate


def _line_of(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return spread(builder, _WORDS, arguments[0])

    return _LINE(types.int64), generate


# A table is a contiguous array whose last axis holds a line's words.
load_bitset: Callable[..., Bitset] = intrinsic(_line_at)
store_bitset: Callable[..., None] = intrinsic(_put_line)
fill_bitset: Callable[[int], Bitset] = intrinsic(
    _line_of
)  # Every word alike: 0 is no row, -1 is all.
