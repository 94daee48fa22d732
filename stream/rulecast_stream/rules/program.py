"""Turning documents into the tables that the matching kernel runs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rulecast_stream.columns.addresses import address_ranges
from rulecast_stream.columns.kernels.string_table import build_string_table
from rulecast_stream.columns.request_columns import Part
from rulecast_stream.columns.request_parts import MARKS, WILDCARD
from rulecast_stream.core.time import to_ms
from rulecast_stream.jit.simd import PADDING
from rulecast_stream.rules.coverage import Coverage
from rulecast_stream.rules.document import COMPARISONS, NETWORKS, PRESENCES, Condition, Document
from rulecast_stream.rules.kernels.tables import (
    READ_ADDRESS,
    READ_CONTAINS,
    READ_IN,
    READ_LENGTH,
    READ_MARKS,
    READ_NUMBER,
    READ_PREFIX,
    READ_PRESENCE,
    READ_SUFFIX,
    READ_TIME,
    Program,
    Table,
)

_SEARCH_MODES = {"starts with": READ_PREFIX, "ends with": READ_SUFFIX, "contains": READ_CONTAINS}
_RANGE_BYTES = 32


class _Test(NamedTuple):
    mode: int
    column: Part
    # A limit to be above, a set of strings, a text to look for, marks' bits, or packed ranges.
    operand: Any


class CompiledDocument:
    """One document as tests. It is reused, so swapping one model does not recompile the others."""

    def __init__(self, document: Document) -> None:
        rules = document.rules
        tests: dict[_Test, int] = {}
        rows = []
        for index, group in enumerate([*(rule.conditions for rule in rules), document.where]):
            for condition in group:
                test, is_negated = _compile_condition(condition)
                number = tests.setdefault(test, len(tests))
                rows.append((index, 0, number, -is_negated, -condition.or_missing))
        for index, rule in enumerate(rules):
            if rule.expires:
                expired = _Test(READ_TIME, Part(""), float(to_ms(rule.expires) - 1))
                rows.append((index, 0, tests.setdefault(expired, len(tests)), -1, 0))
        self.tests = list(tests)
        # The columns that are not simply a field.
        self.parts = [column for _, column, _ in tests if column != Part(column.field)]
        self.conditions = _table(rows, 5)
        self.rules = len(rules)

        points = [rule.points for rule in document.scorecard_rules]
        first_scored, first_unless = len(document.any_of), len(document.any_of) + len(points)
        self.points = [0] * first_scored + points + [0] * (len(document.unless) + 1)
        self.section_starts = 0, first_scored, first_unless, len(rules)
        threshold = document.scorecard.threshold if document.scorecard else 1
        threshold -= sum(each for each in points if each < 0)
        top = max(threshold, sum(map(abs, points))).bit_length()
        self.top_bit_and_bias = top, 2**top - threshold

        coverage = Coverage(document)
        rule_lists, groups = list(coverage.total), []
        for exceptions, covered in coverage.partial:
            start = len(rule_lists)
            rule_lists += exceptions + covered
            groups.append((start, start + len(exceptions), len(rule_lists)))
        self.total_exceptions = len(coverage.total)
        self.rule_lists = np.array(rule_lists, np.int64)
        self.exception_groups = _table(groups, 3)


def link(compiled_documents: Sequence[CompiledDocument], columns: Sequence[Part]) -> Program:
    """Merge documents into one program, in which they share their readings and tests."""
    by_reading: dict[tuple[int, Part], dict[_Test, None]] = defaultdict(dict)
    for compiled in compiled_documents:
        for test in compiled.tests:
            by_reading[test[:2]][test] = None
    numbers = {column: number for number, column in enumerate(columns)}
    operands, readings = _Operands(), []
    bitsets: dict[_Test, tuple[int, int]] = {}
    for reading, ((mode, column), found) in enumerate(by_reading.items()):
        tests, first_test = sorted(found) if mode < READ_IN else list(found), len(bitsets)
        for test in tests:
            bitsets[test] = reading, len(by_reading) + len(bitsets)
        written = [test.operand for test in tests]
        wildcards = 0, 0
        if mode == READ_IN:
            wildcards = operands.add_lists(reading, written, has_wildcards=column.of == "route")
        else:
            operands.add(mode, written)
        readings.append((mode, numbers.get(column, 0), first_test, len(bitsets), *wildcards))

    conditions, documents, first_rule = [_table([], 5)], [], 0
    groups, rule_lists, first_listed = [_table([], 3)], [np.empty(0, np.int64)], 0
    for compiled in compiled_documents:
        linked = compiled.conditions.copy()
        linked[:, 0] += first_rule
        linked[:, 1:3] = _table([bitsets[test] for test in compiled.tests], 2)[linked[:, 2]]
        conditions.append(linked)
        groups.append(compiled.exception_groups + first_listed)
        rule_lists.append(compiled.rule_lists + first_rule)
        sections = (first_rule + start for start in compiled.section_starts)
        total_exceptions = first_listed, first_listed + compiled.total_exceptions
        documents.append((*sections, *compiled.top_bit_and_bias, *total_exceptions))
        first_rule += compiled.rules + 1
        first_listed += len(compiled.rule_lists)
    return Program(
        readings=_table(readings, 6),
        limits=np.array(operands.limits, np.float64),
        operands=_table(operands.spans, 2),
        strings=build_string_table(operands.strings),
        classes=operands.classes,
        list_classes=np.array(operands.list_classes, np.int64),
        needles=np.frombuffer(operands.needles + PADDING, np.uint8),
        ranges=np.frombuffer(operands.ranges, ">u8").astype(np.uint64).reshape(-1, 4),
        conditions=np.concatenate(conditions),
        documents=_table(documents, 8),
        points=np.array(
            [points for compiled in compiled_documents for points in compiled.points], np.int64
        ),
        exception_groups=np.concatenate(groups),
        rule_lists=np.concatenate(rule_lists),
    )


def _compile_condition(condition: Condition) -> tuple[_Test, bool]:
    """Return the test, and whether the condition negates it."""
    field, operator = Part(condition.field), condition.operator
    if operator in COMPARISONS:
        limit = float(condition.value)
        if operator in ("<", ">="):
            limit = math.nextafter(limit, -math.inf)
        mode = READ_LENGTH if condition.of else READ_NUMBER
        return _Test(mode, field, limit), operator in ("<", "<=")
    if operator in PRESENCES:
        return _Test(READ_PRESENCE, field, 0.0), operator == "missing"
    texts, is_negated = condition.compared_texts, operator.startswith("not ")
    if operator in NETWORKS:
        ends = (end for pair in address_ranges(texts) for end in pair)
        packed = b"".join(end.to_bytes(_RANGE_BYTES // 2, "big") for end in ends)
        return _Test(READ_ADDRESS, field, packed), is_negated
    column = Part(condition.field, condition.of, condition.ignore_case)
    if condition.of == "punctuation":
        listed = sum(1 << MARKS.index(mark) for mark in set(texts))
        return _Test(READ_MARKS, column, ~listed if is_negated else listed), False
    if operator in _SEARCH_MODES:
        return _Test(_SEARCH_MODES[operator], column, texts[0].encode()), False
    return _Test(READ_IN, column, frozenset(texts)), is_negated


class _Operands:
    def __init__(self) -> None:
        self.limits: list[float] = []
        self.spans: list[tuple[int, int]] = []
        self.strings: dict[tuple[int, str], int] = {}
        self.classes = 0
        self.list_classes: list[int] = []
        self.needles = bytearray()
        self.ranges = bytearray()

    def add(self, mode: int, operands: list[Any]) -> None:
        self.limits += operands if mode < READ_IN else [0] * len(operands)
        if mode < READ_IN:
            self.spans += [(0, 0)] * len(operands)
        elif mode == READ_MARKS:
            self.spans += [(marks, 0) for marks in operands]
        elif mode == READ_ADDRESS:
            self.spans += [_append(self.ranges, each, _RANGE_BYTES) for each in operands]
        else:
            self.spans += [_append(self.needles, each) for each in operands]

    def add_lists(
        self, reading: int, lists: list[frozenset[str]], *, has_wildcards: bool
    ) -> tuple[int, int]:
        """Return the span in `needles` that tells the wildcards' sizes."""
        classes_by_string, classes_by_list = self._classify(lists)
        self.limits += [0] * len(lists)
        self.spans += [_append(self.list_classes, each) for each in classes_by_list]
        sizes = set()
        for string, number in classes_by_string.items():
            if has_wildcards and string.endswith(WILDCARD):
                self.strings[~reading, string[:-1]] = number
                sizes.add(len(string[:-1].encode()))
            else:
                self.strings[reading, string] = number
        is_size = np.zeros(max(sizes, default=0), np.uint8)
        is_size[[size - 1 for size in sizes]] = 1
        return _append(self.needles, is_size.tobytes())

    def _classify(self, lists: list[frozenset[str]]) -> tuple[dict[str, int], list[list[int]]]:
        """Each string's class and each list's. A class is the strings on exactly the same lists."""
        lists_by_string: dict[str, list[int]] = defaultdict(list)
        for index, strings in enumerate(lists):
            for string in strings:
                lists_by_string[string].append(index)
        classes: dict[tuple[int, ...], int] = {}
        classes_by_string = {
            string: classes.setdefault(tuple(indexes), self.classes + len(classes))
            for string, indexes in lists_by_string.items()
        }
        self.classes += len(classes)
        classes_by_list: list[list[int]] = [[] for _ in lists]
        for members, number in classes.items():
            for index in members:
                classes_by_list[index].append(number)
        return classes_by_string, classes_by_list


def _append(pool: Any, items: Sequence[int], unit: int = 1) -> tuple[int, int]:
    """Return where the items start and end."""
    pool.extend(items)
    return (len(pool) - len(items)) // unit, len(pool) // unit


def _table(rows: Sequence[tuple[int, ...]], width: int) -> Table:
    return np.array(rows, np.int64).reshape(-1, width)
