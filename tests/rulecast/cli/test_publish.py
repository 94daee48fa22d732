"""`rules publish` shows what a document would change, and refuses one that cannot work."""

import json

import pytest
from typer.testing import CliRunner

from rulecast.cli.app import app
from tests.support.deployment import above


def rule(field, operator, value, **more):
    return {"and": [{"field": field, "operator": operator, "value": value}]} | more


def events():
    for number in range(300):
        client = {"ip": f"203.0.113.{number % 200}", "agent": "k6" if number >= 295 else "curl"}
        yield {"ms": number, "client": client, "user": f"user{number}@example.com"}


@pytest.fixture
def rulecast(site, monkeypatch):
    """Runs a command in this process. The live rules flag the last 10 of 300 events."""

    def run(*arguments):
        written = [site.write(each) if isinstance(each, dict) else each for each in arguments]
        result = CliRunner().invoke(app, list(map(str, written)))
        return result.exit_code, f"{result.output}{result.exception or ''}"

    monkeypatch.chdir(site.folder)
    site.create_topics()
    assert run("rules", "publish", above("ms", 289))[0] == 0
    site.send(events())
    return run


def operator_rules(rulecast):
    return json.loads(rulecast("rules", "list", "--json")[1])["operator_rules"]


def test_what_would_change_is_shown_by_rule_and_a_dry_run_changes_nothing(site, rulecast):
    document = {
        "format": 2,
        "or": [rule("user", "in", ["user7@example.com"], id="watched")],
        "unless": [rule("client.agent", "in", ["k6"], id="load-test")],
    }

    status, output = rulecast("rules", "publish", document, "--operator", "--dry-run")

    assert (status, operator_rules(rulecast)) == (0, None)
    assert "Of 300 events, both flag 5." in output
    assert "No longer flagged: 5\n  by rule: ms-high 5\n  by exception: load-test 5\n" in output
    assert "Newly flagged: 1\n  by rule: watched 1\n" in output
    assert "Exception load-test covers 1 of 2 rules, none of your own" in output
    assert "ms is 29" in output
    assert "@example.com" not in output
    same_id = {"unless": [rule("ms", ">", 295, id="ms-high")]}
    assert "none of" not in rulecast("rules", "publish", same_id, "--operator", "--dry-run")[1]
    assert "Newly flagged: 9\n" in rulecast("rules", "publish", above("ms", 280), "--shadow")[1]


def test_a_diff_leads_with_verdicts_and_keeps_the_rules_that_change_them(rulecast):
    idle = [rule(f"field{n}", "in", list(range(100)), id=f"idle-{n}") for n in range(200)]
    agents = rule("client.agent", "in", ["curl"], id="zz-agents")
    document = {"or": [*idle, rule("ms", "<", 2, id="zz-fast"), agents]}

    lines = rulecast("rules", "diff", "default", document)[1].splitlines()

    assert lines[1:3] == ["Of 300 events, both flag 5.", "No longer flagged: 5"]
    assert len(lines) < 32
    assert "Rules: 202 added, 1 removed, 0 changed" in lines
    assert lines[-4:] == [
        "+ zz-fast: ms is below 2",
        '+ zz-agents: client.agent is "curl"',
        "- ms-high: ms is above 289",
        "and 188 more; 'rulecast rules diff --json' gives them all",
    ]
    full = json.loads(rulecast("rules", "diff", "default", document, "--json")[1])
    assert (full["newly_flagged"]["count"], len(full["changes"])) == (290, 203)
    assert full["changes"][0]["new"] == idle[0]


def test_show_gives_a_pipe_json_and_sentences_when_asked(rulecast):
    assert json.loads(rulecast("rules", "show")[1])["or"][0]["id"] == "ms-high"
    assert rulecast("rules", "show", "--text")[1].endswith("  ms-high  ms is above 289\n")


def test_the_first_document_in_format_2_says_who_will_not_read_it(rulecast):
    document = {"format": 2, "or": [rule("client.agent", "ends with", "6")]}
    notes = [rulecast("rules", "publish", document)[1] for _ in range(2)]
    assert ["will not read it" in each for each in notes] == [True, False]


def test_a_mistake_is_refused_until_it_is_forced_and_then_blocks_no_addition(rulecast):
    mistaken = [
        rule("client.ip", "in", ["203.0.113.0/24"]),
        rule("client.agnet", "in", ["k6"]),
        rule("ms", ">", 5, expires="2020-01-01T00:00:00Z"),
    ]
    status, output = rulecast("rules", "publish", {"or": mistaken}, "--operator")
    assert (status, operator_rules(rulecast)) == (1, None)
    for words in ("is a network", "did you mean 'client.agent'?", "expired at 2020", "--force"):
        assert words in output

    assert rulecast("rules", "publish", {"or": mistaken}, "--operator", "--force")[0] == 0
    assert "is a network" in rulecast("doctor")[1]

    addition = {"or": mistaken, "unless": [rule("client.ip", "in", ["198.51.100.1"], id="later")]}
    status, output = rulecast("rules", "publish", addition, "--operator")
    assert (status, operator_rules(rulecast)) == (0, 4)
    assert "none of 300 recent events matches 'later'" in output
    assert "format 1 silences every rule, the operator's own too" in output

    mistaken.append(rule("client.ip", "in", ["203.0.113.*"]))
    assert rulecast("rules", "publish", {"or": mistaken}, "--operator")[0] == 1


@pytest.mark.parametrize("max_bytes", [64 << 20, 200_000], ids=["whole", "cut short"])
def test_a_rule_for_the_newest_events_is_no_mistake(site, rulecast, monkeypatch, max_bytes):
    monkeypatch.setattr("rulecast.cli.rules.preview._MAX_BYTES", max_bytes)
    monkeypatch.setattr("rulecast.cli.rules.preview._READ_SECONDS", 10)
    site.send([{"agent": "Mozilla"}] * 30_000 + [{"agent": "mozilla"}] * 9)

    document = {"or": [rule("agent", "in", ["mozilla"])]}
    status, output = rulecast("rules", "publish", document, "--operator")

    assert (status, "Newly flagged: 9\n" in output) == (0, True), output


def test_an_exception_for_a_flood_leaves_the_other_rules_on(site):
    guard = rule("app_version", "not in", ["4.9"])
    release = rule("app_version", "in", ["5.0"])
    site.create_topics().publish(
        {"or": [guard | {"id": "guard"}, rule("error", ">", 0, id="error")]}
    )
    scorer = site.start("scorer").joined()
    operator = {
        "format": 2,
        "or": [rule("admin", ">", 0, id="admin")],
        "unless": [release | {"fields": ["app_version"]}],
    }
    site.publish(operator, "--operator")
    scorer.wait_for("with operator rules")

    events = [{}, {"error": 1}, {"admin": 1}, {"app_version": "0.1"}]
    site.send({"app_version": "5.0"} | each for each in events)
    site.drain("scorer")

    found = sorted([rule["id"] for rule in each["rules"]] for each in site.anomalies())
    assert found == [["admin"], ["error"], ["guard"]]


def test_names_of_rules_models_and_topics_are_checked(site, rulecast):
    def exception(name):
        return {"format": 2, "unless": [rule("ms", ">", 295, rules=[name])]}

    for arguments, words in (
        ((exception("ms-hihg"), "--operator"), "does not exist; did you mean 'ms-high'?"),
        ((above("ms", 1), "--operator", "--model", "defualt"), "did you mean 'default'?"),
        ((above("ms", 1, topics=[site.topic[:-1]]),), f"did you mean '{site.topic}'?"),
    ):
        status, output = rulecast("rules", "publish", *arguments)
        assert (status, words in output) == (1, True), output
    assert rulecast("rules", "publish", exception("ms-high"), "--operator")[0] == 0


def test_edited_operator_rules_get_a_version_of_their_own(rulecast):
    def publish(document):
        assert rulecast("rules", "publish", document, "--operator")[0] == 0
        return json.loads(rulecast("rules", "show", "--operator")[1])

    shown = publish({"format": 2, "unless": [rule("ms", ">", 295)], **above("ms", 5)})
    assert publish(shown)["version"] == shown["version"]
    assert publish(shown | {"or": []})["version"] != shown["version"]


def test_events_that_cannot_be_read_do_not_keep_a_document_back(rulecast, monkeypatch):
    def fail(*_):
        raise OSError("no access")

    status, output = rulecast("rules", "publish", above("ms", 1, topics=["quiet"]), "--model", "b")
    assert (status, "no events in 'quiet'" in output) == (0, True)
    rulecast("rules", "retire", "b")
    monkeypatch.setattr("rulecast.cli.rules.preview.recent_events", fail)
    status, output = rulecast("rules", "publish", above("ms", 1), "--operator")
    assert (status, operator_rules(rulecast)) == (0, 1)
    assert "not tried on recent events: no access" in output
