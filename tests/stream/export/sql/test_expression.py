"""The exported SQL, run by each engine, gives the scorer's verdicts and never NULL."""

import json
import math
import re
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import compress, count
from pathlib import Path
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.export_targets import Unavailable
from benchmarks.export_targets.engines import start_engine
from rulecast.ruleset import RuleSet
from rulecast_stream.archive.maintenance import ArchiveMaintenance
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.time import to_datetime
from rulecast_stream.export.sql.dialects import DIALECTS
from rulecast_stream.export.sql.expression import write_sql
from rulecast_stream.export.sql.schema_inference import infer_schema
from rulecast_stream.rules.document import parse_document
from tests.stream.export import request_documents as requests
from tests.support import request_cases, rule_cases

FLOATS = [*map(float, rule_cases.NUMBERS), math.nan, math.inf, -math.inf]
TYPED_VALUES = {
    pa.float64(): FLOATS,
    pa.float32(): [0.1, 7, 2.5, 16777216, -0.0, math.nan, math.inf],
    pa.int8(): [0, 7, -128],
    pa.int64(): [*(each for each in rule_cases.NUMBERS if type(each) is int), -(2**63)],
    pa.uint64(): [0, 200, 2**53 + 1, 2**64 - 1],
    pa.decimal128(38, 20): [*map(Decimal, ["0.1", "200", "-2.5", "0.30000000000000004", "1e-7"])],
    pa.bool_(): [True, False],
    pa.string(): rule_cases.STRINGS,
    pa.date32(): [date(2007, 1, 31)],
    pa.list_(pa.int64()): [[], [1], [None, 2]],
}


@pytest.fixture(scope="module", params=DIALECTS)
def dialect(request):
    return request.param


@pytest.fixture(scope="module")
def engine(dialect):
    try:
        with start_engine(dialect) as started:
            yield started
    except Unavailable as error:
        pytest.skip(str(error))


@pytest.fixture
def run(dialect, engine, tmp_path):
    """Gives each document's verdicts on a table."""

    def verdicts(table, documents, time_field=None):
        path = tmp_path / "events.parquet"
        pq.write_table(table.append_column("row_no", pa.array(range(len(table)))), path)
        engine.load(path)
        columns = infer_schema(str(path), documents[0], time_field)
        expressions = [
            write_sql(each, DIALECTS[dialect], columns, time_field) for each in documents
        ]
        breaks = "[\t\n\r\u2028]" if dialect == "duckdb" else "\n"  # In columns' names.
        assert [each for each in expressions if not re.sub(breaks, "", each).isprintable()] == []
        found = engine.verdicts(expressions)
        # A filter is planned differently: it is pushed into the scan and tried on statistics.
        for number in range(0, len(found), 1 + len(found) // (5 if dialect == "spark" else 50)):
            rows = engine.query(f"SELECT row_no FROM events WHERE {expressions[number]}")
            assert sorted(row for (row,) in rows) == [*compress(count(), found[number])]
        return found

    return verdicts


def assert_matches_scorer(run, table, documents):
    expected = [RuleSet(document).flags(table).tolist() for document in documents]
    for document, found, wanted in zip(documents, run(table, documents), expected, strict=True):
        assert found == wanted, document.to_json()[:2000]
    assert 0.1 < sum(map(sum, expected)) / len(table) / len(documents) < 0.9


def storable(value):
    """Parquet has no untyped null, empty struct or integer past 64 bits."""
    if isinstance(value, dict):
        members = {key: storable(item) for key, item in value.items()}
        return {key: item for key, item in members.items() if item is not None} or None
    if isinstance(value, list):
        return pa.scalar([0] * len(value), pa.list_(pa.int64()))
    return float(value) if type(value) is int and abs(value) >= 2**63 else value


def prefixed(written, prefix):
    if isinstance(written, list):
        return [prefixed(item, prefix) for item in written]
    if not isinstance(written, dict):
        return written
    changed = {k: prefix + v if k == "field" else prefixed(v, prefix) for k, v in written.items()}
    if "fields" in written:
        changed["fields"] = [prefix + name for name in written["fields"]]
    return changed


def test_the_conformance_cases(run):
    """A column has one type, so each case's events of one shape get columns of their own."""
    groups, rows = {}, []
    for case in rule_cases.conformance_cases():
        for message, ids in zip(case.messages, case.expected, strict=True):
            if not case.json_only:
                event = storable(json.loads(message)) or {}
                shape = case.name, pa.infer_type([event])
                prefix, _, expected = groups.setdefault(shape, (f"g{len(groups)}_", case, {}))
                expected[len(rows)] = ids
                time = {"time": to_datetime(case.time_ms or 0)}
                rows.append({prefix + key: value for key, value in event.items()} | time)
    checks = []
    for prefix, case, expected in groups.values():
        written = prefixed(case.document.to_dict(), prefix)
        checks.append((written, {row: bool(ids) for row, ids in expected.items()}))
        for rule in written.get("or", []):  # One boolean would hide a wrong rule.
            alone = written | {"or": [rule], "scorecard": None}
            checks.append((alone, {row: rule["id"] in ids for row, ids in expected.items()}))

    table = pa.Table.from_struct_array(pa.array(rows))
    found = run(table, [parse_document(written) for written, _ in checks], "time")

    for (written, expected), verdicts in zip(checks, found, strict=True):
        assert {row: verdicts[row] for row in expected} == expected, written
        assert None not in verdicts


def test_random_documents_on_every_type_of_column(run):
    random, rows = Random(3), 300

    def values(kind):
        return [random.choice([*TYPED_VALUES[kind], None]) for _ in range(rows)]

    def struct(members):
        absent = pa.array([random.random() < 0.3 for _ in range(rows)])
        return pa.StructArray.from_arrays(list(members.values()), list(members), mask=absent)

    def flat():
        return {f"c{n}": pa.array(values(kind), kind) for n, kind in enumerate(TYPED_VALUES)}

    def mapping(kind):
        entries = zip(values(kind), values(kind), strict=True)
        maps = [
            dict(random.sample([("k", a), ("j.i", b)], random.randint(0, 2))) for a, b in entries
        ]
        return pa.array(maps, pa.map_(pa.string(), kind))

    numbers, texts = flat()["c0"], flat()["c7"]
    table = pa.table(
        flat()
        | {"s": struct(flat()), "m": mapping(pa.string()), "e": mapping(pa.float64())}
        | {"a": struct({"b": struct({"c": texts})}), "a.b": struct({"c": numbers})}
        | {"s.c7": numbers, "m.k": flat()["c6"], "c0_number": texts.dictionary_encode()}
    )
    fields = [*flat(), *(f"s.{name}" for name in flat()), "s", "absent", "c7.x", "c0_number"]
    fields += ["m", "m.k", "m.j", "m.j.i", "e", "e.k", "e.j", "a", "a.b", "a.b.c"]
    documents = [rule_cases.random_document(random, fields, 3) for _ in range(40)]
    documents += [
        rule_cases.with_random_exceptions(random, each, fields) for each in documents[:15]
    ]
    documents += [
        parse_document({"or": [{"and": [rule_cases.random_condition(random, [field])]}]})
        for field in fields * 6
    ]
    documents += [
        parse_document({"or": [{"and": [{"field": field, "operator": "present"}]}]})
        for field in fields
    ]
    assert_matches_scorer(run, table, documents)


def test_routes_families_marks_and_addresses_are_read_as_defined(run, dialect):
    texts = requests.random_texts(500)
    conditions = [*requests.exact_conditions(texts), *requests.random_conditions(texts, 60)]
    # PostgreSQL keeps 32 compiled patterns, and is slow with more in one query.
    step = 12 if dialect == "postgres" else len(conditions)
    table = pa.table({"x": [*(text.replace("\0", "\1") for text in texts), None]})
    for first in range(0, len(conditions), step):
        documents = [requests.document_of([each]) for each in conditions[first : first + step]]
        expected = [RuleSet(document).flags(table).tolist() for document in documents]
        assert run(table, documents) == expected


def test_long_lists_and_long_texts(run):
    conditions, texts = requests.long_lists()
    conditions += [
        {"field": "x", "of": "route", "operator": "ends with", "value": "{id}"},
        {"field": "x", "of": "family", "operator": "in", "value": ["a", "like", "bot"]},
        {"field": "x", "of": "punctuation", "operator": "in", "value": ["'", "=", "--"]},
    ]
    table = pa.table({"x": texts + requests.LONG_TEXTS})
    assert_matches_scorer(run, table, [requests.document_of([each]) for each in conditions])


def test_only_a_string_is_read_as_a_request(run):
    random, texts = Random(9), ["/a/1", "200", "true", "2007-01-31", "10.0.0.1", "Bot"]
    columns = {"n": [200] * 6, "b": [True] * 6, "d": [date(2007, 1, 31)] * 6, "l": [["/"]] * 6}
    table = pa.table(columns | {"s": [{"t": each} for each in texts], "s.t": [None, "Bot"] * 3})
    documents = [
        requests.document_of([request_cases.random_request_condition(random, field, texts)])
        for field in [*columns, "s", "s.t", "absent"] * 6
    ]
    assert_matches_scorer(run, table, documents)


@pytest.mark.parametrize("name", ["a\x1b[2J", "\x9b\\\"`'", "b\u202e\U000e0041"])
def test_a_columns_control_or_bidirectional_character_is_escaped_or_refused(run, dialect, name):
    table = pa.table({name: [1, 9]})
    documents = [parse_document({"or": [{"and": [{"field": name, "operator": ">", "value": 5}]}]})]
    if dialect == "duckdb":
        with pytest.raises(InvalidData, match="no way to write its column's name"):
            run(table, documents)
    else:
        assert run(table, documents) == [[False, True]]


def test_nan_that_a_files_statistics_leave_out(run):
    values = [1.0, math.nan, 2.0]
    table = pa.table({"x": values, "y": pa.array(values, pa.float32()), "z": [1.0, math.nan, 1.0]})
    tests = [{"operator": "missing"}, {"operator": "present"}]
    tests += [{"operator": "not in", "value": [1]}, {"operator": "in", "value": [1]}]
    tests += [{"operator": ">", "value": 0}, {"operator": "<", "value": 9}]
    tests += [{"operator": ">", "value": 9, "or_missing": True}]
    conditions = [{"field": field} | test for field in "xyz" for test in tests]
    assert_matches_scorer(run, table, [parse_document({"or": [{"and": [c]}]}) for c in conditions])


def test_a_scorecard_larger_than_the_trainer_makes(run):
    random, fields = Random(4), [f"f{number}" for number in range(40)]
    table = pa.table({field: [random.random() for _ in range(50)] for field in fields})

    def condition():
        return {"field": random.choice(fields), "operator": ">", "value": random.random()}

    rules = [{"points": 1, "and": [condition(), condition()]} for _ in range(1200)]
    document = parse_document({"scorecard": {"threshold": 300, "rules": rules}})
    assert_matches_scorer(run, table, [document])


@pytest.mark.parametrize("is_merged", [False, True])
@pytest.mark.parametrize("dialect", ["spark"], indirect=True)
def test_spark_reads_the_archivers_own_files(dialect, engine, is_merged, tmp_path):
    archive = Path(__file__).parents[3] / "stored" / "format-1" / "rulecast-archive"
    if is_merged:
        archive = shutil.copytree(archive, tmp_path / archive.name)
        (file,) = archive.rglob("*.parquet")
        rows = pq.read_table(file, partitioning=None)
        pq.write_table(rows[:300], file.with_name("1-000000000000.parquet"))
        pq.write_table(rows[300:], file)
        assert [day.replaced for day in ArchiveMaintenance(archive, print).run()] == [2]
    engine.load(archive)
    last = "SELECT path, `client.country`, id, tags, get_json_object(_rest, '$.status') FROM events"
    (row,) = engine.query(f"{last} WHERE _date = '2027-01-01' AND _hour = 0 AND _offset = 599")
    assert tuple(row) == ("/odd", None, 2**62 + 1, ["1", '{"a":true}'], "-")
    assert tuple(engine.query("SELECT count(*), count(latency_ms) FROM events")[0]) == (600, 599)


def test_archived_rows_are_tested_by_their_own_topic_and_time(run):
    years = [2001, 2001, 2003, 2003]
    table = pa.table(
        {
            "rulecast_topic": ["it's", "other", "it's", "it's"],
            "rulecast_partition": [0] * 4,
            "rulecast_offset": range(4),
            "rulecast_time": [datetime(year, 1, 1, tzinfo=UTC) for year in years],
            "rulecast_rest": [None, '{"geo.n":"9"}', '{"other":1}', None],
            "geo.n": [9.0, None, 9.0, 99.0],
        }
    )
    rules = [
        {"and": [{"field": "geo.n", "operator": ">", "value": 5}], "expires": "2002-01-01T00:00Z"},
        {"and": [{"field": "geo.n", "operator": ">", "value": 50}]},
        {"and": [{"field": "rulecast_offset", "operator": "present"}]},
    ]
    document = parse_document({"topics": ["it's"], "or": rules})
    assert run(table, [document]) == [[True, False, False, True]]
    assert RuleSet(document).flags(table).tolist() == [True, False, False, True]


def test_with_no_time_column_rules_expire_by_the_clock(run):
    documents = [
        parse_document({"or": [{"and": [{"field": "x", "operator": "present"}], "expires": time}]})
        for time in ("2001-01-01T00:00:00Z", "9999-01-01T00:00:00Z")
    ]
    assert run(pa.table({"x": [1]}), documents) == [[False], [True]]


def test_types_that_only_some_engines_have(run, dialect, engine, tmp_path):
    def one_rule(field, operator, value):
        condition = {"field": field, "operator": operator, "value": value}
        return parse_document({"or": [{"and": [condition]}]})

    if dialect != "postgres":  # Binary columns, and the character 0.
        table = pa.table({"raw": [b"12", b"\xff", b"a"], "x": ["a\0", "a", None]})
        documents = [one_rule("raw", "not in", ["a"]), one_rule("raw", ">", 1)]
        assert_matches_scorer(run, table, [*documents, one_rule("x", "contains", "\0")])
        return
    # Composite types and arrays, where the other tests use jsonb.
    documents = [one_rule("s.n", ">", 1), one_rule("s.t", "not in", ["a\0", "b"])]
    table = pa.table({"s": [{"n": 2.0, "t": None}, {"n": math.nan, "t": "a"}, None]})
    pq.write_table(table, path := tmp_path / "composite.parquet")
    engine.query(
        "DROP TABLE IF EXISTS events; CREATE TYPE pair AS (n float8, t text);"
        "CREATE TABLE events (row_no int, s pair);"
        "INSERT INTO events VALUES (0, (2, NULL)), (1, ('NaN', 'a')), (2, NULL)"
    )
    columns = infer_schema(str(path), documents[0])
    found = engine.verdicts([write_sql(each, DIALECTS[dialect], columns) for each in documents])
    assert found == [[True, False, False], [False, True, False]]
