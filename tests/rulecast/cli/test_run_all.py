import json
import os
import re
import signal
import socket
from pathlib import Path

import pytest

from rulecast.demo.traffic import Shop
from tests.support.deployment import until
from tests.support.kafka import free_port

ROLES = {"scorer", "archiver", "trainer", "watcher"}
pytestmark = pytest.mark.skipif(not Path("/proc/self").exists(), reason="reads /proc")


def logged(service, pattern):
    """Each process's first message that matches."""
    lines = [json.loads(line) for line in service.log.splitlines() if line.endswith("}")]
    found = ((each["process"], re.search(pattern, each["message"])) for each in reversed(lines))
    return {process: match for process, match in found if match}


def started(site):
    service = site.start("all", "--from", "earliest")
    until(lambda: logged(service, "Metrics are at").keys() == ROLES, site.logs)
    return service


def children(service):
    pid = service.process.pid
    listed = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [
        int(each) for each in listed if "spawn_main" in Path(f"/proc/{each}/cmdline").read_text()
    ]


def test_one_command_prints_an_attack_and_one_signal_stops_all(site):
    site.configure(incidents={"step": "1s", "grace": "1s"})
    service, shop = started(site), Shop(seed=0)
    until(lambda: site.topic in site.admin.list_topics(timeout=30).topics, site.logs)

    def is_printed():
        site.send([shop.request() for _ in range(300)])
        if logged(service, "(?i)baseline"):
            site.send([shop.credential_stuffing() for _ in range(100)])
        return re.search(r"ticket +open .*203\.0\.113\.7", service.log)

    until(is_printed, site.logs, pause=0.5)
    pids = children(service)
    service.stop()
    assert logged(service, "^Stopped$").keys() == ROLES
    assert [pid for pid in pids if Path(f"/proc/{pid}").exists()] == []


def test_a_process_that_dies_is_named_and_the_others_stop_cleanly(site):
    service = started(site)
    assert len({each[0] for each in logged(service, r":\d+/metrics").values()}) == len(ROLES)
    os.kill(children(service)[2], signal.SIGKILL)
    assert service.process.wait(120) == 1
    assert service.log.splitlines()[-1] == "rulecast: trainer ended with status -9"
    assert "Traceback" not in service.log


def test_each_process_takes_the_next_port_and_a_failure_names_it(site):
    last = free_port()
    with socket.create_server(("127.0.0.1", last)):
        done = site.run("run", "all", check=False, RULECAST_METRICS__PORT=str(last - 3))
    assert done.returncode == 1
    assert f"rulecast: watcher: metrics: cannot listen on 127.0.0.1:{last}" in done.stderr
