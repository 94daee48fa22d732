"""Reading the settings: `rulecast.toml`, overridden by `RULECAST_*` variables."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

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
_LINK = re.compile(r"(?!.*__)\w+_(SERVICE_(HOST|PORT\w*)|PORT_\d+_\w+)")
_UNDERSCORED_PROPERTIES = {"log_level"}  # Every other librdkafka property is dotted.


def load_settings(file: Path | None = None, environ: Mapping[str, str] = os.environ) -> Settings:
    """Raises `InvalidSettings`. Only the default file may be absent."""
    if file is None and DEFAULT_FILE.exists():
        file = DEFAULT_FILE
    written = _read(file) if file else {}
    variables = sorted(set(environ) - {CONFIG_VARIABLE})
    sources = [str(file)] if file else []
    for variable in variables:
        if (
            variable.startswith(_PREFIX)
            and _bare(environ[variable])
            and not _is_link(variable, environ)
        ):
            _override(written, variable, environ[variable])
            sources.append(variable)
    try:
        return Settings.checked(written)
    except InvalidSettings as problem:
        raise InvalidSettings(f"{problem} (settings from {', '.join(sources)})") from None


def _is_link(variable: str, environ: Mapping[str, str]) -> bool:
    is_address = variable.endswith("_PORT") and f"{variable[:-5]}_SERVICE_HOST" in environ
    return is_address or _LINK.fullmatch(variable) is not None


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
        raise InvalidSettings(f"{file}: not valid TOML: {error}{_odd(text, error)}") from None


def _odd(text: str, error: ValueError) -> str:
    """Name a curly quote or a no-break space. The line itself could hold a password."""
    place = re.search(r"at line (\d+), column (\d+)", str(error))
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    return "" if found.isascii() else f"; there is a {unicodedata.name(found, 'symbol').lower()}"


def _override(written: dict[str, Any], variable: str, value: str) -> None:
    *tables, key = variable.removeprefix(_PREFIX).lower().split("__")
    if is_property := tables in (["kafka"], ["schema_registry"], ["spark"]):
        key = key if key in _UNDERSCORED_PROPERTIES else key.replace("_", ".")
    elif tables[:1] not in (["models"], ["series"]) and variable.upper() not in (
        known := [*_variables(Settings)]
    ):
        raise InvalidSettings(f"unknown setting {variable}{suggestion(variable, known)}")
    for table in tables:
        # A variable's name can hold neither lower case nor a dash, and a model's name can.
        spelt = next((name for name in written if name.lower().replace("-", "_") == table), table)
        written = written.setdefault(spelt, {})
        if not isinstance(written, dict):
            raise InvalidSettings(f"{variable}: {spelt!r} is not a table of settings")
    written.pop(key, None)
    written[key] = value.rstrip("\r\n") if is_property else _bare(value)


def _bare(value: str) -> str:
    """An env file that no shell has read leaves quotes, spaces and a Windows line end."""
    value = value.strip()
    return re.sub("[\"']", "", value) if _QUOTED.fullmatch(value) else value


def _variables(section: type[Section], prefix: str = _PREFIX) -> Iterator[str]:
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from _variables(type(field.default), f"{prefix}{name.upper()}__")
        else:
            yield prefix + name.upper()
