import pytest

from rulecast_stream.config.roles import Roles
from rulecast_stream.windows.dimensions import Layout
from rulecast_stream.windows.slices import SliceTest
from rulecast_stream.windows.text_codes import code_of
from tests.support.tracked_site import (
    ROLES,
    TrackedSite,
    client,
    finding,
    offenders,
    request,
    surge,
    where,
)

IP = "203.0.113.7"


def only_incident(site):
    (incident,) = site.run(30).incidents
    site.assert_exact(incident)
    return incident


def test_a_wide_finding_is_narrowed_to_what_the_attack_shares():
    bots = [request(f"100.70.{n}.1", "/search", 200, ua="curl/8") for n in range(30)]
    site = TrackedSite(per_minute=100).run(10, bots, surge(route="/search"))
    assert all(ip.startswith("100.70.") for ip in offenders(only_incident(site), "address"))


def test_many_routes_of_a_section_are_written_as_the_section():
    routes = [f"/docs/{'x' * n}" for n in range(1, 80)]
    tests = SliceTest("route", "in", tuple(map(code_of, routes))), *where(status=503)
    errors = [request("198.18.1.1", route, 503) for route in routes]
    site = TrackedSite().run(3, errors, finding("surge", "surge/errors", tests))
    assert only_incident(site).signature[0]["and"][0]["value"] == ["/docs/*"]


def test_slow_answers_get_a_round_limit():
    slow = [request(f"198.18.{n}.1", "/search", 200, ms=2300 + n) for n in range(9)]
    tests = SliceTest("latency", "between", (28, 57)), *where(route="/search")
    incident = only_incident(TrackedSite().run(3, slow, finding("surge", "surge/slow", tests)))
    assert {"field": "ms", "operator": ">=", "value": 1000} in incident.signature[0]["and"]
    assert incident.offenders == ()


def test_a_busy_client_is_named_together_with_what_it_does_wrong():
    site = TrackedSite()
    site.ordinary += [request(IP, "/help", 200)] * 60
    only_incident(site.run(40).run(5, [request(IP)] * 10, client(IP)))


@pytest.mark.parametrize("spelling", ["{}:51234", "{}"])
@pytest.mark.parametrize("named", [{"address": IP}, {"network": "203.0.113.0/24"}])
def test_a_client_is_selected_as_the_log_spells_it(spelling, named):
    site = TrackedSite(reshape=lambda each: each | {"ip": spelling.format(each["ip"])})
    found = finding("entity", "client/events", where(**named), "ticket")
    only_incident(site.run(3, [request(IP, "/", 200)] * 30, found))


@pytest.mark.parametrize("forged", [False, True])
def test_a_client_behind_a_proxy_is_selected_by_the_forwarded_field(forged):
    roles = ROLES.overruled_by(Roles(forwarded="xff"))
    site = TrackedSite(
        Layout(roles, trusted_proxies=("10.0.0.0/8",)),
        lambda each: each | {"ip": "10.0.0.1", "xff": each.get("forged", "") + each["ip"]},
    )
    for minute in range(3):
        lies = (f"198.18.{minute}.{n}, " * forged for n in range(30))
        site.run(1, [request(IP, "/", 200, forged=lie) for lie in lies], client(IP, "events"))
    assert offenders(only_incident(site), "address") == {IP}


def test_an_account_that_is_hashed_appears_in_no_signature():
    events = [request(IP, "/", 200, user="ann@example.com")] * 30
    site = TrackedSite().run(1, events)
    step = site.tracker.state.recent.latest
    tests = where(account=int(step["account"][step.events.argmax()]))
    incident = only_incident(site.run(3, events, finding("entity", "account/events", tests)))
    assert b"ann@" not in incident.to_json()


def test_the_attackers_of_a_hashed_account_are_named_in_its_place():
    site = TrackedSite()
    site.ordinary += [request(f"198.18.60.{n}", user=f"u{n}") for n in range(10)]
    site.run(30)
    guesses = [request(f"100.70.{n}.1", user="ann@example.com") for n in range(12)]
    step = TrackedSite().run(1, guesses * 9).tracker.state.recent.latest
    tests = where(account=int(step["account"][step.events.argmax()]))
    only_incident(site.run(1, guesses, finding("entity", "account/refused_addresses", tests)))


def test_a_route_with_an_e_mail_address_is_written_as_its_section():
    errors = [request(f"100.70.{n}.1", f"/people/p{n}@example.com/edit", 200) for n in range(30)]
    only_incident(TrackedSite().run(3, errors, surge(route="/people/{email}/edit")))


def test_a_client_that_cannot_be_named_is_not_taken_for_a_missing_one():
    site = TrackedSite().run(3, [request("x" * 300)] * 30, client("x" * 199 + "…"))
    only_incident(site)
