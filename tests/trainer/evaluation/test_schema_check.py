"""Data that the rules would read otherwise than a person does is named, and verdicts stay."""

import json
import pickle
from unicodedata import normalize

import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from rulecast import RuleSet
from rulecast.cli.app import app
from rulecast_stream.columns.secrets import DEFAULT_SECRETS
from rulecast_stream.datasets.source import open_data
from rulecast_trainer.evaluation.field_stats import FieldStats
from rulecast_trainer.evaluation.schema_check import SchemaCheck

DECOMPOSED = normalize("NFD", "Zürich")


def rules(field, operator, *value):
    condition = {"field": field, "operator": operator} | ({"value": value[0]} if value else {})
    return RuleSet.from_json(json.dumps({"or": [{"and": [condition]}]}))


@pytest.fixture
def score(tmp_path):
    def run(ruleset, *events):
        paths = tmp_path / "rules.json", tmp_path / "e.jsonl"
        paths[0].write_text(ruleset.to_json(), "utf-8")
        paths[1].write_text("\n".join(map(json.dumps, events)))
        return CliRunner().invoke(app, ["score", *map(str, paths)], catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    ("operator", "value", "found", "words"),
    [
        ("in", ["Zürich"], DECOMPOSED, r"encoded differently: 'Z\xfcrich' and 'Zu\u0308rich'"),
        ("in", [DECOMPOSED], "Zürich", "encoded differently"),
        ("contains", "ür", DECOMPOSED, "encoded differently"),
        ("in", ["GET"], "get", "has 'get' where the rules say 'GET'"),
        ("in", ["GET"], " GET\xa0", "where the rules say 'GET'"),
        ("in", [500], "500.0", "has '500.0' where the rules say '500'"),
        ("in", ["01234"], 1234, "has '1234' where the rules say '01234'"),
        ("contains", "a", ["a"], "'x' is never text"),
        (">", 5, True, "'x' is never a number"),
        (">", 5, "12 ms", "such as '12 ms', that no comparison can read"),
    ],
)
def test_a_value_that_only_looks_like_a_match_is_named(score, operator, value, found, words):
    result = score(rules("x", operator, value), {"x": found})
    assert (result.exit_code, result.stdout) == (0, "")
    assert words in result.stderr


def test_spellings_that_the_rules_tell_apart_need_no_remark(score):
    result = score(rules("x", "in", ["GET", "get"]), {"x": "get"}, {"x": "GET"}, {"x": "PUT"})
    assert (len(result.stdout.splitlines()), result.stderr) == (2, "")


def test_a_secret_is_not_quoted(score):
    result = score(rules("password", "in", ["Hunter"]), {"password": "hunter"})
    assert "another spelling" in result.stderr
    assert "unter" not in result.stderr


def test_a_field_with_decomposed_accents_is_named(score):
    result = score(rules("Zürich", "present"), {DECOMPOSED: 1})
    assert "none of the rules' fields" in result.stderr
    assert result.exit_code == 1


def test_the_statistics_of_parts_add_up():
    listed = [{"and": [{"field": name, "operator": "in", "value": ["x"]}]} for name in "ab"]
    document = RuleSet.from_json(json.dumps({"or": listed})).document
    tables = pa.table({"a": ["x"], "b": [1.5]}), pa.table({"a": ["X"], "b": ["x"]})
    fit = SchemaCheck(document, open_data(tables[0]), DEFAULT_SECRETS)
    for table in tables:
        stats = FieldStats(document)
        [batch] = open_data(table).batches(document.fields)
        stats.add(batch, batch.in_topics(None))
        fit.stats.merge(pickle.loads(pickle.dumps(stats)))
    assert fit.events == 2
    assert [each.partition(";")[0] for each in fit.remarks()] == [
        "'a' has 'X' where the rules say 'x'"
    ]


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame])
def test_flags_warn_of_a_table_with_none_of_the_fields(make):
    with pytest.warns(UserWarning, match=r"none of the rules' fields \('ms'\)") as caught:
        assert rules("ms", ">", 5).flags(make({"latency": [9]})).tolist() == [False]
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_flags_do_not_warn_of_empty_columns_or_of_rules_that_seek_them():
    assert not rules("ms", ">", 5).flags(pa.table({"ms": [float("nan")]})).any()
    assert rules("ms", "missing").flags(pa.table({"other": [1]})).all()
