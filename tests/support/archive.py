"""Archives for tests, with no Kafka."""

import json

from confluent_kafka import Message
from prometheus_client import CollectorRegistry

from rulecast_stream.config.settings import Settings
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.runtime.metrics import ArchiverMetrics
from rulecast_stream.services.archiver.handler import Archiver


class Archive:
    """An archive that the real archiver writes. Offset N has the Kafka time `start_ms` + N."""

    start_ms = 1_800_000_000_000

    def __init__(self, storage, **settings):
        settings = Settings(storage=storage, **settings)
        self.folder = settings.archive_folder
        self.archiver = Archiver(settings, ArchiverMetrics(CollectorRegistry()))

    def write(self, events, first_offset=0, topic="requests", later_ms=0):
        messages = [
            Message(
                topic=topic,
                partition=0,
                offset=offset,
                value=event if isinstance(event, bytes) else json.dumps(event).encode(),
                timestamp=(1, self.start_ms + later_ms + offset),
            )
            for offset, event in enumerate(events, first_offset)
        ]
        self.archiver.handle(MessageBatch.from_messages(messages))
        self.archiver.flush()
