import random
import tracemalloc

import numpy as np
import pytest

from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.request_columns import Part, read_parts, read_punctuation, read_texts
from rulecast_stream.columns.request_parts import MARKS, family_of, punctuation_of, route_of
from tests.support.request_cases import random_agent, random_url


def assert_read_as_defined(values):
    columns = Columns.from_events([{"x": value} for value in values], ["other", "x"])
    routes, families = (read_texts(columns, "x", of).to_pylist() for of in ("route", "family"))
    for value, *found in zip(values, routes, families, read_punctuation(columns, "x"), strict=True):
        expected = [None, None, -1]
        if isinstance(value, str):
            marks = sum(1 << MARKS.index(mark) for mark in punctuation_of(value))
            expected = [route_of(value), family_of(value), marks]
        assert found == expected, value


@pytest.mark.parametrize("seed", range(3))
def test_the_kernels_read_what_the_definitions_do(seed):
    chance = random.Random(seed)
    values = [make(chance) for make in (random_url, random_agent) for _ in range(2000)]
    values += [None, 7, True, ["/a"], {"a": "/"}]
    assert_read_as_defined(chance.choices(values, k=6000))


@pytest.mark.parametrize("values", [[], [None], [""], [""] * 3, ["1"], ["1/2/3/4/5" * 20]])
def test_the_emptiest_batches_and_the_routes_that_grow_most(values):
    assert_read_as_defined(values)


@pytest.mark.parametrize("piece", ["1/", "a", "a1", "25", "%25", "(", "Gecko ", "1-"])
def test_a_megabyte_of_one_piece(piece):
    """A pass for each piece would not end."""
    assert_read_as_defined(["a%" + piece * (1_000_000 // len(piece)) + "2e"])


def test_rows_that_share_a_long_string_share_its_route():
    long = [f"/{name}" + "/1" * 100_000 for name in "ab"]
    columns = Columns.from_events([{"x": each} for each in long + [None] * 4998], ["x"])
    columns.kinds[:], columns.spans[:] = columns.kinds[0, 0], columns.spans[0, np.arange(5000) % 2]
    parts = [Part("x", "route"), Part("x", "route", is_lowered=True), Part("x", "punctuation")]
    read_parts(Columns(["x"], 1).cells, columns.slots, parts)  # Compiling takes memory too.

    tracemalloc.start()
    texts, _ = read_parts(columns.cells, columns.slots, parts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 10_000_000
    assert texts.span_texts(np.array([4998, 4999])).to_pylist() == list(map(route_of, long))
