"""`rulecast replay` and `rulecast simulate`: sending events to Kafka."""

from typing import Annotated

import typer

from rulecast.cli.common.options import Config, Data
from rulecast.cli.common.terminal import print_message, progress
from rulecast_stream.core.errors import InvalidData

Topic = Annotated[
    str | None, typer.Option(metavar="NAME", help="By default the first events topic.")
]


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


def simulate(
    topic: Topic = None,
    rate: Annotated[float, typer.Option(min=1, metavar="N", help="Events a second.")] = 200,
    seconds: Annotated[
        float | None,
        typer.Option(min=0, metavar="N", help="How long to run. By default, until stopped."),
    ] = None,
    config: Config = None,
) -> None:
    """Send made-up shop traffic to the events topic. It has an incident every few minutes."""
    from rulecast_stream.runtime.stop import StopFlag

    stop = StopFlag.on_signals()
    from rulecast.cli.common.connection import Connection
    from rulecast.demo.simulation import send_traffic
    from rulecast_stream.kafka.paced_producer import PacedProducer

    connection = Connection(config)
    topic = topic or connection.settings.event_topics[0]
    connection.cluster.require([topic])
    sender = PacedProducer(connection.clients, topic)
    send_traffic(sender, rate, seconds, stop, print_message)
    sender.finish()
    print_message(f"Sent {sender.sent:,} events to {topic}")
