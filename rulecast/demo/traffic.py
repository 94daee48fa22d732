"""Made-up requests to a web shop, and incidents to plant among them."""

import random
from collections.abc import Callable
from typing import Any, NamedTuple

from rulecast_stream.core.time import now_ms, to_iso

Request = dict[str, Any]


class SeriesIncident(NamedTuple):
    """A period in which each request is ordinary, but their count or failure rate may not be."""

    name: str
    traffic: float = 1  # As a share of the usual.
    failing: float = 0  # The share that fails, besides the usual one in a hundred.


ORDINARY = SeriesIncident("ordinary traffic")
TRAFFIC_DROP = SeriesIncident("a traffic drop", traffic=0.3)
FAILURE_JUMP = SeriesIncident("a failure-rate jump", failing=0.15)


class _Endpoint(NamedTuple):
    method: str
    path: str
    weight: int
    latency_ms: int
    response_bytes: int


_ENDPOINTS = (
    _Endpoint("GET", "/", 22, 25, 18_000),
    _Endpoint("GET", "/product", 36, 45, 32_000),
    _Endpoint("GET", "/search", 18, 90, 24_000),
    _Endpoint("GET", "/orders", 6, 70, 9_000),
    _Endpoint("POST", "/cart", 9, 60, 1_200),
    _Endpoint("POST", "/login", 5, 140, 600),
    _Endpoint("POST", "/checkout", 4, 260, 2_400),
)
_COUNTRIES = {"DE": 34, "FR": 22, "NL": 14, "ES": 12, "IT": 10, "PL": 8}
_AGENTS = {"Chrome": 48, "Safari": 26, "ShopApp": 16, "Firefox": 10}
_STATUSES = {200: 955, 304: 20, 404: 15, 500: 10}
_WORDS = ("red", "wool", "linen", "large", "lamp", "chair", "mug", "boots", "kettle", "rug", "oak")


class Shop:
    def __init__(self, seed: int | None = None) -> None:
        self._random = random.Random(seed)

    def request(self) -> Request:
        rng = self._random
        endpoint = rng.choices(_ENDPOINTS, [each.weight for each in _ENDPOINTS])[0]
        request: Request = {
            "request_id": f"{rng.getrandbits(64):016x}",
            "time": to_iso(now_ms()),
            "method": endpoint.method,
            "path": endpoint.path,
            "status": self._pick(_STATUSES),
            "latency_ms": round(endpoint.latency_ms * rng.lognormvariate(0, 0.4)),
            "response_bytes": round(endpoint.response_bytes * rng.lognormvariate(0, 0.3)),
            "client": {
                "address": "10.{}.{}.{}".format(*rng.randbytes(3)),
                "country": self._pick(_COUNTRIES),
                "agent": self._pick(_AGENTS),
                "requests_last_minute": 1 + int(rng.expovariate(1 / 6)),
            },
            "headers": {"cookie": f"session={rng.getrandbits(48):012x}"},
        }
        if endpoint.path == "/search":
            request["query"] = " ".join(rng.sample(_WORDS, rng.randint(2, 5)))
        return request

    def request_during(self, incident: SeriesIncident) -> Request:
        fails = self._random.random() < incident.failing
        return self.request() | ({"status": 500} if fails else {})

    def credential_stuffing(self) -> Request:
        request: Request = self._request_to("/login") | {"status": 401}
        request["client"] |= {
            "address": "203.0.113.7",
            "agent": "python-requests",
            "requests_last_minute": self._random.randint(400, 900),
        }
        return request

    def slow_checkout(self) -> Request:
        latency_ms = self._random.randint(15_000, 30_000)
        return self._request_to("/checkout") | {"status": 504, "latency_ms": latency_ms}

    def bulk_download(self) -> Request:
        size = self._random.randint(40_000_000, 90_000_000)
        return self._request_to("/orders") | {"response_bytes": size, "latency_ms": size // 20_000}

    def injection_probe(self) -> Request:
        query = "lamp' UNION SELECT " + "NULL, " * self._random.randint(150, 300)
        return self._request_to("/search") | {"status": 400, "query": query}

    @property
    def incidents(self) -> dict[str, Callable[[], Request]]:
        return {
            "credential stuffing": self.credential_stuffing,
            "a slow checkout": self.slow_checkout,
            "a bulk download of orders": self.bulk_download,
            "an injection probe": self.injection_probe,
        }

    def _request_to(self, path: str) -> Request:
        while (request := self.request())["path"] != path:
            pass
        return request

    def _pick(self, weights: dict[Any, int]) -> Any:
        return self._random.choices(list(weights), list(weights.values()))[0]
