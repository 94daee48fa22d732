"""The roles of a site's fields, and what its operator should be told about them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Columns
from rulecast_stream.config.roles import NO_ROLES, Roles
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.text import format_names, shorten, suggestion
from rulecast_trainer.evaluation.time_field import find_time_field
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.roles.choice import find_roles
from rulecast_trainer.features.roles.proxies import find_proxies, is_in_blocks, is_private

# The share of events through proxies that starts `behind_proxy`, and the share that keeps it.
_START_SHARE, _KEEP_SHARE = 0.7, 0.3


class RoleChoice(NamedTuple):
    roles: Roles = NO_ROLES
    notes: tuple[str, ...] = ()


def choose_roles(
    columns: Columns,
    settings: Settings,
    previous: Roles = NO_ROLES,
    *,
    is_settled: bool = True,
    finds_time: bool = True,
) -> RoleChoice:
    """`columns` are events in time order, with all their fields.

    A role of `previous` that these events do not show stays, since its field may be a rare one.
    If `is_settled`, it also stays where another field now looks better.
    """
    chosen, secrets = settings.fields, settings.secrets
    samples = [FieldSample(columns, field, secrets) for field in columns.fields]
    present = [each.field for each in samples if each.count]
    found = find_roles(samples, chosen, previous if is_settled else NO_ROLES).to_dict()
    if time := chosen.time or settings.time_field:
        found["time"] = time
    elif not finds_time or "time" in chosen.model_fields_set:
        found.pop("time", None)
    elif previous.time in present:
        found["time"] = previous.time
    elif times := find_time_field(
        columns.take(np.arange(columns.rows), [each for each in present if each not in secrets])
    ):
        found["time"] = times.field
    unseen = {
        role: field
        for role, field in previous.to_dict().items()
        if field not in present and field not in found.values() and (finds_time or role != "time")
    }
    roles = Roles.model_validate(unseen | found).overruled_by(chosen)
    proxies = []
    if chosen.behind_proxy is not False:
        proxies = find_proxies(
            columns, roles, _KEEP_SHARE if previous.behind_proxy is True else _START_SHARE
        )
    untrusted = [
        each
        for each in proxies
        if not (roles.forwarded and is_in_blocks(each, settings.trusted_proxies))
    ]
    roles = roles.model_copy(update={"behind_proxy": bool(untrusted)}).overruled_by(chosen)

    notes = [
        *_missing_notes(chosen, present, columns.rows),
        *_client_notes(roles, untrusted, settings),
    ]
    return RoleChoice(roles, tuple(notes))


def _missing_notes(chosen: Roles, present: Sequence[str], rows: int) -> Iterator[str]:
    for role, field in chosen.to_dict().items():
        if field not in present:
            yield (
                f"fields.{role} names {shorten(field)}, which none of {rows:,} sampled events has"
                f"{suggestion(field, present)}"
            )


def _client_notes(roles: Roles, proxies: Sequence[str], settings: Settings) -> Iterator[str]:
    if proxies:
        # A public address could be a person's after all, and notes are kept.
        private = list(filter(is_private, proxies))
        example = f" ({format_names(private, 3)})" if private else ""
        problem = f"the addresses in {shorten(roles.client)}{example} look like proxies"
        if roles.forwarded:
            cure = (
                f"list them in trusted_proxies to judge the clients in {shorten(roles.forwarded)}"
            )
        else:
            cure = "log their X-Forwarded-For header and list them in trusted_proxies"
        yield (
            f"{problem}, so none of them is judged; {cure}, "
            "or set fields.behind_proxy = false if they are clients"
        )
    elif roles.forwarded and not (roles.client or settings.trusted_proxies):
        yield (
            f"the only address is the forwarded one in {shorten(roles.forwarded)}, which a client "
            "can forge, so none is judged; log the peer's address and set trusted_proxies, or name "
            "it as fields.client if your proxy overwrites it"
        )
    elif settings.trusted_proxies and not roles.forwarded:
        yield (
            "trusted_proxies is set, but no field holds a forwarded address; "
            "name it as fields.forwarded"
        )
