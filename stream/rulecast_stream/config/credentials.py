"""Client properties whose values are kept out of the settings file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from rulecast_stream.core.errors import InvalidSettings

_REFERENCE = re.compile(r"\$\{(env|file):([^}]+)\}")


def resolve(properties: Mapping[str, str], table: str) -> dict[str, str]:
    """Replace each `${env:NAME}` and `${file:PATH}` with what it names."""

    def read(name: str, reference: re.Match[str]) -> str:
        source, place = reference.groups()
        try:
            if source == "env":
                return os.environ[place]
            return Path(place).expanduser().read_text(encoding="utf-8-sig").rstrip("\r\n")
        except KeyError:
            cause = f"the variable {place} is not set"
        except OSError as error:
            cause = f"cannot read {place}: {error.strerror}"
        except UnicodeDecodeError:
            cause = f"{place} is not UTF-8 text"
        raise InvalidSettings(f"{table}.{name}: {cause}")

    return {
        name: _REFERENCE.sub(lambda found: read(name, found), value)  # noqa: B023 (called at once)
        for name, value in properties.items()
    }
