import pytest

from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import MINUTE_MS, to_iso
from rulecast_stream.incidents.engine import IncidentEngine
from rulecast_stream.incidents.series_findings import finding_of_alert, locate_alert
from rulecast_stream.windows.activity import NO_ACTIVITY
from tests.support.tracked_site import PAGES, START_MS, TrackedSite, request

ERRORS = {"field": "code", "operator": ">=", "value": 500}


def alert(actual, expected, status="open", events=None, **settings):
    side = "above" if actual > expected else "below"
    anomaly = {
        "status": status,
        "time": to_iso(START_MS + 40 * MINUTE_MS),
        "source": {"series": "traffic", "key": None},
        "reason": f"traffic is {side} its band",
        "band": {"actual": actual, "expected": expected, "events": events},
        "incident": {"id": "first", "side": side},
    }
    return finding_of_alert(anomaly, SeriesSettings(**settings))


def located(site, *figures, **settings):
    return locate_alert(alert(*figures, **settings), site.tracker.state.recent, site.layout)


def test_a_rise_in_one_place_is_named_and_selected():
    site = TrackedSite().run(5, [request(f"100.70.{n}.1", "/search", 200) for n in range(60)])
    found = located(site, 400, 100)
    assert found.reason.endswith("100% of the change is in route /search")
    assert site.selects(site.run(1, [], found).incidents[0], site.planted) == 1


def test_a_rise_everywhere_is_a_change():
    crowd = [request(f"100.70.{n}.1", PAGES[n % 5], 200) for n in range(60)]
    found = located(TrackedSite().run(5, crowd), 400, 100)
    assert (found.severity, found.tests) == ("info", ())


def test_a_drop_in_one_place_is_named():
    site = TrackedSite(per_minute=100)
    site.ordinary = [each for each in site.ordinary if each["path"] != "/help"]
    found = located(site.run(5), 5 * len(site.ordinary), 500)
    assert found.is_drop and "route /help" in found.reason


def test_a_share_is_located_among_the_events_that_it_counts():
    site = TrackedSite()
    site.ordinary += [request("198.18.1.1", page, 500) for page in PAGES]
    site.tracker.state.recent.steps.clear()
    site.tracker.state.recent.end_ms = site.minute = 0
    noise = [request("192.0.2.1", "/help", 200)] * 20
    site.run(40).run(5, [request(f"198.18.{n}.1", "/basket", 500) for n in range(20)] + noise)
    found = located(site, 125 / 325, 25 / 325, events=325, measure="share", matching=[ERRORS])
    assert "route /basket" in found.reason and found.severity == "page"


@pytest.mark.parametrize("restarts", [False, True])
def test_an_alert_keeps_its_incident_open_until_it_resolves(restarts):
    engine, records = IncidentEngine(Settings()), []
    alerts = {41: [alert(9, 1, measure="mean", field="ms")], 100: [alert(9, 1, "resolved")]}
    for minute in range(140):
        if restarts and minute == 70:
            stored, engine = engine.to_bytes(), IncidentEngine(Settings())
            engine.restore(stored)
        start_ms = START_MS + minute * MINUTE_MS
        records += engine.close_step(start_ms, NO_ACTIVITY, [], alerts.get(minute, ()))
        assert len(engine.open_incidents()) == (41 <= minute < 129)
    assert {each.id for each in records} == {records[0].id}
    assert records[-1].ended_ms == START_MS + 100 * MINUTE_MS
