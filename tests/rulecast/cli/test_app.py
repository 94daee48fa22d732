import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import rulecast
from rulecast.cli.app import app

SLOW = {"confluent_kafka", "numba", "numpy", "orjson", "pyarrow", "pydantic", "rich", "sklearn"}


def command_paths(command, path=()):
    yield path
    for name, each in getattr(command, "commands", {}).items():
        yield from command_paths(each, (*path, name))


PATHS = list(command_paths(get_command(app)))


def packages_loaded_by(program):
    program += "\nimport sys; print(*sys.modules)"
    last_line = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()[-1]
    return {name.partition(".")[0] for name in last_line.split()}


def test_help_and_version_load_no_slow_library():
    calls = [["--version"], *([*path, "--help"] for path in PATHS)]
    program = (
        f"from rulecast.cli.app import app\nfor call in {calls}: app(call, standalone_mode=False)"
    )
    loaded = packages_loaded_by(program)
    assert "typer" in loaded
    assert loaded & SLOW == set()


def test_a_program_that_only_checks_events_loads_no_numerical_library():
    loaded = packages_loaded_by("from rulecast import RuleSet, load")
    assert loaded & SLOW == {"orjson", "pydantic"}


@pytest.mark.parametrize("path", PATHS, ids=" ".join)
def test_help_has_no_cut_sentence_and_no_type_beside_a_flag(path):
    text = CliRunner().invoke(app, [*path, "--help"]).output
    usage, _, rest = text.partition("\n\n")
    assert usage.startswith("Usage:")
    assert "[[" not in usage
    assert "<bool>" not in rest
    assert "...\n" not in rest


def test_every_public_name_can_be_found_and_no_other():
    assert set(rulecast.__all__) <= set(dir(rulecast))
    assert [getattr(rulecast, name).__name__ for name in rulecast.__all__] == rulecast.__all__
    assert not hasattr(rulecast, "laod")
