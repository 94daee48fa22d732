"""A small made-up site, and the entity detectors walked over its events."""

import copy
import random
from functools import cache

import numpy as np

from rulecast_stream.columns.columns import Columns
from rulecast_stream.config.roles import Roles
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import DAY_MS, MINUTE_MS
from rulecast_stream.detectors.entities.detector import EntityDetector
from rulecast_stream.detectors.entities.first_values import FirstValueDetector
from rulecast_stream.detectors.entities.result import EntityResult
from rulecast_stream.rules.document import parse_document
from rulecast_stream.windows.activity_counter import ActivityCounter
from rulecast_stream.windows.dimensions import Layout
from rulecast_trainer.baselines.entity_learner import EntityLearner

ROLES = Roles(client="ip", account="user", url="url", status="code", country="land", card="card")
START_MS = 20_000 * DAY_MS
TODAY = 3 * 24 * 60  # In minutes: where the history of `trained` ends.
GATEWAY = "100.64.0.1"  # A third of all visits come through it.
MONITOR = "10.0.0.9"
PLAIN = Settings()


def request(minute, ip, url="/", code=200, **more):
    return {"minute": minute, "ip": ip, "url": url, "code": code, **more}


def login(minute, ip, user, code=401, **more):
    return request(minute, ip, "/session", code, user=user, **more)


def visits(first, last, rate=1.0, seed=0):
    """Ordinary traffic between two minutes, with about `rate` visits in each."""
    chance, events = random.Random(f"{first} {seed}"), []
    for _ in range(round((last - first) * rate)):
        minute, user = chance.randrange(first, last), chance.randrange(400)
        own = f"172.{chance.randrange(16, 32)}.{chance.randrange(256)}.{chance.randrange(1, 255)}"
        ip, who = GATEWAY if chance.random() < 0.3 else own, {"user": f"u{user}", "land": "DE"}
        if chance.random() < 0.01:
            who["land"] = chance.choice(["FR", "IT", "ES", "PT"])
        while chance.random() < 0.15:
            events.append(login(minute, ip, **who))
        for page in range(min(int(2 * chance.paretovariate(2)), 30)):
            code = 404 if chance.random() < 0.01 else 200
            events.append(request(min(minute + page // 4, last - 1), ip, "/p/7", code, **who))
    return events + [request(minute, MONITOR, "/up") for minute in range(first, last)] * 4


def counted(events, settings=PLAIN, roles=ROLES):
    counter = ActivityCounter(Layout.of(settings, roles))
    times_ms = np.array([START_MS + round(each["minute"] * MINUTE_MS) for each in events])
    counter.add(Columns.from_events(events, counter.fields), times_ms)
    return counter.drain()


def learn(events, settings=PLAIN, roles=ROLES):
    learner, activity = (
        EntityLearner(settings, Layout.of(settings, roles)),
        counted(events, settings, roles),
    )
    learner.add(activity)
    return learner.learn(int(activity.starts_ms.max()) + MINUTE_MS)


@cache
def history():
    return visits(0, TODAY)


@cache
def trained():
    return learn(history())


def own_rule(*conditions, entity="address", **more):
    tests = [dict(zip(("field", "operator", "value"), each, strict=True)) for each in conditions]
    rule = {"id": "mine", "and": tests}
    return parse_document({"format": 2, "model": f"entity.{entity}", "or": [rule], **more})


class EntityWalk:
    """Both detectors. `learned` is a baseline, or None, and the limits."""

    def __init__(self, learned=(None, ()), settings=PLAIN, shards=1, roles=ROLES):
        self._settings, self._roles, self._learned = settings, roles, learned
        self.shards = [EntityDetector(settings, shard, shards) for shard in range(shards)]
        self.firsts = FirstValueDetector()
        self._use()

    def run(self, events):
        """The minute and the finding of each."""
        return self.run_activity(counted(events, self._settings, self._roles))

    def run_activity(self, activity):
        found = []
        for start_ms, step in activity.by_step():
            self.results = [each.check(start_ms, step) for each in self.shards]
            sent = [EntityResult.model_validate_json(e.model_dump_json()) for e in self.results]
            findings = [one for each in sent for one in each.findings]
            findings.sort(key=lambda each: (each.check, each.tests))
            findings += self.firsts.check(start_ms, sent)
            found += [((start_ms - START_MS) / MINUTE_MS, each) for each in findings]
        return found

    def restarted(self):
        walk = copy.copy(self)
        walk.__init__(self._learned, self._settings, len(self.shards), self._roles)
        for new, old in zip([*walk.shards, walk.firsts], [*self.shards, self.firsts], strict=True):
            new.restore(old.to_bytes())
        walk._use()
        return walk

    def _use(self):
        layout = Layout.of(self._settings, self._roles)
        for each in self.shards:
            each.use(layout, *self._learned)
        self.firsts.use(layout, self._learned[0])


def checks(found):
    return {finding.check for _, finding in found}
