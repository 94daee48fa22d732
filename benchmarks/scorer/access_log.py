"""A made-up access log of a web shop, with a few requests that no ordinary client sends."""

import random
from itertools import accumulate

import orjson

from rulecast_stream.core.time import to_iso

_EVENTS = 100_000
_ODD_SHARE = 0.002
_FIRST_MS, _MS_APART = 1_800_000_000_000, 2500

# Method, URL, weight, and the usual seconds and bytes.
_PAGES = (
    ("GET", "/", 10, 0.03, 18_000),
    ("GET", "/assets/bundle.{file}.js", 14, 0.004, 90_000),
    ("GET", "/media/items/{item}.webp", 20, 0.006, 40_000),
    ("GET", "/items/{item}", 18, 0.05, 30_000),
    ("GET", "/items/{item}/reviews?page={page}", 6, 0.08, 12_000),
    ("GET", "/departments/{word}?sort=price&page={page}", 9, 0.07, 25_000),
    ("GET", "/find?q={word}+{other}", 8, 0.12, 22_000),
    ("GET", "/api/v2/customers/{customer}/basket", 6, 0.02, 900),
    ("POST", "/api/v2/customers/{customer}/basket/items", 4, 0.06, 400),
    ("POST", "/api/v2/sessions", 2, 0.15, 300),
    ("POST", "/api/v2/payments", 2, 0.6, 700),
    ("GET", "/api/v2/invoices/{customer}.pdf", 1, 2.5, 400_000),
)
_ODD_URLS = ("/.git/config", "/find?q=%27+or+1%3D1--", "/media/items/../../etc/passwd", "/wp.php")
_WORDS = (
    *("lamps", "rugs", "chairs", "kitchen", "garden", "toys"),
    *("tools", "books", "shoes", "coats", "bags", "sale"),
)
_WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko)"
_AGENTS = (
    *[f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {_WEBKIT} Chrome/{{0}}.0.0.0 Safari/537.36"] * 4,
    *[f"Mozilla/5.0 (Linux; Android 10; K) {_WEBKIT} Chrome/{{0}}.0.0.0 Mobile Safari/537.36"] * 3,
    f"Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) {_WEBKIT} Version/{{0}} Safari/604.1",
    "Mozilla/5.0 (X11; Linux x86_64; rv:{0}.0) Gecko/20100101 Firefox/{0}.0",
    "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
    "ShopApp/{0}.1 (Android)",
)


def request_events(*, distinct: bool = False) -> list[bytes]:
    """With `distinct`, ids hardly repeat and every URL has a tracking parameter."""
    chance = random.Random(0)
    weights = list(accumulate(page[2] for page in _PAGES))

    def some_id(count: int) -> int:
        return 1000 + (chance.getrandbits(30) if distinct else int(count ** chance.random()))

    events = []
    for number in range(_EVENTS):
        method, template, _, seconds, size = chance.choices(_PAGES, cum_weights=weights)[0]
        word, other = chance.sample(_WORDS, 2)
        ids = {"item": some_id(2000), "customer": some_id(5000), "file": some_id(8)}
        url = template.format(word=word, other=other, page=1 + int(chance.expovariate(1)), **ids)
        if distinct:
            url += f"{'&' if '?' in url else '?'}ref={chance.randbytes(6).hex()}"
        agent = chance.choice(_AGENTS).format(140 - int(chance.expovariate(0.2)))
        status = chance.choices((200, 304, 404, 500), (930, 55, 12, 3))[0]
        # Only after the days that the rules are learned from.
        if number > _EVENTS / 2 and chance.random() < 2 * _ODD_SHARE:
            url, agent, status = chance.choice(_ODD_URLS), "probe/1.0", 404
        event = {
            "time": to_iso(_FIRST_MS + number * _MS_APART),
            "client_ip": "198.18.{}.{}".format(*chance.randbytes(2)),
            "method": method,
            "url": url,
            "status": status,
            "bytes": round(size * chance.lognormvariate(0, 0.4)),
            "seconds": round(seconds * chance.lognormvariate(0, 0.5), 4),
            "country": chance.choices(("DE", "FR", "NL", "ES", "IT"), (9, 6, 3, 2, 1))[0],
            "user_agent": agent,
            "request_id": chance.randbytes(16).hex(),
        }
        events.append(orjson.dumps(event))
    return events
