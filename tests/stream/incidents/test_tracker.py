import pytest

from rulecast_stream.incidents import tracker
from rulecast_stream.incidents.tracker import TrackerState
from rulecast_stream.windows.slices import SliceTest
from tests.support.site_activity import bucket
from tests.support.tracked_site import (
    PAGES,
    TrackedSite,
    client,
    drop,
    finding,
    minute_of,
    offenders,
    request,
    surge,
    where,
)

IP = "203.0.113.7"
GUESSES = [request(IP, user=f"victim{n}") for n in range(100)]
READS = [request(IP, "/search", 200)] * 30
DAY = 1440


def test_an_incident_starts_before_it_is_found_and_ends_with_its_cause():
    site = TrackedSite().run(3, GUESSES).run(7, GUESSES, client(IP)).run(29)
    assert site.incidents[0].status == "open"
    (incident,) = site.run(1).incidents
    assert (incident.status, incident.severity) == ("resolved", "ticket")
    assert (minute_of(incident.started_ms), minute_of(incident.ended_ms)) == (40, 50)
    assert 44 <= minute_of(incident.opened_ms) < 44.5
    assert (incident.events, incident.failures, incident.clients) == (1000, 1000, 1)
    assert [(each.kind, each.value, each.events) for each in incident.offenders] == [
        ("address", IP, 1000)
    ]
    site.assert_exact(incident)


def test_the_start_does_not_reach_back_over_a_calm_to_an_earlier_burst():
    bots = [request(f"100.70.{n}.1") for n in range(20)]
    site = TrackedSite().run(5, GUESSES).run(40).run(2, bots, surge(status=401))
    assert minute_of(site.incidents[0].started_ms) == 85
    assert IP not in offenders(site.incidents[0], "address")


def test_a_flapping_cause_stays_one_incident():
    site, errors = TrackedSite(), [request(f"198.18.{n}.1", "/basket", 503) for n in range(9)]
    for pause in (20, 50, 110):
        site.run(3, errors, surge(status=503)).run(pause)
    (incident,) = site.run(3, errors, surge(status=503)).run(240).incidents
    assert (incident.status, incident.events, incident.offenders) == ("resolved", 108, ())


def test_a_cause_that_returns_hours_later_is_a_new_incident():
    site = TrackedSite().run(3, GUESSES, client(IP)).run(200).run(3, GUESSES, client(IP))
    assert [each.status for each in site.incidents] == ["resolved", "open"]


def test_a_long_window_full_of_a_resolved_attack_opens_nothing():
    site = TrackedSite().run(3, GUESSES, client(IP)).run(60)
    site.run(1, GUESSES[:1], client(IP, window_ms=6 * 3_600_000, actual=301))
    assert len(site.incidents) == 1


def test_neighbours_and_their_network_are_one_incident():
    ips = [f"203.0.113.{n}" for n in range(1, 6)]
    events = [request(ip, "/basket", 402) for ip in ips] * 6
    network = finding("entity", "network/failures", where(network="203.0.113.0/24"), "ticket")
    site = TrackedSite().run(2, events, client(ips[0])).run(2, events, *map(client, ips), network)
    (incident,) = site.run(30).incidents
    assert offenders(incident, "address") == set(ips)
    assert offenders(incident, "network") == {"203.0.113.0/24"}
    assert (incident.severity, incident.events) == ("ticket", 120)
    site.assert_exact(incident)


def test_hundreds_of_clients_past_one_limit_are_one_page():
    ips = [f"100.{n % 200}.{n // 200}.1" for n in range(600)]
    site = TrackedSite().run(3, list(map(request, ips)) * 6, *map(client, ips))
    (incident,) = site.run(30).incidents
    assert (incident.severity, incident.clients) == ("page", 600)
    assert incident.title.endswith("and 599 more")
    site.assert_exact(incident)


def test_clients_that_come_one_by_one_never_add_up_to_a_page():
    site = TrackedSite()
    for ip in (f"100.70.{n}.1" for n in range(25)):
        site.run(1, [request(ip)] * 30, client(ip)).run(5)
    assert [each.severity for each in site.incidents] == ["ticket"]


def test_unrelated_causes_at_once_stay_apart():
    errors = [request(f"198.18.{n}.1", "/basket", 503) for n in range(9)]
    reads = [request("192.0.2.9", "/help", 200)] * 50
    findings = client(IP), surge(status=503), client("192.0.2.9", "events"), drop()
    assert len(TrackedSite().run(3, GUESSES + errors + reads, *findings).incidents) == 4


def test_a_second_scanner_with_other_paths_is_another_incident():
    first, second = (
        [request(ip, f"/{word}{'x' * n}", 404) for n in range(20)]
        for ip, word in ((IP, "old"), ("192.0.2.9", "new"))
    )
    site = TrackedSite().run(20, first, client(IP)).run(2, second, client("192.0.2.9"))
    assert len(site.incidents) == 2


def test_open_incidents_are_limited(monkeypatch):
    monkeypatch.setattr(tracker, "MAX_OPEN", 3)
    ips = [f"100.70.{n}.1" for n in range(5)]
    rows = [request(ip, page, 200) for ip, page in zip(ips, PAGES, strict=True)] * 9
    site = TrackedSite().run(1, rows, *(client(ip, "events") for ip in ips))
    assert len(site.incidents) == 3 and sum(each.events for each in site.incidents) == 45


def test_an_attack_is_not_folded_into_a_change():
    crowd = [request(f"100.70.{n}.1", "/new", 200) for n in range(30)]
    site = TrackedSite().run(3, crowd, surge("info", route="/new"))
    site.run(3, crowd, surge("page", route="/new"))
    assert [each.severity for each in site.incidents] == ["info", "page"]


def test_a_change_is_told_once():
    crowd, site = [request(f"100.70.{n}.1", "/new", 200) for n in range(30)], TrackedSite()
    for _ in range(3):
        site.run(3, crowd, surge("info", route="/new")).run(300)
    assert [(each.severity, each.offenders) for each in site.incidents] == [("info", ())]


def test_a_drop_has_no_signature():
    (incident,) = TrackedSite().run(5, [], drop()).incidents
    assert (incident.signature, incident.offenders, incident.events) == ((), (), 0)


@pytest.mark.parametrize(
    ("events", "tests", "is_normal"),
    [
        (READS, (), True),
        (GUESSES[:5], (), False),
        ([request(IP, "/search?q='", 200)], (SliceTest("marks", "has", (-1,)),), False),
    ],
    ids=["success", "failures", "odd URLs"],
)
def test_only_plain_success_becomes_normal(events, tests, is_normal):
    found = finding("entity", "address/events", where(address=IP) + tests, "ticket")
    site = TrackedSite(per_minute=2).run(1, events, found)
    for _ in range(2 * DAY // 25 + 9):
        site.run(24).run(1, events, found)
    (incident,) = site.incidents
    assert (incident.is_normal, incident.status == "resolved") == (is_normal, is_normal)
    assert ("now normal" in incident.reason) == is_normal
    site.run(1, events, found.model_copy(update={"actual": 1000}))
    assert len(site.incidents) == 1 + is_normal


def test_a_nightly_job_stops_opening_incidents():
    site = TrackedSite(per_minute=2)
    for _ in range(7):
        site.run(2, READS, client(IP, "events")).run(DAY - 2)
    assert [each.is_normal for each in site.incidents] == [False, False, True]


def test_a_restored_tracker_goes_on_as_the_first_would():
    kept, restored = (TrackedSite().run(3, GUESSES, client(IP)) for _ in range(2))
    stored = restored.tracker.state.model_dump_json()
    restored.tracker.state = TrackerState.model_validate_json(stored)
    for site in (kept, restored):
        site.run(3, GUESSES, client(IP), surge(status=401)).run(40).run(2, GUESSES, client(IP))
    assert restored.records == kept.records


def test_a_small_cause_is_counted_exactly_in_a_busy_step():
    site = TrackedSite(per_minute=0)
    site.ordinary = [request(f"10.{n % 250}.{n // 250}.1", "/", 200) for n in range(6000)]
    (incident,) = site.run(6).run(3, GUESSES, client(IP)).run(30).incidents
    assert incident.events == 300
    assert max(len(step) for _, step in site.tracker.state.recent.steps) <= 2100


def test_slow_answers_that_only_attackers_get_are_no_outage():
    events = [request(f"203.0.113.{n}", "/basket", 402, ms=3000) for n in range(1, 6)] * 2
    cards = finding("entity", "network/cards", where(network="203.0.113.0/24"), "ticket")
    slow = finding("surge", "surge/slow", (SliceTest("latency", "between", (bucket(1000), 99)),))
    (incident,) = TrackedSite().run(3, events, slow, cards).run(30).incidents
    assert (incident.severity, incident.title) == ("ticket", "network/cards")
