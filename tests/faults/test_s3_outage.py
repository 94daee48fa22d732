"""The whole loop on real Kafka and a real S3 server that dies and hangs."""

import json
import time

from rulecast.demo.traffic import Shop
from rulecast_stream.datasets.source import open_data
from rulecast_stream.storage.locations import list_tree
from rulecast_trainer.release.store import MODELS, VersionStore
from tests.support.deployment import above
from tests.support.relay import Relay
from tests.support.s3 import SECRET_KEY


def archived(site):
    source = open_data(site.settings.archive_folder)
    events = [json.loads(each) for batch in source.batches(["n"]) for each in batch.messages()]
    assert not source.skipped
    return sorted(event["n"] for event in events)


def test_the_loop_outlasts_a_dead_server_at_its_start_and_in_mid_run(site, bucket):
    shop = Shop()
    events = [shop.request() | {"n": n} for n in range(4000)]
    model = {"alert_rate": 0.01, "form": "dnf", "fields": ["latency_ms", "response_bytes"]}
    site.configure(models={"default": model}, trainer={"retry": "1s"})
    bucket.serve(site)
    site.create_topics().send(events[:100])
    with bucket.minio.down():
        archiver, trainer, scorer = map(site.start, ("archiver", "trainer", "scorer"))
        for service in (archiver, trainer):
            service.wait_for("cannot reach .*; waiting for it")
            assert (service.get("/healthz")[0], service.get("/readyz")[0]) == (200, 503)
    trainer.wait_for("100 events")
    scorer.joined()

    with bucket.minio.down():
        site.send(events[100:3000])
        archiver.wait_until("output_failures_total")
        trainer.wait_for("Training failed: s3://.*cannot reach")
        assert site.lag("archiver") == 2900
    scorer.wait_for("is live")
    site.send([*events[3000:], shop.bulk_download() | {"n": 4000}])
    site.drain("archiver", "scorer")

    assert "merged" in site.run("archive", "tidy").stdout
    assert archived(site) == list(range(4001))
    rules = site.folder / "live.json"
    rules.write_text(site.run("rules", "show").stdout)
    stored = site.run("score", rules, site.settings.archive_folder).stdout.splitlines()
    live = {each["id"] for each in site.anomalies()}
    assert stored
    assert {json.loads(each)["id"] for each in stored} >= live > set()
    for service in (archiver, trainer, scorer):
        service.stop()
        assert "Traceback" not in service.log
        assert SECRET_KEY not in service.log


def test_a_hang_that_costs_the_archiver_its_partitions_loses_nothing(site, bucket):
    site.configure(kafka=site.written["kafka"] | {"max.poll.interval.ms": 4000})
    bucket.serve(site, timeout="2s")
    site.create_topics().send({"n": n} for n in range(100))
    archiver = site.start("archiver")
    site.drain("archiver")

    with bucket.minio.hung():
        site.send({"n": n} for n in range(100, 200))
        archiver.wait_for("gave no answer in 2 s; nothing is lost")
        archiver.wait_for("Lost its place in the group")
        site.send({"n": n, "new": True} for n in range(200, 300))
        assert site.lag("archiver") == 200
    site.drain("archiver")

    assert archived(site) == list(range(300))


def test_rollback_works_from_s3_a_pause_works_without_it_and_an_idle_trainer_spares_it(
    site, bucket
):
    with Relay(bucket.minio.port) as relay:
        bucket.serve(site, endpoint=relay.endpoint)
        site.create_topics()
        for version in ("second-by-name", "first-by-name"):
            site.publish(above("ms", len(version), version=version))
        site.run("rules", "rollback")
        assert site.models()["default"]["version"] == "second-by-name"
        assert not list(site.folder.glob("*-versions"))
        assert list_tree(site.settings.versions_folder)

        relay.drops_response = lambda *_: True
        assert "was not stored" in site.run("rules", "pause").stderr
        relay.drops_response = lambda *_: False

        trainer = site.start("trainer").wait_until("training_runs_total")
        # It looks for the first events at pauses that double, and the fourth pause is 16 s.
        trainer.wait_until("baseline_training_runs_total", 4, result="waiting")
        time.sleep(2)  # It checks the store once more after each run.
        relay.requests.clear()
        time.sleep(2)

        assert relay.requests == []
        stored = VersionStore(site.settings.versions_folder).journal_entry(MODELS, "default")
        assert stored.action == "seen on the topic"
        assert site.models()["default"]["state"] == "paused, pinned"
