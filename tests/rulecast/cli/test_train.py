import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import rulecast
from benchmarks.datasets import steady_traffic
from rulecast.cli.app import app

TRAFFIC = steady_traffic(600, seed=0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(TRAFFIC, "events.parquet")


def train(*options, data="events.parquet"):
    return CliRunner().invoke(app, ["train", data, *options], catch_exceptions=False)


def test_it_writes_the_rules_and_the_report_and_prints_the_summary():
    result = train("-o", "rules.json", "--alert-rate", "5%", "--report", "report.json")
    rules, report = rulecast.load("rules.json"), json.loads(Path("report.json").read_text())
    assert 0.03 < rules.flags(TRAFFIC).mean() < 0.07
    assert (report["format"], report["version"]) == (1, rules.version)
    assert "the budget is 5%" in result.stdout


def test_without_a_file_standard_output_holds_only_the_rules():
    result = train("--alerts-per-day", "5000", "--form", "dnf", "--no-guards", "--field", "bytes")
    rules = json.loads(result.stdout)
    assert {each["field"] for rule in rules["or"] for each in rule["and"]} == {"bytes"}
    assert rules["about"]["target_alert_rate"] == pytest.approx(5000 / 86_400, rel=0.01)
    assert "0 guards" in result.stderr


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_a_terminal_gets_sentences_unless_json_is_asked_for(monkeypatch, capsys, options):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    app(["train", "events.parquet", "--alert-rate", "5%", *options], standalone_mode=False)
    printed = capsys.readouterr().out
    assert printed.startswith("{" if options else "Alerts")
    assert ("add -o FILE" in printed) != bool(options)


def test_flags_are_laid_over_the_models_settings():
    Path("rulecast.toml").write_text(
        'secret_fields = ["risk"]\n[models.shop]\nalerts_per_day = 9\nexclude = ["bytes"]\n'
    )
    result = train("--model", "shop", "--alert-rate", "0.05", "--exclude", "amount,items")
    assert json.loads(result.stdout)["model"] == "shop"
    assert "bytes, amount, items (excluded)" in result.stderr
    assert "risk (secret)" in result.stderr


def test_lines_that_are_no_events_are_named_even_when_training_fails(capsys):
    Path("events.jsonl").write_text('{"a": 1}\nnonsense\n')
    with pytest.raises(rulecast.TooLittleData):
        app(["train", "events.jsonl"], standalone_mode=False)
    assert "line 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "rules.json"], "600 events, and training at an alert rate of 0.1% needs 5,000"),
        (["-o", "nowhere/rules.json"], "its folder does not exist"),
        (["-o", "events.parquet"], "would overwrite an input"),
        (["--form", "tree"], "'auto', 'dnf' or 'scorecard'"),
        (["--alert-rate", "0.05", "--exclude", "Amount"], "did you mean 'amount'"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(options, message):
    with pytest.raises(rulecast.RulecastError, match=message):
        train(*options)
    assert [file.name for file in Path().iterdir()] == ["events.parquet"]
