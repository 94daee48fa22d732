"""Giving each value of a series' key a number, with a limit on how many there are."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.kernels.cells import Cells, new_scratch, text_of
from rulecast_stream.columns.kernels.string_table import StringTable, build_string_table, find
from rulecast_stream.jit.decorators import noalloc_kernel
from rulecast_stream.jit.simd import Bytes

LEFT_OUT = -1  # What the lexicon gives for a text that it does not have.
MAX_KEY_CHARS = 200
SPARE_KEYS = 2000


class KeyEncoder:
    """A key's number is its place in `keys`."""

    def __init__(self, spare_keys: int) -> None:
        self._spare_keys = spare_keys
        self._reserved: list[str] = []
        self._use([])

    def renew(self, reserved: Iterable[str]) -> None:
        """Make room for new keys, which may number all anew. `reserved` keys always have one."""
        reserved = list(dict.fromkeys(reserved))
        if reserved != self._reserved or 2 * self._room < self._spare_keys:
            self._reserved = reserved
            self._use(reserved)

    def of(self, columns: Columns, field: str, wanted: Mask) -> Indexes:
        """The numbers of the wanted rows' keys, which are read as `in` reads them."""
        numbers, slot = np.zeros(columns.rows, np.int64), columns.slots[field]
        unknown = _look_up(columns.cells, slot, self._lexicon, new_scratch(), wanted, numbers)
        if unknown and self._room:
            texts = columns.as_texts(field).filter(numbers == LEFT_OUT).drop_null().unique()
            usable = (text for text in texts.to_pylist() if len(text) <= MAX_KEY_CHARS)
            if fresh := list(islice(usable, self._room)):
                self._use(self.keys + fresh)
                _look_up(columns.cells, slot, self._lexicon, new_scratch(), wanted, numbers)
        return numbers

    @property
    def _room(self) -> int:
        return len(self._reserved) + self._spare_keys - len(self.keys)

    def _use(self, keys: list[str]) -> None:
        self.keys = keys
        self._lexicon = build_string_table({(0, key): number for number, key in enumerate(keys)})


@noalloc_kernel
def _look_up(
    cells: Cells, slot: int, lexicon: StringTable, scratch: Bytes, wanted: Mask, numbers: Indexes
) -> int:
    """Fill `numbers`, and count the texts that have none."""
    unknown = 0
    for row in range(len(numbers)):
        if wanted[row]:
            text, start, size = text_of(cells, slot, row, scratch)
            numbers[row] = find(lexicon, 0, text, start, size) if size >= 0 else LEFT_OUT
            unknown += size >= 0 and numbers[row] == LEFT_OUT
    return unknown
