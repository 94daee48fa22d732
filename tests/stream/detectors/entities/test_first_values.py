import numpy as np

from rulecast_stream.detectors.entities.known_values import MEMORY_S, KnownValues
from rulecast_stream.windows.slices import select_slice
from tests.support.entity_site import TODAY, EntityWalk, checks, counted, login, trained, visits

START = TODAY + 10


def run(events):
    known = [login(TODAY, f"12.0.{n}.1", f"v{n}", 200, land="DE") for n in range(40)]
    return EntityWalk(trained()).run(known + visits(TODAY, TODAY + 60) + events)


def test_travellers_are_nothing():
    lands = ["BR", "BR", "JP", "KE", "NZ"]
    events = [login(START + n, f"11.0.{n}.1", f"v{n}", 200, land=x) for n, x in enumerate(lands)]
    assert run(events) == []


def test_three_accounts_with_a_new_country_from_one_network_page():
    attack = [login(START + 2 * n, f"11.0.0.{n}", f"v{n}", 200, land="BR") for n in range(6)]
    (minute, finding), *_ = run(attack)
    assert (minute, finding.severity) == (START + 4, "page")
    assert finding.title == "Possible account takeovers from 11.0.0.0/24"
    assert select_slice(finding.tests, counted(attack)).all()
    assert not select_slice(finding.tests, counted(visits(0, 60))).any()


def test_many_accounts_with_one_new_country_page_wherever_they_come_from():
    attack = [login(START + n, f"11.0.{n}.1", f"v{n}", 200, land="BR") for n in range(10)]
    found = run(attack)
    assert checks(found) == {"account/new_countries/value"}
    assert select_slice(found[-1][1].tests, counted(attack)).all()


def test_failed_attempts_and_new_accounts_bring_no_new_value():
    failed = [login(START, f"11.0.{n}.1", f"v{n}", land="BR") for n in range(10)]
    signed_up = [login(START, f"11.1.{n}.1", f"w{n}", 200, land="BR") for n in range(10)]
    assert run(failed + signed_up) == []


def add(known, entity, value, time_s):
    known.tidy(time_s)
    return bool(known.add(*(np.array([each]) for each in (entity, value, time_s)))[1][0])


def test_a_value_is_new_again_after_a_month_without_it():
    known, half = KnownValues(100), MEMORY_S // 2 + 20_000
    uses = [(7, 0), (8, 60), (7, half), (7, 2 * half), (8, 2 * half + 60)]
    assert [add(known, 1, *use) for use in uses] == [False, True, False, False, True]


def test_past_the_cap_the_least_recent_values_go():
    known = KnownValues(100)
    for entity in range(1000):
        add(known, entity, 7, entity)
    assert known.to_arrays()["keys"].shape[1] <= 302
    assert [add(known, entity, 8, 2000) for entity in (0, 999)] == [False, True]
