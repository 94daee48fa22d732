"""The leading rule of each flagged event, among those of several documents."""

from collections.abc import Sequence

import numpy as np

from rulecast_stream.columns.columns import Columns, Indexes
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.evaluator import Evaluator, MultiEvaluator
from rulecast_stream.windows.dimensions import ABSENT
from rulecast_stream.windows.text_codes import code_of

_OWN, _HAND_WRITTEN, _LEARNED = range(3)


class RuleHitReader:
    """An own rule leads, then one of a hand-written document. Ties go by the model's name.

    Within a document, the first rule of `or` leads, and then the scorecard's with most points.
    """

    def __init__(self, documents: Sequence[Document]) -> None:
        self._evaluator = MultiEvaluator(list(map(Evaluator, documents)))
        self.fields = self._evaluator.fields
        ranked = sorted(
            (_precedence(document, rule), number, rule)
            for number, document in enumerate(documents)
            for rule in range(len(document.any_of) + len(document.scorecard_rules))
        )
        self.texts = [f"{documents[n].model}/{documents[n].rules[r].id}" for _, n, r in ranked]
        self._codes = np.array([*map(code_of, self.texts), ABSENT], np.int64)
        # By document: its rules with the leading one first, and their ranks among all rules.
        self._orders = [
            np.array([(rule, rank) for rank, (_, n, rule) in enumerate(ranked) if n == number]).T
            for number in range(len(documents))
        ]

    def read(self, columns: Columns, times_ms: Indexes) -> Indexes:
        ranks = np.full(columns.rows, len(self.texts))
        by_document = self._evaluator.evaluate(columns, times_ms).by_document()
        for verdicts, order in zip(by_document, self._orders, strict=True):
            if order.size and len(rows := np.flatnonzero(verdicts.flagged)):
                leading = verdicts.matches_at(rows)[order[0]].argmax(axis=0)
                ranks[rows] = np.minimum(ranks[rows], order[1, leading])
        return self._codes.take(ranks)


def _precedence(document: Document, rule: int) -> tuple[int, str, bool, int]:
    kind = _LEARNED if "expected_alert_rate" in document.about else _HAND_WRITTEN
    if (scored := rule - len(document.any_of)) >= 0:
        return kind, document.model, True, -document.scorecard_rules[scored].points
    return _OWN if document.any_of[rule].own else kind, document.model, False, 0
