"""Upkeep, on a disk and on a real S3 server."""

import shutil

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rulecast_stream.archive.compaction import hour, merge
from rulecast_stream.archive.compaction.loaded_file import LoadedFile
from rulecast_stream.archive.file_names import merged_name
from rulecast_stream.archive.format import FORMAT_KEY
from rulecast_stream.archive.merge_metadata import replaced_names
from rulecast_stream.core.time import DAY_MS, HOUR_MS
from rulecast_stream.datasets.listing import find_moved, list_files
from rulecast_stream.datasets.source import open_data
from rulecast_stream.storage.locations import list_tree
from tests.support.archive import Archive
from tests.support.compaction import (
    events_in,
    files_in,
    fill,
    parquet,
    put_beside,
    stored_numbers,
    tidy,
)
from tests.support.relay import Relay


def merge_by_hand(archive, files):
    """As an upkeep does that is killed before it deletes anything."""
    name = merged_name([file.name for file in files])
    content = merge.merge([LoadedFile(file.name, file.read_bytes()) for file in files])
    put_beside(archive, files[0], name, content.to_pybytes())
    return files[0].parent / name


def test_each_hour_becomes_one_file_with_the_same_events_and_a_second_run_does_nothing(archive):
    fill(archive, 5)
    fill(archive, 3, first=5, later_ms=HOUR_MS)
    before = events_in(archive.folder)

    (day,), left = tidy(archive.folder)

    assert (day.replaced, day.made, day.expired, left) == (8, 2, 0, {})
    assert events_in(archive.folder) == before
    assert stored_numbers(archive.folder) == list(range(24))
    after = list_tree(archive.folder)
    assert tidy(archive.folder)[0][0].replaced == 0
    assert list_tree(archive.folder) == after


def test_duckdb_reads_the_same_rows_and_types_and_the_format_stays(local):
    fill(local, 8)
    local.write([{"n": 0}])  # Written again after a crash.
    source = f"read_parquet('{local.folder}/*/*/*.parquet', union_by_name = true)"
    rows = "SELECT * REPLACE (epoch_ms(_time) AS _time, epoch_ms(_kafka_time) AS _kafka_time)"
    queries = f"{rows} FROM {source}", f"DESCRIBE FROM {source}"
    before = [duckdb.sql(query).fetchall() for query in queries]

    tidy(local.folder)

    assert [duckdb.sql(query).fetchall() for query in queries] == before
    (file,) = files_in(local.folder)
    assert parquet(file).metadata.metadata[FORMAT_KEY] == b"1"
    assert parquet(file).num_row_groups == 1


def test_a_reader_finds_the_rows_of_a_file_that_was_merged_twice_over(archive):
    fill(archive, 3)
    listed = list(list_files(archive.folder, None, None))
    tidy(archive.folder)
    listed += list_files(archive.folder, None, None)
    fill(archive, 2, first=3)
    tidy(archive.folder)

    found = [find_moved(file) for file in listed]

    assert [(each.first_row, each.rows) for each in found] == [(0, 3), (3, 3), (6, 3), (0, 9)]
    assert {each.file.path for each in found} == set(files_in(archive.folder))
    assert stored_numbers(archive.folder) == list(range(15))
    tidy(archive.folder, keep_since_ms=archive.start_ms + DAY_MS)
    assert find_moved(listed[0]) is None


def test_merges_and_row_groups_keep_to_their_limits_and_large_files_stay(local, monkeypatch):
    monkeypatch.setattr(hour, "MERGE_FILES", 4)
    monkeypatch.setattr(hour, "SMALL_BYTES", 20_000)
    monkeypatch.setattr(merge, "ROW_GROUP_ROWS", 7)
    monkeypatch.setattr(merge, "_CHUNKS", 2)
    local.write([{"n": n, "text": f"{hash((n, 1))}"} for n in range(1000, 5000)], 1000)
    (large,) = files_in(local.folder)
    fill(local, 10)
    before, widths = events_in(local.folder), []
    monkeypatch.setattr(
        hour, "merge", lambda files: widths.append(len(files)) or merge.merge(files)
    )

    tidy(local.folder)

    assert widths == [4, 4, 4]
    (merged,) = set(files_in(local.folder)) - {large}
    metadata = parquet(merged).metadata
    assert [metadata.row_group(n).num_rows for n in range(5)] == [7, 7, 7, 7, 2]
    assert large.exists()
    assert events_in(local.folder) == before


def test_foreign_and_damaged_files_are_named_and_left_as_they_are(archive):
    fill(archive, 4)
    model = files_in(archive.folder)[0]
    whole, table = model.read_bytes(), parquet(model).read()

    def written(rows):
        pq.write_table(rows, sink := pa.BufferOutputStream())
        return sink.getvalue().to_pybytes()

    retyped = table.set_column(table.schema.get_field_index("n"), "n", pa.array(["a"] * 3))
    odd = {
        "notes.txt": (b"mine", "not written by the archiver"),
        "copy.parquet": (whole, "not written by the archiver"),
        "1-000000000001.parquet": (whole[:-20], "cannot be read"),
        "1-000000000002.parquet": (whole[:4] + bytes(200) + whole[204:], "cannot be read"),
        "1-000000000003.parquet": (written(pa.table({"n": [1]})), "not written by the archiver"),
        "1-000000000004.parquet": (
            written(table.replace_schema_metadata({FORMAT_KEY: "2"})),
            "newer archive format",
        ),
        "1-000000000005.parquet": (written(retyped), "'n' is string, and double in others"),
    }
    for name, (content, _) in odd.items():
        put_beside(archive, model, name, content)

    (day,), left = tidy(archive.folder)

    assert (day.replaced, day.made) == (4, 1)
    assert left.keys() == odd.keys()
    for name, (content, why) in odd.items():
        assert why in left[name]
        assert (model.parent / name).read_bytes() == content


def test_a_merge_that_went_wrong_is_never_stored(local, monkeypatch):
    fill(local, 4)
    before, with_schema = files_in(local.folder), merge.with_schema
    monkeypatch.setattr(merge, "with_schema", lambda *given: with_schema(*given).take([1, 0, 2]))

    _, left = tidy(local.folder)

    assert files_in(local.folder) == before
    assert ["its rows differ" in why for why in left.values()] == [True] * 3


def test_files_stay_if_the_merged_file_that_names_them_is_damaged(local):
    fill(local, 3)
    before = files_in(local.folder)
    merged = merge_by_hand(local, before)
    merged.write_bytes((whole := merged.read_bytes())[:4] + bytes(200) + whole[204:])

    _, left = tidy(local.folder)

    assert list(left) == [merged.name]
    assert all(file.exists() for file in before)


@pytest.mark.parametrize("small_bytes", [hour.SMALL_BYTES, 0])
@pytest.mark.parametrize(
    ("first", "second"), [([0, 1], [0, 1, 2, 3]), ([0, 1, 2], [1, 2, 3]), ([0, 1, 2, 3], [1, 2])]
)
def test_the_work_of_two_upkeeps_on_the_same_files_leaves_each_row_once(
    local, monkeypatch, first, second, small_bytes
):
    monkeypatch.setattr(hour, "SMALL_BYTES", small_bytes)
    fill(local, 4)
    files, before = files_in(local.folder), events_in(local.folder)
    both = [merge_by_hand(local, [files[n] for n in chosen]) for chosen in (first, second)]
    assert events_in(local.folder) == before

    tidy(local.folder)

    assert stored_numbers(local.folder) == list(range(12))
    (merged,) = files_in(local.folder)
    assert replaced_names(parquet(merged).metadata).keys() == {each.name for each in files + both}


def test_only_a_period_deletes_and_only_our_files_of_hours_that_are_wholly_past(archive):
    for number, later_ms in enumerate([-400 * DAY_MS, -HOUR_MS, 0]):
        fill(archive, 1, first=number, later_ms=later_ms)
    oldest, _, newest = before = files_in(archive.folder)
    since_ms = archive.start_ms + HOUR_MS - 1
    tidy(archive.folder)
    planned, _ = tidy(archive.folder, keep_since_ms=since_ms, dry_run=True)
    assert files_in(archive.folder) == before
    put_beside(archive, oldest, "notes.txt", b"mine")

    days, left = tidy(archive.folder, keep_since_ms=since_ms)

    assert days == planned
    assert [day.expired for day in days] == [1, 1]
    assert files_in(archive.folder) == [oldest.parent / "notes.txt", newest]
    assert list(left) == ["notes.txt"]
    assert not before[1].parent.exists()
    assert (archive.folder / ".columns/000001.json").exists()


def test_a_released_archive_merges_with_what_is_written_today(request, tmp_path):
    frozen = request.config.rootpath / "tests/stored/format-1/rulecast-archive"
    shutil.copytree(frozen, tmp_path / frozen.name)
    archive = Archive(tmp_path)
    (old,) = files_in(archive.folder)
    archive.start_ms = parquet(old).read()["_time"][0].value
    archive.write([{"new": 1}], topic="other")
    before = [each for batch in open_data(archive.folder).batches() for each in batch.messages()]

    (day,), left = tidy(archive.folder)

    assert (day.replaced, left) == (2, {})
    after = [each for batch in open_data(archive.folder).batches() for each in batch.messages()]
    assert sorted(after) == sorted(before)


def test_a_tidy_archive_costs_one_request_a_day_and_no_reading(bucket):
    with Relay(bucket.minio.port) as relay:
        archive = Archive(bucket.address, s3={"endpoint": relay.endpoint})
        for day in range(3):
            fill(archive, 2, first=2 * day, later_ms=day * DAY_MS)
        tidy(archive.folder)
        relay.requests.clear()

        tidy(archive.folder)

        assert ["list-type" in path for _, path in relay.requests] == [True] * 4
