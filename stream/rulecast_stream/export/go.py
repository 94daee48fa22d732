"""The Go export: one file of a package, formatted as gofmt would."""

import json
from collections.abc import Iterator

from rulecast_stream.export.helpers import SourceSyntax
from rulecast_stream.export.language import (
    Language,
    join_lines,
    paragraph,
    read_template,
    render_program,
)
from rulecast_stream.export.translation import DocumentCode, translate
from rulecast_stream.rules.document import Document

_LISTS = {"set": "\nvar {} = newSet({})\n", "sequence": "\nvar {} = []string{{{}}}\n"}


class Go(Language):
    syntax = Language.syntax | {
        "in": "{x}.in({value})",
        "not in": "{x}.notIn({value})",
        "in list": "{x}.inSet({value})",
        "not in list": "{x}.notInSet({value})",
        "starts with": "{x}.startsWith({value})",
        "ends with": "{x}.endsWith({value})",
        "contains": "{x}.contains({value})",
        "no text": "!{x}.ok",
    }
    # Some helpers are methods, so a name after a dot counts.
    source_syntax = SourceSyntax(imported=r'^\t"(?:\w+/)*(\w+)"\n', used=r"\w+")

    def quote(self, text: str) -> str:
        # JSON's ASCII escapes use surrogate pairs, which Go does not accept.
        escaped = json.dumps(text, ensure_ascii=False)
        return "".join(char if char < "\x7f" else _escape(char) for char in escaped)


def write_go(document: Document, package: str) -> str:
    language = Go()
    code = translate(document, language)
    lines = [f"{name} := {language.read(each)}" for name, each in code.variables.items()]
    lines += [f"{name} := {language.lower(x)}" for name, x in code.lowered.items()]
    lists = "".join(
        _LISTS[kind].format(name, ", ".join(map(language.quote, texts)))
        for name, (kind, texts) in code.lists.items()
    )
    body = join_lines([*paragraph(lines), *_statements(code)], "\t")
    expires = document.has_expiry
    now = "time.Now().UnixMilli()" if expires else "0"
    helpers = read_template("go_helpers.txt")
    return render_program(
        "go.txt", helpers, document, language, package=package, lists=lists, body=body, now=now
    )


def _statements(code: DocumentCode) -> Iterator[str]:
    if code.where:
        yield from (f"if !({code.where}) {{", "\treturn nil", "}", "")
    yield from (f"{name} := false" for name in code.excused)
    for rule, names in code.excusing:
        yield f"if {rule.test} {{ // Unless {rule.label}"
        yield from (*(f"\t{name} = true" for name in names), "}")
    yield "var ids []string"
    for rule in code.any_of:
        yield from (f"if {rule.test} {{", f"\tids = append(ids, {rule.id})", "}")
    if code.scored:
        # With a fixed size the slice stays on the stack, so a normal event allocates nothing.
        yield from ("", f"card := scorecard{{ids: make([]string, {len(code.scored)})}}")
        for rule in code.scored:
            yield from (f"if {rule.test} {{", f"\tcard.add({rule.points}, {rule.id})", "}")
        yield f"if card.total >= {code.threshold} {{"
        yield from ("\tids = append(ids, card.ids[:card.count]...)", "}")
    if code.unless:
        yield from ("", "if ids == nil {", "\treturn nil", "}")
    for rule in code.unless:
        yield from (f"if {rule.test} {{", f"\treturn nil // Unless {rule.label}", "}")
    yield "return ids"


def _escape(char: str) -> str:
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"
