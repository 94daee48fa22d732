import numpy as np
import pytest

from rulecast_stream.columns.columns import Columns
from rulecast_stream.services.scorer import missing_fields


@pytest.fixture
def show(monkeypatch, caplog):
    """Shows one watch some events at a time, and gives how often it has warned so far."""
    watch = missing_fields.MissingFieldsMonitor("shop", ["ms", "path"])

    def show(seconds, events):
        monkeypatch.setattr(missing_fields.time, "monotonic", lambda: seconds)
        watch.check(
            Columns.from_events(events, ["other", "ms", "path"]), np.ones(len(events), bool)
        )
        return len(caplog.records)

    return show


def test_events_with_none_of_the_fields_are_told_of_soon_and_then_seldom(show):
    assert show(0, [{"other": 1}] * 9) == 0
    assert show(0, [{"other": 1}]) == 1
    assert show(500, [{}] * 100) == 1
    assert show(601, [{}]) == 2


def test_a_field_that_few_events_have_is_no_cause_until_it_stays_away(show):
    assert show(0, [{}] * 99 + [{"path": "/"}]) == 0
    assert show(59, [{}] * 1000) == 0
    assert show(61, [{}]) == 1
