import re
import subprocess
from collections import Counter
from types import SimpleNamespace

import orjson

from rulecast.demo import simulation, traffic
from tests.support.deployment import RULECAST, clean_environment
from tests.support.manual import blocks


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
    file.write_bytes(b"\n".join(map(orjson.dumps, requests)))
    return file


def test_the_demo_catches_all_that_it_plants_and_leaves_nothing_behind(tmp_path):
    done = demo(tmp_path)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    summary = done.stdout.partition("Summary")[2]
    assert summary.count("4 of 4 requests caught") == 4
    assert "a traffic drop: caught" in summary
    assert "a failure-rate jump: caught" in summary
    assert re.findall(r"INCIDENT (\w+)", done.stdout) == ["traffic", "failures"]
    assert re.findall(r"RESOLVED (\w+)", done.stdout) == ["traffic", "failures"]
    assert list(tmp_path.iterdir()) == []
    (shown,) = blocks("README.md", "text")
    # The demo's figures differ a little from run to run.
    assert re.sub(r"\d+", "N", shown.strip()) in re.sub(r"\d+", "N", done.stdout)


def test_the_demo_learns_from_the_start_of_a_file_and_scores_the_rest(tmp_path):
    done = demo(tmp_path, "--data", write_requests(tmp_path / "requests.jsonl", 2000))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2,000 events archived; 800 scored" in done.stdout
    assert "ANOMALY" in done.stdout


def test_the_demo_says_when_a_file_is_too_short_to_learn_from(tmp_path):
    done = demo(tmp_path, "--data", write_requests(tmp_path / "requests.jsonl", 50))
    assert done.returncode == 1
    assert re.fullmatch(r"rulecast: .*\b30\b.*\n", done.stderr), done.stderr


def test_simulated_traffic_drops_and_fails_now_and_then(monkeypatch):
    clock, requests, failures = SimpleNamespace(seconds=0), Counter(), Counter()

    def send(events):
        requests[int(clock.seconds // 40)] += len(events)
        failures[int(clock.seconds // 40)] += sum(b'"status":500' in each for each in events)

    def wait(_):
        clock.seconds += 0.5

    monkeypatch.setattr(simulation, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    stop = SimpleNamespace(requested=False, wait=wait)
    simulation.send_traffic(SimpleNamespace(send=send), 20, 720, stop, lambda _: None)
    assert [40 * at for at, count in requests.items() if count < 400] == [360]
    assert [40 * at for at, count in failures.items() if count > 60] == [600]
