"""Made-up requests to a web shop: ordinary ones, and those of attacks and faults."""

import random
from typing import Any, NamedTuple

from rulecast_stream.core.time import now_ms, to_iso

Request = dict[str, Any]


class _Endpoint(NamedTuple):
    method: str
    path: str
    weight: int
    latency_ms: int
    response_bytes: int


class _Visitor(NamedTuple):
    account: str
    client: dict[str, str]


_ENDPOINTS = (
    _Endpoint("GET", "/", 21, 25, 18_000),
    _Endpoint("GET", "/product", 35, 45, 32_000),
    _Endpoint("GET", "/search", 18, 90, 24_000),
    _Endpoint("GET", "/orders", 6, 70, 9_000),
    _Endpoint("POST", "/cart", 9, 60, 1_200),
    _Endpoint("POST", "/login", 5, 140, 600),
    _Endpoint("POST", "/checkout", 6, 260, 2_400),
)
_COUNTRIES = {"DE": 34, "FR": 22, "NL": 14, "ES": 12, "IT": 10, "PL": 8}
_AGENTS = {"Chrome": 48, "Safari": 26, "ShopApp": 16, "Firefox": 10}
_STATUSES = {200: 955, 304: 20, 404: 15, 500: 10}
_WORDS = ("red", "wool", "linen", "large", "lamp", "chair", "mug", "boots", "kettle", "rug", "oak")
_CUSTOMERS, _BOTS = 50_000, 5000
_VISITORS_AT_ONCE = 40
_REQUESTS_A_VISIT = 8
_MISTYPED_PASSWORDS = 0.06


class Shop:
    """Its customers come, send a few requests and leave. No event holds a count or a label."""

    def __init__(self, seed: int | None = None) -> None:
        self._random = random.Random(seed)
        self._visitors = [self._customer() for _ in range(_VISITORS_AT_ONCE)]

    def request(self) -> Request:
        rng = self._random
        place = rng.randrange(_VISITORS_AT_ONCE)
        if rng.random() < 1 / _REQUESTS_A_VISIT:
            self._visitors[place] = self._customer()
        endpoint = rng.choices(_ENDPOINTS, [each.weight for each in _ENDPOINTS])[0]
        return self._request_to(endpoint.path, self._visitors[place])

    def credential_stuffing(self) -> Request:
        client = {"address": "203.0.113.7", "country": "NL", "agent": "python-requests"}
        return self._guess(client)

    def botnet_guess(self) -> Request:
        """From one of thousands of addresses, each of which looks like a customer's."""
        return self._guess(_visitor(_CUSTOMERS + self._random.randrange(_BOTS)).client)

    def during_checkout_outage(self) -> Request:
        request = self.request()
        timeout = {"status": 504, "latency_ms": self._random.randint(15_000, 15_900)}
        return request | timeout if request["path"] == "/checkout" else request

    def bulk_download(self) -> Request:
        size = self._random.randint(40_000_000, 90_000_000)
        request = self._request_to("/orders", self._customer())
        return request | {"status": 200, "response_bytes": size, "latency_ms": size // 20_000}

    def injection_probe(self) -> Request:
        query = "lamp' UNION SELECT " + "NULL, " * self._random.randint(150, 300)
        return self._request_to("/search", self._customer()) | {"status": 400, "query": query}

    def _customer(self) -> _Visitor:
        return _visitor(self._random.randrange(_CUSTOMERS))

    def _guess(self, client: dict[str, str]) -> Request:
        victim = self._customer().account
        return self._request_to("/login", _Visitor(victim, client)) | {"status": 401}

    def _request_to(self, path: str, visitor: _Visitor) -> Request:
        rng = self._random
        endpoint = next(each for each in _ENDPOINTS if each.path == path)
        is_mistyped = path == "/login" and rng.random() < _MISTYPED_PASSWORDS
        request: Request = {
            "request_id": f"{rng.getrandbits(64):016x}",
            "time": to_iso(now_ms()),
            "method": endpoint.method,
            "path": path,
            "status": 401 if is_mistyped else _pick(rng, _STATUSES),
            "latency_ms": round(endpoint.latency_ms * rng.lognormvariate(0, 0.4)),
            "response_bytes": round(endpoint.response_bytes * rng.lognormvariate(0, 0.3)),
            "account": visitor.account,
            "client": dict(visitor.client),
            "headers": {"cookie": f"session={rng.getrandbits(48):012x}"},
        }
        if path == "/search":
            request["query"] = " ".join(rng.sample(_WORDS, rng.randint(2, 5)))
        return request


def _visitor(number: int) -> _Visitor:
    """The same for the same number. Addresses lie in 198.18.0.0/15, which is kept for tests."""
    rng = random.Random(number)
    address = f"198.{rng.choice([18, 19])}.{rng.randrange(256)}.{rng.randrange(1, 255)}"
    client = {"address": address, "country": _pick(rng, _COUNTRIES), "agent": _pick(rng, _AGENTS)}
    return _Visitor(f"customer-{number:05d}", client)


def _pick(rng: random.Random, weights: dict[Any, int]) -> Any:
    return rng.choices(list(weights), list(weights.values()))[0]
