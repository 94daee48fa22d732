"""The fields that options, settings and rules name, and whether the events have them."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

import numpy as np

from rulecast_stream.columns.kernels.cells import ARRAY, MISSING, OTHER
from rulecast_stream.columns.secrets import DEFAULT_SECRETS
from rulecast_stream.config.entities import EntitySettings
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidData, InvalidSettings
from rulecast_stream.core.text import format_names, shorten, suggestion
from rulecast_stream.datasets.sorted_events import SortedEvents
from rulecast_stream.detectors.entities import measures
from rulecast_stream.detectors.entities.kinds import kinds_of
from rulecast_stream.detectors.learned import Learned
from rulecast_stream.rules.document import Document
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.dimensions import Layout

_DIMENSION_OF_FLAG = {
    measures.FAILED: dim.FAILED,
    measures.REFUSED: dim.FAILED,
    measures.NOT_FOUND: dim.STATUS,
    measures.ODD: dim.ROUTE,
}
_ROLE_OF_DIMENSION = {
    dim.ADDRESS: "client",
    dim.NETWORK: "client",
    dim.ROUTE: "url",
    dim.FAILED: "status or outcome",
}


def with_entities(settings: Settings, fields: Sequence[str]) -> Settings:
    """Declares an entity for each field, under the field's name as far as a name can hold it.

    A credential, such as an API key, is counted as its keyed hash.
    """
    entities = dict(settings.entities)
    for field in fields:
        if all(each.field != field for each in entities.values()):
            name = re.sub(r"[^A-Za-z0-9_-]", "_", field)[:50]
            while name in entities:
                name += "_"
            entities[name] = EntitySettings.checked({"field": field})
    hashed = (*settings.hashed_fields, *filter(DEFAULT_SECRETS.is_dropped, fields))
    settings = settings.model_copy(update={"entities": entities, "hashed_fields": hashed})
    vars(settings).pop("secrets", None)  # A copy keeps what was cached.
    return settings


def check_fields(
    events: SortedEvents, settings: Settings, learned: Learned, label: str | None
) -> dict[str, str]:
    """A sentence on each named field that no event has.

    Raises `InvalidData` or `InvalidSettings` if the label or an entity could not be used.
    """
    layout = learned.layout(settings)
    named = [*layout.field_of.values(), *layout.sum_fields]
    named += (field for series in settings.series.values() for field in series.fields)
    named += (field for document in learned.rules for field in document.fields)
    if label and label in named:
        raise InvalidSettings(f"the label {shorten(label)} cannot also be used to detect")
    for field in filter(settings.secrets.is_dropped, layout.text_fields):
        raise InvalidSettings(
            f"{shorten(field)} is a secret field, which is never counted; "
            "list it in hashed_fields to use its keyed hash"
        )
    needed = list(filter(None, [label, *(each.field for each in settings.entities.values())]))
    absent = _absent_fields(events, [*named, *needed], needed)
    for field in filter(absent.__contains__, needed):
        raise InvalidData(absent[field])
    return absent


def missing_roles(
    rules: Sequence[Document], settings: Settings, layout: Layout
) -> Iterator[tuple[str, str]]:
    """Each figure that the operator's rules read and that stays 0, with a sentence on why."""
    kinds = {kind.model: kind for kind in kinds_of(settings, layout)}
    for document in rules:
        if not (kind := kinds.get(document.model)):
            continue
        for field in filter(kind.fields.__contains__, document.fields):
            measure, _ = kind.at(kind.fields.index(field))
            source = measure.source if measure.total == "distinct" else None
            needed = filter(None, [kind.dimension, source, _DIMENSION_OF_FLAG.get(measure.flag)])
            if missing := next((each for each in needed if each not in layout.field_of), None):
                role = _ROLE_OF_DIMENSION.get(missing, missing)
                yield (
                    f"{kind.model}/{field}",
                    f"your rules for {kind.model} read {shorten(field)}, which is always 0, "
                    f"since no field is counted as {role}; name one under [fields] in the settings",
                )


def _absent_fields(
    events: SortedEvents, fields: Sequence[str], single_valued: Collection[str]
) -> dict[str, str]:
    """It reads only until it has seen all the others."""
    absent, nested = list(dict.fromkeys(fields)), set()
    for batch, _, _ in chain.from_iterable(events.read()):
        if not absent:
            return {}
        columns = batch.read(absent)
        present = [field for field in absent if columns.present(field).any()]
        for field in present:
            kinds = columns.kinds[columns.slots[field]]
            if field in single_valued and np.isin(kinds, (MISSING, ARRAY, OTHER)).all():
                nested.add(field)
            else:
                absent.remove(field)
    known = next(events.read())[0].batch.head().fields
    return {field: _describe_absent(field, known, is_nested=field in nested) for field in absent}


def _describe_absent(field: str, known: Sequence[str], *, is_nested: bool) -> str:
    if not is_nested:
        return f"no event has the field {shorten(field)}{suggestion(field, known)}"
    inner = [each for each in known if each.startswith(f"{field}.")]
    advice = f"; name a field within it, such as {format_names(inner, 3)}" if inner else ""
    return f"{shorten(field)} holds only objects or arrays{advice}"
