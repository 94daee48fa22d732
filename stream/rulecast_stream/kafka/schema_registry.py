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
_CLIENT_ERRORS = (400, _NOT_FOUND, 422)
_MAX_CACHED_SCHEMAS = 10_000
_NOT_FOUND_CACHE_SECONDS = 10


def schema_reference(message: Message) -> bytes | None:
    """The bytes that name a message's schema, if it is framed."""
    value = message.value()
    if value and len(value) >= _PREFIX_BYTES.get(value[0], len(value) + 1):
        in_value = value[: _PREFIX_BYTES[value[0]]]
    else:
        in_value = None
    return dict(headers_of(message)).get(_ID_HEADER) or in_value


def rejection_cause(batch: MessageBatch, row: int, error: InvalidEvent) -> InvalidEvent:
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
        self._cache: dict[bytes, Any] = {}
        self._not_found: dict[bytes, InvalidEvent] = {}
        self._not_found_until = 0.0

    def check(self) -> None:
        """Raises `OutputFailed` unless the registry answers."""
        try:
            self._client.get_subjects()
        except Exception as error:
            raise _outage_error(error) from None

    def decode(self, batch: MessageBatch) -> None:
        """Replace framed values with JSON. Raises `OutputFailed` while the registry is down."""
        from confluent_kafka.serialization import MessageField, SerializationContext

        if time.monotonic() > self._not_found_until or len(self._cache) > _MAX_CACHED_SCHEMAS:
            self._not_found.clear()
            self._not_found_until = time.monotonic() + _NOT_FOUND_CACHE_SECONDS
        for row, message in enumerate(batch.messages):
            if (reference := schema_reference(message)) is None:
                continue
            context = SerializationContext(
                message.topic() or "", MessageField.VALUE, list(headers_of(message))
            )
            try:
                event = self._deserializer(reference)(message.value(), context)
                batch.values[row] = orjson.dumps(event, _json_default, orjson.OPT_UTC_Z)
            except InvalidEvent as error:
                batch.undecodable[row] = error.with_traceback(None)
            except Exception as error:  # Damaged bytes raise anything at all.
                if _is_outage(error):
                    raise _outage_error(error) from None
                detail = f"it does not match its schema: {type(error).__name__}"
                batch.undecodable[row] = InvalidEvent(FRAMING_CAUSE, detail)
            if row in batch.undecodable:
                batch.values[row] = b""

    def _deserializer(self, reference: bytes) -> Any:
        from confluent_kafka.schema_registry.common.serde import SchemaId
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        if reference in self._not_found:
            raise self._not_found[reference]
        if reference not in self._cache:
            schema_id = SchemaId("AVRO")
            schema_id.from_bytes(io.BytesIO(reference))
            try:
                if schema_id.id is None:
                    schema = self._client.get_schema_by_guid(str(schema_id.guid))
                else:
                    schema = self._client.get_schema(schema_id.id)
            except SchemaRegistryError as error:
                if error.http_status_code in _CLIENT_ERRORS and _is_outage(error):
                    self.check()  # Tells a registry too old for GUIDs from a broken proxy.
                elif _is_outage(error):
                    raise
                detail = f"the registry has no schema {schema_id.id or schema_id.guid or 0}"
                raise self._not_found.setdefault(
                    reference, InvalidEvent(FRAMING_CAUSE, detail)
                ) from None
            except Exception as error:  # Such as a proxy's page in place of the answer.
                raise _outage_error(error) from None
            if (kind := schema.schema_type or "AVRO") not in self._deserializers:
                raise InvalidEvent(
                    FRAMING_CAUSE, f"its schema is {kind}; only Avro and JSON are read"
                )
            self._cache[reference] = self._deserializers[kind]
        return self._cache[reference]


def _is_outage(error: Exception) -> bool:
    """Only the registry's own "no such schema" is the event's fault; a proxy's 404 is not."""
    from confluent_kafka.schema_registry.error import OAuthTokenError, SchemaRegistryError

    if isinstance(error, OutputFailed):
        return True
    if isinstance(error, SchemaRegistryError):
        return bool(error.http_status_code != _NOT_FOUND or error.error_code < 40400)
    # The client lets through the errors of whichever httpx package it found.
    return isinstance(error, OAuthTokenError) or type(error).__module__.startswith("httpx")


def _outage_error(error: Exception) -> OutputFailed:
    if isinstance(error, OutputFailed):
        return error
    return OutputFailed(f"cannot use Schema Registry: {str(error)[:200]}")


def _json_default(value: object) -> object:
    if isinstance(value, Decimal):
        return orjson.Fragment(str(value))
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
