"""Copying text a block at a time. It runs past the end, so both texts need `PADDING`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from stream.jit import step
from stream.rules.kernels.memory import BLOCK, Bytes, address_of

_BLOCK = ir.VectorType(ir.IntType(8), BLOCK)


def _copy_block(typing_context: Any, source: Any, at: Any, target: Any, to: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        read, written = (
            address_of(
                context, builder, signature.args[index], *arguments[index : index + 2], _BLOCK
            )
            for index in (0, 2)
        )
        builder.store(builder.load(read, align=1), written, align=1)
        return context.get_dummy_value()

    return types.none(source, types.int64, target, types.int64), generate


copy_block = intrinsic(_copy_block)


@step
def copy_text(source: Bytes, at: int, size: int, target: Bytes, to: int) -> None:
    copy_block(source, at, target, to)
    for done in range(BLOCK, size, BLOCK):
        copy_block(source, at + done, target, to + done)
