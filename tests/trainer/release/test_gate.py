import pytest

from rulecast_stream.config.training import GateSettings
from rulecast_stream.core.time import DAY_MS
from rulecast_trainer.release.gate import Evidence, IncidentReplay, ReplayCounts, check_candidate

NOW_MS = 1_798_761_600_000


def failed_check(candidate, live=None, *, events=100_000, f1=0.9, age_ms=0, **more):
    """The budget is 100 alerts in 100,000 events."""
    live_hits = None if live is None else ReplayCounts(live, events)
    evidence = Evidence(
        0.001, f1, NOW_MS - age_ms, ReplayCounts(candidate, events), live_hits, **more
    )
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


def test_stale_data_replaces_rules_that_are_older_still():
    assert failed_check(100, 100, age_ms=2 * DAY_MS, live_since_ms=NOW_MS - DAY_MS) == "stale"
    assert failed_check(100, 100, age_ms=2 * DAY_MS, live_since_ms=NOW_MS - 3 * DAY_MS) is None


def test_silence_passes_if_training_found_nothing_unusual_or_it_ends_a_heavy_flood():
    assert failed_check(0, 200, f1=None, unspent=1) is None
    assert failed_check(10, 100, unspent=0.9) is None
    assert failed_check(0, 100, unspent=0.3) == "silence"
    assert failed_check(0, 2000) is None
    assert failed_check(0, 2000, f1=0) == "fidelity"


def test_a_flood_that_the_live_rules_share_does_not_hold_the_candidate():
    assert failed_check(1100, 1000) is None
    assert failed_check(1500, 1000) == "flood"


def test_poor_fidelity_replaces_clearly_poorer():
    assert failed_check(100, 100, f1=0.45, live_f1=0.1) is None
    assert failed_check(100, 100, f1=0.45, live_f1=0.4) == "fidelity"


def test_only_a_flood_is_held_in_favour_of_rules_that_quote_secrets():
    assert failed_check(0, 100, f1=0.1, age_ms=2 * DAY_MS, live_has_secrets=True) is None
    assert failed_check(5000, 100, live_has_secrets=True) == "flood"


def caught(candidate, live, events=1000, id="a1", ends_ms=NOW_MS + DAY_MS):
    return IncidentReplay(id, ReplayCounts(candidate, events), ReplayCounts(live, events), ends_ms)


@pytest.mark.parametrize(
    ("replay", "check"),
    [
        (caught(0, 1000), "incident"),
        (caught(100, 300), "incident"),
        (caught(0, 3, events=3), "incident"),
        (caught(600, 1000), None),
        (caught(0, 50), None),
        (caught(0, 0, events=0), None),
    ],
)
def test_a_candidate_that_would_miss_what_the_live_rules_catch_is_held(replay, check):
    assert failed_check(100, 100, incidents=[replay]) == check


def test_an_incident_does_not_lock_in_live_rules_that_flood_or_hold_secrets():
    assert failed_check(100, 20_000, incidents=[caught(0, 1000)]) is None
    assert failed_check(100, 100, incidents=[caught(0, 1000)], live_has_secrets=True) is None


def test_the_hold_names_the_incident_that_holds_longest():
    usual = ReplayCounts(100, 100_000)
    incidents = [caught(0, 900, id="real", ends_ms=None), caught(0, 900), caught(900, 900, id="b")]
    evidence = Evidence(0.001, None, NOW_MS, usual, usual, incidents=incidents)
    assert "incident real (and 1 other)" in check_candidate(evidence, GateSettings(), NOW_MS).reason
