"""Keys that are data get no columns and lose nothing, and real fields keep theirs."""

import json
import random
import string
from http import HTTPStatus
from uuid import UUID

import pyarrow.parquet as pq
import pytest

from rulecast_stream.archive.column_names import field_name
from rulecast_stream.archive.format import RESERVED
from rulecast_stream.archive.writer.exact_values import ExactEvents
from rulecast_stream.columns.values import flatten
from rulecast_stream.datasets.source import open_data
from tests.support.archive import Archive


def name(number):
    return "".join(random.Random(number).choices(string.ascii_lowercase, k=7))


KEYS = {
    "address": lambda n: f"{name(n)}.{name(-n)}@example.com",
    "user id": lambda n: str(100_000 + 50 * n),
    "small number": str,
    "uuid": lambda n: str(UUID(int=random.Random(n).getrandbits(128))),
    "date": lambda n: f"{2000 + n // 12 % 99}-{n % 12 + 1:02}-01",
    "url": lambda n: f"https://example.com/{name(n)}",
    "name": name,
}


class Files:
    """An archive, with the events that it was given and the fields that have columns."""

    def __init__(self, storage):
        self.storage, self.archive, self.events = storage, Archive(storage), []

    def restart(self):
        self.archive = Archive(self.storage)

    def write(self, events):
        before = set(self.archive.folder.rglob("*.parquet"))
        self.archive.write(events, len(self.events))
        self.events += events
        (self.file,) = set(self.archive.folder.rglob("*.parquet")) - before
        return {
            field_name(name) for name in pq.read_schema(self.file).names if name not in RESERVED
        }

    def lost_nothing(self):
        read = {
            origin.source["offset"]: flatten(json.loads(message))
            for batch in open_data(self.archive.folder).batches()
            for origin, message in zip(
                batch.origins(range(len(batch))), batch.messages(), strict=True
            )
        }
        return read == dict(enumerate(map(flatten, self.events)))


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def sharing(key, **more):
    return {"ms": 1, "shared_with": {key: "read"}, **more}


@pytest.mark.parametrize("kind", KEYS)
def test_a_burst_of_keys_that_are_data_gets_no_columns(files, kind):
    key = KEYS[kind]
    assert files.write([sharing(key(n)) for n in range(1, 1200)]) == {"ms"}
    files.restart()
    assert files.write([sharing(key(1300), region="eu")]) == {"ms", "region"}
    assert files.lost_nothing()


@pytest.mark.parametrize("kind", ["address", "user id", "name"])
def test_keys_that_are_data_get_no_columns_at_the_top_level(files, kind):
    assert files.write([{"ms": 1, KEYS[kind](n): 1} for n in range(1, 2000)]) == {"ms"}
    assert files.write([{"ms": 1, "region": "eu"}]) == {"ms", "region"}
    assert files.lost_nothing()


@pytest.mark.parametrize("events_of_each", [1, 12])
def test_names_that_trickle_in_over_restarts_lose_their_columns(files, events_of_each):
    for number in range(45):
        files.restart()
        columns = files.write([sharing(name(number))] * events_of_each)
    assert columns == {"ms"}
    assert files.lost_nothing()


def test_a_column_that_is_retired_before_its_rows_are_written_keeps_their_values(files):
    early = [sharing(name(n % 20)) for n in range(4000)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files.archive.archiver, "flush", lambda: None)
        files.archive.write(files.events.extend(early) or early)
    files.write([sharing(name(n)) for n in range(100, 400)])
    assert files.write([{"ms": 1}]) == {"ms"}
    assert files.lost_nothing()


@pytest.mark.parametrize("kind", ["address", "name"])
def test_an_archive_that_is_full_of_such_columns_has_room_and_small_files_again(files, kind):
    columns = {"ms": "double"} | {f"shared_with.{KEYS[kind](n)}": "string" for n in range(1, 1000)}
    (record := files.archive.folder / ".columns").mkdir()
    (record / "000001.json").write_text(json.dumps({"columns": columns}))
    files.restart()
    assert files.write([{"ms": 1}]) == {"ms"}
    events = [sharing(KEYS[kind](n), region="eu") for n in range(1, 21)]
    assert files.write(events) == {"ms", "region"}
    assert files.file.stat().st_size < 10_000
    assert files.lost_nothing()


@pytest.mark.parametrize(
    "events",
    [
        [{f"f{n}": n for n in range(1, 201)}],
        [{"a": {f"f{n}": n for n in range(300)}}],
        [{"responses": {str(status.value): 1}} for status in HTTPStatus],
        [
            dict.fromkeys(random.Random(n).sample(list(map(name, range(150))), 8), 1)
            for n in range(50)
        ],
    ],
    ids=["flat", "nested", "status codes", "sparse"],
)
def test_real_wide_events_keep_their_columns_after_a_restart(files, events):
    fields = set().union(*map(flatten, events))
    assert files.write(events) == fields
    files.restart()
    assert files.write([*events, {"new": 1}]) == fields | {"new"}


def test_one_huge_event_takes_no_columns_from_later_fields(files):
    usual = {"headers": {"host": "a"}}
    files.write([usual])
    huge = {"headers": {name(n): 1 for n in range(1500)}} | {f"k{n}": 1 for n in range(1500)}
    assert files.write([huge]) <= {"headers.host"}
    later = {"headers": {"host": "a", "referer": "b"}, "region": "eu"}
    assert files.write([later]) == {"headers.host", "headers.referer", "region"}
    assert files.lost_nothing()


def test_a_key_that_is_data_is_not_logged_with_the_secret_under_it(files, caplog):
    keys = [KEYS["address"](1), name(2)]
    with caplog.at_level("DEBUG"):
        files.archive.write([{"users": {key: {"password": "x"}}} for key in keys])
    assert caplog.text.count("Field password is secret") == 1
    assert not any(key in caplog.text for key in keys)


def test_known_fields_that_start_one_another_are_archived_without_parsing(files, monkeypatch):
    events = [
        {"app": "a", "app.kubernetes.io/name": "b", "error": "text"},
        {"app.kubernetes.io/name": "b", "error": {"code": 1}},
        {"error.code": 2, "error": {"code": 1}},
    ]
    files.write(events)
    monkeypatch.delattr(ExactEvents, "parsed")
    assert files.write(events[:2]) == set().union(*map(flatten, events))
    assert files.lost_nothing()
