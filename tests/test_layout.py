"""The map of the code in docs/architecture.md is true, and each class can be found by its name."""

import ast
import re
from collections import Counter

from tests.support.manual import ROOT

PACKAGES = [
    ROOT / name for name in ("rulecast", "stream/rulecast_stream", "trainer/rulecast_trainer")
]


def mapped_paths():
    """Each table row's folder, and the paths that the row names within it."""
    code = (ROOT / "docs/architecture.md").read_text("utf-8").partition("## The code")[2]
    for section in code.split("\n### ")[1:]:
        root = ROOT / "".join(re.findall(r"\A`(.+?)`", section))
        for folder, text in re.findall(r"^\| `(.+?)`.*? \| (.*)", section, re.M):
            yield root / folder, re.findall(r"`(\w[\w/]*(?:/|\.py|\.yml))`", text)


def test_every_path_on_the_map_exists():
    rows = list(mapped_paths())
    assert [folder for folder, _ in rows if not folder.exists()] == []
    named = [(folder, name) for folder, names in rows for name in names]
    assert len(named) > 100
    assert [(folder, name) for folder, name in named if not any(folder.rglob(name))] == []


def test_every_package_is_on_the_map():
    folders = {file.parent for package in PACKAGES for file in package.glob("*/__init__.py")}
    assert folders - {folder for folder, _ in mapped_paths()} == set()


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name.lstrip("_")
        for package in PACKAGES
        for file in package.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []
