"""Go: one file of a package, as gofmt would write it."""

import json
from collections.abc import Iterator

from rulecast_stream.export.language import Language, Outline, block, fill, outline, paragraph
from rulecast_stream.rules.document import Document


class Go(Language):
    forms = Language.forms | {
        "in": "{x}.in({value})",
        "not in": "{x}.notIn({value})",
        "in list": "{x}.inSet({value})",
        "not in list": "{x}.notInSet({value})",
        "starts with": "{x}.startsWith({value})",
        "contains": "{x}.contains({value})",
        "no text": "!{x}.ok",
    }

    def quote(self, text: str) -> str:
        # Go has no surrogate pairs, which JSON would write.
        escaped = json.dumps(text, ensure_ascii=False)
        return "".join(char if char < "\x7f" else _escape(char) for char in escaped)


def write_go(document: Document, package: str) -> str:
    language = Go()
    parts = outline(document, language)
    lines = [f"{name} := {language.read(each)}" for name, each in parts.variables.items()]
    lists = "".join(
        f"\nvar {name} = newSet({', '.join(map(language.quote, texts))})\n"
        for name, texts in parts.lists.items()
    )
    body = block([*paragraph(lines), *_decision(parts)], "\t")
    expires = any(rule.expires for rule in document.rules)
    now = "time.Now().UnixMilli()" if expires else "0"
    return fill("go.txt", document, language, package=package, lists=lists, body=body, now=now)


def _decision(parts: Outline) -> Iterator[str]:
    if parts.where:
        yield from (f"if !({parts.where}) {{", "\treturn nil", "}", "")
    yield "var ids []string"
    for rule in parts.any_of:
        yield from (f"if {rule.test} {{", f"\tids = append(ids, {rule.id})", "}")
    if parts.scored:
        # With a fixed size the slice stays on the stack, so a normal event allocates nothing.
        yield from ("", f"card := scorecard{{ids: make([]string, {len(parts.scored)})}}")
        for rule in parts.scored:
            yield from (f"if {rule.test} {{", f"\tcard.add({rule.points}, {rule.id})", "}")
        yield f"if card.total >= {parts.threshold} {{"
        yield from ("\tids = append(ids, card.ids[:card.count]...)", "}")
    if parts.unless:
        yield from ("", "if ids == nil {", "\treturn nil", "}")
    for rule in parts.unless:
        yield from (f"if {rule.test} {{", f"\treturn nil // Unless {rule.label}", "}")
    yield "return ids"


def _escape(char: str) -> str:
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"
