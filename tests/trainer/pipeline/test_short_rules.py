"""What training promises with a built-in teacher and no `form`."""

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.datasets import steady_traffic
from rulecast.ruleset import RuleSet
from rulecast_stream.config.training import TrainingOptions
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.datasets.source import open_data
from rulecast_stream.rules.document import GUARD_PREFIX
from rulecast_trainer.pipeline.training import train_model
from rulecast_trainer.teachers.teacher import load_teacher

RATE = 0.02
ROWS = 6000
TRAFFIC = steady_traffic(2 * ROWS, seed=0)
LATER = steady_traffic(30_000, seed=1, first=2 * ROWS)


def train(table, previous=None, **options):
    options = TrainingOptions(**{"alert_rate": RATE} | options)
    return train_model(open_data(table), options, previous=previous).document


def learned(document):
    return [rule for rule in document.any_of if not rule.id.startswith(GUARD_PREFIX)]


def flags(document, rules, table):
    return RuleSet(document.model_copy(update={"any_of": tuple(rules)})).flags(table)


def with_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, [values])


def categories(seed):
    """Many ties, long tails of values, and a field that is often absent."""
    random = np.random.default_rng(seed)
    columns = {"status": random.choice([200, 404, 402, 500], ROWS, p=[0.9, 0.09, 0.008, 0.002])}
    for name in "shop", "country":
        columns[name] = [
            f"{name} {chr(65 + n % 26)}{chr(65 + n // 26)}" for n in random.zipf(1.6, ROWS) % 90
        ]
    columns["coupon"] = random.choice([None, "spring", "staff"], ROWS, p=[0.9, 0.093, 0.007])
    return pa.table(columns)


def wide(seed):
    values = np.random.default_rng(seed).standard_t(4, (20, ROWS))
    return pa.table({f"x{n}": column for n, column in enumerate(values)})


@pytest.mark.parametrize("make", [lambda seed: steady_traffic(ROWS, seed), categories, wide])
def test_rules_are_few_short_and_needed_and_keep_to_the_budget(make):
    table = make(0)
    document = train(table)
    rules = learned(document)
    assert 1 <= len(rules) <= 12 and document.scorecard is None
    everything = flags(document, document.any_of, table).sum()
    for rule in rules:
        assert len(rule.conditions) <= 3
        for condition in rule.conditions:
            if condition.has_list:
                assert len(condition.value) <= (6 if condition.operator == "in" else 3)
        others = [each for each in document.any_of if each != rule]
        assert flags(document, others, table).sum() < everything
    assert RATE / 1.6 < RuleSet(document).flags(make(1)).mean() < RATE * 1.6


def test_a_category_is_flagged_by_naming_its_rare_value():
    shares = [0.4, 0.2, 0.15, 0.1, 0.07, 0.06, 0.02]
    statuses = np.random.default_rng(0).choice([200, 201, 204, 301, 304, 404, 402], ROWS, p=shares)
    (rule,) = learned(train(pa.table({"status": statuses}), alert_rate=0.025))
    assert [(each.operator, each.value) for each in rule.conditions] == [("in", [402])]


def test_what_a_guard_flags_gets_no_learned_rule():
    methods = np.array(["GET", "POST"] * (ROWS // 2), dtype=object)
    methods[::500] = "PUT"
    document = train(with_column(TRAFFIC[:ROWS], "method", methods))
    assert RuleSet(document).flags(pa.table({"method": ["PUT"]})).all()
    assert all(each.field != "method" for rule in learned(document) for each in rule.conditions)


@pytest.mark.parametrize("form", [None, "auto", "dnf"])
def test_max_rules_limits_a_dnf(form):
    document = train(wide(0)[:1000], max_rules=3, form=form, alert_rate=0.05)
    assert len(learned(document)) == 3 and document.scorecard is None


def test_max_rules_is_refused_for_a_scorecard():
    with pytest.raises(InvalidSettings, match="max_rules"):
        TrainingOptions.checked({"max_rules": 3, "form": "scorecard"})


def test_a_budget_too_small_for_the_sample_is_kept_on_later_events():
    def make(seed, rows):
        random = np.random.default_rng(seed)
        return pa.table({"a": random.normal(size=rows), "b": random.pareto(2, rows)})

    document = train(make(0, 100_000), alert_rate=0.001, max_rows=1000)
    assert 0.0007 < RuleSet(document).flags(make(1, 300_000)).mean() < 0.0014


@pytest.mark.parametrize("teacher", ["forest", "knn", "lof"])
def test_only_the_high_side_of_a_latency_is_flagged(teacher):
    latencies = (1000 + 50 * np.random.default_rng(0).standard_t(4, ROWS)).clip(1).round(1)
    table = pa.table({"latency_ms": latencies})
    flagged = latencies[RuleSet(train(table, teacher=teacher)).flags(table)]
    assert len(flagged) > RATE * ROWS / 2 and flagged.min() > 1000


def test_a_heavy_tail_and_its_copy_leave_other_fields_their_part():
    random = np.random.default_rng(0)
    change = (100 * random.standard_cauchy(ROWS) * random.lognormal(0, 1.5, ROWS)).round()
    kinds = random.choice(list("abcdef"), ROWS, p=[0.6, 0.382, 0.004, 0.004, 0.005, 0.005])
    columns = {"change": change, "gain": change.clip(0), "loss": (-change).clip(0), "kind": kinds}
    flagged = RuleSet(train(pa.table(columns))).flags(pa.table(columns))
    assert 0.3 < np.isin(kinds[flagged], ["a", "b"]).mean() < 0.55
    assert flagged[np.argsort(-np.abs(change))[:10]].all()


def test_a_flood_of_identical_events_just_over_the_budget_is_flagged():
    random = np.random.default_rng(0)
    in_flood = np.arange(ROWS) % 45 == 0
    sent, received = np.where(in_flood, [[54.0], [9.0]], random.normal(5, 1, (2, ROWS)))
    table = pa.table({"sent": sent, "received": received})
    assert RuleSet(train(table)).flags(table)[in_flood].all()


def test_a_retrain_on_a_later_window_with_another_seed_keeps_the_rules():
    traffic = TRAFFIC.drop_columns("method")  # Its rare value is a guard's in some windows.
    first, later = train(traffic[:ROWS]), traffic[ROWS // 10 :][:ROWS]
    second, afresh = learned(train(later, first, seed=1)), learned(train(later, seed=1))
    assert all(rule in second for rule in learned(first))
    assert not all(rule in afresh for rule in learned(first))


@pytest.mark.parametrize("factor", [0.05, 20])
def test_a_retrain_drops_the_rules_of_a_field_that_changed(factor):
    def on_amount(document):
        return {r.id for r in learned(document) if "amount" in {c.field for c in r.conditions}}

    def changed(table):
        return with_column(table, "amount", table["amount"].to_numpy() * factor)

    first = train(TRAFFIC[:ROWS])
    second = train(changed(TRAFFIC[ROWS:]), first)
    assert on_amount(first) and on_amount(second)
    assert on_amount(first).isdisjoint(on_amount(second))
    assert RATE / 1.6 < RuleSet(second).flags(changed(LATER)).mean() < RATE * 1.6


def test_kept_rules_make_room_for_something_new():
    first = train(TRAFFIC[:ROWS])
    is_odd = np.arange(ROWS) % 100 == 0
    table = with_column(TRAFFIC[ROWS:], "risk", TRAFFIC["risk"][ROWS:].to_numpy() + 30 * is_odd)
    assert RuleSet(train(table, first)).flags(table)[is_odd].all()


@pytest.mark.parametrize("form", ["dnf", "scorecard"])
def test_long_previous_rules_give_way_to_short_ones(form):
    previous = train(TRAFFIC[:1500], form=form, alert_rate=0.04)
    document = train(TRAFFIC[:ROWS], previous, alert_rate=0.04)
    assert len(learned(previous)) + len(previous.scorecard_rules) > 12 >= len(learned(document))
    assert max(len(rule.conditions) for rule in learned(document)) <= 3
    assert 0.04 / 1.5 < RuleSet(document).flags(LATER).mean() < 0.04 * 1.5


@pytest.mark.parametrize("teacher", ["forest", "knn"])
@pytest.mark.parametrize("times_the_budget", [2, 5])
def test_a_flood_too_large_to_flag_leaves_the_budget_to_other_events(times_the_budget, teacher):
    random = np.random.default_rng(0)
    in_flood = random.random(ROWS) < times_the_budget * RATE
    sent, received = np.where(in_flood, [[54.0], [9.0]], random.normal(5, 1, (2, ROWS)))
    table = pa.table({"sent": sent, "received": received})
    trained = train_model(open_data(table), TrainingOptions(alert_rate=RATE, teacher=teacher))
    flagged = RuleSet(trained.document).flags(table)
    assert not flagged[in_flood].any() and RATE / 1.6 < flagged.mean() < RATE * 1.6
    stored = load_teacher(trained.teacher_file[1])
    assert stored.model.score(np.array([[54.0, 9.0]])) < stored.cut


def test_rare_values_leave_far_numbers_their_part():
    random = np.random.default_rng(0)
    shares = [0.9, 0.07, 0.008, 0.006, 0.004, 0.004, 0.004, 0.004]
    statuses = random.choice([200, 304, 401, 402, 403, 500, 502, 503], ROWS, p=shares)
    is_far = random.random(ROWS) < RATE / 3
    offsets = np.where(is_far, random.uniform(13, 16, ROWS), random.normal(size=ROWS))
    table = pa.table({"status": statuses, "offset": offsets})
    flagged = RuleSet(train(table)).flags(table)
    assert flagged[is_far].all() and 0.3 < (statuses[flagged] > 400).mean() < 0.8


@pytest.mark.parametrize("values", [2, 10, 60])
def test_no_rule_names_one_of_equally_common_values(values):
    random = np.random.default_rng(0)
    names = [f"team {chr(65 + n % 26)}{chr(65 + n // 26)}" for n in range(values)]
    table = pa.table({"team": random.choice(names, ROWS), "offset": random.normal(size=ROWS)})
    fields = {each.field for rule in learned(train(table)) for each in rule.conditions}
    assert fields == {"offset"}


def test_only_short_rules_get_a_balanced_teacher():
    random = np.random.default_rng(0)
    kinds = random.choice(list("abcd"), 2000, p=[0.6, 0.37, 0.015, 0.015])
    table = pa.table({"change": random.standard_cauchy(2000) ** 3, "kind": kinds})
    for form in None, "dnf":
        trained = train_model(open_data(table), TrainingOptions(alert_rate=RATE, form=form))
        assert len(trained.teacher.model.space.muted) == (form is None)


def test_no_rule_splits_a_value_by_a_common_one_only_to_spend_the_budget():
    random, rows = np.random.default_rng(0), 20_000
    table = pa.table(
        {
            "status": random.choice([200, 500, 502], rows, p=[0.986, 0.007, 0.007]),
            "browser": random.choice(["Chrome", "Firefox"], rows, p=[0.7, 0.3]),
        }
    )
    rules = learned(train(table, alert_rate=0.01))
    assert [[each.value for each in rule.conditions] for rule in rules] == [[[500]]]
