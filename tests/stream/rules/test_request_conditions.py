"""Routes, families, punctuation, networks, `ends with` and `ignore_case` in the evaluator."""

import ipaddress
import random

import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.kernels import requests
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.datasets.source import open_data
from rulecast_stream.rules.document import parse_document
from rulecast_stream.rules.evaluator import Evaluator, MultiEvaluator
from tests.support import request_cases as cases


def evaluator_of(conditions):
    return Evaluator(parse_document({"format": 2, "or": [{"and": [each]} for each in conditions]}))


def assert_judged_as_defined(conditions, events, verdicts):
    for condition, found in zip(conditions, verdicts.matches.tolist(), strict=True):
        holds, values = cases.predicate_of(condition), [e[condition["field"]] for e in events]
        assert not [v for v, one in zip(values, found, strict=True) if holds(v) != one], condition


def judge(conditions, values):
    events = [{"x": value} for value in values]
    verdicts = evaluator_of(conditions).evaluate(Columns.from_events(events, ["x"]))
    assert_judged_as_defined(conditions, events, verdicts)
    return verdicts


@pytest.mark.parametrize("seed", range(4))
def test_models_evaluated_together_each_judge_as_defined(seed):
    chance = random.Random(seed)
    texts = [cases.random_text(chance) for _ in range(150)]
    values = [*texts, None, 17, 2.5, True, [], {}]
    events = [{field: chance.choice(values) for field in "ab"} for _ in range(1100)]
    models = [
        [cases.random_request_condition(chance, chance.choice("ab"), texts) for _ in range(20)]
        for _ in range(3)
    ]
    columns = Scanner(["b", "other", "a"]).scan(list(map(orjson.dumps, events))).columns

    results = MultiEvaluator(list(map(evaluator_of, models))).evaluate(columns).by_document()

    for conditions, verdicts in zip(models, results, strict=True):
        assert_judged_as_defined(conditions, events, verdicts)


def test_an_address_is_read_as_the_standard_library_reads_it():
    chance = random.Random(0)
    texts = [cases.random_address(chance) for _ in range(5000)]
    exact = [text for text in texts if cases.ip_of(text)][:15]
    lists = [[], exact, *([cases.random_network(chance) for _ in range(n)] for n in (1, 2, 5, 9))]
    conditions = [{"field": "x", "operator": "not in network", "value": each} for each in lists]
    assert 0.3 < judge(conditions, texts).matches[0].mean() < 0.8


def test_a_long_list_of_networks_holds_its_blocks_and_not_the_gaps():
    starts = [ipaddress.ip_address(each) for each in ("10.0.0.0", "2001:db8::")]
    blocks = [f"{s + 8 * n}/{s.max_prefixlen - 2}" for s in starts for n in range(1001)]
    events = [{"x": str(start + n)} for start in starts for n in range(-8, 8016)]
    evaluator = evaluator_of([{"field": "x", "operator": "in network", "value": blocks[::-1]}])
    flagged = evaluator.evaluate(Columns.from_events(events, ["x"])).flagged
    assert flagged.tolist() == [0 <= n < 8008 and n % 8 < 4 for n in range(-8, 8016)] * 2


def test_wildcards_of_any_depth_and_a_route_of_a_million_slashes():
    depths = [1, 2, 31, 32, 33, 64, 65, 5000]
    route = {"field": "x", "of": "route", "operator": "in"}
    conditions = [route | {"value": ["/" * depth + "*", "/é/*"]} for depth in depths]
    judge(conditions, ["/" * size for size in (*range(70), 4999, 5000, 10**6)] + ["/é/a", "/é"])


def test_a_field_is_read_once_for_all_models(monkeypatch):
    calls, write_texts = [], requests.write_texts
    monkeypatch.setattr(requests, "write_texts", lambda *a: calls.append(a) or write_texts(*a))
    route = {"field": "x", "of": "route", "operator": "in", "value": ["/A"]}
    variants = [{}, {"ignore_case": True}, {"operator": "ends with", "value": "a"}]
    evaluator = MultiEvaluator([evaluator_of([route | each]) for each in variants])
    flagged = evaluator.evaluate(Columns.from_events([{"x": "/a?b"}], ["x"])).flagged
    assert (flagged.tolist(), len(calls)) == ([[False], [True], [True]], 1)


def test_a_dictionary_column(tmp_path):
    chance = random.Random(0)
    texts = [cases.random_text(chance) for _ in range(40)] + ["/a" * 400, "/B/1" * 400]
    values = chance.choices([*texts, None], k=1500)
    pq.write_table(pa.table({"x": pa.array(values).dictionary_encode()}), tmp_path / "a.parquet")
    conditions = [cases.random_request_condition(chance, "x", texts) for _ in range(30)]
    [batch] = open_data(tmp_path / "a.parquet").batches(["x"])
    verdicts = evaluator_of(conditions).evaluate(batch.columns)
    assert_judged_as_defined(conditions, [{"x": value} for value in values], verdicts)


def test_a_csv_cell_has_both_spellings_without_case_and_its_route_as_written(tmp_path):
    (tmp_path / "a.csv").write_text("x,n\nTRUE,1\n503.0,1\n5E+1,1\n/Up,1\n10.0.0.1,1\n,1\n")
    expected = [
        ({"operator": "in", "value": ["True", 503, "5e+1"], "ignore_case": True}, [0, 1, 2]),
        ({"operator": "not in", "value": ["503.0", 50, "/UP"], "ignore_case": True}, [0, 4]),
        ({"operator": "ends with", "value": 3}, [1]),
        ({"of": "route", "operator": "in", "value": ["TRUE", "{id}.{id}", "/Up"]}, [0, 1, 3]),
        ({"of": "route", "operator": "in", "value": ["true", "{id}", 503]}, []),
        ({"of": "punctuation", "operator": "in", "value": ["."]}, [1, 4]),
        ({"operator": "not in network", "value": []}, [4]),
    ]
    [batch] = open_data(tmp_path / "a.csv").batches(["x"])
    verdicts = evaluator_of([{"field": "x"} | each for each, _ in expected]).evaluate(batch.columns)
    assert [each.nonzero()[0].tolist() for each in verdicts.matches] == [r for _, r in expected]
