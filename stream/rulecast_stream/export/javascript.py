"""The JavaScript export: an ES module."""

import json
from collections.abc import Iterator

from rulecast_stream.export.language import (
    Language,
    join_lines,
    paragraph,
    read_template,
    render_program,
)
from rulecast_stream.export.translation import DocumentCode, translate
from rulecast_stream.rules.document import Document

_LISTS = {"set": "const {} = new Set([{}]);\n", "sequence": "const {} = [{}];\n"}


class JavaScript(Language):
    syntax = Language.syntax | {
        "in": "[{value}].includes({x})",
        "not in": "![null, {value}].includes({x})",
        "in list": "{value}.has({x})",
        "not in list": "{x} !== null && !{value}.has({x})",
        "starts with": "{x}?.startsWith({value})",
        "ends with": "{x}?.endsWith({value})",
        "in marks": "{x}?.some((mark) => {value}.has(mark))",
        "not in marks": "{x}?.some((mark) => !{value}.has(mark))",
        "contains": "{x}?.includes({value})",
        "no text": "{x} === null",
    }

    def quote(self, text: str) -> str:
        return json.dumps(text).replace("<", "\\u003c")  # It may be pasted into a <script>.


def write_javascript(document: Document) -> str:
    language = JavaScript()
    code = translate(document, language)
    lines = [f"const {name} = {language.read(each)};" for name, each in code.variables.items()]
    lines += [f"const {name} = {language.lower(x)};" for name, x in code.lowered.items()]
    if document.has_expiry:
        lines.insert(0, "timeMs ??= Date.now();")
    lists = "".join(
        _LISTS[kind].format(name, ", ".join(map(language.quote, texts)))
        for name, (kind, texts) in code.lists.items()
    )
    body = join_lines([*paragraph(lines), *_statements(code)], "  ")
    helpers = read_template("javascript_helpers.txt")
    return render_program("javascript.txt", helpers, document, language, lists=lists, body=body)


def _statements(code: DocumentCode) -> Iterator[str]:
    if code.where:
        yield from (f"if (!({code.where})) return [];", "")
    yield from (f"let {name} = false;" for name in code.excused)
    for rule, names in code.excusing:
        statements = " ".join(f"{name} = true;" for name in names)
        yield f"if ({rule.test}) {{ {statements} }} // Unless {rule.label}"
    yield "const ids = [];"
    for rule in code.any_of:
        yield f"if ({rule.test}) ids.push({rule.id});"
    if code.scored:
        yield from ("", "let total = 0;", "const scored = [];")
        for rule in code.scored:
            yield f"if ({rule.test}) {{ total += {rule.points}; scored.push({rule.id}); }}"
        yield f"if (total >= {code.threshold}) ids.push(...scored);"
    if code.unless:
        yield from ("", "if (ids.length === 0) return ids;")
    for rule in code.unless:
        yield f"if ({rule.test}) return []; // Unless {rule.label}"
    yield "return ids;"
