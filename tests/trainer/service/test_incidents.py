"""An attack that was caught is still caught after the next retrain. On real Kafka."""

import json
import random
from contextlib import ExitStack, closing

import pytest
from prometheus_client import CollectorRegistry

from rulecast import RuleSet
from rulecast.cli.incidents.verdicts import give_verdict
from rulecast_stream.core.time import DAY_MS, HOUR_MS, now_ms
from rulecast_stream.datasets.source import open_data
from rulecast_stream.incidents.record import Offender
from rulecast_stream.rules.document import parse_document
from rulecast_stream.runtime.metrics import TrainerMetrics
from rulecast_trainer.release.incident_log import IncidentLog
from rulecast_trainer.release.publisher import Publisher
from rulecast_trainer.release.registry import ModelRegistry
from rulecast_trainer.service.model_retraining import ModelRetrainer
from tests.support.archive import Archive
from tests.support.deployment import above
from tests.support.incident_records import MINUTE_MS, incident, one_of, send_incidents

NOW_MS = now_ms()
ATTACK = {"kind": "export", "rows": 9000}


def ordinary(since_ms, until_ms, count=3000, kinds=("view", "buy"), most=90):
    dice = random.Random(since_ms - NOW_MS)
    for time_ms in range(since_ms, until_ms, (until_ms - since_ms) // count):
        yield {"t": time_ms, "kind": dice.choice(kinds), "rows": dice.uniform(5, most)}


def attack(since_ms, until_ms, **changes):
    """Its events, and its incident."""
    events = [{"t": t} | ATTACK for t in range(since_ms, until_ms, (until_ms - since_ms) // 400)]
    return events, incident(since_ms, until_ms, one_of("kind", "export"), **changes)


def hours_ago(hours):
    return NOW_MS - hours * HOUR_MS


def test_an_attack_is_still_caught_after_a_retrain_until_it_is_dismissed(site):
    site.configure(
        topics=["requests"],
        time_field="t",
        models={"default": {"alert_rate": 0.005}},
        series={"all": {"interval": "5m"}},
    )
    site.create_topics()
    archive = Archive(site.folder, name=site.name, time_field="t")

    def retrain():
        log = site.run("run", "trainer", "--once", check=False).stderr
        return log, RuleSet.from_json(site.run("rules", "show", "--json").stdout).check(ATTACK)

    archive.write(ordinary(hours_ago(20), hours_ago(10)))
    assert retrain()[1]

    events, record = attack(hours_ago(9), hours_ago(1))
    archive.write([*ordinary(hours_ago(10), NOW_MS, most=200), *events], first_offset=10_000)
    send_incidents(site, record)
    log, anomaly = retrain()
    assert "Model default: Published" in log
    assert "after leaving out 400 events of 1 incident" in log
    assert 'kind is "export"' in anomaly["reason"]
    bands = [x.value() for x in site.read(site.control_topic) if x.key() == b"bands/all"]
    assert max(json.loads(bands[-1])["expected"]) == pytest.approx(25, abs=1)  # 29 with it.

    site.run("incidents", "dismiss", record.id, "--by", "ops", "-m", "The nightly export")
    log, anomaly = retrain()
    assert "leaving out" not in log
    assert "Model default: Published" in log
    assert not anomaly


class Trainer:
    """One that has just started, in this process."""

    def __init__(self, site, stack):
        clients, cluster = site.connect()
        publisher = stack.enter_context(closing(Publisher(clients, cluster)))
        self.site, self.registry = site, ModelRegistry(publisher)
        self.log = stack.enter_context(closing(IncidentLog(clients, cluster, publisher)))

    def retrain(self, events=None):
        if events:
            lines = map(json.dumps, sorted(events, key=lambda each: each["t"]))
            (self.site.folder / "e.jsonl").write_text("\n".join(lines))
        metrics = TrainerMetrics(CollectorRegistry())
        model = ModelRetrainer(
            "default", self.site.settings, self.registry, self.log, metrics, take_over=False
        )
        source = open_data(self.site.folder / "e.jsonl", time_field="t")
        return model.release(model.candidate_task(lambda _: None).function(source))

    def decide(self, record, decision):
        give_verdict(self.site.folder / "rulecast.toml", record.id, decision, "ops", "198.18.4.7")

    def left_out(self):
        return {each.id for each in self.log.exclusions()}


@pytest.fixture
def start(site):
    model = {"alert_rate": 0.005, "fields": ["kind"], "data": str(site.folder / "e.jsonl")}
    site.configure(time_field="t", models={"default": model})
    site.create_topics()
    with ExitStack() as stack:
        yield lambda: Trainer(site, stack)


def test_the_gate_holds_rules_that_would_miss_a_recent_incident_for_a_while(site, start):
    trainer = start()
    assert trainer.retrain([*ordinary(hours_ago(20), NOW_MS)]).result == "published"
    events, record = attack(hours_ago(9), hours_ago(8))
    send_incidents(site, record)
    # Some exports came before the incident, so the candidate takes them for normal.
    events += ordinary(hours_ago(40), hours_ago(20), kinds=["view", "buy"] * 25 + ["export"])
    status = trainer.retrain([*events, *ordinary(hours_ago(20), NOW_MS)])
    assert status.result == "held"
    assert f"{record.id}: it flags 0 of its 400 events, and the live rules 400" in status.detail

    model = site.written["models"]["default"] | {"gate": {"incident_hold": "8h"}}
    site.configure(models={"default": model})
    assert trainer.retrain().result == "published"


def test_a_confirmed_incident_holds_even_from_before_the_window(site, start):
    def publish(kind, limit):
        trainer.registry.publish(parse_document(above("rows", limit), "default"), kind)

    trainer = start()
    publish("rules", 5000)
    events, record = attack(hours_ago(300), hours_ago(299))
    send_incidents(site, record)
    trainer.decide(record, "confirmed")
    events += ordinary(hours_ago(20), NOW_MS, kinds=["view", "buy", "export"])
    assert "this hold does not expire" in trainer.retrain(events).detail

    publish("operator", 8000)
    assert trainer.retrain().result == "published"
    trainer.registry.retire("default", "operator")
    publish("rules", 5000)
    assert trainer.retrain().result == "held"
    trainer.decide(record, "undone")
    assert trainer.retrain().result == "published"


def test_verdicts_overrule_what_may_be_learned_and_outlast_both_topics(site, start):
    kinds = {"real": {}, "false": {}, "change": {"severity": "info"}, "old": {"is_normal": True}}
    records = {
        name: attack(hours_ago(3), hours_ago(2), id=name, **x)[1] for name, x in kinds.items()
    }
    send_incidents(site, *records.values())
    site.send([b"not an incident"], site.settings.incidents_topic)
    trainer = start()
    assert trainer.left_out() == {"real", "false"}
    trainer.decide(records["false"], "dismissed")
    trainer.decide(records["change"], "confirmed")
    assert trainer.left_out() == {"real", "change"}

    site.admin.delete_topics([site.settings.incidents_topic])[
        site.settings.incidents_topic
    ].result()
    site.recreate_control_topic()
    assert start().left_out() == trainer.left_out() == {"real", "change"}


def test_a_record_that_is_written_again_after_a_crash_does_not_reopen_its_incident(site, start):
    opened, resolved = incident(hours_ago(3)), incident(hours_ago(3), hours_ago(2))
    trainer = start()
    for record in (opened, resolved, opened):
        send_incidents(site, record)
        (known,) = trainer.log.refresh()
    assert known.record == resolved
    assert len(list(site.settings.versions_folder.glob("incidents/*"))) == 1


def test_addresses_expire_and_a_confirmed_incident_keeps_only_its_signature(
    site, start, monkeypatch
):
    offenders = [Offender(kind="address", value="198.18.4.7", events=400)]
    records = {
        name: attack(hours_ago(3), hours_ago(2), id=name, offenders=offenders)[1]
        for name in ("unjudged", "false", "real")
    }
    send_incidents(site, *records.values())
    trainer = start()
    trainer.decide(records["false"], "dismissed")
    trainer.decide(records["real"], "confirmed")

    def after(days):
        later_ms = NOW_MS + days * DAY_MS + 30 * MINUTE_MS
        monkeypatch.setattr("rulecast_trainer.release.incident_log.now_ms", lambda: later_ms)
        files = (each for each in site.settings.versions_folder.rglob("*") if each.is_file())
        left_out = start().left_out()
        folders = {
            x.relative_to(site.folder).parts[1:3] for x in files if b"198.18" in x.read_bytes()
        }
        return left_out, {(folder, name.partition(".")[0]) for folder, name in folders}

    assert after(29) == (
        {"unjudged", "real"},
        {("verdicts", "false"), ("verdicts", "real"), *(("incidents", name) for name in records)},
    )
    assert after(30) == after(1000) == ({"real"}, {("verdicts", "real")})
    on_topic = {each.key(): each.value() for each in site.read(site.control_topic)}
    assert on_topic[b"verdicts/false"] is None
