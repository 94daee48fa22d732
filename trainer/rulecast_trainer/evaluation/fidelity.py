"""How well a document's rules agree with their teacher."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from rulecast_stream.columns.columns import Columns, Floats, Mask
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import Period, Projection
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.scope import CountJob, Scope
from rulecast_stream.rules.document import GUARD_PREFIX, Document
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_trainer.evaluation.rule_matches import RuleMatcher, RuleMatches
from rulecast_trainer.teachers.teacher import Teacher

MIN_ANOMALIES_TO_MEASURE = 30
NEAR_CUT = 0.05  # The paper's margin, on a forest's scale of 0 to 1.
# A scan that runs the teacher samples just enough events to expect this many anomalies.
TARGET_ANOMALIES = 1000

_BLOCK_ROWS = 8192


@dataclass(frozen=True)
class Agreement:
    """Confusion counts of the rules against the teacher.

    Learned rules leave to the guards what those flag, so a guard counts where the teacher agrees.
    Its other alerts are only in `alerts`.
    """

    rows: int = 0
    alerts: int = 0
    by_teacher: int = 0
    by_rules: int = 0
    by_both: int = 0
    disagreements_near_cut: int = 0
    anomalies_near_cut: int = 0
    matches: RuleMatches = field(default_factory=RuleMatches)  # Counted by a scan only.

    @classmethod
    def from_scores(cls, scores: Floats, cut: float, by_rules: Mask, alerts: Mask) -> Self:
        by_teacher, near = scores > cut, np.abs(scores - cut) <= NEAR_CUT
        by_rules = by_rules | (alerts & by_teacher)
        masks = alerts, by_teacher, by_rules, by_teacher & by_rules
        near_masks = near & (by_teacher != by_rules), near & by_teacher
        counts: list[Any] = [int(mask.sum()) for mask in (*masks, *near_masks)]
        return cls(len(scores), *counts)

    def __add__(self, other: "Agreement") -> "Agreement":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Agreement(*(left + right for left, right in pairs))

    @property
    def alert_rate(self) -> float:
        return self.alerts / max(self.rows, 1)

    @property
    def f1(self) -> float:
        return 2 * self.by_both / max(self.by_teacher + self.by_rules, 1)

    @property
    def fidelity(self) -> dict[str, float] | None:
        """Precision, recall and F1; None where the teacher flagged too few events."""
        if self.by_teacher < MIN_ANOMALIES_TO_MEASURE:
            return None
        precision, recall = self.by_both / max(self.by_rules, 1), self.by_both / self.by_teacher
        metrics = {"precision": precision, "recall": recall, "f1": self.f1}
        return {name: round(value, 4) for name, value in metrics.items()}

    @property
    def near_cut(self) -> dict[str, float | None]:
        """The share of disagreements near the cut, and the same share for flagging nothing."""
        disagreements = self.by_teacher + self.by_rules - 2 * self.by_both
        return {
            "rules": _share(self.disagreements_near_cut, disagreements),
            "flagging_nothing": _share(self.anomalies_near_cut, self.by_teacher),
        }


class AgreementCounter:
    """Evaluates a document with and without its guards, and compares it with teacher scores."""

    def __init__(self, document: Document) -> None:
        learned = tuple(rule for rule in document.any_of if not rule.id.startswith(GUARD_PREFIX))
        self._with_guards = Evaluator(document)
        self._without_guards = Evaluator(document.model_copy(update={"any_of": learned}))

    def agreement(self, columns: Columns, scores: Floats, cut: float) -> Agreement:
        """Counts only the rows that meet the document's `where`."""
        total = Agreement()
        for rows in np.array_split(np.arange(columns.rows), columns.rows // _BLOCK_ROWS + 1):
            block = columns.take(rows, self._with_guards.fields)
            whole, learned = self._with_guards.evaluate(block), self._without_guards.evaluate(block)
            inside = whole.in_scope
            flags = learned.flagged[inside], whole.flagged[inside]
            total += Agreement.from_scores(scores[rows][inside], cut, *flags)
        return total


class RowSelector(Protocol):
    @property
    def projection(self) -> Projection: ...
    def rows(self, batch: EventBatch) -> Mask: ...


class AgreementJob:
    """A `Job` that scores the selected events with both the teacher and the rules."""

    def __init__(self, teacher: Teacher, document: Document, selector: RowSelector) -> None:
        self._teacher, self._counter, self._selector = teacher, AgreementCounter(document), selector
        self._matcher = RuleMatcher(document)
        self._fields = [*teacher.fields, *document.fields, *self._matcher.fields]
        self.projection = replace(selector.projection, lazy_fields=self._fields)

    def start(self) -> Agreement:
        return Agreement()

    def add(self, total: Agreement, batch: EventBatch) -> Agreement:
        teacher = self._teacher
        for _, columns in batch.blocks(np.flatnonzero(self._selector.rows(batch)), self._fields):
            total += self._counter.agreement(columns, teacher.score(columns), teacher.cut)
            total += Agreement(matches=self._matcher.matches(columns))
        return total

    def merge(self, earlier: Agreement, later: Agreement) -> Agreement:
        return earlier + later


@dataclass(frozen=True)
class _RandomSubset:
    scope: Scope
    share: float

    @property
    def projection(self) -> Projection:
        return self.scope.projection

    def rows(self, batch: EventBatch) -> Mask:
        return self.scope.rows(batch) & (batch.random_keys(0, "fidelity") < self.share)


def measure_agreement(
    source: JobSource, teacher: Teacher, document: Document, period: Period, rate: float
) -> Agreement:
    """Compare on the period's events in scope, sampled down to `TARGET_ANOMALIES` at `rate`."""
    scope = Scope(document.where, document.topics, period)
    count = source.run(CountJob(scope))
    share = TARGET_ANOMALIES / max(rate * count.rows, 1)
    return source.run(AgreementJob(teacher, document, _RandomSubset(scope, share)))


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 4) if whole else None
