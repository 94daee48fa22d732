import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rulecast_trainer.students.thresholds import shortest_between


@pytest.mark.parametrize(
    ("low", "high", "shortest"),
    [(899.73218, 903.1, 900), (3, 4, 3), (-0.2, 7, 0), (0.01234, 0.01299, 0.0127), (-95, -81, -90)],
)
def test_the_threshold_is_the_shortest_number_in_the_gap(low, high, shortest):
    assert shortest_between(low, high) == shortest


def test_the_gap_above_missing_values_stays_at_minus_infinity():
    assert shortest_between(-math.inf, 5) == -math.inf


@given(st.sets(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2))
def test_the_threshold_separates_any_two_floats(pair):
    low, high = sorted(pair)
    assert low <= shortest_between(low, high) < high
