"""Giving the stored hash key to the scorers and watchers, which have no storage."""

import orjson

from rulecast_stream.config.hash_key import HASH_KEY, use_stored_hash_key
from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.control.topic import ControlEntry, write_entries
from rulecast_trainer.release.publisher import Publisher


def share_hash_key(clients: Clients, publisher: Publisher) -> None:
    """Puts the key on the control topic, unless every process has it from the settings."""
    settings = clients.settings
    if settings.hash_key:
        return
    use_stored_hash_key(settings)
    value = orjson.dumps({"key": settings.secrets.keyed_hash.key.decode()})
    record = publisher.topic_records(HASH_KEY).get(settings.name)
    if record is None or record.value != value:
        entry = ControlEntry(HASH_KEY, settings.name, value, publisher.store.id, now_ms())
        write_entries(clients, [entry])
