"""The scans that baseline training runs: a sample for roles, and the totals of a period."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.data_keys import looks_like_data
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.scope import Scope
from rulecast_stream.rules.document import Document
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.activity_counter import ActivityCounter
from rulecast_stream.windows.dimensions import Layout
from rulecast_trainer.pipeline.sampling import draw_sample

ROLE_SAMPLE_ROWS = 4000


def sample_events(source: JobSource, scope: Scope, secrets: Secrets) -> tuple[Columns, int]:
    """A sample with all fields, and the number of events that it was drawn from."""
    sample = draw_sample(source, scope, partial(_may_have_role, secrets), ROLE_SAMPLE_ROWS, seed=0)
    return sample.reservoir.finish().columns(), sample.count.rows


def _may_have_role(secrets: Secrets, field: str) -> bool:
    return not (secrets.is_dropped(field) or looks_like_data(field))


class _CountedActivity:
    """Pickled as `Activity`, since a counter holds compiled rules."""

    def __init__(self, parts: list[Activity]) -> None:
        self.parts = parts
        self.counter: ActivityCounter | None = None

    def __reduce__(self) -> tuple[type["_CountedActivity"], tuple[list[Activity]]]:
        return _CountedActivity, (self.drained(),)

    def drained(self) -> list[Activity]:
        if self.counter:
            self.parts.append(self.counter.drain())
        return self.parts


class _ActivityJob:
    def __init__(
        self, scope: Scope, layout: Layout, rules: Sequence[Document], secrets: Secrets
    ) -> None:
        self._scope, self._new_counter = scope, partial(ActivityCounter, layout, rules, secrets)
        self.projection = replace(scope.projection, fields=self._new_counter().fields)

    def start(self) -> _CountedActivity:
        return _CountedActivity([])

    def add(self, totals: _CountedActivity, batch: EventBatch) -> _CountedActivity:
        if batch.times_ms is None:
            raise InvalidData(
                f"{batch.file or batch.root}: a baseline needs each event's time; "
                "name the field that holds it"
            )
        totals.counter = totals.counter or self._new_counter()
        totals.counter.add(batch.columns, batch.times_ms, self._scope.rows(batch))
        return totals

    def merge(self, earlier: _CountedActivity, later: _CountedActivity) -> _CountedActivity:
        earlier.parts += later.drained()
        return earlier


def count_activity(
    source: JobSource, scope: Scope, layout: Layout, rules: Sequence[Document], secrets: Secrets
) -> Activity:
    return Activity.concatenate(source.run(_ActivityJob(scope, layout, rules, secrets)).drained())
