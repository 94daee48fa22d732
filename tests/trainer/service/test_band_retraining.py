"""Bands from the archive to the control topic, on real Kafka."""

import json

from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.control.topic import write_entries
from tests.support.deployment import until
from tests.support.watching import flat_bands, send_timed

SECONDS = {"interval": "1s"}


def archive_events(site, seconds=40):
    site.create_topics()
    start_ms = now_ms() - 1000 * seconds
    countries = ("DE", "FR")
    send_timed(
        site,
        [(n % 3, start_ms + 100 * n, {"country": countries[n % 2]}) for n in range(10 * seconds)],
    )
    archiver = site.start("archiver")
    site.drain("archiver")
    archiver.stop()


def list_bands(site, *arguments):
    rows = map(json.loads, site.run("bands", "list", "--json", *arguments).stdout.splitlines())
    return {next(iter(row.values())): row for row in rows}


def band_names(site):
    latest = {each.key().decode(): each.value() for each in site.read(site.control_topic)}
    return {key for key, value in latest.items() if value and key.startswith("bands/")}


def test_one_run_publishes_every_series_that_it_can_and_needs_no_model(site):
    series = {"traffic": SECONDS, "countries": SECONDS | {"key": "country"}}
    site.configure(series={"daily": {"interval": "1d"}} | series)
    archive_events(site)
    write_entries(site.connect()[0], [flat_bands(site.settings, "countries", 5, 1, "PL")])

    done = site.run("run", "trainer", "--once", check=False)
    assert done.returncode == 1
    assert "series daily" in done.stderr.splitlines()[-1]
    rows = list_bands(site)
    assert {name: row["state"] for name, row in rows.items()} == {
        "countries": "live",
        "daily": "no bands",
        "traffic": "live",
    }
    assert rows["daily"]["training"]["result"] == "waiting"
    assert {key: row["expected_now"] for key, row in list_bands(site, "countries").items()} == {
        "DE": 5,
        "FR": 5,
    }

    site.configure(series=series)
    site.run("run", "trainer", "--once")  # Though the default model has too few events.
    other = site.run("run", "trainer", "--once", check=False, RULECAST_STORAGE="elsewhere")
    assert "--take-over" in other.stderr.splitlines()[-1]


def test_bands_are_renewed_and_come_back_with_their_k_on_a_new_control_topic(site):
    site.configure(series={"traffic": SECONDS | {"retrain": "3s"}}, models={})
    archive_events(site)
    trainer = site.start("trainer").wait_until("band_training_runs_total", 2, result="published")
    site.run("bands", "k", "traffic", "2.56")

    site.admin.delete_topics([site.control_topic])[site.control_topic].result()
    trainer.wait_for("Restored traffic")
    until(lambda: band_names(site) == {"bands/traffic"}, site.logs)
    assert list_bands(site)["traffic"]["k"] == 2.56
    stored = [file.read_text() for file in site.settings.versions_folder.rglob("*.json")]
    assert not any("deviation" in text for text in stored)

    site.run("bands", "k", "traffic", "default")
    assert list_bands(site)["traffic"]["k"] == site.settings.series["traffic"].k
    for arguments, cause in ((("trafic", "3"), "traffic"), (("traffic", "nan"), "above 0")):
        done = site.run("bands", "k", *arguments, check=False)
        assert done.returncode == 1
        assert cause in done.stderr
