"""The dimensions by which events are totalled, and which field each is read from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes
from rulecast_stream.config.roles import Roles
from rulecast_stream.config.settings import Settings

ABSENT = -1  # The code of a value that is missing or unreadable. No other code is negative.

# The code of each of these is a hash of a text.
ADDRESS = "address"  # The client, as it is logged, or as a trusted proxy forwarded it.
NETWORK = "network"  # The address's /24, or /48 for IPv6, as a CIDR block.
FORWARDED = "forwarded"  # The whole forwarded field, where the address was read from it.
ACCOUNT = "account"
ROUTE = "route"
TARGET = "target"
OUTCOME = "outcome"
COUNTRY = "country"
AGENT = "agent"  # The family.
CARD = "card"
RULE = "rule"  # MODEL/ID of the leading rule that flagged the event. An own rule leads.
# The code of each of these is a number.
STATUS = "status"
FAILED = "failed"  # 1 for a status of 4xx or an outcome that names a failure, else 0.
MARKS = "marks"  # The punctuation of the URL and its query, with bit i for `MARKS[i]`.
PORT = "port"  # 1 where the address was logged with a port, else 0.
LATENCY = "latency"  # A bucket: see `bucket_of`.
SIZE = "size"
NUMBER_DIMENSIONS = frozenset((STATUS, FAILED, MARKS, PORT, LATENCY, SIZE))

# Bucket i holds the numbers from edge i up to edge i + 1. Round edges make readable rules.
BUCKET_EDGES = np.array([0, *(float(f"{m}e{e}") for e in range(-6, 13) for m in (1, 2, 5))])


def bucket_of(numbers: Floats) -> Indexes:
    """`ABSENT` for NaN and for a negative number."""
    return np.where(numbers >= 0, np.searchsorted(BUCKET_EDGES, numbers, "right") - 1, ABSENT)


@dataclass(frozen=True)
class Layout:
    """All that decides which totals a batch of events gives."""

    roles: Roles
    step_ms: int = 60_000
    trusted_proxies: tuple[str, ...] = ()
    text_fields: tuple[str, ...] = ()  # Declared ones.
    sum_fields: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Settings, found: Roles) -> "Layout":
        entities = settings.entities.values()
        return cls(
            found.overruled_by(settings.fields),
            settings.incidents.step_ms,
            settings.trusted_proxies,
            tuple(dict.fromkeys(field for each in entities for field in each.text_fields)),
            tuple(dict.fromkeys(field for each in entities for field in each.sums)),
        )

    @cached_property
    def field_of(self) -> dict[str, str]:
        """The field of each dimension that there is, other than `RULE`."""
        roles = self.roles
        forwarded = roles.forwarded if self.trusted_proxies else None
        client = roles.client if forwarded or roles.behind_proxy is not True else None
        named = {
            ADDRESS: client or forwarded,
            NETWORK: client or forwarded,
            PORT: client or forwarded,
            FORWARDED: forwarded,
            ACCOUNT: roles.account,
            ROUTE: roles.url,
            TARGET: roles.target,
            OUTCOME: roles.outcome,
            COUNTRY: roles.country,
            AGENT: roles.agent,
            CARD: roles.card,
            STATUS: roles.status,
            FAILED: roles.status or roles.outcome,
            MARKS: roles.url,
            LATENCY: roles.latency,
            SIZE: roles.size,
        }
        declared = {self.dimension_of(field): field for field in self.text_fields}
        return declared | {dimension: field for dimension, field in named.items() if field}

    def dimension_of(self, declared_field: str) -> str:
        """A declared field that has a role shares that role's dimension."""
        roles = self.roles
        shared = {roles.account: ACCOUNT, roles.card: CARD, roles.country: COUNTRY}
        shared |= {roles.target: TARGET}
        if roles.behind_proxy is not True:
            shared[roles.client] = ADDRESS
        return shared.get(declared_field, f"field:{declared_field}")
