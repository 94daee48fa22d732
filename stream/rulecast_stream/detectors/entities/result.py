"""What one shard found in one step."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.detectors.entities.kinds import EntityKind
from rulecast_stream.detectors.entities.profiler import FirstRows
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity

MAX_SIGHTINGS = 2000  # Of one measure in one step.


class Sighting(NamedTuple):
    """An entity with a value that is new to it, and where that came from. The numbers are codes."""

    entity: int
    value: int
    source: int  # The network, or the address where it has none.
    source_dimension: str
    value_text: str
    source_text: str


class FirstValues(NamedTuple):
    kind: str
    dimension: str  # The entity's.
    measure: str
    value_dimension: str
    known: int  # Events with a value, of entities that were known.
    sightings: tuple[Sighting, ...] = ()


class EntityResult(BaseModel):
    model_config = ConfigDict(frozen=True)

    findings: list[Finding] = []
    firsts: list[FirstValues] = []  # For `FirstValueDetector`, which sees every shard's.
    # By kind: the entities that have a profile, and those dropped in this step for want of room.
    tracked: dict[str, int] = {}
    evicted: dict[str, int] = {}


def first_values(kind: EntityKind, found: FirstRows, activity: Activity) -> FirstValues:
    measure, sightings = found.measure, []
    if len(found.rows):
        text = activity.texts.get
        listed = sighting_codes(kind, found, activity)[:MAX_SIGHTINGS]
        for entity, value, source, is_network in listed.tolist():
            dimension = dim.NETWORK if is_network else dim.ADDRESS
            texts = text(value) or "", text(source) or ""
            sightings.append(Sighting(entity, value, source, dimension, *texts))
    return FirstValues(
        kind.name, kind.dimension, measure.name, measure.source, found.known, tuple(sightings)
    )


def sighting_codes(kind: EntityKind, found: FirstRows, activity: Activity) -> Indexes:
    """Distinct rows, in order: the entity, the value, the source, and whether that is a network."""
    entities, values, networks, addresses = (
        activity[name][found.rows]
        for name in (kind.dimension, found.measure.source, dim.NETWORK, dim.ADDRESS)
    )
    sources = np.where(networks >= 0, networks, addresses)
    return np.unique(np.column_stack([entities, values, sources, networks >= 0]), axis=0)
