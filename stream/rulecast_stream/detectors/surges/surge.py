"""`Surge`: one slice that is surging, with its figures and its events."""

from typing import NamedTuple

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.detectors.surges.kernels import records as r
from rulecast_stream.detectors.surges.kernels.evidence import distinct_in
from rulecast_stream.detectors.surges.slice_tracker import SliceTracker
from rulecast_stream.detectors.surges.step_rows import COLUMNS, EMPTY_SIZE
from rulecast_stream.detectors.surges.traits import SliceKey
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.dimensions import ABSENT, BUCKET_EDGES
from rulecast_stream.windows.slices import SliceTest, equal_to

_MAX_COUNTED = 300  # Past about this many, clients cannot be told apart over several steps.
_EQUALS = {
    r.ERROR_STATUS: dim.STATUS,
    r.FAILED_STATUS: dim.STATUS,
    r.NOT_FOUND: dim.STATUS,
    r.REDIRECT: dim.STATUS,
    r.RULE: dim.RULE,
    r.COUNTRY: dim.COUNTRY,
    r.AGENT: dim.AGENT,
}


class Surge(NamedTuple):
    key: SliceKey
    score: float
    is_harmful: bool
    start: float  # In minutes. The figures that follow are from then on.
    clients: float  # Distinct ones.
    counted: float  # Each client once in each step.
    trials: float  # The same for its parent.
    share: float  # Of the parent's, as it usually is.
    is_new: bool  # Whether it has hardly been seen before.

    @classmethod
    def of(cls, tracker: SliceTracker, slot: int) -> "Surge":
        state, run = tracker.slices[slot].item(), tracker.runs[slot, r.SURGE].item()
        fields = dict(zip(r.SLICE.names or (), state, strict=True))
        fields |= zip(r.RUN.names or (), run, strict=True)
        distinct = distinct_in(tracker.runs, slot, r.SURGE)
        return cls(
            tracker.key_of(slot),
            fields["score"],
            bool(fields["is_harmful"]),
            fields["start"],
            distinct * fields["clients"] / fields["sampled"],
            fields["clients"],
            fields["parent_count"] - fields["parent_before"],
            fields["share"],
            fields["share"] * fields["history"] <= tracker.floor + 1
            and not fields["learned_usual"],
        )

    @property
    def usual(self) -> float:
        """Where clients are added, the others tell what to expect. A fault only changes them."""
        expected = self.share * self.trials
        if self.counted < self.trials and self.key.trait in (r.ANY, r.COUNTRY, r.AGENT):
            return min(expected, self.share / (1 - self.share) * (self.trials - self.counted))
        return expected

    @property
    def is_countable(self) -> bool:
        return self.clients < _MAX_COUNTED


def trait_tests(key: SliceKey, *, has_status: bool = True) -> tuple[SliceTest, ...]:
    trait, value, last = key.trait, key.value, len(BUCKET_EDGES) - 1
    succeeds = (equal_to(dim.STATUS, 200),) * has_status
    if trait in _EQUALS:
        return (equal_to(_EQUALS[trait], value),)
    return {
        r.ANY: (),
        r.ERROR: (SliceTest(dim.STATUS, "between", (500, 599)),),
        r.FAILED: (equal_to(dim.FAILED, 1),),
        r.SLOW: (SliceTest(dim.LATENCY, "between", (value, last)),),
        r.LARGE: (SliceTest(dim.SIZE, "between", (value, last)), *succeeds),
        r.SMALL: (SliceTest(dim.SIZE, "between", (ABSENT, value)), *succeeds),
        r.MARK: (SliceTest(dim.MARKS, "has", (value,)),),
    }[trait]


def select_rows(key: SliceKey, rows: Indexes) -> Mask:
    """The sampled rows of a step that lie in a slice."""
    chosen: Mask = rows[r.WEIGHT_OF] > 0
    if key.place != r.SITE:
        chosen &= rows[r.ROUTE_OF if key.place == r.ROUTE else r.SECTION_OF] == key.code
    for test in trait_tests(key, has_status=False):
        chosen &= test.passes(rows[COLUMNS[test.dimension]])
    return chosen & (rows[r.SIZE_OF] >= EMPTY_SIZE) if key.trait == r.SMALL else chosen


def count_clients(rows: Indexes, chosen: Mask, burst: int = 1) -> tuple[float, float]:
    """With their weights, and as evidence: without, and with `burst` anonymous events as one."""
    clients, weights, events = rows[: r.EVENTS_OF + 1, chosen]
    is_first = clients != ABSENT  # Rows are sorted by client.
    anonymous = events[~is_first].sum()
    is_first[1:] &= clients[1:] != clients[:-1]
    return float(weights[is_first].sum() + anonymous), float(is_first.sum() + anonymous / burst)
