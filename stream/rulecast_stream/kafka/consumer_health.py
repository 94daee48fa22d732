"""Checking that a group's member is in its group, reads what it is assigned, and commits."""

import time
from collections.abc import Collection, Mapping
from typing import Any

import orjson
from confluent_kafka import KafkaError, TopicPartition

from rulecast_stream.kafka.clients import Clients, Properties
from rulecast_stream.kafka.lag import Progress
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.kafka.topic_health import grace_seconds
from rulecast_stream.runtime.health import Health

MAX_TRANSACTION_SECONDS = 900  # The most that Kafka allows by default.

_STATISTICS_MS = 2000
_MAX_OVERRUNS = 1  # With no commit in between.


class ConsumerHealth:
    """The consumer must be built with `callbacks`."""

    def __init__(self, clients: Clients, health: Health) -> None:
        self._clients = clients
        self._group = clients.group
        self._health = health
        self._grace_seconds = grace_seconds(clients)
        # Under Kafka 4's protocol, a member stays in its first state until it gets a partition.
        self._joined_states = ("steady",) if clients.is_classic else ("steady", "init")
        self._statistics: dict[str, Any] = {}  # See librdkafka's STATISTICS.md.
        self._group_error: KafkaError | None = None
        self._commit_error = ""
        self._overruns = 0
        self._worked_at = 0.0  # The last check that found events to read or to commit.
        # Each position with whether a transaction holds it there, and since when.
        self._standstills: dict[Partition, tuple[tuple[int, bool], float]] = {}

    @property
    def callbacks(self) -> Properties:
        return {
            "statistics.interval.ms": _STATISTICS_MS,
            "stats_cb": self._on_statistics,
            "on_commit": self._on_commit,
        }

    def on_error(self, error: KafkaError) -> None:
        if error.code() == KafkaError._MAX_POLL_EXCEEDED:
            self._overruns, self._worked_at = self._overruns + 1, time.monotonic()
        elif "GROUP" in error.name() or "JoinGroup" in error.str():
            self._group_error = error

    def on_assign(self) -> None:
        """Offsets that could not be committed are gone, and on a quiet topic no others follow."""
        self._commit_error, self._standstills = "", {}

    def check(
        self,
        progress: Mapping[Partition, Progress],
        readable_topics: Collection[str],
        *,
        is_busy: bool,
        has_uncommitted: bool,
    ) -> None:
        """While it `is_busy` with a backlog, a partition may have to wait for its turn."""
        is_joined = self._check_group(has_partitions=bool(progress))
        commit = self._commit_error and f"cannot commit offsets: {self._commit_error}"
        self._health.report("commit", commit or None, grace_seconds=self._grace_seconds)
        if not is_joined or has_uncommitted or any(each.lag != 0 for each in progress.values()):
            self._worked_at = time.monotonic()
        elif time.monotonic() - self._worked_at >= self._grace_seconds:
            self._overruns = 0  # With nothing to do, no commit will come to end them.
        overrun = (
            f"it overran max.poll.interval.ms {self._overruns} times with no commit in between, so "
            "it repeats the same events; look for slow storage, or raise that setting"
        )
        self._health.report("overrun", overrun if self._overruns > _MAX_OVERRUNS else None)
        read = {p: each for p, each in progress.items() if p.topic in readable_topics}
        self._check_partitions(read, is_busy)

    def _check_group(self, *, has_partitions: bool) -> bool:
        """A spare member is in the group too, and one that keeps partitions may be rebalancing."""
        group = self._statistics.get("cgrp", {})
        is_up: bool = group.get("state") == "up"
        is_joined = is_up and group.get("join_state") in self._joined_states
        if is_joined:
            self._group_error = None
        error, detail, denial = self._group_error, None, None
        if error and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            denial = f"may not join group {self._group!r}; grant READ on it"
        elif not is_up:
            detail = f"cannot reach the coordinator of group {self._group!r}"
        elif not (is_joined or has_partitions):
            cause = error.str() if error else "its rebalance does not end"
            detail = f"cannot join group {self._group!r}: {cause}"
        # A rebalance may have to wait until the session of a dead member has timed out.
        self._health.report(
            "group", detail, grace_seconds=self._grace_seconds * (2 if is_up else 1)
        )
        self._health.report("access", denial, subject=self._group)
        return is_joined

    def _check_partitions(self, progress: Mapping[Partition, Progress], is_busy: bool) -> None:
        now, before, self._standstills = time.monotonic(), self._standstills, {}
        stuck = {}
        for partition, (position, lag) in progress.items():
            is_held = bool(lag) and self._is_in_transaction(partition)
            last, since = before.get(partition, (None, now))
            if last != (position, is_held) or lag == 0 or (lag and is_busy):
                since = now
            self._standstills[partition] = (position, is_held), since
            if is_held:
                if now - since >= MAX_TRANSACTION_SECONDS:
                    stuck[partition] = "is held back by a transaction that does not end"
            elif now - since >= self._grace_seconds:
                state = f"has {lag} unread events" if lag else "gets no answer from its leader"
                stuck[partition] = f"{state}, and makes no progress"
        detail = None
        if stuck:
            first = min(stuck)
            detail = f"{first.topic}[{first.number}] {stuck[first]}"
            detail += f"; {len(stuck)} partitions are stuck in all" if len(stuck) > 1 else ""
        self._health.report("partition", detail)

    def _is_in_transaction(self, partition: Partition) -> bool:
        """Whether an open transaction holds back all that is left to read."""
        topic = self._statistics.get("topics", {}).get(partition.topic, {})
        if not (state := topic.get("partitions", {}).get(str(partition.number))):
            return False
        stable = state["ls_offset"]
        return bool(0 <= stable < state["hi_offset"] and max(state["next_offset"], 0) >= stable)

    def _on_statistics(self, text: str) -> None:
        self._statistics = orjson.loads(text)

    def _on_commit(self, error: KafkaError | None, offsets: list[TopicPartition]) -> None:
        error = error or next((each.error for each in offsets if each.error), None)
        if error is None:
            self._commit_error, self._overruns = "", 0
        elif error.code() in (KafkaError._FATAL, KafkaError.FENCED_INSTANCE_ID):
            self._clients.fatal_error = error.str()  # While it closes, nothing else would tell.
        elif error.code() != KafkaError._NO_OFFSET:
            self._commit_error = error.str()
