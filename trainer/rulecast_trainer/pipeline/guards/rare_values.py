"""The events of each value that the sample does not support."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.features.field_sample import MIN_ROWS_TO_QUOTE


@dataclass(frozen=True)
class RareValues:
    size: int = 0  # The events kept for each value: the most support that can be asked for.
    max_values: int = 0
    events: dict[str, list[float]] = field(default_factory=dict)
    are_too_many: bool = False  # For a closed set. Then no events are kept.

    def extended(self, texts: pa.Array, events: Floats) -> Self:
        encoded = pc.dictionary_encode(texts)
        if self.are_too_many or len(encoded.dictionary) > self.max_values:
            return replace(self, events={}, are_too_many=True)
        codes = encoded.indices.to_numpy()
        groups = np.split(events[np.argsort(codes, kind="stable")], np.bincount(codes).cumsum())
        found = zip(encoded.dictionary.to_pylist(), groups[:-1], strict=True)
        return self.merged(replace(self, events={text: each.tolist() for text, each in found}))

    def merged(self, later: Self) -> Self:
        events = self.events | {
            text: (self.events.get(text, []) + each)[: self.size]
            for text, each in later.events.items()
        }
        if self.are_too_many or later.are_too_many or len(events) > self.max_values:
            return replace(self, events={}, are_too_many=True)
        return replace(self, events=events)

    def unsupported(
        self, support: int, burst_span: float, points_to_nobody: Callable[[str], object]
    ) -> set[str]:
        """Where little support is asked, the rarest values that may be named share it."""
        odd, total = set(), 0
        for text, events in sorted(self.events.items(), key=lambda each: (len(each[1]), each[0])):
            total += len(events)
            if support < MIN_ROWS_TO_QUOTE and points_to_nobody(text):
                is_rare = total < support
            else:
                is_rare = len(events) < max(support, MIN_ROWS_TO_QUOTE)
            if is_rare or is_burst(events, self.size, burst_span):
                odd.add(text)
        return odd

    def events_of(self, texts: Collection[str]) -> frozenset[float]:
        return frozenset(event for text in texts for event in self.events[text])


NO_VALUES = RareValues()


def is_burst(events: Collection[float], burst_support: int, burst_span: float) -> bool:
    return len(events) < burst_support and max(events) - min(events) < burst_span
