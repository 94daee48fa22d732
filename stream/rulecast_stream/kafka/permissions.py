"""The operations that each process needs on topics and groups."""

from typing import NamedTuple

from confluent_kafka.admin import AclOperation

from rulecast_stream.config.settings import Settings

TOPIC, GROUP = "topic", "group"
PROCESSES = "scorer", "archiver", "trainer", "watcher"


class Permission(NamedTuple):
    operation: AclOperation
    kind: str
    name: str
    without: str = ""  # What is lost without it, if the process can still run.

    def __str__(self) -> str:
        return f"{self.operation.name} {self.kind} {self.name!r}"


def needed_by(role: str, settings: Settings) -> list[Permission]:
    """Empty for a process that these settings leave idle, and for any other role."""
    control, anomalies = settings.control_topic, settings.anomalies_topic
    member = Permission(AclOperation.READ, GROUP, f"{settings.name}-{role}")
    match role:
        case "scorer" if settings.scored_topics:
            return [
                *_read(*settings.scored_topics, control),
                *_write(anomalies),
                *_write(settings.dead_letter_topic, without="stops at an unreadable event"),
                *_write(control, without="skips waiting events if its offsets expire"),
                member,
            ]
        case "archiver":
            exists = Permission(AclOperation.DESCRIBE, TOPIC, control)
            return [*_read(*settings.event_topics), exists, member]
        case "trainer":
            return [*_read(control, settings.incidents_topic), *_write(control)]
        case "watcher":
            own = settings.state_topic, settings.totals_topic, settings.snapshots_topic
            return [
                *_read(*settings.event_topics, control, *own, settings.incidents_topic),
                *_write(*([anomalies] if settings.series else []), *settings.watcher_topics),
                member,
            ]
    return []


def _read(*topics: str) -> list[Permission]:
    return [Permission(AclOperation.READ, TOPIC, topic) for topic in topics]


def _write(*topics: str, without: str = "") -> list[Permission]:
    return [Permission(AclOperation.WRITE, TOPIC, topic, without) for topic in topics]
