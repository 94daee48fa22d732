"""An archive of format 2, with each kind of folder and file. Never regenerate it."""

import json
import shutil
from pathlib import Path

import pytest

from rulecast_stream.archive.column_names import column_name
from rulecast_stream.archive.folders import ANY_TIME_FOLDER
from rulecast_stream.core.time import DAY_MS, to_iso
from rulecast_stream.datasets.files import DataFile
from rulecast_stream.datasets.listing import find_moved
from rulecast_stream.datasets.source import open_data
from rulecast_stream.rules.document import parse_document
from rulecast_stream.storage.locations import to_location
from rulecast_trainer.evaluation.file_scoring import FileScorer
from tests.support.archive import NAMES, Archive
from tests.support.compaction import events_in, files_in, open_parquet_file, tidy

FROZEN = Path(__file__).parent / "format-2" / "archive" / "rulecast-archive"
EXPECTED = json.loads(FROZEN.with_name("expected.json").read_bytes())


@pytest.mark.parametrize("storage", ["disk", "s3"])
def test_it_gives_every_event_with_its_id_and_time(request, storage):
    folder = FROZEN
    if storage == "s3":
        folder = to_location(request.getfixturevalue("bucket").upload(FROZEN, "copied"))

    events = events_in(folder)
    scoring = FileScorer(parse_document(EXPECTED["rules"]), open_data(folder))
    anomalies = [each for batch in scoring.batches() for each in scoring.anomalies(batch)]

    assert (len(events), events[:2]) == (EXPECTED["events"], EXPECTED["first_events"])
    assert {each["id"]: each["time"] for each in anomalies} == EXPECTED["anomaly_times"]


def test_each_kind_of_field_still_gets_the_column_that_it_has_there():
    stored = {name for file in files_in(FROZEN) for name in open_parquet_file(file).schema.names}
    assert set(map(column_name, NAMES)) <= stored


def test_a_file_that_retention_made_says_which_rows_it_kept():
    moved = find_moved(DataFile(FROZEN / ANY_TIME_FOLDER / EXPECTED["trimmed_file"]))
    assert moved.row_range.kept.tolist() == [True] * 198 + [False] * 102


def test_it_goes_on_being_written_merged_and_expired(tmp_path):
    shutil.copytree(FROZEN, tmp_path / FROZEN.name)
    archive, since_ms = Archive(tmp_path), Archive.start_ms - 100 * DAY_MS
    archive.write([{"n": 1000}], 1000)
    kept = [each for each in events_in(archive.folder) if each.get("at", "9") >= to_iso(since_ms)]

    days, skipped = tidy(archive.folder, keep_since_ms=since_ms)

    assert (sum(day.replaced for day in days), sum(day.trimmed for day in days)) == (2, 1)
    assert (events_in(archive.folder), skipped) == (kept, {})
