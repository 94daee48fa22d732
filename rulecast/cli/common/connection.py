"""A short-lived command's connection to Kafka."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

from rulecast.cli.common.terminal import print_warning
from rulecast_stream.config.loading import load_settings
from rulecast_stream.core.errors import RulecastError
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.control.topic import ControlEntry, ControlReader
from rulecast_trainer.release.deadline import has_abandoned_calls
from rulecast_trainer.release.publisher import Publisher
from rulecast_trainer.release.registry import ModelRegistry

# How long a command waits for the version store in all: a switch, and a change of version.
SWITCH_WAIT_SECONDS, VERSION_WAIT_SECONDS = 4, 15


class Connection:
    def __init__(self, config: Path | None) -> None:
        # A failure is reported once, in the command's own error.
        logging.basicConfig(format="%(message)s")
        logging.getLogger("rulecast_stream.kafka.clients").setLevel(logging.ERROR)
        self.settings = load_settings(config)
        self.clients = Clients(self.settings, "command")

    @cached_property
    def cluster(self) -> Cluster:
        """Connects on first use, since some commands can work on files alone."""
        return Cluster(self.clients)

    def control_entries(self) -> list[ControlEntry]:
        """Read the control topic, creating nothing."""
        if not self.cluster.has(self.settings.control_topic):
            return []
        with closing(ControlReader(self.clients, self.cluster)) as reader:
            return reader.catch_up()

    @contextmanager
    def publisher(self, store_wait_seconds: float | None = None) -> Iterator[Publisher]:
        """With a wait, changes are made without a store that fails, and a warning says so."""
        self.cluster.require([self.settings.control_topic])
        with (
            exit_past_hung_calls(),
            closing(Publisher(self.clients, self.cluster, store_wait_seconds)) as publisher,
        ):
            yield publisher
            if publisher.has_unstored_change:
                print_warning(
                    f"the change is in force, but was not stored: {publisher.access.problem}. "
                    "A trainer copies it from the control topic once its own store works"
                )

    @contextmanager
    def registry(self, store_wait_seconds: float) -> Iterator[ModelRegistry]:
        with self.publisher(store_wait_seconds) as publisher:
            yield ModelRegistry(publisher)


@contextmanager
def exit_past_hung_calls() -> Iterator[None]:
    """Ends the process after the block if a call still hangs, so print everything within it."""
    status = 0
    try:
        yield
    except RulecastError as error:
        if not has_abandoned_calls():
            raise
        print_warning(str(error))
        status = 1
    if status or has_abandoned_calls():
        sys.stdout.flush()
        os._exit(status)
