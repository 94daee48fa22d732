import numpy as np
import pytest

from rulecast_stream.rules.evaluator import Evaluator
from rulecast_trainer.pipeline.guards import fit_guards, refit_guards
from tests.support.training_data import columns_of, observe, select

ROWS = 2000
random = np.random.default_rng(0)


def guards_for(values, later_values=None):
    columns = columns_of(f=values)
    selection = select(columns, has_times=False)
    features = [*selection.features, *selection.unused]
    guards = fit_guards(features, observe(columns))
    return (
        refit_guards(guards, features, observe(columns), columns_of(f=later_values))
        if later_values
        else guards
    )


def flags(guards, values):
    return Evaluator(guards).evaluate(columns_of(f=values)).flagged.tolist()


@pytest.mark.parametrize(
    "values",
    [
        random.normal(size=ROWS),
        random.pareto(0.7, ROWS),
        random.random(ROWS) * 1e-12,
        np.append(-random.lognormal(10, 2, ROWS), 0.5),
        random.permutation([0] * ROWS + [1]),
        np.array([0, 1] * 500 + [0, 1, 2] * 50 + [0, 1] * 500),
    ],
)
def test_a_thousand_times_the_largest_value_is_flagged_and_nothing_seen_is(values):
    guards = guards_for(values)
    assert flags(guards, [1000 * values.max().item(), 1.5 * values.max().item()]) == [True, False]
    assert not any(flags(guards, values))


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


def test_a_set_with_a_value_too_rare_to_name_is_not_closed():
    guards = guards_for(["GET", "POST"] * 1000 + ["PUT"])
    assert flags(guards, ["PUT", "TRACE", "x" * 99]) == [False, False, True]
    assert b"PUT" not in guards.to_json()


def test_few_rows_make_no_constant():
    assert guards_for(["a"] * 50 + [None] * ROWS).rules == ()


def test_events_outside_the_sample_widen_the_guards():
    assert flags(guards_for(random.normal(size=ROWS), later_values=[90]), [90, 90_000]) == [
        False,
        True,
    ]
    assert flags(guards_for(["GET", "POST"] * 1000, later_values=["PUT"]), ["PUT"]) == [False]
