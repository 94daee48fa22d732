"""Real processes say on /readyz, in a metric and in the log when they cannot do their jobs."""

import os
import signal

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from tests.support.deployment import Deployment, above, until
from tests.support.launch import fork

AUTHORIZER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
}


@pytest.fixture(scope="module")
def broker(new_broker):
    # A paused broker that outstays its session is fenced as it wakes, which is a second outage.
    with new_broker(properties=AUTHORIZER | {"broker.session.timeout.ms": 600_000}) as broker:
        yield broker


@pytest.fixture(scope="module")
def running(broker, tmp_path_factory):
    """All four roles on a quiet topic of one partition, so one of the scorer's workers is spare."""
    settings = {"broker_timeout": "4s", "new_topics": {"partitions": 1}}
    series = {"requests": {"interval": "1s"}}
    folder = tmp_path_factory.mktemp("health")
    with Deployment(broker.address, folder, fork, series=series, **settings) as site:
        site.create_topics().publish(above("size", 89))
        services = {role: site.start(role) for role in ("archiver", "watcher", "trainer")}
        services["scorer"] = site.start("scorer", "--workers", "2")
        for service in services.values():
            wait_for_readiness(service, "ok")
        yield site, services


def wait_for_readiness(service, text):
    until(lambda: service.get("/readyz")[1].startswith(text), lambda: service.log)
    assert service.get("/readyz")[0] == (200 if text == "ok" else 503)


def acl(kind, name, operation, permission, acl_class=AclBinding):
    return acl_class(kind, name, ResourcePatternType.LITERAL, "User:*", "*", operation, permission)


def test_a_denied_topic_is_named_though_it_is_quiet(running):
    site, services = running
    topic = ResourceType.TOPIC, site.topic
    denial = *topic, AclOperation.READ, AclPermissionType.DENY
    acls = [acl(*topic, AclOperation.ALL, AclPermissionType.ALLOW), acl(*denial)]
    for created in site.admin.create_acls(acls).values():
        created.result()
    for role in ("scorer", "archiver", "watcher"):
        wait_for_readiness(services[role], f"access: may not read topic '{site.topic}'")
        assert services[role].metric("problem", cause="access") == 1
    assert services["trainer"].get("/readyz")[0] == 200

    for deleted in site.admin.delete_acls([acl(*denial, AclBindingFilter)]).values():
        deleted.result()
    for service in services.values():
        wait_for_readiness(service, "ok")
    assert services["archiver"].log.count("Not ready (access)") == 1
    assert services["archiver"].log.count("Recovered (access") == 1


def test_a_broker_that_stops_answering_is_reported_once_by_every_role(broker, running):
    _, services = running
    os.kill(broker.process.pid, signal.SIGSTOP)
    try:
        for service in services.values():
            until(lambda s=service: "kafka: cannot reach" in s.get("/readyz")[1], running[0].logs)
            assert (service.metric("ready"), service.metric("problem", cause="kafka")) == (0, 1)
            assert service.get("/healthz")[0] == 200
    finally:
        os.kill(broker.process.pid, signal.SIGCONT)
    for service in services.values():
        wait_for_readiness(service, "ok")
    for role in ("archiver", "watcher", "trainer"):
        log = services[role].log
        assert log.count("Not ready (kafka)") == log.count("Recovered (kafka)") == 1


def test_a_trainer_in_the_middle_of_a_run_reports_an_outage(broker, tmp_path):
    os.mkfifo(data := tmp_path / "events.jsonl")
    settings = {"broker_timeout": "4s", "models": {"default": {"data": str(data)}}}
    with Deployment(broker.address, tmp_path, fork, **settings) as site:
        trainer = site.start("trainer")
        with data.open("w"):  # Opens once the run reads it, and holds the run until it closes.
            os.kill(broker.process.pid, signal.SIGSTOP)
            try:
                wait_for_readiness(trainer, "kafka: cannot reach")
            finally:
                os.kill(broker.process.pid, signal.SIGCONT)
            wait_for_readiness(trainer, "ok")


def test_a_trainer_whose_runs_keep_failing_is_not_ready_until_one_ends_well(site):
    data = site.folder / "events.jsonl"
    site.configure(models={"default": {"data": str(data)}}, trainer={"retry": "200ms"})
    trainer = site.start("trainer")
    wait_for_readiness(trainer, "training: Model default keeps failing")
    trainer.wait_until("training_runs_total", 4, result="failed")
    assert trainer.log.count("no such file") == 2  # The run's own line, and the problem's.
    data.write_text('{"size": 1}\n')
    wait_for_readiness(trainer, "ok")
