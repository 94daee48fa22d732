"""Python: the exported module, and the same function compiled for `RuleSet.check`."""

import ast
import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from json.encoder import encode_basestring_ascii
from types import ModuleType

from rulecast_stream.columns import values
from rulecast_stream.export import python_readers
from rulecast_stream.export.language import (
    Language,
    Outline,
    Reading,
    block,
    fill,
    outline,
    paragraph,
)
from rulecast_stream.rules.document import PRESENCES, SEARCHES, Document

_HELPER_SOURCES = (values, python_readers)
_SEARCHES_WORTH_SHARING = 4
_DEEPEST_SHARED = 8
_WHEN_ABSENT = {"number": "math.nan", "length": "math.nan", "text": "None", "present": "False"}

_Keys = tuple[str, ...]


class Python(Language):
    forms = Language.forms | {
        "in": "{x} in {{{value}}}",
        "not in": "{x} not in {{None, {value}}}",
        "starts with": '({x} or "").startswith({value})',
        "contains": '{value} in ({x} or "")',
        "no text": "{x} is None",
        "missing": "not {x}",
        "and": " and ",
        "or": "({} or {})",
        "not": "not ({})",
        "before": "time_ms < {}",
    }
    max_inline_items = math.inf  # The compiler makes a constant of a set that follows `in`.

    def __init__(self, document: Document) -> None:
        super().__init__()
        # Finding a dotted field, or that a field is absent, means a search for other spellings.
        # Where there are many, each object on the way is searched once instead.
        searched = {
            each.field
            for each in document.conditions
            if "." in each.field or each.operator in PRESENCES
        }
        self._shares_objects = len(searched) >= _SEARCHES_WORTH_SHARING
        self._objects: dict[_Keys, str] = {}
        self._inner: dict[_Keys, list[_Keys]] = defaultdict(list)

    def quote(self, text: str) -> str:
        return encode_basestring_ascii(text) if text.isascii() else ascii(text)

    def name(self, words: Sequence[str]) -> str:
        return "_".join(words)

    def test_text(self, x: str, operator: str, texts: Sequence[str]) -> str:
        if operator in SEARCHES and not texts[0]:
            return f"{x} is not None"
        return super().test_text(x, operator, texts)

    def read(self, reading: Reading) -> str:
        if reading.way != "present":
            return f"{reading.way}({self._value(reading.field)})"
        if place := self._place(reading.field):
            return "holds({}, {})".format(*place)
        return f"present(event, {self.quote(reading.field)})"

    def read_once(self, variables: Mapping[str, Reading]) -> list[str]:
        """The statements that set the variables. What lies in an absent object costs nothing."""
        steps: dict[_Keys, list[str]] = defaultdict(list)
        absent: dict[str, list[str]] = defaultdict(list)
        for name, reading in variables.items():
            keys = self._outer_keys(reading.field) or ()
            steps[keys] += self._assign(name, reading)
            if keys:
                absent[_WHEN_ABSENT[reading.way]].append(name)
        for keys, name in self._objects.items():
            if len(keys) > 1:
                absent["EMPTY"].append(name)
        lines = [" = ".join([*names, value]) for value, names in absent.items()]
        lines += ["top = by_key(event)"] if self._objects else []
        return [*lines, *self._within((), steps)]

    def _within(self, keys: _Keys, steps: Mapping[_Keys, list[str]]) -> Iterator[str]:
        yield from steps[keys]
        for inner in self._inner[keys]:
            name = self._objects[inner]
            yield f"{name} = enter({self._objects[keys]}, {self.quote(inner[-1])})"
            if lines := [f"    {line}" for line in self._within(inner, steps)]:
                yield from (f"if {name}:", *lines)

    def _assign(self, name: str, reading: Reading) -> list[str]:
        """As `read`, but with no call for the commonest values."""
        if reading.way not in ("number", "text"):
            return [f"{name} = {self.read(reading)}"]
        is_odd = f"float or not isfinite({name})" if reading.way == "number" else "str"
        return [
            f"{name} = {self._value(reading.field)}",
            f"if type({name}) is not {is_odd}:",
            f"    {name} = {reading.way}({name})",
        ]

    def _value(self, field: str) -> str:
        if "." not in field:
            return f"event.get({self.quote(field)})"
        place = self._place(field)
        return "{}.get({})".format(*place) if place else f"find(event, {self.quote(field)})"

    def _outer_keys(self, field: str) -> _Keys | None:
        """The way to the object that holds a field, if that object gets a variable."""
        keys = tuple(field.split(".")[:-1])
        return keys if self._shares_objects and len(keys) <= _DEEPEST_SHARED else None

    def _place(self, field: str) -> tuple[str, str] | None:
        """The variable of the object that holds a field, and the field's key in it."""
        keys = self._outer_keys(field)
        return None if keys is None else (self._object(keys), self.quote(field.split(".")[-1]))

    def _object(self, keys: _Keys) -> str:
        if keys not in self._objects:
            if keys:
                self._object(keys[:-1])
                self._inner[keys[:-1]].append(keys)
            self._objects[keys] = self.new_name("object", ".".join(keys)) if keys else "top"
        return self._objects[keys]


def write_python(document: Document) -> str:
    body = _body(document)
    imports, helpers = _helpers(ast.parse(_function(body)))
    return fill(
        "python.txt", document, Python(document), imports=imports, body=body, helpers=helpers
    )


def compile_check(document: Document) -> Callable[..., list[str]]:
    """The exported `check`, calling the helpers where they are instead of copies."""
    names = dict(vars(python_readers))
    exec(compile(_function(_body(document)), "<rules>", "exec"), names)
    check: Callable[..., list[str]] = names["check"]
    return check


def compile_matcher(document: Document) -> Callable[[values.Event], list[int]]:
    """As `compile_check`, but giving each rule's place in `Document.rules`."""
    check = compile_check(document)
    places = {rule.id: place for place, rule in enumerate(document.rules)}
    return lambda event: [places[rule_id] for rule_id in ids] if (ids := check(event)) else []


def _function(body: str) -> str:
    return f"def check(event, time_ms=None):\n{body}"


def _body(document: Document) -> str:
    language = Python(document)
    parts = outline(document, language)
    lines = language.read_once(parts.variables)
    if any(rule.expires for rule in document.rules):
        lines += ["if time_ms is None:", "    time_ms = current_ms()"]
    return block([*paragraph(lines), *_decision(parts)], "    ")


def _decision(parts: Outline) -> Iterator[str]:
    if parts.where:
        yield from (f"if not ({parts.where}):", "    return []", "")
    yield "ids = []"
    for rule in parts.any_of:
        yield from (f"if {rule.test}:", f"    ids.append({rule.id})")
    if parts.scored:
        yield from ("", "points = {}")
        for rule in parts.scored:
            yield from (f"if {rule.test}:", f"    points[{rule.id}] = {rule.points}")
        yield from (f"if sum(points.values()) >= {parts.threshold}:", "    ids += points")
    if parts.unless:
        yield from ("", "if not ids:", "    return ids")
    for rule in parts.unless:
        yield from (f"if {rule.test}:  # Unless {rule.label}", "    return []")
    yield "return ids"


def _helpers(user: ast.AST) -> tuple[str, str]:
    """The imports and the definitions that some code needs, cut from our own source."""
    known = [each for module in _HELPER_SOURCES for each in _definitions(module)]
    by_name = {name: node for name, node, _ in known}
    needed: set[str] = set()
    pending = [user]
    while pending:
        used = {node.id for node in ast.walk(pending.pop()) if isinstance(node, ast.Name)}
        pending += [by_name[name] for name in (used - needed) & by_name.keys()]
        needed |= used
    imports: set[str] = set()
    constants: list[str] = []
    functions: list[str] = []
    for name, node, source in known:
        if name not in needed:
            continue
        if isinstance(node, ast.Import | ast.ImportFrom):
            imports.add(source)
        else:
            (constants if isinstance(node, ast.Assign) else functions).append(source)
    ordered = sorted(imports, key=lambda line: (line.startswith("from"), line))
    return block(ordered), "\n\n\n".join(filter(None, [block(constants), *functions]))


def _definitions(module: ModuleType) -> Iterator[tuple[str, ast.stmt, str]]:
    """Each name that a module binds, with the statement and its source."""
    source = inspect.getsource(module)
    lines = source.split("\n")
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            yield from ((each.name, node, f"import {each.name}") for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module != values.__name__:
            for each in node.names:
                yield each.name, node, f"from {node.module} import {each.name}"
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            first = min(part.lineno for part in [node, *node.decorator_list])
            yield node.name, node, block(lines[first - 1 : node.end_lineno])
        elif isinstance(node, ast.Assign):
            yield ast.unparse(node.targets[0]), node, ast.get_source_segment(source, node) or ""
