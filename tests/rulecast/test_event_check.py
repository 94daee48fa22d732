"""`check` takes an event in any shape that has names, and agrees with `flags`."""

import json
from collections import ChainMap, namedtuple
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from types import MappingProxyType
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rulecast
from rulecast_stream.archive.column_names import column_name

NOON = datetime(2027, 1, 31, 14, 0, 0, 5000, timezone(timedelta(hours=2)))
# Each column has a value and a gap, and a condition that holds only for the value.
COLUMNS = {
    "float": (pd.array([1.5, np.nan], "float32"), ">", 1),
    "int": (pd.array([7, pd.NA], "Int64"), "in", [7]),
    "bool": (pd.array([True, pd.NA], "boolean"), "in", [True]),
    "text": (pd.array(["a", pd.NA], "string"), "in", ["a"]),
    "category": (pd.Categorical(["a", None]), "in", ["a"]),
    "zoned": (pd.to_datetime([NOON, None]), "in", ["2027-01-31T12:00:00.005Z"]),
    "nanos": (np.array([1, "NaT"], "M8[ns]"), "in", ["1970-01-01T00:00:00.000000001Z"]),
    "duration": (pd.to_timedelta(["90s", None]), "in", [90]),
    "day": ([date(2027, 1, 31), None], "in", ["2027-01-31"]),
    "clock": ([time(12, 30), None], "starts with", "12:30:00.000000"),
    "decimal": ([Decimal("2.5"), None], ">", 2),
    "bytes": ([b"901", None], ">", 900),
    "uuid": ([UUID(int=0), None], "starts with", "00000000-"),
    "array": ([np.arange(3), None], "length", 2),
}


def rules_for(field, operator, *value):
    condition = {"field": field, "operator": operator} | ({"value": value[0]} if value else {})
    if operator == "length":
        condition |= {"of": "length", "operator": ">"}
    return rulecast.RuleSet.from_json(json.dumps({"or": [{"and": [condition]}]}))


@pytest.mark.parametrize("name", COLUMNS)
def test_a_row_in_any_shape_gets_the_verdict_of_flags(name):
    values, *test = COLUMNS[name]
    frame = pd.DataFrame({"x": values, "other": ["a", "b"]})
    table = pa.Table.from_pandas(frame)
    shapes = [
        [frame.iloc[0], frame.iloc[1]],
        [frame.iloc[:1], frame.iloc[1:]],
        [row.to_dict() for _, row in frame.iterrows()],
        list(frame.itertuples()),
        [{"x": each} for each in frame["x"].to_numpy()] if name != "int" else table.to_pylist(),
        [{"x": each} for each in table["x"]],
    ]
    if name not in ("uuid", "nanos", "clock"):  # Polars changes their type or unit.
        polars = pl.from_arrow(table)
        shapes += [polars.rows(named=True), [polars[0], polars[1]]]
    for rules, expected in (
        (rules_for("x", *test), [True, False]),
        (rules_for("x", "missing"), [False, True]),
    ):
        assert rules.flags(frame).tolist() == expected
        for rows in shapes:
            assert [rules.check(row) is not None for row in rows] == expected, rows
        assert len({rules.check(rows[expected[1]])["reason"] for rows in shapes}) == 1


@pytest.mark.parametrize("as_given", [str, np.str_, str.encode, pa.scalar])
@pytest.mark.parametrize(
    ("text", "test"),
    [
        ("/a/17?b", {"of": "route", "operator": "in", "value": ["/a/{id}"]}),
        ("/a'b", {"of": "punctuation", "operator": "in", "value": ["'"]}),
        ("curl/8", {"of": "family", "operator": "in", "value": ["curl"]}),
        ("10.0.0.1", {"operator": "in network", "value": ["10.0.0.0/8"]}),
    ],
)
def test_a_request_is_read_from_any_type_of_text(as_given, text, test):
    written = {"format": 2, "or": [{"and": [{"field": "x"} | test]}]}
    assert rulecast.RuleSet.from_json(json.dumps(written)).check({"x": as_given(text)})


@pytest.mark.parametrize("field", ["geo.ms", "x-ms"])
def test_a_row_of_the_archive_is_read_by_its_fields_names(field):
    own = {"topic": "t", "partition": 0, "offset": [0, 1], "time": NOON, "rest": None}
    frame = pd.DataFrame({f"rulecast_{name}": value for name, value in own.items()})
    frame[column_name(field)] = [901, 1]
    rules = rules_for(field, ">", 900)
    assert rules.flags(frame).tolist() == [True, False]
    for rows in (frame.to_dict("records"), frame.itertuples(), [frame[:1], frame[1:]]):
        assert [rules.check(row) is not None for row in rows] == [True, False]


@pytest.mark.parametrize(("field", "flagged"), [("n", [0, 1]), ("a.b", [2]), ("a__b", [3])])
def test_rows_of_both_formats_are_read_with_their_rest(field, flagged):
    own = {"topic": "t", "partition": 0, "offset": 0, "time": NOON}
    old, new = ({prefix + name: own[name] for name in own} for prefix in ("_", "rulecast_"))
    rows = [old | {"_rest": '{"n": 901}'}, new | {"rulecast_rest": '{"n": 901}'}]
    frame = pd.DataFrame([*rows, new | {"a__b": 901}, old | {"a__b": 901, "n": 1}])
    rules = rules_for(field, ">", 900)
    assert rules.flags(frame).nonzero()[0].tolist() == flagged
    for rows in (frame.to_dict("records"), [frame[at : at + 1] for at in range(4)]):
        assert [at for at, row in enumerate(rows) if rules.check(row)] == flagged


def test_a_row_with_only_some_of_the_archives_columns():
    rules = rules_for("a.b", ">", 900)
    assert rules.check({"rulecast_offset": 0, "a__b": 901})
    with pytest.warns(UserWarning, match="'a__b' is read as a field of that name"):
        assert not rules.check({"a__b": 901})
    assert rules.check({"rulecast_offset": 0, "a__b": 1, "a": {"b": 901}})
    assert not rules.check('{"rulecast_offset": 0, "a__b": 901}')


def test_keys_need_not_be_text():
    assert rules_for("user", "missing").check({1: 2})
    assert rules_for("user", "missing").check({"user": {1: pd.NA}, None: 2})
    assert rules_for("user", "present").check({"user": {(1, 2): 3}, b"x": 2})
    assert rules_for("1", "in", [2]).check({1: 2})
    assert rules_for("by_status.503", ">", 1).check({"by_status": {503: 2}})


def test_any_mapping_is_an_object():
    rules = rules_for("request.headers.host", "in", ["a"])
    assert rules.check(ChainMap({"request": {"headers": {"host": "a"}}}))
    assert rules.check({"request": {"headers": MappingProxyType({"host": np.str_("a")})}})


def test_half_of_a_surrogate_pair_does_not_hide_an_event():
    event = json.loads(r'{"q": "\ud83d UNION", "\udc00": 1}')
    rules = rules_for("q", "contains", "UNION")
    assert rules.check(event)["rules"][0]["conditions"][0]["actual"] == "\ufffd UNION"
    assert rules.flags(pd.DataFrame({"q": pd.Series([event["q"]], dtype=object)})).all()


def test_an_event_may_hold_itself():
    event = {"ms": np.int64(5)}
    event["a"] = event["b"] = event
    assert rules_for("ms", ">", 1).check(event)["reason"].startswith("ms is 5")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (None, "got NoneType"),
        ([{"a.b": 1}], "got list"),
        (np.zeros(2), "got ndarray"),
        (pl.DataFrame({"a.b": [1]}).row(0), r"use row\(named=True\)"),
        (pd.DataFrame({"a.b": [1, 2]}), "a table of 2 rows; use flags"),
        (namedtuple("Row", ["a.b"], rename=True)(1), "named by position, and not 'a.b'"),
    ],
)
def test_anything_else_is_refused_with_the_cause(given, cause):
    with pytest.raises(rulecast.InvalidEvent, match=cause):
        rules_for("a.b", "missing").check(given)
