"""Items that no route or family can match, whatever the events are."""

from rulecast_stream.columns.request_parts import family_of, route_of
from rulecast_stream.rules.document import Condition

_READERS = {"route": route_of, "family": family_of}
REASONS = {
    "route": "a route has no method, host, query or id",
    "family": "a family is one name, with no version",
}


def impossible_item(condition: Condition) -> tuple[str, str] | None:
    """The first such item, and the route or family that it has itself."""
    if not (read := _READERS.get(condition.reading)):
        return None
    # A searched text may be cut from a longer word, as "4" is from "mp4".
    operator = condition.operator
    before = "/x" if condition.of == "route" else "x"
    before *= operator in ("ends with", "contains")
    after = "x" * (operator in ("starts with", "contains"))
    for text in condition.texts:
        whole = before + text + after
        if read(whole) != whole:
            return text, read(text)
    return None
