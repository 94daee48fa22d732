from collections import Counter

import pytest

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import DAY_MS, HOUR_MS, MINUTE_MS
from rulecast_stream.datasets.source import open_data
from rulecast_stream.detectors.entities.baseline import EntityBaseline, KindBaseline
from rulecast_stream.detectors.learned import Learned
from rulecast_stream.incidents.exclusions import Exclusion, Exclusions
from rulecast_trainer.baselines.entity_learner import MIN_HOURS
from rulecast_trainer.baselines.schedule import next_training_ms
from rulecast_trainer.baselines.size_limit import fitted
from rulecast_trainer.baselines.step_counts import first_late_ms, first_step_ms
from rulecast_trainer.baselines.training import BaselineTrainer
from tests.support.log_shapes import START_MS, visits

HOURS = 10
END_MS = START_MS + HOURS * HOUR_MS
ATTACKERS = [f"198.51.{number}.7" for number in range(8)]


def traffic():
    return [
        {"at": START_MS + 12_000 * v.row, "ip": v.ip, "url": v.uri, "status": v.status}
        for v in visits(300 * HOURS)
    ]


def with_attack(start_ms):
    refused = {"url": "/signin", "status": 401}
    attack = [{"at": start_ms + 200 * n, "ip": ATTACKERS[n % 8]} | refused for n in range(2000)]
    signature = [{"and": [{"field": "ip", "operator": "in", "value": ATTACKERS}]}]
    exclusion = Exclusion.of("attack", start_ms, start_ms + 10 * MINUTE_MS, signature)
    return sorted(traffic() + attack, key=lambda each: each["at"]), Exclusions((exclusion,))


class RecordingSource:
    def __init__(self, events):
        self._source, self.counted = open_data(events, time_field="at"), []
        self.time_field, self.is_stream, self.has_many_parts = "at", False, False

    def run(self, job):
        if not job.projection.field_filters:
            self.counted.append(job.projection.period)
        return self._source.run(job)


def train(events, hours=(HOURS,), trainer=None, **options):
    trainer, source = trainer or BaselineTrainer(Settings()), RecordingSource(events)
    for hour in hours:
        source.counted.clear()
        learned = trainer.train(source, START_MS, START_MS + round(hour * HOUR_MS), **options)
    return learned, source.counted[0].since_ms


@pytest.fixture(scope="module")
def usual():
    return train(traffic())[0]


def test_a_retraining_reads_only_what_is_new_and_learns_the_same(usual):
    learned, read_since_ms = train(traffic(), hours=(0.5, 3, 9, HOURS))
    assert read_since_ms == END_MS - HOUR_MS
    assert learned == usual
    assert [each.model for each in learned.limits] == ["entity.address", "entity.network"]
    assert (learned.baseline.events, learned.baseline.until_ms) == (300 * HOURS, END_MS)
    assert Learned.from_json(learned.to_json()) == learned


def test_an_incident_that_opens_late_is_unlearned_from_a_checkpoint(usual):
    events, exclusions = with_attack(END_MS - 90 * MINUTE_MS)
    trainer = BaselineTrainer(Settings())
    poisoned, _ = train(events, range(1, HOURS), trainer)
    assert poisoned.baseline.events > usual.baseline.events

    learned, read_since_ms = train(events, trainer=trainer, exclusions=exclusions)
    assert learned == usual
    assert read_since_ms >= END_MS - 4 * HOUR_MS


def test_a_dismissed_incident_is_learned_after_all():
    events, exclusions = with_attack(START_MS + 10 * MINUTE_MS)
    trainer = BaselineTrainer(Settings())
    train(events, (2, 9), trainer, exclusions=exclusions)
    assert train(events, trainer=trainer)[0] == train(events)[0]


def test_a_field_that_appears_later_gets_its_role_and_history_is_read_again():
    events = traffic()
    for number, event in enumerate(events[-250::50]):
        event["card_id"] = f"c{number}"
    learned, read_since_ms = train(events, hours=(5, HOURS))
    assert (learned.baseline.roles.card, read_since_ms) == ("card_id", START_MS)
    assert learned.baseline.events == len(events)


def test_a_chosen_role_does_not_outlast_its_setting():
    chosen = BaselineTrainer(Settings.checked({"fields": {"account": "url", "url": False}}))
    previous = train(traffic(), trainer=chosen)[0].baseline
    assert (previous.roles.account, previous.roles.url) == ("url", None)
    roles = train(traffic(), trainer=BaselineTrainer(Settings(), previous=previous))[
        0
    ].baseline.roles
    assert (roles.account, roles.url) == (None, "url")


def test_it_says_what_is_warming_up_and_for_how_long(usual):
    early = train(traffic(), hours=(1,))[0]
    assert early.entities is None
    assert early.warming_up()[0] == (
        f"each address and network is compared only with its peers until {MIN_HOURS} hours "
        f"have had events, in about {MIN_HOURS - 1} hours"
    )
    assert not any("peers" in each for each in usual.warming_up())


def test_a_long_history_is_read_over_several_calls(usual):
    trainer = BaselineTrainer(Settings())
    train(traffic(), trainer=trainer, max_events=100)
    assert START_MS < trainer.until_ms < END_MS
    assert train(traffic(), trainer=trainer)[0] == usual


@pytest.mark.parametrize(("gap_ms", "is_proxy"), [(2000, True), (20, False)])
def test_a_site_may_move_behind_proxies_but_a_flood_of_bots_is_none(gap_ms, is_proxy):
    def visit(v, at_ms, ip):
        return {"at": at_ms, "ip": ip, "url": v.uri, "agent": v.agent}

    events = [visit(v, START_MS + 2000 * v.row, v.ip) for v in visits(1800)]
    later_ms = START_MS + HOUR_MS
    events += [visit(v, later_ms + gap_ms * v.row, ATTACKERS[v.port % 8]) for v in visits(20_000)]
    hours = 1 + gap_ms * 20_000 / HOUR_MS
    assert train(events, hours=(1, hours))[0].baseline.roles.behind_proxy is is_proxy


def test_a_baseline_that_is_too_large_keeps_the_busiest_entities(usual):
    kind = KindBaseline(own={code: {"events_1m": 5000 - code} for code in range(3000)})
    entities = EntityBaseline(kinds={"address": kind})
    baseline = fitted(usual.baseline.model_copy(update={"entities": entities}), 40_000)
    kept = list(baseline.entities.kinds["address"].own)
    assert len(baseline.to_json()) <= 40_000
    assert kept == list(range(max(len(kept), 500)))


def test_the_schedule_thins_out_as_history_grows():
    times_ms = [START_MS]
    while times_ms[-1] < START_MS + 12 * DAY_MS:
        times_ms.append(next_training_ms(START_MS, times_ms[-1], 6 * HOUR_MS))
    assert times_ms[1] - times_ms[0] == MINUTE_MS
    assert times_ms[-1] - times_ms[-2] == 6 * HOUR_MS
    assert len(times_ms) < 100


def test_late_events_count_once_they_are_many_and_a_stray_starts_no_history():
    steps = range(START_MS, START_MS + 3 * HOUR_MS, MINUTE_MS)
    learned = Counter(dict.fromkeys(steps, 100))
    late = learned + Counter({steps[5]: 3, steps[70]: 500, steps[-1]: 9000})
    assert first_late_ms(learned, late, steps[-1]) == steps[60]
    assert first_late_ms(learned, late, steps[70]) is None
    assert first_step_ms(learned + Counter({START_MS - 9 * DAY_MS: 2})) == START_MS
