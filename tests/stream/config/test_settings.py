import pytest

from rulecast_stream.config.loading import load_settings
from rulecast_stream.core.errors import InvalidSettings


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "rulecast.toml").write_text(text)
        return load_settings(tmp_path / "rulecast.toml", {})

    return load


@pytest.mark.parametrize(
    ("text", "archived", "scored", "models"),
    [
        ("[series.a]", "requests", "requests", "default"),
        ("[series.a]\ntopics = ['pay']", "pay", "", ""),
        ("topics = ['web']\n[series.a]\ntopics = ['pay']", "web pay", "web", "default"),
        ("models = {}\n[series.a]", "requests", "", ""),
        ("topics = ['web']\n[series.a]\n[models.m]\ntopics = ['pay']", "web pay", "pay", "m"),
    ],
)
def test_a_topic_that_only_a_series_reads_is_archived_and_not_scored(
    load, text, archived, scored, models
):
    settings = load(text)
    assert list(settings.event_topics) == archived.split()
    assert list(settings.scored_topics) == scored.split()
    assert list(settings.models) == models.split()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[series.a]\nkey = 'headers.cookie'", "series.a: .*'headers.cookie', which is a secret"),
        ("[series.a]\ntopics = ['rulecast-windows']", "Rulecast writes to 'rulecast-windows'"),
        pytest.param("".join(f"[series.s{n}]\n" for n in range(1001)), "at most 1000", id="many"),
        ("models = {}", "only if there are series"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_load(load, text, cause):
    with pytest.raises(InvalidSettings, match=cause):
        load(text)
