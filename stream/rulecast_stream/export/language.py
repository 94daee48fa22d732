"""What the targets of an export share: the syntax of a condition, names, comments and templates."""

import re
from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template
from typing import ClassVar, Literal, NamedTuple

from rulecast_stream.export.helpers import SourceSyntax, with_helpers
from rulecast_stream.rules.document import (
    Document,
)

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


class _Either(str):
    """Two tests with "or" between them, and with no brackets, which gofmt would often remove."""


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
        "or": "{} || {}",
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

    def either(self, first: str, second: str) -> str:
        return _Either(self.syntax["or"].format(first, second))

    def all_of(self, tests: Sequence[str]) -> str:
        if len(tests) > 1:
            tests = [f"({test})" if isinstance(test, _Either) else test for test in tests]
        return self.syntax["and"].join(tests)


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
