"""What each type of column means to a rule."""

import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from rulecast import InvalidData, RuleSet
from rulecast_stream.columns.arrow.rows import TableRows
from rulecast_stream.rules.document import parse_document

NOON = datetime(2027, 1, 31, 12, tzinfo=UTC)
INF, NAN = float("inf"), float("nan")


def rules(operator, value=None, field="x", **more):
    condition = {"field": field, "operator": operator, **more}
    condition |= {} if value is None else {"value": value}
    return RuleSet(parse_document({"or": [{"and": [condition]}]}))


def map_of(rows, keys=None):
    return pa.array(rows, pa.map_(keys or pa.string(), pa.int64()))


CASES = {
    "NaN is missing": (pa.array([NAN, None, 1.0, INF]), rules("missing"), [1, 1, 0, 0]),
    "infinity is no number": (pa.array([INF, 1.0]), rules(">", 0), [0, 1]),
    "float32 widens": (pa.array([0.1, 0.09], pa.float32()), rules(">", 0.1), [1, 0]),
    "float16 widens": (pa.array(np.float16([1.5, NAN])), rules(">=", 1.5), [1, 0]),
    "a whole float is text": (pa.array([200.0, 200.5]), rules("in", ["200"]), [1, 0]),
    "a huge integer is no text": (
        pa.array([2**64 - 1, 1], pa.uint64()),
        rules("not in", ["x"]),
        [0, 1],
    ),
    "decimals round once": (pa.array([Decimal("0.3"), Decimal("0.4")]), rules("<=", 0.3), [1, 0]),
    "a boolean is text": (pa.array([True, False, None]), rules("not in", ["true"]), [0, 1, 0]),
    "a boolean is no number": (pa.array([True]), rules(">", 0), [0]),
    "timestamps are UTC text": (
        pa.array([NOON, NOON + timedelta(milliseconds=5)], pa.timestamp("ns", "Asia/Tokyo")),
        rules("in", ["2027-01-31T12:00:00Z", "2027-01-31T12:00:00.005Z"]),
        [1, 1],
    ),
    "dates are text": (pa.array([date(2027, 1, 31), None]), rules("in", ["2027-01-31"]), [1, 0]),
    "durations are seconds": (pa.array([timedelta(milliseconds=1500)]), rules(">=", 1.5), [1]),
    "uuids are text": (
        pa.array([uuid.UUID(int=1).bytes], pa.uuid()),
        rules("starts with", "00000000-"),
        [1],
    ),
    "bad binary is present": (pa.array([b"\xff", None]), rules("present"), [1, 0]),
    "bad binary is unreadable": (pa.array([b"\xff", b"ok"]), rules("not in", ["x"]), [0, 1]),
    "length counts code points": (
        pa.array(["é😀", "abc"], pa.string_view()),
        rules("<=", 2, of="length"),
        [1, 0],
    ),
    "length counts items": (pa.array([[1, None], [], None]), rules("<", 2, of="length"), [0, 1, 0]),
    "paths do not enter arrays": (pa.array([[{"a": 1}]]), rules("present", field="x.a"), [0]),
    "categories are their values": (
        pa.array(["7", None, "a", "7"]).dictionary_encode(),
        rules(">", 5),
        [1, 0, 0, 1],
    ),
    "a struct of nulls is missing": (
        pa.array([{"a": None}, {"a": 1.0}, None, {"a": NAN}]),
        rules("present"),
        [0, 1, 0, 0],
    ),
    "a map's last key wins": (
        map_of([[("a", 9), ("a", 1)], [("a", 9)], [], None]),
        rules(">", 5, field="x.a"),
        [0, 1, 0, 0],
    ),
    "a map's keys are text": (map_of([[(4, 9)]], pa.int32()), rules(">", 5, field="x.4"), [1]),
    "a JSON column is parsed": (
        pa.array(['{"a": 9}', '{"a": 1}', None], pa.json_()),
        rules(">", 5, field="x.a"),
        [1, 0, 0],
    ),
    "a JSON column may hold anything": (
        pa.array(
            ['{"a.b": 9}', '{"a": {"b": 9, "c": Infinity}}', "9", '{"a.b": 9', "null"], pa.json_()
        ),
        rules(">", 5, field="x.a.b"),
        [1, 1, 0, 0, 0],
    ),
    "a column of nulls is missing": (pa.nulls(2), rules("missing"), [1, 1]),
}


@pytest.mark.parametrize("case", CASES)
def test_a_column_means_what_its_events_and_messages_mean(case):
    array, rule_set, expected = CASES[case]
    table = pa.record_batch({"x": array})
    assert rule_set.flags(table).tolist() == expected
    assert rule_set.flags(table.slice(1)).tolist() == expected[1:]
    for events in (TableRows(table).events(), TableRows(table).messages()):
        assert [rule_set.check(event) is not None for event in events] == expected


def test_the_longer_literal_key_wins():
    table = pa.table({"x": [{"a": 9}, {"a": 9}, {"a": 1}], "x.a": [1, None, 9]})
    assert rules(">", 5, field="x.a").flags(table).tolist() == [False, True, True]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": [9, "9", None, "-", NAN]}, index=[5, 5, 3, 2, 1]),
        pd.DataFrame({"x": pd.array([9, 9, None, 1, pd.NA], "Int64")}),
        pd.DataFrame({"x": pd.Categorical(["9", "9", None, "a", "a"])}),
        pd.DataFrame({"x": [np.int8(9), Decimal(9), pd.NaT, object(), True]}),
        pl.DataFrame({"x": ["9", "9", None, "a", "a"]}, schema={"x": pl.Categorical}),
        pl.DataFrame({"x": [9, 9, None, 1, 1]}, schema={"x": pl.Int128}),
        pl.DataFrame({"x": [9, "9", None, "-", 1]}, schema={"x": pl.Object}),
    ],
)
def test_frames_keep_each_values_own_type(frame):
    assert rules(">", 5).flags(frame).tolist() == [True, True, False, False, False]


def test_objects_in_a_frame_keep_what_json_has_no_word_for():
    values = [{"a": INF}, {"a": NAN}, {"a": None}, {"a": 10**30}, {"a": NOON}, {"a": np.arange(2)}]
    frame = pd.DataFrame({"x": values})
    assert rules("present", field="x.a").flags(frame).tolist() == [1, 0, 0, 1, 1, 1]
    noon = rules("in", ["2027-01-31T12:00:00Z"], field="x.a")
    assert noon.flags(frame).tolist() == [0, 0, 0, 0, 1, 0]


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, pl.DataFrame])
def test_there_is_one_flag_for_each_row_even_without_the_field(make):
    assert rules("missing").flags(make({"other": [1, 2]})).tolist() == [True, True]
    assert rules("missing").flags(make({"x": []})).tolist() == []


def test_what_is_no_table_is_refused():
    with pytest.raises(InvalidData, match="got list"):
        rules("missing").flags([{"x": 1}])
