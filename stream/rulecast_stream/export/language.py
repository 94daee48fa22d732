"""The one walk over a document. A `Language` says how each step is spelt."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from operator import attrgetter, itemgetter
from string import Template
from typing import ClassVar, Literal, NamedTuple

from rulecast_stream.core.time import to_ms
from rulecast_stream.export.selectivity import Selectivity
from rulecast_stream.rules.document import (
    COMPARISONS,
    MEMBERSHIPS,
    PRESENCES,
    Condition,
    Document,
    Rule,
    ScoredRule,
)

Way = Literal["number", "length", "text", "present"]

_FLAGGED_SHARE = 0.01
_NAME_WORDS, _WORD_CHARS = 6, 12
_WORD = re.compile(r"[A-Z]+[a-z0-9]*|[a-z0-9]+")
_UNFIT_FOR_COMMENTS = re.compile(r"[^A-Za-z0-9 ._-]")
_OPPOSITES = {"<=": ">", ">": "<=", "<": ">=", ">=": "<"}


class Reading(NamedTuple):
    """A field, read one way. Every condition tests one reading."""

    way: Way
    field: str


class Clause(NamedTuple):
    """A rule, as source code."""

    test: str
    id: str  # As a string literal.
    label: str  # The id, fit for a comment.
    points: int


@dataclass(frozen=True)
class Outline:
    """A document in pieces of source code, for a language to lay out."""

    variables: dict[str, Reading]  # Readings to make once, before the rules.
    lists: dict[str, list[str]]  # Lists that are too long to stand in their condition.
    where: str  # Empty if every event is in scope.
    any_of: list[Clause]
    scored: list[Clause]
    unless: list[Clause]
    threshold: int


class Language:
    """How one target spells readings and tests, for one document.

    The defaults suit the C family.

    `forms` has a test for each text operator, which fails where `{x}` is no text, and for "no
    text", "present", "missing", "and", "or" and "not". "in list" and "not in list" take the name
    of a long list. A number that cannot be read is NaN, and so fails every comparison.
    """

    forms: ClassVar[dict[str, str]] = {
        "present": "{x}",
        "missing": "!{x}",
        "and": " && ",
        "or": "({} || {})",
        "not": "!({})",
        "before": "timeMs < {}",
    }
    max_inline_items: float = 8
    # More would make Java's constructor too large for its JIT compiler.
    max_variables = 400

    def __init__(self) -> None:
        self.taken_names: set[str] = set()  # In lower case, which SQL and some disks ignore.

    def new_name(self, suffix: str, field: str) -> str:
        """The suffix keeps it from being a keyword or a helper's name in any language."""
        words = [word[:_WORD_CHARS].lower() for word in _WORD.findall(field)[-_NAME_WORDS:]]
        if not words or words[0][0].isdigit():
            words.insert(0, "field")
        name = self.name([*words, suffix])
        while name.lower() in self.taken_names:
            name += str(len(self.taken_names))
        self.taken_names.add(name.lower())
        return name

    def quote(self, text: str) -> str:
        raise NotImplementedError

    def read(self, reading: Reading) -> str:
        field = self.quote(reading.field)
        if reading.way == "present":
            return f"present(event, {field})"
        # What a JavaScript object inherits, such as "constructor", is no number, length or text.
        value = f"find(event, {field})" if "." in reading.field else f"event[{field}]"
        return f"{reading.way}({value})"

    def name(self, words: Sequence[str]) -> str:
        return words[0] + "".join(word.capitalize() for word in words[1:])

    def is_worth_naming(self, reading: Reading, expected_uses: float) -> bool:
        """A reading with no variable is made wherever an event gets to need it."""
        return expected_uses >= 1

    def refer(self, variable: str) -> str:
        return variable

    def compare(self, x: str, operator: str, limit: float, *, or_missing: bool) -> str:
        if or_missing:
            return self.forms["not"].format(f"{x} {_OPPOSITES[operator]} {limit!r}")
        return f"{x} {operator} {limit!r}"

    def test_text(self, x: str, operator: str, texts: Sequence[str]) -> str:
        return self.forms[operator].format(x=x, value=", ".join(map(self.quote, texts)))

    def before(self, time_ms: int) -> str:
        return self.forms["before"].format(time_ms)

    def all_of(self, tests: Sequence[str]) -> str:
        return self.forms["and"].join(tests)


def outline(document: Document, language: Language) -> Outline:
    walk = _Translator(document, language)
    where = [walk.condition(condition) for condition in document.where]
    return Outline(
        variables={name: reading for reading, name in walk.variables.items()},
        where=language.all_of(where) if where else "",
        any_of=[walk.rule(rule) for rule in document.any_of],
        scored=[walk.rule(rule) for rule in document.scored],
        unless=[walk.rule(rule) for rule in document.unless],
        threshold=document.scorecard.threshold if document.scorecard else 1,
        lists={name: list(texts) for texts, name in walk.lists.items()},
    )


def reading_of(condition: Condition) -> Reading:
    return _reading(condition.operator, condition.of, condition.field)


@lru_cache(maxsize=4096)
def _reading(operator: str, of: Way | None, field: str) -> Reading:
    if operator in COMPARISONS:
        return Reading(of or "number", field)
    return Reading("present" if operator in PRESENCES else "text", field)


def heading(document: Document) -> str:
    return f"Rulecast rules: model {remark(document.model)}, version {remark(document.version)}."


def remark(text: str) -> str:
    """Text for a comment. Much can act there: `*/`, Java's `\\u`, Python's `coding:`."""
    return _UNFIT_FOR_COMMENTS.sub("_", text)


def fill(template: str, document: Document, language: Language, **parts: str) -> str:
    """One pass, so a `$` in a user's text is never taken for a placeholder."""
    text = (files(__package__) / "templates" / template).read_text(encoding="utf-8")
    model, version = language.quote(document.model), language.quote(document.version)
    return Template(text).substitute(parts, heading=heading(document), model=model, version=version)


def block(lines: Iterable[str], indent: str = "") -> str:
    return "\n".join(indent + line if line else "" for line in lines)


def paragraph(lines: list[str]) -> list[str]:
    return [*lines, ""] if lines else []


class _Translator:
    def __init__(self, document: Document, language: Language) -> None:
        self._language = language
        self.lists: dict[tuple[str, ...], str] = {}
        odds = Selectivity(document)
        needs = {reading_of(condition): 1.0 for condition in document.where}
        self._ordered: dict[str, list[Condition]] = {}
        first_unless = len(document.any_of) + len(document.scored)
        for place, rule in enumerate(document.rules):
            reached = 1.0 if place < first_unless else _FLAGGED_SHARE
            # With the rarest condition first, most events leave a rule after one test.
            ranked = [(1.0, rule.conditions[0])]
            if len(rule.conditions) > 1:
                ranked = [(odds.of(each), each) for each in rule.conditions]
                ranked.sort(key=itemgetter(0))
            self._ordered[rule.id] = [condition for _, condition in ranked]
            for chance, condition in ranked:
                reading = reading_of(condition)
                needs[reading] = needs.get(reading, 0) + reached
                reached *= chance
        most_needed = sorted(needs, key=needs.__getitem__, reverse=True)[: language.max_variables]
        self.variables = {
            reading: language.new_name(*reading)
            for reading in sorted(most_needed, key=attrgetter("field"))
            if language.is_worth_naming(reading, needs[reading])
        }

    def rule(self, rule: Rule) -> Clause:
        language = self._language
        tests = [self.condition(condition) for condition in self._ordered[rule.id]]
        if rule.expires:
            tests.append(language.before(to_ms(rule.expires)))
        points = rule.points if isinstance(rule, ScoredRule) else 0
        return Clause(language.all_of(tests), language.quote(rule.id), remark(rule.id), points)

    def condition(self, condition: Condition) -> str:
        language, forms, operator = self._language, self._language.forms, condition.operator
        reading = reading_of(condition)
        variable = self.variables.get(reading)
        x = language.refer(variable) if variable else language.read(reading)
        if operator in COMPARISONS:
            limit = float(condition.value)
            return language.compare(x, operator, limit, or_missing=condition.or_missing)
        if operator in PRESENCES:
            return forms[operator].format(x=x)
        if not condition.or_missing:
            return self._text_test(x, operator, condition)
        if operator == "not in":
            return forms["not"].format(self._text_test(x, "in", condition))
        test = self._text_test(x, operator, condition)
        return forms["or"].format(forms["no text"].format(x=x), test)

    def _text_test(self, x: str, operator: str, condition: Condition) -> str:
        texts = tuple(dict.fromkeys(condition.texts))
        if operator not in MEMBERSHIPS or len(texts) <= self._language.max_inline_items:
            return self._language.test_text(x, operator, texts)
        if texts not in self.lists:
            self.lists[texts] = self._language.new_name("list", condition.field)
        return self._language.forms[f"{operator} list"].format(x=x, value=self.lists[texts])
