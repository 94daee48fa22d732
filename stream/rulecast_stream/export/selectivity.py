"""Estimating how often a condition is true. It orders tests for speed and changes no verdict."""

import operator

from rulecast_stream.rules.document import COMPARISONS, MEMBERSHIPS, PRESENCES, Condition, Document
from rulecast_stream.rules.usual import UsualValues, part_of, usual_entry

_DEFAULT_SELECTIVITY = 0.25
_COMPARE = {"<=": operator.le, ">": operator.gt, "<": operator.lt, ">=": operator.ge}


class Selectivity:
    def __init__(self, document: Document) -> None:
        self._usual = {
            field: UsualValues.read(usual_entry(document, field)) for field in document.fields
        }
        self._parts = {
            (field, reading): UsualValues.read(part_of(usual_entry(document, field), reading))
            for field, reading in document.readings
            if reading in ("route", "family", "punctuation")
        }

    def estimate(self, condition: Condition) -> float:
        """The share of events that pass, from the training statistics in `about`."""
        usual = self._usual[condition.field]
        if usual.present is None:
            return _DEFAULT_SELECTIVITY
        if condition.operator in PRESENCES:
            return usual.present if condition.operator == "present" else 1 - usual.present
        when_absent = 1 - usual.present if condition.or_missing else 0
        values = self._parts.get((condition.field, condition.reading), usual)
        return usual.present * _when_present(condition, values) + when_absent


def _when_present(condition: Condition, usual: UsualValues) -> float:
    if condition.operator in COMPARISONS:
        bounds = usual.lengths if condition.of else usual.range
        if bounds is None or usual.median is None:
            return _DEFAULT_SELECTIVITY
        compare, limit = _COMPARE[condition.operator], condition.value
        bounds_passing = compare(bounds[0], limit) + compare(bounds[1], limit)
        return float(0.01 + 0.15 * bounds_passing + 0.68 * compare(usual.median, limit))
    if condition.operator in MEMBERSHIPS and usual.shares:
        listed = min(sum(usual.shares.get(text, 0) for text in condition.texts), 1)
        return listed if condition.operator == "in" else 1 - listed
    return _DEFAULT_SELECTIVITY
