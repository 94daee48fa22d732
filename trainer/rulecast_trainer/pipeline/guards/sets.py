"""The guard on a category with few values: any other value."""

import re
from dataclasses import dataclass, replace
from http import HTTPMethod
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulecast_stream.columns.columns import Columns, Floats
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.values import as_text
from rulecast_trainer.features import recognition
from rulecast_trainer.features.encoding import MAX_CATEGORY_VALUES, CategoricalFeature
from rulecast_trainer.features.field_sample import FieldSample, Value, is_quotable, texts_of
from rulecast_trainer.features.secret_values import name_fields
from rulecast_trainer.features.volatile import is_volatile
from rulecast_trainer.pipeline.guards.profile import MIN_ROWS_FOR_SET, FieldGuard, named_if_long
from rulecast_trainer.pipeline.guards.rare_values import NO_VALUES, RareValues

# A status or a method points to nobody, so it can be named however rare it is.
_CODE = re.compile("|".join(["[0-9]{1,3}", *HTTPMethod]))


@dataclass(frozen=True)
class SetProfile:
    feature: CategoricalFeature
    count: int
    secrets: Secrets | None  # None where a value alone does not show whether it is secret.
    supported: tuple[Value, ...]  # By the sample.
    others: RareValues = NO_VALUES

    @classmethod
    def from_sample(
        cls, feature: CategoricalFeature, sample: FieldSample, support: int
    ) -> Self | None:
        codes = np.flatnonzero(sample.counts >= support)
        if sample.count < MIN_ROWS_FOR_SET or len(codes) > max_set_size(feature):
            return None
        listed = {as_text(value): value for value in feature.values}
        texts = sample.texts(codes)
        if not listed.keys() >= set(texts) or recognition.has_turnover(sample.codes):
            return None
        secrets = None if name_fields(sample) else sample.secrets
        return cls(feature, sample.count, secrets, tuple(listed[text] for text in texts))

    @property
    def fields(self) -> list[str]:
        return [self.feature.field]

    def emptied(self, support: int) -> Self:
        return replace(self, others=RareValues(support, 2 * support + max_set_size(self.feature)))

    def extended(self, columns: Columns, events: Floats) -> Self:
        if self.others.are_too_many:
            return self
        texts = texts_of(columns, self.feature.field, self.feature.of)
        supported = pa.array([as_text(value) for value in self.supported], texts.type)
        is_other = pc.and_not(texts.is_valid(), pc.is_in(texts, supported))
        events = events[is_other.to_numpy(zero_copy_only=False)]
        return replace(self, others=self.others.extended(texts.filter(is_other), events))

    def merged(self, later: Self) -> Self:
        return replace(self, others=self.others.merged(later.others))

    def guard(self, support: int | None, burst_span: float = 0) -> FieldGuard:
        """It flags every value that lacks `support`, and needs to name all that have it."""
        holds_codes = self._holds_codes
        odd = self.others.unsupported(
            support or 0, burst_span, lambda text: holds_codes and _CODE.fullmatch(text)
        )
        if self.others.are_too_many or (odd and support is None):
            return FieldGuard()
        known = {as_text(value): value for value in self.feature.values}
        listed = list(self.supported)
        for text in self.others.events.keys() - odd:
            if text in known:
                listed.append(known[text])
            elif not self._is_quotable(text) or is_volatile(text):
                return FieldGuard()
            else:
                are_numbers = int in map(type, self.feature.values)
                listed.append(int(text) if are_numbers and text.isdecimal() else text)
        texts = set(map(as_text, listed))
        if not 0 < len(texts) <= max_set_size(self.feature) or texts == {"true", "false"}:
            return FieldGuard()
        condition = self.feature.among("not in", listed)
        if self.feature.of:
            condition = named_if_long(condition, "known families")
        return FieldGuard([condition], self.others.events_of(odd))

    @property
    def _holds_codes(self) -> bool:
        are_codes = all(_CODE.fullmatch(str(value)) for value in self.feature.values)
        return are_codes and not recognition.has_id_name(self.feature.field)

    def _is_quotable(self, text: str) -> bool:
        return self.secrets is not None and is_quotable(text, self.feature.field, self.secrets)


def max_set_size(feature: CategoricalFeature) -> int:
    """A list of agent families is shown by its name, so it may be long."""
    return MAX_CATEGORY_VALUES if feature.of else recognition.MAX_SMALL_SET
