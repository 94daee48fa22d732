"""Optimization hints for LLVM: branch prediction, no inlining, and prefetching."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _likely(typing_context: Any, condition: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bit = ir.IntType(1)
        kind = ir.FunctionType(bit, [bit, bit])
        expect = builder.module.declare_intrinsic("llvm.expect", [bit], kind)
        return builder.call(expect, [arguments[0], bit(1)])

    return types.boolean(types.boolean), generate


def _never_inline(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("noinline")
        builder.function.attributes.add("cold")
        return context.get_dummy_value()

    return types.none(), generate


def _prefetch(typing_context: Any, text: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        address, number = builder.gep(array.data, [arguments[1]]), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, to_keep, is_data = number(0), number(3), number(1)
        builder.call(prefetch, [address, to_read, to_keep, is_data])
        return context.get_dummy_value()

    return types.none(text, types.int64), generate


# Returns its condition, and marks it as usually true.
likely: Callable[[bool], bool] = intrinsic(_likely)
# Marks the `subroutine` that calls it as cold, and never to be inlined.
never_inline: Callable[[], None] = intrinsic(_never_inline)
# Starts loading `text[at]` into the CPU cache. It cannot fault, so any index is safe.
prefetch: Callable[..., None] = intrinsic(_prefetch)
