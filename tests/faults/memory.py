"""Memory over a long run with a rule swap every second, and under a large backlog."""

import re
import statistics
import time
from pathlib import Path

import orjson

from benchmarks.scorer.race import fill
from benchmarks.scorer.workloads import synthetic_events, with_rules
from rulecast_stream.kafka.control.topic import ControlEntry, write_entries
from rulecast_stream.kafka.paced_producer import PacedProducer
from tests.support.deployment import Deployment

EVENTS_PER_SECOND = 1000
SMALL_BACKLOG = 200_000
ALLOWED_GROWTH = 1.15
ROLES = ("scorer", "archiver")


def _megabytes(service, figure):
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.search(rf"{figure}:\s+(\d+)", status)[1]) / 1024


def _compare(what, before, after):
    report = "; ".join(f"{role} {before[role]:.0f} and {after[role]:.0f} MiB" for role in ROLES)
    assert all(after[role] < before[role] * ALLOWED_GROWTH for role in ROLES), report
    return f"{what}: {report}"


def soak(brokers, folder, seconds):
    """Every version has new rule ids, so whatever is kept per rule or per version would show."""
    workload = with_rules(synthetic_events(20))
    with Deployment(brokers, folder, archive={"max_file_age": "5s"}) as site:
        clients = site.create_topics().connect()[0]
        sender = PacedProducer(clients, site.topic)
        services = {role: site.start(role) for role in ROLES}
        for service in services.values():
            service.joined()
        samples, started = {role: [] for role in ROLES}, time.monotonic()
        for second in range(seconds):
            document = workload.documents[second % len(workload.documents)]
            rules = [rule | {"id": f"{rule['id']}-{second}"} for rule in document["or"]]
            swapped = orjson.dumps(document | {"or": rules, "version": f"v{second}"})
            write_entries(clients, [ControlEntry("rules", document["model"], swapped)])
            first = second * EVENTS_PER_SECOND % len(workload.events)
            sender.send(workload.events[first : first + EVENTS_PER_SECOND])
            for role, service in services.items():
                samples[role].append(_megabytes(service, "VmRSS"))
            time.sleep(max(started + second + 1 - time.monotonic(), 0))
        sender.finish()
        site.drain(*ROLES)
        assert services["scorer"].log.count("is live") >= seconds * 0.9
        assert len(services["scorer"].samples("rule_anomalies_total")) <= 80
    tenth = seconds // 10
    early = {role: statistics.median(each[tenth : 2 * tenth]) for role, each in samples.items()}
    late = {role: statistics.median(each[-tenth:]) for role, each in samples.items()}
    return _compare(f"{seconds} s with a swap every second, second and last tenth", early, late)


def backlog(brokers, folder):
    workload, peaks = with_rules(synthetic_events(20)), []
    for count in (SMALL_BACKLOG, 10 * SMALL_BACKLOG):
        # Files small enough that the small backlog fills several too.
        with Deployment(brokers, folder, archive={"max_file_mb": 16, "max_file_age": "5s"}) as site:
            fill(site, site.topic, workload.events, count)
            entries = [
                ControlEntry("rules", each["model"], orjson.dumps(each))
                for each in workload.documents
            ]
            write_entries(site.create_topics().connect()[0], entries)
            services = {"scorer": site.start("scorer", "--from", "earliest")}
            services["archiver"] = site.start("archiver")
            site.drain(*ROLES, seconds=600)
            peaks.append({role: _megabytes(each, "VmHWM") for role, each in services.items()})
    return _compare(f"Peak with backlogs of {SMALL_BACKLOG:,} and ten times that", *peaks)
