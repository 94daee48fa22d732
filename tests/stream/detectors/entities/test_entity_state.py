"""The same totals give the same findings, however they are ordered, sharded or interrupted."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from rulecast_stream.config.settings import Settings
from rulecast_stream.windows.activity import Activity
from tests.support.entity_site import (
    EntityWalk,
    checks,
    counted,
    login,
    own_rule,
    request,
    trained,
    visits,
)

modes = pytest.mark.parametrize("is_trained", [False, True])


@cache
def attacks():
    events = visits(0, 50, 3)
    events += [login(0, f"12.0.{n}.1", f"v{n}", 200, land="DE") for n in range(20)]
    events += [login(15 + n, f"11.0.0.{n}", f"v{n}", 200, land="BR") for n in range(20)]
    events += [request(20 + n // 200, "203.0.113.7") for n in range(4000)]
    events += [login(10 + n // 20, f"11.0.{n % 4 + 1}.9", f"w{n}") for n in range(500)]
    events += [
        request(22 + n // 9, f"13.0.0.{n % 30}", "/buy", 402, card=f"c{n}") for n in range(90)
    ]
    return counted(events)


def walk(is_trained, **more):
    return EntityWalk(trained() if is_trained else (None, ()), **more)


@cache
def expected(is_trained):
    found = walk(is_trained).run_activity(attacks())
    assert checks(found) >= {
        "address/events",
        "address/refused_accounts",
        "network/cards",
        "account/new_countries/source",
    }
    return found


@modes
@pytest.mark.parametrize("shards", [2, 7])
def test_shards_together_find_what_one_does(is_trained, shards):
    assert walk(is_trained, shards=shards).run_activity(attacks()) == expected(is_trained)


@modes
def test_the_order_and_the_splitting_of_rows_change_nothing(is_trained):
    whole = attacks()
    single = whole.take(np.repeat(np.arange(len(whole)), whole.events))
    single = replace(single, events=np.ones(len(single), np.int64))
    shuffled = single.take(np.random.default_rng(0).permutation(len(single)))
    assert walk(is_trained).run_activity(shuffled) == expected(is_trained)


@modes
def test_restarts_change_nothing(is_trained):
    running, found, steps = walk(is_trained, shards=2), [], [s for _, s in attacks().by_step()]
    for first in range(0, len(steps), 7):
        running = running.restarted()
        found += running.run_activity(Activity.concatenate(steps[first : first + 7]))
    assert found == expected(is_trained)


def test_a_kind_whose_measures_have_changed_starts_anew():
    before = EntityWalk()
    before.run([login(0, "10.0.0.1", "a")])
    rules = [own_rule(("events_1h", ">", 1), entity=name) for name in ("address", "account")]
    after = EntityWalk((None, rules), Settings(entities={"address": {"sums": ["amount"]}}))
    after.shards[0].restore(before.shards[0].to_bytes())
    assert checks(after.run([login(1, "10.0.0.1", "a")])) == {"account/rule/mine"}


def test_results_count_what_is_tracked_and_what_the_cap_drops():
    capped = EntityWalk(settings=Settings(entities={"address": {"max_tracked": 200}}), shards=2)
    capped.run([request(0, f"10.{n >> 8}.{n & 255}.1") for n in range(1000)])
    tracked = sum(each.tracked["address"] for each in capped.results)
    assert 100 < tracked <= 200
    assert sum(each.evicted["address"] for each in capped.results) == 1000 - tracked
