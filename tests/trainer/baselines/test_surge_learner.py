from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import DAY_MS, HOUR_MS, MINUTE_MS
from rulecast_stream.detectors.surges.baseline import SurgeBaseline
from rulecast_stream.windows.activity import NO_ACTIVITY, Activity
from rulecast_trainer.baselines.surge_learner import SurgeLearner
from tests.support.site_activity import START_MS, MadeUpSite, changed, on


def test_there_is_no_baseline_in_the_first_hour():
    site = MadeUpSite()
    assert site.learner.learn(START_MS) is None
    assert site.learn(50) is None
    assert site.learn(20).warming_up()


def test_the_baseline_does_not_depend_on_how_history_was_cut():
    site, other = MadeUpSite(4), SurgeLearner(Settings(), MadeUpSite().layout)
    steps = [step for _, step in site.steps(26 * 60)]
    site.learner.add(Activity.concatenate(steps))
    for first in range(0, len(steps), 173):
        other.learn(START_MS + first * MINUTE_MS)
        other.add(Activity.concatenate(steps[first : first + 173][::-1]))
    baseline = other.learn(site.now_ms)
    assert baseline == site.learner.learn(site.now_ms)
    assert SurgeBaseline.model_validate_json(baseline.model_dump_json()) == baseline


def test_the_baseline_stays_small_however_many_routes_there_are():
    site = MadeUpSite(40)
    baseline = site.learn(
        90, lambda step: changed(step, site.some(step, 0.5), route=site.addresses(len(step)))
    )
    assert len(baseline.model_dump_json()) < 250_000


def botnet(site):
    return lambda step: site.with_requests(step, site.addresses(10), "/sign-in", status=401)


def test_one_unnoticed_attack_in_the_history_does_not_hide_the_next():
    site = MadeUpSite()
    site.learn(120)
    site.learn(60, botnet(site))
    site.learn(180)
    assert any(site.run(2, botnet(site)))


def test_a_burst_that_comes_every_day_stops_paging():
    site = MadeUpSite(5)

    def nightly(step):
        is_due = 3 * HOUR_MS <= site.now_ms % DAY_MS < 3 * HOUR_MS + 5 * MINUTE_MS
        return changed(step, on(step, "/find"), status=503) if is_due else step

    assert any(site.run(4 * 60, nightly))
    site.learn(68 * 60, nightly)
    assert not any(site.run(4 * 60, nightly))
    assert any(site.run(30, lambda step: changed(step, on(step, "/find"), status=503)))


def test_failures_go_on_paging_until_training_is_given_them():
    site = MadeUpSite()
    site.learn(120)
    assert all(site.run(300, botnet(site))[2:])
    site.learn(240, botnet(site))
    assert not any(site.run(60, botnet(site))[5:])


def test_the_volume_of_a_gap_is_not_learned():
    site = MadeUpSite(4)
    since_ms, until_ms = START_MS + 30 * HOUR_MS, START_MS + 34 * HOUR_MS
    band = site.learn(
        48 * 60,
        lambda step: NO_ACTIVITY if since_ms <= site.now_ms < until_ms else step,
        gaps=[(since_ms, until_ms)],
    ).traffic
    assert min(band.expected) > 0.6 * max(band.expected)
