"""Reading the settings: `rulecast.toml`, overridden by `RULECAST_*` variables."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping, MutableMapping
from pathlib import Path
from typing import Any

from rulecast_stream.columns.parser_switch import set_orjson_only
from rulecast_stream.config import CONFIG_VARIABLE
from rulecast_stream.config.settings import Settings
from rulecast_stream.config.types import Section
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.core.text import NOT_UTF8, suggestion

DEFAULT_FILE = Path("rulecast.toml")
MAX_FILE_BYTES = 8 * 2**20

_PREFIX = "RULECAST_"
_QUOTED = re.compile(r"""(?:(["'])[^"']*\1(?:, *|$))+""")  # One item, or several.
# tomllib's time and memory grow with the square of a dotted key's parts.
_DEEP_KEY = re.compile(r"""(?<![\w."'-])(?:[\w"'-]++\.){256}""")
# What Kubernetes sets in every pod for a Service whose name starts with "rulecast".
_SERVICE_LINK = re.compile(r"(?!.*__)\w+_(SERVICE_(HOST|PORT\w*)|PORT_\d+_\w+)")
_UNDERSCORED_PROPERTIES = {"log_level"}  # Every other librdkafka property is dotted.


def load_settings(
    file: Path | None = None, environ: MutableMapping[str, str] = os.environ
) -> Settings:
    """Raises `InvalidSettings`. Only the default file may be absent.

    `json_parser = "orjson"` is written to `environ`, where scanners and child processes read it.
    """
    if file is None and DEFAULT_FILE.exists():
        file = DEFAULT_FILE
    raw = _read(file) if file else {}
    variables = sorted(set(environ) - {CONFIG_VARIABLE})
    sources = [str(file)] if file else []
    for variable in variables:
        if (
            variable.startswith(_PREFIX)
            and _strip_quotes(environ[variable])
            and not _is_service_link(variable, environ)
        ):
            _apply_variable(raw, variable, environ[variable])
            sources.append(variable)
    try:
        settings = Settings.checked(raw)
    except InvalidSettings as problem:
        raise InvalidSettings(f"{problem} (settings from {', '.join(sources)})") from None
    if settings.json_parser == "orjson":
        set_orjson_only(environ)
    return settings


def _is_service_link(variable: str, environ: Mapping[str, str]) -> bool:
    is_address = variable.endswith("_PORT") and f"{variable[:-5]}_SERVICE_HOST" in environ
    return is_address or _SERVICE_LINK.fullmatch(variable) is not None


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_FILE_BYTES + 1)
    except UnicodeDecodeError:
        raise InvalidSettings(f"{file}: {NOT_UTF8}") from None
    if len(text) > MAX_FILE_BYTES:
        raise InvalidSettings(f"{file}: settings may take at most {MAX_FILE_BYTES >> 20} MiB")
    if _DEEP_KEY.search(text):
        raise InvalidSettings(f"{file}: nested too deeply")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InvalidSettings(f"{file}: nested too deeply") from None
    except ValueError as error:
        hint = _non_ascii_hint(text, error)
        raise InvalidSettings(f"{file}: not valid TOML: {error}{hint}") from None


def _non_ascii_hint(text: str, error: ValueError) -> str:
    """Name a curly quote or a no-break space, without quoting a line that may hold a password."""
    position = re.search(r"at line (\d+), column (\d+)", str(error))
    found = text.split("\n")[int(position[1]) - 1][int(position[2]) - 1 :][:1] if position else ""
    return "" if found.isascii() else f"; there is a {unicodedata.name(found, 'symbol').lower()}"


def _apply_variable(raw: dict[str, Any], variable: str, value: str) -> None:
    *tables, key = variable.removeprefix(_PREFIX).lower().split("__")
    if is_property := tables in (["kafka"], ["schema_registry"], ["spark"]):
        key = key if key in _UNDERSCORED_PROPERTIES else key.replace("_", ".")
    elif tables[:1] not in (["models"], ["series"]) and variable.upper() not in (
        known := [*_variable_names(Settings)]
    ):
        raise InvalidSettings(f"unknown setting {variable}{suggestion(variable, known)}")
    for table in tables:
        # A variable's name can hold neither lower case nor a dash, and a model's name can.
        table_name = next((name for name in raw if name.lower().replace("-", "_") == table), table)
        raw = raw.setdefault(table_name, {})
        if not isinstance(raw, dict):
            raise InvalidSettings(f"{variable}: {table_name!r} is not a table of settings")
    raw.pop(key, None)
    raw[key] = value.rstrip("\r\n") if is_property else _strip_quotes(value)


def _strip_quotes(value: str) -> str:
    """Values from an env file that no shell has parsed keep their quotes, spaces and CR."""
    value = value.strip()
    return re.sub("[\"']", "", value) if _QUOTED.fullmatch(value) else value


def _variable_names(section: type[Section], prefix: str = _PREFIX) -> Iterator[str]:
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from _variable_names(type(field.default), f"{prefix}{name.upper()}__")
        else:
            yield prefix + name.upper()
