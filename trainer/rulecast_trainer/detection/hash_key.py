"""A key for keyed hashes that is the same in every run, with no site to take it from."""

import os
from contextlib import suppress
from pathlib import Path

from rulecast_stream.config.hash_key import HASH_KEY, use_stored_hash_key
from rulecast_stream.config.settings import Settings
from rulecast_stream.storage.locations import s3_address


def use_lasting_hash_key(settings: Settings) -> None:
    """The settings' key, the site's on this disk, or else one in the user's cache.

    An account's hash is part of its incident's id. With no cache to write, the key is random.
    """
    if settings.secrets.keyed_hash.is_final:
        return
    with suppress(OSError, RuntimeError):  # The second is for a user with no home.
        if s3_address(settings.storage) or not (settings.keys_folder / HASH_KEY).exists():
            cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rulecast"
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The copy shares `secrets`, which was cached above.
            settings = settings.model_copy(update={"storage": str(cache)})
        use_stored_hash_key(settings)
