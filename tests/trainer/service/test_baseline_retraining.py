"""The way from the archive to the control topic, for the baseline and the entities' limits."""

import signal

import pytest
from typer.testing import CliRunner

from rulecast.cli.app import app
from rulecast_stream.core.time import HOUR_MS, now_ms
from rulecast_stream.kafka.control.learning import PublishedLearning
from rulecast_stream.kafka.control.topic import ControlEntry
from tests.support.deployment import above, until
from tests.support.log_shapes import visits

# A model that waits for its events for ever, which keeps these tests quick.
NO_RULES = {"default": {"where": [{"field": "absent", "operator": "present"}]}}


def requests(hours, start_ms, ip=lambda v: v.ip):
    return [
        {"at": start_ms + 12_000 * v.row, "ip": ip(v), "url": v.uri, "status": v.status}
        | {"email": f"{v.user}@example.com", "xff": v.ip}
        for v in visits(300 * hours)
    ]


def learned(site):
    published = PublishedLearning(site.settings)
    assert not published.apply(map(ControlEntry.from_message, site.read(site.control_topic)))
    return published.learned


def await_learned(site, is_done):
    def check():
        return is_done(found := learned(site)) and found

    return until(check, lambda: site.services[-1].log, pause=0.3)


@pytest.fixture
def rulecast(site, monkeypatch):
    monkeypatch.chdir(site.folder)
    return lambda *words: CliRunner().invoke(app, list(map(str, words))).output


def test_roles_then_limits_are_published_and_are_ruled_like_any_model(site, rulecast):
    site.configure(time_field="at", models=NO_RULES, trainer={"retry": "1s", "interval": "2s"})
    site.create_topics()
    site.start("archiver")
    trainer = site.start("trainer")
    trainer.wait_for("no recent events")
    start_ms = now_ms() // HOUR_MS * HOUR_MS - 12 * HOUR_MS
    events = requests(10, start_ms)
    site.send(events[:20])
    first = await_learned(site, lambda found: found.baseline)
    assert (first.baseline.roles.client, first.limits) == ("ip", ())
    assert "peers" in first.warming_up()[0]

    # The later hours come first, as from an archiver that catches up unevenly.
    site.send(events[600:])
    old = await_learned(site, lambda found: found.limits and found.baseline.events == 2420)
    site.send(events[20:600])
    new = await_learned(site, lambda found: found.baseline.events == len(events))
    assert [each.model for each in new.limits] == [
        "entity.account",
        "entity.address",
        "entity.network",
    ]
    assert b"example.com" not in new.to_json()
    assert b"203." not in new.to_json()
    assert "client = 'ip'" in trainer.log

    assert "entity.address  live" in rulecast("rules", "list")
    assert "events_1m is above" in rulecast("rules", "show", "entity.address", "--text")
    assert "~ limit-" in rulecast("rules", "diff", "entity.address")
    rulecast("rules", "rollback", "entity.address", old.limits[1].version)
    trainer.wait_for("entity.address is pinned")
    rulecast("rules", "pause", "entity.network")
    report = rulecast("doctor")
    assert "Roles: time = 'at', client = 'ip'" in report
    assert "Warming up" in report
    assert "FAIL" not in report

    before = learned(site)
    assert (before.limits[1], before.limits[2].rules) == (old.limits[1], ())
    trainer.process.send_signal(signal.SIGSTOP)  # A write to no topic would wait for its timeout.
    site.admin.delete_topics([site.control_topic])[site.control_topic].result()
    site.create_topics()
    trainer.process.send_signal(signal.SIGCONT)
    await_learned(site, lambda found: found == before)


def test_own_rules_for_an_entity_need_no_training_and_no_scorer_runs_them(site, rulecast):
    def publish(document, model="entity.address", *options):
        return rulecast("rules", "publish", site.write(document), "--model", model, *options)

    site.create_topics()
    typo = publish(above("card_1h", 5), "entity.address", "--operator")
    assert "no field 'card_1h'; did you mean 'cards_1h'?" in typo
    assert "did you mean 'entity.address'" in publish(above("cards_1h", 5), "entity.adress")
    assert not learned(site).limits

    assert "Published" in publish(above("cards_1h", 5), "entity.address", "--operator")
    assert "Published" in publish(above("events_1m", 5), "entity.account")
    account, address = learned(site).limits
    assert [rule.id for rule in address.rules] == ["cards_1h-high"]
    assert not account.applies_to(site.topic)  # For readers that know nothing of entities.

    publish(above("ms", 5), "default")
    scorer = site.start("scorer").joined()
    site.send([{"ms": 9, "events_1m": 9, "cards_1h": 9}])
    site.drain("scorer")
    assert [each["model"] for each in site.anomalies()] == ["default"]
    assert "entity" not in scorer.log


def test_doctor_points_out_proxies_before_any_training(site, rulecast):
    site.create_topics().send(requests(1, now_ms(), ip=lambda v: v.server))
    report = " ".join(rulecast("doctor").split())
    assert "look like proxies" in report
    assert "list them in trusted_proxies to judge the clients in 'xff'" in report
    assert "No baseline is published" in report
