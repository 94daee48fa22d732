"""A short-lived command's connection to Kafka."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rulecast_stream.config.loading import load_settings
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.control.topic import ControlEntry, ControlReader
from rulecast_trainer.release.publisher import Publisher
from rulecast_trainer.release.registry import ModelRegistry


class Connection:
    def __init__(self, config: Path | None) -> None:
        # A failure is reported once, in the command's own error.
        logging.basicConfig(format="%(message)s")
        logging.getLogger("rulecast_stream.kafka.clients").setLevel(logging.ERROR)
        self.settings = load_settings(config)
        self.clients = Clients(self.settings, "command")
        self.cluster = Cluster(self.clients)

    def control_entries(self) -> list[ControlEntry]:
        """Read the control topic, creating nothing."""
        if not self.cluster.has(self.settings.control_topic):
            return []
        with closing(ControlReader(self.clients, self.cluster)) as reader:
            return reader.catch_up()

    @contextmanager
    def publisher(self) -> Iterator[Publisher]:
        self.cluster.require([self.settings.control_topic])
        with closing(Publisher(self.clients, self.cluster)) as publisher:
            yield publisher

    @contextmanager
    def registry(self) -> Iterator[ModelRegistry]:
        with self.publisher() as publisher:
            yield ModelRegistry(publisher)
