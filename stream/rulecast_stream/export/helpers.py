"""Choosing the helper functions and imports that a generated program needs."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_STRING = r"""(?s:\"\"\".*?\"\"\")|"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'"""
# From the first comment or decorator to the line before the next definition.
_DEFINITION = (
    r"(?:^{indent}(?:[#@/]| \*).*\n)*^{indent}(?P<head>\w.*)\n(?:(?!{indent}[\w#@/]).*\n)*"
)
_DEFINED_NAMES = re.compile(r"(\w+(?:, \w+)*)(?:\(| =|:| struct)")


class SourceSyntax(NamedTuple):
    """Regular expressions for the parts of a language's source."""

    comment: str = r"//.*|/\*(?s:.*?)\*/"
    imported: str = r"^import .*?(\w+);?\n"  # A line that imports one name.
    used: str = r"(?<![.\w])\w+"
    indent: str = ""  # Of a helper's first line.

    def names_in(self, source: str) -> set[str]:
        return set(re.findall(self.used, re.sub(f"{_STRING}|{self.comment}", " ", source)))


def with_helpers(program: str, helpers: str, syntax: SourceSyntax) -> str:
    """The program, followed by the helpers that it calls, and with no unused import."""
    definitions = dict(_definitions(helpers, syntax))
    imports = re.compile(syntax.imported, re.MULTILINE)
    used = syntax.names_in(imports.sub("", program))
    pending = used & definitions.keys()
    while pending:
        found = syntax.names_in(definitions[pending.pop()]) - used
        used |= found
        pending |= found & definitions.keys()
    program = imports.sub(lambda line: line[0] if line[1] in used else "", program)
    kept = {source for name, source in definitions.items() if name in used}
    pieces, gap = [program.rstrip()], _gap_after(program)
    for source in dict.fromkeys(definitions.values()):
        if source in kept:
            pieces += gap, source.rstrip()
            gap = ""
        gap = max(gap, _gap_after(source))  # The blank lines after a group outlive its last member.
    return "".join(pieces) + "\n"


def _gap_after(source: str) -> str:
    return source[len(source.rstrip()) :]


def _definitions(helpers: str, syntax: SourceSyntax) -> Iterator[tuple[str, str]]:
    for found in re.finditer(_DEFINITION.format(indent=syntax.indent), helpers, re.MULTILINE):
        for name in _DEFINED_NAMES.findall(found["head"])[0].split(", "):
            yield name, found[0]
