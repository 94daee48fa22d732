"""`rulecast simulate`."""

from typing import Annotated

import typer

from rulecast.cli.common.options import Config, Topic
from rulecast.cli.common.terminal import print_message


def simulate(
    topic: Topic = None,
    rate: Annotated[float, typer.Option(min=1, metavar="N", help="Events a second.")] = 200,
    seconds: Annotated[
        float | None,
        typer.Option(min=0, metavar="N", help="How long to run. By default, until stopped."),
    ] = None,
    config: Config = None,
) -> None:
    """Send made-up shop traffic to the events topic. It has an incident every ten minutes."""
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
