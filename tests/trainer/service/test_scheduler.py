"""The trainer as a process, on real Kafka."""

import json
import time

import orjson
import pytest

from rulecast.demo.traffic import Shop
from tests.support.deployment import above, until

QUICK = {"alert_rate": 0.01, "form": "dnf"}


def requests(count, seed=0):
    shop = Shop(seed)
    return [shop.request() for _ in range(count)]


def use_data_file(site, events, **options):
    """Train from a file, which spares these tests an archiver."""
    file = site.folder / "events.jsonl"
    file.write_bytes(b"\n".join(map(orjson.dumps, events)))
    site.configure(models={"default": QUICK | {"data": str(file)} | options})


def train(site, *options, **variables):
    return site.run("run", "trainer", "--once", *options, check=False, **variables)


def test_all_processes_started_at_once_on_an_empty_cluster_reach_live_anomalies(site):
    site.configure(
        models={"default": QUICK}, trainer={"retry": "1s"}, include_fields=["request_id"]
    )
    archiver, trainer, scorer = map(site.start, ("archiver", "trainer", "scorer"))
    scorer.joined()
    site.send(requests(100))
    trainer.wait_for(r"100 events.*500|500.*100 events")
    assert site.models()["default"]["training"]["result"] == "waiting"

    site.send(requests(2900, seed=1))
    scorer.wait_for("is live")
    outlier = Shop().bulk_download()
    site.send([outlier])
    site.drain("scorer", "archiver")

    live = site.anomalies()
    assert scorer.metric("judged_events_total") == 3001  # Those that waited for rules too.
    (caught,) = [each for each in live if each["fields"]["request_id"] == outlier["request_id"]]
    assert f"response_bytes is {outlier['response_bytes']}" in caught["reason"]
    rules = site.folder / "live.json"
    rules.write_text(site.run("rules", "show").stdout)
    assert json.loads(rules.read_text())["topics"] == [site.topic]
    assert "cookie" not in rules.read_text()
    stored = map(json.loads, site.run("score", rules, site.archive).stdout.splitlines())
    assert {each["id"] for each in stored} == {each["id"] for each in live}
    assert "FAIL" not in site.run("doctor").stdout

    site.publish(above("status", 599), "--operator")
    site.run("rules", "pause")
    site.admin.delete_topics([site.control_topic])[site.control_topic].result()
    trainer.wait_for("Restored default")
    model = site.models()["default"]
    assert (model["state"], model["operator_rules"]) == ("paused", 1)
    for service in (archiver, trainer, scorer):
        service.stop()


def test_one_models_failure_stops_no_other(site):
    use_data_file(site, requests(1000))
    broken = {"data": str(site.folder / "absent.parquet")}
    site.configure(models={"broken": broken} | site.written["models"])

    done = train(site)

    assert done.returncode == 1
    assert "absent.parquet: no such file" in done.stderr.splitlines()[-1]
    models = site.models()
    assert (models["default"]["state"], models["broken"]["state"]) == ("live", "off")
    version = (
        site.settings.versions_folder / "models/default/versions" / models["default"]["version"]
    )
    assert len(list(version.iterdir())) == 3  # Rules, report and teacher.
    assert json.loads((version / "report.json").read_text())["rows"] == 1000


def test_a_candidate_that_would_flood_is_held_and_the_reason_is_everywhere(site):
    """Its window is mostly older traffic, and the latest events are unlike it."""
    events, now = requests(20_000), time.time()
    for number, event in enumerate(events):
        event["time"] = now - (len(events) - number) * 10
    for event in events[-1500:]:
        event["latency_ms"] *= 1000
    use_data_file(site, events, fields=["latency_ms", "response_bytes"], guards=False)
    site.configure(time_field="time")
    site.create_topics().publish(above("response_bytes", 60_000, version="steady"))

    trainer = site.start("trainer").wait_until("training_runs_total", result="held")

    assert trainer.metric("gate_held", check="flood") == 1
    assert "flood: it flags" in trainer.log
    assert "flood: it flags" in site.run("rules", "list").stdout
    assert site.models()["default"]["version"] == "steady"
    assert "flood" in site.run("rules", "list", "default").stdout.splitlines()[-1]
    diff = site.run("rules", "diff", "--data", site.folder / "events.jsonl").stdout
    assert "Model default, steady -> " in diff
    assert "Of 20,000 events" in diff


def test_a_rollback_and_a_pause_outlast_a_retrain(site):
    use_data_file(site, requests(1000))
    site.create_topics().publish(above("latency_ms", 5000, version="old"))
    assert train(site).returncode == 0
    assert "pinned" in site.run("rules", "rollback").stderr
    site.run("rules", "pause")

    assert "the model is pinned" in train(site).stderr
    assert site.models()["default"]["version"] == "old"

    site.run("rules", "unpin")
    assert train(site).returncode == 0
    model = site.models()["default"]
    assert model["version"] != "old"
    assert model["state"] == "paused"


@pytest.mark.parametrize("shadow", [False, True])
def test_a_model_from_another_store_is_left_alone_unless_taken_over(site, shadow):
    use_data_file(site, requests(1000), shadow=shadow)
    rules = site.write(above("latency_ms", 5000, version="theirs"))
    site.run("rules", "publish", rules, RULECAST_STORAGE=str(site.folder / "elsewhere"))

    assert "--take-over" in train(site).stderr.splitlines()[-1]
    assert site.models()["default"]["shadow"] is None

    assert train(site, "--take-over").returncode == 0
    model = site.models()["default"]
    assert (model["version"] == "theirs", model["shadow"] is not None) == (shadow, shadow)


def test_two_trainers_on_one_store_settle_on_one_version(site):
    use_data_file(site, requests(1000))
    site.configure(trainer={"interval": "1s"})
    trainers = [site.start("trainer"), site.start("trainer")]
    for trainer in trainers:
        trainer.wait_until("training_runs_total", result="unchanged")
    until(lambda: site.models()["default"]["training"]["result"] == "unchanged")
    for trainer in trainers:
        assert trainer.metric("training_runs_total", result="failed") == 0
        trainer.stop()
    assert "live" in site.run("rules", "list", "default").stdout
