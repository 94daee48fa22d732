import random

import pytest

from rulecast_stream.core.time import DAY_MS, HOUR_MS, MINUTE_MS
from rulecast_stream.detectors.surges.baseline import TrafficBand
from rulecast_stream.detectors.surges.traffic_tracker import TrafficTracker
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import NO_ACTIVITY
from rulecast_stream.windows.slices import equal_to
from rulecast_stream.windows.text_codes import code_of
from tests.support.site_activity import MadeUpSite, changed, on, titles


@pytest.fixture(scope="module")
def learned():
    site = MadeUpSite(20)
    return site.learn(25 * 60), site.now_ms


@pytest.fixture
def site(learned):
    site = MadeUpSite(20, seed=1)
    baseline, site.now_ms = learned
    site.detector.use(site.layout, baseline)
    assert not any(site.run(120))
    return site


def test_a_drop_is_found_soon_and_ends_with_the_recovery(site):
    findings = site.run(90, lambda step: step.take(site.some(step, 0.1)))
    assert all(findings[3:])
    (found,) = findings[-1]
    assert (found.title, found.is_drop, found.tests) == ("Traffic dropped", True, ())
    assert found.actual / found.usual == pytest.approx(0.1, abs=0.03)
    assert not any(site.run(60)[2:])


def test_silence_is_found_with_no_baseline():
    site = MadeUpSite()
    site.run(40)
    assert all(site.run(30, lambda _: NO_ACTIVITY)[3:])


@pytest.mark.parametrize(
    ("expected", "is_found"), [(1.0, True), (0.0, False)], ids=["day", "night"]
)
def test_a_long_silence_is_found_where_most_minutes_are_empty(expected, is_found):
    tracker, dice, changes = TrafficTracker(), random.Random(0), []
    tracker.band = TrafficBand(expected=(expected,), knows_week=True)
    for minute in range(1, 3 * 1440 + 180):
        volume = 3 * (minute < 3 * 1440 and dice.random() < 1 / 3)
        tracker.add(minute * MINUTE_MS, volume, volume, is_complete=True)
        changes.append(tracker.state.change)
    assert not any(changes[:-150])
    assert bool(changes[-1] and changes[-1].is_drop) == is_found


def test_steps_that_may_lack_events_are_never_a_drop(site):
    assert not any(site.run(60, lambda _: NO_ACTIVITY, is_complete=False))
    assert not any(site.run(10, lambda step: step.take(~on(step, "/")), is_complete=False))
    assert not any(site.run(30))


def test_a_slow_decline_is_a_night(site):
    start_ms = site.now_ms
    assert not any(
        site.run(360, lambda _: site.visits(0.6 ** ((site.now_ms - start_ms) / HOUR_MS)))
    )


def test_a_drop_says_which_country_has_gone(site):
    gone = code_of("SE")
    findings = site.run(20, lambda step: step.take(step[dim.COUNTRY] != gone))
    assert titles(findings) == {"Traffic dropped from SE"}
    assert findings[-1][0].tests == (equal_to(dim.COUNTRY, gone),)


def test_a_route_that_has_gone_is_found_while_the_total_holds(site):
    findings = site.run(20, lambda step: step.take(~on(step, "/find")))
    assert titles(findings) == {"Traffic dropped on /find"}
    assert not any(site.run(20)[2:])


def test_a_renamed_route_is_no_drop(site):
    findings = site.run(60, lambda step: changed(step, on(step, "/find"), route=code_of("/new")))
    assert {each.severity for found in findings for each in found} == {"info"}


def test_a_nightly_stop_is_learned_even_though_it_paged_at_first():
    site = MadeUpSite(10)
    first_ms = site.now_ms

    def office_hours(step):
        return step if site.now_ms % DAY_MS < 18 * HOUR_MS else NO_ACTIVITY

    site.learn(24 * 60, office_hours, gaps=[(first_ms + 18 * HOUR_MS, first_ms + DAY_MS)])
    site.detector.restore(MadeUpSite().detector.to_bytes())
    assert not any(site.run(22 * 60, office_hours))
