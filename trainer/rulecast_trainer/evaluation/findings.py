"""What keeps rules from doing what their author meant, given the events that they were tried on.

`score`, `backtest`, `doctor` and `rules publish` all report these.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, product
from typing import NamedTuple

from rulecast_stream.columns.formatted_numbers import ADVICE
from rulecast_stream.columns.request_columns import Part
from rulecast_stream.columns.request_parts import WILDCARD, lower_ascii
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.values import ancestors, as_number
from rulecast_stream.core.text import format_names, pluralize, shorten, suggestion
from rulecast_stream.core.time import to_ms
from rulecast_stream.rules.document import Condition, Document, ExceptionRule, Rule
from rulecast_stream.rules.usual import usual_entry
from rulecast_trainer.evaluation.contradictions import contradicted_field
from rulecast_trainer.evaluation.field_stats import FieldStats
from rulecast_trainer.evaluation.lookalikes import compared_part, encoding_note
from rulecast_trainer.evaluation.near_names import FieldIndex, is_typo
from rulecast_trainer.evaluation.patterns import advice_for, block_for_prefix, find_pattern
from rulecast_trainer.evaluation.request_items import REASONS, impossible_item

MAX_FINDINGS_SHOWN = 10
MIN_EXPECTED_EVENTS = 10  # With fewer, a field's absence may be chance.

_NAMES_TRIED = 100
_MAX_SMALL_SET = 30
_PLACEHOLDERS = frozenset(("", "-", "--", "null", "none", "n/a", "na", "nan", "unknown"))
_ADDRESS_FIELD = re.compile(r"(?:ip|ipv?[46]|addr|address)$", re.IGNORECASE)
_READINGS = {
    "number": ("a number", "test it with 'in', or compare its length"),
    "length": ("text or an array", "leave out 'of'"),
    "text": ("text, a whole number or a boolean", "name a field in it, or use a comparison"),
    "address": ("an IP address with no port or brackets", "test it with 'in' or 'starts with'"),
    **dict.fromkeys(("route", "punctuation", "family"), ("a string", "leave out 'of'")),
}


class RuleProblem(NamedTuple):
    message: str
    is_evident: bool = False  # Otherwise the rules may be right, and only match nothing yet.
    parts: Sequence[Rule | Condition] = ()  # Those that it is about.


class EventFindings:
    """The findings that come from the events. Messages quote no secret."""

    def __init__(self, document: Document, stats: FieldStats, secrets: Secrets) -> None:
        self._document, self._stats, self._secrets = document, stats, secrets
        self._by_field: dict[str, list[Condition]] = defaultdict(list)
        for each in document.conditions:
            self._by_field[each.field].append(each)
        # Training never writes these, so they may hold mistakes in a trained document too.
        own = (*(rule for rule in document.any_of if rule.own), *document.unless)
        by_hand = chain(document.where, *(rule.conditions for rule in own))
        self._written_by_hand = set(map(id, by_hand))

    def on_fields(self, absent: Sequence[str], known: Iterable[str]) -> Iterator[RuleProblem]:
        """`known` are the fields that the events have."""
        index, unexplained = FieldIndex(known), list(absent[_NAMES_TRIED:])
        for field in absent[:_NAMES_TRIED]:
            share = as_number(usual_entry(self._document, field).get("present"))
            is_rare = share is not None and share * self._stats.events < MIN_EXPECTED_EVENTS
            if is_rare or (meant := index.meant_by(field)) is None:
                unexplained.append(field)
                continue
            way_out = f"did you mean {self._name(meant)}{encoding_note(field, meant)}?"
            if field.startswith((f"{meant}[", f"{meant}.")):
                way_out = f"rules cannot read the items of {self._name(meant)}"
            yield RuleProblem(
                f"no event has {self._name(field)}; {way_out}", True, self._by_field[field]
            )
        if unexplained:
            names = format_names(list(map(self._secrets.redact, unexplained)))
            yield RuleProblem(f"no event has a value for these fields of the rules: {names}")

    def on_values(self) -> Iterator[RuleProblem]:
        stats = self._stats
        for field in sorted(stats.formatted.keys() - stats.spreadsheet_fields):
            is_evident = (field, "number") in stats.unreadable
            yield RuleProblem(self.formatted_numbers(field), is_evident, self._by_field[field])
        for field, reading in stats.unreadable:
            if field not in stats.absent and field not in stats.formatted:
                yield self._unreadable(field, reading)
        for part in sorted(stats.lookalikes.parts, key=lambda part: part.field):
            yield from self._on_texts(part)

    def formatted_numbers(self, field: str) -> str:
        count, first = self._stats.formatted[field]
        example = f", such as {shorten(first)}," if self._secrets.can_quote(first, field) else ""
        return (
            f"{self._name(field)} has {pluralize(count, 'value')}{example} that no comparison "
            f"can read; {ADVICE}"
        )

    def _unreadable(self, field: str, reading: str) -> RuleProblem:
        values = self._stats.samples.get(Part(field))
        is_blank = bool(values) and _PLACEHOLDERS.issuperset(map(str.lower, values or ()))
        needed, advice = _READINGS[reading]
        message = f"{self._name(field)} is never {needed}, which the rules need it to be; {advice}"
        return RuleProblem(message, not is_blank, self._by_field[field])

    def _on_texts(self, part: Part) -> Iterator[RuleProblem]:
        """At most one for each condition. Learned texts were in the data, so they are no typos."""
        lookalikes, usual = self._stats.lookalikes, usual_entry(self._document, part.field)
        near, matched = lookalikes.near[part], lookalikes.matched[part]
        learned = values if isinstance(values := usual.get("values"), list) else []
        is_reported = False
        for each in self._by_field[part.field]:
            is_learned = bool(usual) and id(each) not in self._written_by_hand
            # `about` has only the commonest of the routes that were learned.
            if compared_part(each) != part or (is_learned and part.of) or impossible_item(each):
                continue
            unmatched = [t for t in each.compared_texts if t not in matched and t not in learned]
            if finding := self._pattern(each, part, unmatched) or self._prefix(each, part):
                yield finding
            elif not is_learned and (miss := self._near_miss(each, part, unmatched)):
                is_reported = True
                yield RuleProblem(self._spelling_message(part, *miss), True, [each])
        if near and not is_reported and not (usual and part.of):
            yield RuleProblem(self._spelling_message(part, *next(iter(near.items()))))

    def _pattern(self, condition: Condition, part: Part, texts: list[str]) -> RuleProblem | None:
        field, operator = condition.field, condition.operator
        values = self._stats.samples.get(part, {})
        looks = ((text, found) for text in texts if (found := find_pattern(condition, text)))
        for text, pattern in islice(looks, _NAMES_TRIED):
            if any(map(pattern.look.fullmatch, values)):  # The field itself holds such texts.
                continue
            is_evident = pattern.is_meant(text, values or _likely_values(field))
            if is_evident or not values:
                is_shown = self._secrets.can_quote(text, field)
                message = (
                    f"{shorten(text) if is_shown else 'a text of the rules'} is {pattern.name}, "
                    f"but '{operator}' compares it with {self._subject(part)} as plain text; "
                    f"{advice_for(pattern, text if is_shown else '', values)}"
                )
                return RuleProblem(message, is_evident, [condition])
        return None

    def _prefix(self, condition: Condition, part: Part) -> RuleProblem | None:
        """It is not evident, since format 1 has no other way to name a network."""
        if condition.operator != "starts with" or part.of:
            return None
        text = condition.texts[0]
        block = block_for_prefix(text, self._stats.samples.get(part, {}))
        if not block or not self._secrets.can_quote(text, part.field):
            return None
        message = (
            f"{text!r} is the start of an address, which 'starts with' compares with "
            f"{self._name(part.field)} as plain text; for the network, use 'in network' and "
            f'["{block}"]'
        )
        return RuleProblem(message, False, [condition])

    def _near_miss(
        self, condition: Condition, part: Part, texts: list[str]
    ) -> tuple[str, str] | None:
        near, values = self._stats.lookalikes.near[part], self._stats.samples.get(part, {})
        misses = [(text, near[text]) for text in texts if text in near]
        unlisted = values.keys() - condition.compared_texts if condition.has_list else set()
        if part.of == "route":
            others = (text[:-1] if text.endswith("/") else text + "/" for text in texts)
            misses += [pair for pair in zip(texts, others, strict=True) if pair[1] in unlisted]
        if len(values) <= _MAX_SMALL_SET:
            exact = [text for text in texts if not (part.of and text.endswith(WILDCARD))]
            pairs = product(exact[:_NAMES_TRIED], sorted(unlisted))
            misses += [pair for pair in pairs if _is_mistyped(*pair)]
        return next(iter(misses), None)

    def _spelling_message(self, part: Part, text: str, found: str) -> str:
        words = "a text of the rules in another spelling"
        if all(self._secrets.can_quote(each, part.field) for each in (text, found)):
            is_cut = "..." in shorten(found)
            match = re.search(re.escape(text), found, re.IGNORECASE) if is_cut else None
            words = f"{shorten(match[0] if match else found)} where the rules say {shorten(text)}"
            words += encoding_note(text, found)
        way_out = "texts match only if they are exactly the same"
        if text not in found and lower_ascii(text) in lower_ascii(found):
            way_out += ', or with "ignore_case": true'
        return f"{self._subject(part)} has {words}; {way_out}"

    def _subject(self, part: Part) -> str:
        return f"the {part.of} of {self._name(part.field)}" if part.of else self._name(part.field)

    def _name(self, field: str) -> str:
        return repr(self._secrets.redact(field))


def document_findings(
    document: Document, now_ms: int, secrets: Secrets, beside: Sequence[Document] = ()
) -> Iterator[RuleProblem]:
    """The findings that need no events. `beside` are the documents that it is merged with."""

    def finding(rule: Rule, words: str, *, is_evident: bool = True) -> RuleProblem:
        kind = "exception" if isinstance(rule, ExceptionRule) else "rule"
        return RuleProblem(secrets.redact(f"the {kind} {rule.id!r} {words}"), is_evident, [rule])

    for each in document.conditions:
        if impossible := impossible_item(each):
            is_shown = all(secrets.can_quote(text, each.field) for text in impossible)
            text = shorten(impossible[0]) if is_shown else "a text of the rules"
            way_out = f"write {shorten(impossible[1])}, or " if is_shown and impossible[1] else ""
            message = (
                f"{text} can match no {each.of} of {secrets.redact(each.field)!r}, since "
                f"{REASONS[each.reading]}; {way_out}leave out 'of'"
            )
            yield RuleProblem(message, True, [each])
    for rule in document.rules:
        if rule.expires and to_ms(rule.expires) <= now_ms:
            when = rule.expires.isoformat()
            # Rules expire by the events' time, so it still applies to a backlog.
            words = f"expired at {when}; remove it, or move its 'expires'"
            yield finding(rule, words, is_evident=False)
        if field := contradicted_field(rule):
            yield finding(rule, f"tests {field!r} in ways that cannot all hold; split it in two")

    rules = [rule for each in (document, *beside) for rule in each.any_of + each.scorecard_rules]
    ids = {rule.id for rule in rules}
    fields = {each.field for rule in rules for each in rule.conditions}
    fields |= {above for field in fields for above in ancestors(field)}
    unknown_ids = ((e, name) for e in document.unless for name in e.rules if name not in ids)
    for rule, name in islice(unknown_ids, _NAMES_TRIED):
        way_out = suggestion(name, ids) or "; 'rulecast rules show --merged' gives the ids"
        words = f"names the rule {name!r}, which does not exist{way_out}"
        yield finding(rule, words, is_evident=bool(ids))
    untested = ((e, name) for e in document.unless for name in e.fields if name not in fields)
    for rule, name in islice(untested, _NAMES_TRIED):
        meant = FieldIndex(sorted(fields)).meant_by(name)
        hint = f"; did you mean {meant!r}?" if meant else ""
        words = f"names the field {name!r}, which no rule tests{hint}"
        yield finding(rule, words, is_evident=bool(meant))


def _likely_values(field: str) -> list[str]:
    """Stands in for the events' values, when there are none to go by."""
    return ["192.0.2.1"] if _ADDRESS_FIELD.search(field) else []


def _is_mistyped(text: str, value: str) -> bool:
    """Stricter than for names: "Ireland" is not "Iceland", nor is "sftp" "ftp"."""
    is_replaced = len(text) == len(value) and sorted(text) != sorted(value)
    is_longer = text in value or value in text
    return is_typo(text, value) and not (is_replaced or is_longer)
