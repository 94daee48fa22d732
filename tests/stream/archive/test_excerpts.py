"""Some of the archive's columns, as a user selects them, never give a wrong verdict in silence."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rulecast
from rulecast_stream.datasets.source import open_data
from rulecast_stream.export.sql.schema_inference import infer_schema
from tests.support.compaction import files_in

EVENTS = [
    {"a": {"b": 9}, "a__b": 1, "c-d": "text"},
    {"a": {"b": 1}, "a__b": 9, "c-d": "text"},
    {"a": {"b": 1}, "a__b": 1, "c-d": 9},
]


def above_5(field):
    condition = {"field": field, "operator": ">", "value": 5}
    return rulecast.RuleSet.from_json(json.dumps({"or": [{"and": [condition]}]}))


@pytest.fixture
def frame(local_archive):
    local_archive.write(EVENTS)
    return pd.read_parquet(files_in(local_archive.folder)[0])


@pytest.mark.parametrize(("field", "row"), [("a.b", 0), ("a__b", 1), ("c-d", 2)])
def test_with_one_of_the_archives_own_columns_names_lead_to_fields(frame, tmp_path, field, row):
    excerpt = frame[["rulecast_rest", "a__b", "a_x5f5f_b", "c_x2d_d"]]
    excerpt.to_parquet(path := tmp_path / "excerpt.parquet")
    rules = above_5(field)

    assert rules.flags(excerpt).nonzero()[0].tolist() == [row]
    assert rules.anomalies(excerpt)["row"].tolist() == [row]
    assert rules.anomalies(path)["row"].to_pylist() == [row]


def test_an_excerpts_time_is_a_field_and_its_offset_is_not(frame):
    excerpt = frame[["rulecast_offset", "rulecast_time", "a__b"]]
    (batch,) = open_data(excerpt, time_field="rulecast_time").batches()
    assert set(batch.fields) == {"a.b", "rulecast_time"}
    assert batch.times_ms.tolist() == [time.value // 10**6 for time in frame["rulecast_time"]]


def test_with_none_of_them_a_rule_refuses_the_archives_name_for_its_field(frame, tmp_path):
    frame[["a__b"]].to_parquet(tmp_path / "bare.parquet")
    frame.to_csv(tmp_path / "whole.csv", index=False)
    for data in frame[["a__b"]], tmp_path / "bare.parquet", tmp_path / "whole.csv":
        with pytest.raises(rulecast.InvalidData, match=r"no field 'a\.b', but a column 'a__b'"):
            above_5("a.b").anomalies(data)
    with pytest.raises(rulecast.InvalidData, match="rulecast_rest"):
        above_5("a.b").flags(frame[["a__b"]])


@pytest.mark.parametrize("own", [[], ["rulecast_time"]])
def test_sql_does_not_take_an_excerpts_field_for_missing(frame, tmp_path, own):
    frame[[*own, "a__b"]].to_parquet(path := tmp_path / "excerpt.parquet")
    with pytest.raises(rulecast.InvalidData, match="the archive's"):
        infer_schema(str(path), above_5("a.b").document)


def test_reading_all_fields_remarks_once_on_such_a_name(frame):
    source = open_data(frame[["a__b"]])
    assert [batch.fields for batch in source.batches()] == [("a__b",)]
    list(source.batches())
    list(source.batches(["a__b"]))
    (remark,) = source.skipped.remarks
    assert "'a__b' is read as a field of that name" in remark


@pytest.mark.parametrize("other", [{"a.b": [1, 9]}, {"a": [{"b": 1}, {"b": 9}]}])
def test_a_users_own_columns_keep_their_names(tmp_path, other):
    pq.write_table(pa.table({"a__b": [9, 1]} | other), path := tmp_path / "own.parquet")
    assert above_5("a__b").anomalies(path)["row"].to_pylist() == [0]
    assert above_5("a.b").anomalies(path)["row"].to_pylist() == [1]
