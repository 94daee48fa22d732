"""`rulecast export` from the command line, with DuckDB reading the same files as the scorer."""

import gzip
import json
import runpy
import sys
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rulecast.cli.app import main
from tests.support.deployment import above


def condition(field, operator, *value):
    written = {"field": field, "operator": operator} | ({"value": value[0]} if value else {})
    return {"or": [{"and": [written]}]}


@pytest.fixture
def export(tmp_path, monkeypatch, capsys):
    """Gives the exit status, the output and the messages."""
    monkeypatch.chdir(tmp_path)

    def run(written, *options):
        (tmp_path / "rules.json").write_text(json.dumps(written))
        monkeypatch.setattr(sys, "argv", ["rulecast", "export", "rules.json", *options])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def flagged(export):
    def run(written, data, relation, *options):
        status, sql, messages = export(written, "--to", "sql", "--schema", data, *options)
        assert status == 0, messages
        with duckdb.connect() as connection:
            return sorted(
                n for (n,) in connection.sql(f"SELECT n FROM {relation} WHERE {sql}").fetchall()
            )

    return run


def test_the_python_runs_as_a_module(export, tmp_path):
    status, source, messages = export(above("ms", 900), "--to", "python", "--model", "checkout")
    (tmp_path / "rules.py").write_text(source)
    module = runpy.run_path(str(tmp_path / "rules.py"))
    assert (status, messages, module["MODEL"]) == (0, "", "checkout")
    assert [len(module["check"]({"ms": ms})) for ms in (900, "901")] == [0, 1]


def test_go_and_java_take_a_package(export):
    assert "\npackage fraud\n" in export(above("ms", 9), "--to", "go", "--package", "fraud")[1]
    assert "\npackage a.b;\n" in export(above("ms", 9), "--to", "java", "--package", "a.b")[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--to", "sql"], "needs --schema DATA"),
        (["--to", "sql", "--schema", "nowhere"], "nowhere: no such file"),
        (["--to", "sql", "--schema", "-"], "needs a file or a folder"),
        (["--to", "go", "--dialect", "spark"], "go with --to sql"),
        (["--to", "go", "--package", "a.b"], "no package name in Go"),
        (["--to", "python", "--package", "a"], "goes with --to go"),
    ],
)
def test_options_that_do_not_fit_are_refused(export, options, message):
    status, source, messages = export(above("ms", 900), *options)
    assert (status, source, messages.count("\n")) == (1, "", 1)
    assert message in messages


def test_sql_over_csv_reads_cells_as_the_scorer_does(flagged, tmp_path):
    (tmp_path / "a.csv").write_text("n,MS,bot\n0,901,TRUE\n1,0901,false\n2,-,true\n3,,\n")
    relation = "read_csv('a.csv', all_varchar = true)"
    assert flagged(above("ms", 900), "a.csv", relation) == ["0"]
    assert flagged(condition("bot", "in", [True]), "a.csv", relation) == ["0", "2"]
    assert flagged(condition("bot", "not in", ["TRUE", False]), "a.csv", relation) == ["2"]
    (tmp_path / "a.csv").write_text("n,code,version\n0,503.0,1.0\n1,5.03e2,1\n2,12e3,\n3,-0.0,\n")
    assert flagged(condition("code", "in", [503, 12000]), "a.csv", relation) == ["0", "1"]
    assert flagged(condition("code", "not in", ["503.0", 0]), "a.csv", relation) == ["1", "2"]
    assert flagged(condition("version", "in", [1]), "a.csv", relation) == ["0", "1"]


def test_sql_over_csv_folds_both_spellings_and_reads_a_route_as_written(flagged, tmp_path):
    (tmp_path / "a.csv").write_text("n,x\n0,TRUE\n1,503.0\n2,5E+1\n3,/Up\n4,\n")

    def rows(**test):
        written = {"format": 2, "or": [{"and": [{"field": "x", "operator": "in"} | test]}]}
        return "".join(flagged(written, "a.csv", "read_csv('a.csv', all_varchar = true)"))

    assert rows(value=["True", 503, "5e+1"], ignore_case=True) == "012"
    assert rows(operator="not in", value=[50, "/UP"], ignore_case=True) == "01"
    assert rows(of="route", value=["true", "{id}.{id}", "/Up"]) == "13"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Requests\n\nop,ms,n\na,1,1\nb,2,1\nc,3,1\n", "as a title"),
        ("op,ms,n\n,ms,count\na,1,1\nb,2,1\nc,3,1\n", "as units"),
        ("op,ms,n\na,500,1\nb,600,1\nc,3,1\nTotal,1103,\n", "as totals"),
        ("op,ms,0.5\na,500,1\nb,600,1\nsum,99999,3\n", None),
    ],
)
def test_sql_is_refused_for_a_csv_with_rows_that_are_no_events(export, tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    status, sql, messages = export(above("ms", 900), "--to", "sql", "--schema", "a.csv")
    assert (status, bool(sql)) == ((1, False) if cause else (0, True))
    assert (cause or "") in messages


def test_sql_over_json_lines_follows_nested_and_dotted_keys(flagged, tmp_path):
    events = [{"n": 0, "a": {"b.c": 9}}, {"n": 1, "a": {"b.c": 1.5}}, {"n": 2, "a": None}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, events)))
    assert flagged(above("a.b.c", 5), "a.jsonl", "'a.jsonl'") == [0]
    assert flagged(condition("a.b", "missing"), "a.jsonl", "'a.jsonl'") == [2]


def test_sql_over_a_lake_has_every_files_columns_and_the_folders_names(flagged, tmp_path):
    for year, columns in {2025: {"n": [0]}, 2026: {"n": [1, 2], "ms": [1, 901]}}.items():
        (folder := tmp_path / "lake" / f"year={year}").mkdir(parents=True)
        pq.write_table(pa.table(columns), folder / "part.parquet")
    relation = "read_parquet('lake/*/*.parquet', union_by_name = true)"
    assert flagged(above("ms", 900), "lake", relation) == [2]
    assert flagged(condition("year", "in", [2025]), "lake", relation) == [0]


def test_rules_expire_by_the_time_field(flagged, tmp_path):
    times = [datetime(year, 1, 1, tzinfo=UTC) for year in (2001, 2003)]
    pq.write_table(pa.table({"n": [0, 1], "at": times}), tmp_path / "a.parquet")
    written = condition("n", "present")
    written["or"][0]["expires"] = "2002-01-01T00:00:00Z"
    assert flagged(written, "a.parquet", "'a.parquet'", "--time-field", "at") == [0]


def test_an_absent_column_is_missing_and_is_named(export, flagged, tmp_path):
    pq.write_table(pa.table({"n": [0]}), tmp_path / "a.parquet")
    assert flagged(condition("user", "missing"), "a.parquet", "'a.parquet'") == [0]
    assert "no column for 'ms'" in export(above("ms", 9), "--to", "sql", "--schema", "a.parquet")[2]


ARCHIVED = {"rulecast_topic": ["t"], "rulecast_partition": [0], "rulecast_offset": [0]}
ARCHIVED |= {"rulecast_time": [datetime(2027, 1, 1, tzinfo=UTC)]}


@pytest.mark.parametrize(
    ("files", "written", "dialect", "cause"),
    [
        (
            [ARCHIVED | {"x": [1.0], "rulecast_rest": ['{"x":"9"}']}],
            above("x", 5),
            "duckdb",
            "in rulecast_rest",
        ),
        (
            [ARCHIVED | {"rulecast_rest": ['{"x.y":1}']}],
            condition("x", "present"),
            "duckdb",
            "in rulecast_rest",
        ),
        ([{"x": [1]}, {"x": [1.5]}], above("x", 5), "duckdb", "several types"),
        ([{"X": [1], "x": [9]}], above("x", 5), "spark", "cannot tell it from 'X'"),
        ([{"x": pa.array(["9"], pa.json_())}], above("x", 5), "duckdb", "JSON text"),
        (
            [{"x": ARCHIVED["rulecast_time"]}],
            condition("x", "contains", "T"),
            "duckdb",
            "timestamp",
        ),
        ([{"x": [b"9"]}], above("x", 5), "postgres", "binary"),
        ([{"x${y}": [9]}], above("x${y}", 5), "spark", "no way to write"),
        ([{"x" * 63: [1], "x" * 64: [9]}], above("x" * 64, 5), "postgres", "cannot tell it"),
        ('{"x":1}\n{"x":"-"}', above("x", 5), "duckdb", "several types"),
        ('{"x.y":null,"x":{"y":9}}', above("x.y", 5), "duckdb", "nested and with dotted"),
    ],
)
def test_sql_that_could_be_wrong_is_refused(export, tmp_path, files, written, dialect, cause):
    (lake := tmp_path / "lake").mkdir()
    if isinstance(files, str):
        (lake / "a.jsonl").write_text(files)
    else:
        for number, columns in enumerate(files):
            pq.write_table(pa.table(columns), lake / f"{number}.parquet")
    status, sql, messages = export(written, "--to", "sql", "--schema", "lake", "--dialect", dialect)
    assert (status, sql) == (1, "")
    assert "on field 'x" in messages
    assert cause in messages


def test_sql_over_a_real_archive_flags_what_the_scorer_did(site, flagged):
    written = above("geo.ms", 900)
    site.create_topics().publish(written)
    site.send([{"n": n, "geo": {"ms": 300 * n}, "other": [n, str(n)][n % 2]} for n in range(6)])
    site.start("scorer", "--from", "earliest")
    site.start("archiver").wait_until("archive_rows_total", 6).stop()
    site.drain("scorer")
    relation = f"read_parquet('{site.archive}/*/*/*.parquet', union_by_name = true)"
    live = sorted(each["rules"][0]["conditions"][0]["actual"] / 300 for each in site.anomalies())
    assert flagged(written, str(site.archive), relation) == live == [4, 5]


@pytest.mark.parametrize("name", ["a.csv.gz", "a.jsonl.gz", "a.parquet"])
def test_the_schema_may_be_on_s3(export, bucket, tmp_path, name):
    texts = {"a.csv.gz": b"n,ms\n0,901\n", "a.jsonl.gz": b'{"n": 0, "ms": 901}'}
    if name in texts:
        (tmp_path / name).write_bytes(gzip.compress(texts[name]))
    else:
        pq.write_table(pa.table({"ms": [901]}), name)
    bucket.upload(tmp_path / name, f"data/{name}")
    local, remote = (
        export(above("ms", 900), "--to", "sql", "--schema", data)
        for data in (name, f"{bucket.address}/data")
    )
    assert local[0] == 0
    assert remote == local
