"""Events in Schema Registry's framing: recognising them, and turning them into JSON."""

import base64
import io
import time
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import orjson
from confluent_kafka import Message

from rulecast_stream.config.credentials import resolve
from rulecast_stream.core.errors import InvalidEvent, InvalidSettings, OutputFailed
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.messages import headers_of

FRAMING_CAUSE = "schema_registry"

_ID_HEADER = "__value_schema_id"
_PREFIX_BYTES = {0: 5, 1: 17}  # By first byte: then comes a 4-byte id, or a 16-byte GUID.
_NOT_FOUND = 404
_REFUSALS = (400, _NOT_FOUND, 422)
_KNOWN_SCHEMAS = 10_000
_UNKNOWN_FOR_SECONDS = 10


def schema_reference(message: Message) -> bytes | None:
    """The bytes that name a message's schema, if it is framed."""
    value = message.value()
    if value and len(value) >= _PREFIX_BYTES.get(value[0], len(value) + 1):
        in_value = value[: _PREFIX_BYTES[value[0]]]
    else:
        in_value = None
    return dict(headers_of(message)).get(_ID_HEADER) or in_value


def cause_of(batch: MessageBatch, row: int, error: InvalidEvent) -> InvalidEvent:
    """Why an event that is not a JSON object is unreadable, as exactly as is known."""
    if row in batch.undecodable:
        return batch.undecodable[row]
    message = batch.messages[row]
    if batch.values[row] is message.value() and schema_reference(message):
        detail = "it is in Schema Registry's framing; set schema_registry.url to read it"
        return InvalidEvent(FRAMING_CAUSE, detail)
    return error


class RegistryDecoder:
    def __init__(self, properties: Mapping[str, str]) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient, avro, json_schema
        except ImportError:
            raise InvalidSettings(
                "schema_registry needs: pip install 'rulecast[registry]'"
            ) from None
        # The consume loop does the retrying, and stays in its group meanwhile.
        typed = {
            name: int(value) if value.isdecimal() else value
            for name, value in resolve(properties, "schema_registry").items()
        }
        try:
            self._client = SchemaRegistryClient({"max.retries": 0, "timeout": 5} | typed)
        except (ValueError, TypeError) as error:
            raise InvalidSettings(f"schema_registry: {error}") from None
        by_id = {"subject.name.strategy": lambda *_: None}  # The id says all that reading needs.
        self._deserializers = {
            "AVRO": avro.AvroDeserializer(self._client, conf=by_id),
            "JSON": json_schema.JSONDeserializer(
                None, schema_registry_client=self._client, conf=by_id | {"validate": False}
            ),
        }
        self._known: dict[bytes, Any] = {}
        self._unknown: dict[bytes, InvalidEvent] = {}
        self._unknown_until = 0.0

    def check(self) -> None:
        """Raises `OutputFailed` unless the registry answers."""
        try:
            self._client.get_subjects()
        except Exception as error:
            raise _outage(error) from None

    def decode(self, batch: MessageBatch) -> None:
        """Replace framed values with JSON. Raises `OutputFailed` while the registry is away."""
        from confluent_kafka.serialization import MessageField, SerializationContext

        if time.monotonic() > self._unknown_until or len(self._known) > _KNOWN_SCHEMAS:
            self._unknown.clear()
            self._unknown_until = time.monotonic() + _UNKNOWN_FOR_SECONDS
        for row, message in enumerate(batch.messages):
            if (reference := schema_reference(message)) is None:
                continue
            context = SerializationContext(
                message.topic() or "", MessageField.VALUE, list(headers_of(message))
            )
            try:
                event = self._deserializer(reference)(message.value(), context)
                batch.values[row] = orjson.dumps(event, _plain, orjson.OPT_UTC_Z)
            except InvalidEvent as error:
                batch.undecodable[row] = error.with_traceback(None)
            except Exception as error:  # Damaged bytes raise anything at all.
                if _is_outage(error):
                    raise _outage(error) from None
                detail = f"it does not match its schema: {type(error).__name__}"
                batch.undecodable[row] = InvalidEvent(FRAMING_CAUSE, detail)
            if row in batch.undecodable:
                batch.values[row] = b""

    def _deserializer(self, reference: bytes) -> Any:
        from confluent_kafka.schema_registry.common.serde import SchemaId
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        if reference in self._unknown:
            raise self._unknown[reference]
        if reference not in self._known:
            named = SchemaId("AVRO")
            named.from_bytes(io.BytesIO(reference))
            try:
                if named.id is None:
                    schema = self._client.get_schema_by_guid(str(named.guid))
                else:
                    schema = self._client.get_schema(named.id)
            except SchemaRegistryError as error:
                if error.http_status_code in _REFUSALS and _is_outage(error):
                    self.check()  # An older registry knows no GUIDs; a proxy may know nothing.
                elif _is_outage(error):
                    raise
                detail = f"the registry has no schema {named.id or named.guid or 0}"
                raise self._unknown.setdefault(
                    reference, InvalidEvent(FRAMING_CAUSE, detail)
                ) from None
            except Exception as error:  # Such as a proxy's page in place of the answer.
                raise _outage(error) from None
            if (kind := schema.schema_type or "AVRO") not in self._deserializers:
                raise InvalidEvent(
                    FRAMING_CAUSE, f"its schema is {kind}; only Avro and JSON are read"
                )
            self._known[reference] = self._deserializers[kind]
        return self._known[reference]


def _is_outage(error: Exception) -> bool:
    """Only the registry's own "no such schema" is the event's fault; a proxy's 404 is not."""
    from confluent_kafka.schema_registry.error import OAuthTokenError, SchemaRegistryError

    if isinstance(error, OutputFailed):
        return True
    if isinstance(error, SchemaRegistryError):
        return bool(error.http_status_code != _NOT_FOUND or error.error_code < 40400)
    # The client lets through the errors of whichever edition of httpx it found.
    return isinstance(error, OAuthTokenError) or type(error).__module__.startswith("httpx")


def _outage(error: Exception) -> OutputFailed:
    if isinstance(error, OutputFailed):
        return error
    return OutputFailed(f"cannot use Schema Registry: {str(error)[:200]}")


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return orjson.Fragment(str(value))
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
