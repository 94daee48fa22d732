import numpy as np
import pytest

from rulecast_stream.config.roles import Roles
from rulecast_stream.rules.document import parse_document
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.slices import select_slice
from rulecast_stream.windows.text_codes import code_of
from tests.support.site_activity import ROLES, MadeUpSite, bucket, changed, on, titles


@pytest.fixture
def site():
    site = MadeUpSite()
    site.learn(240)
    return site


def first_minute(findings):
    return next(minute for minute, found in enumerate(findings, 1) if found)


def test_ordinary_traffic_gives_no_finding_from_its_first_minute():
    assert not any(MadeUpSite(seed=1).run(600))


def test_errors_everywhere_are_one_finding_that_stops_with_them(site):
    findings = site.run(20, lambda step: changed(step, site.some(step, 0.08), status=502))
    assert first_minute(findings) <= 2
    assert titles(findings) <= {"Status 502", "Server errors"}
    assert all(len(found) == 1 and found[0].severity == "page" for found in findings[1:])
    assert not any(site.run(30)[2:])


@pytest.mark.parametrize(
    ("routes", "share", "codes", "title"),
    [
        (["/sign-in"], 1, {"status": 503}, "Status 503 on /sign-in"),
        (["/docs/a", "/docs/b"], 1, {"status": 503}, "Status 503 on /docs/*"),
        (["/find"], 0.1, {"latency": bucket(3000)}, "Slow answers on /find"),
        (["/"], 1, {"size": bucket(20)}, "Small answers on /"),
        (["/find"], 0.5, {"size": bucket(4e6)}, "Large answers on /find"),
        (["/sign-in"], 1, {"status": 404}, "Status 404 on /sign-in across many clients"),
    ],
)
def test_a_fault_is_found_soon_and_its_tests_select_its_events(site, routes, share, codes, title):
    planted = []

    def fault(step):
        rows = on(step, *routes) & site.some(step, share)
        planted.append((changed(step, rows, **codes), rows))
        return planted[-1][0]

    findings = site.run(15, fault)
    assert first_minute(findings) <= 4
    assert titles(findings[5:]) == {title}
    tests = findings[first_minute(findings) - 1][0].tests
    chosen = np.concatenate([select_slice(tests, step) for step, _ in planted])
    wanted = np.concatenate([rows for _, rows in planted])
    assert 2 * (chosen & wanted).sum() / (chosen.sum() + wanted.sum()) > 0.9


def test_an_endpoint_with_a_few_clients_an_hour_is_seen_to_be_down(site):
    findings = site.run(120, lambda step: changed(step, on(step, "/export"), status=503))
    assert titles(findings) == {"Server errors on /export"}


def test_a_second_fault_is_not_hidden_by_the_first(site):
    def one(step):
        return changed(step, on(step, "/find"), status=500)

    site.run(5, one)
    findings = site.run(10, lambda step: changed(one(step), on(step, "/sign-in"), status=503))
    assert len(findings[-1]) == 2
    assert "/sign-in" in " ".join(each.title for each in findings[-1])


@pytest.mark.parametrize("codes", [{"status": 500}, {"status": 401}, {"marks": 4}, {}])
def test_two_clients_cause_no_surge_however_much_they_send(site, codes):
    addresses = site.addresses(2).repeat(200)
    for start_ms, step in site.steps(40):
        step = changed(step, True, status=200)
        step = site.with_requests(step, addresses, "/sign-in", **({"status": 200} | codes))
        assert not site.detector.check(start_ms, step)


def test_a_botnet_is_told_by_its_failures_and_not_again_by_its_route(site):
    findings = site.run(
        10, lambda step: site.with_requests(step, site.addresses(30), "/sign-in", status=401)
    )
    assert titles(findings) == {"Status 401 on /sign-in across many clients"}
    assert findings[0][0].reason.startswith("30 clients got status 401")


def test_a_flood_pages_and_its_end_is_no_drop(site):
    findings = site.run(70, lambda step: site.with_requests(step, site.addresses(300), "/find"))
    assert all(findings)
    assert titles(findings) == {"Flood on /find"}
    assert not any(site.run(60)[1:])


def test_a_crowd_of_usual_visitors_is_at_most_a_change(site):
    findings = site.run(60, lambda _: site.visits(6)) + site.run(60)
    assert titles(findings) == {"More traffic"}
    assert {each.severity for found in findings for each in found} == {"info"}


def test_a_new_route_among_usual_visitors_is_told_once():
    site = MadeUpSite(8)
    site.learn(25 * 60)
    findings = site.run(
        240, lambda step: changed(step, site.some(step, 0.05), route=code_of("/new"))
    )
    assert titles(findings) == {"New route /new"}
    assert {each.severity for found in findings for each in found} == {"info"}
    assert not any(findings[90:])


def test_an_outage_is_caught_with_no_baseline():
    site = MadeUpSite()
    site.run(20)
    assert (
        first_minute(site.run(5, lambda step: changed(step, site.some(step, 0.3), status=503))) <= 2
    )


def test_a_tiny_site_stays_quiet():
    site = MadeUpSite(0.4)
    assert not any(site.run(12 * 60))
    site.learn(25 * 60)
    assert not any(site.run(12 * 60))


def test_a_busy_site_pages_for_a_rare_route_but_not_for_a_small_shift():
    site = MadeUpSite(6000)
    site.run(15)
    assert not any(site.run(3, lambda step: changed(step, site.some(step, 0.001), status=500)))
    findings = site.run(2, lambda step: changed(step, on(step, "/export"), status=503))
    assert titles(findings[:1]) == {"Status 503 on /export"}


def test_events_are_counted_where_there_are_no_clients():
    site = MadeUpSite(roles=Roles(**ROLES.to_dict(), behind_proxy=True))
    assert not any(site.run(120))
    findings = site.run(5, lambda step: changed(step, on(step, "/find"), status=503))
    assert " events got " in findings[-1][0].reason


def test_steps_may_be_shorter_than_a_minute():
    site = MadeUpSite(step_ms=15_000)
    assert not any(site.run(90))
    assert any(site.run(1, lambda step: changed(step, site.some(step, 0.3), status=503)))


def test_a_route_with_an_escape_code_stays_text(site):
    findings = site.run(2, lambda step: site.with_requests(step, site.addresses(99), "/odd\x1b[2J"))
    assert titles(findings) == {"Flood on /odd\\x1b[2J"}


def use_rule(site, **more):
    rule = {"id": "r", "and": [{"field": "ms", "operator": ">", "value": 9}], **more}
    site.detector.use(site.layout, None, [parse_document({"format": 2, "or": [rule]})])
    return code_of("default/r")


def test_an_own_rule_is_a_ticket_for_one_client_and_a_page_for_many(site):
    code = use_rule(site, own=True)
    findings = site.run(
        12, lambda step: site.with_requests(step, site.addresses(1), "/", rule=code)
    )
    assert [found[0].severity for found in findings] == ["ticket"] * 9 + ["page"] * 3
    assert findings[0][0].kind == "rule"
    assert "ms is above 9" in findings[0][0].reason
    assert not any(site.run(3))


def test_a_learned_rule_pages_for_strangers_but_not_for_a_deploy(site):
    code = use_rule(site)
    assert not any(site.run(60, lambda step: changed(step, site.some(step, 0.001), rule=code)))
    (found,) = site.run(
        5, lambda step: site.with_requests(step, site.addresses(8), "/find", rule=code)
    )[-1]
    assert (found.kind, found.severity, found.tests[0].dimension) == ("rule", "page", dim.RULE)
    site.run(40)
    deploy = site.run(60, lambda step: changed(step, True, rule=code))
    assert {each.severity for found in deploy for each in found} == {"info"}


def test_traffic_is_no_surge_beside_the_lone_client_that_a_log_began_with():
    site, lone = MadeUpSite(clients=0), np.array([7])
    site.run(6, lambda step: site.with_requests(step, lone, "/", country=code_of("FI")))

    def visitors(step):
        return site.with_requests(step, site.addresses(12), "/", country=code_of("SE"))

    assert not titles(site.run(240, visitors)) - {"Flood of traffic"}
