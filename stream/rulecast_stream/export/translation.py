"""Translating a document into fragments of source code, in the syntax that a `Language` gives."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from operator import attrgetter, itemgetter
from typing import NamedTuple

from rulecast_stream.columns.addresses import address_ranges
from rulecast_stream.columns.request_parts import WILDCARD
from rulecast_stream.core.time import to_ms
from rulecast_stream.export.language import FieldAccess, Language, NamedList, comment_text
from rulecast_stream.export.selectivity import Selectivity
from rulecast_stream.rules.coverage import Coverage
from rulecast_stream.rules.document import (
    COMPARISONS,
    MEMBERSHIPS,
    NETWORKS,
    PRESENCES,
    Condition,
    Document,
    Rule,
    ScoredRule,
)

PARSED_KINDS = ("route", "family", "punctuation", "address")  # Too slow to read twice.

_FLAGGED_SHARE = 0.01  # A guess at the share of events that reach the `unless` rules.


class RuleCode(NamedTuple):
    """A rule, as source code."""

    test: str
    id: str  # As a string literal.
    label: str  # The id, safe to put in a comment.
    points: int


@dataclass(frozen=True)
class DocumentCode:
    """A document as fragments of source code, which each exporter assembles."""

    variables: dict[str, FieldAccess]  # Fields to read once, before the rules.
    lowered: dict[str, str]  # Further variables, with the one that each holds in lower case.
    lists: dict[str, NamedList]
    where: str  # Empty if every event is in scope.
    excused: list[str]  # Booleans that start as false, and that the rules' tests read.
    excusing: list[tuple[RuleCode, list[str]]]  # Exceptions, with those of them that each sets.
    any_of: list[RuleCode]
    scored: list[RuleCode]
    unless: list[RuleCode]  # The exceptions that cover every rule.
    threshold: int


def translate(document: Document, language: Language) -> DocumentCode:
    rules, coverage = document.rules, Coverage(document)
    unless = [rules[index] for index in coverage.total]
    excused = []
    excusing: dict[int, list[str]] = defaultdict(list)
    not_excused: dict[str, list[str]] = defaultdict(list)  # Further tests, by a rule's id.
    for group in coverage.partial:
        excused.append(name := language.unique_name("excused", rules[group.exceptions[0]].id))
        for index in group.exceptions:
            excusing[index].append(name)
        test = language.syntax["not"].format(language.excused_reference(name))
        for index in group.rules:
            not_excused[rules[index].id].append(test)

    for_every_event = chain(
        map(rules.__getitem__, excusing), document.any_of, document.scorecard_rules
    )
    translator = _Translator(document, language, for_every_event, unless)
    where = [translator.condition(condition) for condition in document.where]
    return DocumentCode(
        variables={name: access for access, name in translator.variables.items()},
        where=language.all_of(where) if where else "",
        excused=excused,
        excusing=[(translator.rule(rules[index]), names) for index, names in excusing.items()],
        any_of=[translator.rule(rule, not_excused[rule.id]) for rule in document.any_of],
        scored=[translator.rule(rule, not_excused[rule.id]) for rule in document.scorecard_rules],
        unless=[translator.rule(rule) for rule in unless],
        threshold=document.scorecard.threshold if document.scorecard else 1,
        lowered={name: variable for variable, name in translator.lowered.items()},
        lists={name: items for items, name in language.lists.items()},
    )


def _field_access(condition: Condition) -> FieldAccess:
    return FieldAccess(condition.reading, condition.field)


class _Translator:
    def __init__(
        self,
        document: Document,
        language: Language,
        for_every_event: Iterable[Rule],
        for_flagged_events: Iterable[Rule],
    ) -> None:
        self._language = language
        self.lowered: dict[str, str] = {}  # By the variable that holds the text as it was read.
        selectivity = Selectivity(document)
        # The expected number of times that one event needs each value.
        uses = {_field_access(condition): 1.0 for condition in document.where}
        self._ordered: dict[str, list[Condition]] = {}
        for rule, share_reaching in chain(
            zip(for_every_event, repeat(1.0)), zip(for_flagged_events, repeat(_FLAGGED_SHARE))
        ):
            # With the rarest condition first, most events leave a rule after one test.
            ranked = [(1.0, rule.conditions[0])]
            if len(rule.conditions) > 1:
                ranked = [(selectivity.estimate(each), each) for each in rule.conditions]
                ranked.sort(key=itemgetter(0))
            self._ordered[rule.id] = [condition for _, condition in ranked]
            share = share_reaching
            for probability, condition in ranked:
                access = _field_access(condition)
                uses[access] = uses.get(access, 0) + (1 if access.kind in PARSED_KINDS else share)
                share *= probability
        most_used = sorted(uses, key=uses.__getitem__, reverse=True)[: language.max_variables]
        self.variables = {
            access: language.unique_name(*access)
            for access in sorted(most_used, key=attrgetter("field"))
            if language.gets_variable(access, uses[access])
        }

    def rule(self, rule: Rule, further_tests: Sequence[str] = ()) -> RuleCode:
        language = self._language
        tests = [self.condition(condition) for condition in self._ordered[rule.id]]
        if rule.expires:
            tests.append(language.time_before(to_ms(rule.expires)))
        tests += further_tests
        points = rule.points if isinstance(rule, ScoredRule) else 0
        return RuleCode(
            language.all_of(tests), language.quote(rule.id), comment_text(rule.id), points
        )

    def condition(self, condition: Condition) -> str:
        language, syntax, operator = self._language, self._language.syntax, condition.operator
        access = _field_access(condition)
        variable = self.variables.get(access)
        x = language.reference(variable) if variable else language.read(access)
        if operator in COMPARISONS:
            limit = float(condition.value)
            return language.compare(x, operator, limit, or_missing=condition.or_missing)
        if operator in PRESENCES:
            return syntax[operator].format(x=x)
        if condition.ignore_case:
            x = self._lowered(access) or language.lower(x)
        texts = [*dict.fromkeys(condition.compared_texts)]
        if not condition.or_missing:
            return self._text_test(x, operator, texts, access)
        if operator.startswith("not ") and access.kind != "punctuation":
            inside = self._text_test(x, operator.removeprefix("not "), texts, access)
            return syntax["not"].format(inside)
        return self._or_unreadable(x, self._text_test(x, operator, texts, access))

    def _text_test(self, x: str, operator: str, texts: list[str], access: FieldAccess) -> str:
        """False for a value that cannot be read."""
        language, syntax, field = self._language, self._language.syntax, access.field
        if access.kind == "punctuation":
            return language.marks_test(x, operator, texts, field)
        if operator in NETWORKS:
            inside = language.network_test(x, address_ranges(texts), field)
            outside = syntax["not"].format(self._or_unreadable(x, inside))
            return inside if operator == "in network" else outside
        if operator not in MEMBERSHIPS:
            return language.text_test(x, operator, texts)
        if access.kind != "route" or not any(text.endswith(WILDCARD) for text in texts):
            return language.list_test(x, operator, texts, field)
        whole = [text for text in texts if not text.endswith(WILDCARD)]
        prefixes = [text[:-1] for text in texts if text.endswith(WILDCARD)]
        listed = language.list_test(x, operator, whole, field)
        under = language.prefix_test(x, prefixes, field)
        if operator == "not in":
            return language.all_of([listed, syntax["not"].format(under)])
        return language.either(listed, under) if whole else under

    def _or_unreadable(self, x: str, test: str) -> str:
        return self._language.either(self._language.syntax["no text"].format(x=x), test)

    def _lowered(self, access: FieldAccess) -> str | None:
        language, variable = self._language, self.variables.get(access)
        if variable is None or not language.has_lowered_variables:
            return None
        if variable not in self.lowered:
            self.lowered[variable] = language.unique_name("lowered", variable)
        return language.reference(self.lowered[variable])
