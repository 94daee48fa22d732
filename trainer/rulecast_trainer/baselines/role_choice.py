"""The roles of a site's fields, and what its operator should be told about them."""

from collections.abc import Iterator, Sequence
from itertools import chain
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

# The share of events through proxies that sets `behind_proxy`: at first, once clients have been
# seen to come directly, and once it is set.
_START_SHARE, _CHANGE_SHARE, _KEEP_SHARE = 0.7, 0.9, 0.3


class RoleChoice(NamedTuple):
    roles: Roles = NO_ROLES
    notes: tuple[str, ...] = ()


def choose_roles(
    columns: Columns,
    settings: Settings,
    previous: Roles = NO_ROLES,
    *,
    is_settled: bool = True,
    is_flood: bool = False,
    finds_time: bool = True,
) -> RoleChoice:
    """`columns` are events in time order, with all their fields.

    A role of `previous` that these events do not show stays, since its field may be a rare one.
    If `is_settled`, it also stays where another field now looks better. `is_flood` says that
    the events came far faster than usual.
    """
    chosen = settings.fields
    samples = [FieldSample(columns, field, settings.secrets) for field in columns.fields]
    present = [each.field for each in samples if each.count]
    found = find_roles(samples, chosen, previous if is_settled else NO_ROLES).to_dict()
    taken = {*present, *found.values()}
    unseen = {role: field for role, field in previous.to_dict().items() if field not in taken}
    time = settings.time_field
    if not time and finds_time and "time" not in chosen.model_fields_set:
        time = _find_time(columns, present, settings, previous)
    roles = Roles.model_validate(unseen | found | {"time": time}).overruled_by(chosen)

    was_direct = is_settled and previous.behind_proxy is False
    share = (
        _KEEP_SHARE
        if previous.behind_proxy is True
        else _CHANGE_SHARE
        if was_direct
        else _START_SHARE
    )
    # Bots that change their agents look like proxies, and can drown the site's own clients.
    is_direct = chosen.behind_proxy is False or (was_direct and is_flood)
    proxies = [] if is_direct else find_proxies(columns, roles, share)
    trusted = settings.trusted_proxies if roles.forwarded else ()
    untrusted = [each for each in proxies if not is_in_blocks(each, trusted)]
    roles = roles.model_copy(update={"behind_proxy": bool(untrusted)}).overruled_by(chosen)
    notes = _missing_notes(chosen, present, columns.rows), _client_notes(roles, untrusted, settings)
    return RoleChoice(roles, tuple(chain(*notes)))


def _find_time(
    columns: Columns, present: Sequence[str], settings: Settings, previous: Roles
) -> str | None:
    if previous.time in present:
        return previous.time
    fields = [each for each in present if each not in settings.secrets]
    found = find_time_field(columns.take(np.arange(columns.rows), fields))
    return found.field if found else previous.time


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
