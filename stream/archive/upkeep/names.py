"""What the name of an archive file says. Upkeep touches no file with any other name."""

import hashlib
import re
from collections.abc import Collection
from typing import NamedTuple

from stream.archive.merged import MERGED_SUFFIX

_NAME = re.compile(
    rf"(\d+)-[0-9a-f]{{12}}\.parquet|(\d+)-(\d+)-[0-9a-f]{{24}}{re.escape(MERGED_SUFFIX)}", re.ASCII
)


class Written(NamedTuple):
    """When the archiver wrote a file, or the first and the last of those merged into it."""

    first_ms: int
    last_ms: int

    def overlaps(self, other: "Written") -> bool:
        return self.first_ms <= other.last_ms and other.first_ms <= self.last_ms


def is_ours(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def written(name: str) -> Written:
    times_ms = [int(each) for each in _NAME.findall(name)[0] if each]
    return Written(times_ms[0], times_ms[-1])


def merged_name(names: Collection[str]) -> str:
    """The same files always give the same name, and other files never do.

    So a name stands for its rows for ever, and "this file replaces that one" cannot go stale.
    """
    first_ms = min(written(name).first_ms for name in names)
    last_ms = max(written(name).last_ms for name in names)
    digest = hashlib.sha256(" ".join(sorted(names)).encode()).hexdigest()[:24]
    return f"{first_ms}-{last_ms}-{digest}{MERGED_SUFFIX}"
