"""Listing and opening DATA, above all on a real S3 server."""

import gzip
import lzma
import os
import pickle
from pathlib import Path

import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rulecast_stream.archive.folders import hour_folder, stable_listing
from rulecast_stream.config.settings import S3Settings
from rulecast_stream.core.errors import StorageOutage
from rulecast_stream.core.time import DAY_MS, HOUR_MS
from rulecast_stream.datasets.files import FileGone
from rulecast_stream.datasets.listing import list_files, locate
from rulecast_stream.datasets.source import open_data
from rulecast_stream.storage.locations import FileInfo
from tests.support.relay import Relay

EVENTS = [{"n": str(n), "city": ["Köln", "Lyon"][n % 2]} for n in range(50)]
LINES = b"\n".join(map(orjson.dumps, EVENTS))
CSV = "".join(["n,city\n", *(f"{each['n']},{each['city']}\n" for each in EVENTS)]).encode()


def parquet_of(table):
    pq.write_table(table, sink := pa.BufferOutputStream(), row_group_size=1000)
    return sink.getvalue().to_pybytes()


def events_in(data):
    source = open_data(data)
    events = [orjson.loads(each) for batch in source.batches() for each in batch.messages()]
    return events, str(source.skipped).replace(str(data), "DATA")


def test_every_format_reads_from_s3_as_from_a_disk(bucket, tmp_path):
    parquet = parquet_of(pa.Table.from_pylist(EVENTS))
    files = {
        "a b+ü%20.parquet": parquet,
        "no-suffix": parquet,
        "e.jsonl": LINES,
        "e.jsonl.gz": gzip.compress(LINES),
        "e.jsonl.xz": lzma.compress(LINES),
        "e.csv": CSV,
        "e.csv.xz": lzma.compress(CSV),
        "day=2027-01-01/shop=a%2Fb/e.csv.zst": pa.compress(CSV, "zstd", asbytes=True),
    }
    others = {"cut.parquet": parquet[:-9], "_SUCCESS": b"x", "day=1/.hidden/e.jsonl": LINES}
    for name, content in (files | others).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    address = bucket.upload(tmp_path, "data")
    bucket.put("data/made-by-a-console/", b"")
    bucket.put("data-too/e.jsonl", LINES)

    events, skipped = events_in(address)

    assert (events, skipped) == events_in(tmp_path)
    assert len(events) == len(files) * len(EVENTS)
    assert "DATA/cut.parquet" in skipped
    for name in files:
        assert events_in(f"{address}/{name}") == events_in(tmp_path / name)


def test_a_window_lists_only_its_own_days_and_hours(bucket):
    for hour_ms in range(0, 30 * DAY_MS, 8 * HOUR_MS):
        bucket.put(f"archive/{hour_folder(hour_ms)}/{hour_ms // HOUR_MS:03}.parquet", b"")
    with Relay(bucket.minio.port) as relay:
        location = locate(f"{bucket.address}/archive", S3Settings(endpoint=relay.endpoint))
        relay.requests.clear()

        files = list(list_files(location, 10 * DAY_MS + 9 * HOUR_MS, 13 * DAY_MS))

    assert [int(file.path.name[:3]) for file in files] == list(range(256, 312, 8))
    # The prefix, the days, one day's hours, and twice each of one hour and two whole days.
    assert sum("list-type" in path for _, path in relay.requests) == 1 + 1 + 1 + 2 * 3


def test_a_listing_is_repeated_until_no_file_left_it():
    listings = iter(["abc", "c", "cM", "never asked for"])

    listed = stable_listing(
        Path(), lambda _: [FileInfo(Path(n), False, 0, 0) for n in next(listings)]
    )

    assert [each.path.name for each in listed] == ["c", "M"]


def test_an_outage_is_not_taken_for_a_bad_file(bucket):
    for name in "ab":
        bucket.put(f"data/{name}.jsonl", LINES)
    with Relay(bucket.minio.port) as relay:
        source = open_data(f"{bucket.address}/data", s3=S3Settings(endpoint=relay.endpoint))
        relay.drops_response = lambda method, path, status: (
            method == "GET" and path.endswith("b.jsonl")
        )
        with pytest.raises(StorageOutage, match=r"b\.jsonl: cannot reach"):
            list(source.batches())


def test_a_large_file_that_is_deleted_in_mid_read_is_gone_and_not_damaged(bucket):
    (file,) = list_files(locate(bucket.put("large", os.urandom(5 << 20))), None, None)
    with pytest.raises(FileGone), file.reading(), file.open() as stream:
        assert len(stream.read(10)) == 10
        bucket.client.delete_object(Bucket=bucket.root.bucket, Key="large")
        stream.read(10)


def test_a_listed_file_opens_from_another_folder_and_keeps_the_name_as_typed(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/e.jsonl").write_bytes(LINES)
    monkeypatch.chdir(tmp_path)
    (file,) = pickle.loads(pickle.dumps(list(list_files(locate("data"), None, None))))
    monkeypatch.chdir("/")

    assert (file.name, file.size, file.open().read()) == ("data/e.jsonl", len(LINES), LINES)
