"""The Python export: a module, and its `check` function compiled for `RuleSet.check`."""

import inspect
import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from json.encoder import encode_basestring_ascii
from types import FunctionType, ModuleType
from typing import Any

from rulecast_stream.columns import addresses, request_parts, values
from rulecast_stream.columns.request_parts import lower_ascii
from rulecast_stream.export import python_readers
from rulecast_stream.export.helpers import SourceSyntax
from rulecast_stream.export.language import (
    FieldAccess,
    Language,
    NamedList,
    join_lines,
    paragraph,
    render_program,
)
from rulecast_stream.export.translation import DocumentCode, translate
from rulecast_stream.rules.document import PRESENCES, SEARCHES, Document

# From the start of a module to the blank line after its last import.
_THROUGH_IMPORTS = re.compile(r"\A.*\n(?:from \S+ )?import .*?\n\n", re.DOTALL)
_MIN_SEARCHES_TO_SHARE = 4
_MAX_SHARED_DEPTH = 8
_WHEN_ABSENT = {"number": "math.nan", "length": "math.nan", "presence": "False"}
_COLLECTIONS = {"set": "frozenset", "sequence": "tuple"}

_Keys = tuple[str, ...]


class Python(Language):
    syntax = Language.syntax | {
        "in": "{x} in {{{value}}}",
        "not in": "{x} not in {{None, {value}}}",
        "starts with": '({x} or "").startswith({value})',
        "ends with": '({x} or "").endswith({value})',
        "contains": '{value} in ({x} or "")',
        "in marks": "{x} and not {value}.isdisjoint({x})",
        "not in marks": "{x} and not {value}.issuperset({x})",
        "under": '({x} or "").startswith({value})',
        "in network": 'bisect_right({value}, {x} or "") % 2',
        "no text": "{x} is None",
        "missing": "not {x}",
        "and": " and ",
        "or": "{} or {}",
        "not": "not ({})",
        "before": "time_ms < {}",
    }
    source_syntax = SourceSyntax("#.*", r"^(?:import|from (?!__future__)\S+ import) (\w+)\n")
    max_inline_items = math.inf  # The compiler makes a constant of a set that follows `in`.

    def __init__(self, document: Document) -> None:
        super().__init__()
        # Reading a dotted field, or testing presence, searches both nested and dotted keys. With
        # many such fields it is faster to search each parent object once and keep it in a variable.
        searched = {
            each.field
            for each in document.conditions
            if "." in each.field or each.operator in PRESENCES
        }
        self._shares_objects = len(searched) >= _MIN_SEARCHES_TO_SHARE
        self._objects: dict[_Keys, str] = {}
        self._children: dict[_Keys, list[_Keys]] = defaultdict(list)

    def quote(self, text: str) -> str:
        return encode_basestring_ascii(text) if text.isascii() else ascii(text)

    def join_name(self, words: Sequence[str]) -> str:
        return "_".join(words)

    def text_test(self, x: str, operator: str, texts: Sequence[str]) -> str:
        if operator in SEARCHES and not texts[0]:
            return f"{x} is not None"
        return super().text_test(x, operator, texts)

    def lower(self, x: str) -> str:
        return f"({x} and lower_ascii({x}))"

    def prefix_test(self, x: str, prefixes: Sequence[str], field: str) -> str:
        name = self.list_name(NamedList("sequence", tuple(prefixes)), field)
        return self.syntax["under"].format(x=x, value=name)

    def read(self, access: FieldAccess) -> str:
        if access.kind != "presence":
            return f"{access.kind}({self._value(access.field)})"
        if parent := self._parent_and_key(access.field):
            return "has_field({}, {})".format(*parent)
        return f"present(event, {self.quote(access.field)})"

    def assignments(self, variables: Mapping[str, FieldAccess]) -> list[str]:
        """The statements that set the variables. Fields of an absent object are skipped."""
        statements: dict[_Keys, list[str]] = defaultdict(list)
        absent: dict[str, list[str]] = defaultdict(list)
        for name, access in variables.items():
            keys = self._parent_keys(access.field) or ()
            statements[keys] += self._assign(name, access)
            if keys:
                absent[_WHEN_ABSENT.get(access.kind, "None")].append(name)
        for keys, name in self._objects.items():
            if len(keys) > 1:
                absent["EMPTY"].append(name)
        lines = [" = ".join([*names, value]) for value, names in absent.items()]
        lines += ["top = view(event)"] if self._objects else []
        return [*lines, *self._nest((), statements)]

    def _nest(self, keys: _Keys, statements: Mapping[_Keys, list[str]]) -> Iterator[str]:
        """An object's statements, then each child's under an `if` that skips an absent child."""
        yield from statements[keys]
        for inner in self._children[keys]:
            name = self._objects[inner]
            yield f"{name} = child({self._objects[keys]}, {self.quote(inner[-1])})"
            if lines := [f"    {line}" for line in self._nest(inner, statements)]:
                yield from (f"if {name}:", *lines)

    def _assign(self, name: str, access: FieldAccess) -> list[str]:
        """As `read`, but with no call for the commonest values."""
        if access.kind not in ("number", "text"):
            return [f"{name} = {self.read(access)}"]
        is_number = access.kind == "number"
        needs_conversion = f"is not float or not isfinite({name})" if is_number else "is not str"
        return [
            f"{name} = {self._value(access.field)}",
            f"if type({name}) {needs_conversion}:",
            f"    {name} = {access.kind}({name})",
        ]

    def _value(self, field: str) -> str:
        if "." not in field:
            return f"event.get({self.quote(field)})"
        parent = self._parent_and_key(field)
        return "{}.get({})".format(*parent) if parent else f"find(event, {self.quote(field)})"

    def _parent_keys(self, field: str) -> _Keys | None:
        """The path of a field's parent object, or None if that object gets no variable."""
        keys = tuple(field.split(".")[:-1])
        return keys if self._shares_objects and len(keys) <= _MAX_SHARED_DEPTH else None

    def _parent_and_key(self, field: str) -> tuple[str, str] | None:
        """The variable of a field's parent object, and the field's key as a literal."""
        keys = self._parent_keys(field)
        if keys is None:
            return None
        return self._object_variable(keys), self.quote(field.split(".")[-1])

    def _object_variable(self, keys: _Keys) -> str:
        if keys not in self._objects:
            if keys:
                self._object_variable(keys[:-1])
                self._children[keys[:-1]].append(keys)
            self._objects[keys] = self.unique_name("object", ".".join(keys)) if keys else "top"
        return self._objects[keys]


def write_python(document: Document) -> str:
    modules = (values, addresses, request_parts, python_readers)
    helpers = "".join(_source_after_imports(module) + "\n\n\n" for module in modules)
    return render_program("python.txt", helpers, document, Python(document), **_parts(document))


def compile_check(document: Document, **readers: Callable[..., Any]) -> Callable[..., list[str]]:
    """The exported `check`. `readers` replace functions that those of `python_readers` call."""
    names: dict[str, Any] = dict(vars(python_readers))
    names.update(bisect_right=bisect_right, lower_ascii=lower_ascii)
    for name, function in inspect.getmembers(python_readers, inspect.isfunction):
        if function.__module__ == python_readers.__name__:
            names[name] = FunctionType(function.__code__, names, name, function.__defaults__)
    names |= readers
    source = "{lists}def check(event, time_ms=None):\n{body}".format_map(_parts(document))
    exec(compile(source, "<rules>", "exec"), names)
    check: Callable[..., list[str]] = names["check"]
    return check


def _parts(document: Document) -> dict[str, str]:
    language = Python(document)
    code = translate(document, language)
    lines = language.assignments(code.variables)
    lines += [f"{name} = {language.lower(x)}" for name, x in code.lowered.items()]
    if document.has_expiry:
        lines += ["if time_ms is None:", "    time_ms = current_ms()"]
    lists = "".join(
        f"{name} = {_COLLECTIONS[kind]}([{', '.join(map(language.quote, texts))}])\n"
        for name, (kind, texts) in code.lists.items()
    )
    return {"lists": lists, "body": join_lines([*paragraph(lines), *_statements(code)], "    ")}


def _statements(code: DocumentCode) -> Iterator[str]:
    if code.where:
        yield from (f"if not ({code.where}):", "    return []", "")
    yield from (f"{name} = False" for name in code.excused)
    for rule, names in code.excusing:
        yield f"if {rule.test}:  # Unless {rule.label}"
        yield from (f"    {name} = True" for name in names)
    yield "ids = []"
    for rule in code.any_of:
        yield from (f"if {rule.test}:", f"    ids.append({rule.id})")
    if code.scored:
        yield from ("", "points = {}")
        for rule in code.scored:
            yield from (f"if {rule.test}:", f"    points[{rule.id}] = {rule.points}")
        yield from (f"if sum(points.values()) >= {code.threshold}:", "    ids += points")
    if code.unless:
        yield from ("", "if not ids:", "    return ids")
    for rule in code.unless:
        yield from (f"if {rule.test}:  # Unless {rule.label}", "    return []")
    yield "return ids"


def _source_after_imports(module: ModuleType) -> str:
    return _THROUGH_IMPORTS.sub("", inspect.getsource(module), count=1).strip()
