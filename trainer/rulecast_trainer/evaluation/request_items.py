"""Items that no route or family can match, whatever the events are."""

from rulecast_stream.columns.request_parts import ID, family_of, route_of
from rulecast_stream.rules.document import Condition

_READERS = {"route": route_of, "family": family_of}
REASONS = {
    "route": f"a route has no method, host or query, and has {ID} for a word with two digits",
    "family": "a family is one name that starts and ends with a letter, with no version",
}


def impossible_item(condition: Condition) -> tuple[str, str] | None:
    """The first such item, and what to write in its place, which may be empty."""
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
            # Where no word is left, as of "?debug", the reading would match ordinary requests.
            has_word = any(map(str.isalpha, read(text).replace(ID, "")))
            return text, read(text) if has_word else ""
    return None
