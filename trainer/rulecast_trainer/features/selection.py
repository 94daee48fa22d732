"""Feature selection: how to encode each field, or why to leave it out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rulecast_stream.columns.formatted_numbers import ADVICE, spreadsheet_numbers
from rulecast_stream.columns.kernels.cells import STRING
from rulecast_stream.config.roles import Roles
from rulecast_stream.core.text import pluralize, shorten
from rulecast_trainer.features import recognition, volatile
from rulecast_trainer.features.encoding import (
    MAX_CATEGORY_VALUES,
    CategoricalFeature,
    Feature,
    NumericFeature,
)
from rulecast_trainer.features.field_sample import MIN_ROWS_TO_QUOTE, FieldSample
from rulecast_trainer.features.known_routes import exact_routes
from rulecast_trainer.features.names import is_named
from rulecast_trainer.features.route_groups import RoutedNumber, RouteGrouper
from rulecast_trainer.features.secret_values import holds_hashes, holds_secrets
from rulecast_trainer.features.volatile_names import has_volatile_name

MAX_FEATURES = 250

IDENTIFIER = "an identifier"
TIME = "a timestamp"
COUNTER = "a counter that only rises"
VERSION = "a version, a host or a dated name"
REPLACED = "its values are replaced over time, like a version"
SECRET = "secret"
RARE = f"in fewer than {MIN_ROWS_TO_QUOTE} events"
UNREADABLE = "neither a number, text nor an array"
CONSTANT = "constant"
SHORT_TEXT = "short text with too many values"
LINK = "a link or a query"
EMPTY = "always empty"
DUPLICATE = "says the same as another field"
TOO_MANY = f"past the {MAX_FEATURES} commonest fields"

_ROUTE_WORDS = {"route", "endpoint", "operation", "handler", "action", "rpc", "procedure", "path"}
_FEW_VALUES = 50
_NAME_CHARS = 15
_PROBE_TEXTS = 5000


@dataclass
class FeatureSelection:
    features: list[Feature] = field(default_factory=list)
    unused: list[Feature] = field(default_factory=list)  # Not learned from, but guarded.
    volatile: list[Feature] = field(default_factory=list)  # Only described, for reasons.
    route: CategoricalFeature | None = None  # These two are learned by guards alone.
    routed: list[RoutedNumber] = field(default_factory=list)
    roles: Roles = field(default_factory=Roles)
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def guarded(self) -> list[Feature]:
        unguarded = {feature.field for feature in self.volatile}
        features = [*self._learned, *(number.feature for number in self.routed), *self.unused]
        return [each for each in features if each.field not in unguarded]

    @property
    def readings(self) -> dict[str, str]:
        """How each learned field is read, for the report."""
        return {each.field: getattr(each, "of", None) or each.reading for each in self._learned} | {
            number.feature.field: "number within its route" for number in self.routed
        }

    @property
    def _learned(self) -> list[Feature]:
        return [self.route, *self.features] if self.route else self.features

    def mark_unused(self, feature: Feature, why: str) -> None:
        self.unused.append(feature)
        self.left_out[feature.field] = why


def select_features(
    samples: Sequence[FieldSample],
    *,
    include: Sequence[str],
    has_times: bool,
    roles: Roles,
) -> FeatureSelection:
    selection = FeatureSelection(roles=roles)
    usable, links = [], set()
    for sample in samples:
        if note := _formatted_numbers_note(sample):
            selection.notes.append(note)
        forced = is_named(sample.field, include)
        feature = _best_encoding(sample) if forced else _feature_or_reason(sample, has_times)
        if sample.of:
            feature = _request_feature(sample)
        elif sample.field == roles.agent and not forced:
            feature = VERSION  # Whole agents are replaced by each update of a browser.
        elif not forced and _is_link(feature, sample, roles):
            feature = NumericFeature.from_sample(sample, "length")
            links.add(sample.field)
        if _is_secret(sample, feature):
            feature = SECRET
        if isinstance(feature, str):
            selection.left_out[sample.field] = feature
            if described := _volatile_feature(sample, feature):
                selection.volatile.append(described)
        else:
            usable.append(
                (not forced, _is_constant(feature, sample), -sample.count, feature, sample)
            )
    contents, patterns = set(), set()
    for optional, is_constant, _, feature, sample in sorted(usable, key=lambda each: each[:3]):
        content = hash(feature.read(sample.columns).tobytes())
        pattern = hash(sample.present.tobytes())
        # A constant's presence is still informative, unless another field has the same pattern.
        if sample.field in links:
            selection.mark_unused(feature, LINK)
        elif is_constant and (sample.present.all() or (optional and pattern in patterns)):
            selection.mark_unused(feature, CONSTANT)
        elif optional and _is_short_text(feature, sample):
            selection.mark_unused(feature, SHORT_TEXT)
        elif optional and content in contents:
            selection.mark_unused(feature, DUPLICATE)
        elif optional and len(selection.features) >= MAX_FEATURES:
            selection.mark_unused(feature, TOO_MANY)
        else:
            contents.add(content)
            patterns.add(pattern)
            selection.features.append(feature)
    return selection


def judge_within_routes(selection: FeatureSelection, samples: Mapping[str, FieldSample]) -> None:
    """Leave routes, and the numbers that differ by route, to the guards.

    The teacher would spend the budget on quiet routes and on slow ones, which are both ordinary.
    """
    categories = [each for each in selection.features if isinstance(each, CategoricalFeature)]
    routes = [each for each in categories if each.field == selection.roles.url] or [
        each for each in categories if recognition.name_words(each.field)[-1] in _ROUTE_WORDS
    ]
    if not routes:
        return
    grouper = RouteGrouper(routes[0], samples[routes[0].field])
    for feature in list(selection.features):
        sample = samples[feature.field]
        if not isinstance(feature, NumericFeature) or feature.reading != "number":
            continue
        is_measure = feature.only_high or recognition.has_long_upper_tail(sample.numbers)
        if is_measure and (number := grouper.group(feature, sample)):
            selection.features.remove(feature)
            selection.routed.append(number)
    if routes[0].of and len(selection.features) > 1:
        selection.features.remove(routes[0])
        selection.route = routes[0]


def _request_feature(sample: FieldSample) -> CategoricalFeature:
    """A route or an agent's family, less the routes that a list may not name."""
    common = sample.quotable_values(MAX_CATEGORY_VALUES)
    unlisted = list(common.keys() - exact_routes(sample)) if sample.of == "route" else []
    return CategoricalFeature.from_sample(sample, unlisted)


def _is_link(feature: Feature | str, sample: FieldSample, roles: Roles) -> bool:
    """A request's query, its referrer or a copy of its URL. Only an extreme length is news."""
    if (
        roles.url in (None, sample.field)
        or isinstance(feature, str)
        or sample.kind_share(STRING) < 0.5
    ):
        return False
    return sample.field == roles.query or recognition.is_link(sample)


def _formatted_numbers_note(sample: FieldSample) -> str | None:
    """A note on values such as "1,000". The largest numbers would be read as missing."""
    if len(sample.numbers) == sample.count or not sample.kind_share(STRING):
        return None
    unread = np.isnan(sample.columns.as_numbers(sample.field))
    texts = sample.columns.strings(sample.columns.slots[sample.field]).filter(unread).drop_null()
    if not spreadsheet_numbers(texts[:_PROBE_TEXTS]):  # Free text is too costly to search whole.
        return None
    count = len(spreadsheet_numbers(texts))
    if 2 * (count + len(sample.numbers)) < sample.count:
        return None
    found = pluralize(count, "formatted number")
    return f"{shorten(sample.field)} has {found}, like 1,234 or $5, that no rule can read; {ADVICE}"


def _is_constant(feature: Feature, sample: FieldSample) -> bool:
    values = feature.read(sample.columns)[sample.present]
    return bool(values.min() == values.max())


def _is_short_text(feature: Feature, sample: FieldSample) -> bool:
    """Text such as names or cities, whose length is uninformative unless some are very long."""
    if feature.reading != "length" or sample.is_array:
        return False
    lengths = sample.lengths
    return bool(np.median(lengths) <= _NAME_CHARS and lengths.max() <= 4 * _NAME_CHARS)


def _feature_or_reason(sample: FieldSample, has_times: bool) -> Feature | str:
    if sample.count < MIN_ROWS_TO_QUOTE:
        return RARE
    if has_volatile_name(sample):
        return TIME if recognition.is_time(sample) else VERSION
    if recognition.has_transient_id_name(sample.field):
        return IDENTIFIER
    if len(sample.lengths) == sample.count < sample.columns.rows and not sample.lengths.any():
        return EMPTY
    feature = _best_encoding(sample)
    if isinstance(feature, str) or sample.is_array:
        return feature
    if recognition.is_time(sample):
        return TIME
    if _is_identifier(sample, feature):
        return IDENTIFIER
    if is_volatile_field(sample, feature):
        return VERSION
    # Without times, a file that is sorted by the field would look as if it were replaced.
    if isinstance(feature, CategoricalFeature):
        if has_times and recognition.is_replaced(sample.codes):
            return REPLACED
        unlisted = volatile.volatile_codes(sample, MAX_CATEGORY_VALUES)
        return CategoricalFeature.from_sample(sample, unlisted) if unlisted else feature
    if feature.reading == "length":
        return feature
    if recognition.is_counter(sample.numbers):
        return COUNTER
    return REPLACED if has_times and recognition.is_replaced_number(sample) else feature


def _is_secret(sample: FieldSample, feature: Feature | str) -> bool:
    is_measured = isinstance(feature, NumericFeature)
    return holds_secrets(sample) or (is_measured and holds_hashes(sample))


def _is_identifier(sample: FieldSample, feature: Feature) -> bool:
    if feature.reading == "number":
        return recognition.is_code(sample) or recognition.is_numeric_id(sample)
    has_many = feature.reading == "length" or len(sample.counts) > _FEW_VALUES
    return has_many and (recognition.has_id_name(sample.field) or recognition.is_text_id(sample))


def is_volatile_field(sample: FieldSample, feature: Feature) -> bool:
    return has_volatile_name(sample) or volatile.has_volatile_values(
        sample, is_category=feature.reading == "category"
    )


def _volatile_feature(sample: FieldSample, why: str) -> Feature | None:
    """For a field whose values are replaced, the reading by which reasons describe it."""
    is_fixed_id = why in (TIME, IDENTIFIER) and _has_few_values(sample)
    if why not in (VERSION, REPLACED) and not is_fixed_id:
        return None
    feature = CategoricalFeature.from_sample(sample)
    if not feature.values and recognition.is_numeric(sample):
        return NumericFeature.from_sample(sample, "number")
    return feature


def _has_few_values(sample: FieldSample) -> bool:
    return 0 < sample.ordinary_values <= recognition.MAX_SMALL_SET


def _best_encoding(sample: FieldSample) -> Feature | str:
    if not sample.count:
        return RARE
    if sample.is_array:
        return NumericFeature.from_sample(sample, "length")
    if recognition.is_numeric(sample):
        if recognition.is_code(sample) and _is_categorical(sample):
            return CategoricalFeature.from_sample(sample)
        return NumericFeature.from_sample(sample, "number")
    if _is_categorical(sample):
        return CategoricalFeature.from_sample(sample)
    return (
        NumericFeature.from_sample(sample, "length")
        if sample.kind_share(STRING) > 0.5
        else UNREADABLE
    )


def _is_categorical(sample: FieldSample) -> bool:
    """Whether the quotable values cover enough of the rows."""
    covered = sample.counts[list(sample.quotable_values(MAX_CATEGORY_VALUES))].sum()
    return bool(
        covered / max(sample.count, 1) >= (0.8 if len(sample.counts) > _FEW_VALUES else 0.3)
    )
