"""Translating a document into fragments of source code, in the syntax that a `Language` gives."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import chain, repeat
from operator import attrgetter, itemgetter
from string import Template
from typing import ClassVar, Literal, NamedTuple

from rulecast_stream.columns.addresses import address_ranges
from rulecast_stream.columns.request_parts import WILDCARD
from rulecast_stream.core.time import to_ms
from rulecast_stream.export.helpers import SourceSyntax, with_helpers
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
_MAX_NAME_WORDS, _MAX_WORD_CHARS = 6, 12
_WORD = re.compile(r"[A-Z]+[a-z0-9]*|[a-z0-9]+")
_UNSAFE_IN_COMMENTS = re.compile(r"[^A-Za-z0-9 ._-]")
_OPPOSITES = {"<=": ">", ">": "<=", "<": ">=", ">=": "<"}


class FieldAccess(NamedTuple):
    """A field and the kind of value that it is read as. Each condition tests one of these."""

    kind: str  # A `Condition.reading`.
    field: str


class NamedList(NamedTuple):
    """Texts that are built into a collection once, and not for each event."""

    kind: Literal["set", "sequence"]
    texts: tuple[str, ...]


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


class Language:
    """The syntax of one target; the defaults suit the C family. Use one instance per document.

    `syntax` has a format string for each text operator, which is false if `{x}` is not text, and
    for "no text", "present", "missing", "and", "or" and "not". "in list" and "not in list" take
    the name of a long list, as do the tests of marks, prefixes and networks. A number that cannot
    be read is NaN, and so fails every comparison.
    """

    syntax: ClassVar[dict[str, str]] = {
        "present": "{x}",
        "missing": "!{x}",
        "and": " && ",
        "or": "({} || {})",
        "not": "!({})",
        "before": "timeMs < {}",
        "in marks": "hasListedMark({x}, {value})",
        "not in marks": "hasOtherMark({x}, {value})",
        "under": "isUnder({x}, {value}, {longest})",
        "in network": "inNetwork({x}, {value})",
    }
    source_syntax = SourceSyntax()
    max_inline_items: float = 8
    has_lowered_variables = True
    # More would make Java's constructor too large for its JIT compiler.
    max_variables = 400

    def __init__(self) -> None:
        self.taken_names: set[str] = set()  # Lower-cased: SQL and some file systems ignore case.
        self.lists: dict[NamedList, str] = {}

    def unique_name(self, suffix: str, field: str) -> str:
        """A new identifier. The suffix keeps it from being a keyword or a helper's name."""
        words = [word[:_MAX_WORD_CHARS].lower() for word in _WORD.findall(field)[-_MAX_NAME_WORDS:]]
        if not words or words[0][0].isdigit():
            words.insert(0, "field")
        name = self.join_name([*words, suffix])
        while name.lower() in self.taken_names:
            name += str(len(self.taken_names))
        self.taken_names.add(name.lower())
        return name

    def quote(self, text: str) -> str:
        raise NotImplementedError

    def read(self, access: FieldAccess) -> str:
        field = self.quote(access.field)
        if access.kind == "presence":
            return f"present(event, {field})"
        # What a JavaScript object inherits, such as "constructor", reads as missing.
        value = f"find(event, {field})" if "." in access.field else f"event[{field}]"
        return f"{access.kind}({value})"

    def join_name(self, words: Sequence[str]) -> str:
        return words[0] + "".join(word.capitalize() for word in words[1:])

    def gets_variable(self, access: FieldAccess, expected_uses: float) -> bool:
        """Whether to read a field once, up front, and not in each condition that tests it."""
        return expected_uses >= 1

    def lower(self, x: str) -> str:
        return f"lower({x})"

    def reference(self, variable: str) -> str:
        return variable

    def excused_reference(self, variable: str) -> str:
        return self.reference(variable)

    def compare(self, x: str, operator: str, limit: float, *, or_missing: bool) -> str:
        if or_missing:
            return self.syntax["not"].format(f"{x} {_OPPOSITES[operator]} {limit!r}")
        return f"{x} {operator} {limit!r}"

    def text_test(self, x: str, operator: str, texts: Sequence[str]) -> str:
        return self.syntax[operator].format(x=x, value=", ".join(map(self.quote, texts)))

    def list_test(self, x: str, operator: str, texts: Sequence[str], field: str) -> str:
        if len(texts) <= self.max_inline_items:
            return self.text_test(x, operator, texts)
        name = self.list_name(NamedList("set", tuple(texts)), field)
        return self.syntax[f"{operator} list"].format(x=x, value=name)

    def marks_test(self, x: str, operator: str, marks: Sequence[str], field: str) -> str:
        name = self.list_name(NamedList("set", tuple(marks)), field)
        return self.syntax[f"{operator} marks"].format(x=x, value=name)

    def prefix_test(self, x: str, prefixes: Sequence[str], field: str) -> str:
        """Whether a route starts with one of the prefixes, each of which ends in a slash."""
        name = self.list_name(NamedList("set", tuple(prefixes)), field)
        # No encoding takes more units than UTF-8. The limit keeps a route of many slashes cheap.
        longest = max(len(prefix.encode()) for prefix in prefixes)
        return self.syntax["under"].format(x=x, value=name, longest=longest)

    def network_test(self, x: str, ranges: Sequence[tuple[int, int]], field: str) -> str:
        """An address is in a range if an odd number of the bounds are at or before it."""
        bounds = (bound for first, last in ranges for bound in (first, last + 1) if bound < 2**128)
        name = self.list_name(NamedList("sequence", tuple(map(address_text, bounds))), field)
        return self.syntax["in network"].format(x=x, value=name)

    def list_name(self, items: NamedList, field: str) -> str:
        if items not in self.lists:
            self.lists[items] = self.unique_name("list", field)
        return self.lists[items]

    def time_before(self, time_ms: int) -> str:
        return self.syntax["before"].format(time_ms)

    def all_of(self, tests: Sequence[str]) -> str:
        return self.syntax["and"].join(tests)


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


def field_access(condition: Condition) -> FieldAccess:
    return FieldAccess(condition.reading, condition.field)


def address_text(address: int) -> str:
    """An address as it is read in every target, since few of them have numbers of 128 bits."""
    return f"{address:032x}"


def heading(document: Document) -> str:
    model, version = comment_text(document.model), comment_text(document.version)
    return f"Rulecast rules: model {model}, version {version}."


def comment_text(text: str) -> str:
    """Make text safe in a comment, where `*/`, Java's `\\u` and Python's `coding:` take effect."""
    return _UNSAFE_IN_COMMENTS.sub("_", text)


def read_template(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def render_program(
    template: str, helpers: str, document: Document, language: Language, **parts: str
) -> str:
    """Substitutes in one pass, so a `$` in a user's text is never taken for a placeholder."""
    model, version = language.quote(document.model), language.quote(document.version)
    parts |= {"heading": heading(document), "model": model, "version": version}
    program = Template(read_template(template)).substitute(parts)
    return with_helpers(program + "\n", helpers, language.source_syntax)


def join_lines(lines: Iterable[str], indent: str = "") -> str:
    return "\n".join(indent + line if line else "" for line in lines)


def paragraph(lines: list[str]) -> list[str]:
    """The lines, followed by a blank one if there are any."""
    return [*lines, ""] if lines else []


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
        uses = {field_access(condition): 1.0 for condition in document.where}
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
                access = field_access(condition)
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
        access = field_access(condition)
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
        if operator == "in network":
            return language.network_test(x, address_ranges(texts), field)
        if operator not in MEMBERSHIPS + NETWORKS:
            return language.text_test(x, operator, texts)
        has_wildcard = access.kind == "route" and any(text.endswith(WILDCARD) for text in texts)
        if operator in MEMBERSHIPS and not has_wildcard:
            return language.list_test(x, operator, texts, field)
        if operator != "in":
            inside = self._text_test(x, operator.removeprefix("not "), texts, access)
            return syntax["not"].format(self._or_unreadable(x, inside))
        prefixes = [text[:-1] for text in texts if text.endswith(WILDCARD)]
        test = language.prefix_test(x, prefixes, field)
        if whole := [text for text in texts if not text.endswith(WILDCARD)]:
            return syntax["or"].format(language.list_test(x, "in", whole, field), test)
        return test

    def _or_unreadable(self, x: str, test: str) -> str:
        syntax = self._language.syntax
        return syntax["or"].format(syntax["no text"].format(x=x), test)

    def _lowered(self, access: FieldAccess) -> str | None:
        language, variable = self._language, self.variables.get(access)
        if variable is None or not language.has_lowered_variables:
            return None
        if variable not in self.lowered:
            self.lowered[variable] = language.unique_name("lowered", variable)
        return language.reference(self.lowered[variable])
