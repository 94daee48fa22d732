"""Telling LLVM what it cannot see: which way a branch goes, and what not to inline."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _usually(typing_context: Any, condition: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bit = ir.IntType(1)
        kind = ir.FunctionType(bit, [bit, bit])
        expect = builder.module.declare_intrinsic("llvm.expect", [bit], kind)
        return builder.call(expect, [arguments[0], bit(1)])

    return types.boolean(types.boolean), generate


def _keep_apart(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("noinline")
        builder.function.attributes.add("cold")
        return context.get_dummy_value()

    return types.none(), generate


# Gives its condition back. The other branch is laid out of the way.
usually: Callable[[bool], bool] = intrinsic(_usually)
# Keeps the `rare_step` that it stands in from being inlined.
keep_apart: Callable[[], None] = intrinsic(_keep_apart)
