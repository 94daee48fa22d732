"""How each site writes its log: its fields' names, nesting and types."""

from collections.abc import Callable
from ipaddress import ip_address
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.drills.traffic import HOUR, IPV6, NEWER_APP, Route

START = 1_772_409_600  # A Monday at 00:00 UTC.
PROXY_BLOCK = "185.212.44.0/24"
PROXIES = int(ip_address("185.212.44.10")) + np.arange(12)
DEPLOY = 85 * HOUR
_COUNTRIES = ["US", "GB", "CA", "AU", "IE", "IN", "NZ", "ZA", "VN", "BR"]
_WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko)"
_AGENTS = [
    f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {_WEBKIT} Chrome/141.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_2 like Mac OS X) AppleWebKit/605.1.15 "
    "(KHTML, like Gecko) Version/18.2 Mobile/15E148 Safari/604.1",
    "Mozilla/5.0 (X11; Linux x86_64; rv:143.0) Gecko/20100101 Firefox/143.0",
    f"Mozilla/5.0 (Linux; Android 15; K) {_WEBKIT} Chrome/140.0.0.0 Mobile Safari/537.36",
    *("Fieldbook/7.3.1 okhttp/4.12.0", "Fieldbook/7.4.0 okhttp/4.12.0"),
    *("Apache-HttpClient/5.3 (Java/21)", "Blackbox-Exporter/0.25.0", "Go-http-client/2.0"),
    "Mozilla/5.0 (compatible; Lanternbot/3.1; +https://search.example/bot)",
]


def address_text(number: int) -> str:
    if number < IPV6:
        return str(ip_address(number))
    return str(ip_address(0x2A02 << 112 | (number - IPV6) >> 24 << 76 | number & 0xFFFFFF))


def user_name(number: int) -> str:
    return f"{'bcdfghjklmnprstw'[number % 16]}{'aeiou'[number % 5]}{number:x}"


def _texts(numbers: Any, write: Callable[[int], str]) -> pa.Array:
    """Each distinct number is written once. A negative one is null."""
    codes, distinct = pd.factorize(np.asarray(numbers))
    texts = [None if number < 0 else write(number) for number in distinct.tolist()]
    return pa.array(texts, pa.string()).take(codes)


def _nest(**fields: Any) -> pa.StructArray:
    return pa.StructArray.from_arrays([pa.array(v) for v in fields.values()], list(fields))


class Shapes:
    """Each public method gives the events' columns in one shape."""

    def __init__(self, events: pd.DataFrame, routes: list[Route]) -> None:
        self._events = events
        methods, paths = zip(*(route.text.split() for route in routes), strict=True)
        has_item = np.array(["{" in path for path in paths])[events.route]
        urls = (events.item * has_item).astype("int64") * 128 + events.route
        self._url = _texts(urls, lambda number: paths[number % 128].format(number // 128))
        self._method = _texts(events.route, methods.__getitem__)
        self._client = _texts(events.client, address_text)
        self._country = _texts(events.country, _COUNTRIES.__getitem__)
        self._agent = _texts(events.agent, _AGENTS.__getitem__)
        self._epoch_ms = ((START + events.time.to_numpy()) * 1000).astype("int64")

    def nested(self) -> dict[str, Any]:
        events = self._events
        is_deployed = events.time > DEPLOY + events.ms % 10 * 60
        updated = is_deployed & (events.agent == NEWER_APP - 1) & (events.account % 3 > 0)
        agent = _texts(events.agent + updated, _AGENTS.__getitem__)
        email = _texts(events.account, lambda n: f"{user_name(n)}@mail{n % 7}.example")
        return {
            "ts": self._epoch_ms,
            "peer": _nest(addr=self._client, geo=_nest(cc=self._country)),
            "req": _nest(verb=self._method, uri=self._url, ua=agent),
            "res": _nest(code=_texts(events.status, str), length=events["size"], took=events.ms),
            "actor": _nest(email=email),
            "build": _texts(is_deployed.astype(int), ["r2291", "r2304"].__getitem__),
        }

    def gateway(self) -> dict[str, Any]:
        """Every value is text."""
        events = self._events
        return {
            "requestTime": self._time("%d/%b/%Y:%H:%M:%S +0000"),
            "sourceIp": self._client,
            "httpMethod": self._method,
            "resourcePath": self._url,
            "statusCode": _texts(events.status, str),
            "responseLatency": _texts(events.ms, str),
            "responseLength": _texts(events["size"], str),
            "userAgent": self._agent,
            "viewerCountry": self._country,
            "customerId": _texts(events.account, "cus_{:07d}".format).fill_null("-"),
            "cardFingerprint": _texts(events.card, lambda n: f"fp_{n * 2654435761 % 16**12:012x}"),
        }

    def proxied(self) -> dict[str, Any]:
        """`forged` is what a client put in the header; below 0, it also went round the proxy."""
        events = self._events
        is_direct = events.forged.to_numpy() < 0
        forged = _texts(events.forged.abs().replace(0, -1), address_text)
        chain = pc.coalesce(pc.binary_join_element_wise(forged, self._client, ", "), self._client)
        proxy = PROXIES[(events.client + events.time.astype(int) // 120) % len(PROXIES)]
        return {
            "time_iso8601": self._time("%Y-%m-%dT%H:%M:%S+00:00"),
            "remote_addr": _texts(np.where(is_direct, events.client, proxy), address_text),
            "http_x_forwarded_for": pc.if_else(is_direct, forged, chain),
            "remote_user": _texts(events.account, user_name).fill_null(""),
            "request": pc.binary_join_element_wise(self._method, self._url, "HTTP/1.1", " "),
            "status": events.status,
            "body_bytes_sent": events["size"],
            "request_time": _texts(events.ms, lambda ms: f"{ms / 1000:.3f}"),
            "http_user_agent": self._agent,
        }

    def plain(self) -> dict[str, Any]:
        """No account, country or latency."""
        return {
            "date": self._time("%Y-%m-%d %H:%M:%S"),
            "c-ip": self._client,
            "cs-method": self._method,
            "cs-uri": self._url,
            "sc-status": self._events.status,
            "sc-bytes": self._events["size"],
            "cs-user-agent": self._agent,
        }

    def edge(self) -> dict[str, Any]:
        events = self._events
        return {
            "EdgeStartTimestamp": pa.array(self._epoch_ms, pa.timestamp("ms", "UTC")),
            "ClientIP": self._client,
            "ClientCountry": pc.utf8_lower(self._country),
            "ClientRequestURI": self._url,
            "ClientRequestUserAgent": self._agent,
            "EdgeResponseStatus": events.status,
            "EdgeResponseBytes": events["size"],
            "OriginResponseDurationMs": events.ms,
            "UserID": pa.array(events.account, mask=events.account.to_numpy() < 0),
        }

    def sign_ins(self) -> dict[str, Any]:
        """Not web requests: a route's method is the way to sign in, and its path is the host."""
        events = self._events
        return {
            "when": self._epoch_ms / 1000,
            "mechanism": self._method,
            "server": self._url,
            "principal": _texts(events.account, user_name),
            "rhost": self._client,
            "origin_country": self._country,
            "result": _texts(events.status, lambda code: "ACCEPTED" if code < 400 else "DENIED"),
        }

    def _time(self, layout: str) -> pa.Array:
        return pc.strftime(pa.array(self._epoch_ms // 1000, pa.timestamp("s")), layout)
