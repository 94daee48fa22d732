"""The detector with no baseline."""

import pytest

from tests.support.entity_site import EntityWalk, checks, login, request, visits

ATTACKER = "203.0.113.7"


@pytest.mark.parametrize("rate", [0.05, 1, 20])
def test_ordinary_traffic_gives_nothing_on_a_site_of_any_size(rate):
    assert EntityWalk().run(visits(0, 150, rate)) == []


def test_guessing_is_found_in_the_first_minute_and_the_reason_names_the_peers():
    found = EntityWalk().run(visits(0, 5, 5) + [login(0, ATTACKER, f"v{n}") for n in range(30)])
    ((minute, finding),) = found
    assert minute == 0
    assert "compared with its peers" in finding.reason


def test_a_scraper_is_found_for_as_long_as_it_runs():
    scraper = [request(20 + n // 150, ATTACKER) for n in range(150 * 60)]
    found = EntityWalk().run(visits(0, 100) + scraper)
    assert checks(found) == {"address/events"}
    assert [minute for minute, _ in found] == list(range(20, 80))


def test_a_busy_client_that_was_there_from_the_start_is_left_alone():
    proxy = [request(n // 300, ATTACKER, "/a,b", user=f"v{n % 999}") for n in range(300 * 40)]
    assert EntityWalk().run(visits(0, 40) + proxy) == []


def test_the_only_network_is_not_judged():
    events = [login(0, f"10.1.1.{n}", f"u{n}") for n in range(60)]
    assert EntityWalk().run(events) == []


def test_scattered_guessers_do_not_excuse_each_other():
    guesses = [login(20 + n // 8, f"11.0.{k}.1", f"v{n}") for k in range(20) for n in range(8 * 40)]
    found = EntityWalk().run(visits(0, 60) + guesses)
    assert sum(minute == 59 for minute, f in found if f.tests[0].dimension == "address") == 20
