import copy

import pytest

from rulecast_stream.core.time import DAY_MS, MINUTE_MS
from rulecast_stream.detectors.entities.baseline import EntityBaseline
from rulecast_stream.windows.dimensions import Layout
from rulecast_stream.windows.text_codes import code_of
from rulecast_trainer.baselines.entity_learner import EntityLearner
from tests.support.entity_site import (
    GATEWAY,
    PLAIN,
    ROLES,
    START_MS,
    TODAY,
    EntityWalk,
    checks,
    counted,
    history,
    learn,
    login,
    request,
    trained,
    visits,
)


def limits(learned):
    return {rule.conditions[0].field: rule.conditions[0].value for rule in learned[1][0].any_of}


def guesses(minute, ip):
    return [login(minute + n // 30, ip, f"v{n}") for n in range(300)]


def test_a_short_history_gives_nothing_and_then_only_short_windows():
    assert learn(visits(0, 200)) is None
    young = learn(visits(0, 480))
    assert {field[-2:] for field in limits(young)} == {"1m", "5m", "1h"}
    assert young[0].warming_up() == ["limits for entities over 6h and 1d"]
    assert trained()[0].warming_up() == []


def test_limits_are_documents_for_what_the_events_have():
    models = [each.model for each in trained()[1]]
    assert models == ["entity.address", "entity.network", "entity.account"]
    assert not any(field.startswith("targets") for field in limits(trained()))


def test_the_baseline_is_small_json_with_no_address_in_clear():
    baseline = trained()[0]
    text = baseline.model_dump_json()
    assert EntityBaseline.model_validate_json(text) == baseline
    assert code_of(GATEWAY) in baseline.kinds["address"].own
    assert GATEWAY not in text
    assert len(text) < 100_000


@pytest.mark.parametrize("attackers", [3, 15])
def test_past_attackers_do_not_make_an_attack_normal(attackers):
    past = [each for n in range(attackers) for each in guesses(200 * n + 100, f"11.0.{n}.1")]
    found = EntityWalk(learn(history() + past)).run(guesses(TODAY, "11.0.0.1"))
    assert found[0][0] == TODAY


def test_steady_giants_raise_no_limit_and_are_left_alone():
    def giants(minutes):
        return [
            login(m, f"11.0.{n}.1", f"v{k}") for m in minutes for n in range(40) for k in range(9)
        ]

    learned = learn(history() + giants(range(0, TODAY, 120)))
    assert limits(learned) == limits(trained())
    assert EntityWalk(learned).run(giants([TODAY])) == []


def test_punctuation_becomes_common_by_its_senders_and_not_by_its_events():
    one = [request(minute, "11.0.0.1", "/a?q=%3C") for minute in range(TODAY)]
    many = [request(300 * n, f"12.0.{n}.1", "/a?q=%27") for n in range(6)]
    learned = learn(history() + one + many)
    assert learned[0].common_marks == ("'",)
    for url, expected in (("/a?q=%3C", {"address/odd_urls"}), ("/a?q=%27", set())):
        assert checks(EntityWalk(learned).run([request(TODAY, "13.0.0.1", url)] * 9)) == expected


def test_how_the_history_is_cut_or_copied_changes_nothing():
    learner, whole = EntityLearner(PLAIN, Layout(ROLES)), counted(history())
    stretches = (whole.starts_ms - START_MS) // (407 * MINUTE_MS)
    for stretch in range(stretches.max() + 1):
        learner = copy.deepcopy(learner)
        learner.add(whole.take(stretches == stretch))
    assert learner.learn(START_MS + TODAY * MINUTE_MS) == trained()


def test_what_is_older_than_the_history_is_forgotten():
    later = 20 * DAY_MS // MINUTE_MS
    others = [each for each in visits(later, later + 600) if each["ip"] != GATEWAY]
    assert code_of(GATEWAY) not in learn(history() + others)[0].kinds["address"].own
