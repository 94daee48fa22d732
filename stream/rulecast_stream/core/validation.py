"""One-line messages for what pydantic refuses, with a suggestion for a misspelt key."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from rulecast_stream.core.text import MAX_NAMES_SHOWN, format_names, shorten, suggestion

_PLAIN_MESSAGES = {
    "tuple_type": "should be a list",
    "dict_type": "should be an object",
    "model_type": "should be an object",
    "too_short": "should not be empty",
    "string_too_short": "should not be empty",
}
# Other languages' operators, where the nearest spelling would be the wrong advice.
_OPERATOR_ALIASES = {"=": "in", "==": "in", "!=": "not in", "<>": "not in", "=>": ">=", "=<": "<="}


def describe_error(error: ValidationError, root: type[BaseModel], raw: Any = None) -> str:
    """Give the location, expectation and value of one problem. `raw` input supplies rule ids."""
    problems = error.errors(include_url=False)
    # A misspelt key also shows as a missing one, and the spelling is the cause.
    problem = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
    location = problem["loc"]
    if problem["type"] == "extra_forbidden":
        key, location = str(location[-1]), location[:-1]
        known = _keys_at(root, location)
        misplaced = "; it belongs at the top level" * (key in _keys_at(root, ()))
        hint = misplaced or suggestion(key, known) or _list_keys(known)
        message = f"unknown key {shorten(key)}{hint}"
    elif problem["type"] == "missing":
        message, location = f"{location[-1]!r} is required", location[:-1]
    elif problem["type"] == "value_error":
        message = problem["msg"].removeprefix("Value error, ")
    else:
        expected = _PLAIN_MESSAGES.get(problem["type"]) or problem["msg"].removeprefix("Input ")
        message = f"{expected[0].lower()}{expected[1:]}, got {shorten(problem['input'])}"
        if problem["type"] == "literal_error" and isinstance(given := problem["input"], str):
            choices = re.findall("'([^']*)'", problem["ctx"]["expected"])
            message += suggestion(_OPERATOR_ALIASES.get(given, given), choices)
    return f"{_format_location(location, raw)}: {message}" if location else message


def _list_keys(keys: Sequence[str]) -> str:
    return f"; the keys here are {format_names(keys)}" if 0 < len(keys) <= MAX_NAMES_SHOWN else ""


def _format_location(location: Sequence[int | str], raw: Any) -> str:
    path = rule = ""
    for part in location:
        path += f"[{part}]" if isinstance(part, int) else f".{part}"
        try:
            raw = raw[part]
        except (LookupError, TypeError):
            raw = None
        if isinstance(raw, dict) and isinstance(raw.get("id"), str):
            rule = f" (rule {shorten(raw['id'])})"
    return path.removeprefix(".") + rule


def _keys_at(model: type[BaseModel], location: Sequence[int | str]) -> list[str]:
    fields = {info.alias or name: info for name, info in model.model_fields.items()}
    for index, part in enumerate(location):
        if isinstance(part, str) and part in fields:
            inner = next(_models_in(fields[part].annotation), None)
            return _keys_at(inner, location[index + 1 :]) if inner else []
    return list(fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
