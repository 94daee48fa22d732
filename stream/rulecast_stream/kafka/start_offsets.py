"""Choosing where a new group starts, and recording that before anything is read."""

import logging
from collections.abc import Container, Iterable
from contextlib import closing, suppress

from confluent_kafka import KafkaException, TopicPartition

from rulecast_stream.kafka.clients import Clients, retry
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.messages import Partition

log = logging.getLogger(__name__)


def commit_start_offsets(
    clients: Clients,
    cluster: Cluster,
    topics: Iterable[str],
    *,
    earliest: bool,
    read_before: Container[str] = (),
) -> dict[Partition, int]:
    """Commit where to start in each topic that the group has never read, and return those offsets.

    A partition added to a topic that it has read is left to start at its beginning. So is a topic
    in `read_before` that has no offsets: Kafka drops them with their topic, or after an idle week.
    """
    timeout = clients.timeout_seconds
    starts: dict[Partition, int] = {}
    with (
        closing(clients.standalone_consumer()) as consumer,
        clients.translate_errors("read the group's offsets"),
    ):
        for topic in topics:
            partitions = [TopicPartition(topic, number) for number in cluster.partitions(topic)]
            committed = retry(timeout, consumer.committed, partitions, timeout)
            has_read = any(each.offset >= 0 for each in committed)
            if has_read and earliest:
                log.info(
                    "Group %s has read %s before, and goes on from there", clients.group, topic
                )
            if not has_read and topic in read_before:
                log.warning(
                    "Kafka no longer has the offsets of group %s in %s; reading all that it holds",
                    clients.group,
                    topic,
                )
            if has_read or topic in read_before:
                continue
            older = 0
            for each in partitions:
                low, high = retry(timeout, consumer.get_watermark_offsets, each, timeout)
                starts[Partition(topic, each.partition)] = low if earliest else high
                older += high - low
            if earliest:
                log.info(
                    "New group %s starts with the %d events in %s", clients.group, older, topic
                )
                continue
            log.info(
                "New group %s starts at the end of %s and leaves %d older events %s%s",
                clients.group,
                topic,
                older,
                "unscored" if clients.role == "scorer" else "uncounted",
                "; --from earliest on a first start reads history" if older else "",
            )
        if starts:
            # A group with members refuses this; each then commits the starts that it is assigned.
            with suppress(KafkaException):
                offsets = [TopicPartition(*each, offset) for each, offset in starts.items()]
                consumer.commit(offsets=offsets, asynchronous=False)
    return starts
