"""The process-wide switch behind the `json_parser` setting.

It is the setting's own environment variable, so no scanner can be built without it, child
processes inherit it, and Python callers can set it.
"""

import os
from collections.abc import MutableMapping

_VARIABLE = "RULECAST_JSON_PARSER"


def is_orjson_only() -> bool:
    """True for any value but "fast", so that a misspelling never enables the fast parser."""
    return os.environ.get(_VARIABLE, "").strip().strip("\"'") not in ("", "fast")


def set_orjson_only(environ: MutableMapping[str, str] = os.environ) -> None:
    environ[_VARIABLE] = "orjson"
