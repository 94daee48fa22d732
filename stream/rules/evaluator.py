"""The batch evaluator: documents' verdicts for a batch of columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream.clock import now_ms
from stream.rules.columns import Columns, Indexes, Mask
from stream.rules.document import Document
from stream.rules.kernels import match
from stream.rules.kernels.cells import new_scratch
from stream.rules.kernels.match import BLOCK_ROWS, BLOCK_WORDS
from stream.rules.kernels.memory import Bytes
from stream.rules.program import Plan, link

_NO_TIMES = np.empty(0)


@dataclass(frozen=True)
class Verdicts:
    flagged: Mask
    in_scope: Mask  # Rows where every `where` condition holds.
    _bits: Bytes  # By block, then by rule, then a bit for each row.

    @cached_property
    def matches(self) -> Mask:
        """By rule, in the order of `Document.rules`, then by row."""
        blocks, rules, size = self._bits.shape
        by_rule = self._bits.transpose(1, 0, 2).reshape(rules, blocks * size)
        return _unpack(by_rule, len(self.flagged))

    def matches_at(self, rows: Indexes) -> Mask:
        """Some columns of `matches`, at the cost of only those."""
        blocks, within = np.divmod(rows, BLOCK_ROWS)
        bits: Bytes = self._bits[blocks, :, within >> 3] >> (within & 7).astype(np.uint8)[:, None]
        return (bits & 1).view(np.bool_).T

    def matching(self, rule: int) -> Mask:
        """One row of `matches`."""
        return _unpack(self._bits[:, rule].reshape(-1), len(self.flagged))

    def matched_rules(self, row: int) -> list[int]:
        block, within = divmod(row, BLOCK_ROWS)
        bits = self._bits[block, :, within >> 3] & (1 << (within & 7))
        indexes: list[int] = bits.nonzero()[0].tolist()
        return indexes

    def within(self, rows: Mask) -> "Verdicts":
        return Verdicts(self.flagged & rows, self.in_scope & rows, self._bits)


class Evaluator:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.fields = document.fields
        self.plan = Plan(document)
        self.needs_times = any(rule.expires for rule in document.rules)

    def evaluate(self, columns: Columns, times_ms: Indexes | None = None) -> Verdicts:
        """Judge columns that hold at least `fields`. Without times, expiry is judged as of now."""
        return self._alone.evaluate(columns, times_ms)[0]

    @cached_property
    def _alone(self) -> "Panel":
        return Panel([self])


class Panel:
    """Several evaluators in one pass, which costs little more than one."""

    def __init__(self, evaluators: Sequence[Evaluator]) -> None:
        self.fields = tuple(dict.fromkeys(field for each in evaluators for field in each.fields))
        self.needs_times = any(each.needs_times for each in evaluators)
        self._program = program = link([each.plan for each in evaluators], self.fields)
        self._numeric_fields = program.readings[program.readings[:, 0] == match.READ_NUMBER, 1]
        self._lines = len(program.readings) + len(program.limits) + program.classes + 1
        self._rules = [slice(first, where) for first, _, _, where, *_ in program.documents.tolist()]

    def evaluate(self, columns: Columns, times_ms: Indexes | None = None) -> list[Verdicts]:
        slots = np.array([columns.slots[field] for field in self.fields], np.int64)
        columns.convert_strings(slots[self._numeric_fields])
        times = _NO_TIMES
        if self.needs_times:
            times = np.full(columns.rows, now_ms() if times_ms is None else times_ms, np.float64)
        blocks, documents = -(-columns.rows // BLOCK_ROWS), len(self._rules)
        matches = np.empty((blocks, len(self._program.points), BLOCK_WORDS), np.int64)
        verdicts = np.empty((documents, 2, blocks, BLOCK_WORDS), np.int64)
        match.match_documents(
            columns.cells,
            slots,
            times,
            self._program,
            np.empty((self._lines, BLOCK_WORDS), np.int64),
            np.empty((match.MAX_PLANES + 1, BLOCK_WORDS), np.int64),
            np.zeros(BLOCK_ROWS),
            new_scratch(),
            matches,
            verdicts,
        )
        packed = verdicts.reshape(documents, 2, blocks * BLOCK_WORDS).view(np.uint8)
        masks, bits = _unpack(packed, columns.rows), matches.view(np.uint8)
        return [
            Verdicts(masks[index, 0], masks[index, 1], bits[:, rules])
            for index, rules in enumerate(self._rules)
        ]


def _unpack(bits: Bytes, rows: int) -> Mask:
    return np.unpackbits(bits, axis=-1, count=rows, bitorder="little").view(np.bool_)
