"""Telling whether the client field holds proxies, each of which stands for many people."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from rulecast_stream.columns.addresses import address_of, block_of
from rulecast_stream.columns.columns import Columns
from rulecast_stream.config.roles import Roles
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.roles.addresses import without_port
from rulecast_trainer.features.roles.choice import refused_rows
from rulecast_trainer.features.roles.probe import FieldProbe

_MAX_ROWS = 5000
_MIN_PEOPLE = 4  # Agents or accounts at one address. A household has fewer.
_MIN_EVENTS = 4  # With fewer, an address cannot show that it is one person's.
_MAX_PROBES = 8  # Private addresses that check the site's health, and so reach it directly.
_FEW_ADDRESSES, _MANY_REQUESTS = 4, 1000
# As RFC 1918, 4193 and 6598 define them. Python counts the blocks for examples as private too.
_PRIVATE_BLOCKS = (
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "fc00::/7",
    "::1",
)
_block_of = cache(block_of)


def find_proxies(columns: Columns, roles: Roles, min_share: float = 0.5) -> list[str]:
    """The proxies, busiest first, if `min_share` of the events come through them. Else none.

    Addresses are counted as well as events, and refused events not at all, so that no attacker
    can make a site seem to be behind a proxy and thereby stop its addresses being judged.
    """
    if roles.client not in columns.slots:
        return []
    status, outcome = (
        FieldProbe(FieldSample(columns, field)) if field in columns.slots else None
        for field in (roles.status or "", roles.outcome or "")
    )
    rows = np.flatnonzero(~refused_rows(columns.rows, status, outcome))
    fields = roles.client, roles.forwarded, roles.agent, roles.account
    sample = columns.take(
        rows[:: len(rows) // _MAX_ROWS + 1],
        [each for each in dict.fromkeys(fields) if each in columns.slots],
    )
    clients, forwarded, agents, accounts = (_texts(sample, field) for field in fields)
    hosts = {text: without_port(text) for text in set(clients) if text}
    rows_of = defaultdict(list)
    for row, text in enumerate(clients):
        if text:
            rows_of[hosts[text]].append(row)
    events = Counter({host: len(rows) for host, rows in rows_of.items()})
    busiest = [host for host, _ in events.most_common()]
    if not any([*forwarded, *agents, *accounts]):
        is_few = len(busiest) <= _FEW_ADDRESSES and events.total() >= _MANY_REQUESTS
        return busiest if roles.url and is_few and all(map(is_private, busiest)) else []

    def is_shared(host: str) -> bool:
        rows = rows_of[host]
        relayed = sum(bool(chain := forwarded[row]) and host not in _hops(chain) for row in rows)
        people = ({names[row] for row in rows} - {""} for names in (agents, accounts))
        return 2 * relayed >= len(rows) or max(map(len, people)) >= _MIN_PEOPLE

    if not (proxies := list(filter(is_shared, busiest))):
        return []
    shared = set(proxies)
    direct = [host for host in busiest if host not in shared and events[host] >= _MIN_EVENTS]
    probes = set([host for host in direct if is_private(host)][:_MAX_PROBES])
    through = sum(events[host] for host in proxies)
    others = events.total() - sum(events[host] for host in probes)
    # A CDN has many addresses that were seen too seldom to tell, but one attacker must not pass.
    unknown = len(busiest) - len(proxies) - len(direct)
    # Beside a private proxy, a few public addresses are monitors. No outsider has a private one.
    monitors = _MAX_PROBES if all(map(is_private, proxies)) else 0
    is_outnumbered = len(direct) - max(len(probes), monitors) >= len(proxies) or unknown > 5 * len(
        proxies
    )
    is_minor = through < min_share * others or through < 0.1 * events.total()
    return [] if is_outnumbered or is_minor else proxies


def _texts(columns: Columns, field: str | None) -> Sequence[str]:
    if field not in columns.slots:
        return [""] * columns.rows
    return ["" if text in (None, "-") else text for text in columns.as_texts(field).to_pylist()]


def _hops(chain: str) -> list[str]:
    return [without_port(hop.strip()) for hop in chain.split(",")]


def is_in_blocks(host: str, blocks: Sequence[str]) -> bool:
    address = address_of(host)
    return address is not None and any(
        first <= address <= last for first, last in map(_block_of, blocks)
    )


def is_private(host: str) -> bool:
    return is_in_blocks(host, _PRIVATE_BLOCKS)
