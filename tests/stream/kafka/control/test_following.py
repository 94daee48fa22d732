"""How running and starting scorers follow the control topic, on real Kafka."""

import json
import time

import pytest

from tests.support.deployment import above, until


def send_and_score(site, *values):
    """Send one event for each value, and give the versions and values that were flagged."""
    earlier_ids = {each["id"] for each in site.anomalies()}
    site.send({"ms": value} for value in values)
    site.drain("scorer")
    fresh = (each for each in site.anomalies() if each["id"] not in earlier_ids)
    return {(each["version"], each["rules"][0]["conditions"][0]["actual"]) for each in fresh}


def write_control(site, key, value):
    site.send([value], site.control_topic, key=key)


def test_a_publish_reaches_every_scorer_and_garbage_replaces_nothing(site):
    site.create_topics().publish(above("ms", 900, version="v1"))
    scorers = [site.start("scorer"), site.start("scorer")]
    for scorer in scorers:
        scorer.joined()
    assert send_and_score(site, 950, 500, 500) == {("v1", 950)}

    site.publish(above("ms", 100, version="v2"))
    for scorer in scorers:
        scorer.wait_for("version v2 is live")
        assert [each.labels["version"] for each in scorer.samples("live_rules")] == ["v2"]
    assert send_and_score(site, 500, 501, 502, 50) == {("v2", 500), ("v2", 501), ("v2", 502)}

    site.set_topic(site.control_topic, "max.message.bytes", 10 << 20)
    oversized = json.dumps(above("ms", 0, about={"padding": "x" * 2_000_000})).encode()
    garbage = [b"\xff{", b'{"format": 3, "or": []}', b'{"or": [{"and": []}]}', oversized]
    for count, value in enumerate(garbage, 1):
        write_control(site, "rules/default", value)
        for scorer in scorers:
            scorer.wait_until("rejected_documents_total", count)
    write_control(site, "something-newer/default", b"?")
    assert send_and_score(site, 500, 50) == {("v2", 500)}
    assert scorers[0].metric("model_invalid", model="default") == 1
    assert "unknown format 3" in scorers[0].log
    assert "invalid" in site.run("rules", "list").stdout


def test_a_scorer_started_after_compaction_gets_the_newest_rules(site):
    site.create_topics()
    for name, value in {"segment.ms": 100, "min.cleanable.dirty.ratio": 0.01}.items():
        site.set_topic(site.control_topic, name, value)
    for number in range(20):
        write_control(site, "rules/default", above("ms", number, version=f"v{number}"))
    write_control(site, "rules/retired", above("ms", -1))
    write_control(site, "rules/retired", None)
    write_control(site, "rules/broken", above("ms", -1))
    write_control(site, "rules/broken", b"{")
    write_control(site, "rules/unlimited", above("ms", -1))
    write_control(site, "operator/unlimited", b"{")

    def is_compacted():
        time.sleep(0.15)
        write_control(site, "filler/", b"")  # Only a segment that has been rolled is compacted.
        keys = [message.key() for message in site.read(site.control_topic)]
        return keys.count(b"rules/default") == keys.count(b"rules/broken") == 1

    until(is_compacted, "compaction")
    scorer = site.start("scorer").joined()

    assert send_and_score(site, 19, 20) == {("v19", 20)}
    errors = [line for line in map(json.loads, scorer.log.splitlines()) if line["level"] == "error"]
    assert [line["message"].rpartition(". ")[2] for line in errors] == [
        "Model broken is off",
        "Model unlimited is off",
    ]


def test_a_recreated_topic_is_restored_and_scorers_keep_their_rules_meanwhile(site):
    site.create_topics().publish(above("ms", 900, version="v1"))
    site.publish({"or": [], "unless": above("ms", 5000)["or"]}, "--operator")
    site.publish(above("ms", 0, model="noisy"))
    site.run("rules", "pause", "noisy")
    scorer = site.start("scorer").joined()

    site.recreate_control_topic()
    scorer.wait_for("created anew")
    assert send_and_score(site, 950, 6000, 1) == {("v1", 950)}

    site.run("topics", "create")
    models = site.models()
    assert (models["default"]["version"], models["default"]["operator_rules"]) == ("v1", 1)
    assert models["noisy"]["state"] == "paused"
    site.publish(above("ms", 100, version="v2"))
    scorer.wait_for("version v2 is live")
    assert send_and_score(site, 500, 6000) == {("v2", 500)}


@pytest.mark.parametrize("policy", ["delete", "compact,delete"])
def test_every_process_refuses_a_control_topic_that_would_expire_rules(site, policy):
    site.create_topics()
    site.recreate_control_topic(policy)
    commands = [("run", "scorer"), ("run", "archiver"), ("run", "trainer"), ("topics", "create")]
    commands.append(("rules", "publish", site.write(above("ms", 1))))
    for command in commands if policy == "delete" else commands[-1:]:
        done = site.run(*command, check=False)
        assert done.returncode == 1
        assert f"has cleanup.policy={policy}" in done.stderr.splitlines()[-1]
    assert site.read(site.control_topic) == []


def test_looking_creates_no_topic(site):
    site.configure(new_topics={"automatic": False})
    assert "No model is published" in site.run("rules", "list").stderr
    assert site.run("doctor", check=False).returncode == 1
    assert "rulecast topics create" in site.run("run", "scorer", check=False).stderr
    assert not [topic for topic in site.admin.list_topics(timeout=30).topics if site.name in topic]


def test_a_paused_models_events_are_never_scored_even_by_a_scorer_that_was_down(site):
    site.create_topics().publish(above("ms", 0, version="v1"))
    scorer = site.start("scorer").joined()
    site.run("rules", "pause")
    scorer.wait_until("model_paused")
    assert send_and_score(site, 1) == set()
    scorer.stop()
    site.publish(above("ms", 0, version="v2"))
    scorer = site.start("scorer").joined()
    assert send_and_score(site, 2) == set()
    scorer.stop()
    site.send([{"ms": 3}])

    site.run("rules", "resume")
    site.start("scorer")

    assert send_and_score(site, 4) == {("v2", 4)}


def test_a_shadow_is_counted_and_silent_until_promoted(site):
    site.create_topics().publish(above("ms", 900, version="live"))
    candidate = above("ms", 500, version="next", unless=above("ms", 2000)["or"])
    candidate["unless"][0]["id"] = "too-high"
    site.publish(candidate, "--shadow")
    scorer = site.start("scorer").joined()

    assert send_and_score(site, 1, 2, 3, 4, 600, 601, 602, 950, 951, 3000) == {
        ("live", 950),
        ("live", 951),
        ("live", 3000),
    }
    counts = {
        each.labels["flagged_by"]: each.value for each in scorer.samples("shadow_events_total")
    }
    assert counts == {"neither": 4, "shadow": 3, "both": 2, "live": 1}
    diff = site.run("rules", "diff").stdout
    assert diff.endswith("~ ms-high: ms is above 500 (was 900)\n")
    assert "Of 10 events, both flag 2.\nNo longer flagged: 1\n" in diff
    assert "Newly flagged: 3\n" in diff
    assert "ms is 601 (above 500)" in diff

    site.run("rules", "promote")
    scorer.wait_for("version next is live")
    assert send_and_score(site, 600) == {("next", 600)}
    assert scorer.samples("shadow_events_total") == []


def test_operator_rules_outlive_a_new_version_and_expire_by_event_time(site):
    site.create_topics().publish(above("ms", 900, version="v1"))
    zero = {"id": "zero", "and": [{"field": "ms", "operator": "<=", "value": 0}]}
    excused = above("ms", 5000)["or"][0] | {"expires": "2027-01-01T00:00:00Z"}
    site.publish({"or": [zero], "unless": [excused]}, "--operator")
    site.publish(above("ms", 100, version="v2"))
    site.send([{"ms": 0}, {"ms": 500}, {"ms": 6000}], timestamp=1_798_761_599_999)
    site.send([{"ms": 7000}], timestamp=1_798_761_600_000)
    scorer = site.start("scorer", "--from", "earliest")
    site.drain("scorer")

    actual = {each["rules"][0]["conditions"][0]["actual"] for each in site.anomalies()}
    assert actual == {0, 500, 7000}

    site.run("rules", "retire", "default")
    scorer.wait_for("has no rules")
    assert site.models() == {}
    assert scorer.get("/readyz")[0] == 503
