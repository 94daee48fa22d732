"""The students' inner loops. A bitset of rows is an array of 64-bit words, one bit to a row."""

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Floats, Indexes
from rulecast_stream.jit.decorators import kernel
from rulecast_stream.jit.simd import count_ones, trailing_zeros

Bits = NDArray[np.uint64]
Bins = NDArray[np.uint8]
# Two amounts as one complex number, so that one addition serves two sums.
Pairs = NDArray[np.complex128]

_ONE = np.uint64(1)


@kernel
def fill_bitmaps(bins: Bins, at_most: Bits) -> None:
    """Fill the zeroed `at_most[feature, cut]` with the bitset of the rows up to that bin."""
    features, n_bins, words = at_most.shape
    for row in range(len(bins)):
        bit = _ONE << np.uint64(row & 63)
        for feature in range(features):
            at_most[feature, bins[row, feature], row >> 6] |= bit
    for feature in range(features):
        for cut in range(1, n_bins):
            lower, upper = at_most[feature, cut - 1], at_most[feature, cut]
            for word in range(words):
                upper[word] |= lower[word]


@kernel
def add_to(bitset: Bits, amount: float, totals: Floats) -> None:
    for word in range(len(bitset)):
        bits, base = bitset[word], np.uint64(word * 64)
        while bits:
            totals[base + np.uint64(trailing_zeros(bits))] += amount
            bits &= bits - _ONE


@kernel
def sum_over(bitset: Bits, amounts: Floats) -> float:
    total = 0.0
    for word in range(len(bitset)):
        bits, base = bitset[word], np.uint64(word * 64)
        while bits:
            total += amounts[base + np.uint64(trailing_zeros(bits))]
            bits &= bits - _ONE
    return total


@kernel
def sum_by_bin(bitset: Bits, bins: Bins, amounts: Pairs, first: int, sums: Pairs) -> None:
    """Fill the zeroed `sums[n]` with the cumulative histogram of feature `first + n`."""
    features, n_bins = sums.shape
    for word in range(len(bitset)):
        bits, base = bitset[word], np.uint64(word * 64)
        while bits:
            row = base + np.uint64(trailing_zeros(bits))
            amount = amounts[row]
            for feature in range(features):
                sums[feature, bins[row, np.uint64(first + feature)]] += amount
            bits &= bits - _ONE
    for feature in range(features):
        for cut in range(1, n_bins):
            sums[feature, cut] += sums[feature, cut - 1]


@kernel
def best_splits(sums: Pairs, l2: float, gains: Floats, cuts: Indexes) -> None:
    """Each feature's best cut and its second-order gain, from `-gradient + 1j * hessian` sums."""
    features, n_bins = sums.shape
    total = sums[0, n_bins - 1]
    parent_gain = total.real * total.real / (total.imag + l2)
    for feature in range(features):
        best, best_cut = 0.0, 0
        for cut in range(n_bins - 1):
            low = sums[feature, cut]
            high = total - low
            gain = low.real * low.real / (low.imag + l2) - parent_gain
            gain += high.real * high.real / (high.imag + l2)
            if gain > best:
                best, best_cut = gain, cut
        gains[feature], cuts[feature] = best, best_cut


@kernel
def gram_matrix(bitsets: Bits, word_weights: NDArray[np.uint32], gram: Floats) -> None:
    """Fill `gram[a, b]` with the weight of the rows in both bitsets. Weights are per word."""
    count, words = bitsets.shape
    # Cache blocking: 32 bitsets stay in the cache while all the others are read.
    for tile in range(0, count, 32):
        for a in range(tile, count):
            one = bitsets[a]
            for b in range(tile, min(tile + 32, a + 1)):
                other = bitsets[b]
                total = np.uint64(0)
                for word in range(words):
                    ones = np.uint32(count_ones(one[word] & other[word]))
                    total += np.uint64(ones) * np.uint64(word_weights[word])
                gram[a, b] = gram[b, a] = total
