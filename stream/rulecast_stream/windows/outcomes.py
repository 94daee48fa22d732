"""Telling from an event's outcome, such as "declined" or `success: false`, that it failed."""

import re
from functools import lru_cache

import numpy as np

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.secret_names import words_of
from rulecast_stream.windows.dimensions import ABSENT
from rulecast_stream.windows.group_by import distinct_rows

_FAILURE = re.compile(
    r"""(?<!\bno\ )(?<!\bnot\ )(?<!\bwithout\ )\b(?:
        fail\w*|err|errors?|errored|exception|fatal|den(?:y|ied)|declined?|rej|reject(?:ed)?
        |refused|block(?:ed)?|drop(?:ped)?|forbidden|unauthori[sz]ed|unauthenticated|unsuccessful
        |unavailable|invalid|incorrect|wrong|bad|mismatch|expired|locked|lockout|throttled
        |exceeded|insufficient|abort(?:ed)?|time(?:d\ ?)?out|nok|nxdomain|servfail
        |unknown\ (?:user|account)\w*|no\ such
        |not\ ?(?:ok|found|allowed|permitted|authori[sz]ed|valid)
    )\b""",
    re.VERBOSE,
)
_SUCCESS = re.compile(
    r"\b(?:ok|succe\w+|pass(?:ed)?|allowed|accepted|approved|granted|valid|authori[sz]ed"
    r"|authenticated)\b"
)
_ENDING = re.compile(r" (?:code|type|reason|message)$")
_NO = frozenset(("false", "no", "f", "n"))
_NO_ERROR = _NO | {"", "-", "0", "none", "null", "nil"}


@lru_cache(maxsize=4096)
def is_failure(text: str, field: str) -> bool:
    """The field's name says which way a boolean points, as in `success` and `has_error`."""
    name, word, words = words_of(field), text.strip().lower(), words_of(text)
    if _FAILURE.search(words):
        return True
    if _FAILURE.search(
        _ENDING.sub("", name).rpartition(" ")[2]
    ):  # Then any other value, such as a code, tells of one too.
        is_fine = word in _NO_ERROR or _SUCCESS.search(words) or words.startswith("no ")
        return not is_fine
    # Elsewhere a 0 is as often an exit code.
    return word in _NO or (word == "0" and _SUCCESS.search(name) is not None)


def read_failures(columns: Columns, field: str, outcomes: Indexes) -> Mask:
    """`outcomes` are the codes of the field's values."""
    firsts, groups = distinct_rows(outcomes[None])
    texts = columns.take(firsts, [field]).as_texts(field).cast("large_binary").to_pylist()
    failed = [bool(text) and is_failure(text.decode(errors="replace"), field) for text in texts]
    rows: Mask = (np.array(failed, np.bool_) & (outcomes[firsts] != ABSENT))[groups]
    return rows
