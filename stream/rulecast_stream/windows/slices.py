"""A slice of traffic: the events whose dimensions pass a few tests."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.group_by import is_among


class SliceTest(NamedTuple):
    """`in` takes any number of codes, `between` the first and the last, and `has` one bit mask."""

    dimension: str
    operator: Literal["in", "between", "has"]
    codes: tuple[int, ...]

    def select(self, activity: Activity) -> Mask:
        return self.passes(activity[self.dimension])

    def passes(self, found: Indexes) -> Mask:
        codes = self.codes
        if self.operator == "between":
            rows: Mask = (found >= codes[0]) & (found <= codes[1])
        elif self.operator == "has":
            rows = np.logical_and(found > 0, found & codes[0])
        else:
            rows = found == codes[0] if len(codes) == 1 else is_among(found, codes)
        return rows


def equal_to(dimension: str, code: int) -> SliceTest:
    return SliceTest(dimension, "in", (int(code),))


def select_slice(tests: Iterable[SliceTest], activity: Activity) -> Mask:
    """The rows that pass every test."""
    rows = np.ones(len(activity), np.bool_)
    for test in tests:
        rows &= test.select(activity)
    return rows
