"""`rulecast topics`: setting Kafka up."""

import logging

import typer

from rulecast.cli.common.options import Config

app = typer.Typer(help="Set up Kafka topics.", no_args_is_help=True)


@app.command()
def create(config: Config = None) -> None:
    """Create the topics that are missing. The control topic is restored from the version store."""
    from rulecast.cli.common.connection import Connection
    from rulecast_trainer.release.publisher import FAMILIES, VERDICT_RECORDS

    connection = Connection(config)
    logging.getLogger("rulecast_stream.kafka.new_topics").setLevel(logging.INFO)
    topics = connection.settings.all_topics
    created = connection.cluster.create(topics)
    for topic in topics:
        print(f"{topic}: {'created' if topic in created else 'exists'}")
    if connection.settings.versions_folder.exists():
        with connection.publisher() as publisher:
            for family in (*FAMILIES, VERDICT_RECORDS):
                publisher.sync_all(family)
