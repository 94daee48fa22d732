"""The scoring pipeline: a batch of columns in, verdicts and anomalies out.

The scorer, `score`, `backtest`, the release gate, `rules diff` and `RuleSet.flags` all use it, so
they agree on topics, expiry, reasons and ids.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain
from typing import Protocol

import numpy as np

from rulecast_stream.columns.cell_values import CellValues
from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.columns.times import NO_TIME
from rulecast_stream.columns.values import Event
from rulecast_stream.core.time import now_ms
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.evaluator import Evaluator, MultiEvaluator, MultiVerdicts, Verdicts
from rulecast_stream.rules.explain import Anomaly, Explainer, Origin

_ROWS_EXPLAINED_AT_ONCE = 2048
_MAX_MATCHES = 32_000_000  # Rules times rows in one batch. Each takes a byte.


class ScoringInput(Protocol):
    """A batch from Kafka, a file or a table. Only `columns` and `in_topics` are always used."""

    @property
    def columns(self) -> Columns: ...

    @property
    def times_ms(self) -> Indexes | None:
        """Each event's time, for rules that expire. `NO_TIME` and None stand for the present."""

    def in_topics(self, topics: Collection[str] | None) -> Mask:
        """The readable events of these topics. None stands for every topic."""

    def event_reader(self, rows: Indexes, fields: Sequence[str]) -> Callable[[int], Event]:
        """A function that decodes one of these rows, with at least `fields`."""

    def origins(self, rows: Indexes) -> list[Origin]: ...


class ScoringModel:
    """One compiled document. Pipelines reuse it, so replacing a model recompiles no other."""

    def __init__(
        self,
        document: Document,
        *,
        secrets: Secrets = DEFAULT_SECRETS,
        include_fields: Sequence[str] = (),
        group_field: str | None = None,
    ) -> None:
        self.document = document
        self.evaluator = Evaluator(document)
        self.explainer = Explainer(
            document, secrets=secrets, include_fields=include_fields, group_field=group_field
        )


class ScoringPipeline:
    """Scores batches with several models in one pass. It keeps no state, so threads share it."""

    def __init__(self, models: Sequence[ScoringModel]) -> None:
        self._evaluator = MultiEvaluator([model.evaluator for model in models])
        self._explainers = [model.explainer for model in models]
        self._topics = [model.document.topics for model in models]
        self._distinct_topics = set(self._topics)
        groups = filter(None, (explainer.group_field for explainer in self._explainers))
        lazy = (field for each in self._explainers for field in each.lazy_fields)
        # The fields that a batch's columns must hold.
        self.fields = tuple(dict.fromkeys([*self._evaluator.fields, *groups]))
        # With those that are read from flagged events only.
        self.event_fields = tuple(dict.fromkeys([*self.fields, *lazy]))
        self.max_rows = _MAX_MATCHES // (sum(len(model.document.rules) for model in models) + 1)

    def evaluate(self, batch: ScoringInput) -> MultiVerdicts:
        """Unreadable events, and those of other topics, are neither flagged nor in scope."""
        times_ms = batch.times_ms if self._evaluator.needs_times else None
        if times_ms is not None:
            times_ms = np.where(times_ms == NO_TIME, now_ms(), times_ms)
        verdicts = self._evaluator.evaluate(batch.columns, times_ms)
        masks = {topics: batch.in_topics(topics) for topics in self._distinct_topics}
        if len(masks) == 1:
            verdicts.restrict_to(masks[self._topics[0]])
        elif masks:
            verdicts.restrict_to(np.array([masks[topics] for topics in self._topics]))
        return verdicts

    def explain(
        self, batch: ScoringInput, verdicts: Sequence[Verdicts], rows: Indexes
    ) -> Iterator[Anomaly]:
        """An anomaly for each of these rows and each model that flagged it."""
        # `yield from` would add a Python frame's cost to every anomaly.
        return chain.from_iterable(self._explain_by_model(batch, verdicts, rows))

    def _explain_by_model(
        self, batch: ScoringInput, verdicts: Sequence[Verdicts], rows: Indexes
    ) -> Iterator[Iterator[Anomaly]]:
        for first in range(0, len(rows), _ROWS_EXPLAINED_AT_ONCE):
            chunk = rows[first : first + _ROWS_EXPLAINED_AT_ONCE]
            values = CellValues(batch.columns, batch.event_reader(chunk, self.event_fields))
            origins = batch.origins(chunk)
            for explainer, of_model in zip(self._explainers, verdicts, strict=True):
                if len(flagged := of_model.flagged[chunk].nonzero()[0]):
                    own_origins = map(origins.__getitem__, flagged.tolist())
                    yield explainer.explain_rows(values, of_model, chunk[flagged], own_origins)
