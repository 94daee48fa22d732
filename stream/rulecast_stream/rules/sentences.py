"""Rules as sentences, such as `status is 402 and amount is above 400`.

Whatever shows a rule to a person takes its words from here. Secrets and e-mail addresses are
masked, and no text of a document can break a line or reach the terminal as a control code.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from rulecast_stream.columns.request_parts import CONTROL
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.columns.values import as_text
from rulecast_stream.core.text import one_line, pluralize
from rulecast_stream.core.time import to_iso
from rulecast_stream.rules.coverage import format_limits
from rulecast_stream.rules.document import (
    COMPARISONS,
    GUARD_PREFIX,
    NETWORKS,
    PRESENCES,
    SEARCHES,
    Condition,
    Document,
    ExceptionRule,
    OrRule,
    Rule,
    ScoredRule,
)
from rulecast_stream.rules.formatting import (
    HIDDEN,
    cut,
    format_item,
    format_number,
    format_share,
)
from rulecast_stream.rules.usual import rule_shares

_COMPARISON_WORDS = {">": "above", ">=": "at least", "<": "below", "<=": "at most"}
_ITEM_NOUNS = {"address": "network", "route": "route"}
_SHORT_LIST = 3  # So many items are shown however long they are.
_LIST_CHARS = 60
_MAX_GUARD_LINES, _GUARD_LINES_IF_FOLDED = 20, 11
_MAX_ID_WIDTH = 26  # A longer id pushes only its own sentence to the right.


class _Line(NamedTuple):
    """One rule, or the guards of one number."""

    rules: Sequence[Rule]
    share: float | None
    sentence: str


def describe_rule(rule: Rule, secrets: Secrets = DEFAULT_SECRETS) -> str:
    """Its conditions, what it covers if it is an exception, and when it expires."""
    terms = describe_terms(rule, secrets)
    return describe_conditions(rule.conditions, secrets) + (f" ({terms})" if terms else "")


def describe_terms(rule: Rule, secrets: Secrets) -> str:
    terms = [format_limits(rule) if isinstance(rule, ExceptionRule) else ""]
    if rule.expires:
        terms.append(f"until {to_iso(round(rule.expires.timestamp() * 1000))[:19]}Z")
    return plain_text(", ".join(filter(None, terms)), secrets)


def describe_conditions(
    conditions: Sequence[Condition], secrets: Secrets, joint: str = " and "
) -> str:
    """Limits on one number name it once: `ms is above 10 and at most 20`."""
    parts = []
    for _, group in groupby(conditions, _number_compared):
        first, *others = group
        parts.append(describe_condition(first, secrets))
        parts += (describe_limit(each, secrets) for each in others)
    return joint.join(parts)


def describe_condition(condition: Condition, secrets: Secrets) -> str:
    words = f"{describe_subject(condition, secrets)} {describe_test(condition, secrets)}"
    return f"{words} (or missing)" if condition.or_missing else words


def describe_subject(condition: Condition, secrets: Secrets) -> str:
    name = plain_text(condition.field, secrets)
    return name if condition.of in (None, "punctuation") else f"{name}'s {condition.of}"


def describe_test(condition: Condition, secrets: Secrets) -> str:
    """What follows the subject, such as `is not one of 57 known routes`."""
    operator = condition.operator
    if operator in PRESENCES:
        return f"is {operator}"
    if operator in COMPARISONS:
        return f"is {describe_limit(condition, secrets)}"
    is_negated = operator.startswith("not")
    if operator in SEARCHES:
        words = f"{operator} {_describe_item(condition, condition.value, secrets)}"
    elif condition.of == "punctuation":
        words = _describe_punctuation(condition, secrets, is_negated=is_negated)
    else:
        verb = "is" + " not" * is_negated + " in" * (operator in NETWORKS)
        is_single = len(condition.value) == 1
        among = " any of" if operator == "not in network" else " one of"
        words = f"{verb}{'' if is_single else among} {_describe_list(condition, secrets)}"
    return f"{words} (ignoring case)" if condition.ignore_case else words


def describe_limit(condition: Condition, secrets: Secrets) -> str:
    """Such as `above 400`."""
    return f"{_COMPARISON_WORDS[condition.operator]} {limit_text(condition, secrets)}"


def limit_text(condition: Condition, secrets: Secrets) -> str:
    if is_secret(condition, secrets):
        return HIDDEN
    return secrets.redact(format_number(condition.value), "" if condition.of else condition.field)


def describe_items(
    condition: Condition, items: Sequence[object], secrets: Secrets, chars: int = _LIST_CHARS
) -> str:
    """Some of the condition's items. Where they are many, their count and the first few."""
    if condition.of == "punctuation" and not is_secret(condition, secrets):
        return format_marks(list(dict.fromkeys(map(str, items))))
    size = pluralize(len(items), _ITEM_NOUNS.get(condition.reading, "value"))
    if not items or (len(items) > 1 and is_secret(condition, secrets)):
        return f"{size} {HIDDEN}" if items else size
    texts = (_describe_item(condition, item, secrets) for item in items)
    shown, is_whole = (
        (", ".join(texts), True) if len(items) <= _SHORT_LIST else _first_few(texts, chars)
    )
    return shown if is_whole else f"{size} ({shown}, …)"


def format_marks(marks: Sequence[str]) -> str:
    return " ".join("(control characters)" if mark == CONTROL else one_line(mark) for mark in marks)


def is_secret(condition: Condition, secrets: Secrets) -> bool:
    """Of a secret, only the length may be shown."""
    return condition.field in secrets and condition.of != "length"


def plain_text(text: str, secrets: Secrets, limit: int = 200) -> str:
    return one_line(cut(secrets.redact(text), limit))


def describe_document(document: Document, secrets: Secrets = DEFAULT_SECRETS) -> str:
    """A heading, and then `document_lines`."""
    heading = plain_text(f"Model {document.model}, version {document.version}", secrets, limit=500)
    return "\n".join([heading, *document_lines(document, secrets)])


def document_lines(document: Document, secrets: Secrets) -> Iterator[str]:
    """A line for each rule, with its id, and with its share of events if training recorded one."""
    shares = rule_shares(document)
    if document.topics:
        yield plain_text(f"Only on the topics {', '.join(document.topics)}", secrets)
    if document.where:
        yield f"Only where {describe_conditions(document.where, secrets)}"
    own = [rule for rule in document.any_of if rule.own]
    guards = [rule for rule in document.any_of if _is_guard(rule)]
    others = [rule for rule in document.any_of if not (rule.own or _is_guard(rule))]
    sections: list[tuple[str, Sequence[Rule]]] = [("Your own rules", own), ("Rules", others)]
    if document.scorecard:
        title = f"Scorecard, which flags a total of {document.scorecard.threshold} points or more"
        sections.append((title, document.scorecard_rules))
    for title, rules in sections:
        yield from _table(title, _rule_lines(rules, shares, secrets), secrets)
    yield from _guard_section(guards, shares, secrets)
    yield from _table("Exceptions", _rule_lines(document.unless, {}, secrets), secrets)
    if not document.rules:
        yield "No rules"


def _number_compared(condition: Condition) -> object:
    """Equal only for limits on the same number."""
    is_limit = condition.operator in COMPARISONS and not condition.or_missing
    return (condition.field, condition.of) if is_limit else object()


def _describe_list(condition: Condition, secrets: Secrets) -> str:
    if condition.name and len(condition.value) != 1:  # A name is a plural.
        return f"{len(condition.value):,} {plain_text(condition.name, secrets)}"
    return describe_items(condition, condition.value, secrets)


def _describe_item(condition: Condition, item: object, secrets: Secrets) -> str:
    if is_secret(condition, secrets):
        return HIDDEN
    text = secrets.redact(as_text(item) or "", condition.field)
    return one_line(cut(text)) if condition.operator in NETWORKS else format_item(text)


def _describe_punctuation(condition: Condition, secrets: Secrets, *, is_negated: bool) -> str:
    marks = _describe_list(condition, secrets)
    if is_negated:
        return f"has punctuation other than {marks}" if marks else "has any punctuation"
    return f"has punctuation among {marks or 'no marks'}"


def _first_few(texts: Iterator[str], chars: int = _LIST_CHARS) -> tuple[str, bool]:
    """As many as fit a part of a line, at least one, and whether those are all."""
    shown = next(texts)
    for text in texts:
        if len(shown) + len(text) > chars:
            return shown, False
        shown += f", {text}"
    return shown, True


def _is_guard(rule: OrRule) -> bool:
    return rule.id.startswith(GUARD_PREFIX) and not rule.own


def _rule_lines(rules: Sequence[Rule], shares: dict[str, float], secrets: Secrets) -> list[_Line]:
    """The rules that flag most come first; in a scorecard, those with the most points."""
    lines = [_Line([rule], shares.get(rule.id), describe_rule(rule, secrets)) for rule in rules]
    return sorted(lines, key=lambda line: -getattr(line.rules[0], "points", line.share or 0))


def _guard_section(
    guards: Sequence[Rule], shares: dict[str, float], secrets: Secrets
) -> Iterator[str]:
    groups: dict[object, list[Rule]] = {}
    for rule in guards:
        is_simple = len(rule.conditions) == 1 and not rule.expires
        groups.setdefault(
            _number_compared(rule.conditions[0]) if is_simple else rule.id, []
        ).append(rule)
    lines = [_guard_line(rules, shares, secrets) for rules in groups.values()]
    lines.sort(key=lambda line: (_fold_order(line), -(line.share or 0)))
    room = max(_GUARD_LINES_IF_FOLDED, sum(not _fold_order(line) for line in lines))
    shown = lines if len(lines) <= _MAX_GUARD_LINES else lines[:room]
    yield from _table("Guards", shown, secrets)
    if folded := [rule for line in lines[len(shown) :] for rule in line.rules]:
        fields = dict.fromkeys(rule.conditions[-1].field for rule in folded)
        names, is_whole = _first_few(plain_text(field, secrets) for field in fields)
        where = names if is_whole else f"{len(fields):,} fields ({names}, …)"
        yield f"  and {pluralize(len(folded), 'more guard')} on {where}"


def _fold_order(line: _Line) -> int:
    """Guards on requests are always shown. Ranges that nothing has left are the first to go."""
    first = line.rules[0].conditions[0]
    if first.of not in (None, "length") or len(line.rules[0].conditions) > 1:
        return 0
    return 1 if line.share else 3 if first.operator in COMPARISONS else 2


def _guard_line(rules: Sequence[Rule], shares: dict[str, float], secrets: Secrets) -> _Line:
    if len(rules) == 1:
        return _rule_lines(rules, shares, secrets)[0]
    rules = sorted(rules, key=lambda rule: rule.conditions[0].operator)
    known = [shares[rule.id] for rule in rules if rule.id in shares]
    limits = [rule.conditions[0] for rule in rules]
    sentence = describe_conditions(limits, secrets, " or ")
    if [each.operator for each in limits] == ["<", ">"] and limits[0].value == limits[1].value:
        sentence = f"{describe_subject(limits[0], secrets)} is not {limit_text(limits[0], secrets)}"
    return _Line(rules, sum(known) if known else None, sentence)


def _table(title: str, lines: Sequence[_Line], secrets: Secrets) -> Iterator[str]:
    if not lines:
        return
    ids = [" ".join(plain_text(rule.id, secrets) for rule in line.rules) for line in lines]
    id_width = min(max(map(len, ids)), _MAX_ID_WIDTH)
    columns = [[each.ljust(id_width) for each in ids]]
    shares = ["" if line.share is None else format_share(line.share) for line in lines]
    rules = [line.rules[0] for line in lines]
    points = [f"{rule.points:+}" if isinstance(rule, ScoredRule) else "" for rule in rules]
    for cells in filter(any, (shares, points)):
        width = max(map(len, cells))
        columns.append([cell.rjust(width) for cell in cells])
    yield f"{title} (with the share of training events that each matches)" if any(shares) else title
    for line, *cells in zip(lines, *columns, strict=True):
        yield "  ".join(["", *cells, line.sentence])
