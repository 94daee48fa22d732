"""Writing a student and its guards as a rule document, and reading learned rules back."""

from collections.abc import Sequence
from typing import Any

from rulecast_stream.columns.values import as_text
from rulecast_stream.core.time import now_ms, to_datetime
from rulecast_stream.rules.document import (
    GUARD_PREFIX,
    Condition,
    Document,
    content_digest,
    parse_document,
)
from rulecast_trainer.features.encoding import MISSING, CategoricalFeature, ConditionJson, Feature
from rulecast_trainer.students.training_set import Bound, Box, Student, ValueList


def write_document(
    student: Student,
    features: Sequence[Feature],
    guards: Document,
    *,
    model: str,
    topics: Sequence[str] | None,
    where: Sequence[Condition],
) -> Document:
    """Ids come from the rules' conditions, so an unchanged rule keeps its id."""
    content: dict[str, Any] = {
        "format": 2,  # Lowered if nothing needs it.
        "model": model,
        "topics": topics and list(topics),
        "where": [condition.model_dump(exclude_defaults=True) for condition in where],
        "or": [rule | {"id": GUARD_PREFIX + rule["id"]} for rule in guards.to_dict()["or"]],
    }
    rules: list[ConditionJson] = [{"and": _conditions(box, features)} for box in student.boxes]
    if student.threshold is None:
        content["or"] = rules + content["or"]
    else:
        for rule, box in zip(rules, student.boxes, strict=True):
            rule["points"] = box.points
        content["scorecard"] = {"threshold": student.threshold, "rules": rules}
    document = parse_document(content)
    version = f"{to_datetime(now_ms()):%Y%m%dT%H%M%SZ}-{content_digest(document)[:6]}"
    # Round-trip through JSON, so that training measures exactly what a scorer will read.
    return parse_document(document.model_copy(update={"version": version}).to_json())


def _conditions(box: Box, features: Sequence[Feature]) -> list[ConditionJson]:
    written = []
    for bound in box.bounds:
        feature = features[bound.feature]
        if isinstance(bound, Bound):
            written += feature.conditions(bound)
        elif isinstance(feature, CategoricalFeature):
            written.append(_list_condition(bound, feature))
    return written


def _list_condition(listed: ValueList, feature: CategoricalFeature) -> ConditionJson:
    pairs = zip(feature.values, feature.ranks, strict=False)
    values = [value for value, rank in pairs if rank in listed.ranks]
    if not values and feature.gaps == "absent":
        return {"field": feature.field, "operator": "present" if listed.is_negated else "missing"}
    or_missing = feature.gaps != "none" and (feature.ranks[-1] in listed.ranks) != listed.is_negated
    # "Not in nothing" is any text, and "in nothing, or missing" is none.
    return feature.among("not in" if listed.is_negated else "in", values, or_missing=or_missing)


def read_boxes(document: Document, features: Sequence[Feature]) -> list[Box]:
    """The document's learned `or` rules that these features would write again just as they are."""
    boxes = []
    for rule in document.any_of:
        if rule.own or rule.expires or rule.id.startswith(GUARD_PREFIX):
            continue
        bounds = (_read_bound(rule.conditions, *each) for each in enumerate(features))
        box = Box(tuple(filter(None, bounds)))
        again = {Condition.model_validate(each).identity() for each in _conditions(box, features)}
        if again == {each.identity() for each in rule.conditions}:
            boxes.append(box)
    return boxes


def _read_bound(
    conditions: Sequence[Condition], index: int, feature: Feature
) -> Bound | ValueList | None:
    """The bound that the conditions on the feature's field would have come from."""
    found = {each.operator: each for each in conditions if each.field == feature.field}
    if not found:
        return None
    if isinstance(feature, CategoricalFeature):
        condition = next(iter(found.values()))
        is_negated = condition.operator in ("not in", "present")
        pairs = zip(feature.values, feature.ranks, strict=False)
        ranks = [rank for value, rank in pairs if as_text(value) in condition.texts]
        meets_missing = condition.or_missing or condition.operator == "missing"
        if feature.gaps != "none" and meets_missing != is_negated:
            ranks.append(feature.ranks[-1])
        return ValueList(index, tuple(sorted(ranks)), is_negated) if ranks else None
    if "missing" in found or "<" in found:
        return Bound(index, None, MISSING)
    above, at_most = (float(found[each].value) if each in found else None for each in (">", "<="))
    if above is None and feature.gaps != "none" and not any(c.or_missing for c in found.values()):
        above = MISSING
    return Bound(index, above, at_most)
