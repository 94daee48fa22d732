from dataclasses import replace

import numpy as np
import pytest

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.detectors.surges import slice_tracker
from rulecast_stream.detectors.surges.detector import SurgeDetector
from rulecast_stream.detectors.surges.step_rows import section_of
from rulecast_stream.windows.activity import Activity
from tests.support.site_activity import MadeUpSite, changed, on, titles


def eventful_steps(site):
    def scan(step):
        return changed(step, site.some(step, 0.3), route=site.addresses(len(step)), status=404)

    yield from site.steps(17)
    yield from site.steps(4, scan)
    yield from site.steps(4, lambda step: changed(step, on(step, "/docs/a", "/docs/b"), status=503))
    yield from site.steps(4, lambda step: step.take(site.some(step, 0.05)))
    yield from site.steps(3)


@pytest.mark.parametrize("clients", [30, 2000])
def test_findings_survive_restarts_and_any_order_or_split_of_rows(clients, monkeypatch):
    monkeypatch.setattr(slice_tracker, "MAX_SLICES", 600)
    site, other, seen = MadeUpSite(clients), SurgeDetector(Settings()), []
    baseline = MadeUpSite(seed=1).learn(90)
    for detector in (site.detector, other):
        detector.use(site.layout, baseline)
    for number, (start_ms, step) in enumerate(eventful_steps(site)):
        split = Activity.concatenate([step, step]).take(site.random.permutation(2 * len(step)))
        seen.append(site.detector.check(start_ms, replace(step, events=2 * step.events)))
        assert other.check(start_ms, split) == seen[-1]
        stored, other = other.to_bytes(), SurgeDetector(Settings())
        if number % 2:
            other.use(site.layout, baseline)
        other.restore(stored)
        if not number % 2:
            other.use(site.layout, baseline)
    assert len(titles(seen)) >= 3


def test_endless_new_routes_leave_the_state_bounded(monkeypatch):
    monkeypatch.setattr(slice_tracker, "MAX_SLICES", 2000)
    site, sizes = MadeUpSite(), []
    for _ in range(4):
        site.run(
            30, lambda step: changed(step, site.some(step, 0.5), route=site.addresses(len(step)))
        )
        sizes.append(len(site.detector.to_bytes()))
    assert np.ptp(sizes) < min(sizes)
    assert any(site.run(3, lambda step: changed(step, on(step, "/find"), status=503)))


def test_damaged_state_is_refused():
    detector = SurgeDetector(Settings())
    with pytest.raises(InvalidData, match="stored counts of surges"):
        detector.restore(detector.to_bytes()[:-3])


@pytest.mark.parametrize(
    ("route", "section"),
    [("/docs/a/b", "/docs"), ("/api/v2/pay/{id}", "/api/v2/pay"), ("/api", "/api"), ("/", None)],
)
def test_a_section_is_the_first_segment_that_tells_routes_apart(route, section):
    assert section_of(route) == section
