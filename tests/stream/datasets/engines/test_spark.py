"""The Spark engine, on a standalone master with two worker processes and data on S3."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import spark
from tests.support.deployment import clean_environment
from tests.support.lake import write_archive
from tests.support.launch import RULECAST
from tests.support.s3 import variables_for

pytestmark = pytest.mark.skipif(not spark.HAS_JAVA, reason="Spark needs Java")

ROOT = Path(__file__).parents[4]
QUICK = spark.LOOPBACK | {"SPARK_SUBMIT_OPTS": spark.QUICK_JVM}
MODELS = {
    "rare": {"alert_rate": 0.002, "max_rows": 2000, "form": "dnf"},
    "login": {
        "alert_rate": 0.05,
        "max_rows": 4000,
        "form": "dnf",
        "where": [{"field": "service", "operator": "in", "value": ["login"]}],
    },
}
SERIES = {"latency": {"measure": "mean", "field": "ms_1", "key": "device", "interval": "5m"}}

# In a process of its own, as a JVM serves only one set of Spark's settings.
COMPARISON = """
import json, sys
from pathlib import Path
from rulecast import load
from tests.support.agreement import agreement_on
from rulecast_trainer.evaluation.backtest.run import run_backtest
from rulecast_trainer.evaluation.backtest.summary import to_json
from rulecast_stream.config.settings import Settings
from rulecast_stream.datasets.source import open_data
from rulecast_stream.datasets.engines import spark
from rulecast_stream.datasets.engines.engine import open_engine
from rulecast_trainer.evaluation.file_scoring import FileScorer

data, version, properties = sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3])
rules, teacher = load(version / "rules.json").document, (version / "teacher.npz").read_bytes()
spark._MAX_FETCH_BYTES = 1
for name in ("local", "spark"):
    with open_engine(Settings(engine=name, spark=properties, startup_timeout="120s")) as engine:
        scoring = FileScorer(rules, open_data(data, engine=engine))
        backtest = run_backtest(scoring, with_distributions=True)
        lines = FileScorer(rules, open_data(data, engine=engine)).lines()
        agreement = agreement_on(data, teacher, rules, engine=engine)
        print(json.dumps({
            "confusion": vars(agreement) | {"matches": agreement.matches.counts},
            "backtest": json.loads(to_json(backtest)) | {"examples": len(backtest.examples)},
            "anomalies": [json.loads(line)["id"] for some in lines for line in some],
        }))

from pyspark import SparkContext
own = SparkContext("local[1]")
own.pythonExec = sys.executable
with open_engine(Settings(engine="spark", startup_timeout="120s")) as engine:
    assert [each for each in engine.run(lambda n: [n], [7]) if each] == [7]
assert own.parallelize([1]).count() == 1, "the user's own context is used, and left running"
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, s3):
    with spark.Cluster(tmp_path_factory.mktemp("spark"), **variables_for(s3.endpoint)) as cluster:
        yield cluster


def stored(site, storage, name):
    [folder] = (site.folder / storage).glob(f"*-versions/models/{name}/versions/*")
    return folder, *(json.loads((folder / f"{x}.json").read_text()) for x in ("rules", "report"))


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_spark_gives_the_rules_bands_and_counts_of_the_local_engine(site, cluster, bucket):
    write_archive(site.archive, 90_000, fields=10, hours=6, file_rows=2000)
    (site.archive / "notes.txt").write_text("not events")
    address = bucket.upload(site.archive, "lake")
    models = {name: model | {"data": address} for name, model in MODELS.items()}
    site.environment |= bucket.variables | QUICK
    outcomes = {}
    for engine in ("local", "spark"):
        (site.folder / engine).mkdir()
        (site.folder / engine / site.archive.name).symlink_to(site.archive)
        site.configure(
            topics=["requests"],
            storage=engine,
            models=models,
            series=SERIES,
            entities={"route": {"field": "route"}},
            engine=engine,
            spark=cluster.properties,
            startup_timeout="2m",
        )
        log = site.run("run", "trainer", "--once", "--take-over").stderr
        assert "1 file that could not be read" in log
        trained = [stored(site, engine, name)[1:] for name in MODELS]
        records = {each.key(): each.value() for each in site.read(site.control_topic)}
        bands = [json.loads(value) for key, value in records.items() if key.startswith(b"bands/")]
        outcomes[engine] = (
            [rules["or"] for rules, _ in trained],
            [report["fidelity"] or report["held_out_anomalies"] for _, report in trained],
            [(each["key"], each["about"]["windows"], each["expected"][0]) for each in bands],
            json.loads(records[f"baseline/{site.name}".encode()]),
        )
        for name in MODELS if engine == "local" else ():  # A baseline counts the live rules' hits.
            site.run("rules", "retire", name)
    assert outcomes["spark"] == outcomes["local"]
    assert len(outcomes["spark"][2]) == 4
    assert outcomes["spark"][3]["events"] == 90_000
    state = cluster.state()
    assert (len(state["completedapps"]), state["activeapps"]) == (1, [])

    arguments = address, stored(site, "local", "rare")[0], json.dumps(cluster.properties)
    done = subprocess.run(
        [sys.executable, "-c", COMPARISON, *arguments],
        cwd=ROOT,
        env=site.environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    local, on_spark = map(json.loads, done.stdout.splitlines())
    assert on_spark == local
    assert local["confusion"]["rows"] == 90_000
    assert local["confusion"]["by_both"] > 50
    assert len(local["anomalies"]) == local["backtest"]["alerts"] == local["confusion"]["alerts"]
    assert all(cluster.tasks_by_worker())


def test_a_master_that_is_down_is_an_error_and_no_endless_wait(tmp_path, closed_port):
    (tmp_path / "events.jsonl").write_text('{"n": 1}\n')
    variables = {
        "RULECAST_ENGINE": "spark",
        "RULECAST_SPARK__MASTER": f"spark://127.0.0.1:{closed_port}",
        "RULECAST_STARTUP_TIMEOUT": "2s",
    }
    done = subprocess.run(
        [*RULECAST, "train", "events.jsonl"],
        cwd=tmp_path,
        env=clean_environment() | QUICK | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert f"Spark at spark://127.0.0.1:{closed_port} ran no task for 2 s" in done.stderr
    assert "Traceback" not in done.stderr


# The JVM starts before the settings are read, so its workers cannot inherit the switch.
PARSER_ON_EXECUTORS = """
import sys
from pyspark import SparkContext
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.config.loading import load_settings
from rulecast_stream.datasets.engines.engine import open_engine

def count_left_to_orjson(message):
    return [Scanner(["a"]).scan([message]).left_to_orjson]

SparkContext("local[1]").pythonExec = sys.executable
for parser in ("fast", "orjson"):
    with open("rulecast.toml", "w") as file:
        file.write(f'engine = "spark"\\nstartup_timeout = "2m"\\njson_parser = "{parser}"')
    with open_engine(load_settings()) as engine:
        print(*(n for n in engine.run(count_left_to_orjson, [b'{"a":1}']) if n is not None))
"""


def test_executors_use_the_drivers_json_parser(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", PARSER_ON_EXECUTORS],
        cwd=tmp_path,
        env=clean_environment() | QUICK,
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["0", "1"], done.stderr
