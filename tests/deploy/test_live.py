"""One run of the Compose services, from the image's installation, under a real Prometheus.

It is a single test so that parallel workers cannot each start a run of their own.
"""

import json
import re
import subprocess
import time
from collections import Counter
from string import Template

import pyarrow.dataset
import pytest

from rulecast_stream.kafka.control.models import ModelState
from rulecast_stream.kafka.control.topic import ControlEntry, write_entries
from tests.deploy.image import ROOT
from tests.deploy.stack import OURS, Prometheus, Stack, rules_in
from tests.support.deployment import above, until

ALERTS = {name: rule["expr"] for name, rule in rules_in("alerts.yml").items()}
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/rulecast.json").read_text())
ROLES = {f"rulecast-{name}" for name, service in OURS.items() if "healthcheck" in service}
SERIES = {"traffic", "failures"}
UNREADABLE = 2000

# Bands need 24 windows, and fidelity 150 anomalies, which would take minutes.
HURRIED = {
    "RULECAST_ARCHIVE__MAX_FILE_AGE": "2s",
    "RULECAST_TRAINER__RETRY": "3s",
    "RULECAST_INCIDENTS__STEP": "5s",
    "RULECAST_INCIDENTS__GRACE": "2s",
    "RULECAST_MODELS__DEFAULT__ALERT_RATE": "0.05",
    "RULECAST_MODELS__DEFAULT__FORM": "dnf",
    "RULECAST_SERIES__TRAFFIC__INTERVAL": "500ms",
    "RULECAST_SERIES__FAILURES__INTERVAL": "500ms",
}
BAD_TRAINING = {
    "RULECAST_MODELS__STALE__GATE__MAX_DATA_AGE": "1ms",
    "RULECAST_MODELS__STALE__ALERT_RATE": "0.05",
    "RULECAST_MODELS__STALE__FORM": "dnf",
    "RULECAST_MODELS__LOST__DATA": "/data/nowhere",
}

# For each alert, a label and its values when the alert's condition holds. These are caused for
# real: by the first boot, or by `cause_trouble`.
CAUSED = {
    "RulecastNoScorer": ("job", {None}),
    "RulecastNoWatcher": ("job", {None}),
    "RulecastProcessDown": ("job", ROLES),
    "RulecastNoRules": ("job", {"rulecast-scorer"}),
    "RulecastNoBands": ("series", SERIES),
    "RulecastDeadLetters": ("job", {None}),
    "RulecastModelNotRunning": ("model", {"lost"}),
    "RulecastModelPaused": ("model", {"resting"}),
    "RulecastInvalidDocument": ("model", {"garbled"}),
    "RulecastAnomalyFlood": ("model", {"loud"}),
    "RulecastAnomalySilence": ("model", {"blind"}),
    "RulecastFieldMissing": ("field", {"renamed"}),
    "RulecastNoEvents": ("model", {"idle"}),
    "RulecastTrainingFailing": ("model", {"lost"}),
    "RulecastGateHolding": ("model", {"stale"}),
}
# These take too long to cause, so the clock or the limit is moved until the real data meets it.
LATER = "time()", "(time() + 3 * 86400)"
MOVED = {
    "RulecastLoopStalled": ("job", ROLES, *LATER),
    "RulecastRulesStale": ("model", {"default"}, *LATER),
    "RulecastArchiverStalled": ("job", {None}, *LATER),
    "RulecastWindowsStalled": ("series", SERIES, *LATER),
    "RulecastStepsStalled": ("job", {None}, *LATER),
    "RulecastIncidentOpen": ("job", {None}, "> 0", ">= 0"),
    "RulecastEventsUncounted": ("job", {None}, "> 0.05", ">= 0"),
    "RulecastEntitiesEvicted": ("entity", {"address"}, "> 0", "== 0"),
    "RulecastStepsOverflowing": ("job", {None}, "> 0", "== 0"),
    "RulecastNotReady": ("job", ROLES, "== 1", "== 0"),
    "RulecastNotReading": ("job", {"rulecast-scorer", "rulecast-archiver"}, "== 0", "> 0"),
    "RulecastLagGrowing": ("job", {"rulecast-scorer"}, "> 1000", ">= 0"),
    "RulecastEventsExpired": ("job", ROLES - {"rulecast-trainer"}, "> 0", "== 0"),
    "RulecastOutputFailing": ("job", ROLES - {"rulecast-trainer"}, "> 0", "== 0"),
    "RulecastVersionsDiffer": ("model", {"default"}, "> 1", "== 1"),
    "RulecastFidelityLow": ("model", {"default"}, "- 0.4", "+ 1"),
    "RulecastBandsExpiring": ("series", SERIES, "/ 4", ""),
    "RulecastBandTrainingFailing": ("series", SERIES, "failed", "published"),
}


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_compose_reaches_anomalies_and_every_query_tells_the_truth(prometheus_tools, image, site):
    stack = Stack(image, site, **HURRIED)
    prometheus = Prometheus(stack, site)
    prometheus.wait_for("up")  # It takes some seconds to begin, and would miss the first boot.
    stack.up()
    prometheus.wait_for('sum(rulecast_anomalies_total{model="default"}) >= 3')
    prometheus.wait_for("count(rulecast_series_upper) == 2")
    prometheus.wait_for("rulecast_archive_rows_total > 4000")
    prometheus.wait_for("model:rulecast_alert_ratio:rate5m and on () max(rulecast_lag_events) < 99")
    check_that_all_is_well(stack, prometheus)

    cause_trouble(stack, site, prometheus)
    check_alerts(prometheus)
    stack.running["traffic"].kill()
    # Queries over a range step by a second, and would miss an incident that is any younger.
    prometheus.wait_for('rulecast_open_incidents{series="traffic"} offset 2s == 1')
    check_counters(stack, site, prometheus)
    check_dashboard(prometheus)
    check_logs_and_exposition(stack, site)


def check_that_all_is_well(stack, prometheus):
    for name in (role.removeprefix("rulecast-") for role in ROLES):
        kind, *command = OURS[name]["healthcheck"]["test"]
        assert kind == "CMD"
        assert stack.execute(name, *command).returncode == 0
        assert stack.running[name].get("/readyz")[0] == 200
    until(lambda: not holding(prometheus), lambda: f"not quiet: {holding(prometheus)}", 30, 1)
    assert shown(prometheus, "Processes down or not ready") == [({}, 0)]


def holding(prometheus):
    return {name: found for name, query in ALERTS.items() if (found := prometheus.now(query))}


def cause_trouble(stack, site, prometheus):
    (stack.volume("data") / "shadow.json").write_text(json.dumps(above("latency_ms", 300)))
    done = stack.execute("trainer", "rulecast", "rules", "publish", "shadow.json", "--shadow")
    assert done.returncode == 0, done.stderr
    pinned = stack.execute("trainer", "rulecast", "rules", "pin", "default")  # Its counters stay.
    assert pinned.returncode == 0, pinned.stderr
    stack.running["trainer"].kill()

    promised = {"expected_alert_rate": 0.2, "usual": {"renamed": {"present": 1}}}
    documents = {
        "loud": above("latency_ms", 60),
        "blind": above("renamed", 0, about=promised),
        "idle": above("status", 0, where=[{"field": "nothing", "operator": "present"}]),
        "resting": above("status", 0),
        "garbled": {"or": "everything"},
    }
    entries = [ControlEntry("state", "resting", ModelState().pause(0).to_json())]
    entries += [
        ControlEntry("rules", name, json.dumps(document | {"model": name}).encode())
        for name, document in documents.items()
    ]
    write_entries(site.connect()[0], entries)
    site.send([b"not JSON"] * (UNREADABLE // 2))
    prometheus.wait_for('up{job="rulecast-trainer"} == 0 and on () rulecast_dead_letters_total > 0')
    site.send([b"not JSON"] * (UNREADABLE // 2))
    stack.start("trainer", **BAD_TRAINING)
    prometheus.wait_for(ALERTS["RulecastGateHolding"])
    prometheus.wait_for(ALERTS["RulecastTrainingFailing"])


def check_alerts(prometheus):
    assert CAUSED.keys() | MOVED.keys() == ALERTS.keys()

    def unmet():
        problems = {}
        for name, (label, expected, *change) in (CAUSED | MOVED).items():
            query = f'ALERTS{{alertname="{name}"}}'
            if change:
                assert change[0] in ALERTS[name]
                query = ALERTS[name].replace(*change)
            if not expected <= (found := {each.get(label) for each, _ in prometheus.ever(query)}):
                problems[name] = found
        return problems

    until(lambda: not unmet(), unmet, 30, pause=1)
    rules = [rule for group in prometheus.ask("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}


def check_counters(stack, site, prometheus):
    site.drain("scorer", "archiver")
    events = len(site.read(site.topic))
    anomalies = [each for each in site.anomalies() if each["kind"] == "rule"]
    learned = [each for each in anomalies if each["model"] == "default"]
    assert learned
    assert all(each["reason"] for each in learned)
    archive = pyarrow.dataset.dataset(list(stack.volume("data").glob("*-archive/**/*.parquet")))
    assert archive.count_rows() == events - UNREADABLE
    assert len(site.read(site.dead_letter_topic)) == UNREADABLE
    truth = {
        'events_total{job="rulecast-scorer"}': events,
        'events_total{job="rulecast-archiver"}': events,
        'judged_events_total{model="default"}': events - UNREADABLE,
        "archive_rows_total": events - UNREADABLE,
        "archive_files_total": len(archive.files),
        "dead_letters_total": UNREADABLE,
        'rule_anomalies_total{model="loud"}': len(anomalies) - len(learned),
        'anomalies_total{model="default"}': len(learned),
        "lag_events": 0,
    }

    def counted():
        return {name: prometheus.now(f"sum(rulecast_{name})")[0][1] for name in truth}

    until(lambda: counted() == truth, lambda: f"{counted()}, not {truth}", 30, pause=0.5)
    by_rule = Counter((each["model"], each["rules"][0]["id"]) for each in anomalies)
    listed = shown(prometheus, "Busiest live rules, last 15 minutes")
    assert len(listed) == min(len(by_rule), 20)
    assert all(by_rule[labels["model"], labels["rule"]] == count for labels, count in listed)


def filled(expression, series=".*"):
    """What Grafana sends, with every drop-down at "All"."""
    chosen = {"namespace": ".*", "model": ".*", "series": series, "key": ""}
    return Template(expression).substitute(chosen, __rate_interval="10s")


def queries(title, **chosen):
    (panel, *_) = (each for each in DASHBOARD["panels"] if each["title"] == title)
    return [filled(target["expr"], **chosen) for target in panel["targets"]]


def shown(prometheus, title):
    return prometheus.now(queries(title)[0])


def check_dashboard(prometheus):
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", ()):
            # No alert has had the time to go from pending to firing.
            found = prometheus.ever(filled(target["expr"]).replace('"firing"', '"pending"'))
            assert found, f"{panel['title']}: no data from {target['expr']}"
            named = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
            assert all(named <= labels.keys() for labels, _ in found), panel["title"]

    offered = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        found = prometheus.ever(filled(selector))
        assert found, selector
        offered[variable["name"]] = {labels.get(label) for labels, _ in found}
    assert offered["series"] == SERIES
    assert {"default", "loud"} <= offered["model"]

    # 200 events a second, in half-second windows; and then none.
    upper, lower, expected, actual = (
        prometheus.ever(query)[0][1] for query in queries("$series", series="traffic")
    )
    assert lower[0] < expected[0] < upper[0]
    assert expected[0] == pytest.approx(100, rel=0.5)
    assert actual[-1] == 0
    outside = shown(prometheus, "Series outside their bands")
    assert ({"series": "traffic"}, 0) in outside
    ages = {labels["model"]: age for labels, age in shown(prometheus, "Live rules")}
    assert 0 < ages["default"] < time.time() - prometheus.started
    present = shown(prometheus, "Fields present, against training")
    assert [share for labels, share in present if labels["field"] == "renamed"] == [
        pytest.approx(0, abs=0.1)
    ]


def check_logs_and_exposition(stack, site):
    for service in site.services:
        assert "Compiling" not in service.log, "the image lacks a kernel"
    for name in (role.removeprefix("rulecast-") for role in ROLES):
        service = stack.running[name]
        assert {json.loads(line)["process"] for line in service.log.splitlines()} == {name}
        linted = subprocess.run(
            ["promtool", "check", "metrics"],
            input=service.get("/metrics")[1],
            capture_output=True,
            text=True,
        )
        assert linted.returncode == 0, linted.stderr
