"""Giving each role to the field that suits it best."""

from collections.abc import Collection, Iterable
from functools import partial

import numpy as np

from rulecast_stream.columns.columns import Mask
from rulecast_stream.config.roles import NO_ROLES, Roles
from rulecast_stream.windows.outcomes import is_failure
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.roles import addresses, answers, people, requests
from rulecast_trainer.features.roles.probe import FieldProbe, Ranker

# The roles that rules for single events use.
EVENT_RULE_ROLES = ("client", "url", "query", "agent")


def find_roles(
    samples: Iterable[FieldSample],
    chosen: Roles = NO_ROLES,
    kept: Roles = NO_ROLES,
    only: Collection[str] | None = None,
) -> Roles:
    """Every role but the time, or `only` those. No field gets two.

    What is `chosen` in the settings holds. A role in `kept` stays while its field has values.
    """
    probes = {each.field: FieldProbe(each) for each in samples if each.count}
    addresses.name_flow_ends(probes.values())
    usable = [each for each in probes.values() if not each.sample.secrets.is_dropped(each.field)]
    fixed = {role: field for role, field in kept.to_dict().items() if field in probes}
    fixed = {role: field for role, field in fixed.items() if field not in chosen.to_dict().values()}
    found: dict[str, str | None] = fixed | chosen.model_dump(exclude_unset=True)

    def choose(role: str, rank: Ranker) -> None:
        if role not in found and (only is None or role in only):
            free = (each for each in usable if each.field not in found.values())
            ranked = [(score, each.field) for each in free if (score := rank(each))]
            # The name settles a tie, so that the order of the fields does not.
            best = min(
                ranked,
                key=lambda each: ([-x for x in each[0]], len(each[1]), each[1]),
                default=None,
            )
            found[role] = best[1] if best else None

    choose("url", requests.rank_url)
    if (url := probes.get(found.get("url") or "")) and not requests.has_query(url):
        choose("query", requests.rank_query)
    choose("agent", requests.rank_agent)
    choose("forwarded", addresses.rank_forwarded)
    choose("client", addresses.rank_client)
    choose("status", partial(answers.rank_status, has_url=url is not None))
    choose("outcome", answers.rank_outcome)
    choose("latency", answers.rank_latency)
    choose("size", answers.rank_size)
    choose("country", people.rank_country)
    choose("card", people.rank_card)
    if usable and only is None:
        status, outcome = (probes.get(found.get(role) or "") for role in ("status", "outcome"))
        refused = refused_rows(usable[0].sample.columns.rows, status, outcome)
        choose("account", partial(people.rank_account, refused=refused))
    if not found.get("url"):
        choose("target", requests.rank_target)
    return Roles.model_validate(
        {role: found[role] for role in found if only is None or role in only}
    )


def refused_rows(rows: int, status: FieldProbe | None, outcome: FieldProbe | None) -> Mask:
    """The events that were turned away. A missing page is not among them."""
    refused = np.zeros(rows, np.bool_)
    if status:
        numbers = status.sample.columns.as_numbers(status.field)
        refused |= (numbers // 100 == 4) & (numbers != 404)
    if outcome:
        sample = outcome.sample
        texts = sample.texts(np.arange(len(sample.counts)))
        refused |= np.array([*(is_failure(text, sample.field) for text in texts), False])[
            sample.codes
        ]
    return refused
