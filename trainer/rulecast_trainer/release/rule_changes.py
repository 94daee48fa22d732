"""The rules that one document adds, removes and changes, in the words of `sentences.py`."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.values import as_text
from rulecast_stream.rules.document import (
    COMPARISONS,
    Condition,
    Document,
    ExceptionRule,
    Rule,
    ScoredRule,
)
from rulecast_stream.rules.formatting import HIDDEN
from rulecast_stream.rules.sentences import (
    describe_condition,
    describe_conditions,
    describe_items,
    describe_rule,
    describe_terms,
    is_secret,
    limit_text,
    plain_text,
)

_MOVED_ITEMS_CHARS = 130  # What a retrain now takes for normal is worth a longer line.


@dataclass(frozen=True)
class Change:
    """The attributes are the keys of `rules diff --json`. `old` and `new` have no secrets."""

    kind: Literal["added", "removed", "changed"]
    part: str  # "or", "scorecard" or "unless" for a rule; else "topics", "where" or "threshold".
    words: str
    old: Any
    new: Any

    @property
    def rule_ids(self) -> list[str]:
        rules = (each for each in (self.old, self.new) if isinstance(each, dict))
        return list(dict.fromkeys(rule["id"] for rule in rules))


class _Entry(NamedTuple):
    part: str
    rule: Rule
    terms: Hashable  # Its points, its expiry and what it covers.


def rule_changes(old: Document, new: Document, secrets: Secrets) -> list[Change]:
    """A rule that was only renamed or moved is unchanged."""
    before, after = _by_meaning(old), _by_meaning(new)
    removed = [entry for meaning, entry in before.items() if meaning not in after]
    added = [entry for meaning, entry in after.items() if meaning not in before]
    pairs = []
    for key in _by_id, _by_conditions, _but_for_limits, _but_for_lists, _by_names, _by_shape:
        found = _pair_up(removed, added, key)
        paired = {id(entry) for pair in found for entry in pair}
        removed, added = ([e for e in side if id(e) not in paired] for side in (removed, added))
        pairs += found
    return [
        *_setting_changes(old, new, secrets),
        *(
            Change("added", part, _describe(rule, secrets), None, _masked(rule, secrets))
            for part, rule, _ in added
        ),
        *(
            Change("removed", part, _describe(rule, secrets), _masked(rule, secrets), None)
            for part, rule, _ in removed
        ),
        *(_changed(was, now, secrets) for was, now in pairs),
    ]


def _setting_changes(old: Document, new: Document, secrets: Secrets) -> Iterator[Change]:
    if set(old.topics or ()) != set(new.topics or ()):
        was, now = (plain_text(", ".join(each.topics or ["all"]), secrets) for each in (old, new))
        yield Change("changed", "topics", f"{now} (was {was})", old.topics, new.topics)
    if _identities(old.where) != _identities(new.where):
        was, now = (describe_conditions(each.where, secrets) or "any event" for each in (old, new))
        lists = ([_masked_condition(c, secrets) for c in each.where] for each in (old, new))
        yield Change("changed", "where", f"{now} (was: {was})", *lists)
    first, second = (each.scorecard and each.scorecard.threshold for each in (old, new))
    if first != second:
        words = f"{second or 'no'} points (was {first or 'none'})"
        yield Change("changed", "threshold", words, first, second)


def _by_meaning(document: Document) -> dict[Hashable, _Entry]:
    parts = {
        "or": document.any_of,
        "scorecard": document.scorecard_rules,
        "unless": document.unless,
    }
    entries: dict[Hashable, _Entry] = {}
    for part, rules in parts.items():
        for rule in rules:
            terms: list[Hashable] = [getattr(rule, "points", None), rule.expires]
            if isinstance(rule, ExceptionRule):
                includes_own = rule.include_own or document.format == 1
                terms += frozenset(rule.rules), frozenset(rule.fields), includes_own
            entries[part, _identities(rule.conditions), *terms] = _Entry(part, rule, tuple(terms))
    return entries


def _pair_up(
    removed: Sequence[_Entry], added: Sequence[_Entry], key: Callable[[Rule], Hashable]
) -> list[tuple[_Entry, _Entry]]:
    """Only where one rule on each side has the key: any other pairing would be a guess."""
    groups: dict[Hashable, tuple[list[_Entry], list[_Entry]]] = defaultdict(lambda: ([], []))
    for side, entries in enumerate((removed, added)):
        for entry in entries:
            groups[entry.part, key(entry.rule)][side].append(entry)
    pairs = [(was[0], now[0]) for was, now in groups.values() if len(was) == len(now) == 1]
    return [pair for pair in pairs if key in (_by_id, _by_conditions) or _lists_overlap(*pair)]


def _by_id(rule: Rule) -> Hashable:
    return rule.id


def _by_conditions(rule: Rule) -> Hashable:
    return _identities(rule.conditions)


def _but_for_limits(rule: Rule) -> Hashable:
    others = [each for each in rule.conditions if each.operator not in COMPARISONS]
    return _by_shape(rule), _identities(others)


def _but_for_lists(rule: Rule) -> Hashable:
    return _by_shape(rule), _identities([each for each in rule.conditions if not each.has_list])


def _by_names(rule: Rule) -> Hashable:
    return _by_shape(rule), frozenset(each.name for each in rule.conditions)


def _by_shape(rule: Rule) -> Hashable:
    return tuple(sorted(map(_shape, rule.conditions)))


def _shape(condition: Condition) -> str:
    """All of a condition but its limit or its list."""
    searched = [] if condition.has_list or condition.operator in COMPARISONS else condition.texts
    flags = condition.or_missing, condition.ignore_case
    return repr((condition.field, condition.of, condition.operator, flags, searched))


def _identities(conditions: Sequence[Condition]) -> frozenset[bytes]:
    return frozenset(each.identity() for each in conditions)


def _counterparts(was: Rule, now: Rule) -> Iterator[tuple[Condition, Condition]]:
    """For rules of one shape, in the order of the new one."""
    by_shape = defaultdict(list)
    for each in reversed(was.conditions):
        by_shape[_shape(each)].append(each)
    return ((by_shape[_shape(each)].pop(), each) for each in now.conditions)


def _lists_overlap(was: _Entry, now: _Entry) -> bool:
    """`status is 402` did not turn into `status is 500`."""
    pairs = _counterparts(was.rule, now.rule)
    return all(
        old.value == new.value or set(old.texts) & set(new.texts)
        for old, new in pairs
        if new.has_list
    )


def _changed(was: _Entry, now: _Entry, secrets: Secrets) -> Change:
    old, new = was.rule, now.rule
    if _by_shape(old) == _by_shape(new):
        pairs = _counterparts(old, new)
        words = " and ".join(_changed_condition(*pair, secrets) for pair in pairs)
        terms = _terms(new, secrets)
        if was.terms != now.terms:
            terms = f"{terms or 'no limits'}; was {_terms(old, secrets) or 'without'}"
        words += f" ({terms})" if terms else ""
    else:
        words = f"{_describe(new, secrets)} (was: {_describe(old, secrets)})"
    return Change("changed", now.part, words, _masked(old, secrets), _masked(new, secrets))


def _changed_condition(old: Condition, new: Condition, secrets: Secrets) -> str:
    words = describe_condition(new, secrets)
    if old.identity() == new.identity():
        return words
    if new.operator in COMPARISONS:
        return f"{words} (was {limit_text(old, secrets)})"
    moves = []
    for verb, has, lacks in ("added", new, old), ("removed", old, new):
        lacking = set(lacks.compared_texts)
        texts = zip(has.texts, has.compared_texts, strict=True)
        if items := [text for text, compared in texts if compared not in lacking]:
            moves.append(f"{verb} {describe_items(has, items, secrets, _MOVED_ITEMS_CHARS)}")
    return f"{words} ({'; '.join(moves)})"


def _terms(rule: Rule, secrets: Secrets) -> str:
    points = f"{rule.points:+} points" if isinstance(rule, ScoredRule) else ""
    return ", ".join(filter(None, (points, describe_terms(rule, secrets))))


def _describe(rule: Rule, secrets: Secrets) -> str:
    points = f" ({rule.points:+} points)" if isinstance(rule, ScoredRule) else ""
    return describe_rule(rule, secrets) + points


def _masked(rule: Rule, secrets: Secrets) -> dict[str, Any]:
    written = rule.model_dump(mode="json", exclude_defaults=True, exclude={"conditions"})
    for key in written.keys() & {"rules", "fields"}:
        written[key] = list(map(secrets.redact, written[key]))
    conditions = [_masked_condition(each, secrets) for each in rule.conditions]
    return written | {"id": secrets.redact(rule.id), "and": conditions}


def _masked_condition(condition: Condition, secrets: Secrets) -> dict[str, Any]:
    def masked(item: object) -> object:
        text = as_text(item) or ""
        if is_secret(condition, secrets):
            return HIDDEN
        redacted = text if condition.of == "length" else secrets.redact(text, condition.field)
        return item if redacted == text else redacted

    written = condition.model_dump(exclude_defaults=True)
    for key in written.keys() & {"field", "name"}:
        written[key] = secrets.redact(written[key])
    if (value := condition.value) is not None:
        written["value"] = list(map(masked, value)) if condition.has_list else masked(value)
    return written
