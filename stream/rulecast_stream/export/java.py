"""Java: the class `Rules`.

A method holds at most 64 kB of code, and the JIT compiler passes over one of more than 8 kB. A
class holds at most 65,535 constants. So the rules are spread over small nested classes.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import count

from rulecast_stream.export.language import Language, Outline, Reading, block, fill, outline
from rulecast_stream.rules.document import Document

_PART_CHARS = 6_000  # Source, of which each character makes at most about one byte of code.
_STRING_CHARS = 10_000  # A constant holds 65,535 bytes, and a character takes up to six.
_LISTED_ITEMS = 1_000
_TYPES = {"number": "double", "length": "double", "text": "String", "present": "boolean"}


class Java(Language):
    forms = Language.forms | {
        "in list": "{value}.ITEMS.contains({x})",
        "not in list": "{x} != null && !{value}.ITEMS.contains({x})",
        "in": "in({x}{value})",
        "not in": "notIn({x}{value})",
        "starts with": "startsWith({x}{value})",
        "contains": "contains({x}{value})",
        "no text": "{x} == null",
        "before": "e.timeMs < {}L",
    }

    def quote(self, text: str) -> str:
        if len(text) <= _STRING_CHARS:
            # javac reads \u escapes first, but JSON has others for quotes and line breaks.
            return json.dumps(text)
        pieces = (text[at : at + _STRING_CHARS] for at in range(0, len(text), _STRING_CHARS))
        return f'String.join("", {", ".join(map(self.quote, pieces))})'

    def name(self, words: Sequence[str]) -> str:
        if words[-1] != "list":
            return super().name(words)
        # A list is a class, and one named ArrayList would hide Java's own.
        return "".join(word.capitalize() for word in words[:-1]) + "Items"

    def refer(self, variable: str) -> str:
        return f"e.{variable}"

    def read(self, reading: Reading, event: str = "e.event") -> str:
        field = self.quote(reading.field)
        if reading.way == "present":
            return f"present({event}, {field})"
        value = f"find({event}, {field})" if "." in reading.field else f"{event}.get({field})"
        return f"{reading.way}({value})"

    def test_text(self, x: str, operator: str, texts: Sequence[str]) -> str:
        arguments = "".join(f", {self.quote(text)}" for text in texts)
        return self.forms[operator].format(x=x, value=arguments)


def write_java(document: Document, package: str | None) -> str:
    language = Java()
    parts = outline(document, language)
    sections = {
        "Or": [f"if ({rule.test}) e.ids.add({rule.id});" for rule in parts.any_of],
        "Scorecard": [
            f"if ({each.test}) e.add({each.points}, {each.id});" for each in parts.scored
        ],
        "Unless": [f"if ({rule.test}) e.ids.clear(); // {rule.label}" for rule in parts.unless],
    }
    classes, calls = [], {}
    for section, statements in sections.items():
        named = {f"{section}{n}": part for n, part in enumerate(_in_parts(statements), 1)}
        classes += [line for each in named.items() for line in _rules_class(*each)]
        calls[section] = [f"{name}.match(e);" for name in named]
    for name, texts in parts.lists.items():
        classes += _list_class(name, texts, language)
    variables = parts.variables.items()
    expires = any(rule.expires for rule in document.rules)
    return fill(
        "java.txt",
        document,
        language,
        package=f"package {package};\n\n" if package else "",
        now="System.currentTimeMillis()" if expires else "0",
        body=block(_decision(parts, calls), " " * 8),
        classes=block([*classes, ""], " " * 4),
        fields=block(
            ["", *(f"final {_TYPES[each.way]} {name};" for name, each in variables)], " " * 8
        ),
        readings=block(
            ["", *(f"{name} = {language.read(each, 'event')};" for name, each in variables)],
            " " * 12,
        ),
    )


def _decision(parts: Outline, calls: dict[str, list[str]]) -> Iterator[str]:
    if parts.where:
        yield f"if (!({parts.where})) return List.of();"
    yield from calls["Or"] + calls["Scorecard"]
    if parts.scored:
        yield f"if (e.total >= {parts.threshold}) e.ids.addAll(e.scored);"
    yield "if (e.ids.isEmpty()) return List.of();"
    yield from calls["Unless"]
    yield "return e.ids;"


def _in_parts(statements: list[str]) -> list[list[str]]:
    parts: list[list[str]] = []
    room = 0
    for statement in statements:
        if len(statement) > room:
            parts.append([])
            room = _PART_CHARS
        parts[-1].append(statement)
        room -= len(statement)
    return parts


def _rules_class(name: str, statements: list[str]) -> Iterator[str]:
    yield from (f"private static final class {name} {{", "    static void match(Judged e) {")
    yield from (f"        {statement}" for statement in statements)
    yield from ("    }", "}", "")


def _list_class(name: str, texts: list[str], language: Java) -> Iterator[str]:
    if len(texts) <= _LISTED_ITEMS:
        items = ", ".join(map(language.quote, texts))
    else:  # One by one, they would not fit in a method.
        used = set("".join(texts))
        separator = next(mark for n in count() if (mark := _separator(n)) not in used)
        joined = language.quote(separator.join(texts))
        items = f"{joined}.split(Pattern.quote({language.quote(separator)}), -1)"
    yield f"private static final class {name} {{"
    yield f"    static final Set<String> ITEMS = new HashSet<>(List.of({items}));"
    yield from ("}", "")


def _separator(attempt: int) -> str:
    return ",|\n"[attempt] if attempt < 3 else chr(0xE000 + attempt)
