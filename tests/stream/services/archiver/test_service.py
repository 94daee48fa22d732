"""The archiver as a process, on real Kafka."""

import json
import shutil
import time

import duckdb

from tests.support.deployment import above, until


def query(site, select, tail=""):
    source = f"read_parquet('{site.archive}/*/*/*.parquet', union_by_name = true)"
    return duckdb.sql(f"SELECT {select} FROM {source} {tail}").fetchall()


def test_a_quiet_topic_is_archived_from_its_start_under_its_utc_hours(site):
    site.create_topics()
    site.send([{"n": 1, "geo": {"city": "Köln"}}, b"garbage", None], timestamp=1_798_765_199_999)
    site.send([{"n": 2.5, "token": "hunter2"}], timestamp=1_798_765_200_000)
    archiver = site.start("archiver", TZ="Asia/Tokyo")
    site.drain("archiver")

    columns = """rulecast_date::text, rulecast_hour::int, rulecast_topic, rulecast_partition,
        rulecast_offset, epoch_ms(rulecast_time), n, geo__city
    """
    assert query(site, columns, "ORDER BY n") == [
        ("2027-01-01", 0, site.topic, 0, 0, 1_798_765_199_999, 1, "Köln"),
        ("2027-01-01", 1, site.topic, 0, 1, 1_798_765_200_000, 2.5, None),
    ]
    assert "hunter2" not in str(query(site, "* EXCLUDE (rulecast_time, rulecast_kafka_time)"))
    assert archiver.log.count("Field token is secret") == 1
    assert archiver.metric("skipped_events_total") == archiver.metric("null_events_total") == 1
    assert site.read(site.dead_letter_topic) == []


def test_a_backlogs_rows_have_their_own_partitions_and_offsets(site):
    site.create_topics()
    for partition in (1, 2):  # Each fills a batch by itself, and then they share one.
        site.send(({"p": partition, "n": n} for n in range(12_000)), partition=partition)
    site.start("archiver")
    site.drain("archiver")
    matching = "WHERE p = rulecast_partition AND n = rulecast_offset"
    assert query(site, "count(*)", matching) == [(24_000,)]


def test_files_roll_by_size_and_a_stop_writes_what_is_held(site):
    site.configure(archive={"max_file_age": "1h", "max_file_mb": 0.5})
    site.create_topics().send({"n": n, "padding": "x" * 1000} for n in range(12_000))
    archiver = site.start("archiver").wait_until("events_total", 12_000)
    site.send([{"n": 12_000}])
    archiver.wait_until("events_total", 12_001)
    assert archiver.metric("archive_files_total") >= 2
    assert site.lag("archiver") > 0

    archiver.stop()

    assert query(site, "count(*), count(DISTINCT n)") == [(12_001, 12_001)]
    assert site.lag("archiver") == 0


def test_rows_replayed_after_a_crash_count_once_and_keep_the_live_verdict_and_id(site):
    site.create_topics().publish(above("ms", 900))
    site.send([{"ms": 1}, {"ms": 950}, {"ms": "951"}, {"ms": "-"}, {"MS": 999}, {"ms": 900.5}])
    site.start("scorer", "--from", "earliest")
    for _ in range(2):
        archiver = site.start("archiver").wait_until("archive_rows_total", 6)
        archiver.stop()
        group = f"{site.name}-archiver"  # As if it had died before its commit.
        until(lambda group=group: not site.admin.delete_consumer_groups([group])[group].exception())
    site.drain("scorer")
    assert query(site, "count(*)") == [(12,)]

    lines = site.run("score", site.write(above("ms", 900)), site.archive).stdout.splitlines()

    from_archive = sorted((each["id"], each["reason"]) for each in map(json.loads, lines))
    assert from_archive == sorted((each["id"], each["reason"]) for each in site.anomalies())
    assert len(from_archive) == 3


def test_an_unwritable_archive_delays_and_loses_nothing(site):
    site.create_topics()
    archiver = site.start("archiver").joined()
    shutil.rmtree(site.archive)
    site.archive.write_text("a file where the folder was")
    site.send({"n": n} for n in range(100))
    archiver.wait_until("output_failures_total", 2)
    site.send({"n": n} for n in range(100, 200))
    time.sleep(1)
    assert site.lag("archiver") == 200
    assert archiver.get("/healthz")[0] == 200

    site.archive.unlink()
    site.drain("archiver")

    assert query(site, "count(*), count(DISTINCT n)") == [(200, 200)]


def test_events_spread_over_ten_years_get_few_files_and_are_committed(site):
    site.configure(time_field="at")
    site.create_topics().send({"at": 1_480_000_000 + 15_768 * n} for n in range(20_000))
    archiver = site.start("archiver")
    site.drain("archiver")

    assert archiver.metric("archive_files_total") < 1000
    assert query(site, "count(DISTINCT rulecast_time), count(*)") == [(20_000, 20_000)]
