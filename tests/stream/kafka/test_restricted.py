"""A real broker that has an authorizer, and a policy that refuses some topic settings."""

import re

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    ConfigResource,
    ResourceType,
)

from rulecast_stream.core.errors import BrokerError
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.control.topic import ControlReader
from tests.support.deployment import Deployment, above, until
from tests.support.kafka import free_port
from tests.support.launch import fork
from tests.support.manual import ROOT
from tests.support.watching import publish_bands

PROCESSES = "scorer", "archiver", "trainer", "watcher"
USERS = (*PROCESSES, "commands")
SERIES = {"traffic": {"interval": "500ms", "grace": "500ms"}}
LOGIN = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.password": "pw"}


@pytest.fixture(scope="module")
def restricted(new_broker):
    """Its plain listener admits anyone as a super user."""
    port, users = free_port(), " ".join(f'user_{name}="pw"' for name in USERS)
    properties = {
        "listener.security.protocol.map": "PLAIN:PLAINTEXT,CONTROL:PLAINTEXT,SECURE:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.secure.plain.sasl.jaas.config": "org.apache.kafka.common.security.plain."
        f"PlainLoginModule required {users};",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "create.topic.policy.class.name": "TopicPolicy",
    }
    policy = ROOT / "tests/support/TopicPolicy.java"
    with new_broker(properties=properties, secure_port=port, plugin=policy) as broker:
        yield broker.address, f"127.0.0.1:{port}"


@pytest.fixture
def site(restricted, tmp_path):
    with Deployment(restricted[0], tmp_path, fork, series=SERIES) as deployment:
        yield deployment


@pytest.fixture
def granted(site, restricted):
    """Rulecast logs in from here on, and each user has the documented ACLs."""
    site.create_topics()
    publish_bands(site, "traffic", 50, 1)
    acls = list(documented_acls(site))
    grant(site, acls)
    site.configure(brokers=[restricted[1]], kafka=site.written["kafka"] | LOGIN)
    return acls


def documented_acls(site):
    names = {"each events topic": site.topic, "the anomalies topic": site.anomalies_topic}
    page = (ROOT / "docs/kafka.md").read_text()
    assert f"| Resource | {' | '.join(USERS)} |" in page
    for kind, name, cells in re.findall(r"^\| (topic|group): (.+?) \|(.*)\|$", page, re.M):
        resource = names.get(name) or name.strip("`").replace("NAME", site.name)
        for user, cell in zip(USERS, cells.split("|"), strict=True):
            for word in re.findall(r"\w+", cell):
                operation = re.sub(r"(?<=.)([A-Z])", r"_\1", word).upper()
                kind_code = ResourceType[kind.upper()]
                yield AclBinding(
                    kind_code, resource, "LITERAL", f"User:{user}", "*", operation, "ALLOW"
                )


def filter_of(acl):
    return AclBindingFilter(
        acl.restype, acl.name, "LITERAL", acl.principal, "*", acl.operation, "ALLOW"
    )


def grant(site, acls):
    for created in site.admin.create_acls(acls).values():
        created.result()
    until(lambda: site.admin.describe_acls(filter_of(acls[-1])).result())


def revoke(site, acl):
    (deleted,) = site.admin.delete_acls([filter_of(acl)]).values()
    assert deleted.result()
    until(lambda: not site.admin.describe_acls(filter_of(acl)).result())


def find(acls, user, operation, name):
    wanted = f"User:{user}", AclOperation[operation], name
    return next(each for each in acls if (each.principal, each.operation, each.name) == wanted)


def as_user(user):
    return {"RULECAST_KAFKA__SASL_USERNAME": user}


def connect_as(site, user):
    site.configure(kafka=site.written["kafka"] | {"sasl.username": user})
    clients = Clients(site.settings, user)
    return clients, Cluster(clients)


def test_every_process_and_command_works_on_the_documented_acls(site, granted):
    services = {role: site.start(role, **as_user(role)) for role in PROCESSES}
    site.run("rules", "publish", site.write(above("ms", 900)), **as_user("commands"))
    services["scorer"].joined()
    site.send([{"ms": 901}, b"unreadable"])
    site.drain("scorer", "archiver")
    services["watcher"].wait_until("open_incidents")
    services["trainer"].wait_for("Model default: ")
    until(lambda: {each["kind"] for each in site.anomalies()} == {"rule", "band"}, site.logs)
    assert len(site.read(site.dead_letter_topic)) == 1
    site.run("bands", "k", "traffic", "4", **as_user("commands"))
    report = site.run("doctor", check=False, **as_user("commands")).stdout
    assert f"Topic {site.control_topic} is compacted" in report
    assert "latest 2 events" in report
    for service in services.values():
        assert service.get("/readyz")[0] == 200
        service.stop()
        assert not re.search("(?i)authoriz|may not", service.log), service.log


def test_a_process_that_lacks_any_permission_that_it_needs_names_it(site, granted):
    optional = {("scorer", site.control_topic), ("scorer", site.dead_letter_topic)}
    for role in PROCESSES:
        _, cluster = connect_as(site, role)
        for acl in granted:
            is_optional = acl.operation == AclOperation.WRITE and (role, acl.name) in optional
            is_optional |= acl.operation == AclOperation.DESCRIBE_CONFIGS
            if acl.principal == f"User:{role}" and not is_optional:
                revoke(site, acl)
                named = f"may not {acl.operation.name} {acl.restype.name.lower()} '{acl.name}',"
                with pytest.raises(BrokerError, match=named):
                    cluster.require([site.control_topic])
                grant(site, [acl])
        cluster.require([site.control_topic])


def test_doctor_and_the_watcher_name_a_state_topic_that_it_may_only_write(site, granted):
    state = site.settings.state_topic
    reader = ControlReader(*connect_as(site, "watcher"), state)
    revoke(site, find(granted, "watcher", "READ", state))
    denial = f"may not READ topic '{state}'"

    report = site.run("doctor", check=False).stdout
    assert re.findall("^FAIL +(.*)", report, re.M) == [
        f"This user {denial}, which the watcher needs"
    ]
    assert f"READ group '{site.name}-scorer', which the scorer needs" in report
    assert denial in site.run("run", "watcher", check=False).stderr.splitlines()[-1]
    site.send([b"{}"], state, partition=0, key="any/key")
    with pytest.raises(BrokerError, match=denial):
        reader.catch_up()
    reader.close()


def test_doctor_passes_a_user_of_one_process_and_fails_a_user_of_none(site, granted):
    assert "rules were not checked" in site.run("doctor", **as_user("archiver")).stdout
    revoke(site, find(granted, "trainer", "WRITE", site.control_topic))
    report = site.run("doctor", check=False, **as_user("trainer")).stdout
    assert re.search("^FAIL .* may not WRITE .*, which the trainer needs", report, re.M)


def test_a_topic_that_cannot_be_seen_or_created_is_named(site, granted):
    _, cluster = connect_as(site, "commands")
    site.admin.delete_topics([site.anomalies_topic])[site.anomalies_topic].result()
    until(lambda: cluster.refresh() or not cluster.has(site.anomalies_topic))
    with pytest.raises(BrokerError, match=f"may not CREATE topic '{site.anomalies_topic}'"):
        cluster.require([site.anomalies_topic])
    with pytest.raises(BrokerError, match="may not DESCRIBE topic 'hidden'"):
        cluster.require(["hidden"])


def own_settings(site, topic):
    resource = ConfigResource("topic", topic)
    entries = site.admin.describe_configs([resource])[resource].result().values()
    return {each.name for each in entries if each.source == 1}


@pytest.mark.parametrize(
    ("policy", "kept"), [("no-segments", {"delete.retention.ms"}), ("only-policy", set())]
)
def test_topics_are_created_without_the_settings_that_the_broker_refuses(site, policy, kept):
    site.configure(name=f"{site.name}-{policy}")
    done = site.run("topics", "create")

    settings = site.settings
    assert own_settings(site, settings.control_topic) == {"cleanup.policy"}
    assert own_settings(site, settings.state_topic) == {"cleanup.policy"} | kept
    assert "with 1 partition and 1 replica, without segment.ms, which Kafka refused" in done.stderr


def test_a_broker_that_will_not_compact_is_refused_with_its_reason(site):
    site.configure(name=f"{site.name}-no-settings")
    with pytest.raises(BrokerError, match=r"cleanup\.policy=compact: cannot set cleanup\.policy"):
        site.create_topics()
