"""The students' inner loops. A set of rows is an array of 64-bit words, one bit to a row."""

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Floats
from rulecast_stream.jit.decorators import kernel
from rulecast_stream.jit.simd import count_ones, trailing_zeros

Bits = NDArray[np.uint64]
Cells = NDArray[np.uint8]
Integers = NDArray[np.int64]
# Two amounts as one complex number, so that one addition serves two sums.
Pairs = NDArray[np.complex128]

_ONE = np.uint64(1)


@kernel
def mark_cells(cells: Cells, at_most: Bits) -> None:
    """Fill the zeroed `at_most[feature, cell]` with the rows in that cell or a lower one."""
    features, depth, words = at_most.shape
    for row in range(len(cells)):
        bit = _ONE << np.uint64(row & 63)
        for feature in range(features):
            at_most[feature, cells[row, feature], row >> 6] |= bit
    for feature in range(features):
        for cell in range(1, depth):
            lower, upper = at_most[feature, cell - 1], at_most[feature, cell]
            for word in range(words):
                upper[word] |= lower[word]


@kernel
def add_to(members: Bits, amount: float, totals: Floats) -> None:
    for word in range(len(members)):
        left, base = members[word], np.uint64(word * 64)
        while left:
            totals[base + np.uint64(trailing_zeros(left))] += amount
            left &= left - _ONE


@kernel
def sum_over(members: Bits, amounts: Floats) -> float:
    total = 0.0
    for word in range(len(members)):
        left, base = members[word], np.uint64(word * 64)
        while left:
            total += amounts[base + np.uint64(trailing_zeros(left))]
            left &= left - _ONE
    return total


@kernel
def sum_by_cell(members: Bits, cells: Cells, amounts: Pairs, first: int, sums: Pairs) -> None:
    """Fill the zeroed `sums[n, cell]` with the amounts up to that cell of feature `first + n`."""
    features, depth = sums.shape
    for word in range(len(members)):
        left, base = members[word], np.uint64(word * 64)
        while left:
            row = base + np.uint64(trailing_zeros(left))
            amount = amounts[row]
            for feature in range(features):
                sums[feature, cells[row, np.uint64(first + feature)]] += amount
            left &= left - _ONE
    for feature in range(features):
        for cell in range(1, depth):
            sums[feature, cell] += sums[feature, cell - 1]


@kernel
def best_splits(sums: Pairs, ridge: float, gains: Floats, cuts: Integers) -> None:
    """For each feature, the cut that best parts sums of `pull + 1j * stiffness`."""
    features, depth = sums.shape
    whole = sums[0, depth - 1]
    unsplit = whole.real * whole.real / (whole.imag + ridge)
    for feature in range(features):
        best, best_cut = 0.0, 0
        for cut in range(depth - 1):
            low = sums[feature, cut]
            high = whole - low
            gain = low.real * low.real / (low.imag + ridge) - unsplit
            gain += high.real * high.real / (high.imag + ridge)
            if gain > best:
                best, best_cut = gain, cut
        gains[feature], cuts[feature] = best, best_cut


@kernel
def overlaps(sets: Bits, word_weights: NDArray[np.uint32], shared: Floats) -> None:
    """Fill `shared[a, b]` with the weight of the rows in both sets. A word's rows weigh alike."""
    count, words = sets.shape
    # A tile of sets stays in the cache while all the others pass by.
    for tile in range(0, count, 32):
        for a in range(tile, count):
            one = sets[a]
            for b in range(tile, min(tile + 32, a + 1)):
                other = sets[b]
                total = np.uint64(0)
                for word in range(words):
                    ones = np.uint32(count_ones(one[word] & other[word]))
                    total += np.uint64(ones) * np.uint64(word_weights[word])
                shared[a, b] = shared[b, a] = total
