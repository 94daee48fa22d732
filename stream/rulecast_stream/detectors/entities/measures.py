"""What a profile measures, and over which trailing windows."""

from typing import Literal, NamedTuple

from rulecast_stream.windows import dimensions as dim

WINDOWS = {"1m": 60, "5m": 300, "1h": 3600, "6h": 6 * 3600, "1d": 24 * 3600}  # In seconds.
MINUTE, FIVE_MINUTES, HOUR, SIX_HOURS, DAY = range(len(WINDOWS))

# What may be true of a row of activity, as bits.
FAILED, REFUSED, NOT_FOUND, ODD, FLAGGED, FIRST = (1 << bit for bit in range(6))


class Measure(NamedTuple):
    name: str
    # What an entity did, around the figure, and the title of a finding.
    phrase: str
    title: str
    floor: float  # The least limit for one minute, however little the others do.
    total: Literal["count", "distinct", "sum"] = "count"
    source: str = ""  # The dimension, or the field of a sum.
    flag: int = 0  # It reads only the rows that have this bit.
    is_volume: bool = False  # Ordinary clients differ widely in it.


EVENTS = Measure("events", "sent {} requests", "Heavy traffic", 60, is_volume=True)
FAILURES = Measure("failures", "failed {} requests", "Failed requests", 12, flag=FAILED)
REFUSALS = Measure("refusals", "had {} requests refused", "Refused requests", 6, flag=REFUSED)
ODD_URLS = Measure("odd_urls", "sent {} URLs with rare punctuation", "Odd URLs", 2, flag=ODD)
RULE_HITS = Measure("rule_hits", "matched rules {} times", "Rule hits", 15, flag=FLAGGED)
ROUTES = Measure(
    "routes", "asked for {} routes", "Crawling", 50, "distinct", dim.ROUTE, is_volume=True
)
UNKNOWN_ROUTES = Measure(
    "unknown_routes", "asked for {} unknown routes", "Scanning", 5, "distinct", dim.ROUTE, NOT_FOUND
)
TARGETS = Measure(
    "targets", "reached {} targets", "Many targets", 20, "distinct", dim.TARGET, is_volume=True
)
CARDS = Measure("cards", "used {} cards", "Many cards", 3, "distinct", dim.CARD)
ACCOUNTS = Measure("accounts", "used {} accounts", "Many accounts", 5, "distinct", dim.ACCOUNT)
REFUSED_ACCOUNTS = Measure(
    "refused_accounts",
    "was refused for {} accounts",
    "Account guessing",
    3,
    "distinct",
    dim.ACCOUNT,
    REFUSED,
)
ADDRESSES = Measure(
    "addresses", "was used from {} addresses", "Many addresses", 5, "distinct", dim.ADDRESS
)
REFUSED_ADDRESSES = Measure(
    "refused_addresses",
    "was refused at {} addresses",
    "Guessing from many addresses",
    3,
    "distinct",
    dim.ADDRESS,
    REFUSED,
)
NEW_COUNTRIES = Measure(
    "new_countries", "was used from {} new countries", "New countries", 3, "distinct", dim.COUNTRY
)

# A finding is about the first of these that is past its limit, so the most telling come first.
BUILT_IN_MEASURES = (
    CARDS,
    REFUSED_ACCOUNTS,
    REFUSED_ADDRESSES,
    UNKNOWN_ROUTES,
    ODD_URLS,
    REFUSALS,
    FAILURES,
    ACCOUNTS,
    ADDRESSES,
    TARGETS,
    RULE_HITS,
    EVENTS,
    ROUTES,
)
