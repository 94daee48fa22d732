"""The drills: each site's routes, its harmless changes, and what is planted in it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.drills.shapes import PROXIES, PROXY_BLOCK, Shapes
from benchmarks.drills.traffic import (
    BROWSERS,
    CRAWLER,
    DAY,
    HOUR,
    MINUTE,
    MONITOR,
    PARTNER,
    SCRIPT,
    Route,
    Traffic,
)

_SAAS = {
    "login": Route("POST /oauth/token", 0, 180, 900, 0.07, 401),
    "list": Route("GET /v3/workspaces/{}/tasks", 26, 90, 14_000),
    "read": Route("GET /v3/tasks/{}", 22, 35, 2200, 0.015),
    "write": Route("PATCH /v3/tasks/{}", 12, 70, 600, 0.02, 409),
    "feed": Route("GET /v3/inbox?cursor={}", 17, 50, 5200),
    "search": Route("GET /v3/lookup?term=w{}", 12, 240, 8000),
    "file": Route("GET /v3/documents/{}/download", 6, 400, 310_000, 0.01, 403),
    "redeem": Route("POST /v3/vouchers/{:08d}/redeem", 0.5, 120, 300, 0.15),
    "join": Route("POST /v3/registrations", 0.5, 300, 500, 0.1, 422),
    "pay": Route("POST /v3/billing/charges", 2, 800, 700, 0.06, 402, has_card=True),
    "sync": Route("PUT /v3/partners/records/{}", 0, 45, 200, 0.02, 409),
    "ping": Route("GET /-/alive", 0, 2, 20, 0),
    "new": Route("GET /v3/timelines/{}", 0, 130, 9000),
    "stray": Route("GET /backup{}.zip", 0, 3, 160, 1),
}
_LIBRARY = {
    "login": Route("POST /members/signin", 0, 220, 1500, 0.08, 401),
    "list": Route("GET /shelf/{}", 20, 110, 41_000),
    "read": Route("GET /title/{}/details", 30, 80, 28_000, 0.01),
    "cover": Route("GET /covers/{}.avif", 30, 8, 52_000, 0.01),
    "search": Route("GET /catalogue?words=t{}", 12, 300, 33_000),
    "write": Route("POST /loans/{}/renew", 5, 150, 900, 0.03, 409),
    "reset": Route("POST /members/forgotten", 0.3, 200, 1200),
    "pay": Route("POST /fees/settle", 2, 900, 1100, 0.05, 402, has_card=True),
    "ping": Route("GET /heartbeat", 0, 2, 20, 0),
    "stray": Route("GET /old{}/setup.cgi", 0, 3, 160, 1),
}
_HOSTS = {
    "login": Route("password vpn-gateway", 10, refused=0.06, refusal=401),
    "mail": Route("password imap-1", 30, refused=0.02, refusal=401),
    "sso": Route("kerberos directory-1", 40, refusal=401),
    "ssh": Route("publickey bastion", 15, refused=0.02, refusal=401),
    "otp": Route("otp vpn-gateway", 5, refused=0.05, refusal=401),
    "any": Route("password node-{}", 0, refusal=401),
}


def _site(seed: Sequence[int], routes: dict[str, Route], days: float, count: int) -> Traffic:
    """With a health check, a polite crawler, and the stray probes that any public site gets."""
    site = Traffic(seed, routes, days * DAY, people=count // 45)
    site.add_ordinary(count)
    checks, strays = np.arange(0, site.seconds, 5 * MINUTE), count // 700
    crawls, spiders = site.times(0, days * 1440, count // 40), site.addresses(1)[0] ^ np.arange(3)
    crawler = {"client": site.pick(spiders, len(crawls)), "item": site.pick(20_000, len(crawls))}
    site.add(
        site.requests(crawls, "read", agent=CRAWLER, **crawler),
        site.requests(checks, "ping", client=site.addresses(1)[0], agent=MONITOR),
        _sent(site, 0, days * 1440, strays, "stray", strays // 2, item=site.pick(30, strays)),
    )
    return site


def _sent(
    site: Traffic, start: float, minutes: float, count: int, route: str, senders: int, **given: Any
) -> pd.DataFrame:
    """Requests from new addresses, which look like browsers in the usual countries and two more."""
    sender = site.pick(senders, count)
    disguise = {
        "client": site.addresses(senders, 0.15)[sender],
        "agent": site.pick(BROWSERS, senders)[sender],
        "country": site.pick(10, senders)[sender],
    }
    return site.requests(site.times(start, minutes, count), route, **disguise | given)


def _guesses(
    site: Traffic, start: float, minutes: float, count: int, senders: int, **given: Any
) -> pd.DataFrame:
    usual = {"account": site.accounts(count, 0.6), "status": site.pick([401, 200], count, [200, 1])}
    return _sent(site, start, minutes, count, given.pop("route", "login"), senders, **usual | given)


def _walk(
    site: Traffic, start: float, minutes: float, count: int, route: str, senders: int, **given: Any
) -> pd.DataFrame:
    return _sent(site, start, minutes, count, route, senders, item=np.arange(count) + 500, **given)


def saas(seed: Sequence[int]) -> Traffic:
    site = _site(seed, _SAAS, 7, 195_000)
    at, partner = site.at, {"client": site.addresses(1)[0], "agent": PARTNER, "account": 9**7}
    site.add(*(site.requests(site.times(at(d, 2), 25, 1500), "sync", **partner) for d in range(7)))
    site.add(site.visits(site.times(at(5, 17), 150, 900), 0.8, landing="join"))  # A campaign.
    launched = site.during(at(4, 6), 3 * 1440, "feed") & (site.events.account % 3 == 0)
    site.events.loc[launched, "route"] = site.index("new")

    site.attack("password spraying", "ticket page", _guesses(site, at(2, 9), 90, 700, 3))
    timeouts = {"status": 504, "ms": (10_000, 10_040), "size": 160}
    site.fault("dependency times out", site.during(at(2, 14), 35, "search"), 0.8, **timeouts)
    victim = _guesses(site, at(2, 20), 40, 400, 250, account=17, status=401)
    site.attack("one account, many addresses", "ticket page", victim, blamed="account")
    misses = site.pick([404, 200], 900, [99, 1])
    vouchers = _walk(site, at(3, 3), 30, 900, "redeem", 1, status=misses)
    site.attack("voucher enumeration", "ticket", vouchers)
    site.fault("empty answers with 200", site.during(at(3, 10), 40, "list"), size=2, status=200)
    fresh = site.accounts(600, 1)
    joins = _sent(site, at(3, 18), 60, 600, "join", 1, account=fresh, status=200)
    site.attack("sign-up abuse", "ticket", joins)
    site.drop("one country lost", site.during(at(4, 10), 120) & (site.events.country == 1))
    stuck = site.events[site.during(at(4, 16), 20, "write")]
    stuck = stuck.loc[stuck.index.repeat(30)].assign(status=429, size=160, ms=4)
    retries = stuck.assign(time=stuck.time + site.rng.uniform(0, 60, len(stuck)))
    site.attack("retry storm", "page", retries.astype(site.events.dtypes), blamed=None)
    is_down = (site.events.time - (start := at(5, 10))) % (14 * MINUTE) < 4 * MINUTE
    site.fault("flapping outage", site.during(start, 100) & is_down, 0.7, status=502, size=160)
    documents = _walk(site, start := at(6, 13), 40, 1500, "file", 1, account=41, status=200)
    site.attack("at once: documents walked", "ticket", documents)
    site.fault("at once: reads fail", site.during(start + 120, 30, "read"), 0.7, status=500)
    return site


def scattered(seed: Sequence[int]) -> Traffic:
    site = _site(seed, _LIBRARY, 7, 200_000)
    at = site.at
    site.add(site.visits(site.times(at(4, 18), 120, 1000), 0.9, landing="list"))  # In the news.
    site.attack("a new address a guess", "page", _guesses(site, at(2, 11), 45, 1500, 20_000))
    site.attack("two guesses a minute", "page", _guesses(site, at(3, 1), 480, 960, 400))
    cards = {"card": site.accounts(300, 1), "status": site.pick([402, 200], 300, [9, 1])}
    site.attack("cards from 150", "page", _sent(site, at(3, 15), 100, 300, "pay", 150, **cards))
    hosts = site.addresses(1, 1)[0] ^ site.pick(1 << 24, 800)
    rotating = _guesses(site, at(4, 8), 40, 800, 1, client=hosts)
    site.attack("rotating within a /64", "ticket page", rotating)
    hosts = site.addresses(1)[0] & ~255 | site.pick(200, 5000)
    scraping = _walk(site, at(5, 3), 180, 5000, "read", 1, client=hosts)
    site.attack("scraping from a /24", "ticket page", scraping)
    resets = _sent(site, at(5, 14), 60, 500, "reset", 350, account=site.accounts(500))
    site.attack("reset mails from 350", "page", resets)
    site.attack("one slow guesser", "ticket", _guesses(site, at(6, 2), 600, 200, 1))
    site.attack("search flood", "page", _walk(site, at(6, 17), 15, 9000, "search", 3000))
    return site


def proxied(seed: Sequence[int]) -> Traffic:
    site = _site(seed, _LIBRARY, 5, 150_000)
    at, framed = site.at, [int(site.people.client[person]) for person in (0, 1)]
    site.innocent = [*framed, *PROXIES.tolist()]
    site.attack("stuffing", "ticket", _guesses(site, at(2, 9), 20, 800, 1))
    framing = _guesses(site, at(2, 16), 20, 800, 1, forged=framed[0])
    site.attack("header names a customer", "ticket", framing)
    noise = _walk(site, at(3, 5), 40, 4000, "read", 1, forged=site.addresses(4000))
    site.attack("a new header each time", "ticket", noise)
    site.fault("search fails", site.during(at(3, 13), 30, "search"), 0.8, status=503, size=160)
    direct = _walk(site, at(4, 4), 10, 700, "stray", 1, forged=-framed[1], agent=SCRIPT)
    site.attack("round the proxy, framing", "ticket", direct)
    site.attack("botnet", "page", _guesses(site, at(4, 15), 30, 1500, 600))
    return site


def proxied_unset(seed: Sequence[int]) -> Traffic:
    """Nobody can tell one client from many here, but nobody may be framed."""
    site = proxied(seed)
    for planted in site.planted:
        planted.blamed, planted.severities = None, sorted({"page", *planted.severities})
    return site


def first_day(seed: Sequence[int]) -> Traffic:
    site = _site(seed, _SAAS, 0.75, 120_000)
    site.attack("stuffing from the start", "ticket", _guesses(site, 0, 50, 1500, 1))
    site.attack(
        "scan in the first hour", "ticket", _walk(site, site.at(0, 0.5), 8, 600, "stray", 1)
    )
    site.attack("botnet in the third hour", "page", _guesses(site, site.at(0, 2.5), 25, 1200, 500))
    site.fault("lists fail", site.during(site.at(0, 6), 20, "list"), 0.6, status=500, size=160)
    site.attack("scraper", "ticket", _walk(site, site.at(0, 9), 45, 5000, "read", 1))
    site.attack("the botnet returns", "page", _guesses(site, site.at(0, 13), 25, 1200, 500))
    site.fault("slow search", site.during(site.at(0, 16), 25, "search"), ms=(4000, 9000))
    return site


def tiny(seed: Sequence[int]) -> Traffic:
    site = _site(seed, _LIBRARY, 14, 25_000)
    at = site.at
    site.add(site.visits(site.times(at(9, 18), 180, 150), 0.95, landing="read"))  # A newsletter.
    site.attack("brute force", "ticket", _guesses(site, at(4, 3), 15, 200, 1))
    site.attack("scan", "ticket", _walk(site, at(6, 22), 3, 120, "stray", 1, agent=SCRIPT))
    site.fault("all fails", site.during(at(8, 13), 60), status=500, size=160)
    site.attack("scraper", "ticket", _walk(site, at(10, 7), 60, 1200, "read", 1))
    site.attack("small botnet", "page", _guesses(site, at(11, 19), 40, 150, 60))
    site.drop("silence", site.during(at(12, 10), 6 * 60))
    return site


def firehose(seed: Sequence[int]) -> Traffic:
    site = Traffic(seed, _SAAS, 16 * MINUTE, people=3_000_000)
    site.add_ordinary(20_000 * 16 * MINUTE)
    site.attack("stuffing", "ticket", _guesses(site, 5.3 * MINUTE, 4, 12_000, 1))
    site.attack("scraper", "ticket", _walk(site, 7.6 * MINUTE, 6, 70_000, "read", 1))
    vouchers = _walk(site, 10.2 * MINUTE, 4, 60_000, "redeem", 15_000, status=404)
    site.attack("botnet on vouchers", "page", vouchers)
    site.fault("payments fail", site.during(12.5 * MINUTE, 3, "pay"), 0.4, status=503, size=160)
    return site


def sign_ins(seed: Sequence[int]) -> Traffic:
    site = Traffic(seed, _HOSTS, 7 * DAY, people=2500)
    site.add_ordinary(150_000, stranger_share=0)
    at, backup = site.at, {"client": site.addresses(1)[0], "account": 9**7}
    stale = {"client": site.people.client[900], "account": 900, "status": 401}
    site.add(
        site.requests(np.arange(0, site.seconds, MINUTE), "ssh", **backup),
        site.requests(np.arange(0, site.seconds, HOUR / 4), "mail", **stale),  # An old password.
    )
    site.attack(
        "brute force", "ticket", _guesses(site, at(2, 4), 20, 900, 1, account=3, status=401)
    )
    site.attack("spraying", "ticket", _guesses(site, at(3, 1), 180, 400, 1, status=401))
    site.fault("directory down", site.during(at(3, 13), 25, "sso"), 0.9, status=401)
    site.attack("botnet on mail", "page", _guesses(site, at(4, 9), 60, 1200, 500, route="mail"))
    broken = np.where(np.arange(330) < 300, 401, 200)
    takeover = _guesses(site, at(5, 2), 30, 330, 1, account=55, status=broken, country=8)
    site.attack("takeover", "page", takeover)
    spread = _walk(site, at(5, 21), 20, 250, "any", 1, account=77)
    site.attack("one account, 250 hosts", "ticket page", spread, blamed="account")
    site.drop("log stops", site.during(at(6, 12), 45))
    return site


class Drill(NamedTuple):
    make: Callable[[Sequence[int]], Traffic]
    shape: Callable[[Shapes], dict[str, Any]]
    file: str = "events.jsonl"
    settings: str = ""


DRILLS = {
    "saas": Drill(saas, Shapes.nested),
    "scattered": Drill(scattered, Shapes.gateway),
    "proxy": Drill(proxied, Shapes.proxied, settings=f'trusted_proxies = ["{PROXY_BLOCK}"]\n'),
    "proxy_unset": Drill(proxied_unset, Shapes.proxied),
    "first_day": Drill(first_day, Shapes.gateway),
    "tiny": Drill(tiny, Shapes.plain, "events.csv"),
    "firehose": Drill(firehose, Shapes.edge, "events.parquet"),
    "sign_ins": Drill(sign_ins, Shapes.sign_ins),
}
