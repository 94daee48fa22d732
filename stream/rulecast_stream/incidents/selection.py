"""The events of an incident: those in any of a few slices."""

import numpy as np
from pydantic import BaseModel

from rulecast_stream.columns.columns import Mask
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.slices import SliceTest, select_slice

Tests = tuple[SliceTest, ...]

_MAX_SLICES = 30
_MAX_CODES = 20_000


class SliceUnion(BaseModel):
    """Slices that differ only in their first test's codes are kept as one, as for a botnet."""

    slices: list[Tests] = []

    def select(self, activity: Activity) -> Mask:
        rows = np.zeros(len(activity), np.bool_)
        for tests in self.slices:
            rows |= select_slice(tests, activity)
        return rows

    def add(self, tests: Tests) -> None:
        first = tests[0]
        for index, (known, *rest) in enumerate(self.slices):
            if known[:2] == first[:2] and first.operator == "in" and tuple(rest) == tests[1:]:
                if len(known.codes) < _MAX_CODES and not set(first.codes) <= set(known.codes):
                    codes = tuple(dict.fromkeys(known.codes + first.codes))[:_MAX_CODES]
                    self.slices[index] = (known._replace(codes=codes), *rest)
                return
        if tests not in self.slices and len(self.slices) < _MAX_SLICES:
            self.slices.append(tests)
