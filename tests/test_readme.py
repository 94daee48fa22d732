"""The README's examples run as they are written."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import orjson
import pytest

from rulecast.demo.traffic import Shop
from tests.support.deployment import Service, clean_environment, until
from tests.support.launch import RULECAST
from tests.support.manual import ROOT, blocks

PACKAGES = ("rulecast", "stream/rulecast_stream", "trainer/rulecast_trainer")


def example(holding):
    (block,) = [block for block in blocks("README.md", "sh") if holding in block]
    return block.splitlines()


def arguments(line):
    program, *rest = shlex.split(line, comments=True)
    assert program == "rulecast"
    return rest


def package_files(packages):
    return {
        file.relative_to(package.parent)
        for package in packages
        for file in package.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """Of the working tree, so that it has what is not committed yet."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    folder = tmp_path_factory.mktemp("clone")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "All"]):
        subprocess.run([*git, *command], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.parametrize("line", example("pip install"))
def test_each_way_to_install_gives_the_command_and_every_file(clone, tmp_path, line):
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_TARGET": str(tmp_path)}
    offline["PIP_NO_BUILD_ISOLATION"] = "0"  # pip reads this one the other way round.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | offline | {"PATH": path, "PIP_NO_CACHE_DIR": "1", "PIP_COMPILE": "0"}
    subprocess.run(["sh", "-c", line], cwd=clone, env=environment, check=True)
    installed = [each for each in tmp_path.iterdir() if each.name != "bin" and not each.suffix]
    assert package_files(installed) == package_files(ROOT / name for name in PACKAGES)
    assert "from rulecast.cli.app import main" in (tmp_path / "bin" / "rulecast").read_text()


def test_the_examples_on_a_file_run(tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=clean_environment(), text=True)

    shop = Shop(0)
    events = b"\n".join(orjson.dumps(shop.request()) for _ in range(1000))
    (tmp_path / "events.jsonl").write_bytes(events)
    for name in ("stream.py", "trainer.py"):  # A user's own modules must not shadow ours.
        (tmp_path / name).write_text("raise SystemExit('imported by mistake')")
    outputs = [run(*RULECAST, *arguments(line)) for line in example("rulecast train")]
    assert "client: client.address" in outputs[0]
    assert '"reason"' in outputs[2]
    assert (tmp_path / "report.html").exists()
    assert "package rules" in outputs[4]
    (program,) = blocks("README.md", "python")
    assert "latency_ms is 30000" in run(sys.executable, "-c", program)


def test_the_examples_on_kafka_give_anomalies(site):
    # A larger budget needs fewer events before the first rules.
    site.configure(trainer={"retry": "1s"}, models={"default": {"alert_rate": 0.02}})
    for line in example("rulecast run"):
        site.services.append(Service(arguments(line), site.folder, site.environment))
    site.services[0].wait_for("is live")
    assert until(site.anomalies, site.logs)[0]["reason"]
