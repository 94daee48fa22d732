"""A small site whose steps go to an `IncidentTracker`, with findings that a test makes up."""

import random

import numpy as np
import orjson

import rulecast
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.config.incidents import IncidentSettings
from rulecast_stream.config.roles import Roles
from rulecast_stream.core.time import MINUTE_MS
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.incidents.tracker import IncidentTracker
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity_counter import ActivityCounter
from rulecast_stream.windows.dimensions import Layout
from rulecast_stream.windows.slices import equal_to
from rulecast_stream.windows.text_codes import code_of

START_MS = 1_800_000_000_000
ROLES = Roles(client="ip", account="user", url="path", status="code", latency="ms", agent="ua")
PAGES = "/", "/search", "/basket", "/sign-in", "/help"


def request(ip, path="/sign-in", code=401, **more):
    return {"ip": ip, "path": path, "code": code, "ms": 30, "ua": "Firefox/120"} | more


def where(**values):
    codes = {k: code_of(v) if isinstance(v, str) else v for k, v in values.items()}
    return tuple(equal_to(name, code) for name, code in codes.items())


def finding(kind, check, tests, severity="page", **changes):
    figures = {"window_ms": 5 * MINUTE_MS, "actual": 100, "usual": 1}
    words = {"title": check, "reason": "100 in 5 min; 1 is usual"}
    fields = {"kind": kind, "check": check, "severity": severity, "tests": tests}
    return Finding(**fields | figures | words | changes)


def client(ip, measure="failures", **changes):
    tests = where(address=ip) + where(**{dim.FAILED: 1}) * (measure == "failures")
    return finding("entity", f"address/{measure}", tests, "ticket", **changes)


def surge(severity="page", **values):
    return finding("surge", "surge/" + "-".join(values), where(**values), severity)


def drop(**changes):
    return finding(
        "band", "traffic/drop", (), **{"is_drop": True, "actual": 1, "usual": 99} | changes
    )


class TrackedSite:
    """It starts with 40 minutes of ordinary traffic, which then goes on beside all else."""

    def __init__(self, layout=None, reshape=dict, per_minute=20):
        self.layout, self.reshape = layout or Layout(ROLES), reshape
        self.tracker = IncidentTracker(IncidentSettings(), "test")
        self.records, self.planted, self.minute = [], [], 0
        rng = random.Random(0)
        ordinary = [
            request(f"198.18.{n % 50}.{n // 50 + 1}", rng.choice(PAGES), 200, user=f"u{n}")
            for n in rng.choices(range(200), k=per_minute)
        ]
        self.ordinary = list(map(reshape, ordinary))
        self._counter = ActivityCounter(self.layout)
        self.run(40)

    def run(self, minutes, events=(), *findings):
        """The same events and findings in each minute."""
        events = list(map(self.reshape, events))
        self.planted += events
        lines = [orjson.dumps(each) for each in self.ordinary + events]
        columns = Scanner(self._counter.fields).scan(lines).columns
        self._counter.add(columns, np.zeros(len(lines), np.int64), source="requests")
        activity = self._counter.drain()
        for _ in range(minutes):
            start_ms = START_MS + self.minute * MINUTE_MS
            step = activity.take(np.arange(len(activity)))
            step.starts_ms[:] = start_ms
            self.tracker.add_step(start_ms, step, findings)
            self.records += self.tracker.close_step(findings, self.layout)
            self.minute += 1
        return self

    @property
    def incidents(self):
        return list({each.id: each for each in self.records}.values())

    def selects(self, incident, events):
        """The share of these events that the signature selects."""
        rules = rulecast.RuleSet.from_json(orjson.dumps({"or": incident.signature}))
        return np.mean([bool(rules.check(each)) for each in events])

    def assert_exact(self, incident):
        assert self.selects(incident, self.planted) == 1, incident.signature
        assert self.selects(incident, self.ordinary) == 0, incident.signature


def minute_of(time_ms):
    return (time_ms - START_MS) / MINUTE_MS


def offenders(incident, kind):
    return {each.value for each in incident.offenders if each.kind == kind}
