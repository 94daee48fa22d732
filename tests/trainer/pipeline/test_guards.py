import numpy as np
import pytest

from rulecast_stream.rules.evaluator import Evaluator
from rulecast_trainer.pipeline.guards.fitting import fit_guards, profile_fields
from tests.support.training_data import columns_of, observe, select

ROWS = 2000
random = np.random.default_rng(0)


def fitted(columns, rate, **options):
    profiles = profile_fields(select(columns, has_times=False), observe(columns), rate)
    return fit_guards(profiles, columns.rows, rate, **options)


def guards_for(values, rate=0.005):
    return fitted(columns_of(f=values), rate).document


def flags(guards, values):
    return Evaluator(guards).evaluate(columns_of(f=values)).flagged.tolist()


@pytest.mark.parametrize(
    "values",
    [
        random.normal(size=ROWS),
        random.random(ROWS) * 1e-12,
        np.append(-random.lognormal(10, 2, ROWS), 0.5),
        random.permutation([0] * ROWS + [1] * 20),
        np.array([0, 1] * 500 + [0, 1, 2] * 50 + [0, 1] * 500),
    ],
)
def test_a_thousand_times_the_largest_value_is_flagged_and_nothing_seen_is(values):
    guards = guards_for(values)
    assert flags(guards, [1000 * values.max().item(), 1.5 * values.max().item()]) == [True, False]
    assert not any(flags(guards, values))


@pytest.mark.parametrize(
    "values",
    [
        random.permutation([1] * 1200 + [2, 3, 4, 5, 6, 7] * 130 + [9, 11, 14]),
        np.array([1] * 1200 + [2, 3, 4, 5, 6, 7] * 130 + [14] * 30 + [1] * 200),
        random.integers(-50, 200, ROWS),
        random.normal(-70, 5, ROWS),
        random.lognormal(-9, 0.5, ROWS),
        random.normal(1e7, 10, ROWS),
    ],
)
def test_a_limit_lies_three_times_the_extremes_distance_past_it(values):
    high, distance = values.max(), values.max() - np.median(values)
    probes = [float(high + factor * distance) for factor in (2.9, 3.4)]
    assert flags(guards_for(values), probes) == [False, True]


def test_a_value_far_below_or_negative_for_the_first_time_is_flagged():
    assert flags(guards_for(random.normal(1000, 5, ROWS)), [500, 975]) == [True, False]
    assert flags(guards_for(random.lognormal(3, 1, ROWS)), [-1, 0]) == [True, False]


@pytest.mark.parametrize(
    ("constant", "changed"), [(0, 1), (2.5, 2.4), ("prod", "dev"), (True, False)]
)
def test_a_constant_that_changes_is_flagged_but_not_one_that_vanishes(constant, changed):
    assert flags(guards_for([constant] * ROWS), [changed, constant, None]) == [True, False, False]


def test_a_new_value_in_a_small_closed_set_is_flagged():
    guards = guards_for(random.choice(["GET", "POST"], ROWS))
    assert flags(guards, ["TRACE", "GET", "POST"]) == [True, False, False]


@pytest.mark.parametrize(
    "values",
    [
        ["1.4.0"] * 1970 + ["1.5.0"] * 30,
        ["1.3.0"] * 100 + ["1.4.0"] * 1900,
        ["1.4.0"] * 1000 + ["1.4.0", "1.5.0"] * 500,
        [41] * 1000 + [42] * 1000,
    ],
)
def test_a_set_that_changed_within_the_window_has_no_guard(values):
    assert guards_for(values).rules == ()


def test_a_set_with_a_few_rare_members_is_closed_without_naming_them():
    guards = guards_for(["GET", "POST"] * 1000 + ["PUT", "HEAD", "HEAD", "PATCH"])
    assert flags(guards, ["PUT", "TRACE", "POST"]) == [True, True, False]
    assert b"PUT" not in guards.to_json()


def test_statuses_have_a_set_and_no_limits():
    statuses = ["200"] * 9000 + ["304", "404"] * 400 + ["500"] * 3 + ["403", "416"] * 2
    guards = guards_for(random.permutation(statuses), rate=0.001)
    assert flags(guards, ["503", "404"]) == [True, False]
    assert [each.operator for each in guards.conditions] == ["not in"]


def test_a_set_with_a_long_tail_is_open():
    guards = guards_for(["GET", "POST"] * 1000 + [f"X{n}" for n in range(100)])
    assert flags(guards, ["TRACE", "x" * 99]) == [False, True]


def test_a_set_that_gained_one_value_stays_closed():
    guards = guards_for(["card", "cash"] * 1000 + ["card", "cash", "voucher"] * 50)
    assert flags(guards, ["voucher", "barter"]) == [False, True]


@pytest.mark.parametrize("rows", [500, 5000])
@pytest.mark.parametrize("count", [1, 5, 10])
@pytest.mark.parametrize(
    ("ordinary", "odd"),
    [
        (["customer"], "admin"),
        (["GET", "POST", "PUT"], "TRACE"),
        ([False], True),
        ([200, 404], 503),
        ([0], 1),
        ([2.5], -2.5),
        (random.lognormal(3, 1, 500).tolist(), 1e7),
        (random.lognormal(3, 1, 500).tolist(), 1e308),
        (random.lognormal(3, 1, 500).tolist(), -1),
        (random.normal(size=500).tolist(), -1e4),
        ([0, *[1] * 5], 900),
        (["ok"], "x" * 5000),
        ([f"{n} " + "word " * (n % 9 + 4) for n in range(5000)], "x" * 5000),
        ([[]], [1]),
        ([[1], [1, 2], [1, 2, 3]], [1] * 500),
    ],
)
def test_a_few_odd_events_do_not_make_their_like_normal(ordinary, odd, count, rows):
    chance = np.random.default_rng(0)
    values = [ordinary[index] for index in chance.integers(len(ordinary), size=rows)]
    guards = guards_for(values + [odd] * count, rate=max(5 / rows, 0.001))
    assert flags(guards, [odd, values[0]]) == [True, False]


def test_a_ladder_of_odd_numbers_does_not_lift_the_limit_to_its_top():
    ladder = [100.0 * 3**step for step in range(1, 11)]
    assert all(flags(guards_for([*random.uniform(0, 100, ROWS).tolist(), *ladder]), ladder[3:]))


@pytest.mark.parametrize(("ordinary", "new"), [("customer", "partner"), (5, 5000), (5, -1)])
@pytest.mark.parametrize(("rows", "support"), [(2000, 20), (30_000, 30)])
def test_a_value_with_real_support_is_normal(ordinary, new, rows, support):
    for count, is_flagged in ((support - 1, True), (support, False)):
        values = [ordinary] * (rows - count) + [new] * count
        assert flags(guards_for(values, rate=0.01), [new]) == [is_flagged]


def test_guards_on_heavy_tails_and_rare_values_keep_to_half_the_budget():
    def traffic(chance):
        tails = {f"n{n}": chance.pareto(0.5 + n / 10, 8000) for n in range(5)}
        sets = {f"s{n}": chance.choice(list("abc"), 8000, p=[0.6, 0.3992, 8e-4]) for n in range(12)}
        return columns_of(**tails, **sets)

    training, later = map(traffic, np.random.default_rng(0).spawn(2))
    guards = fitted(training, rate=0.01)
    evaluator = Evaluator(guards.document)
    assert 0 < guards.alert_rate == evaluator.evaluate(training).flagged.mean() < 0.007
    assert evaluator.evaluate(later).flagged.mean() < 0.01


def test_odd_events_that_trip_many_guards_count_once():
    fields = {name: ["usual"] * 5000 + ["odd"] * 10 for name in "abcdefgh"}
    assert len(fitted(columns_of(**fields), rate=0.001).document.rules) == len(fields)


def test_few_rows_make_no_constant():
    assert guards_for(["a"] * 50 + [None] * ROWS).rules == ()


@pytest.mark.parametrize(("count", "is_flagged"), [(10, True), (15, False)])
def test_beside_a_users_teacher_only_a_few_events_are_odd(count, is_flagged):
    columns = columns_of(f=[0] * ROWS + [1] * count)
    profiles = profile_fields(select(columns), observe(columns), 0.05)
    guards = fit_guards(profiles, columns.rows, 0.05, for_given_teacher=True)
    assert flags(guards.document, [1]) == [is_flagged]


@pytest.mark.parametrize("start", [3000, 9940])
@pytest.mark.parametrize("count", [15, 60])
@pytest.mark.parametrize(
    ("ordinary", "odd"),
    [
        (["customer"], "admin"),
        ([False], True),
        ([200, 404], 503),
        ([0], 7),
        ([2.5, 3.5], -1),
        (random.lognormal(3, 1, 500).tolist(), 1e7),
    ],
)
def test_a_burst_of_dozens_does_not_make_its_like_normal(ordinary, odd, count, start):
    picks = np.random.default_rng(0).integers(len(ordinary), size=10_000)
    values = [ordinary[index] for index in picks]
    values[start : start + count] = [odd] * count
    guards = fitted(columns_of(f=values), rate=0.001, burst_span=2000).document
    assert flags(guards, [odd, values[0]]) == [True, False]


@pytest.mark.parametrize(("ordinary", "new"), [("customer", "partner"), (5, 5000)])
@pytest.mark.parametrize("rows", [range(0, 10_000, 250), range(9900, 10_000)])
def test_dozens_at_all_times_or_a_hundred_at_once_are_normal(ordinary, new, rows):
    values = [new if row in rows else ordinary for row in range(10_000)]
    guards = fitted(columns_of(f=values), rate=0.001, burst_span=2000).document
    assert flags(guards, [new]) == [False]


def test_a_boolean_needs_as_much_support_as_any_value():
    values = np.random.default_rng(0).permutation([False] * 30_000 + [True] * 25)
    assert flags(guards_for(values, rate=0.01), [True, False]) == [True, False]


@pytest.mark.parametrize(
    ("common", "rare", "once", "unseen"),
    [([200, 404], [500, 403, 416], 402, 503), (["GET", "POST"], ["PUT", "HEAD"], "PATCH", "TRACE")],
)
def test_codes_stay_closed_however_many_events_their_rare_members_have(common, rare, once, unseen):
    values = np.random.default_rng(0).permutation(common * 5000 + rare * 15 + [once])
    guards = guards_for(values, rate=0.001)
    assert flags(guards, [unseen, once, *rare]) == [True, True] + [False] * len(rare)


def test_a_constant_that_may_be_a_serial_number_is_flagged_only_far_off():
    assert flags(guards_for([812] * ROWS), [813, 900, 0, 5000]) == [False, False, True, True]
    assert flags(guards_for([200] * ROWS), [302, 200]) == [True, False]
