"""What every kind of guard is fitted from.

A profile holds what is ordinary for a field and the events that lie outside that, in bounded
memory. Profiles of separate parts merge, so a scan of the whole window can replace the sample's.
An event is known by a number of its own, so that one which several guards flag counts once.
These numbers rise with time, and events within `burst_span` of each other are one burst.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

from rulecast_stream.columns.columns import Columns, Floats, Mask
from rulecast_stream.rules.document import Condition, Document
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_trainer.features.encoding import ConditionJson

# With fewer rows, a field's set of values is not taken as complete.
MIN_ROWS_FOR_SET = 200
_SHORT_LIST = 6


class FieldGuard(NamedTuple):
    """Conditions, each of which makes a rule with those of `within`, and the events they flag."""

    conditions: Sequence[ConditionJson] = ()
    events: frozenset[float] = frozenset()
    within: Sequence[ConditionJson] = ()


class Profile(Protocol):
    @property
    def fields(self) -> Sequence[str]:
        """The guarded field, then any other that is read."""

    @property
    def count(self) -> int:
        """The sample's events that it judges."""

    def emptied(self, support: int) -> Self:
        """With no events, and room for as many as that much support takes."""

    def extended(self, columns: Columns, events: Floats) -> Self: ...

    def merged(self, later: Self) -> Self: ...

    def guard(self, support: int | None, burst_span: float = 0) -> FieldGuard:
        """Flags what fewer events than `support` had. None asks for the most lenient guard."""


def rows_meeting(conditions: Sequence[ConditionJson | Condition], columns: Columns) -> Mask:
    where = tuple(map(Condition.model_validate, conditions))
    return Evaluator(Document(where=where)).evaluate(columns).in_scope


def named_if_long(condition: ConditionJson, name: str) -> ConditionJson:
    return condition | {"name": name} if len(condition["value"]) > _SHORT_LIST else condition
