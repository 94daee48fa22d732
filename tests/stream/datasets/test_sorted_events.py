import tempfile
from contextlib import closing

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from rulecast_stream.core.time import DAY_MS
from rulecast_stream.datasets import external_sort
from rulecast_stream.datasets.projection import ALL_TIME, Period
from rulecast_stream.datasets.scope import CountJob, Scope
from rulecast_stream.datasets.sorted_events import SortedEvents
from rulecast_stream.datasets.source import open_data

START_MS = 20_000 * DAY_MS


@pytest.fixture(autouse=True)
def small_runs(monkeypatch):
    monkeypatch.setattr(external_sort, "CHUNK_ROWS", 100)
    monkeypatch.setattr(external_sort, "_RUN_BYTES", 10_000)
    monkeypatch.setattr(external_sort, "_BLOCK_BYTES", 1000)


def make_events(count=3000, times=500):
    offsets = np.random.default_rng(0).integers(times, size=count) * 400_000
    return [{"t": START_MS + int(ms), "n": n, "w": f"w{n % 7}"} for n, ms in enumerate(offsets)]


def sort(data, **options):
    events = SortedEvents(**options)
    for whole in open_data(data, time_field="t").whole_batches():
        for first in range(0, len(whole), 170):
            batch = whole.take(range(first, min(first + 170, len(whole))))
            events.add(batch, batch.times_ms)
    events.finish()
    return closing(events)


def chunks(events, period=ALL_TIME):
    """The time and the number of each event, by chunk."""
    return [
        sorted(
            pair
            for batch, times_ms, _ in chunk
            for pair in zip(times_ms.tolist(), batch.read(["n"]).as_numbers("n"), strict=True)
        )
        for chunk in events.read(period)
    ]


@pytest.mark.parametrize("times", [1, 500])
def test_shuffled_events_come_in_chunks_that_depend_on_no_later_event(times):
    given = make_events(times=times)
    wanted = sorted((event["t"], event["n"]) for event in given)
    with sort(given) as events:
        assert chunks(events) == [wanted[first : first + 100] for first in range(0, 3000, 100)]


def test_a_period_holds_its_start_and_not_its_end():
    given, period = make_events(), Period(START_MS + 4_000_000, START_MS + 40_000_000)
    wanted = sorted((e["t"], e["n"]) for e in given if period.since_ms <= e["t"] < period.until_ms)
    with sort(given) as events:
        assert [pair for chunk in chunks(events, period) for pair in chunk] == wanted
        assert events.view(period).run(CountJob(Scope())).rows == len(wanted)
        assert chunks(events, Period(0, START_MS)) == []
        assert [day.events for day in events.days] == [
            sum(event["t"] // DAY_MS == 20_000 + day for event in given) for day in range(3)
        ]


def test_files_of_several_formats_that_overlap_are_merged_and_located(tmp_path):
    given = make_events()
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(map(orjson.dumps, given[:1000])))
    pq.write_table(pa.Table.from_pylist(given[1000:2000]), tmp_path / "b.parquet")
    pyarrow.csv.write_csv(pa.Table.from_pylist(given[2000:]), tmp_path / "c.csv")
    with sort(tmp_path) as events:
        found = [pair for chunk in chunks(events) for pair in chunk]
        assert found == sorted((event["t"], event["n"]) for event in given)
        for batch, _, positions in next(events.read()):
            (event,), place = batch.events([0]), events.locate(int(positions[0]))
            file, row = divmod(int(event["n"]), 1000)
            assert place == {"file": str(sorted(tmp_path.iterdir())[file]), "row": row}
            assert event["w"] == f"w{int(event['n']) % 7}"


def test_events_with_no_time_are_counted_and_left_out():
    with sort([*make_events(10), {"n": 1}, {"t": "never"}]) as events:
        assert (events.without_time, sum(day.events for day in events.days)) == (2, 10)


def test_a_hidden_field_is_not_among_the_fields():
    with sort([{"t": START_MS, "a": 1, "y": {"z": 1}, "yy": 2}], hidden_field="y") as events:
        ((batch, _, _),) = next(events.read())
        assert next(batch.take([0]).with_all_fields()).fields == ("t", "a", "yy")


def test_the_sorted_copy_has_no_name_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with sort(make_events()) as events:
        assert chunks(events)
        assert list(tmp_path.iterdir()) == []
