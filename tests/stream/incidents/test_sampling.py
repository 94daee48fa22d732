import numpy as np

from rulecast_stream.incidents.sampling import sample
from rulecast_stream.incidents.tally import Tally
from rulecast_stream.windows.activity import Activity

RNG = np.random.default_rng(0)


def table(addresses, events):
    codes = {"address": addresses, "status": addresses % 3}
    return Activity(0 * events, codes, events, np.zeros((len(events), 3), np.int64))


def totals(activity):
    return sorted(zip(activity["address"].tolist(), activity.events.tolist(), strict=True))


def test_a_sample_keeps_heavy_rows_and_estimates_each_slice():
    events = np.ones(60_000, np.int64)
    events[7] = 10**6
    sampled = sample(table(np.arange(60_000), events), 3000)
    assert len(sampled) == 3000 and (7, 10**6) in totals(sampled)
    assert 18_000 < sampled.events[sampled["status"] == 2].sum() < 22_000


def test_a_sample_does_not_depend_on_how_rows_are_ordered_or_split():
    addresses = RNG.integers(0, 5000, 20_000)
    split = table(addresses, np.ones(20_000, np.int64))
    merged = split.merged()
    shuffled = merged.take(RNG.permutation(len(merged)))
    assert totals(sample(split, 500)) == totals(sample(shuffled, 500))


def test_a_tally_counts_many_clients_closely_and_keeps_the_heaviest():
    tally = Tally()
    for _ in range(10):
        codes = np.append(RNG.integers(0, 2**63, 5000), 42)
        tally.add(codes, np.append(np.ones(5000, np.int64), 3))
    assert tally.heaviest(1) == [(42, 30)] and len(tally.events) <= 4000
    assert 47_000 < tally.distinct < 53_000
