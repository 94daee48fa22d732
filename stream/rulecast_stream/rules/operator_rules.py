"""The operator's own document, and its merge with a model's rules."""

from collections.abc import Iterable
from itertools import count
from typing import Any, TypeVar

from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.rules.document import MAX_NAME_CHARS, Document, Rule

_Rule = TypeVar("_Rule", bound=Rule)

_PREFIX = "operator-"


def as_operator_rules(document: Document) -> Document:
    """Marks its rules as own, so that it means the same alone. Raises `InvalidDocument`."""
    if document.where or document.scorecard or document.topics:
        raise InvalidDocument("operator rules hold only 'or' and 'unless'")
    if document.format == 1:
        return document
    return document.model_copy(update={"any_of": _updated(document.any_of, own=True)})


def merge(base: Document, operator: Document, *, keeps_own: bool = False) -> Document:
    """One document in which both keep their meaning. It is in format 1 if that can say it.

    Format 1 cannot say which rules are the operator's, so `keeps_own` gives format 2.
    """
    operator = _with_ids_apart(operator, base)
    any_of = _updated(operator.any_of, own=True) + base.any_of
    # An exception of format 1 covers every rule.
    unless = tuple(
        exception
        for each in (base, operator)
        for exception in (
            each.unless if each.format > 1 else _updated(each.unless, include_own=True)
        )
    )
    has_own = any(rule.own for rule in any_of)
    spares_a_rule = any(each.is_limited or (has_own and not each.include_own) for each in unless)
    has_new_condition = base.has_format_2_condition or operator.has_format_2_condition
    if keeps_own or spares_a_rule or has_new_condition:
        return base.model_copy(update={"format": 2, "any_of": any_of, "unless": unless})
    any_of, unless = _updated(any_of, own=False), _updated(unless, include_own=False)
    return base.model_copy(update={"format": 1, "any_of": any_of, "unless": unless})


def _with_ids_apart(operator: Document, base: Document) -> Document:
    """Renames the operator's rules whose ids `base` has too, also in its own exceptions."""
    in_base = {rule.id for rule in base.rules}
    taken = in_base | {rule.id for rule in operator.rules}
    numbers = count(2)
    new_ids = {}
    for rule in operator.rules:
        new_id = rule.id
        if rule.id in in_base:
            new_id = _PREFIX + rule.id
            while new_id in taken or len(new_id) > MAX_NAME_CHARS:
                suffix = f"-{next(numbers)}"
                new_id = (_PREFIX + rule.id)[: MAX_NAME_CHARS - len(suffix)] + suffix
            taken.add(new_id)
        new_ids[rule.id] = new_id
    of_rules = {rule.id: new_ids[rule.id] for rule in operator.any_of}
    any_of = tuple(rule.model_copy(update={"id": new_ids[rule.id]}) for rule in operator.any_of)
    unless = tuple(
        each.model_copy(
            update={"id": new_ids[each.id], "rules": tuple(of_rules.get(n, n) for n in each.rules)}
        )
        for each in operator.unless
    )
    return operator.model_copy(update={"any_of": any_of, "unless": unless})


def _updated(rules: Iterable[_Rule], **changes: Any) -> tuple[_Rule, ...]:
    return tuple(rule.model_copy(update=changes) for rule in rules)
