"""Ordinary traffic as a frame of numbers, and the ways to plant an incident in it.

Times are seconds from the start of the log. `shapes.py` turns the numbers into a log's fields.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

MINUTE, HOUR, DAY = 60, 3600, 86400
IPV6 = 1 << 61  # Marks an address as IPv6. Its lowest 24 bits lie within its /64.
COUNTRY_SHARES = [0.38, 0.27, 0.14, 0.09, 0.06, 0.04, 0.015, 0.005, 0, 0]
BROWSERS = 4  # The first agents. The others follow.
APP, NEWER_APP, PARTNER, MONITOR, SCRIPT, CRAWLER = range(BROWSERS, BROWSERS + 6)
_EVENTS_A_VISIT = 8.5
_PUBLIC_OCTETS = [24, 31, 37, 46, 62, 71, 77, 81, 86, 92, 95, 109, 142, 176, 189, 201, 213]
_TYPES = {
    **dict.fromkeys(["route", "country", "agent", "planted"], "int8"),
    **dict.fromkeys(["account", "item", "ms", "size", "card"], "int32"),
    "time": "float64",
    "client": "int64",
    "forged": "int64",
    "status": "int16",
}


class Route(NamedTuple):
    text: str  # "METHOD /path", where {} stands for an item.
    weight: float
    ms: float = 60
    size: float = 3000
    refused: float = 0.004  # The share of answers with the status `refusal`.
    refusal: int = 404
    has_card: bool = False


@dataclass
class Planted:
    name: str
    start: float
    end: float
    severities: Sequence[str]
    blamed: str | None = None  # The column that holds its offenders.


class Traffic:
    """A site's log. `routes` must have a "login", with which a visit may begin."""

    def __init__(self, seed: Sequence[int], routes: dict[str, Route], seconds: float, people: int):
        self.rng = np.random.default_rng(seed)
        self.routes, self.seconds = routes, seconds
        self.planted: list[Planted] = []
        self.innocent: list[int] = []  # Addresses that no incident may blame.
        self.people = self._make_people(people)
        self.people["account"] = np.arange(people)
        shared = self.rng.random(people) < 0.07  # Behind two offices and a carrier's NAT.
        self.people.loc[shared, "client"] = self.rng.choice(self.addresses(3), shared.sum())
        self.people.loc[shared, "country"] = 0
        self.events = self.requests(np.zeros(0), "login")

    def index(self, route: str) -> int:
        return list(self.routes).index(route)

    def at(self, day: int, hour: float) -> float:
        return day * DAY + hour * HOUR + self.rng.uniform(0, 20 * MINUTE)

    def times(self, start: float, minutes: float, count: int) -> np.ndarray:
        return np.sort(start + self.rng.uniform(0, minutes * MINUTE, count))

    def addresses(self, count: int, ipv6_share: float = 0) -> np.ndarray:
        v4 = self.rng.choice(_PUBLIC_OCTETS, count) << 24 | self.rng.integers(1, 1 << 24, count)
        v6 = IPV6 | self.rng.integers(0, 1 << 60, count)
        return np.where(self.rng.random(count) < ipv6_share, v6, v4)

    def accounts(self, count: int, unknown_share: float = 0) -> np.ndarray:
        unknown = self.rng.integers(10**7, 10**8, count)
        known = self.rng.integers(0, len(self.people), count)
        return np.where(self.rng.random(count) < unknown_share, unknown, known)

    def pick(self, values: Any, count: int, shares: Any = None) -> np.ndarray:
        return self.rng.choice(values, count, p=shares and np.divide(shares, sum(shares)))

    def requests(self, times: np.ndarray, route: Any, **given: Any) -> pd.DataFrame:
        """Events that are answered as the route usually is, but for the columns given."""
        rng, count = self.rng, len(times)
        index = np.broadcast_to(self.index(route) if isinstance(route, str) else route, count)
        _, _, ms, size, refused, refusal, has_card = (
            np.array(column)[index] if number else None
            for number, column in enumerate(zip(*self.routes.values(), strict=True))
        )
        luck = rng.random(count)
        usual = np.select([luck < refused, luck > 0.9988], [refusal, 500], 200)
        status, account = given.get("status", usual), given.get("account", -1)
        columns = {
            "time": times,
            "route": index,
            "status": status,
            "account": account,
            "client": 0,
            "forged": 0,
            "country": 0,
            "agent": 0,
            "planted": -1,
            "item": rng.zipf(1.25, count) * 7919 % 20_000,
            "ms": 1 + ms * rng.lognormal(0, 0.5, count) * np.where(rng.random(count) < 0.004, 9, 1),
            "size": np.where(np.less(status, 400), size, 160) * rng.lognormal(0, 0.35, count),
            "card": np.where(has_card, account, -1),
        }
        return pd.DataFrame(columns | given).astype(_TYPES)

    def add(self, *frames: pd.DataFrame) -> None:
        within = [frame[frame.time.between(0, self.seconds, "left")] for frame in frames]
        self.events = pd.concat([self.events, *within], ignore_index=True)

    def add_ordinary(self, count: int, stranger_share: float = 0.2) -> None:
        """About `count` events, with busy days, quiet nights and weekends, and random swells."""
        minutes = np.arange(-10 * MINUTE, self.seconds, MINUTE)
        swell = np.convolve(self.rng.normal(0, 0.03, len(minutes) + 29), np.ones(30), "valid")
        rate = (1.25 - np.cos((minutes / HOUR - 2.5) * np.pi / 12)) * np.exp(swell)
        rate *= np.where(minutes // DAY % 7 >= 5, 0.7, 1)
        visits = self.rng.poisson(rate / rate[10:].sum() * count / _EVENTS_A_VISIT)
        starts = np.repeat(minutes, visits) + self.rng.uniform(0, MINUTE, visits.sum())
        parts = np.array_split(starts, 1 + len(starts) // 100_000)
        self.add(*(self.visits(part, stranger_share) for part in parts))

    def visits(self, starts: np.ndarray, stranger_share: float, landing: str = "") -> pd.DataFrame:
        rng, count = self.rng, len(starts)
        who = self.people.iloc[(rng.random(count) ** 1.7 * len(self.people)).astype(int)]
        is_stranger, others = rng.random(count) < stranger_share, self._make_people(count)
        person = {name: np.where(is_stranger, others[name], who[name]) for name in others}
        client, roams = person["client"], rng.random(count)
        client = np.where(client >= IPV6, client ^ (starts // DAY).astype(int) % 99 * 4099, client)
        person["client"] = np.where(roams < 0.12, others.client, client)
        person["country"] = np.where(roams < 0.01, others.country, person["country"])
        lengths = np.ceil(rng.lognormal(1.6, 0.98, count)).astype(int).clip(1, 150)
        visit, first = np.repeat(np.arange(count), lengths), np.cumsum(lengths) - lengths
        elapsed = np.cumsum(rng.lognormal(1, 1.4, len(visit)))
        route = self.pick(len(self.routes), len(visit), [r.weight for r in self.routes.values()])
        logs_in = ~is_stranger & (rng.random(count) < 0.45)
        route[first[logs_in]] = self.index("login")
        if landing:
            route[first] = self.index(landing)
        columns = {name: values[visit] for name, values in person.items()}
        events = self.requests(starts[visit] + elapsed - elapsed[first][visit], route, **columns)
        mistyped = events[(events.route == self.index("login")) & (events.status == 401)]
        again = mistyped.loc[mistyped.index.repeat(rng.geometric(0.6, len(mistyped)) - 1)]
        return pd.concat([events, again.assign(time=again.time - rng.uniform(3, 40, len(again)))])

    def attack(
        self, name: str, severities: str, events: pd.DataFrame, blamed: str | None = "client"
    ) -> None:
        self.add(events.assign(planted=np.int8(len(self.planted))))
        period = events.time.min(), events.time.max()
        self.planted.append(Planted(name, *period, severities.split(), blamed))

    def during(self, start: float, minutes: float, *routes: str) -> pd.Series:
        """Which ordinary events lie in the period, and on one of the routes if any is given."""
        chosen = self.events.time.between(start, start + minutes * MINUTE)
        if routes:
            chosen &= self.events.route.isin([self.index(route) for route in routes])
        return chosen & (self.events.planted < 0)

    def fault(self, name: str, chosen: pd.Series, share: float = 1, **changes: Any) -> None:
        """Change a share of the chosen events. A pair of numbers is a range to draw from."""
        chosen = chosen & (self.rng.random(len(chosen)) < share)
        for column, value in {**changes, "planted": len(self.planted)}.items():
            low, high = value if isinstance(value, tuple) else (value, value)
            drawn = self.rng.integers(low, high + 1, chosen.sum())
            self.events.loc[chosen, column] = drawn.astype(_TYPES[column])
        times = self.events.time[chosen]
        self.planted.append(Planted(name, times.min(), times.max(), ["page"]))

    def drop(self, name: str, chosen: pd.Series) -> None:
        times, self.events = self.events.time[chosen], self.events[~chosen]
        self.planted.append(Planted(name, times.min(), times.max(), ["page"]))

    def _make_people(self, count: int) -> pd.DataFrame:
        columns = {
            "client": self.addresses(count, ipv6_share=0.2),
            "country": self.pick(len(COUNTRY_SHARES), count, COUNTRY_SHARES),
            "agent": self.pick(APP + 1, count, [40, 22, 9, 7, 22]),
        }
        return pd.DataFrame({**columns, "account": -1})
