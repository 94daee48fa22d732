"""The batch evaluator: documents' verdicts for a batch of columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.request_columns import Part, read_parts
from rulecast_stream.columns.spellings import NO_SLOT, tested_cells
from rulecast_stream.core.time import now_ms
from rulecast_stream.jit.bitsets import BLOCK_ROWS, BLOCK_WORDS
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.kernels import match
from rulecast_stream.rules.kernels.predicates import Inputs
from rulecast_stream.rules.kernels.tables import (
    READ_IN,
    READ_LENGTH,
    READ_NUMBER,
    Table,
    new_buffers,
)
from rulecast_stream.rules.program import CompiledDocument, link

_NO_TIMES, _NO_MARKS = np.empty(0), np.empty((0, 0), np.int64)
_ROWS_LISTED_AT_ONCE = 256


@dataclass(frozen=True)
class Verdicts:
    flagged: Mask
    in_scope: Mask  # Rows where every `where` condition holds.
    _matches: Table  # A bitset of rows for each block and rule, shared by all documents.
    _rules: range

    @cached_property
    def matches(self) -> Mask:
        """By rule, in the order of `Document.rules`, then by row.

        A rule does not match the rows that are excused from it by a partial exception.
        """
        return _unpack(self._bitsets.transpose(1, 0, 2), len(self.flagged))

    def matches_at(self, rows: Indexes) -> Mask:
        """`matches[:, rows]`, without unpacking the other rows."""
        blocks, within = np.divmod(rows, BLOCK_ROWS)
        bits = self._bitsets.view(np.uint8)[blocks, :, within >> 3]
        found: Mask = (bits >> (within & 7).astype(np.uint8)[:, None] & 1).view(np.bool_).T
        return found

    def rows_matching(self, rule: int) -> Mask:
        """`matches[rule]`, without unpacking the other rules."""
        return _unpack(self._bitsets[:, rule], len(self.flagged))

    def matched_rules(self, row: int) -> list[int]:
        return next(self.matched_by_row(np.array([row], np.int64)))

    def matched_by_row(self, rows: Indexes) -> Iterator[list[int]]:
        """The rules that each of these rows matched."""
        first_rule, rules = self._rules.start, len(self._rules)
        for first in range(0, len(rows), _ROWS_LISTED_AT_ONCE):
            chunk = np.ascontiguousarray(rows[first : first + _ROWS_LISTED_AT_ONCE], np.int64)
            ends, indexes = np.empty_like(chunk), np.empty(len(chunk) * rules, np.int64)
            match.list_matches(self._matches, first_rule, rules, chunk, ends, indexes)
            matched, start = indexes[: ends[-1]].tolist(), 0
            for end in ends.tolist():
                yield matched[start:end]
                start = end

    @property
    def _bitsets(self) -> Table:
        return self._matches[:, self._rules.start : self._rules.stop]


class MultiVerdicts(NamedTuple):
    """The masks are indexed by document, then by row."""

    flagged: Mask
    in_scope: Mask
    matches: Table
    rules: list[range]

    def by_document(self) -> list[Verdicts]:
        """Views of the same masks."""
        parts = zip(self.flagged, self.in_scope, self.rules, strict=True)
        return [Verdicts(flagged, scope, self.matches, rules) for flagged, scope, rules in parts]

    def restrict_to(self, rows: Mask) -> None:
        """Take all other rows out of scope, in place."""
        np.logical_and(self.flagged, rows, out=self.flagged)
        np.logical_and(self.in_scope, rows, out=self.in_scope)


class Evaluator:
    """Evaluates one document. It ignores `topics`, which `ScoringPipeline` applies."""

    def __init__(self, document: Document) -> None:
        self.fields = document.fields
        self.compiled = CompiledDocument(document)
        self.needs_times = document.has_expiry

    def evaluate(self, columns: Columns, times_ms: Indexes | None = None) -> Verdicts:
        return self._linked.evaluate(columns, times_ms).by_document()[0]

    @cached_property
    def _linked(self) -> "MultiEvaluator":
        return MultiEvaluator([self])


class MultiEvaluator:
    """Evaluates several documents in one pass, which costs little more than one."""

    def __init__(self, evaluators: Sequence[Evaluator]) -> None:
        self.fields = tuple(dict.fromkeys(field for each in evaluators for field in each.fields))
        self.needs_times = any(each.needs_times for each in evaluators)
        self._parts = list(dict.fromkeys(p for each in evaluators for p in each.compiled.parts))
        columns = [*map(Part, self.fields), *self._parts]
        self._program = program = link([each.compiled for each in evaluators], columns)
        numbers = {field: number for number, field in enumerate(self.fields)}
        column_fields = np.array([numbers[column.field] for column in columns], np.int64)
        self._part_fields = column_fields[len(self.fields) :]
        modes, fields = program.readings[:, 0], column_fields[program.readings[:, 1]]
        self._numeric_fields = fields[modes == READ_NUMBER]
        self._text_fields = fields[(modes == READ_LENGTH) | (modes >= READ_IN)]
        self._bitset_count = len(program.readings) + len(program.limits) + program.classes + 1
        self._rules = [range(first, where) for first, _, _, where, *_ in program.documents.tolist()]

    def evaluate(self, columns: Columns, times_ms: Indexes | None = None) -> MultiVerdicts:
        """`columns` hold at least `fields`. Without times, rules expire by the present time."""
        blocks, documents = -(-columns.rows // BLOCK_ROWS), len(self._rules)
        matches = np.empty((blocks, len(self._program.points), BLOCK_WORDS), np.int64)
        verdicts = np.empty((2, documents, blocks, BLOCK_WORDS), np.int64)
        match.match_documents(
            self._inputs(columns, times_ms),
            self._program,
            np.empty((self._bitset_count, BLOCK_WORDS), np.int64),
            np.empty((match.MAX_PLANES, BLOCK_WORDS), np.int64),
            new_buffers(len(self._program.limits)),
            matches,
            verdicts,
        )
        masks = _unpack(verdicts, columns.rows)
        return MultiVerdicts(masks[0], masks[1], matches, self._rules)

    def _inputs(self, columns: Columns, times_ms: Indexes | None) -> Inputs:
        slots = np.array([columns.slots[field] for field in self.fields], np.int64)
        columns.convert_strings(slots[self._numeric_fields])
        times = _NO_TIMES
        if self.needs_times:
            times = np.full(columns.rows, now_ms() if times_ms is None else times_ms, np.float64)
        cells, slots = tested_cells(columns, slots, self._text_fields)
        if not self._parts:
            return Inputs(cells, cells, _NO_MARKS, slots, times)
        written = dict(zip(self.fields, slots[0].tolist(), strict=True))
        texts, marks = read_parts(cells, written, self._parts)
        # A second spelling is that of a number or a boolean: in lower case, and with no `of`.
        part_slots = np.where([not p.of for p in self._parts], slots[:, self._part_fields], NO_SLOT)
        part_slots[0] = len(cells.kinds) + np.arange(len(self._parts))
        slots = np.ascontiguousarray(np.hstack([slots, part_slots]))
        return Inputs(cells, texts.cells, marks, slots, times)


def _unpack(bitsets: Table, rows: int) -> Mask:
    """Replace the last two axes, blocks and their words, with one boolean for each row."""
    words = bitsets.reshape(*bitsets.shape[:-2], bitsets.shape[-2] * BLOCK_WORDS)
    return np.unpackbits(words.view(np.uint8), -1, rows, "little").view(np.bool_)
