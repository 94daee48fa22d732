import random
from collections import Counter

import numpy as np
import pytest

from rulecast_stream.columns.columns import Columns
from rulecast_stream.config.roles import Roles
from rulecast_stream.windows.activity_counter import ActivityCounter
from rulecast_stream.windows.coarsening import OTHER_ROUTES, TEXT_BYTES_PER_ROW, coarsen
from rulecast_stream.windows.dimensions import Layout

LAYOUT = Layout(Roles(client="ip", account="user", url="url", status="status", agent="agent"))
CAP = 2000


def flood(word_chars):
    """Random addresses, URLs and agents, around a scanner, a password guesser and its victim."""
    chance = random.Random(0)

    def word():
        return "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=word_chars))

    for row in range(12_000):
        ip = ".".join(map(str, chance.randbytes(4)))
        yield [
            {"ip": "192.0.2.1", "url": f"/{word()}", "status": 404, "agent": word()},
            {"ip": ip, "url": "/cart", "status": chance.choice([200, 503]), "agent": word()},
            {"ip": ip, "url": f"/{word()}", "status": 404, "user": word()},
        ][row % 3]
        if row % 100 == 0:
            yield {"ip": "192.0.2.2", "url": "/login", "status": 401, "user": word()}
            yield {"ip": ip, "url": "/login", "status": 401, "user": "victim"}


def count(events, max_rows):
    counter = ActivityCounter(LAYOUT, max_rows=max_rows)
    for first in range(0, len(events), 500):
        columns = Columns.from_events(events[first : first + 500], counter.fields)
        offsets = first + np.arange(columns.rows)
        counter.add(columns, np.zeros(columns.rows, np.int64), offsets=offsets)
    return counter.drain(), counter.coarsened_rows


def totals(activity, dimension):
    found = Counter()
    for code, status, events in zip(
        activity[dimension], activity["status"], activity.events, strict=True
    ):
        found[activity.texts.get(code), status] += events
    return found


@pytest.mark.parametrize("word_chars", [8, 150])
def test_past_the_cap_the_heaviest_clients_and_the_busy_routes_keep_their_totals(word_chars):
    events = list(flood(word_chars))
    (exact, none_merged), (coarse, merged) = count(events, 10**6), count(events, CAP)

    assert none_merged == 0 < merged
    assert len(coarse) <= CAP < len(exact)
    assert coarse.texts.texts.nbytes <= CAP * TEXT_BYTES_PER_ROW
    assert coarse.events.sum() == len(events)
    addresses, routes = totals(coarse, "address"), totals(coarse, "route")
    assert (addresses["192.0.2.1", 404], addresses["192.0.2.2", 401]) == (4000, 120)
    assert totals(coarse, "account")["victim", 401] == 120
    for key in (("/cart", 200), ("/cart", 503), ("/login", 401)):
        assert routes[key] == totals(exact, "route")[key]
    assert routes[OTHER_ROUTES, 404] > 6000


def test_coarsening_ignores_the_order_of_rows_and_spares_other_steps():
    activity = count(list(flood(8)), 10**6)[0]
    activity.starts_ms[:100] = 60_000
    shuffled = activity.take(np.random.default_rng(0).permutation(len(activity)))
    results = [coarsen(each, CAP) for each in (activity, shuffled)]
    first, second = (each.take(each.examples[:, 2].argsort()) for each in results)
    assert first.to_bytes() == second.to_bytes()
    assert first.take(slice(100)).to_bytes() == activity.take(slice(100)).to_bytes()
    assert len(first) <= 100 + CAP // 2
