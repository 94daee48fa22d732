"""Hand-tuned loops that count what the watcher counts. Each runs as a process, until SIGTERM.

They know the fields' names and that times are ISO text in UTC. They hold only the latest minutes
and judge nothing. They also hide no secret, and lose their counts in a crash.
"""

import gc
import json
import sys
from bisect import bisect
from collections import defaultdict
from pathlib import Path

import orjson

from benchmarks.scorer.peers import consume_until_stopped, floor
from rulecast_stream.columns.request_parts import family_of, punctuation_of, route_of

__all__ = ["floor", "profiles", "totals"]

_EDGES = [float(f"{m}e{e}") for e in range(-4, 8) for m in (1, 2, 5)]
_OPEN_MINUTES = 3


class Memo(dict):
    def __init__(self, read) -> None:
        self._read = read

    def __missing__(self, text):
        value = self[text] = self._read(text)
        return value


class Minutes(Memo):
    """Each minute's counts. The oldest are dropped."""

    def __missing__(self, minute):
        if len(self) >= _OPEN_MINUTES:
            del self[min(self)]
        return super().__missing__(minute)


def _read_url(url: str) -> tuple[str, tuple[str, ...]]:
    return route_of(url), tuple(punctuation_of(url))


def totals(job: dict) -> None:
    """Only the events for each minute and combination of values, in one dict."""
    urls, families, loads = Memo(_read_url), Memo(family_of), orjson.loads
    minutes = Minutes(lambda _: {})

    def handle(messages, _):
        for message in messages:
            event = loads(message.value())
            counts = minutes[event["time"][:16]]
            key = (
                event["client_ip"],
                event.get("account"),
                event.get("card"),
                urls[event["url"]],
                event["status"],
                event["country"],
                families[event["user_agent"]],
                bisect(_EDGES, event["seconds"]),
                bisect(_EDGES, event["bytes"]),
            )
            counts[key] = counts.get(key, 0) + 1

    consume_until_stopped(job, handle)


def profiles(job: dict) -> None:
    """For each minute: every address's, network's and account's measures, and each slice's clients.

    Longer windows, and the slices of the whole site, could be worked out from these, and are not.
    """
    urls, families, loads = Memo(_read_url), Memo(family_of), orjson.loads

    def by_trait():
        return tuple(defaultdict(set) for _ in range(5))

    # Events, routes and the other party are for everyone; the rest is kept only where it happens.
    minutes = Minutes(lambda _: ({}, {}, {}, defaultdict(by_trait), {}, defaultdict(set)))

    def handle(messages, _):
        for message in messages:
            event = loads(message.value())
            addresses, networks, accounts, slices, counts, seen = minutes[event["time"][:16]]
            address, account, status = event["client_ip"], event.get("account"), event["status"]
            network, country = address.rpartition(".")[0], event["country"]
            route, marks = urls[event["url"]]
            if (of_address := addresses.get(address)) is None:
                of_address = addresses[address] = [0, set(), set()]
            of_address[0] += 1
            of_address[1].add(route)
            if (of_network := networks.get(network)) is None:
                of_network = networks[network] = [0, set(), set(), set()]
            of_network[0] += 1
            of_network[1].add(route)
            of_network[3].add(address)
            if account:
                of_address[2].add(account)
                of_network[2].add(account)
                if (of_account := accounts.get(account)) is None:
                    of_account = accounts[account] = [0, set(), set(), set()]
                of_account[0] += 1
                of_account[1].add(route)
                of_account[2].add(address)
                of_account[3].add(country)
            if (card := event.get("card")) or 400 <= status < 500:
                for entity in (address, network, account):
                    if card:
                        seen[entity, "cards"].add(card)
                    if 400 <= status < 500:
                        counts[entity, status] = counts.get((entity, status), 0) + 1
                        seen[entity, status].add(route if status == 404 else (address, account))
            statuses, latencies, sizes, countries, agents = slices[route]
            statuses[status].add(address)
            latencies[bisect(_EDGES, event["seconds"])].add(address)
            sizes[bisect(_EDGES, event["bytes"])].add(address)
            countries[country].add(address)
            agents[families[event["user_agent"]]].add(address)
            for mark in marks:
                seen[mark].add(address)

    consume_until_stopped(job, handle)


if __name__ == "__main__":
    gc.disable()  # Nothing here makes a cycle, and the collector would walk every set.
    globals()[sys.argv[1]](json.loads(Path(sys.argv[2]).read_text()))
