"""Which punctuation is common in a site's URLs."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np

from rulecast_stream.columns.request_parts import CONTROL, MARKS
from rulecast_stream.core.time import DAY_MS
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.group_by import dictionary_encode

_MIN_CLIENTS = 5
_SETTLED_MS = DAY_MS


def _bits(marks: Collection[str]) -> int:
    return sum(1 << bit for bit, mark in enumerate(MARKS) if mark in marks)


# What quotes, comments, commands and markup are made of, and what climbs out of a folder. Commas,
# colons and brackets are left out, since any deploy may bring those.
_OF_INJECTIONS = _bits((*"'\"`<>|$\\{}", "..", "--", CONTROL))
# Many sites use these too, so it takes a day's history to call them rare.
_UNUSUAL = _OF_INJECTIONS | _bits((*";()*^#", "//", "&&"))


class MarkSenders:
    """Support is counted in clients, so that no one client can make a mark common."""

    def __init__(self) -> None:
        # For each mark, its latest senders: the hour, and the sender's code.
        self.latest = np.full((len(MARKS), _MIN_CLIENTS, 2), -1)

    def add(self, activity: Activity, hour: int, wanted: int = _UNUSUAL) -> None:
        """Note who sent the marks whose bits are in `wanted`, in requests that did not fail."""
        marks = activity[dim.MARKS]
        rows = np.flatnonzero(marks & wanted)
        rows = rows[(marks[rows] > 0) & (activity[dim.FAILED][rows] != 1)]
        addresses, marks = activity[dim.ADDRESS][rows], marks[rows]
        senders = np.where(addresses >= 0, addresses, activity[dim.ACCOUNT][rows])
        sent = int(np.bitwise_or.reduce(marks)) & wanted
        for bit in (bit for bit in range(sent.bit_length()) if sent >> bit & 1):
            hours = {code: then for then, code in self.latest[bit].tolist() if then >= 0}
            codes = np.sort(dictionary_encode(senders[marks >> bit & 1 == 1])[0])[-_MIN_CLIENTS:]
            hours |= dict.fromkeys(codes.tolist(), hour)
            latest = sorted(((then, code) for code, then in hours.items()), reverse=True)
            self.latest[bit, : len(latest)] = latest[:_MIN_CLIENTS]

    def common(self, since_hour: int = 0) -> tuple[str, ...]:
        bits = np.flatnonzero(self.latest[:, -1, 0] >= max(since_hour, 0))
        return tuple(MARKS[bit] for bit in bits)


@lru_cache(maxsize=16)
def rare_marks(common: tuple[str, ...], history_ms: int) -> int:
    """The bits of the marks that make a URL odd."""
    return (_UNUSUAL if history_ms >= _SETTLED_MS else _OF_INJECTIONS) & ~_bits(common)
