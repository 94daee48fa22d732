"""Where a member of a group starts, on real Kafka: copied offsets, new topics, new partitions."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from rulecast_stream.core.time import now_ms
from tests.support.deployment import until
from tests.support.reader import Reader

NOW_MS = now_ms()
FOREIGN_ID = "q1Sh-9_ISia_zwGINzRvyQ"


@pytest.fixture
def site(site, monkeypatch):
    monkeypatch.setattr("rulecast_stream.kafka.loop.tune_gc", lambda: None)
    site.configure(new_topics={"partitions": 1})
    site.connect()[1].create([site.topic])
    return site


@pytest.fixture
def frequent_callbacks(monkeypatch):
    """Some calls within a rebalance abort the process if another callback follows in that poll."""
    monkeypatch.setattr("rulecast_stream.kafka.consumer_health._STATISTICS_MS", 2)


def send(site, numbers, partition=0, timestamp=NOW_MS):
    site.send((b"%d" % n for n in numbers), partition=partition, timestamp=timestamp)


def group_of(site):
    return closing(Consumer(site.client | {"group.id": f"{site.name}-test"}))


def commit(site, offset, metadata):
    with group_of(site) as group:
        offsets = [TopicPartition(site.topic, 0, offset, metadata)]
        group.commit(offsets=offsets, asynchronous=False)


def committed_metadata(site):
    with group_of(site) as group:
        return group.committed([TopicPartition(site.topic, 0)], 30)[0].metadata


def metadata_after_ten_events(site):
    send(site, range(10))
    Reader(site).finish_at(9)
    return committed_metadata(site)


@pytest.mark.parametrize(
    ("metadata", "logged"),
    [
        (f"{FOREIGN_ID} east/requests 1:00000000", "copied from east/requests; going on"),
        (FOREIGN_ID, "copied from a topic with another id; going on from offset 7"),
    ],
)
def test_a_copied_offset_is_honoured(site, caplog, metadata, logged):
    send(site, range(10))
    commit(site, 7, metadata)
    assert Reader(site).finish_at(9) == [7, 8, 9]
    assert logged in caplog.text
    assert FOREIGN_ID not in committed_metadata(site)


@pytest.mark.usefixtures("frequent_callbacks")
def test_a_copy_that_ends_before_its_offset_is_read_whole(site, caplog):
    send(site, range(10))
    commit(site, 70, FOREIGN_ID)
    assert Reader(site).finish_at(9) == list(range(10))
    assert "ends before the offset 70" in caplog.text


@pytest.mark.usefixtures("frequent_callbacks")
def test_a_topic_that_was_restored_under_its_name_goes_on_from_a_translated_offset(site, caplog):
    metadata = metadata_after_ten_events(site)
    site.recreate(NewTopic(site.topic, 1))
    send(site, range(4, 20))
    commit(site, 4, metadata)
    assert Reader(site).finish_at(19) == list(range(8, 20))
    assert "holds the same events under a new id" in caplog.text


def test_a_new_topic_is_read_whole_though_it_has_grown_past_the_old_offset(site, caplog):
    metadata = metadata_after_ten_events(site)
    site.recreate(NewTopic(site.topic, 1))
    send(site, range(20), timestamp=NOW_MS - 1000)  # The same values, and they look older.
    commit(site, 10, metadata)
    assert Reader(site).finish_at(19) == list(range(20))
    assert "was created anew; reading it from its start" in caplog.text


def test_an_offset_of_the_last_release_is_used_without_a_word(site, caplog):
    send(site, range(10))
    commit(site, 7, site.connect()[1].topic_id(site.topic))
    assert Reader(site).finish_at(9) == [7, 8, 9]
    assert site.topic not in caplog.text


def test_an_added_partition_is_read_from_its_first_event_and_has_a_lag(site):
    send(site, [0])
    reader = Reader(site)
    reader.step_until(lambda: reader.numbers)
    site.admin.create_partitions([NewPartitions(site.topic, 2)])[site.topic].result()
    until(lambda: len(site.connect()[1].partitions(site.topic)) == 2)
    send(site, [1, 2], partition=1)
    labels = {"topic": site.topic, "partition": "1"}
    reader.step_until(lambda: reader.registry.get_sample_value("rulecast_lag_events", labels) == 0)
    assert reader.finish_at(2) == [0, 1, 2]
