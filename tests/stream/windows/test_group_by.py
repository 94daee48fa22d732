import math
from collections import defaultdict

import numpy as np
import pytest

from rulecast_stream.windows.group_by import GroupBy, KeyIndex, distinct_rows, is_among


@pytest.mark.parametrize("rows", [0, 1, 30, 20_000])
def test_totals_are_those_of_a_dict(rows):
    random = np.random.default_rng(rows)
    keys = random.integers(-20, 20, (3, rows)) << np.array([[0], [31], [58]])
    numbers, examples = random.normal(0, 1e9, rows), random.integers(-2, 3, (rows, 2))
    wanted = random.random(rows) < 0.9
    groups, expected = GroupBy(3, sums=1, example_items=2), defaultdict(list)
    for part in np.array_split(np.arange(rows), 3):
        groups.add(keys[:, part], [part], [numbers[part]], examples[part], wanted[part])
    for row in np.flatnonzero(wanted):
        expected[tuple(keys[:, row])].append(row)

    members = list(expected.values())
    assert list(map(tuple, groups.keys.T)) == list(expected)
    assert groups.counts[0].tolist() == [sum(each) for each in members]
    assert groups.sums[0][:, 0].tolist() == [math.fsum(numbers[each]) for each in members]
    assert groups.examples.tolist() == [min(examples[each].tolist()) for each in members]


def test_finding_a_key_does_not_add_it():
    index = KeyIndex(2)
    assert index.number(np.array([[5, 6, 5], [0, 0, 0]])).tolist() == [0, 1, 0]
    assert index.find(np.array([[6, 6], [1, 0]])).tolist() == [-1, 1]
    assert len(index) == 2


def test_distinct_rows_gives_first_rows_and_groups():
    firsts, groups = distinct_rows([np.array([7, 7, 3, 7]), np.array([1, 1, 1, 2])])
    assert (firsts.tolist(), groups.tolist()) == ([0, 2, 3], [0, 0, 1, 2])


def test_columns_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match="expected 2 keys"):
        KeyIndex(2).number([np.arange(3)])
    with pytest.raises(ValueError, match="each of 3 rows"):
        GroupBy(1).add([np.arange(3)], [np.arange(2)])


@pytest.mark.parametrize("listed", [(), (3, -1, 3), range(0, 900, 2)])
def test_is_among_agrees_with_numpy(listed):
    values = np.arange(-5, 1000)
    assert is_among(values, listed).tolist() == np.isin(values, listed).tolist()
