"""Leaving a consumer group, at any moment of a rebalance."""

import logging
import threading
from concurrent.futures import Future, wait

from confluent_kafka import Consumer

from rulecast_stream.kafka.clients import Clients

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.01


def leave_group(clients: Clients, consumer: Consumer) -> None:
    """Commit the stored offsets, leave and close. Blocks until a rebalance under way has ended.

    `close` alone does not wait for that, so Kafka refuses its commit. And for a member with no
    partitions it tells Kafka nothing, so the next rebalance waits until its session has timed out.
    `unsubscribe` has neither fault. The consumer's `on_assign` must ask nothing of the group:
    once closing has begun, such a request only waits for its timeout.
    """
    # A static member keeps its place, and under Kafka 4's protocol `close` has neither fault.
    must_unsubscribe = clients.is_classic and not clients.is_static
    with clients.translate_errors("leave the group"):
        try:
            consumer.pause(consumer.assignment())
            if must_unsubscribe:
                consumer.unsubscribe()
            while not clients.fatal_error:
                # Every member polls once: `close` can hang if it finds a rebalance callback waiting
                # (https://github.com/confluentinc/librdkafka/issues/4884).
                message = consumer.poll(_POLL_SECONDS)
                if message is not None and (error := message.error()):
                    clients.log_error(error, message.topic())
                if not (must_unsubscribe and consumer.memberid()):
                    break
        finally:
            consumer.close()


def leave_group_within(seconds: float, clients: Clients, consumer: Consumer) -> None:
    """For a process that is ending. Another member can hold up a rebalance for minutes."""
    left: Future[None] = Future()

    def leave() -> None:
        try:
            leave_group(clients, consumer)
            left.set_result(None)
        except Exception as error:
            left.set_exception(error)

    threading.Thread(target=leave, name="leaving", daemon=True).start()
    if wait([left], seconds).done:
        left.result()
    else:
        log.warning(
            "Could not leave group %s within %.0f s, as when another member holds up a rebalance "
            "or Kafka does not answer; events since the last commit will be read again",
            clients.group,
            seconds,
        )
