import json
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import rulecast
from rulecast.cli.app import app
from rulecast_stream.core.time import to_iso
from tests.support.access_log import (
    ATTACKER,
    START_MS,
    attacked,
    guessing,
    in_order,
    ordinary,
    request,
)
from tests.support.manual import blocks


@pytest.fixture
def detect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def run(events, *options):
        Path("events").write_text("\n".join(map(json.dumps, events)))
        return CliRunner().invoke(app, ["detect", "events", *options], catch_exceptions=False)

    return run


def saved(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def test_the_table_the_file_and_the_page_tell_the_same_incident(detect):
    labelled = [event | {"bad": event["ip"] == ATTACKER} for event in attacked()]
    result = detect(labelled, "-o", "out.jsonl", "--report", "page.html", "--label", "bad")
    (incident,) = saved("out.jsonl")
    assert result.exit_code == 0
    for text in (incident["title"], incident["reason"], "client: ip", "cover 600 of 600"):
        assert text in result.stdout
        assert text in Path("page.html").read_text()
    assert f"address {ATTACKER} (600)" in result.stdout


def test_the_documented_example_finds_what_it_shows(detect):
    exec(*blocks("docs/detect.md", "python"), {})
    output = detect(saved("access.jsonl")).stdout
    (shown,) = blocks("docs/detect.md", "console")
    assert output.splitlines()[:2] == shown.splitlines()[1:3]


def test_a_frame_gives_the_incidents_of_its_file(detect):
    detect(attacked(), "-o", "out.jsonl")
    found = rulecast.detect(pd.DataFrame(attacked()))
    assert [each | {"examples": []} for each in found] == [
        each | {"examples": []} for each in saved("out.jsonl")
    ]
    assert (len(found), found.events, found.roles["client"]) == (1, 3300, "ip")


def test_event_text_stays_text(detect):
    key = "\x1b[2J<script>[red]\nx"
    usual = [event | {"key": f"k{n % 150}"} for n, event in enumerate(ordinary())]
    events = in_order(usual, guessing(key=key))
    result = detect(events, "--entity", "key", "--report", "page.html")
    assert r"\x1b[2J<script>[red]\nx" in result.stdout
    page = Path("page.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "\x1b" not in result.stdout + page


def test_an_e_mail_address_has_the_same_hash_in_every_run(detect):
    usual = [e | {"email": f"u{n % 150}@example.com"} for n, e in enumerate(ordinary())]
    events = in_order(usual, guessing(email="victim@example.com"))
    outputs = [detect(events, "-o", name).stdout + Path(name).read_text() for name in "ab"]
    assert outputs[0] == outputs[1]
    assert "account" in {each["kind"] for each in saved("a")[0]["offenders"]}
    assert "victim" not in outputs[0]


def test_an_api_key_is_judged_as_its_hash(detect):
    usual = [event | {"api_key": f"k{n % 150}"} for n, event in enumerate(ordinary())]
    events = in_order(usual, guessing(api_key="stolen-key"))
    outputs = ["-o", "out.jsonl", "--report", "page.html", "--save-learned", "learned.json"]
    output = detect(events, "--entity", "api_key", *outputs).stdout
    assert "api_key" in {each["kind"] for each in saved("out.jsonl")[0]["offenders"]}
    assert "stolen" not in output + "".join(Path(name).read_text() for name in outputs[1::2])


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ("", ["--entity", "card"], "'card' holds only objects or arrays; .* such as 'card.id'"),
        ('[entities.key]\nfield = "api_key"', [], "'api_key' is a secret field.*hashed_fields"),
    ],
)
def test_an_entity_that_cannot_be_counted_is_refused(detect, settings, options, message):
    Path("rulecast.toml").write_text(settings)
    with pytest.raises(rulecast.RulecastError, match=message):
        detect([event | {"card": {"id": 1}, "api_key": "k"} for event in ordinary(1)], *options)


def test_dates_without_a_time_of_day_get_a_note(detect):
    assert "whole" not in detect(ordinary(2)).stdout
    output = detect([event | {"at": event["at"][:10]} for event in ordinary(2)]).stdout
    assert "every time is a whole day" in output


def test_what_one_run_learned_can_judge_another(detect):
    detect(ordinary(), "--save-learned", "learned.json")
    detect(attacked(), "--learned", "learned.json", "-o", "out.jsonl")
    assert [each["offenders"][0]["value"] for each in saved("out.jsonl")] == [ATTACKER]


def test_a_short_quiet_log_says_what_was_not_judged(detect):
    output = detect(ordinary(5)).stdout
    assert "none, but not everything could be judged" in output
    assert "Warming up" in output


def test_data_with_nothing_to_judge_is_refused(detect):
    events = [{"at": event["at"], "n": 1} for event in ordinary(5)]
    with pytest.raises(rulecast.InvalidData, match=r"could be judged.*--entity FIELD"):
        detect(events)
    with pytest.raises(rulecast.InvalidData, match=r"could be judged.*entity="):
        rulecast.detect(events)


def test_a_bad_line_is_reported_and_fails_the_command(detect):
    result = detect([*ordinary(5), "text"], "-o", "out.jsonl")
    assert (result.exit_code, saved("out.jsonl")) == (1, [])
    assert "line 76" in result.stderr


@pytest.mark.parametrize("options", [["-o", "events"], ["-o", "a", "--report", "a"]])
def test_no_output_overwrites_another_file(detect, options):
    with pytest.raises(rulecast.InvalidSettings, match=r"overwrite an input|of their own"):
        detect(ordinary(1), *options)


def write_rule(model, field, limit):
    rule = {"id": "mine", "and": [{"field": field, "operator": ">", "value": limit}]}
    Path("own.json").write_text(json.dumps({"model": model, "or": [rule]}))


def test_an_own_rule_for_an_entity_holds_in_a_log_of_a_few_lines(detect):
    write_rule("entity.address", "distinct_basket_1h", 5)
    Path("rulecast.toml").write_text('[entities.address]\ndistinct = ["basket"]')
    events = [request(START_MS + n * 300_000, ATTACKER, basket=f"b{n}") for n in range(8)]
    detect(in_order(events, ordinary(5, per_minute=1)), "--rules", "own.json", "-o", "out.jsonl")
    (incident,) = saved("out.jsonl")
    assert incident["opened"] == to_iso(START_MS + 26 * 60_000 + 10_000)


@pytest.mark.parametrize(
    ("model", "field", "message"),
    [
        ("entity.adress", "events_1h", "did you mean 'entity.address'"),
        ("entity.address", "event_1h", "did you mean 'events_1h'"),
    ],
)
def test_a_misspelt_rule_for_an_entity_is_refused(detect, model, field, message):
    write_rule(model, field, 5)
    with pytest.raises(rulecast.InvalidDocument, match=f"own.json: .*{message}"):
        detect(ordinary(1), "--rules", "own.json")


def test_a_rule_on_a_field_that_no_event_has_gets_a_note(detect):
    write_rule("default", "staus", 499)
    output = detect(ordinary(1), "--rules", "own.json").stdout
    assert "no event has the field 'staus'; did you mean 'status'?" in output


@pytest.mark.parametrize(
    ("model", "field", "role"),
    [("entity.address", "cards_1h", "card"), ("entity.account", "events_1h", "account")],
)
def test_a_rule_that_needs_a_missing_role_gets_a_note(detect, model, field, role):
    write_rule(model, field, 5)
    events = ordinary(1)
    assert f"no field is counted as {role}" in detect(events, "--rules", "own.json").stdout
    events = [event | {f"{role}_id": n} for n, event in enumerate(events)]
    assert "always 0" not in detect(events, "--rules", "own.json").stdout
