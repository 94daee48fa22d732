"""Telling from an event's outcome, such as "declined" or `success: false`, that it failed."""

import re

from rulecast_stream.columns.secret_names import words_of

_FAILURE = re.compile(
    r"fail|den(y|ied)|declin|reject|refus|block|invalid|incorrect|wrong|forbid|error|exception"
    r"|un(auth|success)|expired|locked|insufficient|\b(bad|drop|dropped|not|no|false)\b"
)
_FAILURE_FIELD = re.compile(r"(fail(ed|ure)?|denied|declined?|rejected|blocked|error)( code)?$")
_NOTHING = {"", "false", "no", "none", "null", "ok", "success"}


def is_failure(text: str, field: str) -> bool:
    """Under a name such as `failed` or `errorCode`, nearly any value is a failure."""
    words = words_of(text)
    if _FAILURE_FIELD.search(words_of(field)):
        return words not in _NOTHING or text.strip("0-").isdigit()
    return _FAILURE.search(words) is not None
