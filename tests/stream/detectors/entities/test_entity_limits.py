"""The detector with a baseline."""

import pytest

from rulecast_stream.config.roles import Roles
from rulecast_stream.config.settings import Settings
from rulecast_stream.detectors.entities.judge import MAX_FINDINGS
from rulecast_stream.windows.slices import select_slice
from tests.support.entity_site import (
    GATEWAY,
    MONITOR,
    TODAY,
    EntityWalk,
    checks,
    counted,
    history,
    learn,
    login,
    request,
    trained,
    visits,
)

ATTACKER = "203.0.113.7"
START = TODAY + 30
ATTACKS = {
    "address/refused_accounts": lambda at, n: login(at, ATTACKER, f"v{n}"),
    "address/refusals": lambda at, n: login(at, ATTACKER, None),
    "address/unknown_routes": lambda at, n: request(at, ATTACKER, "/" + "x" * n, 404),
    "address/odd_urls": lambda at, n: request(at, ATTACKER, "/find?q=1%27--"),
    "network/cards": lambda at, n: request(at, f"203.0.113.{n}", "/buy", card=f"c{n}"),
    "account/refused_addresses": lambda at, n: login(at, f"11.0.{n}.1", "admin"),
}


def with_ordinary(events, minutes=90):
    return EntityWalk(trained()).run(visits(TODAY, TODAY + minutes) + events)


def test_an_ordinary_day_and_a_sale_give_nothing():
    sale = visits(TODAY + 300, TODAY + 480, rate=2, seed=1)
    assert with_ordinary(sale, minutes=720) == []


@pytest.mark.parametrize("check", ATTACKS)
def test_an_attack_is_found_at_once_and_until_it_stops(check):
    attack = [ATTACKS[check](START + n // 10, n) for n in range(100)]
    found = with_ordinary(attack)
    assert checks(found) == {check}
    assert [minute for minute, _ in found] == list(range(START, START + 10))
    assert select_slice(found[0][1].tests, counted(attack)).all()


def test_a_finding_gives_the_figures_beside_what_is_usual():
    ((_, finding),) = with_ordinary([login(START, ATTACKER, f"v{n % 40}") for n in range(50)])
    assert (finding.severity, finding.title) == ("ticket", f"Account guessing from {ATTACKER}")
    assert finding.reason == (
        f"{ATTACKER} was refused for 40 accounts in 1 min (50 of 50 requests failed); "
        "the usual most is 1"
    )


def test_slow_guessing_is_found():
    found = with_ordinary([login(START + 6 * n, ATTACKER, "u1") for n in range(40)], minutes=300)
    assert "address/refusals" in checks(found)


def test_an_attack_through_a_gateway_is_judged_by_its_past_and_ends_with_the_attack():
    attack = [login(START + n // 30, GATEWAY, f"v{n}") for n in range(600)]
    found = with_ordinary(attack, minutes=300)
    assert {finding.tests[0].dimension for _, finding in found} == {"address"}
    assert "its own usual most" in found[0][1].reason
    assert found[0][0] == START
    assert found[-1][0] < START + 25


def test_one_attacker_makes_no_finding_of_its_neighbours():
    attack = [login(START + n // 30, ATTACKER, f"v{n}") for n in range(300)]
    neighbours = [login(START + n, f"203.0.113.{n + 100}", f"u{n}") for n in range(2)]
    assert checks(with_ordinary(attack + neighbours)) == {"address/refused_accounts"}


@pytest.mark.parametrize(("ip", "severity"), [(MONITOR, "info"), (ATTACKER, "ticket")])
def test_steady_extra_volume_is_a_change_only_for_a_regular_client(ip, severity):
    found = with_ordinary([request(START + n // 16, ip) for n in range(16 * 60)])
    assert {finding.severity for _, finding in found} == {severity}


def test_a_job_with_a_few_failures_is_heavy_traffic_until_it_has_been_learned():
    def job(start):
        return [login(start + n // 60, ATTACKER, None, 200 if n % 20 else 409) for n in range(1500)]

    assert checks(with_ordinary(job(START))) == {"address/events"}
    assert EntityWalk(learn(history() + job(100))).run(job(START)) == []


@pytest.mark.parametrize(("url", "plain"), [("/list?by[]=a,b:c", 0), ("/go?to=https://a", 4)])
def test_new_punctuation_in_ordinary_visits_is_no_attack(url, plain):
    visit = [request(START, ATTACKER, url)] + [request(START, ATTACKER)] * plain
    assert with_ordinary(visit * 8) == []


def test_a_declared_entity_gets_limits_for_its_sums():
    settings = Settings(entities={"shop": {"field": "shop", "sums": ["refund"]}})
    usual = [{"minute": m, "shop": f"s{m % 90}", "refund": 20 + m % 7} for m in range(3000)]
    walk = EntityWalk(learn(usual, settings, Roles()), settings, roles=Roles())
    events = [{"minute": 3000, "shop": "s1", "refund": 25}]
    ((_, finding),) = walk.run([*events, {"minute": 3000, "shop": "s\x1b2", "refund": 900.5}])
    assert finding.reason.startswith("shop s\\x1b2 had a total refund of 900 in 1 h;")


def test_events_with_only_a_client_and_a_target_are_judged():
    roles = Roles(client="ip", target="url")
    sweep = [request(TODAY, ATTACKER, f"host-{n}") for n in range(200)]
    ((_, finding),) = EntityWalk(learn(history(), roles=roles), roles=roles).run(sweep)
    assert finding.check == "address/targets"


def test_of_very_many_offenders_the_busiest_are_reported():
    def attack(n, count):
        return [login(TODAY, f"11.{n >> 8}.{n & 255}.1", None)] * count

    events = [each for n in range(5000) for each in attack(n, 20 if n % 100 == 99 else 10)]
    found = EntityWalk(trained()).run(events)
    assert len(found) == MAX_FINDINGS
    assert sum(finding.actual == 20 for _, finding in found) == 50
