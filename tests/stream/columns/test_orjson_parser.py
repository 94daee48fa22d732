"""`json_parser = "orjson"` gives the results of the fast parser, and never runs its kernels."""

import json
import re
import subprocess

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from rulecast import RuleSet
from rulecast_stream.columns.field_discovery import find_fields
from rulecast_stream.columns.kernels import scan
from rulecast_stream.columns.kernels.cells import ARRAY, NUMBER
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.rules.document import parse_document
from tests.support.deployment import above, clean_environment
from tests.support.json_cases import (
    FIELDS,
    JsonGenerator,
    archivable_messages,
    archive_rows,
    check_batch,
    using_parser,
)
from tests.support.launch import RULECAST

PARSER_KERNELS = {"scan_events", "unescape_cells"}
# A kernel's first call either loads it from the cache or compiles and saves it. Numba logs both.
LOG_KERNELS = {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}


def kernels_in(log):
    return set(re.findall(r"\[cache\] data .*?\.(\w+)_[0-9a-f]+-\d+\.py", log))


def with_each_parser(function):
    for name in ("fast", "orjson"):
        with using_parser(name):
            result = function()
        yield result


def test_orjson_alone_reads_every_value_as_lookup_does():
    with using_parser("orjson"):
        valid, decided = np.sum([check_batch(seed) for seed in range(300)], axis=0)
    assert valid > 6000
    assert decided == 0


@pytest.mark.parametrize("seed", range(40))
def test_both_parsers_give_the_same_cells_errors_and_fields(seed):
    writer = JsonGenerator(seed)
    messages = [writer.message() for _ in range(writer.rng.choice([1, 5, 600]))]
    scanner = Scanner(writer.rng.sample(FIELDS, 8))

    def read():
        result = scanner.scan(messages)
        columns = result.columns
        return (
            columns.kinds.tolist(),
            columns.numbers[np.isin(columns.kinds, (NUMBER, ARRAY))].tolist(),
            [columns.strings(slot).to_pylist() for slot in range(8)],
            {row: error.args for row, error in result.rejected.items()},
            find_fields([messages[row] for row in np.flatnonzero(result.readable)]),
        )

    fast, slow = with_each_parser(read)
    assert slow == fast


@pytest.mark.parametrize("seed", range(60))
def test_both_parsers_archive_the_same_rows(seed):
    writers = JsonGenerator(seed), JsonGenerator(seed + 1000)
    batches = [archivable_messages(writer, 40) for writer in (*writers, *writers)]
    options = {"secrets": ["c"] * (seed % 2), "max_columns": [3, 1000, 1000][seed % 3]}
    fast, slow = with_each_parser(lambda: archive_rows(batches, **options))
    assert slow == fast
    assert sum(len(columns["rulecast_offset"]) for _, columns, _ in slow) > 40


@pytest.mark.parametrize(
    ("value", "is_fast"),
    [("fast", True), ('"fast"\r', True), ("", True), ("orjson", False), ("orjsn", False)],
)
def test_a_scanner_that_already_exists_follows_the_variable_and_a_typo_is_safe(value, is_fast):
    scanner = Scanner(["a"])
    with using_parser(value):
        result = scanner.scan([b'{"a":1,"unwanted":2}'])
    assert (result.left_to_orjson == 0) == (b"unwanted" in result.columns.text) == is_fast


def test_a_python_caller_can_switch_the_fast_parser_off(monkeypatch):
    rules = RuleSet(parse_document(above("x.a", 5)))
    table = pa.table({"x": pa.array(['{"a": 9}', '{"a": 1}'], pa.json_())})
    monkeypatch.delattr(scan, "scan_events")
    with pytest.raises(AttributeError, match="scan_events"):
        rules.flags(table)
    monkeypatch.setenv("RULECAST_JSON_PARSER", "orjson")
    assert rules.flags(table).tolist() == [True, False]


def test_a_command_finds_the_same_anomalies_without_the_parsers_kernels(tmp_path):
    lines = [b'{"ms":"\\u0031%04d","path":"%s"}' % (n, b"x" * 2000) for n in range(5000)]
    (tmp_path / "events.jsonl").write_bytes(b"\n".join([*lines, b'{"ms":']))
    (tmp_path / "rules.json").write_text(json.dumps(above("ms", 14_990)))

    def score(parser):
        (tmp_path / "rulecast.toml").write_text(f'json_parser = "{parser}"')
        done = subprocess.run(
            [*RULECAST, "score", "rules.json", "events.jsonl"],
            cwd=tmp_path,
            env=clean_environment() | LOG_KERNELS,
            capture_output=True,
            text=True,
        )
        found = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
        anomalies = [each | {"detected_at": None} for each in found]
        return kernels_in(done.stdout), anomalies, re.findall(".*not valid JSON.*", done.stderr)

    (fast_kernels, *fast), (kernels, anomalies, errors) = score("fast"), score("orjson")
    assert fast_kernels - kernels == PARSER_KERNELS
    assert [anomalies, errors] == fast
    assert (len(anomalies), len(errors)) == (9, 1)


def test_no_service_or_worker_runs_the_parsers_kernels(site):
    site.configure(
        json_parser="orjson",
        series={"total": {"measure": "sum", "field": "ms", "key": "path"}},
        models={"default": {"alert_rate": 0.05, "form": "dnf", "include": ["ms"]}},
    )
    site.environment |= LOG_KERNELS
    site.create_topics().publish(above("ms", 1990))
    events = [
        {"ms": n, "path": "/é\n", "tags": ["\n", n], "extra": [n, "-"][n % 2]} for n in range(2000)
    ]
    site.send([*events, b'{"ms":'])
    services = {
        "match_documents": site.start("scorer", "--workers", "2", "--from", "earliest"),
        "convert_strings": site.start("watcher", "--workers", "2", "--from", "earliest"),
        "split_arrays": site.start("archiver", "--workers", "2"),
    }
    site.drain("scorer", "archiver")
    services["convert_strings"].wait_until("events_total", 2000)
    for service in services.values():
        service.stop()
    logs = {kernel: service.log for kernel, service in services.items()}
    # It may refuse to publish what it learns from so little; it reads the archive either way.
    logs["read_lengths"] = site.run("run", "trainer", "--once", "--take-over", check=False).stdout

    for expected, log in logs.items():
        assert expected in kernels_in(log)
        assert not kernels_in(log) & PARSER_KERNELS
    assert len({each["id"] for each in site.anomalies() if each["kind"] == "rule"}) == 9
    assert len({each.value() for each in site.read(site.dead_letter_topic)}) == 1
    query = f"SELECT DISTINCT ms, path, tags[2] FROM '{site.archive}/*/*/*.parquet' ORDER BY ms"
    assert duckdb.sql(query).fetchall() == [(n, "/é\n", str(n)) for n in range(2000)]
