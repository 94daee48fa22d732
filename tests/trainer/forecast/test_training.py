import json

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from confluent_kafka import Message
from prometheus_client import CollectorRegistry

from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.datasets.source import open_data
from rulecast_stream.detectors.bands.document import parse_bands
from rulecast_stream.incidents.exclusions import Exclusions
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.control.topic import MAX_DOCUMENT_BYTES
from rulecast_stream.runtime.metrics import ArchiverMetrics
from rulecast_stream.services.archiver.handler import Archiver
from rulecast_trainer.forecast.fitting import TooLittleHistory, fit_bands
from rulecast_trainer.forecast.history import History
from rulecast_trainer.forecast.history_jobs import read_histories
from rulecast_trainer.forecast.training import train_bands
from tests.support.incident_records import MINUTE_MS, incident, one_of
from tests.support.traffic import FAILED, MONDAY_MS

SECONDS = SeriesSettings(interval="1s")


def bands_of(series, source, until_ms):
    return train_bands(source, "traffic", series, until_ms=until_ms)


def events(offsets_ms, **fields):
    table = pa.table({"time": MONDAY_MS + np.asarray(offsets_ms), **fields})
    return open_data(table, time_field="time")


def test_the_history_from_an_archive_equals_duckdbs(tmp_path):
    settings = Settings(storage=tmp_path, topics=["requests", "other"])
    rng = np.random.default_rng(0)
    archiver = Archiver(settings, ArchiverMetrics(CollectorRegistry()))
    messages = [
        Message(
            topic="requests" if offset % 5 else "other",
            partition=0,
            offset=offset,
            value=json.dumps({"status": int(rng.choice([200, 200, 500]))}).encode(),
            timestamp=(1, MONDAY_MS + int(rng.integers(60_000))),
        )
        for offset in range(2000)
    ]
    for batch in (messages, messages[1500:]):  # The end is archived twice, as after a crash.
        archiver.handle(MessageBatch.from_messages(batch))
        archiver.flush()
    series = SeriesSettings(measure="share", matching=FAILED, interval="1s")
    source = open_data(settings.archive_folder)
    ((_, history),) = read_histories(source, series, topics=["requests"])
    expected = duckdb.sql(f"""
        select epoch_ms(rulecast_time) // 1000 * 1000, count_if(status >= 500) / count(*)
        from (select distinct rulecast_offset, rulecast_time, status
              from '{settings.archive_folder}/**/*.parquet'
              where rulecast_topic = 'requests')
        group by all order by all""").fetchall()
    assert (
        list(zip(history.times_ms.tolist(), history.values.tolist(), strict=True)) == expected[:-1]
    )


def test_a_short_history_gives_flat_bands_that_say_so_and_are_soon_retrained():
    source = events(np.arange(0, 40_000, 10))
    (bands,) = bands_of(SECONDS, source, until_ms=MONDAY_MS + 40_000)
    assert parse_bands(bands.to_json()) == bands
    assert (bands.expected, bands.about["method"]) == ((100,), "flat")
    assert "too few to show a daily cycle" in bands.about["note"]
    assert bands.retrain_at_ms <= MONDAY_MS + 50_000
    assert bands.point_at(MONDAY_MS + 30_000) == bands.point_at(MONDAY_MS + 300_000) == 0


def test_too_little_history_says_how_much_there_is_and_is_needed():
    with pytest.raises(TooLittleHistory, match=r"has 8 whole windows .* bands need 24"):
        bands_of(SECONDS, events(np.arange(10_000)), until_ms=MONDAY_MS + 10_000)


def test_neither_a_stray_old_event_nor_a_lagging_archive_is_learned_as_silence():
    source = events(np.r_[-86_400_000, np.arange(0, 40_000, 10), 10**11])
    (bands,) = bands_of(SECONDS, source, until_ms=MONDAY_MS + 200_000)
    assert bands.expected == bands.traffic == (100,)


def test_only_the_busiest_keys_get_bands_and_a_rare_value_is_never_quoted(caplog):
    paths = ["/a", "/a", "/a", "/b", "/b", "/c"] * 1000
    paths[100] = paths[-100] = "/users/alice"
    source = events(np.arange(6000) * 10, path=paths)
    for max_keys, keys in ((9, ["/a", "/b", "/c"]), (2, ["/a", "/b"])):
        settings = SeriesSettings(interval="1s", key="path", max_keys=max_keys)
        documents = bands_of(settings, source, until_ms=MONDAY_MS + 60_000)
        assert [bands.key for bands in documents] == keys
    assert "watches its 2 busiest keys and leaves out 1" in caplog.text


def test_events_with_no_time_are_refused():
    with pytest.raises(InvalidData, match="needs each event's time"):
        bands_of(SECONDS, open_data(pa.table({"a": [1]})), until_ms=MONDAY_MS)


def test_days_of_one_second_windows_fit_in_a_record_and_train_the_same_each_time():
    times_ms = MONDAY_MS + 1000 * np.arange(180_000)
    counts = np.random.default_rng(0).poisson(1e6 * (2 + np.sin(times_ms * 2 * np.pi / 86_400_000)))
    history, until_ms = History(times_ms, counts * 1.0, counts, counts), MONDAY_MS + 180_000_000
    bands, again = (fit_bands("traffic", None, SECONDS, history, until_ms) for _ in range(2))
    assert bands == again
    assert bands.about["method"] == "forest"
    assert bands.end_ms >= until_ms + SECONDS.horizon_ms - 1000
    assert len(bands.to_json()) < MAX_DOCUMENT_BYTES / 5


def minutes_learned(source, *incidents, **options):
    series = SeriesSettings(interval="1m", **options)
    ((_, history),) = read_histories(source, series, exclusions=Exclusions.of(incidents))
    minutes = (history.times_ms - MONDAY_MS) // MINUTE_MS
    return dict(zip(minutes.tolist(), history.values.tolist(), strict=True))


def test_the_windows_of_a_drop_are_not_learned():
    times_ms = np.arange(0, 100 * MINUTE_MS, 6000)
    source = events(times_ms[(times_ms < 40 * MINUTE_MS) | (times_ms >= 60 * MINUTE_MS)])
    drop = incident(MONDAY_MS + 40 * MINUTE_MS, MONDAY_MS + 60 * MINUTE_MS)
    assert set(minutes_learned(source).values()) == {0, 10}
    assert minutes_learned(source, drop) == dict.fromkeys([*range(35), *range(65, 99)], 10)


def test_a_share_is_not_learned_where_a_signature_takes_all_that_it_measures():
    times_ms = np.arange(0, 100 * MINUTE_MS, 6000)
    is_outage = (times_ms >= 40 * MINUTE_MS) & (times_ms < 60 * MINUTE_MS)
    source = events(times_ms, status=np.where(is_outage | (times_ms % MINUTE_MS == 0), 500, 200))
    outage = incident(MONDAY_MS + 40 * MINUTE_MS, MONDAY_MS + 60 * MINUTE_MS, one_of("status", 500))
    learned = minutes_learned(source, outage, measure="share", matching=FAILED)
    assert set(learned.values()) == {0.1}


def test_beside_a_client_that_never_stops_the_others_traffic_is_learned():
    times_ms = np.arange(0, 100 * MINUTE_MS, 3000)
    source = events(times_ms, client=["a", "b"] * (len(times_ms) // 2))
    learned = minutes_learned(source, incident(MONDAY_MS, None, one_of("client", "b")))
    assert learned == dict.fromkeys(range(99), 10)
