"""The `[fields]` table: which field holds the client, the account, the URL and so on."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator

from rulecast_stream.config.types import Section
from rulecast_stream.core.text import shorten
from rulecast_stream.rules.document import FieldName


def _none_if_off(raw: object) -> object:
    return None if raw is False or raw in ("", "false") else raw


RoleField = Annotated[FieldName | None, BeforeValidator(_none_if_off)]


class Roles(Section):
    """None: no field has the role. In the settings, a role that is left out is left to training."""

    time: RoleField = None
    client: RoleField = None  # The address of the connection's peer.
    forwarded: RoleField = None  # Such as X-Forwarded-For. It is read only from trusted proxies.
    account: RoleField = None
    url: RoleField = None
    query: RoleField = None  # Where the log keeps it apart from the URL.
    target: RoleField = None  # What an event with no URL is aimed at: a host, or an operation.
    status: RoleField = None  # An HTTP status.
    outcome: RoleField = None  # A word or a boolean that tells success from failure.
    latency: RoleField = None
    size: RoleField = None
    country: RoleField = None
    agent: RoleField = None
    card: RoleField = None
    # Whether `client` holds proxies. No address is then judged, unless it was forwarded.
    behind_proxy: bool | Literal["auto"] = "auto"

    def to_dict(self) -> dict[str, str]:
        """The field of each role that has one."""
        named = self.model_dump(exclude={"behind_proxy"})
        return {role: field for role, field in named.items() if field}

    def describe(self) -> str:
        """As they would be written in `[fields]`."""
        pairs = (f"{role} = {shorten(field)}" for role, field in self.to_dict().items())
        return ", ".join(pairs) or "no field has one"

    def overruled_by(self, chosen: "Roles") -> Self:
        changes = chosen.model_dump(exclude_unset=True)
        if chosen.behind_proxy == "auto":
            changes.pop("behind_proxy", None)
        return self.model_copy(update=changes)


NO_ROLES = Roles()
