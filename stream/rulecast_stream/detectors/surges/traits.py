"""The traits by which traffic is sliced, and what it takes for each to surge."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.detectors.surges.kernels import records as r


class Trait(NamedTuple):
    name: str
    limit: float  # The least score. By chance, a run reaches it about once in e ** limit.
    clients: int  # The fewest distinct ones.
    ratio: float  # The least odds, as a multiple of the usual.
    excess: float  # The least share of its parent's other clients that it has gained.
    burst: int  # Events with no client that prove as much as a client. A power of 2 sums exactly.
    is_fault: bool = False  # Whether it is harmful whatever else its clients do.


TRAITS = {
    r.ANY: Trait("clients", 20, 30, 4, 0.002, 8),
    r.ERROR: Trait("errors", 10.5, 3, 4, 0.01, 2, is_fault=True),
    r.ERROR_STATUS: Trait("error-status", 11.5, 3, 4, 0.01, 2, is_fault=True),
    r.FAILED: Trait("failures", 16, 8, 4, 0.03, 2, is_fault=True),
    r.FAILED_STATUS: Trait("failure-status", 16, 8, 4, 0.03, 2, is_fault=True),
    r.NOT_FOUND: Trait("not-found", 25, 25, 5, 0.08, 2, is_fault=True),  # Links break every day.
    r.REDIRECT: Trait("redirects", 25, 20, 8, 0.2, 8),
    r.SLOW: Trait("slow", 13, 3, 5, 0.02, 2, is_fault=True),
    r.LARGE: Trait("large", 18, 6, 10, 0.05, 4, is_fault=True),
    r.SMALL: Trait("small", 18, 6, 10, 0.05, 4, is_fault=True),
    r.MARK: Trait("punctuation", 18, 5, 10, 0.001, 2),
    r.RULE: Trait("rule", 18, 8, 8, 0.01, 4),
    r.COUNTRY: Trait("country", 25, 20, 8, 0.1, 32),
    r.AGENT: Trait("agent", 25, 20, 8, 0.1, 32),
}
# A route that used to answer, and now mostly does not, is more than a broken link.
_ROUTE_TRAITS = TRAITS | {r.NOT_FOUND: TRAITS[r.NOT_FOUND]._replace(clients=8, excess=0.6)}
PLACES = {r.SITE: "site", r.SECTION: "section", r.ROUTE: "route"}

_PLACE_LIMIT = 1.5  # There are many sections and routes, and so more chances.
_UNCALIBRATED = 1.4


class SliceKey(NamedTuple):
    kind: int
    code: int  # Of its section or route.
    value: int

    @property
    def place(self) -> int:
        return self.kind >> r.TRAIT_BITS

    @property
    def trait(self) -> int:
        return int(self.kind & r.TRAIT_MASK)

    @property
    def parent(self) -> "SliceKey":
        return SliceKey(self.kind - self.trait, self.code, 0) if self.trait else WHOLE_SITE


WHOLE_SITE = SliceKey(0, 0, 0)


def make_policies(limits: Mapping[str, float] | None) -> NDArray[np.void]:
    """By a slice's kind. `limits` are the learned ones by trait, or None while there are none."""
    policies = np.zeros(len(PLACES) << r.TRAIT_BITS, r.POLICY)
    factor = _UNCALIBRATED if limits is None else 1
    for place in PLACES:
        for number, trait in (_ROUTE_TRAITS if place == r.ROUTE else TRAITS).items():
            limit = max(factor * trait.limit, (limits or {}).get(trait.name, 0))
            limit += _PLACE_LIMIT * (place != r.SITE)
            policies[place << r.TRAIT_BITS | number] = (limit, *trait[2:])
    return policies
