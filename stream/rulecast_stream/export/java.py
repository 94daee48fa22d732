"""The Java export: the class `Rules`.

A method holds at most 64 kB of code, and the JIT compiler skips one of more than 8 kB. A class
holds at most 65,535 constants. So the rules are spread over small nested classes.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import count

from rulecast_stream.export.helpers import SourceSyntax
from rulecast_stream.export.language import (
    FieldAccess,
    Language,
    NamedList,
    join_lines,
    read_template,
    render_program,
)
from rulecast_stream.export.translation import DocumentCode, RuleCode, translate
from rulecast_stream.rules.document import Document

_MAX_METHOD_CHARS = 6_000  # A character of source compiles to at most about one byte.
_MAX_STRING_CHARS = 10_000  # A constant holds 65,535 bytes, and a character takes up to six.
_MAX_LITERAL_ITEMS = 1_000
_MAX_CHAINED_TESTS = 100  # javac compiles a chain recursively, and overflows its stack near 1,000.
_TYPES = {
    "number": "double",
    "length": "double",
    "presence": "boolean",
    "punctuation": "List<String>",
}
_LISTS = {"set": "Set<String> ITEMS = new HashSet<>({})", "sequence": "List<String> ITEMS = {}"}


class Java(Language):
    syntax = Language.syntax | {
        "in list": "{value}.contains({x})",
        "not in list": "{x} != null && !{value}.contains({x})",
        "in": "in({x}{value})",
        "not in": "notIn({x}{value})",
        "starts with": "startsWith({x}{value})",
        "ends with": "endsWith({x}{value})",
        "contains": "contains({x}{value})",
        "no text": "{x} == null",
        "before": "e.timeMs < {}L",
    }
    source_syntax = SourceSyntax(indent=" " * 4)

    def quote(self, text: str) -> str:
        if len(text) <= _MAX_STRING_CHARS:
            # javac expands \u escapes before parsing; JSON uses none for quotes or line breaks.
            return json.dumps(text)
        starts = range(0, len(text), _MAX_STRING_CHARS)
        pieces = (text[start : start + _MAX_STRING_CHARS] for start in starts)
        return f'String.join("", {", ".join(map(self.quote, pieces))})'

    def join_name(self, words: Sequence[str]) -> str:
        if words[-1] != "list":
            return super().join_name(words)
        # A list is a class, and one named ArrayList would hide Java's own.
        return "".join(word.capitalize() for word in words[:-1]) + "Items"

    def list_name(self, items: NamedList, field: str) -> str:
        return f"{super().list_name(items, field)}.ITEMS"

    def reference(self, variable: str) -> str:
        return f"e.{variable}"

    def read(self, access: FieldAccess, event: str = "e.event") -> str:
        field = self.quote(access.field)
        if access.kind == "presence":
            return f"present({event}, {field})"
        value = f"find({event}, {field})" if "." in access.field else f"{event}.get({field})"
        return f"{access.kind}({value})"

    def text_test(self, x: str, operator: str, texts: Sequence[str]) -> str:
        arguments = "".join(f", {self.quote(text)}" for text in texts)
        return self.syntax[operator].format(x=x, value=arguments)

    def all_of(self, tests: Sequence[str]) -> str:
        if len(tests) > _MAX_CHAINED_TESTS:
            starts = range(0, len(tests), _MAX_CHAINED_TESTS)
            tests = [f"({self.all_of(tests[at : at + _MAX_CHAINED_TESTS])})" for at in starts]
        return super().all_of(tests)


def write_java(document: Document, package: str | None) -> str:
    language = Java()
    code = translate(document, language)
    sections = {
        "Excuse": [_excuse(rule, names) for rule, names in code.excusing],
        "Or": [f"if ({rule.test}) e.ids.add({rule.id});" for rule in code.any_of],
        "Scorecard": [f"if ({each.test}) e.add({each.points}, {each.id});" for each in code.scored],
        "Unless": [f"if ({rule.test}) e.ids.clear(); // {rule.label}" for rule in code.unless],
    }
    classes, calls = [], {}
    for section, statements in sections.items():
        named = {f"{section}{n}": part for n, part in enumerate(_split(statements), 1)}
        classes += [line for each in named.items() for line in _rules_class(*each)]
        calls[section] = [f"{name}.match(e);" for name in named]
    for name, items in code.lists.items():
        classes += _list_class(name, items, language)
    variables = code.variables.items()
    fields = [f"final {_TYPES.get(each.kind, 'String')} {name};" for name, each in variables]
    fields += [f"final String {name};" for name in code.lowered]
    fields += [f"boolean {name};" for name in code.excused]
    assignments = [f"{name} = {language.read(each, 'event')};" for name, each in variables]
    assignments += [f"{name} = {language.lower(x)};" for name, x in code.lowered.items()]
    expires = document.has_expiry
    program = render_program(
        "java.txt",
        read_template("java_helpers.txt"),
        document,
        language,
        package=f"package {package};\n\n" if package else "",
        now="System.currentTimeMillis()" if expires else "0",
        body=join_lines(_statements(code, calls), " " * 8),
        classes=join_lines([*classes, ""], " " * 4),
        fields=join_lines(["", *fields], " " * 8),
        assignments=join_lines(["", *assignments], " " * 12),
    )
    return program + "}\n"


def _statements(code: DocumentCode, calls: dict[str, list[str]]) -> Iterator[str]:
    if code.where:
        yield f"if (!({code.where})) return List.of();"
    yield from calls["Excuse"] + calls["Or"] + calls["Scorecard"]
    if code.scored:
        yield f"if (e.total >= {code.threshold}) e.ids.addAll(e.scored);"
    yield "if (e.ids.isEmpty()) return List.of();"
    yield from calls["Unless"]
    yield "return e.ids;"


def _excuse(rule: RuleCode, names: list[str]) -> str:
    statements = " ".join(f"e.{name} = true;" for name in names)
    return f"if ({rule.test}) {{ {statements} }} // {rule.label}"


def _split(statements: list[str]) -> list[list[str]]:
    methods: list[list[str]] = []
    chars_left = 0
    for statement in statements:
        if len(statement) > chars_left:
            methods.append([])
            chars_left = _MAX_METHOD_CHARS
        methods[-1].append(statement)
        chars_left -= len(statement)
    return methods


def _rules_class(name: str, statements: list[str]) -> Iterator[str]:
    yield from (f"private static final class {name} {{", "    static void match(Evaluation e) {")
    yield from (f"        {statement}" for statement in statements)
    yield from ("    }", "}", "")


def _list_class(name: str, listed: NamedList, language: Java) -> Iterator[str]:
    texts = listed.texts
    if len(texts) <= _MAX_LITERAL_ITEMS:
        items = ", ".join(map(language.quote, texts))
    else:  # As separate literals they would exceed the size limit of a method.
        used = set("".join(texts))
        separator = next(char for n in count() if (char := _separator(n)) not in used)
        joined = language.quote(separator.join(texts))
        items = f"{joined}.split(Pattern.quote({language.quote(separator)}), -1)"
    yield f"private static final class {name} {{"
    yield f"    static final {_LISTS[listed.kind].format(f'List.of({items})')};"
    yield from ("}", "")


def _separator(attempt: int) -> str:
    return ",|\n"[attempt] if attempt < 3 else chr(0xE000 + attempt)
