"""A row is the same row in either format, and in whatever types another tool has stored it."""

import json
import shutil

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rulecast import RuleSet
from rulecast_stream.archive.format import KAFKA_TIME, OFFSET, PARTITION, REST, TIME, TOPIC
from rulecast_stream.core.time import HOUR_MS
from rulecast_stream.datasets.source import open_data
from rulecast_stream.rules.document import parse_document
from rulecast_trainer.evaluation.file_scoring import FileScorer
from tests.support.compaction import events_in, files_in

EVERY_ROW = parse_document(
    {"topics": ["requests"], "or": [{"and": [{"field": "n", "operator": ">=", "value": 0}]}]}
)


def anomalies(data):
    scoring = FileScorer(EVERY_ROW, source := open_data(data))
    found = [each for batch in scoring.batches() for each in scoring.anomalies(batch)]
    assert not source.skipped
    return sorted((each["id"], each["time"], repr(each["source"]["offset"])) for each in found)


def cast(*kinds, names, **options):
    def rewrite(file, copy):
        table = pq.ParquetFile(file).read()
        for name in names:
            column = table[name]
            for kind in kinds:
                column = column.cast(kind)
            table = table.set_column(table.schema.get_field_index(name), name, column)
        pq.write_table(table, copy, **options)

    return rewrite


TIMES, NUMBERS = (KAFKA_TIME, TIME), (PARTITION, OFFSET)
REWRITES = {
    "microseconds": cast(pa.timestamp("us", "UTC"), names=TIMES),
    "nanoseconds": cast(pa.timestamp("ns", "Asia/Tokyo"), names=TIMES),
    "no zone": cast(pa.timestamp("us"), names=TIMES),
    "int96": cast(names=(), use_deprecated_int96_timestamps=True, store_schema=False),
    "epochs": cast(pa.int64(), names=TIMES),
    "times as text": cast(pa.string(), names=TIMES),
    "narrow integers": cast(pa.uint8(), names=NUMBERS),
    "floats": cast(pa.float64(), names=NUMBERS),
    "dictionary": cast(pa.dictionary(pa.int8(), pa.string()), names=[TOPIC]),
    "large strings": cast(pa.large_string(), names=[TOPIC, REST]),
    "binary": cast(pa.binary(), names=[TOPIC]),
    "duckdb": lambda file, copy: duckdb.sql(f"FROM '{file}'").write_parquet(str(copy)),
    "pandas": lambda file, copy: pd.read_parquet(file, partitioning=None).to_parquet(copy),
    "polars": lambda file, copy: pl.read_parquet(file).write_parquet(copy),
}


@pytest.mark.parametrize("rewrite", REWRITES.values(), ids=REWRITES)
def test_a_row_that_a_tool_rewrote_counts_once_and_keeps_its_id(local_archive, rewrite):
    local_archive.write([{"n": 1}, {"n": 2}, {"n": "3"}], first_offset=7)
    (file,), expected = files_in(local_archive.folder), anomalies(local_archive.folder)

    rewrite(file, copy := file.with_name("copy.parquet"))
    (elsewhere := local_archive.folder / "copies").mkdir()
    shutil.copy(copy, elsewhere)

    assert len(expected) == 3
    assert anomalies(copy) == anomalies(local_archive.folder) == expected
    assert anomalies(pa.concat_tables([pq.ParquetFile(copy).read()] * 2)) == expected


def test_a_row_stored_in_both_formats_counts_once(archive):
    archive.write_format_1({"n": [0.0, 1.0, None]}, rest=[None, None, '{"n":2}'])
    archive.write_format_1({"n": [9.0]}, later_ms=HOUR_MS)
    archive.write([{"n": n} for n in range(1, 5)], first_offset=1)

    assert [event["n"] for event in events_in(archive.folder)] == [0, 1, 2, 3, 4, 9]


@pytest.mark.parametrize("library", ["duckdb", "pandas", "polars"])
def test_a_frame_of_both_formats_gives_what_its_files_give(local_archive, library):
    old = {"n": [0.0, 1.0, None], "a.b": ["nested", None, None], "a__b": [None, "flat", None]}
    local_archive.write_format_1(old, rest=[None, None, '{"n":2}'])
    local_archive.write([{"n": 2}, {"n": "3", "a": {"b": "nested"}, "a__b": "flat"}], 2)
    local_archive.write([{"n": 4}], topic="other")
    files = [str(file) for file in files_in(local_archive.folder)]
    frame = {
        "duckdb": lambda: duckdb.read_parquet(files, union_by_name=True).to_arrow_table(),
        "pandas": lambda: pd.concat(pd.read_parquet(file) for file in files),
        "polars": lambda: pl.concat(map(pl.read_parquet, files), how="diagonal"),
    }[library]()

    assert len(anomalies(frame)) == 4
    assert anomalies(frame) == anomalies(local_archive.folder)
    assert RuleSet(EVERY_ROW).flags(frame).sum() == 5
    for field, value in ("a.b", "nested"), ("a__b", "flat"):
        for operator, expected in ("in", 2), ("not in", 0):
            rule = {"and": [{"field": field, "operator": operator, "value": [value]}]}
            assert RuleSet(parse_document({"or": [rule]})).flags(frame).sum() == expected


def test_a_released_column_with_one_of_todays_names_is_still_the_events_field(local_archive):
    fields = {"n": [0.0, 1.0], "rulecast_time": ["soon", None], "rulecast_rest": [1.5, None]}
    file = local_archive.write_format_1(fields, rest=['{"big":18446744073709551617}', None])
    first = {"n": 0, "rulecast_time": "soon", "rulecast_rest": 1.5, "big": 2**64 + 1}

    for data in local_archive.folder, pq.ParquetFile(file).read():
        (batch,) = open_data(data).batches()
        assert list(map(json.loads, batch.messages())) == [first, {"n": 1}]
        assert batch.times_ms.tolist() == [local_archive.start_ms, local_archive.start_ms + 1]
