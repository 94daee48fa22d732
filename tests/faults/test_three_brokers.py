"""A cluster of three brokers, of which some have not started yet, and then one dies."""

import signal

import pytest
from confluent_kafka.admin import NewTopic

from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.control.topic import ControlEntry, write_entries
from tests.faults.failover import Failover
from tests.support.deployment import Deployment, until
from tests.support.kafka import QUICK, ThreeBrokers, Unavailable
from tests.support.launch import fork


@pytest.fixture
def brokers(tmp_path):
    try:
        with ThreeBrokers(tmp_path, QUICK, controllers=1) as three:
            yield three
    except Unavailable as error:
        pytest.skip(str(error))


def replicas(site):
    topics = site.admin.list_topics(timeout=30).topics.values()
    ours = (each for each in topics if site.name in each.topic)
    return {len(partition.replicas) for topic in ours for partition in topic.partitions.values()}


def test_topics_wait_for_all_three_and_then_everything_outlives_one(brokers, tmp_path_factory):
    with Deployment(brokers.start(1).address, tmp_path_factory.mktemp("early"), fork) as site:
        early = site.start("archiver", RULECAST_STARTUP_TIMEOUT="3m")
        early.wait_for("Waiting for more brokers: topic .* needs 3 replicas, and Kafka has 1 ")
        assert replicas(site) == set()
        brokers.start(2, 3)
        early.wait_for("Created topic .* with 3 partitions and 3 replicas")

    addresses = [brokers.nodes[number].address for number in (2, 1, 3)]
    with Deployment(",".join(addresses), tmp_path_factory.mktemp("site"), fork) as site:
        clients = Clients(site.settings.model_copy(update={"brokers": addresses[:1]}), "test")
        cluster = Cluster(clients)
        with Failover(site, brokers) as run:
            run.lose(2, signal.SIGKILL)
            print(run.audit())
        site.kill_services()

        # These clients were given only the dead broker.
        write_entries(clients, [ControlEntry("any", "key", b"")])
        cluster.create([f"{site.name}-later"])
        assert replicas(site) == {3}

        site.admin.create_topics([NewTopic(thin := f"{site.name}-thin", 1, 1)])[thin].result()
        site.configure(topics=[thin])
        until(lambda: replicas(site) == {1, 3})
        report = site.run("doctor", check=False).stdout
        assert "Brokers that hold replicas are down: 2" in report
        assert f"warn  Topic {thin} has 1 partition(s) and 1 replica, not 3" in report
        assert "kafka-reassign-partitions.sh" in report
