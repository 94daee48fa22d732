"""JavaScript: an ES module."""

import json
from collections.abc import Iterator

from rulecast_stream.export.language import Language, Outline, block, fill, outline, paragraph
from rulecast_stream.rules.document import Document


class JavaScript(Language):
    forms = Language.forms | {
        "in": "[{value}].includes({x})",
        "not in": "![null, {value}].includes({x})",
        "in list": "{value}.has({x})",
        "not in list": "{x} !== null && !{value}.has({x})",
        "starts with": "{x}?.startsWith({value})",
        "contains": "{x}?.includes({value})",
        "no text": "{x} === null",
    }

    def quote(self, text: str) -> str:
        return json.dumps(text).replace("<", "\\u003c")  # It may be pasted into a <script>.


def write_javascript(document: Document) -> str:
    language = JavaScript()
    parts = outline(document, language)
    lines = [f"const {name} = {language.read(each)};" for name, each in parts.variables.items()]
    if any(rule.expires for rule in document.rules):
        lines.insert(0, "timeMs ??= Date.now();")
    lists = "".join(
        f"const {name} = new Set([{', '.join(map(language.quote, texts))}]);\n"
        for name, texts in parts.lists.items()
    )
    body = block([*paragraph(lines), *_decision(parts)], "  ")
    return fill("javascript.txt", document, language, lists=lists, body=body)


def _decision(parts: Outline) -> Iterator[str]:
    if parts.where:
        yield from (f"if (!({parts.where})) return [];", "")
    yield "const ids = [];"
    for rule in parts.any_of:
        yield f"if ({rule.test}) ids.push({rule.id});"
    if parts.scored:
        yield from ("", "let total = 0;", "const scored = [];")
        for rule in parts.scored:
            yield f"if ({rule.test}) {{ total += {rule.points}; scored.push({rule.id}); }}"
        yield f"if (total >= {parts.threshold}) ids.push(...scored);"
    if parts.unless:
        yield from ("", "if (ids.length === 0) return ids;")
    for rule in parts.unless:
        yield f"if ({rule.test}) return []; // Unless {rule.label}"
    yield "return ids;"
