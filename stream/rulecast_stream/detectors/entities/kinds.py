"""The kinds of entity that the settings give, and the fields of their profiles."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count

from rulecast_stream.columns.columns import Floats, Mask
from rulecast_stream.config.entities import BUILT_IN_ENTITIES, MODEL_PREFIX, EntitySettings
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.text import one_line
from rulecast_stream.detectors.entities import measures as m
from rulecast_stream.detectors.entities.measures import WINDOWS, Measure
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.dimensions import Layout

_MOSTLY = 0.4  # A guesser may fetch the form before each guess.
_DIMENSION_OF_FLAG = {
    m.FAILED: dim.FAILED,
    m.REFUSED: dim.FAILED,
    m.NOT_FOUND: dim.STATUS,
    m.ODD: dim.MARKS,
}


@dataclass(frozen=True)
class EntityKind:
    name: str
    dimension: str
    measures: tuple[Measure, ...]
    limited: tuple[Measure, ...]  # Those that get a limit without being asked for.
    max_tracked: int

    @property
    def model(self) -> str:
        return MODEL_PREFIX + self.name

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The numbers of a profile, by measure and then by window."""
        return tuple(f"{each.name}_{window}" for each in self.measures for window in WINDOWS)

    @cached_property
    def firsts(self) -> tuple[Measure, ...]:
        return tuple(each for each in self.measures if each.flag >= m.FIRST)

    def column(self, measure: Measure, window: int = 0) -> int:
        return self.measures.index(measure) * len(WINDOWS) + window

    def at(self, column: int) -> tuple[Measure, int]:
        """The measure and the window of a column."""
        return self.measures[column // len(WINDOWS)], column % len(WINDOWS)

    def mostly_fails(self, profiles: Floats) -> Mask:
        """By entity and window. No office or proxy of ordinary visitors does."""
        events, failures = (
            profiles[:, first : first + len(WINDOWS)]
            for first in (self.column(m.EVENTS), self.column(m.FAILURES))
        )
        return failures >= _MOSTLY * events


def kinds_of(settings: Settings, layout: Layout) -> list[EntityKind]:
    """Every kind, also one whose dimension the layout lacks. Its fields depend on no layout."""
    first_flags = (m.FIRST << bit for bit in count())
    kinds: list[EntityKind] = []
    for name in dict.fromkeys([*BUILT_IN_ENTITIES, *settings.entities]):
        entity = settings.entities.get(name, EntitySettings())
        dimension = layout.dimension_of(entity.field) if entity.field else name
        built_in = [each for each in m.BUILT_IN_MEASURES if entity.field or each.source != name]
        declared = [_distinct(field, layout) for field in dict.fromkeys(entity.distinct)]
        declared += map(_sum, dict.fromkeys(entity.sums))
        firsts = [m.NEW_COUNTRIES] * (name == dim.ACCOUNT)
        firsts += (_first(field, layout) for field in dict.fromkeys(entity.firsts))
        firsts = [each._replace(flag=next(first_flags)) for each in firsts]
        # Two kinds with one dimension would report the same things.
        is_repeat = any(each.dimension == dimension for each in kinds)
        limited = [] if is_repeat else [e for e in built_in if _is_limited(e, dimension, layout)]
        measures = (*declared, *built_in, *firsts)
        kinds.append(
            EntityKind(name, dimension, measures, (*declared, *limited), entity.max_tracked)
        )
    return kinds


def profile_fields(settings: Settings) -> dict[str, tuple[str, ...]]:
    """By model, such as `entity.address`: the fields that its rules can read."""
    kinds = kinds_of(settings, Layout(settings.fields))
    return {kind.model: (kind.name, *kind.fields) for kind in kinds}


def _is_limited(measure: Measure, dimension: str, layout: Layout) -> bool:
    needed = {measure.source, _DIMENSION_OF_FLAG.get(measure.flag, "")} - {""}
    # Routes rise with events. A learned rule may flag all that a harmless crawler sends.
    if measure in (m.ROUTES, m.RULE_HITS) or not needed <= layout.field_of.keys():
        return False
    if measure.flag == m.REFUSED and measure.total == "count":  # With no 404s, it is `failures`.
        return dim.STATUS in layout.field_of
    # Any crowd brings a network more addresses.
    return dimension != dim.NETWORK or measure.source != dim.ADDRESS


def _distinct(field: str, layout: Layout) -> Measure:
    shown, source = _shown(field), layout.dimension_of(field)
    phrase, title = f"had {{}} values of {shown}", f"Many values of {one_line(field)}"
    return Measure(f"distinct_{field}", phrase, title, 5, "distinct", source)


def _first(field: str, layout: Layout) -> Measure:
    shown, source = _shown(field), layout.dimension_of(field)
    phrase, title = f"had {{}} new values of {shown}", f"New values of {one_line(field)}"
    return Measure(f"new_{field}", phrase, title, 3, "distinct", source)


def _sum(field: str) -> Measure:
    phrase, title = f"had a total {_shown(field)} of {{}}", f"High total of {one_line(field)}"
    return Measure(f"sum_{field}", phrase, title, 0, "sum", field, is_volume=True)


def _shown(field: str) -> str:
    return one_line(field).replace("{", "{{").replace("}", "}}")
