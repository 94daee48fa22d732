"""A made-up site's activity, a step at a time, with faults and attacks to put in it."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from rulecast_stream.config.roles import Roles
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import DAY_MS, MINUTE_MS
from rulecast_stream.detectors.surges.detector import SurgeDetector
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity, TextTable
from rulecast_stream.windows.dimensions import ABSENT, Layout, bucket_of
from rulecast_stream.windows.text_codes import code_of
from rulecast_trainer.baselines.surge_learner import SurgeLearner

START_MS = 20_003 * DAY_MS  # A Monday.
ROLES = Roles(client="ip", url="url", status="code", latency="ms", size="size", country="geo")
ROUTES = {"/": 25, "/find": 20, "/docs/a": 15, "/docs/b": 15, "/app.js": 20, "/sign-in": 4.9}
ROUTES["/export"] = 0.1
COUNTRIES = {"SE": 50, "NO": 30, "FI": 20}
_TEXTS = {code_of(text): text for text in (*ROUTES, *COUNTRIES, "/new", "/odd\x1b[2J")}
TEXTS = TextTable(
    np.array(sorted(_TEXTS)), pa.array(map(_TEXTS.get, sorted(_TEXTS)), pa.large_string())
)


def on(step, *routes):
    return np.isin(step[dim.ROUTE], [code_of(route) for route in routes])


def changed(step, rows, **codes):
    new = {name: np.where(rows, code, step[name]) for name, code in codes.items()}
    return replace(step, codes={**step.codes, **new})


def bucket(number):
    return int(bucket_of(np.array([float(number)]))[0])


def titles(findings):
    return {each.title for found in findings for each in found}


class MadeUpSite:
    """Each minute `clients` new visitors make about six requests each."""

    def __init__(self, clients=15, seed=0, step_ms=MINUTE_MS, roles=ROLES):
        self.clients, self.random = clients, np.random.default_rng(seed)
        self.layout, self.now_ms = Layout(roles, step_ms), START_MS
        self.detector, self.learner = (
            SurgeDetector(Settings()),
            SurgeLearner(Settings(), self.layout),
        )
        self.detector.use(self.layout, None)

    def visits(self, factor=1.0):
        count = self.random.poisson(factor * self.clients * self.layout.step_ms / MINUTE_MS)
        requests = self.random.integers(4, 9, count)
        return self._rows(
            self.addresses(count).repeat(requests), self._draw(COUNTRIES, count).repeat(requests)
        )

    def addresses(self, count):
        return self.random.integers(2**62, size=count)

    def with_requests(self, step, addresses, route, **codes):
        rows = self._rows(addresses, self._draw(COUNTRIES, len(addresses)))
        return Activity.concatenate([step, changed(rows, True, route=code_of(route), **codes)])

    def some(self, step, share):
        return self.random.random(len(step)) < share

    def _draw(self, shares, size):
        weights = np.array([*shares.values()])
        return self.random.choice([*map(code_of, shares)], size, p=weights / weights.sum())

    def _rows(self, addresses, countries):
        size, random = len(addresses), self.random
        codes = {
            dim.ADDRESS: addresses,
            dim.COUNTRY: countries,
            dim.ROUTE: self._draw(ROUTES, size),
            dim.STATUS: random.choice([200, 404, 500], size, p=[0.989, 0.01, 0.001]),
            dim.LATENCY: bucket_of(random.lognormal(4, 0.5, size)),
            dim.SIZE: bucket_of(random.lognormal(9, 0.4, size)),
            dim.MARKS: np.zeros(size, np.int64),
            dim.RULE: np.full(size, ABSENT),
        }
        if dim.ADDRESS not in self.layout.field_of:
            del codes[dim.ADDRESS]
        ones, examples = np.ones(size, np.int64), np.zeros((size, 3), np.int64)
        return Activity(ones * self.now_ms, codes, ones, examples, texts=TEXTS)

    def steps(self, minutes, change=None):
        for _ in range(minutes * MINUTE_MS // self.layout.step_ms):
            step = self.visits()
            yield self.now_ms, change(step) if change else step
            self.now_ms += self.layout.step_ms

    def run(self, minutes, change=None, **options):
        """The findings of each step."""
        return [self.detector.check(*each, **options) for each in self.steps(minutes, change)]

    def learn(self, minutes, change=None, gaps=()):
        """Both the detector and the learner see these minutes."""
        steps = list(self.steps(minutes, change))
        for each in steps[-120:]:
            self.detector.check(*each)
        self.learner.add(Activity.concatenate(step for _, step in steps), gaps)
        baseline = self.learner.learn(self.now_ms)
        self.detector.use(self.layout, baseline)
        return baseline
