"""Anomalies as a frame, a backtest, saving, and how rules print."""

import html
import os
import re
from functools import partial

import numpy as np
import orjson
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rulecast
from rulecast.demo.traffic import Shop
from rulecast_stream.rules.document import parse_document
from tests.support.manual import blocks

SLOW = {"id": "slow", "and": [{"field": "ms", "operator": ">", "value": 900}]}
ODD = {"id": "odd", "and": [{"field": "url", "operator": "contains", "value": "<b>"}]}
ROLES = {"roles": {"client": "ip", "url": "url"}}
RULES = rulecast.RuleSet(parse_document({"or": [SLOW, ODD], "about": ROLES}))
FRAME = pd.DataFrame(
    {
        "ms": [20, 2300, 30, 1000],
        "url": ["/", "/users/17", "/", "/q?x=<b>&password=hunter2"],
        "ip": ["10.0.0.1", "10.0.0.2", "10.0.0.3", None],
        "truth": [1, -1, -1, 1],
    },
    index=["d", "c", "b", "a"],
)


def test_a_pandas_frame_of_anomalies_joins_back():
    found = RULES.anomalies(FRAME)
    assert FRAME.join(found, how="inner").ms.tolist() == [2300, 1000]
    assert found.row.tolist() == [1, 3]
    assert found.rules["c"] == ["slow"]
    assert found.reason["c"] == RULES.check(FRAME.loc["c"])["reason"]
    assert found.loc["c", ["client", "route"]].tolist() == ["10.0.0.2", "/users/{id}"]
    assert pd.isna(found.client["a"])
    assert "password=" in found.reason["a"]
    assert "hunter2" not in found.to_json()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_anomalies_come_as_the_callers_kind_and_keep_their_columns_when_empty(convert):
    data = convert(FRAME.reset_index(drop=True))
    found = RULES.anomalies(data)
    assert type(found) is type(data)
    assert pa.table(found)["row"].to_pylist() == [1, 3]
    for quiet in data[:1], data[:0]:
        empty = RULES.anomalies(quiet)
        assert (type(empty), empty.shape) == (type(data), (0, 5))


def test_rows_are_counted_through_batches_and_a_scorecard_gives_its_total():
    card = {"scorecard": {"threshold": 5, "rules": [SLOW | {"points": 7}]}}
    table = pa.concat_tables([pa.table({"ms": [0] * 140_000}), pa.table({"ms": [901]})])
    (found,) = rulecast.RuleSet(parse_document(card)).anomalies(table).to_pylist()
    assert (found["row"], found["score"]) == (140_000, 7)


def test_files_give_their_name_and_times_and_warn_of_bad_lines(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"ms": 1000, "time": "2027-01-01T12:00:00Z"}\n{"ms"\n')
    with pytest.warns(UserWarning, match="a.jsonl"):
        (found,) = RULES.anomalies(tmp_path, time_field="time").to_pylist()
    assert (found["file"], found["row"]) == (str(tmp_path / "a.jsonl"), 0)
    assert found["time"].isoformat() == "2027-01-01T12:00:00+00:00"


def test_data_without_the_rules_fields_does_not_pass_for_quiet():
    with pytest.warns(UserWarning, match="none of the rules' fields"):
        RULES.anomalies(FRAME[["truth"]])
    with pytest.raises(rulecast.InvalidData, match="none of the rules' fields"):
        RULES.backtest(FRAME[["truth"]])


def test_a_backtest_gives_its_figures_as_a_dict_as_text_and_as_a_page(tmp_path):
    report = RULES.backtest(FRAME, label="truth", anomalous=-1)
    figures = report.to_dict()
    assert (figures["events"], figures["alerts"]) == (4, 2)
    assert [figures["labels"][key] for key in ("caught", "false_alerts", "missed")] == [1, 1, 1]
    assert "1 of 2 alerts" in repr(report)
    assert "time_field=" in repr(report)
    report.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;b&gt;" in page
    assert "hunter2" not in page + repr(report) + str(figures)
    shown = re.fullmatch(
        r'<iframe sandbox [^<>]*srcdoc="([^"<>]*)"></iframe>', report._repr_html_()
    )
    assert html.unescape(shown[1]) == page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "truth"}, "name the values with anomalous= or normal="),
        ({"normal": 0}, "need a label"),
        ({"label": FRAME.truth}, "should be a field's name, got Series"),
    ],
)
def test_a_backtests_errors_speak_of_its_keywords(options, message):
    with pytest.raises(rulecast.RulecastError, match=message):
        RULES.backtest(FRAME, **options)


def test_saved_rules_load_the_same_and_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    (file := tmp_path / "rules.json").write_text("old")
    file.chmod(0o640)
    (link := tmp_path / "link.json").symlink_to(file)
    RULES.save(link)
    assert rulecast.load(file).document == RULES.document
    assert file.stat().st_mode & 0o777 == 0o640

    def disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match=r"No space left.*rules\.json"):
        rulecast.RuleSet(parse_document({"or": [SLOW]})).save(file)
    assert rulecast.load(file).document == RULES.document
    assert sorted(tmp_path.iterdir()) == [link, file]


def test_rules_print_as_sentences_that_fit_a_screen():
    assert "ms is above 900" in repr(RULES)
    limits = [{"and": [{"field": "ms", "operator": ">", "value": n}]} for n in range(100)]
    many = rulecast.RuleSet(parse_document({"or": limits}))
    assert many.describe().count("ms is above") == 100
    assert len(repr(many).splitlines()) == 41
    assert "62 more lines" in repr(many)


def test_the_documented_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop = Shop(0)
    events = b"\n".join(orjson.dumps(shop.request()) for _ in range(1500))
    (tmp_path / "events.jsonl").write_bytes(events)
    names = {}
    for program in blocks("docs/python.md", "python"):
        exec(program, names)
    assert "latency_ms is 30000" in names["anomaly"]["reason"]
    assert len(names["flagged"]) == names["rules"].flags(names["events"]).sum() > 0
    assert names["copied"].report["teacher"] == "Pipeline"
    assert names["rules"].document.format == 2
    older = rulecast.train(names["events"], alert_rate=0.01, format=1)
    with pytest.warns(UserWarning, match="stays in format 1"):
        assert rulecast.train(names["events"], alert_rate=0.01, previous=older).document.format == 1


def test_a_retrain_keeps_the_previous_rules_that_still_hold(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(size=(2000, 2)), columns=["a", "b"])
    train = partial(rulecast.train, alert_rate=0.05, max_rules=2, guards=False)
    (first := train(frame)).save(tmp_path / "rules.json")
    assert len(first.document.rules) == 2
    assert train(frame[100:], seed=1).document.rules != first.document.rules
    kept = train(frame[100:], seed=1, previous=tmp_path / "rules.json")
    assert {*kept.document.rules} == {*first.document.rules}
