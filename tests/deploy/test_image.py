import json
import subprocess

import orjson
import pytest

from rulecast.demo.traffic import Shop
from tests.deploy.image import INSTALLATION, stages
from tests.support.deployment import above

# The first of them installs everything, and compiles.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def events(tmp_path):
    shop = Shop(seed=5)
    made = [shop.request() for _ in range(1200)]
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(map(orjson.dumps, made)))
    return made


def run(image, folder, *command, mounts=()):
    """With no folder but /data to write to, a kernel that is compiled says so."""
    done = subprocess.run(
        [*image.command("--bind", folder, "/data", *mounts), *command],
        env=image.environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done


def test_the_image_runs_as_a_user_who_cannot_change_it(image, tmp_path):
    places = f"/ /tmp {INSTALLATION} /data"
    script = f"id -u; for place in {places}; do if touch $place/x; then echo $place; fi; done"
    assert run(image, tmp_path, "sh", "-c", script).stdout.split() == ["10001", "/data"]
    assert ("COPY", f"--from=build {INSTALLATION} {INSTALLATION}") in stages()[-1]


def test_training_and_backtesting_compile_nothing(image, tmp_path, events):
    options = "--teacher", "knn", "--alert-rate", "0.02", "--form", "dnf"
    trained = run(image, tmp_path, "rulecast", "train", "events.jsonl", "-o", "r.json", *options)
    report = "--report", "report.html"
    tested = run(image, tmp_path, "rulecast", "backtest", "r.json", "events.jsonl", *report)
    assert json.loads((tmp_path / "r.json").read_text())["or"]
    assert (tmp_path / "report.html").stat().st_size
    assert "Compiling" not in trained.stderr + tested.stderr


def test_a_plain_install_with_nowhere_to_keep_kernels_still_scores(image, tmp_path, events):
    (tmp_path / "rules.json").write_text(json.dumps(above("latency_ms", 300)))
    # Enough that `score` prefers its kernels to plain Python.
    (tmp_path / "many.jsonl").write_bytes(b"\n".join(map(orjson.dumps, events * 100)))
    command = "rulecast", "score", "rules.json", "many.jsonl"
    installed = run(image, tmp_path, *command)
    (kernels,) = image.installation.glob(
        "lib/*/site-packages/rulecast_stream/rules/kernels/__pycache__"
    )
    hidden = INSTALLATION / kernels.relative_to(image.installation)
    compiled = run(image, tmp_path, *command, mounts=["--tmpfs", hidden, "--remount-ro", hidden])
    assert "Compiling" not in installed.stderr
    assert "set NUMBA_CACHE_DIR" in compiled.stderr
    slow = [row for row, event in enumerate(events * 100) if event["latency_ms"] > 300]
    for done in (installed, compiled):
        assert [json.loads(line)["source"]["row"] for line in done.stdout.splitlines()] == slow
