"""`rules prune` deletes only what is asked, and never what is needed."""

import io
import json
from contextlib import closing

import numpy as np
import pytest
from typer.testing import CliRunner

from rulecast.cli.app import app
from rulecast.cli.rules import prune
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.core.time import DAY_MS, now_ms
from rulecast_stream.rules.document import parse_document
from rulecast_stream.storage.locations import list_tree
from rulecast_trainer.release.publisher import Publisher
from rulecast_trainer.release.registry import ModelRegistry
from rulecast_trainer.release.secret_search import file_holds_secret
from rulecast_trainer.release.store import VersionStore
from tests.support.deployment import above


@pytest.fixture(params=["disk", "s3"])
def store(request, site, monkeypatch):
    if request.param == "s3":
        request.getfixturevalue("bucket").serve(site)
    monkeypatch.chdir(site.create_topics().folder)
    return VersionStore(site.settings.versions_folder)


def rules(*arguments):
    result = CliRunner().invoke(app, ["rules", *map(str, arguments)])
    return f"{result.output}{result.exception or ''}"


def test_old_versions_go_but_not_the_live_shadow_newest_or_rollback_one(site, store, monkeypatch):
    with closing(Publisher(*site.connect())) as publisher:
        for number, kind in enumerate(["rules", "shadow", "rules", "rules", "rules"], 1):
            document = parse_document(above("ms", number, version=f"v{number}"))
            ModelRegistry(publisher).publish(document, kind)
    store.save(parse_document(above("ms", 6, version="v6")))
    files = list_tree(store.root)
    assert "nothing to delete" in rules("prune", "--keep", "30d")
    assert "hours or days" in rules("prune", "--keep", "30")
    monkeypatch.setattr(prune, "now_ms", lambda: now_ms() + 31 * DAY_MS)
    assert "would delete 4 files" in rules("prune", "--keep", "30d", "--dry-run")
    assert list_tree(store.root) == files

    assert "v4 stays: it is where a rollback goes" in rules("prune", "--keep", "30d")

    assert store.versions("default") == ["v2", "v4", "v5", "v6"]
    assert "is at version v4" in rules("rollback")
    assert "no earlier live version" in rules("rollback")


def test_a_report_or_teacher_with_a_secret_goes_without_its_clean_rules(store):
    def teacher(field):
        header = json.dumps({"features": [{"field": field, "values": ["a"]}]}).encode()
        np.savez(file := io.BytesIO(), header=np.frombuffer(header, np.uint8))
        return "teacher.npz", file.getvalue()

    for version, field, left_out in (
        ("v1", "authToken", "to.a@example.com"),
        ("v2", "ms", "token"),
    ):
        store.save(parse_document(above("ms", 1, version=version)), {"left_out": {left_out: ""}})
        store.save_teacher("default", version, teacher(field))

    assert "deleted 2 files" in rules("prune", "--secrets")

    assert [len(files) for files in store.version_files("default").values()] == [1, 3]


@pytest.mark.parametrize("operator", ["in", "in network"])
def test_an_address_in_a_secret_field_is_a_secret(operator):
    condition = {"field": "ip", "operator": operator, "value": ["203.0.113.7"]}
    stored = json.dumps({"format": 2, "or": [{"and": [condition]}]}).encode()
    assert [file_holds_secret(stored, Secrets(each)) for each in (["ip"], [])] == [True, False]
