"""Finding one text in another."""

from rulecast_stream.columns.kernels.string_table import NOT_FOUND, same_bytes
from rulecast_stream.jit.decorators import inline
from rulecast_stream.jit.simd import BLOCK, Bytes, bits_equal, byte_at, trailing_zeros


@inline
def bits_before(at: int, end: int) -> int:
    """The bits of the block at `at` that lie before `end`."""
    return (1 << min(end - at, BLOCK)) - 1


@inline
def find_needle(text: Bytes, start: int, end: int, needles: Bytes, needle: int, size: int) -> int:
    """Where the `size` bytes at `needle` first occur. There must be at least one."""
    last = size - 1
    first_byte, last_byte = byte_at(needles, needle), byte_at(needles, needle + last)
    for at in range(start, end - last, BLOCK):
        hits = bits_equal(text, at, first_byte) & bits_equal(text, at + last, last_byte)
        hits &= bits_before(at, end - last)
        while hits:
            if same_bytes(text, at + trailing_zeros(hits), needles, needle, size):
                return at + trailing_zeros(hits)
            hits &= hits - 1
    return NOT_FOUND
