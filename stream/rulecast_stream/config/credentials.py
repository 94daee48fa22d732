"""Resolving client properties that refer to a variable or a file, as credentials do."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from rulecast_stream.core.errors import InvalidSettings

_REFERENCE = re.compile(r"\$\{(env|file):([^}]+)\}")


def resolve(properties: Mapping[str, str], table: str) -> dict[str, str]:
    """Replace each `${env:NAME}` and `${file:PATH}` with what it names."""

    def read(name: str, reference: re.Match[str]) -> str:
        source, target = reference.groups()
        try:
            if source == "env":
                return os.environ[target]
            return Path(target).expanduser().read_text(encoding="utf-8-sig").rstrip("\r\n")
        except KeyError:
            cause = f"the variable {target} is not set"
        except OSError as error:
            cause = f"cannot read {target}: {error.strerror}"
        except UnicodeDecodeError:
            cause = f"{target} is not UTF-8 text"
        raise InvalidSettings(f"{table}.{name}: {cause}")

    return {
        name: _REFERENCE.sub(lambda found: read(name, found), value)  # noqa: B023 (called at once)
        for name, value in properties.items()
    }
