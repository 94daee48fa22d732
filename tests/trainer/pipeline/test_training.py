import re

import numpy as np
import orjson
import pyarrow as pa
import pytest

from benchmarks.datasets import steady_traffic
from rulecast.ruleset import RuleSet
from rulecast_stream.config.training import TrainingOptions
from rulecast_stream.core.errors import InvalidData, InvalidSettings
from rulecast_stream.datasets.source import open_data
from rulecast_trainer.pipeline.budget import TooLittleData
from rulecast_trainer.pipeline.training import train_model
from tests.support.agreement import agreement_on

RATE = 0.04
TRAFFIC = steady_traffic(5000, seed=0)
LATER = steady_traffic(20_000, seed=1, first=5000)


def train(table, *, previous=None, topics=None, **options):
    options = TrainingOptions(**{"alert_rate": RATE} | options)
    return train_model(open_data(table), options, previous=previous, topics=topics)


@pytest.fixture(scope="module")
def trained():
    return train(TRAFFIC, topics=["requests"])


def test_later_traffic_keeps_to_the_budget_with_ids_and_times_present(trained):
    assert RATE / 1.5 < RuleSet(trained.document).flags(LATER).mean() < RATE * 1.5
    assert {"seq", "request_id", "time"}.isdisjoint(trained.document.fields)


def test_the_reported_figures_are_those_of_the_latest_rows(trained):
    latest, report = TRAFFIC[4000:], trained.report
    again = agreement_on(latest, trained.teacher_file[1], trained.document)
    assert (report["rows"], report["held_out"], report["held_out_rows"]) == (5000, "latest", 1000)
    assert report["alert_rate"] == RuleSet(trained.document).flags(latest).mean()
    assert report["fidelity"] == again.fidelity == trained.document.about["fidelity"]
    assert report["fidelity"]["f1"] > 0.6  # Short rules copy their teacher only roughly.
    assert train(TRAFFIC, form="auto").report["fidelity"]["f1"] > 0.8
    assert orjson.loads(orjson.dumps(report)) == report


def test_the_summary_says_what_was_left_out_and_why(trained):
    summary = trained.summary()
    assert "seq, request_id (an identifier)" in summary
    assert "time (a timestamp)" in summary
    assert re.search(r"Fidelity  0.\d\d: how closely the rules copy their teacher", summary)
    assert not re.search("precision|recall|F1", summary)


def test_the_summary_leads_with_alerts_and_examples_and_then_has_every_rule(trained):
    lead, rules, _ = trained.summary().split("\n\n")
    alerts, *examples = lead.splitlines()
    assert re.match(r"Alerts    about [\d,]+ a day", alerts)
    assert 3 <= len({each[10:].split()[0] for each in examples}) <= len(examples) <= 5
    assert all(rule.id in rules for rule in trained.document.rules)
    stored = (trained.document.to_json() + orjson.dumps(trained.report)).decode()
    assert not any(each in stored for each in trained.examples)


def test_a_rule_has_its_share_of_all_sampled_events(trained):
    written = trained.document.to_dict()
    for rule in written["or"]:
        share = RuleSet.from_json(orjson.dumps({"format": 2, "or": [rule]})).flags(TRAFFIC).mean()
        assert written["about"]["rule_shares"][rule["id"]] == pytest.approx(share, rel=0.05)


def test_an_example_gives_an_array_by_its_length():
    sizes = np.append(np.random.default_rng(0).integers(1, 5, 999), 300)
    trained = train(pa.table({"items": [[0] * size for size in sizes]}))
    assert any(each.startswith("items has 300 items") for each in trained.examples)


def test_the_document_names_its_version_and_topics(trained):
    assert re.fullmatch(r"\d{8}T\d{6}Z-[0-9a-f]{6}", trained.document.version)
    assert trained.document.topics == ("requests",)


def test_a_far_value_is_flagged_and_explained(trained):
    event = {"method": "GET", "status": 200, "bytes": 900, "amount": 2_000_000, "items": 3}
    reason = RuleSet(trained.document).check(event)["reason"]
    assert re.match(
        r"amount is 2000000 \(above \d+; usually [\d.]+ to \d+; never above \d+ in training\)",
        reason,
    )


def test_guards_count_in_the_alert_rate_and_not_against_fidelity(trained):
    index = LATER.column_names.index("risk")
    moved = LATER.set_column(index, "risk", pa.repeat(-0.001, len(LATER)))
    agreement = agreement_on(moved, trained.teacher_file[1], trained.document)
    assert agreement.alert_rate == 1
    assert agreement.by_both == agreement.by_teacher <= agreement.by_rules < agreement.rows / 2


def test_events_with_none_of_the_fields_set_off_nothing(trained):
    assert RuleSet(trained.document).check({"other": 1}) is None


@pytest.mark.parametrize("form", ["dnf", "scorecard"])
def test_the_same_data_and_seed_give_the_same_rules_and_ids(form):
    first = train(TRAFFIC[:600], form=form)
    second = train(TRAFFIC[:600], form=form, previous=first.document)
    assert first.report["form"] == form
    assert first.document.rules == second.document.rules
    assert first.report["fidelity"] is None
    assert "unmeasured" in first.summary()


def test_secrets_and_rare_texts_are_nowhere_in_what_is_stored():
    random = np.random.default_rng(0)
    users = random.permutation(["common"] * 990 + ["alice"] * 10)
    table = pa.table({"user": users, "password": ["hunter2", "swordfish"] * 500})
    trained = train(table := table.append_column("n", [random.normal(size=1000)]))
    stored = trained.document.to_json() + orjson.dumps(trained.report) + repr(trained).encode()
    assert not re.search(b"alice|hunter2|swordfish", stored)
    assert RuleSet(trained.document).flags(table)[users == "alice"].all()


def test_where_limits_what_is_learned_and_stays_in_the_document():
    where = [{"field": "region", "operator": "in", "value": ["eu"]}]
    trained = train(TRAFFIC[:1500], where=where, exclude=["region"])
    in_scope = np.equal(TRAFFIC["region"].to_pylist(), "eu")
    flags = RuleSet(trained.document).flags(TRAFFIC)
    assert trained.report["rows"] == in_scope[:1500].sum()
    assert flags[in_scope].any() and not flags[~in_scope].any()


def test_heavy_ties_flag_nothing_and_the_shortfall_is_reported():
    trained = train(pa.table({"kind": ["a", "b", "b"] * 400}))
    assert (trained.report["rules"], trained.report["lost_to_ties"]) == (0, 1)
    assert "100% of the budget is unspent" in trained.summary()


def test_a_change_in_the_latest_events_is_pointed_out(trained):
    shifted = np.random.default_rng(0).normal(size=600) + 9 * (np.arange(600) >= 500)
    summary = train(TRAFFIC[:600].select(["time"]).append_column("n", [shifted])).summary()
    assert "the latest events are unlike the rest" in summary
    assert "unlike the rest" not in trained.summary()


def test_a_budget_too_small_for_the_sample_is_met_from_the_whole_window():
    random = np.random.default_rng(0)
    table, later = (
        pa.table({"a": random.normal(size=rows), "b": random.pareto(1, rows)})
        for rows in (100_000, 500_000)
    )
    trained = train(table, alert_rate=0.001, max_rows=1000, form="dnf")
    rules = RuleSet(trained.document)
    assert trained.report["held_out_rows"] == pytest.approx(20_000, rel=0.05)
    assert 0.001 / 1.5 < rules.flags(later).mean() < 0.001 * 1.5
    guards = tuple(rule for rule in rules.document.any_of if rule.id.startswith("guard-"))
    by_guards = RuleSet(rules.document.model_copy(update={"any_of": guards})).flags(table)
    assert by_guards.mean() == trained.report["guard_alert_rate"] < 0.0001


@pytest.mark.parametrize(
    ("first_odd_row", "max_rows"), [(9000, 20_000), (19_000, 20_000), (19_000, 1000)]
)
def test_odd_events_anywhere_in_the_window_leave_their_like_flagged(first_odd_row, max_rows):
    amounts = np.random.default_rng(0).lognormal(3, 0.5, 20_000)
    roles = np.full(20_000, "customer", object)
    roles[first_odd_row], amounts[first_odd_row + 1 : first_odd_row + 11] = "admin", 1e6
    table = pa.table({"time": 1_800_000_000 + np.arange(20_000), "role": roles, "amount": amounts})
    trained = train(table, alert_rate=0.002, max_rows=max_rows, form="dnf")
    rules = RuleSet(trained.document)
    for event in ({"role": "admin", "amount": 20}, {"role": "customer", "amount": 1e6}):
        assert rules.check(event)
    assert trained.report["guard_alert_rate"] == 11 / 20_000
    assert rules.flags(table).mean() < 0.002 * 1.3


@pytest.mark.parametrize("max_rows", [10_000, 2000])
def test_a_burst_among_the_latest_events_leaves_its_like_flagged(max_rows):
    table = steady_traffic(10_000, seed=0)
    roles = ["customer"] * 9900 + ["admin"] * 40 + ["customer"] * 60
    table = table.append_column("role", pa.array(roles))
    rules = RuleSet(train(table, alert_rate=0.001, max_rows=max_rows, form="dnf").document)
    assert [bool(rules.check({"role": role})) for role in ("admin", "customer")] == [True, False]


def test_a_burst_in_the_window_leaves_the_budget_to_later_events():
    numbers = np.random.default_rng(0).normal(size=60_000)
    numbers[3000:3080] += 1000
    table = pa.table({"time": 1_800_000_000 + np.arange(60_000), "n": numbers})
    rules = RuleSet(train(table[:10_000], alert_rate=0.003, form="dnf").document)
    assert 0.0015 < rules.flags(table[10_000:]).mean() < 0.006


def test_a_first_status_and_a_count_far_past_its_maximum_are_flagged():
    random = np.random.default_rng(0)
    statuses = ["200"] * 5500 + ["304", "404"] * 247 + ["500", "403", "416"] * 2
    counts = np.append(random.geometric(0.6, 5999).clip(1, 14), 14)
    table = pa.table({"status": random.permutation(statuses), "count": counts})
    document = train(table, alert_rate=0.001, form="dnf").document.to_dict()
    document["or"] = [rule for rule in document["or"] if rule["id"].startswith("guard-")]
    guards = RuleSet.from_json(orjson.dumps(document))
    events = {"status": "503"}, {"count": 60}, {"status": "404", "count": 50}
    assert [bool(guards.check(event)) for event in events] == [True, True, False]


def test_a_value_too_rare_for_the_sample_gets_its_support_from_the_whole_window():
    random = np.random.default_rng(0)
    roles = random.permutation(["customer"] * 19_900 + ["partner"] * 100)
    table = pa.table({"role": roles, "n": random.normal(size=20_000)})
    document = train(table, alert_rate=0.002, max_rows=1000, form="dnf").document
    assert [each.value for each in document.conditions if each.operator == "not in"][-1] == [
        "customer",
        "partner",
    ]


def test_the_summary_names_every_guarded_field():
    constants = {f"flag_{letter}": ["on"] * 600 for letter in "abcdefghijklmnopqrstuvwxyz"}
    trained = train(pa.table({"n": np.random.default_rng(0).normal(size=600), **constants}))
    guarded = re.search(r"(?s)Guarded(.*)Form", trained.summary())[1]
    assert set(re.findall(r"\w+", guarded)) == {"n", *constants}
    assert "(constant; still guarded)" in trained.summary()


def test_a_deploy_is_not_flagged_and_a_rule_on_its_fields_knows_the_usual_values():
    def release(table, version, build, pod):
        values = {"app_version": version, "build": build, "x": pod, "y": f"logs-2027.01.{build}"}
        for name, value in values.items():
            table = table.append_column(name, pa.repeat(value, len(table)))
        return table

    trained = train(release(TRAFFIC[:1500], "4.11.0", 17, "shop-6d5f8c7b9d-x7k2p"), form="dnf")
    later = release(LATER, "4.12.0", 18, "shop-7c9b4f6d58-c2v6r")
    assert RuleSet(trained.document).flags(later).mean() < 2 * RATE
    written = trained.document.to_dict()
    for condition, usual in (
        ({"field": "app_version", "operator": "not in", "value": ["4.11.0"]}, '"4.11.0"'),
        ({"field": "build", "operator": ">", "value": 17}, "17"),
    ):
        rules = RuleSet.from_json(orjson.dumps(written | {"or": [{"and": [condition]}]}))
        assert f"usually {usual}" in rules.check(later[:1].to_pylist()[0])["reason"]


def test_a_category_with_one_hashed_name_is_learned_and_survives_a_deploy():
    def traffic(script):
        paths = ["/"] * 1500 + ["/cart"] * 900 + [script] * 560 + ["/admin"] * 40
        return pa.table({"path": np.random.default_rng(0).permutation(paths)})

    rules = RuleSet(train(traffic("/app.3f9a8b7c.js"), alert_rate=0.02).document)
    later = traffic("/app.0c1d2e3f.js")
    assert set(later["path"].filter(rules.flags(later)).to_pylist()) == {"/admin"}


def test_a_stray_time_does_not_raise_a_daily_budget():
    seconds = np.append(946_684_800, 1_800_000_000 + np.linspace(0, 3 * 86_400, 6000))
    table = pa.table({"time": seconds, "n": np.random.default_rng(0).normal(size=6001)})
    report = train(table, alert_rate=None, alerts_per_day=20, form="dnf").report
    assert report["target_alert_rate"] == pytest.approx(0.01, rel=0.01)
    assert report["alerts_per_day"] == pytest.approx(report["alert_rate"] * 2000, rel=0.01)


def test_too_little_data_gives_no_rules():
    with pytest.raises(TooLittleData, match=r"100 events.*needs 200"):
        train(TRAFFIC[:100])


def test_data_with_nothing_to_learn_says_why():
    with pytest.raises(InvalidData, match=r"no field to learn from: seq \(an identifier\)"):
        train(TRAFFIC.select(["seq"]))


def test_a_field_that_no_event_has_is_a_note_unless_typos_are_refused():
    table, options = pa.table({"label": [0, 1] * 200}), {"alert_rate": RATE, "exclude": ["labl"]}
    assert "did you mean 'label'" in train(table, **options).summary()
    with pytest.raises(InvalidSettings, match="exclude names 'labl'"):
        train_model(open_data(table), TrainingOptions(**options), refuse_typos=True)
