"""Rows laid out so that finding and summing a rule's members takes microseconds."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.students import kernels
from rulecast_trainer.students.grid import Rule
from rulecast_trainer.students.kernels import Bits, Cells, Pairs
from rulecast_trainer.students.training_set import Flags


def pack(flags: Flags) -> Bits:
    padded = np.append(flags, np.zeros(-len(flags) % 64, dtype=np.bool_))
    return np.packbits(padded, bitorder="little").view(np.uint64)


def count(members: Bits) -> int:
    return int(np.bitwise_count(members).sum())


class BitmapIndex:
    """The rows' cells, and for each threshold the set of rows that are at most that."""

    def __init__(self, cells: Cells, depth: int) -> None:
        self.cells = np.ascontiguousarray(cells)
        self.depth = depth
        self.everyone = pack(np.ones(len(cells), dtype=np.bool_))
        self._at_most = np.zeros((cells.shape[1], depth, len(self.everyone)), dtype=np.uint64)
        kernels.mark_cells(self.cells, self._at_most)

    def members(self, rule: Rule, among: Bits | None = None) -> Bits:
        members = self.everyone if among is None else among
        for feature, cut, above in rule:
            at_most = self._at_most[feature, cut]
            members = members & (~at_most if above else at_most)
        return members

    def row_numbers(self, members: Bits) -> NDArray[np.intp]:
        return np.flatnonzero(np.unpackbits(members.view(np.uint8), bitorder="little").view(bool))

    def totals(self, points: Iterable[tuple[Rule, float]]) -> Floats:
        """Each row's sum of the points of the rules that hold for it."""
        totals = np.zeros(len(self.cells))
        for rule, amount in points:
            kernels.add_to(self.members(rule), float(amount), totals)
        return totals

    def sums(self, members: Bits, amounts: Pairs, feature: int | None = None) -> Pairs:
        """`[n, cut]` sums the members that are at most that cut, on each feature or on one."""
        features = self.cells.shape[1] if feature is None else 1
        sums = np.zeros((features, self.depth), dtype=np.complex128)
        kernels.sum_by_cell(members, self.cells, amounts, feature or 0, sums)
        return sums
