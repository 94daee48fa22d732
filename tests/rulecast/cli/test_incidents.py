"""`rulecast incidents`, on real Kafka."""

import json
import threading

import pytest
from typer.testing import CliRunner

from rulecast.cli.app import app
from rulecast.cli.common.incident_text import incident_details, incident_line, incident_table
from rulecast.cli.incidents.following import follow_incidents
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.core.time import DAY_MS, HOUR_MS, now_ms
from rulecast_stream.incidents.record import EvidenceItem, Offender
from rulecast_stream.runtime.stop import StopFlag
from tests.support.deployment import until
from tests.support.incident_records import MINUTE_MS, incident, one_of, send_incidents

START_MS = now_ms() - 5 * HOUR_MS
STUFFING = incident(
    START_MS,
    START_MS + 25 * MINUTE_MS,
    one_of("ip", "198.18.4.7"),
    id="ab12",
    severity="ticket",
    events=1212,
    offenders=[Offender(kind="address", value="198.18.4.7", events=1212)],
)
OUTAGE = incident(START_MS - HOUR_MS, id="ab34", title="Traffic fell")
LAST_MONTH = incident(START_MS - 20 * DAY_MS, START_MS - 19 * DAY_MS, id="cd56", severity="info")


@pytest.fixture
def run(site):
    def run_command(*arguments):
        command = ["incidents", *arguments, "-c", str(site.folder / "rulecast.toml")]
        return CliRunner().invoke(app, command, catch_exceptions=False).output

    return run_command


def ids(output):
    return [json.loads(line)["id"] for line in output.splitlines()]


def test_list_puts_the_open_ones_last_and_filters(site, run):
    with pytest.raises(InvalidSettings, match="does not exist"):
        run("list")
    site.create_topics()
    assert run("list") == "No incidents\n"
    send_incidents(site, STUFFING, OUTAGE, LAST_MONTH)
    heading, resolved, still_open, note = run("list").splitlines()
    assert heading.split() == ["ID", "SEVERITY", "OPENED", "LASTED", "EVENTS", "TITLE"]
    assert resolved.split()[3:] == ["25", "min", "1,212", "Failed", "requests"]
    assert still_open.startswith("ab34  page")
    assert note == "--since all adds 1 older incident"
    assert ids(run("list", "--json", "--since", "all")) == ["cd56", "ab12", "ab34"]
    assert ids(run("list", "--json", "--since", "30d", "--severity", "ticket")) == ["ab12", "ab34"]
    assert ids(run("list", "--json", "--open")) == ["ab34"]
    for option in ("--since", "--severity"):
        with pytest.raises(InvalidSettings, match=f"{option} should be"):
            run("list", option, "soon")


def test_a_verdict_has_a_name_a_time_and_a_reason_and_can_be_undone(site, run):
    send_incidents(site.create_topics(), STUFFING, OUTAGE)
    for name, problem in ("ab", "several incidents"), ("zz", "no incident"), ("ab1", "to undo"):
        with pytest.raises(InvalidSettings, match=problem):
            run("undo", name, "--by", "ops")
    assert "does not learn its events" in run("show", "ab1")
    reason = "Our own test, with ?token=abcdef123456"
    assert "training may learn its events" in run("dismiss", "ab1", "--by", "ops", "-m", reason)
    assert "dismissed" in run("list")
    assert "does not learn its events" in run("undo", "ab1", "--by", "security")
    assert "never learns its events" in run("confirm", "ab1", "--by", "security")

    shown = json.loads(run("show", "ab12", "--json"))
    assert shown["verdict"] == "confirmed"
    assert [each["by"] for each in shown["verdicts"]] == ["ops", "security", "security"]
    text = run("show", "ab12")
    assert f"dismissed by ops at {shown['verdicts'][0]['at'][:19]}Z: Our own test" in text
    assert 'Signature  ip is "198.18.4.7"' in text
    assert "abcdef123456" not in text


def test_tail_prints_what_is_open_and_then_only_news(site, capsys):
    send_incidents(site.create_topics(), STUFFING, OUTAGE)
    stop, lines = StopFlag(), []

    def printed(count):
        lines.extend(capsys.readouterr().out.splitlines())
        return len(lines) >= count

    tail = threading.Thread(target=follow_incidents, args=[*site.connect(), stop])
    tail.start()
    try:
        until(lambda: printed(1))
        grown = OUTAGE.model_copy(update={"updated_ms": START_MS, "events": 9})
        ended = incident(OUTAGE.started_ms, START_MS + MINUTE_MS, id=OUTAGE.id)
        send_incidents(site, grown, ended, OUTAGE, ended, incident(START_MS, id="ef78"))
        until(lambda: printed(3))
    finally:
        stop.request()
        tail.join()
    assert [line.split()[1:4] for line in lines] == [
        ["ab34", "page", "open"],
        ["ab34", "page", "resolved"],
        ["ef78", "page", "open"],
    ]


def test_text_from_events_cannot_break_a_line_or_reach_the_terminal():
    text = "a\nb\x1b[2J[red]\u202e"
    record = incident(
        START_MS,
        None,
        one_of(text, text),
        id=text,
        title=text,
        reason=text,
        offenders=[Offender(kind=text, value=text, events=1)],
        evidence=[EvidenceItem(kind="rule", check=text, reason=f"also {text}")],
        examples=[{"source": text}],
    )
    for line in (*incident_table([record])[1:], incident_line(record), *incident_details(record)):
        assert line.isprintable()
        assert line.startswith("When") or "[2J[red]" in line
