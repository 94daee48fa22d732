"""Which punctuation is common in a site's URLs."""

from collections.abc import Collection

import numpy as np

from rulecast_stream.columns.request_parts import MARKS
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.group_by import distinct_rows

_MIN_CLIENTS = 5


class MarkSenders:
    """Support is counted in networks, so that no one client can make a mark common."""

    def __init__(self) -> None:
        # For each mark, its latest senders: the hour, and the sender's code.
        self.latest = np.full((len(MARKS), _MIN_CLIENTS, 2), -1)

    def add(self, activity: Activity, hour: int) -> None:
        marks = activity[dim.MARKS]
        rows = np.flatnonzero((marks > 0) & (activity[dim.FAILED] != 1))
        senders = activity[dim.NETWORK][rows]
        for other in (dim.ADDRESS, dim.ACCOUNT):
            senders = np.where(senders >= 0, senders, activity[other][rows])
        firsts, _ = distinct_rows([marks[rows], senders])
        marks, senders = marks[rows[firsts]], senders[firsts]
        sent = int(np.bitwise_or.reduce(marks))
        for bit in (bit for bit in range(len(MARKS)) if sent >> bit & 1):
            hours = {code: then for then, code in self.latest[bit].tolist() if then >= 0}
            codes = np.unique(senders[marks >> bit & 1 == 1])[-_MIN_CLIENTS:]
            hours |= dict.fromkeys(codes.tolist(), hour)
            latest = sorted(((then, code) for code, then in hours.items()), reverse=True)
            self.latest[bit, : len(latest)] = latest[:_MIN_CLIENTS]

    def common(self, since_hour: int = 0) -> tuple[str, ...]:
        bits = np.flatnonzero(self.latest[:, -1, 0] >= max(since_hour, 0))
        return tuple(MARKS[bit] for bit in bits)


def rare_marks(common: Collection[str]) -> int:
    """The bits of all other marks."""
    return sum(1 << bit for bit, mark in enumerate(MARKS) if mark not in common)
