"""The hash table that numbers distinct keys, and the loops that add rows to their groups."""

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.string_table import HASH_MULTIPLIER
from rulecast_stream.jit.decorators import inline, noalloc_kernel
from rulecast_stream.jit.hints import prefetch
from rulecast_stream.windows.totals import two_sum

Integers = NDArray[np.int64]
Doubles = NDArray[np.float64]

NO_GROUP = -1

# A slot holds 31 bits of its key's hash, and below them its group plus one. An empty slot is 0.
_GROUP_BITS, _HASH_BITS = 32, 31
_GROUP_MASK = (1 << _GROUP_BITS) - 1
_ROWS_AHEAD = 12

_two_sum = inline(two_sum)


@noalloc_kernel
def hash_rows(keys: Integers, wanted: NDArray[np.bool_], seed: int, hashes: Integers) -> None:
    """`NO_GROUP` for a row that is not wanted. A column at a time, so that it is vectorized."""
    for row in range(len(hashes)):
        hashes[row] = seed
    for column in keys:
        for row in range(len(hashes)):
            mixed = (hashes[row] ^ column[row]) * HASH_MULTIPLIER
            hashes[row] = mixed ^ (mixed >> 32 & _GROUP_MASK)
    for row in range(len(hashes)):
        hashed = hashes[row] * HASH_MULTIPLIER >> 33 & (1 << _HASH_BITS) - 1
        hashes[row] = hashed if wanted[row] else NO_GROUP


@inline
def _first_slot(slots: Integers, hashed: int) -> int:
    """By the top bits, so that growing the table reads and writes it in order."""
    return hashed * len(slots) >> _HASH_BITS


@inline
def _is_same(known: Integers, group: int, keys: Integers, row: int) -> bool:
    difference = 0
    for column in range(len(keys)):
        difference |= known[column, np.uint64(group)] ^ keys[column, np.uint64(row)]
    return difference == 0


@noalloc_kernel
def number_rows(
    slots: Integers,
    known: Integers,
    count: int,
    keys: Integers,
    groups: Integers,
    first_row: int,
    adds: bool,
) -> tuple[int, int]:
    """Replace each hash in `groups` with its key's group, by linear probing.

    Returns the next row and the count of groups. It stops early when the table is half full.
    """
    for row in range(first_row, len(groups)):
        hashed = groups[row]
        if hashed == NO_GROUP:
            continue
        later = groups[np.uint64(min(row + _ROWS_AHEAD, len(groups) - 1))]
        prefetch(slots.view(np.uint8), 8 * _first_slot(slots, later))
        slot = _first_slot(slots, hashed)
        while True:
            entry = slots[np.uint64(slot)]
            group = (entry & _GROUP_MASK) - 1
            if not entry or (entry >> _GROUP_BITS == hashed and _is_same(known, group, keys, row)):
                break
            slot = slot + 1 & len(slots) - 1
        if adds and not entry:
            if 2 * count >= len(slots):
                return row, count
            for column in range(len(keys)):
                known[column, np.uint64(count)] = keys[column, np.uint64(row)]
            group, count = count, count + 1
            slots[np.uint64(slot)] = hashed << _GROUP_BITS | count
        groups[row] = group
    return len(groups), count


@noalloc_kernel
def copy_slots(slots: Integers, grown: Integers) -> None:
    for entry in slots:
        if entry:
            slot = _first_slot(grown, entry >> _GROUP_BITS)
            while grown[slot]:
                slot = slot + 1 & len(grown) - 1
            grown[slot] = entry


@noalloc_kernel
def find_firsts(groups: Integers, first_group: int, firsts: Integers) -> None:
    """The first row of each group from `first_group` on. Groups are numbered as they appear."""
    found = 0
    for row in range(len(groups)):
        if groups[row] == first_group + found:
            firsts[found] = row
            found += 1


@noalloc_kernel
def add_counts(groups: Integers, counts: Integers, totals: Integers) -> None:
    for row in range(len(groups)):
        if groups[row] != NO_GROUP:
            totals[np.uint64(groups[row])] += counts[row]


@noalloc_kernel
def add_numbers(groups: Integers, numbers: Doubles, sums: Doubles) -> None:
    """Compensated summation: a row of `sums` is a total and its remainder. NaN adds nothing."""
    for row in range(len(groups)):
        if groups[row] != NO_GROUP and not np.isnan(numbers[row]):
            group = np.uint64(groups[row])
            total, error = _two_sum(sums[group, 0], numbers[row])
            sums[group, 0], sums[group, 1] = _two_sum(total, error + sums[group, 1])


@noalloc_kernel
def keep_least(groups: Integers, first_group: int, examples: Integers, least: Integers) -> None:
    """Rows compare as tuples. The groups from `first_group` on have no example yet."""
    for row in range(len(groups)):
        group = groups[row]
        if group == NO_GROUP:
            continue
        is_less = group == first_group
        first_group += is_less
        for item in range(0 if is_less else examples.shape[1]):
            if examples[row, item] != least[group, item]:
                is_less = examples[row, item] < least[group, item]
                break
        for item in range(examples.shape[1] if is_less else 0):
            least[group, item] = examples[row, item]
