from datetime import timedelta

import pytest

from rulecast_stream.config.loading import load_settings
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.kafka.clients import Clients


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def from_text(text=None, **variables):
        if text is not None:
            (tmp_path / "rulecast.toml").write_bytes(text.encode())
        return load_settings(None, variables)

    return from_text


def test_with_no_file_there_is_one_model_on_localhost(load):
    settings = load()
    assert settings.brokers == ("localhost:9092",)
    assert list(settings.models) == ["default"]
    own = "control", "dead-letters", "incidents", "watcher-state", "totals", "snapshots"
    assert settings.all_topics == ("requests", "anomalies", *(f"rulecast-{x}" for x in own))


def test_variables_override_the_file(load):
    settings = load(
        'name = "team"\nbrokers = "a:1"\n[models.check-out]\nwindow = "2d"\nalert_rate = 0.01',
        RULECAST_BROKERS="b:1, c:2",
        RULECAST_ARCHIVE__MAX_FILE_AGE="5s",
        RULECAST_MODELS__CHECK_OUT__WINDOW="3h",
        RULECAST_KAFKA__SASL_USERNAME="ada",
    )
    assert settings.brokers == ("b:1", "c:2")
    assert settings.archive.max_file_age == timedelta(seconds=5)
    assert settings.models["check-out"].window == timedelta(hours=3)
    assert settings.models["check-out"].alert_rate == 0.01
    assert settings.kafka == {"sasl.username": "ada"}
    assert (settings.control_topic, settings.archive_folder.name) == (
        "team-control",
        "team-archive",
    )


def test_what_kubernetes_sets_for_a_service_is_no_misspelt_setting(load):
    names = "SERVICE_HOST", "SERVICE_PORT_METRICS", "PORT", "PORT_9464_TCP_ADDR"
    assert load(**{f"RULECAST_SCORER_{name}": "1" for name in names}).name == "rulecast"
    with pytest.raises(InvalidSettings, match="did you mean 'RULECAST_METRICS__PORT'"):
        load(RULECAST_METRICS_PORT="1")


def test_a_file_saved_on_windows_with_unquoted_properties_reads_the_same(load):
    settings = load('\ufeff[kafka]\r\n\r\nsecurity.protocol = "ssl"\r\n"linger.ms" = 3\r\n')
    assert settings.kafka == {"security.protocol": "ssl", "linger.ms": "3"}


@pytest.mark.parametrize(
    ("text", "variables", "message"),
    [
        ('broker = "a:1"', {}, "unknown key 'broker'; did you mean 'brokers'"),
        ("[models.a]\nalert_rat = 0.1", {}, "models.a: unknown key 'alert_rat'; did you mean"),
        ("", {"RULECAST_BROKER": "a:1"}, "did you mean 'RULECAST_BROKERS'"),
        ('[trainer]\ninterval = "soon"', {}, "trainer.interval: needs a duration"),
        ('topics = "anomalies"', {}, "cannot be an events topic"),
        ('group_by = "headers.cookie"', {}, "is a secret field"),
        ('[entities.key]\nfield = "api_key"', {}, "entities.key: 'api_key' is a secret field"),
        ('[entities.address]\nsums = ["card_number"]', {}, "'card_number' is a secret field"),
        ('[kafka]\n"enable.auto.commit" = true', {}, "Rulecast sets 'enable.auto.commit' itself"),
        ("[kafka]\nacks = 0", {}, "nothing tells whether an anomaly was delivered"),
        ('storage = "gs://bucket/a"', {}, "storage: gs:// addresses are not supported"),
        ("", {"RULECAST_JSON_PARSER": "orjsn"}, "json_parser: .*did you mean 'orjson'"),
        ("name = team", {}, "rulecast.toml: not valid TOML"),
    ],
)
def test_a_mistake_is_named(load, text, variables, message):
    with pytest.raises(InvalidSettings, match=message):
        load(text, **variables)


def test_an_unknown_client_property_or_a_missing_secret_is_named(load):
    with pytest.raises(InvalidSettings, match=r'No such configuration property: "lingre\.ms"'):
        Clients(load('[kafka]\n"lingre.ms" = 1'), "test").producer()
    with pytest.raises(InvalidSettings, match=r"sasl\.password: the variable NOT_SET_ is not set"):
        Clients(load('[kafka]\n"sasl.password" = "${env:NOT_SET_}"'), "test")


def test_printed_settings_hold_no_credentials(load):
    settings = load(
        '[schema_registry]\n"basic.auth.user.info" = "ada:hunter2"',
        RULECAST_KAFKA__SASL_PASSWORD="hunter2",
    )
    assert "hunter2" not in f"{settings} {settings!r}"


def test_variables_from_an_env_file_lose_its_quotes_and_line_ends(load):
    settings = load(
        RULECAST_STORAGE='"/data"\r',
        RULECAST_SECRET_FIELDS='"pin", "pan"',
        RULECAST_TOPICS='["a", "b"]',
        RULECAST_KAFKA__SASL_PASSWORD='" as it is "\r',
    )
    assert (settings.storage, settings.topics) == ("/data", ("a", "b"))
    assert settings.secret_fields == ("pin", "pan")
    assert settings.kafka["sasl.password"] == '" as it is "'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('BROKERS = ["a"]', "did you mean 'brokers'"),
        ('[models.a]\nform = "DNF"', "did you mean 'dnf'"),
        ('[models.a]\nbrokers = ["a"]', "it belongs at the top level"),
        ('name =\xa0"a"', "there is a no-break space"),
        ("a = " + "[" * 10_000, "nested too deeply"),
        ("[kafka]\n" + '"a".' * 10_000 + "a = 1", "nested too deeply"),
        ("#" * 9_000_000, "at most 8 MiB"),
    ],
    ids=lambda each: each[:20],
)
def test_a_mistake_in_the_file_is_named(load, text, cause):
    with pytest.raises(InvalidSettings, match=cause):
        load(text)


def test_a_list_of_secret_fields_adds_to_the_defaults():
    secrets = load_settings(None, {"RULECAST_SECRET_FIELDS": "iris"}).secrets
    assert [field in secrets for field in ("iris", "password", "author")] == [True, True, False]


def test_an_empty_variable_in_quotes_leaves_the_secret_fields_as_they_are():
    assert "password" in load_settings(None, {"RULECAST_SECRET_FIELDS": '""'}).secrets


@pytest.mark.parametrize(
    ("text", "before", "after"),
    [
        ("", None, None),
        ('json_parser = "orjson"', None, "orjson"),
        ('json_parser = "orjson"', "fast", "fast"),
    ],
)
def test_the_json_parser_is_handed_on_in_its_variable(tmp_path, text, before, after):
    (file := tmp_path / "rulecast.toml").write_text(text)
    environ = {"RULECAST_JSON_PARSER": before} if before else {}
    assert load_settings(file, environ).json_parser == (after or "fast")
    assert environ.get("RULECAST_JSON_PARSER") == after
