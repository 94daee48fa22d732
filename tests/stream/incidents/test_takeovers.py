from tests.support.tracked_site import TrackedSite, client, finding, offenders, request, where

IP = "203.0.113.7"
NEW_PLACE = finding("entity", "account/new_countries/source", where(network="203.0.113.0/24"))


def test_accounts_that_are_entered_and_then_used_page():
    events = [request(IP, path, 200, user=f"u{n}") for n in range(8) for path in ("/a", "/b")]
    (incident,) = TrackedSite().run(2, events, client(IP, "accounts")).incidents
    assert (incident.severity, incident.title) == ("page", "Likely takeover of 8 accounts")


def test_stuffing_stays_a_ticket_and_lists_the_accounts_that_it_entered():
    events = [request(IP, code=302 if n < 3 else 401, user=f"v{n}") for n in range(200)]
    site = TrackedSite().run(3, events, client(IP, "refused_accounts"), NEW_PLACE)
    (incident,) = site.incidents
    assert (incident.severity, offenders(incident, "account")) == ("ticket", {"v0", "v1", "v2"})
    assert incident.reason.endswith("Requests succeeded for 3 accounts")


def test_guessing_that_ends_in_success_pages():
    site = TrackedSite().run(3, [request(IP, user="root")] * 10, client(IP))
    assert site.incidents[0].severity == "ticket"
    (incident,) = site.run(1, [request(IP, code=200, user="root")]).run(30).incidents
    assert (incident.severity, incident.title) == ("page", "Likely takeover of 1 account")


def test_a_rate_limited_client_that_gets_through_is_no_takeover():
    events = [request(IP, code=429, user="app")] * 50 + [request(IP, code=200, user="app")]
    assert TrackedSite().run(3, events, client(IP)).incidents[0].severity == "ticket"
