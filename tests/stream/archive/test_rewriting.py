"""`rulecast archive rewrite`, and what `doctor` says before and after it."""

import json
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from typer.testing import CliRunner

from rulecast.cli.app import app
from rulecast.cli.doctor.archive import check_archive
from rulecast.cli.doctor.result import OK, WARN
from rulecast_stream.archive.compaction.replacement import HourFiles
from rulecast_stream.archive.format import FORMAT_KEY, KAFKA_TIME, OFFSET, REST, TIME
from rulecast_stream.archive.rewriting import ArchiveRewriter
from rulecast_stream.archive.schema import TYPES
from rulecast_stream.columns.secrets import DEFAULT_SECRETS
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.time import DAY_MS
from rulecast_stream.datasets import reader
from rulecast_stream.datasets.source import open_data
from rulecast_stream.storage.locations import list_tree
from tests.support.archive import Archive
from tests.support.compaction import (
    events_in,
    files_in,
    fill,
    open_parquet_file,
    stored_numbers,
    tidy,
)

CARD = 4111111111111111
LEAKY = {
    "n": 0,
    "http_authorization": "Basic hunter2",
    "session_id": "hunter2-session",
    "card_number": CARD,
    "url": "/cart?token=hunter2&page=2",
    "headers": [{"name": "Cookie", "value": "hunter2"}, {"name": "Host", "value": "shop"}],
    "token_count": 7,
}
LEAKY_REST = {"X-Auth-Token": "hunter2", "body": '{"password": "hunter2"}', "note": "-"}
SECRET_FIELDS = ", ".join(map(repr, sorted({*LEAKY, *LEAKY_REST} - {"n", "token_count", "note"})))


def arrays(*rows):
    return pa.array(rows, pa.list_(pa.string())).cast(TYPES["array"])


def write_leaky_file(archive):
    columns = {name: [float(v) if type(v) is int else v] for name, v in LEAKY.items()}
    columns["headers"] = arrays(list(map(json.dumps, LEAKY["headers"])))
    return archive.write_format_1(columns, rest=[json.dumps(LEAKY_REST)])


def rewrite(archive, *options):
    variables = {"RULECAST_STORAGE": str(archive.folder.parent)}
    arguments = ["archive", "rewrite", *options]
    return CliRunner().invoke(app, arguments, env=variables, catch_exceptions=False).stdout


def findings(archive, **settings):
    checks = check_archive(Settings(storage=str(archive.folder.parent), **settings))
    return [f"{each.level} {each.what} {each.fix}" for each in checks][1:]


def stored_text(archive):
    return str([open_parquet_file(file).read().to_pylist() for file in files_in(archive.folder)])


def test_a_released_row_becomes_what_the_archiver_writes_today(archive):
    write_leaky_file(archive)
    archive.write([LEAKY | LEAKY_REST | {"n": 1}], first_offset=1)
    before, today = list_tree(archive.folder), files_in(archive.folder)[1]
    formats, secrets = findings(archive)
    assert formats.startswith(f"{WARN} The archive has files of format 1 and 2")
    assert f"holds secrets, in {SECRET_FIELDS} run 'rulecast archive rewrite'" in secrets

    planned = rewrite(archive, "--dry-run")
    assert list_tree(archive.folder) == before
    done = rewrite(archive)

    assert planned.endswith(f"would rewrite 1 file\nWould remove the secrets in: {SECRET_FIELDS}\n")
    assert done.endswith(f"In all: rewrote 1 file\nRemoved the secrets in: {SECRET_FIELDS}\n")
    rewritten, live = events_in(archive.folder)
    assert rewritten == live | {"n": 0}
    assert (live["url"], live["token_count"]) == ("/cart?token=*******&page=2", 7)
    assert "hunter2" not in stored_text(archive) + secrets
    assert str(CARD) not in stored_text(archive)
    assert {file.parent for file in files_in(archive.folder)} == {today.parent}
    assert today.exists()
    assert rewrite(archive) == "Nothing to rewrite\n"
    assert findings(archive) == [f"{OK} No secrets are in a sample of 2 files of the archive "]


def test_the_released_sample_keeps_every_event_id_and_time(request, tmp_path):
    def read():
        batches = list(open_data(archive.folder).batches())
        origins = [origin for each in batches for origin in each.origins(range(len(each)))]
        events = [json.loads(message) for each in batches for message in each.messages()]
        return [origin[1:] for origin in origins], events

    frozen = request.config.rootpath / "tests/stored/format-1/rulecast-archive"
    shutil.copytree(frozen, tmp_path / frozen.name)
    archive = Archive(tmp_path)
    before = read()

    rewrite(archive)

    assert read() == before
    assert [each.name for each in archive.folder.glob("*=*")] == ["rulecast_date=2027-01-01"]
    assert open_parquet_file(*files_in(archive.folder)).metadata.metadata[FORMAT_KEY] == b"2"


def test_values_keep_every_digit_and_names_that_are_too_long_lose_their_columns(local_archive):
    items = ["18446744073709551617", "1.50", '{"a":null}']
    columns = {"n": [0.0, 1.0], "id": [2**62 + 1, None], "list": arrays(items, [])}
    columns |= {"é" * 100: ["a", None], "rulecast_time": ["soon", None]}
    local_archive.write_format_1(columns, rest=['{"n2":1e400,"big":18446744073709551617}', None])
    local_archive.write_format_1(columns, 2, rest=['{"big":18446744073709551617}', None])

    with pytest.raises(InvalidData, match=r"left alone \(1 file\) may hold secrets"):
        rewrite(local_archive)

    _, file = files_in(local_archive.folder)
    first, second = open_parquet_file(file).read().to_pylist()
    assert (first["id"], first["list"], second["list"]) == (2**62 + 1, items, [])
    assert json.loads(first[REST]) == {"é" * 100: "a", "big": 2**64 + 1}
    assert (first[OFFSET], first[TIME]) == (2, first[KAFKA_TIME])
    assert list(first.items())[9:] == [("_x_rulecast_time", "soon")]


def test_a_field_that_is_made_secret_later_is_found_and_removed(local_archive, monkeypatch):
    local_archive.write([{"n": 0, "iris": "hunter2"}])
    assert findings(local_archive)[0].startswith(OK)
    later = Archive(local_archive.folder.parent, secret_fields=["iris"])
    later.write([{"n": 1, "iris": "hunter2"}], first_offset=1)
    assert "holds secrets, in 'iris' run" in findings(later, secret_fields=["iris"])[0]
    monkeypatch.setenv("RULECAST_SECRET_FIELDS", "iris")

    assert "In all: rewrote 1 file" in rewrite(later)

    assert events_in(later.folder) == [{"n": 0}, {"n": 1}]
    assert findings(later, secret_fields=["iris"])[0].startswith(OK)


def test_doctor_names_a_secret_column_whose_values_are_not_in_the_sample(
    local_archive, monkeypatch
):
    monkeypatch.setattr("rulecast.cli.doctor.archive._SAMPLED_CELLS", 100)
    late = [None] * 100 + ["hunter2"]
    local_archive.write_format_1({"authToken": late, "session_id": late, "author": late})
    assert "holds secrets, in 'authToken', 'session_id' run" in findings(local_archive)[0]
    local_archive.write([{"n": 0}] * 100 + [{"eye": {"iris-scan": "hunter2"}}], 101)
    assert "'eye.iris-scan'" in findings(local_archive, secret_fields=["iris-scan"])[-1]


def test_doctor_finds_the_newest_file_in_either_format_and_in_any_folder(tmp_path):
    archive = Archive(tmp_path, time_field="at")
    archive.start_ms = 1_700_000_000_000
    settings = Settings(storage=tmp_path)
    archive.write_format_1({"n": [0.0]})
    assert next(check_archive(settings)).level == WARN
    archive.write([{"at": 1_000_000_000 + 86_400 * day} for day in range(300)], 1)
    assert next(check_archive(settings)).level == OK


def test_a_reader_follows_its_rows_into_the_new_folders(local_archive, monkeypatch):
    for day in range(3):
        local_archive.write_format_1({"n": [2.0 * day, 2.0 * day + 1]}, later_ms=day * DAY_MS)
    read_parquet = reader.read_parquet

    def rewritten_first(*arguments):
        rewrite(local_archive)
        return read_parquet(*arguments)

    monkeypatch.setattr(reader, "read_parquet", rewritten_first)

    assert [event["n"] for event in events_in(local_archive.folder)] == list(range(6))


KILLED_AT = """
import itertools, os, signal, sys
from rulecast.cli.app import app
steps = itertools.count()
def watch(event, arguments):
    if event in ("os.link", "os.remove") and str(arguments[event == "os.link"]).endswith("parquet"):
        if next(steps) == int(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
app(["archive", "rewrite"])
"""


def test_sigkill_between_storing_and_deleting_loses_nothing(local_archive, tmp_path):
    write_leaky_file(local_archive)
    local_archive.write_format_1({"n": [1.0, 2.0]}, 1)

    killed = subprocess.run([sys.executable, "-c", KILLED_AT, "1"], cwd=tmp_path)

    assert (killed.returncode, len(files_in(local_archive.folder))) == (-signal.SIGKILL, 3)
    assert [event["n"] for event in events_in(local_archive.folder)] == [0, 1, 2]
    rewrite(local_archive)
    assert sorted(stored_numbers(local_archive.folder)) == [0, 1, 2]
    assert "hunter2" not in stored_text(local_archive)


def test_what_an_interrupted_run_stored_is_rewritten_for_newer_settings(local_archive, monkeypatch):
    local_archive.write_format_1({"n": [0.0], "iris": ["hunter2"]})
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(HourFiles, "delete", lambda *_: 1 / 0)
        rewrite(local_archive)
    monkeypatch.setenv("RULECAST_SECRET_FIELDS", "iris")

    rewrite(local_archive)

    assert stored_numbers(local_archive.folder) == [0]
    assert "hunter2" not in stored_text(local_archive)


def test_beside_an_archiver_and_compaction_a_reader_gets_each_row_once(archive):
    for number in range(0, 30, 3):
        columns = {"n": [number + 0.0, number + 1.0, number + 2.0], "passwd": ["hunter2"] * 3}
        archive.write_format_1(columns, number)
    is_done = threading.Event()

    def keep_reading():
        while not is_done.wait(0.01):
            numbers = [event["n"] for event in events_in(archive.folder)]
            assert numbers == list(range(max(len(numbers), 30)))

    def run_rewrite():
        return list(ArchiveRewriter(archive.folder, DEFAULT_SECRETS, print).run())

    with ThreadPoolExecutor() as pool:
        reading = pool.submit(keep_reading)
        others = [pool.submit(run_rewrite), pool.submit(tidy, archive.folder)]
        others.append(pool.submit(fill, archive, 5, 10))
        try:
            for each in others:
                each.result()
        finally:
            is_done.set()
    reading.result()
    run_rewrite()
    tidy(archive.folder)

    assert sorted(stored_numbers(archive.folder)) == list(range(45))
    assert "hunter2" not in stored_text(archive)


def test_tidy_rewrites_nothing(local_archive):
    file = write_leaky_file(local_archive)
    tidy(local_archive.folder)
    assert files_in(local_archive.folder) == [file]
