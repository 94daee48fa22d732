import json
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from rulecast import InvalidData, InvalidSettings
from rulecast.cli.app import app

START = 1_800_057_600  # A midnight, in seconds.


def rule(name, field, operator, value, **more):
    return {"id": name, "and": [{"field": field, "operator": operator, "value": value}], **more}


RULES = {"or": [rule("slow", "ms", ">=", 90), rule("slowest", "ms", ">=", 98)]}
# Over four days, each of 100 latencies comes once a day. The top 5 and the lowest are anomalies.
EVENTS = [
    {"time": START + n * 864, "ms": n % 100, "bad": int(n % 100 >= 95 or n % 100 == 0)}
    for n in range(400)
]


@pytest.fixture
def backtest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*options, events=EVENTS, rules=RULES):
        (tmp_path / "rules.json").write_text(json.dumps(rules))
        if isinstance(events, pa.Table):
            pq.write_table(events, tmp_path / "events")
        else:
            (tmp_path / "events").write_text("\n".join(map(json.dumps, events)))
        arguments = ["backtest", "rules.json", "events", *options]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        return json.loads(result.stdout) if "--json" in options else result

    return run


def test_alerts_are_counted_by_day_and_by_rule(backtest):
    found = backtest("--json")
    assert (found["events"], found["alerts"], found["time_field"]) == (400, 40, "time")
    assert found["alerts_per_day"] == pytest.approx(10, rel=0.01)
    assert [(day["events"], day["alerts"]) for day in found["days"]] == [(100, 10)] * 4
    hits = [(each["id"], each["hits"], each["alone"]) for each in found["rules"]]
    assert hits == [("slow", 40, 32), ("slowest", 8, 0)]
    assert "ms is 90" in found["examples"][0]["reason"]


def test_the_counts_add_up_over_many_batches(backtest):
    numbers = range(300_000)
    times = pa.array([START + n for n in numbers], pa.timestamp("s"))
    table = pa.table({"ts": times, "ms": [n % 100 for n in numbers]})
    found = backtest("--json", "--report=r.html", events=table)
    assert [day["alerts"] for day in found["days"]] == [8640, 8640, 8640, 4080]
    assert [each["hits"] for each in found["rules"]] == [30_000, 6000]


def test_an_event_from_a_wrong_clock_does_not_dilute_the_daily_rate(backtest):
    events = [{"time": "2000-01-01T00:00:00Z", "ms": 0}, *EVENTS, {"time": "2099-01-01T23:00Z"}]
    assert backtest("--json", events=events)["alerts_per_day"] == pytest.approx(10, rel=0.01)


def test_a_scorecard_rule_is_alone_where_its_points_were_needed(backtest):
    scored = [rule("a", "ms", ">=", 50, points=6), rule("b", "ms", ">=", 90, points=4)]
    scored += [rule("c", "ms", ">=", 95, points=4)]
    rules = {
        "scorecard": {"threshold": 10, "rules": scored},
        "unless": [rule("u", "ms", "in", [99])],
    }
    found = backtest("--json", rules=rules)["rules"]
    hits = [(each["id"], each["hits"], each["alone"]) for each in found]
    assert hits == [("a", 36, 36), ("b", 36, 20), ("c", 16, 0), ("u", 4, None)]


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ((0, 1), []),
        ((False, True), []),
        (("0.0", "1.0"), []),
        (("Normal", "Attack"), []),
        ((None, "fraud"), []),
        ((1, -1), ["--anomalous=-1"]),
        (("fine", "smurf"), ["--normal=fine"]),
    ],
)
def test_precision_and_recall_are_measured_against_labels(backtest, labels, options):
    events = [each | {"bad": labels[each["bad"]]} for each in EVENTS]
    found = backtest("--json", "--label=bad", *options, events=events)
    assert found["labels"]["precision"] == pytest.approx(5 / 10)
    assert found["labels"]["recall"] == pytest.approx(5 / 6)
    assert [each["precision"] for each in found["rules"]] == [0.5, 1]


def test_recall_counts_only_the_events_in_scope(backtest):
    rules = RULES | {"where": [{"field": "ms", "operator": ">", "value": 0}]}
    assert backtest("--json", "--label=bad", rules=rules)["labels"]["recall"] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--label=ms"], "could mean either"),
        (["--label=nope"], "no event has the label 'nope'"),
        (["--label=bad", "--anomalous=yes"], "is never 'yes'"),
        (["--normal=0"], "need --label"),
        (["--report=events"], "would overwrite an input"),
        (["--report=no/r.html"], "its folder does not exist"),
    ],
)
def test_ambiguous_labels_and_bad_options_are_refused(backtest, options, cause):
    with pytest.raises((InvalidData, InvalidSettings), match=cause):
        backtest(*options)


def test_data_with_none_of_the_rules_fields_gets_no_report(backtest, tmp_path):
    with pytest.raises(InvalidData, match="none of the rules' fields"):
        backtest("--report=r.html", events=[{"other": 1}])
    assert not (tmp_path / "r.html").exists()


def test_skipped_lines_are_on_the_page_and_in_the_status(backtest, tmp_path):
    result = backtest("--report=r.html", events=[*EVENTS, "no event"])
    assert "alerts per day  10" in result.stdout
    assert "skipped 1 line" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert result.exit_code == 1


@pytest.mark.parametrize(
    "values",
    [[], [1], [99], [99, 99], [1.7e308, -1.7e308, 5e-324, 99], [1e200], [1e18, 1e18 + 256], ["-"]],
    ids=str,
)
def test_a_report_is_drawn_for_any_distribution_of_values_and_times(backtest, tmp_path, values):
    times = ["9999-12-31T23:59:59Z", "1970-01-01T00:00:00Z", None, "2027-01-01"]
    events = [{"ms": value, "time": time} for value, time in zip(values, times, strict=False)]
    assert backtest("--report=r.html", "--time-field=time", events=events).exit_code == 0
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Rules by hits" in page
    assert '"nan"' not in page and '"inf"' not in page


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, name, attributes):
        self.tags.append(name)
        self.attributes |= {key for key, _ in attributes}

    def handle_data(self, text):
        self.text += text


def test_the_page_has_each_optional_part(backtest, tmp_path):
    scored = [rule(f"r{n}", "size", ">=", 2**n, points=1) for n in range(14)]
    scored[0]["and"][0]["or_missing"] = True
    rules = {
        "where": [{"field": "ms", "operator": ">", "value": 0}],
        "scorecard": {"threshold": 1, "rules": [*scored, rule("idle", "ms", "<", 0, points=1)]},
        "unless": [rule("u", "ms", "in", [99])],
    }
    events = [
        each | {"size": 2 ** (each["ms"] % 20) if each["ms"] > 9 else None} for each in EVENTS
    ]
    events = [*events * 3, {"time": "1999-12-31T23:59:59Z", "ms": 1}]
    backtest("--report=r.html", "--label=bad", events=events, rules=rules)
    text = " ".join(ParsedPage((tmp_path / "r.html").read_text(encoding="utf-8")).text.split())
    for part in [
        "1,189 in scope",
        "against 'bad'. 1 event without a label: left out.",
        "Not drawn: 1 event far from the others in time.",
        "1 rule of 15 had no hit.",
        "3 more rules",
        "Exceptions (unless)",
        "log scale, 9.26% of alerts have none",
    ]:
        assert part in text


@pytest.mark.parametrize("options", [[], ["--report=r.html"]])
def test_jinja_is_imported_only_for_a_report(backtest, options):
    backtest()  # Writes the input files.
    program = "import sys, rulecast.cli.app as cli\n"
    program += "cli.app(standalone_mode=False)\nprint('jinja2' in sys.modules)"
    command = [sys.executable, "-c", program, "backtest", "rules.json", "events", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == str(bool(options))


def test_the_page_plots_no_value_whose_name_stands_beside_it(backtest, tmp_path):
    events = [{"header": {"name": "Cookie", "value": "hunter2"}}] * 5
    rules = {"or": [rule("new", "header.value", "not in", ["a"])]}
    backtest("--report", "page.html", events=events, rules=rules)
    assert "hunter2" not in (tmp_path / "page.html").read_text()


def test_hostile_text_stays_text_in_a_browser_and_secrets_stay_out(backtest, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("needs Chromium")
    attacks = [
        "</title></svg><script>document.body.remove()</script>",
        "\"'><img src=x onerror=document.body.remove()>",
        "</style></td><iframe srcdoc=x><!--\x1b[2J",
    ]
    field = attacks[1]
    events = [
        each | {field: attacks[each["ms"] % 3], "password": "hunter2", "o": {"token": "hunter3"}}
        for each in EVENTS
    ]
    hostile = [rule(attacks[0], field, "in", attacks), rule("leak", "password", "in", ["hunter2"])]
    (tmp_path / "rulecast.toml").write_text('include_fields = ["o", "password"]')
    result = backtest("--report=r.html", events=events, rules={"model": attacks[0], "or": hostile})
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom "
    flags += "--disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    target = [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "r.html").as_uri()]
    loaded = subprocess.run([browser, *flags.split(), *target], capture_output=True, timeout=120)
    page = ParsedPage(loaded.stdout.decode())
    assert page.tags.count("svg") == 2
    assert not {"script", "img", "iframe", "link", "a"} & set(page.tags)
    assert not {"onerror", "src", "href", "srcdoc"} & page.attributes
    assert all(attack[:30] in page.text for attack in attacks)
    assert "hunter" not in (tmp_path / "r.html").read_text(encoding="utf-8") + result.output
    assert "\x1b" not in result.output


@pytest.mark.parametrize("as_table", [False, True])
def test_requests_are_shown_by_route_and_name_their_client(backtest, tmp_path, as_table):
    events = [{"ip": f"192.0.2.{n}", "uri": f"/{'ab'[n % 2]}/{n}0?q=1"} for n in range(20)]
    tested = {"field": "uri", "of": "route", "operator": "in", "value": ["/a/{id}"]}
    rules = {"format": 2, "or": [{"and": [tested]}], "about": {"roles": {"client": "ip"}}}
    events = pa.Table.from_pylist(events) if as_table else events
    found = backtest("--json", "--report", "page.html", events=events, rules=rules)
    assert found["rules"][0]["words"] == 'uri\'s route is "/a/{id}"'
    assert found["rules"][0]["share"] == 0.5
    assert found["examples"][0]["client"] == "192.0.2.0"
    assert "/b/{id}: 0% of alerts, 100.0% of other events" in (tmp_path / "page.html").read_text()
