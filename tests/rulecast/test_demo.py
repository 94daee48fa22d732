import re
import subprocess
from collections import defaultdict
from types import SimpleNamespace

import orjson

from rulecast.demo import simulation, traffic
from rulecast_stream.core.time import to_iso
from tests.support.deployment import clean_environment
from tests.support.launch import RULECAST


def demo(folder, *options):
    return subprocess.run(
        [*RULECAST, "demo", *map(str, options)],
        cwd=folder,
        env=clean_environment(),
        capture_output=True,
        text=True,
        timeout=600,
    )


def write_requests(file, count):
    shop = traffic.Shop(seed=2)
    requests = [shop.request() for _ in range(count)]
    requests[-5] = shop.bulk_download()
    for number in range(count * 8 // 10, count * 9 // 10):
        requests[number] = shop.credential_stuffing()
    for number, request in enumerate(requests):
        request["time"] = to_iso(10**12 + 2000 * number)
    file.write_bytes(b"\n".join(map(orjson.dumps, requests)))
    return file


def test_the_demo_catches_all_that_it_plants_and_leaves_nothing_behind(tmp_path):
    done = demo(tmp_path)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    summary = done.stdout.partition("Summary")[2]
    assert summary.count("flagged by a rule") == 2
    severities = re.findall(r"^  [\w ]+: (\w+) after [\d.]+ min$", summary, re.MULTILINE)
    assert severities == ["ticket", "page", "page", "page"], done.stdout
    assert "4 incidents in all" in summary
    assert done.stdout.count("RESOLVED") == 4
    assert re.search(r"Offenders +address +203.0.113.7", done.stdout)
    assert list(tmp_path.iterdir()) == []


def test_the_demo_finds_a_files_incidents_and_scores_its_end(tmp_path):
    done = demo(tmp_path, "--data", write_requests(tmp_path / "requests.jsonl", 2000))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2,000 events archived; 800 scored" in done.stdout
    assert "ANOMALY" in done.stdout
    assert re.search(r"INCIDENT ticket: .*203.0.113.7.*\n +When +since 2001-09-09", done.stdout)


def test_the_demo_says_when_a_file_is_too_short_to_learn_from(tmp_path):
    done = demo(tmp_path, "--data", write_requests(tmp_path / "requests.jsonl", 50))
    assert done.returncode == 1
    assert re.fullmatch(r"rulecast: .*\b30\b.*\n", done.stderr), done.stderr


def test_simulated_traffic_has_each_scenario_in_turn(monkeypatch):
    clock, sent = SimpleNamespace(seconds=0), defaultdict(list)

    def send(events):
        sent[int(clock.seconds // 120)] += map(orjson.loads, events)

    def wait(_):
        clock.seconds += 0.5

    def minutes_when(is_seen):
        return [2 * period for period, events in sent.items() if is_seen(events)]

    def clients_with(status, events):
        return [each["client"]["address"] for each in events if each["status"] == status]

    monkeypatch.setattr(simulation, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    stop = SimpleNamespace(requested=False, wait=wait)
    simulation.send_traffic(SimpleNamespace(send=send), 10, 2160, stop, lambda _: None)
    assert minutes_when(lambda events: clients_with(401, events).count("203.0.113.7") > 100) == [4]
    assert minutes_when(lambda events: len(clients_with(504, events)) > 20) == [14]
    assert minutes_when(lambda events: len(set(clients_with(401, events))) > 100) == [24]
    assert minutes_when(lambda events: len(events) < 600) == [34]
