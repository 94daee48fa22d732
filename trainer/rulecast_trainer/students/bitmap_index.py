"""A bitmap index of binned rows, to find the rows that match a rule and to sum over them."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Floats, Mask
from rulecast_trainer.students import kernels
from rulecast_trainer.students.grid import Rule
from rulecast_trainer.students.kernels import Bins, Bits, Pairs


def pack(flags: Mask) -> Bits:
    padded = np.append(flags, np.zeros(-len(flags) % 64, dtype=np.bool_))
    return np.packbits(padded, bitorder="little").view(np.uint64)


def count(matched: Bits) -> int:
    return int(np.bitwise_count(matched).sum())


class BitmapIndex:
    """A range-encoded index: for each feature and bin, a bitset of the rows up to that bin."""

    def __init__(self, bins: Bins, n_bins: int) -> None:
        self.bins = np.ascontiguousarray(bins)
        self.n_bins = n_bins
        self.all_rows = pack(np.ones(len(bins), dtype=np.bool_))
        self._at_most = np.zeros((bins.shape[1], n_bins, len(self.all_rows)), dtype=np.uint64)
        kernels.fill_bitmaps(self.bins, self._at_most)

    def matches(self, rule: Rule, among: Bits | None = None) -> Bits:
        """Bin 0 cannot be listed."""
        matched = self.all_rows if among is None else among
        for feature, cut, above, listed in rule:
            at_most = self._at_most[feature]
            if listed:
                rows = np.bitwise_or.reduce([at_most[n] & ~at_most[n - 1] for n in listed])
                matched = matched & (rows if above else ~rows)
            else:
                matched = matched & (~at_most[cut] if above else at_most[cut])
        return matched

    def row_numbers(self, matched: Bits) -> NDArray[np.intp]:
        return np.flatnonzero(np.unpackbits(matched.view(np.uint8), bitorder="little").view(bool))

    def totals(self, points: Iterable[tuple[Rule, float]]) -> Floats:
        """Each row's sum of the points of the rules that hold for it."""
        totals = np.zeros(len(self.bins))
        for rule, amount in points:
            kernels.add_to(self.matches(rule), float(amount), totals)
        return totals

    def cumulative_sums(self, matched: Bits, amounts: Pairs, feature: int | None = None) -> Pairs:
        """A cumulative histogram of the matched rows' amounts for each feature, or for one."""
        features = self.bins.shape[1] if feature is None else 1
        sums = np.zeros((features, self.n_bins), dtype=np.complex128)
        kernels.sum_by_bin(matched, self.bins, amounts, feature or 0, sums)
        return sums
