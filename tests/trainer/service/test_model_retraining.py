"""Runs of one model, from its events to the control topic and the version store."""

import json
import random
import time
from contextlib import closing

import pytest
from prometheus_client import CollectorRegistry

from rulecast import RuleSet
from rulecast_stream.datasets.source import open_data
from rulecast_stream.runtime.metrics import TrainerMetrics
from rulecast_trainer.release.incident_log import IncidentLog
from rulecast_trainer.release.publisher import Publisher
from rulecast_trainer.release.registry import ModelRegistry
from rulecast_trainer.service.model_retraining import ModelRetrainer
from tests.trainer.pipeline.test_lone_values import ATTACKS, traffic


class Trainer:
    def __init__(self, site, registry, incidents):
        self.site, self.registry, self._metrics = site, registry, CollectorRegistry()
        metrics = TrainerMetrics(self._metrics)
        self._model = ModelRetrainer(
            "default", site.settings, registry, incidents, metrics, take_over=False
        )

    def retrain(self, events, age_seconds=0):
        source = self._source(events, time.time() - age_seconds - len(events) / 10)
        return self._model.release(self._model.candidate_task(lambda _: None).function(source))

    def live_fidelity(self, events):
        self._model.live_fidelity_task().function(self._source(events, time.time()))
        return self._metrics.get_sample_value("rulecast_live_fidelity_f1", {"model": "default"})

    def stored(self, pattern):
        return len(list(self.site.settings.versions_folder.rglob(pattern)))

    def _source(self, events, start):
        lines = (json.dumps({"time": start + n / 10} | each) for n, each in enumerate(events))
        (self.site.folder / "e.jsonl").write_text("\n".join(lines))
        return open_data(self.site.folder / "e.jsonl", time_field="time")


@pytest.fixture
def start(site):
    clients, cluster = site.create_topics().connect()
    with (
        closing(Publisher(clients, cluster)) as publisher,
        closing(IncidentLog(clients, cluster, publisher)) as incidents,
    ):

        def start_trainer(form="dnf", **options):
            options |= {"form": form} if form else {}
            site.configure(models={"default": {"alert_rate": 0.01} | options})
            return Trainer(site, ModelRegistry(publisher), incidents)

        yield start_trainer


def latencies(seed, count=4000):
    dice = random.Random(seed)
    return [{"ms": round(dice.lognormvariate(3, 0.5), 1)} for _ in range(count)]


@pytest.mark.parametrize("since", [0, 17_000], ids=["in the whole window", "only held out"])
def test_a_harmless_new_value_replaces_the_guard_that_floods(start, since):
    dice, trainer = random.Random(0), start(alert_rate=0.001)
    for share in (0, 0.02):
        weights = 0.5, 0.5, share * 20_000 / (20_000 - since)
        plans = dice.choices(["free", "pro"], k=since)
        plans += dice.choices(["free", "pro", "trial"], weights, k=20_000 - since)
        assert trainer.retrain([{"plan": plan} for plan in plans]).result == "published"
    assert b"trial" in trainer.registry.model("default").rules.to_json()


def test_one_clients_steady_attack_is_neither_learned_nor_taken_for_a_flood(start):
    trainer = start(form=None, alert_rate=0.005)
    events = traffic(lambda _: ATTACKS["punctuation"], every=25)
    status = trainer.retrain(events)
    assert status.result == "published"
    assert "leaving out 320 events" in status.detail
    assert RuleSet(trainer.registry.model("default").rules).check(events[0])


def test_short_rules_are_held_for_their_fidelity_only_if_a_minimum_is_set(start):
    dice = random.Random(0)
    wide = [{f"n{n}": round(dice.gauss(), 3) for n in range(40)} for _ in range(4000)]
    options = {"form": None, "alert_rate": 0.06, "max_rules": 2}
    assert "poorly" in start(gate={"min_fidelity": 0.5}, **options).retrain(wide).detail
    assert start(**options).retrain(wide).result == "published"


def test_a_model_that_is_live_in_format_1_is_published_in_it_until_it_is_switched(start):
    def retrain(seed, **options):
        events = [each | {"path": f"/books/{n}"} for n, each in enumerate(latencies(seed))]
        trainer = start(**options)
        return trainer.retrain(events).detail, trainer.registry.model("default").rules.format

    assert retrain(0, format=1)[1] == 1
    detail, written = retrain(1)
    assert (written, "set format = 2" in detail) == (1, True)
    assert retrain(2, format=2)[1] == retrain(3)[1] == 2


def test_a_candidate_whose_budget_went_on_a_past_incident_is_still_held(start):
    trainer, events = start(gate={"recent": "1m"}, alert_rate=0.03), latencies(1, 8000)
    assert trainer.retrain(latencies(0)).result == "published"
    for event in events[:600]:
        event["ms"] **= 9
    assert "silence" in trainer.retrain(events).detail


def test_a_teacher_is_stored_only_for_a_version_that_lasts(start, monkeypatch):
    trainer = start()
    for seed in range(3):
        assert trainer.retrain(latencies(seed)).result == "published"
    assert trainer.live_fidelity(latencies(9)) > 0.5
    assert (trainer.stored("rules.json"), trainer.stored("teacher.npz")) == (3, 1)

    monkeypatch.setattr("rulecast_trainer.release.teacher_cache._LASTING_MS", 0)
    trainer.live_fidelity(latencies(9))
    assert trainer.stored("teacher.npz") == 2
    assert start().live_fidelity(latencies(9)) > 0.5


def test_a_candidate_that_is_held_again_is_stored_once(start):
    trainer = start()
    details = {trainer.retrain(latencies(0), 2 * 86400).detail.partition(":")[0] for _ in range(2)}
    assert [each.startswith("Held back") for each in details] == [True]
    assert (trainer.stored("rules.json"), trainer.stored("teacher.npz")) == (1, 0)
