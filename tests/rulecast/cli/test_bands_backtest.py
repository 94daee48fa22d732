import csv
import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

from rulecast.cli.bands.commands import app
from rulecast_stream.core.errors import RulecastError

START = datetime(2027, 3, 13, tzinfo=UTC)
TIMES = [START + timedelta(minutes=5 * row) for row in range(100)]
VALUES = [90.5 if row == 80 else 50.25 + row % 3 for row in range(100)]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def backtest(*arguments):
    result = CliRunner().invoke(app, ["backtest", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return list(csv.DictReader(result.stdout.splitlines())), result.stderr


def lines(times=TIMES, values=VALUES, format_row="{:%Y-%m-%d %H:%M:%S},{}".format):
    return [format_row(*row) for row in zip(times, values, strict=True)]


@pytest.fixture
def save(tmp_path):
    def write(rows, header="timestamp,value", newline="\n"):
        (tmp_path / "series.csv").write_bytes(newline.join([header, *rows]).encode())
        return "series.csv"

    return write


def alerts(rows):
    return [number for number, row in enumerate(rows) if row["alert"] == "1"]


def results(rows):
    return [list(row.values())[1:] for row in rows]


def test_each_row_gets_its_band_and_the_incident_is_drawn(save, tmp_path):
    _, stderr = backtest(save(lines()), "-o", "out.csv", "--plot", "out.png")
    header, *rows = (tmp_path / "out.csv").read_text().splitlines()
    assert header == "timestamp,value,expected,lower,upper,alert"
    assert rows[0] == "2027-03-13 00:00:00,50.25,,,,0"
    assert [row.split(",")[:2] for row in rows] == [line.split(",") for line in lines()]
    assert [number for number, row in enumerate(rows) if row.endswith(",1")] == [80]
    assert "2027-03-13T06:40:00.000Z  value is 90.5, above" in stderr
    assert "76 of them had a flat forecast" in stderr
    red, green, _, _ = imread(tmp_path / "out.png")[60:].T
    assert np.count_nonzero(red - green > 0.5) > 20


@pytest.mark.parametrize("option", [("--k", 80), ("--direction", "down"), ("--persistence", 2)])
def test_options_change_the_settings(save, option):
    assert alerts(backtest(save(lines()), *option)[0]) == []


@pytest.mark.parametrize(
    ("header", "format_row"),
    [
        ("\ufeffTimestamp,VALUE", "{:%Y-%m-%dT%H:%M:%SZ},{}".format),
        ("Requests\r\n\r\ntime,requests", "{:%m/%d/%Y %H:%M},{}".format),
        ("Zeit;Wert", lambda time, value: f"{time:%d.%m.%Y %H:%M};{value}".replace(".25", ",25")),
        ("value,host,ts", lambda time, value: f"+{value},a,{time.timestamp():.0f}"),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_files_result(save, header, format_row):
    values = [90 if value > 90 else value for value in VALUES]
    clean = results(backtest(save(lines(values=values)))[0])
    assert results(backtest(save(lines(TIMES, values, format_row), header, "\r\n"))[0]) == clean


def test_a_file_with_the_newest_row_first_keeps_its_order(save):
    clean = backtest(save(lines()))[0]
    assert backtest(save(lines()[::-1]))[0] == clean[::-1]


def test_gaps_repeats_steps_back_and_empty_values_each_keep_their_row(save):
    times = [*TIMES[:40], TIMES[39], TIMES[30], *(time + timedelta(hours=9) for time in TIMES[42:])]
    rows, _ = backtest(save(lines(times, [*VALUES[:50], "", "NaN", *VALUES[52:]])))
    assert (len(rows), alerts(rows)) == (100, [80])
    assert all(row["expected"] for row in rows[24:])
    assert rows[50]["value"] == rows[51]["value"] == ""


def test_one_wild_timestamp_does_not_disturb_the_rows_after_it(save):
    clean, rows = backtest(save(lines()))[0], lines()
    rows.insert(50, "9999-12-31 23:59:59,1")
    disturbed = backtest(save(rows))[0]
    assert disturbed[:50] + disturbed[51:] == clean


def test_changing_later_rows_changes_no_earlier_output(save):
    before = backtest(save(lines()))[0]
    later = lines([START + timedelta(days=1, hours=row) for row in range(300)], range(300))
    assert backtest(save(lines()[:30] + later))[0][:30] == before[:30]


@pytest.mark.parametrize(
    ("rows", "header", "options", "message"),
    [
        (["2027-03-13,1", "2027-03-14,lots"], "timestamp,value", [], "row 2: 'value' is 'lots'"),
        (["2027-03-13,1", "soon,2"], "timestamp,value", [], "row 2: 'timestamp' is 'soon'"),
        (["01/02/2027,1"], "timestamp,value", [], "the day or the month could come first"),
        (["2027-03-13,1", "2027-03-14,1,2"], "timestamp,value", [], "the header has 2 cells"),
        (["2027-03-14,2"], "2027-03-13,1", [], "no header"),
        (["1,2,3"], "a,b,c", [], "--time-field and --value-field"),
        ([], "timestamp,value", [], "no rows"),
        (lines(), "timestamp,value", ["--value-field", "valu"], "did you mean 'value'"),
        (lines(), "timestamp,value", ["--time-zone", "Berlin"], "needs an IANA time zone"),
        (lines(), "timestamp,value", ["-o", "series.csv"], "would overwrite an input"),
        (lines(), "timestamp,value", ["--plot", "out.txt"], "should end in .png"),
        (lines(), "timestamp,value", ["--series", "none"], r"no table \[series.none\]"),
    ],
)
def test_what_cannot_be_used_is_refused_with_the_cause(save, rows, header, options, message):
    with pytest.raises(RulecastError, match=message):
        backtest(save(rows, header), *options)


def test_a_configured_series_is_backtested_over_events(tmp_path):
    (tmp_path / "rulecast.toml").write_text(
        'time_field = "at"\n[series.traffic]\ninterval = "1s"\nkey = "path"\n'
    )
    (tmp_path / "events.jsonl").write_text(
        "\n".join(
            json.dumps({"at": START.timestamp() + tick / 50, "path": path})
            for tick in range(3000)
            for path in ("/a", "=cmd()")
            if path != "/a" or not 2000 <= tick < 2500
        )
    )
    rows, stderr = backtest("events.jsonl", "--series", "traffic", "--plot", "out.svg")
    assert {row["key"] for row in rows} == {"/a", "'=cmd()"}
    opened = [(row["timestamp"], row["key"]) for row in rows if row["alert"] == "1"]
    assert opened == [("2027-03-13T00:00:40.000Z", "/a")]
    assert "traffic (path /a): no events at all, where about 50 were expected" in stderr
    only = backtest("events.jsonl", "--series", "traffic", "--key", "/a")[0]
    assert only == [row for row in rows if row["key"] == "/a"]


def test_units_and_totals_around_a_series_are_skipped_and_reported(save):
    clean, _ = backtest(save(lines()))
    rows, messages = backtest(save(["UTC,ms", *lines(), f"Total,{sum(VALUES)}"]))
    assert rows == clean
    assert "line 2 is read as units" in messages
    assert "read as totals" in messages


def test_a_series_may_be_on_s3(save, bucket, tmp_path):
    clean, _ = backtest(save(lines()))
    assert backtest(bucket.upload(tmp_path / "series.csv", "series.csv"))[0] == clean
