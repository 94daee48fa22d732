"""`rulecast replay`."""

from typing import Annotated

import typer

from rulecast.cli.common.options import Config, Data, Topic
from rulecast.cli.common.terminal import print_message, progress
from rulecast_stream.core.errors import InvalidData


def replay(
    data: Data,
    topic: Topic = None,
    rate: Annotated[
        float | None,
        typer.Option(min=0.001, metavar="N", help="Events a second. By default, no limit."),
    ] = None,
    config: Config = None,
) -> None:
    """Send stored events to the events topic, as new traffic."""
    from rulecast.cli.common.connection import Connection
    from rulecast_stream.datasets.source import open_data
    from rulecast_stream.kafka.paced_producer import PacedProducer

    connection = Connection(config)
    source = open_data(data, on_skip=print_message, s3=connection.settings.s3)
    topic = topic or connection.settings.event_topics[0]
    connection.cluster.require([topic])
    sender = PacedProducer(connection.clients, topic, rate)
    with progress("Sending") as show:
        try:
            for batch in source.batches():
                sender.send(batch.messages())
                show(f"Sent {sender.sent:,} events")
        finally:
            sender.finish()
    print_message(f"Sent {sender.sent:,} events to {topic}")
    if source.skipped:
        raise InvalidData(source.skipped.totals)
