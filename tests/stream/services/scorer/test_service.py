import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewTopic

from tests.support.deployment import above, until
from tests.support.processes import peak_memory


def flagged(site, field="n"):
    return sorted(each["fields"][field] for each in site.anomalies())


def test_events_wait_for_rules_and_older_ones_are_left(site):
    site.configure(include_fields=["n"])
    site.create_topics().send({"n": n, "ms": 999} for n in range(5))
    first = site.start("scorer").joined()
    assert "leaves 5 older events" in first.log
    assert first.get("/readyz")[0] == 503
    assert first.get("/healthz")[0] == 200
    site.send({"n": n, "ms": 999} for n in range(5, 8))
    first.wait_until("lag_events", 3)
    first.kill()  # Its starting position must already be committed.
    site.send([{"n": 8, "ms": 999}, {"n": 9, "ms": 1}])

    second = site.start("scorer").joined()
    site.publish(above("ms", 900))
    site.drain("scorer")

    assert flagged(site) == [5, 6, 7, 8]
    assert second.get("/readyz")[0] == 200
    second.stop(signal.SIGINT)


def test_an_anomaly_explains_itself_and_holds_no_more(site):
    site.configure(group_by="client.ip", include_fields=["headers", "password"])
    about = {"usual": {"ms": {"range": [10, 480]}}}
    site.create_topics().publish(above("ms", 900, version="v1", about=about))
    event = {"ms": "2300", "client": {"ip": "10.0.0.9"}, "card": "4111", "password": "hunter2"}
    event["headers"] = {"Cookie": "hunter2", "host": "shop"}
    site.send([event], timestamp=1_798_761_600_000)
    site.start("scorer", "--from", "earliest")
    site.drain("scorer")

    (message,) = site.read(site.anomalies_topic)
    anomaly = json.loads(message.value())
    assert message.key().decode() == anomaly.pop("id")
    assert anomaly.pop("detected_at").endswith("Z")
    condition = {"field": "ms", "operator": ">", "value": 900, "usual": [10, 480], "actual": 2300}
    assert anomaly == {
        "kind": "rule",
        "model": "default",
        "version": "v1",
        "time": "2027-01-01T00:00:00.000Z",
        "source": {"topic": site.topic, "partition": 0, "offset": 0},
        "reason": "ms is 2300 (above 900; usually 10 to 480)",
        "group": "default/ms-high/10.0.0.9",
        "rules": [{"id": "ms-high", "conditions": [condition]}],
        "fields": {"headers": {"host": "shop"}},
    }


def test_each_model_sees_only_its_topics_and_its_where(site):
    logins = f"{site.name}-logins"
    site.configure(topics=[site.topic, logins], include_fields=["n"])
    site.create_topics()
    checkout = [{"field": "path", "operator": "starts with", "value": "/checkout"}]
    site.publish(above("ms", 900, model="checkout", where=checkout, topics=[site.topic]))
    site.send([{"n": 0, "path": "/checkout/pay", "ms": 901, "tries": 9}, {"n": 1, "ms": 901}])
    site.send([{"n": 2, "path": "/checkout", "ms": 901, "tries": 9}], logins)
    scorer = site.start("scorer", "--from", "earliest")
    site.drain("scorer")
    assert site.lag("scorer", logins) == 1  # No model covers that topic yet, so it is kept.

    site.publish(above("tries", 5, model="login", topics=[logins]))
    site.drain("scorer", topic=logins)

    found = {(each["model"], each["fields"]["n"]) for each in site.anomalies()}
    assert found == {("checkout", 0), ("login", 2)}
    assert scorer.metric("judged_events_total", model="checkout") == 1


def test_unreadable_events_become_dead_letters_and_stop_nothing(site):
    site.create_topics().publish(above("ms", 900))
    poison = {
        b"not json": "invalid_json",
        b"": "invalid_json",
        b'{"ms": 999': "invalid_json",
        b'{"ms": NaN}': "invalid_json",
        b'{"ms": "\xff"}': "invalid_json",
        b'{"ms": "\\ud800"}': "invalid_json",
        b"[" * 100_000: "invalid_json",
        b'[{"ms": 999}]': "not_an_object",
        b"null": "not_an_object",
        b'\x00\x00\x00\x00\x07{"ms": 999}': "schema_registry",
    }
    deep = b'{"ms": 999, "a": ' + b"[" * 900 + b"]" * 900 + b"}"
    site.send([*poison, None, deep, {"ms": 10**30}], partition=0, headers={"trace": "t1"})
    scorer = site.start("scorer", "--from", "earliest")
    site.drain("scorer")

    letters = {each.value(): dict(each.headers()) for each in site.read(site.dead_letter_topic)}
    assert {raw: found["rulecast.cause"].decode() for raw, found in letters.items()} == poison
    assert letters[b"null"]["rulecast.topic"] == site.topic.encode()
    assert letters[b"null"]["rulecast.offset"] == b"8"
    assert letters[b"null"]["trace"] == b"t1"
    assert len(site.anomalies()) == 2
    assert scorer.metric("null_events_total") == 1
    assert scorer.metric("dead_letters_total") == len(poison)

    site.send([b"garbage"] * 30_000 + [{"ms": 999}])
    site.drain("scorer")
    assert len(site.read(site.dead_letter_topic)) == 30_000 + len(poison)
    assert "Nearly every event is unreadable" in scorer.log
    assert len(scorer.log.splitlines()) < 30


def test_a_dead_letter_too_large_to_send_is_cut_and_marked(site):
    site.create_topics().publish(above("ms", 900))
    site.set_topic(site.topic, "max.message.bytes", 10 << 20)
    site.set_topic(site.dead_letter_topic, "max.message.bytes", 50_000)
    past_client, past_topic = b"x" + os.urandom(3 << 20), b"y" + os.urandom(200_000)
    site.send([past_client, b"small", past_topic, {"ms": 999}], partition=0)
    site.start("scorer", "--from", "earliest")
    site.drain("scorer")

    letters = {each.value()[:1]: each for each in site.read(site.dead_letter_topic)}
    assert letters[b"s"].value() == b"small"
    for raw in past_client, past_topic:
        letter = letters[raw[:1]]
        assert len(letter.value()) > 10_000
        assert raw.startswith(letter.value())
        assert dict(letter.headers())["rulecast.cut_from_bytes"] == str(len(raw)).encode()
    assert len(site.anomalies()) == 1


def test_an_anomaly_too_large_for_the_client_or_the_topic_is_sent_without_its_details(site):
    site.configure(include_fields=["body"])
    site.create_topics().publish(above("ms", 900))
    site.set_topic(site.topic, "max.message.bytes", 10 << 20)
    site.set_topic(site.anomalies_topic, "max.message.bytes", 50_000)
    bodies = (b'"%s"' % os.urandom(size).hex().encode() for size in (1 << 20, 100_000, 1))
    deep = (b"[" * 1023 + body + b"]" * 1023 if len(body) > 9 else body for body in bodies)
    site.send((b'{"ms":999,"body":%s}' % body for body in deep), partition=0)
    site.start("scorer", "--from", "earliest")
    site.drain("scorer")

    found = {each["source"]["offset"]: each for each in site.anomalies()}
    assert [found[offset].get("cut") for offset in range(3)] == [True, True, None]
    assert [("fields" in found[offset]) for offset in range(3)] == [False, False, True]
    assert {each["reason"] for each in found.values()} == {"ms is 999 (above 900)"}


def test_events_past_a_limit_are_dead_letters_even_at_the_brokers_own_limit(site):
    site.create_topics().publish(above("ms", 900))
    # As large as a topic takes by default, and so too large for its dead letter's headers to fit.
    crowded = (b'{"ms":999' + b',"":0' * 200_000).ljust(1_048_500) + b"}"
    site.send([crowded], partition=0)
    site.set_topic(site.topic, "max.message.bytes", 80 << 20)
    listed = b'{"ms":999,"a":[%s{}]}' % (b"{}," * 6_000_000)
    huge = b'{"ms":999,"a":"%s"}' % (b"x" * (65 << 20))
    deep = b'{"ms":999,"a":%s%s}' % (b"[" * 2000, b"]" * 2000)
    scorer = site.start("scorer", "--from", "earliest")
    site.drain("scorer")
    resting_bytes = peak_memory(scorer.process.pid)
    if not resting_bytes:
        pytest.skip("only Linux tells another process's peak memory")
    producer = Producer(site.client | {"message.max.bytes": 80 << 20})
    for raw in (listed, huge, deep, b'{"ms":999}'):
        producer.produce(site.topic, raw, partition=0)
    assert producer.flush(60) == 0
    site.drain("scorer")

    letters = {
        int(dict(each.headers())["rulecast.offset"]): each
        for each in site.read(site.dead_letter_topic)
    }
    expected = [(crowded, "fields"), (listed, "values"), (huge, "64 MiB"), (deep, "levels deep")]
    for offset, (raw, detail) in enumerate(expected):
        headers, value = dict(letters[offset].headers()), letters[offset].value()
        assert detail in headers["rulecast.detail"].decode()
        assert raw.startswith(value)
        assert int(headers.get("rulecast.cut_from_bytes", len(value))) == len(raw)
    assert len(site.anomalies()) == 1
    assert scorer.metric("dead_letters_total", cause="too_large") == 3
    assert peak_memory(scorer.process.pid) - resting_bytes < 4 * (len(listed) + len(huge))


def test_a_scorer_says_when_events_have_none_of_its_rules_fields(site):
    checkout = [{"field": "path", "operator": "starts with", "value": "/checkout"}]
    site.create_topics().publish(above("ms", 900, model="renamed", where=checkout))
    site.publish(above("latency", 900, model="fitting"))
    site.send({"latency": n} for n in range(30))
    scorer = site.start("scorer", "--from", "earliest")
    site.drain("scorer")

    assert "has any field that model renamed reads (path, ms)" in scorer.log
    assert "model fitting reads" not in scorer.log


def test_only_committed_transactions_are_scored_and_their_markers_are_no_gap(site):
    site.configure(include_fields=["n"])
    site.create_topics().publish(above("n", 0))
    producer = Producer(site.client | {"transactional.id": site.name})
    producer.init_transactions(60)
    for n, finish in enumerate(["commit", "abort", "commit"], 1):
        producer.begin_transaction()
        producer.produce(site.topic, b'{"n": %d}' % n, partition=0)
        producer.flush(60)
        getattr(producer, f"{finish}_transaction")(60)
    scorer = site.start("scorer", "--from", "earliest").wait_until("anomalies_total", 2)

    until(lambda: len(scorer.samples("lag_events")) == 3 and not scorer.metric("lag_events"))
    scorer.stop()
    assert flagged(site) == [1, 3]
    assert "expired" not in scorer.log


def test_an_expired_offset_resumes_at_the_earliest_and_counts_the_gap(site):
    site.configure(include_fields=["n"])
    site.create_topics().publish(above("n", 0))
    site.start("scorer").joined().stop()
    site.send(({"n": n} for n in range(1, 11)), partition=0)
    for deleted in site.admin.delete_records([TopicPartition(site.topic, 0, 7)]).values():
        deleted.result()

    scorer = site.start("scorer")
    site.drain("scorer")

    assert flagged(site) == [8, 9, 10]
    assert scorer.metric("expired_events_total") == 7


def test_an_events_topic_created_anew_is_read_whole_by_a_running_or_a_stopped_scorer(site):
    site.configure(include_fields=["n"], kafka={})
    site.create_topics().publish(above("n", -1))
    scorer = site.start("scorer").joined()
    site.send({"n": n} for n in range(30))
    site.drain("scorer")

    scorer.process.send_signal(signal.SIGSTOP)  # It wakes to find its old offsets in range.
    site.recreate(NewTopic(site.topic, 3))
    site.send({"n": n} for n in range(30, 130))
    scorer.process.send_signal(signal.SIGCONT)
    until(lambda: set(flagged(site)) == set(range(130)), site.logs, pause=0.5)
    scorer.stop()

    site.recreate(NewTopic(site.topic, 3))
    site.send({"n": n} for n in range(130, 140))
    site.start("scorer")
    site.drain("scorer")

    assert set(flagged(site)) == set(range(140))
    assert len({each["id"] for each in site.anomalies()}) == 140


def test_no_offset_moves_while_the_anomalies_topic_refuses_writes(site):
    site.configure(include_fields=["n"])
    site.create_topics().publish(above("n", -1))
    site.set_topic(site.anomalies_topic, "max.message.bytes", 10)
    site.send({"n": n} for n in range(50))
    scorer = site.start("scorer", "--from", "earliest").wait_until("output_failures_total", 3)
    assert site.lag("scorer") == 50
    assert site.anomalies_topic in scorer.wait_for("cannot write to topic.*")[0]

    scorer.wait_until("output_failures_total", scorer.metric("output_failures_total") + 1)
    site.set_topic(site.anomalies_topic, "max.message.bytes", 1 << 20)
    site.drain("scorer")

    whole = [each for each in site.anomalies() if not each.get("cut")]
    assert {each["fields"]["n"] for each in whole} == set(range(50))


def test_workers_share_the_partitions_and_count_as_one(site):
    site.create_topics().publish(above("n", 2899))
    scorer = site.start("scorer", "--workers", "2", "--from", "earliest")
    until(lambda: scorer.log.count("is live") == 2, site.logs)
    group = f"{site.name}-scorer"

    def shares():
        members = site.admin.describe_consumer_groups([group])[group].result().members
        return sorted(len(member.assignment.topic_partitions) for member in members)

    until(lambda: shares() == [1, 2], site.logs)
    site.send({"n": n} if n % 10 else {} for n in range(3000))
    site.drain("scorer")

    assert scorer.metric("events_total") == 3000
    assert scorer.metric("anomalies_total") == len(site.anomalies()) == 90
    assert scorer.metric("rule_anomalies_total", rule="n-high") == 90
    assert scorer.metric("missing_field_events_total", field="n") == 300
    assert scorer.metric("assigned_partitions") == 3
    assert scorer.metric("live_rules") == 1
    assert scorer.get("/readyz")[0] == 200

    scorer.kill()
    until(lambda: shares() == [], "workers to follow their parent")


def test_a_stop_while_kafka_is_unreachable_is_quick_and_clean(site, closed_port):
    scorer = site.start("scorer", RULECAST_BROKERS=f"127.0.0.1:{closed_port}")
    scorer.wait_for("Connection refused")
    asked = time.monotonic()
    scorer.stop()
    assert time.monotonic() - asked < 30  # Well inside its minute of waiting for a broker.


def test_a_scorer_never_imports_scikit_learn():
    program = (
        "import sys, rulecast.cli.app, rulecast_stream.config.loading;"
        "import rulecast_stream.services.scorer.service;"
        "sys.exit(any(name.startswith('sklearn') for name in sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=Path.cwd()).returncode == 0
