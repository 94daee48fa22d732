"""Turning documents into the tables that the matching kernel runs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rulecast_stream.columns.kernels.string_table import build_string_table
from rulecast_stream.core.time import to_ms
from rulecast_stream.jit.simd import PADDING
from rulecast_stream.rules.document import COMPARISONS, MEMBERSHIPS, PRESENCES, Condition, Document
from rulecast_stream.rules.kernels.predicates import (
    READ_LENGTH,
    READ_NUMBER,
    READ_PRESENCE,
    READ_START,
    READ_TIME,
    READ_WITHIN,
    READ_WORD,
    Program,
    Table,
)


class _Test(NamedTuple):
    way: int
    field: str
    operand: Any  # A limit to be above, a set of words, or a text to look for.


class CompiledDocument:
    """One document as tests. It is kept, so that swapping a model does not redo the others."""

    def __init__(self, document: Document) -> None:
        rules = document.rules
        tests: dict[_Test, int] = {}
        rows = []
        for index, group in enumerate([*(rule.conditions for rule in rules), document.where]):
            for condition in group:
                test, is_opposite = _test_of(condition)
                number = tests.setdefault(test, len(tests))
                rows.append((index, 0, number, -is_opposite, -condition.or_missing))
        for index, rule in enumerate(rules):
            if rule.expires:
                expired = _Test(READ_TIME, "", float(to_ms(rule.expires) - 1))
                rows.append((index, 0, tests.setdefault(expired, len(tests)), -1, 0))
        self.tests = list(tests)
        self.conditions = _table(rows, 5)
        self.rules = len(rules)

        points = [rule.points for rule in document.scored]
        first_scored, first_unless = len(document.any_of), len(document.any_of) + len(points)
        self.points = [0] * first_scored + points + [0] * (len(document.unless) + 1)
        self.starts = 0, first_scored, first_unless, len(rules)
        threshold = document.scorecard.threshold if document.scorecard else 1
        threshold -= sum(each for each in points if each < 0)
        top = max(threshold, sum(map(abs, points))).bit_length()
        self.adder = top, 2**top - threshold


def link(plans: Sequence[CompiledDocument], fields: Sequence[str]) -> Program:
    """Documents share their readings and tests, so a field is read once for all of them."""
    by_reading: dict[tuple[int, str], dict[_Test, None]] = defaultdict(dict)
    for plan in plans:
        for test in plan.tests:
            by_reading[test[:2]][test] = None
    numbers = {field: number for number, field in enumerate(fields)}
    operands, readings = _Operands(), []
    lines: dict[_Test, tuple[int, int]] = {}
    for reading, ((way, field), found) in enumerate(by_reading.items()):
        tests = sorted(found) if way < READ_WORD else list(found)
        readings.append((way, numbers.get(field, 0), len(lines), len(lines) + len(tests)))
        for test in tests:
            lines[test] = reading, len(by_reading) + len(lines)
        operands.add(way, numbers.get(field, 0), [test.operand for test in tests])

    conditions, documents, first_rule = [_table([], 5)], [], 0
    for plan in plans:
        own = plan.conditions.copy()
        own[:, 0] += first_rule
        own[:, 1:3] = _table([lines[test] for test in plan.tests], 2)[own[:, 2]]
        conditions.append(own)
        documents.append((*(first_rule + start for start in plan.starts), *plan.adder))
        first_rule += plan.rules + 1
    return Program(
        readings=_table(readings, 4),
        limits=np.array(operands.limits, np.float64),
        operands=_table(operands.spans, 2),
        words=build_string_table(operands.words),
        classes=operands.classes,
        listed=np.array(operands.listed, np.int64),
        needles=np.frombuffer(operands.needles + PADDING, np.uint8),
        conditions=np.concatenate(conditions),
        documents=_table(documents, 6),
        points=np.array([points for plan in plans for points in plan.points], np.int64),
    )


def _test_of(condition: Condition) -> tuple[_Test, bool]:
    """Give the test, and whether the condition is its opposite."""
    field, operator = condition.field, condition.operator
    if operator in COMPARISONS:
        limit = float(condition.value)
        if operator in ("<", ">="):
            limit = math.nextafter(limit, -math.inf)
        way = READ_LENGTH if condition.of else READ_NUMBER
        return _Test(way, field, limit), operator in ("<", "<=")
    if operator in PRESENCES:
        return _Test(READ_PRESENCE, field, 0.0), operator == "missing"
    if operator in MEMBERSHIPS:
        return _Test(READ_WORD, field, frozenset(condition.texts)), operator == "not in"
    way = READ_WITHIN if operator == "contains" else READ_START
    return _Test(way, field, condition.texts[0].encode()), False


class _Operands:
    def __init__(self) -> None:
        self.limits: list[float] = []
        self.spans: list[tuple[int, int]] = []
        self.words: dict[tuple[int, str], int] = {}
        self.classes = 0
        self.listed: list[int] = []
        self.needles = bytearray()

    def add(self, way: int, field: int, operands: list[Any]) -> None:
        if way < READ_WORD:
            self.limits += operands
            self.spans += [(0, 0)] * len(operands)
            return
        pool: Any = self.needles
        if way == READ_WORD:
            pool, operands = self.listed, self._classify(field, operands)
        for operand in operands:
            self.limits.append(0)
            self.spans.append((len(pool), len(pool) + len(operand)))
            pool.extend(operand)

    def _classify(self, field: int, lists: list[frozenset[str]]) -> list[list[int]]:
        """Give each list's classes. However long a list is, it has only a few."""
        lists_of: dict[str, list[int]] = defaultdict(list)
        for index, words in enumerate(lists):
            for word in words:
                lists_of[word].append(index)
        classes: dict[tuple[int, ...], int] = {}
        for word, indexes in lists_of.items():
            self.words[field, word] = classes.setdefault(
                tuple(indexes), self.classes + len(classes)
            )
        self.classes += len(classes)
        of_lists: list[list[int]] = [[] for _ in lists]
        for members, number in classes.items():
            for index in members:
                of_lists[index].append(number)
        return of_lists


def _table(rows: Sequence[tuple[int, ...]], width: int) -> Table:
    return np.array(rows, np.int64).reshape(-1, width)
