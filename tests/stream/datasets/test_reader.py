"""Reading the archive as DATA."""

import shutil

import pyarrow.parquet as pq
import pytest

from rulecast import InvalidData, RuleSet
from rulecast_stream.archive.format import FORMAT_KEY
from rulecast_stream.core.time import HOUR_MS, to_iso
from rulecast_stream.datasets.source import open_data
from rulecast_stream.rules.document import parse_document
from rulecast_stream.rules.explain import Explainer, Origin
from rulecast_trainer.evaluation.file_scoring import FileScorer

RULE = {"and": [{"field": "n", "operator": ">=", "value": 0}]}


def numbered(numbers):
    return [{"n": number} for number in numbers]


def anomalies(data, document=None, **window):
    scoring = FileScorer(parse_document(document or {"or": [RULE]}), open_data(data, **window))
    return [each for batch in scoring.batches() for each in scoring.anomalies(batch)]


def offsets(found):
    return sorted(each["source"]["offset"] for each in found)


def test_rows_replayed_after_a_crash_count_once(archive):
    archive.write(numbered(range(5)))
    archive.write(numbered(range(3, 8)), first_offset=3)
    archive.write(numbered(range(8)))
    assert offsets(anomalies(archive.folder)) == list(range(8))
    assert offsets(anomalies(pq.read_table(sorted(archive.folder.rglob("*.parquet"))))) == [
        *range(8)
    ]


def test_offsets_of_a_topic_created_again_are_new_events(archive):
    archive.write(numbered(range(3)))
    archive.write(numbered(range(3)), later_ms=1000)
    assert len({each["id"] for each in anomalies(archive.folder)}) == 6


def test_an_archived_row_keeps_the_id_and_time_of_its_live_anomaly(archive):
    archive.write([{"n": 7}], first_offset=41)
    time_ms = archive.start_ms + 41
    origin = Origin.from_message("requests", 0, 41, time_ms, time_ms)
    live = Explainer(parse_document({"or": [RULE]})).explain({"n": 7}, [0], origin)
    [stored] = anomalies(archive.folder)
    assert (stored["id"], stored["time"]) == (live["id"], live["time"])


def test_a_value_that_its_column_cannot_hold_is_read_from_the_rest(archive):
    archive.write(numbered([1, 2]))
    archive.write([{"n": "3"}, {"n": "x"}, {"N": 4}], first_offset=2)
    assert offsets(anomalies(archive.folder)) == [0, 1, 2]


def test_hidden_folders_are_not_read(archive):
    archive.write(numbered([1]))
    [file] = archive.folder.rglob("*.parquet")
    shutil.copy(file, archive.folder / ".unfinished" / "draft")
    source = open_data(archive.folder)
    assert sum(map(len, source.batches())) == 1
    assert not source.skipped


def test_rules_apply_to_their_topics_and_until_they_expire(archive):
    archive.write(numbered(range(4)))
    archive.write(numbered(range(4)), topic="other")
    document = {"topics": ["requests"], "or": [RULE | {"expires": to_iso(archive.start_ms + 2)}]}
    assert offsets(anomalies(archive.folder, document)) == [0, 1]
    table = pq.read_table(sorted(archive.folder.rglob("*.parquet")))
    assert RuleSet(parse_document(document)).flags(table).sum() == 2


def test_a_window_keeps_its_rows_and_opens_no_other_hour(archive):
    archive.write(numbered([0]), later_ms=-2 * HOUR_MS)
    [old] = archive.folder.rglob("*.parquet")
    old.write_bytes(b"damaged")
    archive.write(numbered(range(5)))
    source = open_data(archive.folder, since_ms=archive.start_ms + 1, until_ms=archive.start_ms + 3)
    assert [batch.columns.as_numbers("n").tolist() for batch in source.batches()] == [[1, 2]]
    assert not source.skipped


def test_an_archive_from_a_later_release_is_refused(archive):
    archive.write(numbered([1]))
    [file] = archive.folder.rglob("*.parquet")
    pq.write_table(pq.ParquetFile(file).read().replace_schema_metadata({FORMAT_KEY: "99"}), file)
    with pytest.raises(InvalidData, match="archive format 99"):
        anomalies(file)
