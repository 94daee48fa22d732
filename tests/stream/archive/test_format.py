"""Other engines read the archive as docs/archive.md says."""

from contextlib import closing

import duckdb
import pandas as pd
import pytest

from benchmarks.export_targets import Unavailable
from benchmarks.export_targets.engines import start_engine
from rulecast import RuleSet
from rulecast_stream.archive.column_names import column_name
from rulecast_stream.archive.format import DATE, HOUR, OFFSET
from rulecast_stream.archive.rewriting import ArchiveRewriter
from rulecast_stream.columns.secrets import DEFAULT_SECRETS
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.time import DAY_MS, HOUR_MS, to_iso
from rulecast_stream.export.sql.dialects import DIALECTS
from rulecast_stream.export.sql.expression import write_sql
from rulecast_stream.export.sql.schema_inference import infer_schema
from rulecast_stream.rules.document import parse_document
from tests.support.archive import NAMES, Archive
from tests.support.manual import blocks

ROWS = 603
VIEWS = {
    "duckdb": "VIEW events AS FROM read_parquet('{}/*/*/*.parquet', union_by_name = true)",
    "spark": "TEMPORARY VIEW events USING parquet OPTIONS (path '{}', mergeSchema true{})",
}


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """It has all three kinds of folder, and a column that only the newest file has."""
    monkeypatch.chdir(tmp_path)
    archive = Archive(tmp_path, time_field="at")
    archive.write([{"latency_ms": 1, "client": {"country": "DE"}, "tags": [1, {}]}])
    days = [*[2] * 300, *range(3, 303)]
    times = [archive.start_ms - day * DAY_MS + n % 15 * HOUR_MS for n, day in enumerate(days)]
    archive.write([{"at": to_iso(each)} for each in times], 1)
    archive.write([{"latency_ms": "-"}, {"new": "x"}], 601, later_ms=HOUR_MS)
    return archive


@pytest.fixture(scope="module", params=VIEWS)
def engine(request):
    try:
        with start_engine(request.param) as started:
            yield request.param, started
    except Unavailable as error:
        pytest.skip(str(error))


def test_pandas_pyarrow_and_polars_find_every_row_and_column(archive):
    plain = pd.read_parquet(archive.folder)
    assert (len(plain), {DATE, HOUR} <= set(plain)) == (ROWS, True)

    exec(*blocks("docs/archive.md", "python"), names := {})

    for frame in names["in_pandas"], names["in_arrow"].to_pandas(), names["in_polars"].to_pandas():
        assert sorted(frame[OFFSET]) == list(range(ROWS))
        assert frame["new"].dropna().tolist() == ["x"]
    assert {DATE, HOUR} <= set(names["in_pandas"])


def test_the_queries_in_the_docs_run(archive):
    of_format_2, of_both = (each.strip(";\n") for each in blocks("docs/archive.md", "sql"))
    with closing(duckdb.connect()) as database:
        assert database.sql(f"SELECT count(*) FROM ({of_format_2})").fetchall() == [(1,)]
        archive.write_format_1({"latency_ms": [2.0], "client.country": ["DE"]}, ROWS)
        database.execute(of_both)
        counts = database.sql("SELECT count(rulecast_time), count(client__country) FROM events")
        assert counts.fetchall() == [(ROWS + 1, 2)]


def test_engines_find_every_row_column_and_folder(archive, engine):
    dialect, engine = engine
    engine.query(f"CREATE OR REPLACE {VIEWS[dialect].format(archive.folder, '')}")

    found = engine.query(f"SELECT count(*), count(new), max({DATE}), max({HOUR}) FROM events")

    assert list(map(str, found[0])) == [str(ROWS), "1", "9999-12-31", "24"]


def test_exported_sql_is_right_on_format_1_on_both_and_after_a_rewrite(local_archive, engine):
    (dialect, engine), folder = engine, local_archive.folder
    rule = {"and": [{"field": "n", "operator": ">", "value": 0}]}
    rule |= {"expires": to_iso(local_archive.start_ms + 4)}
    document = parse_document({"topics": ["requests"], "or": [rule]})

    def flagged(options=""):
        engine.query(f"CREATE OR REPLACE {VIEWS[dialect].format(folder, options)}")
        test = write_sql(document, DIALECTS[dialect], infer_schema(str(folder), document))
        return sorted(n for (n,) in engine.query(f"SELECT n FROM events WHERE {test}"))

    local_archive.write_format_1({"n": [0.0, 1.0]})
    assert flagged() == [1]
    local_archive.write([{"n": 2}, {"n": 3}, {"n": 4}], 2)
    local_archive.write([{"n": 5}], topic="other")
    assert flagged(", recursiveFileLookup true") == [1, 2, 3]
    list(ArchiveRewriter(folder, DEFAULT_SECRETS, print).run())
    assert flagged() == [1, 2, 3]


def test_engines_read_every_field_by_a_name_with_no_quotes(local_archive, engine):
    dialect, engine = engine
    local_archive.write([dict(zip(NAMES, range(len(NAMES)), strict=True))])
    engine.query(f"CREATE OR REPLACE {VIEWS[dialect].format(local_archive.folder, '')}")

    (found,) = engine.query(f"SELECT {', '.join(NAMES.values())} FROM events")

    assert list(found) == list(range(len(NAMES)))


def test_frames_hold_every_field_and_rulecast_reads_them_back(local_archive, monkeypatch):
    monkeypatch.chdir(local_archive.folder.parent)
    local_archive.write([event := dict(zip(NAMES, range(len(NAMES)), strict=True))])
    tests = [{"field": field, "operator": "in", "value": [value]} for field, value in event.items()]

    exec(*blocks("docs/archive.md", "python"), names := {})

    for frame in names["in_pandas"], names["in_arrow"], names["in_polars"]:
        assert RuleSet(parse_document({"or": [{"and": tests}]})).flags(frame).tolist() == [True]
    assert names["in_polars"].select(NAMES.values()).row(0) == tuple(event.values())


def test_exported_sql_finds_renamed_fields_in_either_format_and_in_both(local_archive, engine):
    (dialect, engine), folder = engine, local_archive.folder
    tests = [
        {"field": "client.user-agent", "operator": "starts with", "value": "curl"},
        {"field": "5xx", "operator": ">", "value": 1},
        {"field": "error", "operator": "present"},
    ]
    document = parse_document({"or": [{"and": [test]} for test in tests]})
    fields = {"client.user-agent": ["curl/8", "Firefox"], "5xx": [2.0, 1.0], "error.code": [7.0]}
    events = [{field: value} for field, values in fields.items() for value in values]

    def flagged(options=""):
        engine.query(f"CREATE OR REPLACE {VIEWS[dialect].format(folder, options)}")
        test = write_sql(document, DIALECTS[dialect], infer_schema(str(folder), document))
        return sorted(n for (n,) in engine.query(f"SELECT n FROM events WHERE {test}"))

    columns = {field: [each.get(field) for each in events] for field in fields}
    local_archive.write_format_1(columns | {"n": [0.0, 1.0, 2.0, 3.0, 4.0]})
    assert flagged() == [0, 2, 4]
    local_archive.write([each | {"n": n} for n, each in enumerate(events, 5)], 5)
    assert flagged(", recursiveFileLookup true") == [0, 2, 4, 5, 7, 9]
    list(ArchiveRewriter(folder, DEFAULT_SECRETS, print).run())
    assert flagged() == [0, 2, 4, 5, 7, 9]


@pytest.mark.parametrize("field", ["a.b", "a__b", "rulecast_time"])
def test_sql_is_refused_while_a_column_means_two_things(local_archive, field):
    document = parse_document({"or": [{"and": [{"field": field, "operator": ">", "value": 0}]}]})
    local_archive.write_format_1({"a__b": [1.0], "rulecast_time": [1.0]})
    local_archive.write([{"a": {"b": 1}}], 1)

    with pytest.raises(InvalidData, match="run 'rulecast archive rewrite'"):
        infer_schema(str(local_archive.folder), document)
    list(ArchiveRewriter(local_archive.folder, DEFAULT_SECRETS, print).run())

    (found,) = infer_schema(str(local_archive.folder), document).resolve(field)
    assert found.keys == (column_name(field),)
