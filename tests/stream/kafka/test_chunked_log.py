import random
from contextlib import closing

import pytest
from confluent_kafka import Message
from confluent_kafka.admin import NewTopic

from rulecast_stream.kafka.chunked_log import ChunkJoiner, LogLost, LogReader, chunk_records
from rulecast_stream.kafka.outbox import Outbox
from tests.support.deployment import until

LARGE = random.Random(0).randbytes(3_000_000)


def as_messages(records, time_ms=1):
    return [
        Message("log", 0, offset, each.key, each.value, timestamp=(1, time_ms))
        for offset, each in enumerate(records)
    ]


def test_entries_come_whole_from_chunks_that_are_mixed_and_repeated():
    records = [each for value in (LARGE, LARGE[::-1]) for each in chunk_records("log", "a", value)]
    records += [records[3], *chunk_records("log", "another", b"1")]
    random.Random(0).shuffle(records)
    entries = filter(None, map(ChunkJoiner("a").add, as_messages(records)))
    assert sorted(entries) == sorted([LARGE, LARGE[::-1]])


def test_an_entry_that_a_crash_cut_short_is_forgotten():
    joiner = ChunkJoiner("a")
    assert joiner.add(as_messages(chunk_records("log", "a", LARGE))[2]) is None
    assert joiner.oldest_offset == 2
    assert joiner.add(as_messages(chunk_records("log", "a", b"x"), 3_600_000)[0]) == b"x"
    assert joiner.oldest_offset is None


def test_a_reader_gets_a_large_entry_and_notices_a_topic_that_was_created_anew(site):
    (clients, cluster), topic = site.create_topics().connect(), site.settings.totals_topic

    def write_and_read(value):
        outbox = Outbox(clients.producer(), 60)
        for record in chunk_records(topic, "a", value):
            outbox.send(record)
        outbox.flush()
        end_offset = reader.end_offset()
        reader.seek(None)
        return list(map(ChunkJoiner("a").add, reader.read_until(end_offset)))[-1]

    with closing(LogReader(clients, cluster, topic)) as reader:
        assert write_and_read(LARGE) == LARGE
        site.recreate(NewTopic(topic, 1))
        with pytest.raises(LogLost):
            until(reader.poll)
        assert write_and_read(b"new") == b"new"
