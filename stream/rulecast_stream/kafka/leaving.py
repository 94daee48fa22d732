"""Leaving a consumer group, at any moment of a rebalance."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

from confluent_kafka import Consumer, KafkaError, KafkaException

from rulecast_stream.kafka.clients import Clients

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.01
_MEMBER_ID_SECONDS = 2
_REBALANCING = KafkaError.REBALANCE_IN_PROGRESS, KafkaError.ILLEGAL_GENERATION


def leave_group(clients: Clients, consumer: Consumer, *, may_have_joined: bool = True) -> None:
    """Commit the stored offsets, leave and close. Blocks until a rebalance under way has ended.

    `close` alone does not wait for that, so Kafka refuses its commit. And for a member with no
    partitions it tells Kafka nothing, so the next rebalance waits until its session has timed out.
    The consumer's `on_assign` must ask nothing of the group: a closing client never answers.
    """

    def poll_until(is_done: Callable[[], object]) -> None:
        """At least once, since `close` can hang if it finds a rebalance callback waiting.

        See https://github.com/confluentinc/librdkafka/issues/4884.
        """
        while not clients.fatal_error:
            message = consumer.poll(_POLL_SECONDS)
            if message is not None and (error := message.error()):
                clients.log_error(error, message.topic())
            if is_done():
                return

    with clients.translate_errors("leave the group"):
        try:
            consumer.pause(consumer.assignment())
            poll_until(lambda: _try_commit(clients, consumer))
            # A static member keeps its place, and under Kafka 4's protocol `close` always leaves.
            if clients.is_classic and not clients.is_static:
                # Kafka waits for a member once it has given it an id, which may be on its way.
                give_up_at = time.monotonic() + (_MEMBER_ID_SECONDS if may_have_joined else 0)
                poll_until(lambda: consumer.memberid() or time.monotonic() > give_up_at)
                consumer.unsubscribe()
                poll_until(lambda: not consumer.memberid())
            else:
                poll_until(lambda: True)  # The commit may have waited for an assignment.
        finally:
            consumer.close()


def leave_group_within(
    seconds: float, clients: Clients, consumer: Consumer, *, may_have_joined: bool
) -> None:
    """For a process that is ending. Another member can hold up a rebalance for minutes."""
    left: Future[None] = Future()

    def leave() -> None:
        try:
            leave_group(clients, consumer, may_have_joined=may_have_joined)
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


def _try_commit(clients: Clients, consumer: Consumer) -> bool:
    """False if it should be tried again."""
    try:
        consumer.commit(asynchronous=False)
    except KafkaException as failure:
        if (error := failure.args[0]).code() in _REBALANCING:
            return False
        if error.code() != KafkaError._NO_OFFSET:
            clients.log_error(error)
    return True
