import pytest

from rulecast_stream.config.training import GateSettings
from rulecast_stream.core.time import DAY_MS
from rulecast_trainer.release.gate import Evidence, ReplayCounts, check_candidate

NOW_MS = 1_798_761_600_000


def failed_check(candidate, live=None, *, events=100_000, f1=0.9, age_ms=0):
    """The budget is 100 alerts in 100,000 events."""
    live_hits = None if live is None else ReplayCounts(live, events)
    evidence = Evidence(0.001, f1, NOW_MS - age_ms, ReplayCounts(candidate, events), live_hits)
    hold = check_candidate(evidence, GateSettings(), NOW_MS)
    return hold and hold.check


@pytest.mark.parametrize(
    ("candidate", "live", "check"),
    [
        (100, 100, None),
        (250, 100, None),
        (40, 100, None),
        (1000, 100, "flood"),
        (1000, None, "flood"),
        (2, 100, "silence"),
        (0, 3, "silence"),
        (0, None, None),
    ],
)
def test_a_rate_far_from_the_budget_is_held(candidate, live, check):
    assert failed_check(candidate, live) == check


@pytest.mark.parametrize(
    ("candidate", "live"), [(1000, 5000), (10, 0), (600, 0), (0, 50_000), (0, 0)]
)
def test_bad_live_rules_are_not_locked_in(candidate, live):
    assert failed_check(candidate, live) is None


def test_silent_live_rules_do_not_excuse_any_flood():
    assert failed_check(20_000, 0) == "flood"


def test_few_events_show_only_a_gross_miss():
    assert failed_check(0, 1, events=1000) is None
    assert failed_check(5, 1, events=1000) is None
    assert failed_check(100, 1, events=1000) == "flood"
    assert failed_check(0, 0, events=0) is None


def test_poor_fidelity_is_held_unless_it_is_unmeasured_or_ends_a_flood():
    assert failed_check(100, 100, f1=0.3) == "fidelity"
    assert failed_check(100, None, f1=0.3) == "fidelity"
    assert failed_check(100, 100, f1=None) is None
    assert failed_check(100, 9000, f1=0.3) is None


def test_stale_data_is_held():
    assert failed_check(100, 100, age_ms=2 * DAY_MS) == "stale"
