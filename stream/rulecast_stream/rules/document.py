"""The rule document: its shape, its validation, and the ids that come from its content."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import (
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictStr,
    ValidationError,
    model_validator,
)

from rulecast_stream.columns.addresses import block_of
from rulecast_stream.columns.request_parts import MARKS, lower_ascii
from rulecast_stream.columns.values import MAX_FIELD_CHARS, as_number, as_text
from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.core.text import shorten
from rulecast_stream.core.validation import describe_error

FORMATS = (1, 2)
DEFAULT_MODEL = "default"
GUARD_PREFIX = "guard-"  # Of the ids of guard rules.
MAX_POINTS = 10**9
MAX_BYTES = 8 * 2**20
MAX_RULES = 10_000
MAX_CONDITIONS = 20_000
MAX_RULE_CONDITIONS = 500  # In one rule, or in `where`.
MAX_LIST_ITEMS = 100_000  # In all lists together.
MAX_TOPICS = 1_000
MAX_EXCEPTION_NAMES = 1_000  # In the `rules` and `fields` of all exceptions together.
MAX_NAME_CHARS = 200

COMPARISONS = ("<=", ">", "<", ">=")
MEMBERSHIPS = ("in", "not in")
NETWORKS = ("in network", "not in network")
SEARCHES = ("starts with", "ends with", "contains")
PRESENCES = ("missing", "present")
Operator = Literal[
    "<=", ">", "<", ">=", "in", "not in", "in network", "not in network",
    "starts with", "ends with", "contains", "missing", "present",
]  # fmt: skip
Reading = Literal["length", "route", "punctuation", "family"]

_OPERATORS_OF: dict[Reading, tuple[str, ...]] = {
    "length": COMPARISONS,
    "route": MEMBERSHIPS + SEARCHES,
    "family": MEMBERSHIPS + SEARCHES,
    "punctuation": MEMBERSHIPS,
}

# By a document's attribute, the keys that format 2 added to its rules.
_FORMAT_2_KEYS = {"any_of": {"own"}, "unless": {"rules", "fields", "include_own"}}
_FORMAT_2_CONDITION_KEYS = {"ignore_case", "name"}
_FORMAT_2_WORDS = {*NETWORKS, "ends with", "route", "punctuation", "family"}  # Operators and `of`.
_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d(:\d\d(\.\d+)?)?([Zz]|[+-]\d\d:?\d\d)", re.ASCII)


def _int_if_whole(value: object) -> object:
    """JSON has one kind of number, so 35.0 is 35."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _checked_time(value: object) -> object:
    if isinstance(value, datetime) or (isinstance(value, str) and _TIME.fullmatch(value)):
        return value
    raise ValueError(f"needs a time and zone such as '2027-01-31T12:00:00Z', got {shorten(value)}")


Name = Annotated[
    str,
    Field(strict=True, min_length=1, max_length=MAX_NAME_CHARS, pattern=r"^[^\x00-\x1f\x7f]*$"),
]
FieldName = Annotated[str, Field(strict=True, min_length=1, max_length=MAX_FIELD_CHARS)]
Points = Annotated[
    int, Field(strict=True, ge=-MAX_POINTS, le=MAX_POINTS), BeforeValidator(_int_if_whole)
]
# Keeps a key of format 2 out of the stored digests of format 1, which cover every default.
_NEW_KEY = Field(exclude_if=lambda value: not value)


class _DocumentPart(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Condition(_DocumentPart):
    """One test of one field."""

    field: FieldName
    of: Reading | None = None
    operator: Operator
    value: Any = None
    or_missing: StrictBool = False
    ignore_case: Annotated[StrictBool, _NEW_KEY] = False
    name: Annotated[Name | None, _NEW_KEY] = None  # Of a list, which is then shown by it.

    @model_validator(mode="after")
    def _value_suits_operator(self) -> Self:
        operator, value = self.operator, self.value
        if self.of is not None and operator not in _OPERATORS_OF[self.of]:
            if self.of == "length":
                raise ValueError(f"a length is a number, which '{operator}' does not read")
            choices = ", ".join(map(repr, _OPERATORS_OF[self.of]))
            raise ValueError(f"'{operator}' does not read a field's {self.of}; use {choices}")
        if operator in COMPARISONS:
            if isinstance(value, str) or as_number(value) is None:
                raise ValueError(f"'{operator}' needs a number, got {shorten(value)}")
        elif operator in PRESENCES:
            if "value" in self.model_fields_set or self.or_missing:
                raise ValueError(f"'{operator}' takes neither 'value' nor 'or_missing'")
        elif self.has_list and not isinstance(value, list):
            raise ValueError(f"'{operator}' needs a list, got {shorten(value)}")
        elif isinstance(value, list) and not self.has_list:
            raise ValueError(f"'{operator}' takes one text, not a list; give each its own rule")
        else:
            for item in value if self.has_list else [value]:
                self._check_item(item)
        return self

    def _check_item(self, item: object) -> None:
        if (text := as_text(item)) is None:
            raise ValueError(
                f"'{self.operator}' needs strings, whole numbers or booleans, got {shorten(item)}"
            )
        if self.operator in NETWORKS:
            block_of(text)
        elif self.of == "punctuation" and text not in MARKS:
            raise ValueError(
                f"{shorten(item)} is not a mark; a mark is one ASCII punctuation character "
                "other than + and %, the same one twice, or 'control'"
            )

    @model_validator(mode="after")
    def _options_suit_operator(self) -> Self:
        if self.ignore_case and self.of == "punctuation":
            raise ValueError("punctuation has no case, so it takes no 'ignore_case'")
        if self.ignore_case and self.operator not in MEMBERSHIPS + SEARCHES:
            raise ValueError(f"'{self.operator}' compares no text, so it takes no 'ignore_case'")
        if self.name is not None and not self.has_list:
            raise ValueError(f"'name' names a list, and '{self.operator}' takes none")
        return self

    @property
    def has_list(self) -> bool:
        return self.operator in MEMBERSHIPS + NETWORKS

    @property
    def reading(self) -> str:
        """How the field is read: its `of`, or as a "number", an "address", "text" or "presence"."""
        if self.of is not None:
            return self.of
        if self.operator in COMPARISONS:
            return "number"
        if self.operator in NETWORKS:
            return "address"
        return "presence" if self.operator in PRESENCES else "text"

    @property
    def needs_format_2(self) -> bool:
        return bool(_FORMAT_2_WORDS & {self.operator, self.of} or self.ignore_case or self.name)

    @property
    def texts(self) -> list[str]:
        """The list items, or the one search text, as text in the case that they were written in."""
        items = self.value if self.has_list else [self.value]
        return [text for item in items if (text := as_text(item)) is not None]

    @property
    def compared_texts(self) -> list[str]:
        """`texts`, lowered if case is ignored."""
        return list(map(lower_ascii, self.texts)) if self.ignore_case else self.texts

    def identity(self) -> bytes:
        """Bytes that are equal for conditions that differ only in how they were written."""
        value = (
            float(self.value) if self.operator in COMPARISONS else sorted(set(self.compared_texts))
        )
        parts = [self.field, self.of, self.operator, value, self.or_missing]
        return orjson.dumps(parts + ["ignore_case"] * self.ignore_case)


class Rule(_DocumentPart):
    """Matches when all of its conditions hold, until it expires."""

    id: Name = ""
    conditions: tuple[Condition, ...] = Field(alias="and", min_length=1)
    expires: Annotated[AwareDatetime, BeforeValidator(_checked_time)] | None = None


class OrRule(Rule):
    own: Annotated[StrictBool, _NEW_KEY] = False  # Whether it is one of the operator's own rules.


class ScoredRule(Rule):
    points: Points


class ExceptionRule(Rule):
    """Excuses the events that it matches from the rules that it covers; see `coverage.py`."""

    rules: Annotated[tuple[Name, ...], Field(min_length=1), _NEW_KEY] = ()
    fields: Annotated[tuple[FieldName, ...], Field(min_length=1), _NEW_KEY] = ()
    include_own: Annotated[StrictBool, _NEW_KEY] = False

    @property
    def is_limited(self) -> bool:
        return bool(self.rules or self.fields)


class Scorecard(_DocumentPart):
    threshold: Annotated[Points, Field(ge=1)]
    rules: tuple[ScoredRule, ...]


class Document(_DocumentPart):
    """One model's rules. Build it with `parse_document`, which fills in what was left out."""

    format: Annotated[int, Field(strict=True), BeforeValidator(_int_if_whole)] = 1
    model: Name = DEFAULT_MODEL
    version: Name = ""
    topics: Annotated[tuple[StrictStr, ...], Field(min_length=1)] | None = None
    where: tuple[Condition, ...] = ()
    any_of: tuple[OrRule, ...] = Field((), alias="or")
    scorecard: Scorecard | None = None
    unless: tuple[ExceptionRule, ...] = ()
    about: dict[str, Any] = Field(default_factory=dict)

    @property
    def scorecard_rules(self) -> tuple[ScoredRule, ...]:
        return self.scorecard.rules if self.scorecard else ()

    @property
    def rules(self) -> tuple[Rule, ...]:
        """Every rule, in the order that evaluators number them: or, scorecard, unless."""
        return self.any_of + self.scorecard_rules + self.unless

    @property
    def conditions(self) -> Iterator[Condition]:
        yield from self.where
        for rule in self.rules:
            yield from rule.conditions

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields that a verdict depends on."""
        return tuple(dict.fromkeys(condition.field for condition in self.conditions))

    @property
    def readings(self) -> tuple[tuple[str, str], ...]:
        """Each field with each way that it is read: its `Condition.reading`, but for presence."""
        pairs = ((each.field, each.reading) for each in self.conditions)
        return tuple(dict.fromkeys(pair for pair in pairs if pair[1] != "presence"))

    @property
    def has_format_2_condition(self) -> bool:
        return any(each.needs_format_2 for each in self.conditions)

    @property
    def needs_a_field(self) -> bool:
        """False if every condition is 'missing', so data with none of the fields is no mistake."""
        return any(each.operator != "missing" for each in self.conditions)

    @property
    def has_expiry(self) -> bool:
        return any(rule.expires for rule in self.rules)

    def applies_to(self, topic: str) -> bool:
        return self.topics is None or topic in self.topics

    def to_dict(self) -> dict[str, Any]:
        written = self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        head = {"format": self.format, "model": self.model}
        return head | written | ({} if self.scorecard or self.any_of else {"or": []})

    def to_json(self) -> bytes:
        return orjson.dumps(self.to_dict())


def parse_document(source: bytes | str | Mapping[str, Any], model: str | None = None) -> Document:
    """Validate a document, or raise `InvalidDocument`. `model` replaces the one that it names."""
    written = _decode(source)
    if model is not None:
        written = written | {"model": model}
    if written.get("format") in [str(each) for each in FORMATS]:
        raise InvalidDocument("'format' is a number; write it with no quotes")
    if written.get("format", 1) not in FORMATS:
        raise InvalidDocument(
            f"unknown format {shorten(written['format'])}; this release reads formats 1 and 2"
        )
    if "format" not in written and "unless" not in written:
        written = written | {"format": 2}  # Only exceptions mean something else in format 1.
    _check_limits(written)
    try:
        document = Document.model_validate(written)
    except ValidationError as error:
        raise InvalidDocument(describe_error(error, Document, written)) from None
    if "or" not in written and "unless" not in written and document.scorecard is None:
        raise InvalidDocument("a rule document needs 'or', 'scorecard' or 'unless'")
    document = _with_ids(_with_checked_format(document))
    if not document.version:
        document = document.model_copy(update={"version": content_digest(document)[:12]})
    return document


def content_digest(document: Document) -> str:
    """A digest of everything that decides a verdict."""
    deciding = document.model_dump(
        mode="json", exclude={"model", "version", "about"}, exclude_defaults=document.format > 1
    )
    return hashlib.sha256(orjson.dumps(deciding)).hexdigest()


def _decode(source: bytes | str | Mapping[str, Any]) -> dict[str, Any]:
    try:
        # A mapping goes through JSON too, so that it can hold only what a file could.
        text = source.encode() if isinstance(source, str) else source
        raw = text if isinstance(text, bytes) else orjson.dumps(text)
        if len(raw) > MAX_BYTES:
            raise InvalidDocument(f"a rule document may take at most {MAX_BYTES >> 20} MiB")
        written = orjson.loads(raw)
        again = orjson.dumps(written)  # orjson reads deeper nesting than it can write.
    except orjson.JSONDecodeError as error:
        # Quote only one token: a file of events that was given by mistake may hold secrets.
        there = "".join(re.findall(r"^(?:\w+|\S)", error.doc[error.pos : error.pos + 20]))
        raise InvalidDocument(f"not valid JSON: {error}{there and f', at {there!r}'}") from None
    except (orjson.JSONEncodeError, UnicodeEncodeError) as error:
        cause = str(error).replace("Recursion limit reached", "nested over 254 levels deep")
        raise InvalidDocument(f"not valid JSON: {cause}") from None
    if not isinstance(written, dict):
        raise InvalidDocument(f"a rule document is a JSON object, got {shorten(written)}")
    if raw.count(b":") != again.count(b":"):  # orjson drops duplicate keys, which loses a colon.
        json.loads(raw, object_pairs_hook=_refuse_repeated_keys)
    return written


def _refuse_repeated_keys(members: list[tuple[str, Any]]) -> None:
    seen = set()
    for key, _ in members:
        if key in seen:
            raise InvalidDocument(f"the key {shorten(key)} is written twice in one object")
        seen.add(key)


def _check_limits(written: dict[str, Any]) -> None:
    """Counts the raw parts, so that a huge document is refused before its slow validation."""

    def listed(part: Any, key: str) -> list[Any]:
        items = part.get(key) if isinstance(part, dict) else None
        return items if isinstance(items, list) else []

    def at_most(limit: int, count: int, what: str) -> None:
        if count > limit:
            raise InvalidDocument(f"{count:,} {what}, where the limit is {limit:,}")

    at_most(MAX_TOPICS, len(listed(written, "topics")), "topics")
    rules = listed(written, "or") + listed(written.get("scorecard"), "rules")
    rules += listed(written, "unless")
    at_most(MAX_RULES, len(rules), "rules")
    groups = [listed(written, "where"), *(listed(rule, "and") for rule in rules)]
    at_most(MAX_RULE_CONDITIONS, max(map(len, groups)), "conditions in one rule or in 'where'")
    at_most(MAX_CONDITIONS, sum(map(len, groups)), "conditions")
    items = sum(len(listed(condition, "value")) for group in groups for condition in group)
    at_most(MAX_LIST_ITEMS, items, "list items")
    names = (listed(rule, key) for rule in listed(written, "unless") for key in ("rules", "fields"))
    at_most(MAX_EXCEPTION_NAMES, sum(map(len, names)), "rules and fields named by exceptions")


def _with_checked_format(document: Document) -> Document:
    """Refuses format 2's keys in format 1, and lowers a format 2 that nothing depends on."""
    if document.format == 1 and (use := next(_uses_of_format_2(document), None)):
        raise InvalidDocument(f'{use} of format 2; write "format": 2 at the top of the document')
    # Every exception depends on the format, which decides whether it covers the operator's rules.
    has_own = any(rule.own for rule in document.any_of)
    if document.unless or has_own or document.has_format_2_condition:
        return document
    return document.model_copy(update={"format": 1})


def _uses_of_format_2(document: Document) -> Iterator[str]:
    """The start of a message for each, such as "or[0]: 'own' is a key"."""
    groups = {"where": document.where}
    for part, rules, new_keys in (
        ("or", document.any_of, _FORMAT_2_KEYS["any_of"]),
        ("scorecard.rules", document.scorecard_rules, set()),
        ("unless", document.unless, _FORMAT_2_KEYS["unless"]),
    ):
        for index, rule in enumerate(rules):
            groups[f"{part}[{index}].and"] = rule.conditions
            for key in sorted(new_keys & rule.model_fields_set):
                yield f"{part}[{index}]: {key!r} is a key"
    for place, conditions in groups.items():
        for index, each in enumerate(conditions):
            for key in sorted(_FORMAT_2_CONDITION_KEYS & each.model_fields_set):
                yield f"{place}[{index}]: {key!r} is a key"
            for word in sorted(_FORMAT_2_WORDS & {each.operator, each.of}):
                yield f"{place}[{index}]: {word!r} is part"


def _with_ids(document: Document) -> Document:
    taken: set[str] = set()
    for rule in document.rules:
        if rule.id in taken:
            raise InvalidDocument(f"two rules have the id {rule.id!r}")
        if rule.id:
            taken.add(rule.id)
    if len(taken) == len(document.rules):
        return document
    repeats: dict[str, int] = {}

    def named(rules: Sequence[Rule]) -> tuple[Rule, ...]:
        return tuple(
            rule if rule.id else rule.model_copy(update={"id": unused_id(rule)}) for rule in rules
        )

    def unused_id(rule: Rule) -> str:
        content = b"".join(sorted(condition.identity() for condition in rule.conditions))
        rule_id = stem = hashlib.sha256(content).hexdigest()[:6]
        while rule_id in taken:
            repeats[stem] = repeats.get(stem, 1) + 1
            rule_id = f"{stem}-{repeats[stem]}"
        taken.add(rule_id)
        return rule_id

    changes: dict[str, Any] = {"any_of": named(document.any_of)}
    if document.scorecard:
        changes["scorecard"] = document.scorecard.model_copy(
            update={"rules": named(document.scorecard_rules)}
        )
    return document.model_copy(update=changes | {"unless": named(document.unless)})
