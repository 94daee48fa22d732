"""`rulecast rules list`."""

from rulecast.cli.common.connection import Connection
from rulecast.cli.common.tables import Row, iso_seconds, latest_runs, print_rows
from rulecast.cli.common.terminal import print_message
from rulecast.cli.rules.versions import VersionLookup
from rulecast_stream.config.entity_models import is_entity_model
from rulecast_stream.core.text import one_line
from rulecast_stream.kafka.control.models import RULES, ModelRecords, PublishedModels
from rulecast_stream.storage.concurrency import map_concurrently
from rulecast_trainer.release.status import STATUS


def print_models(connection: Connection, *, as_json: bool) -> None:
    entries, models = connection.control_entries(), PublishedModels()
    models.apply(entries)
    runs, redact = latest_runs(entries, STATUS), connection.settings.secrets.redact
    rows: list[Row] = []
    for name in sorted({*models, *runs}):
        row = _model_row(name, models.get(name, ModelRecords()))
        row["training"] = runs.get(name)
        row["invalid"] = {kind: redact(problem) for kind, problem in row["invalid"].items()}
        if run := row["training"]:
            run["detail"] = redact(run["detail"])
        shown = ("version", "shadow", "operator_rules", "invalid", "training")
        if any(row[key] for key in shown) or (is_entity_model(name) and "paused" in row["state"]):
            rows.append(row)
    if not rows:
        print_message(f"No model is published on {connection.settings.control_topic}")
    columns = (
        "model",
        "state",
        "version",
        "published",
        "rules",
        "topics",
        "shadow",
        "operator_rules",
    )
    print_rows(rows, columns, as_json)
    for row in () if as_json else rows:
        for kind, problem in row["invalid"].items():
            print(one_line(f"{row['model']}: its newest {kind} record is invalid: {problem}"))
        if (run := row["training"]) and run["result"] not in ("published", "shadowed"):
            print(one_line(f"{row['model']}: {run['at']} {run['detail']}"))


def print_versions(connection: Connection, name: str, *, as_json: bool) -> None:
    versions = VersionLookup(connection, name)
    model, rows = versions.model, []
    roles = {
        each.version: role
        for role, each in (("shadow", model.shadow), ("live", model.rules))
        if each
    }
    stored = versions.access.require(lambda store: store.versions(name))
    reports = versions.access.require(
        lambda store: map_concurrently(lambda each: store.report(name, each) or {}, stored)
    )
    for version, report in zip(stored, reports, strict=True):
        fidelity, held = report.get("fidelity"), report.get("held")
        rate = report.get("alert_rate")
        rows.append(
            {
                "version": version,
                "state": roles.get(version) or ("held" if held else None),
                "events": report.get("rows"),
                "alert_rate": rate and float(f"{rate:.3g}"),
                "fidelity": fidelity and round(fidelity["f1"], 2),
                "held_because": held and held["reason"],
            }
        )
    if not rows:
        print_message(f"{versions.access.store.root} holds no version of model {name!r}")
    if not as_json:  # Under a bare "fidelity", the figure would pass for accuracy.
        titles = {"fidelity": "agreement_with_teacher"}
        rows = [{titles.get(key, key): cell for key, cell in row.items()} for row in rows]
    print_rows(rows, list(rows[0]) if rows else (), as_json)


def _model_row(name: str, model: ModelRecords) -> Row:
    live = model.rules
    is_running = live or (model.operator and is_entity_model(name))
    state = "live" if is_running and not model.is_off else "off"
    return {
        "model": name,
        "state": ("paused" if model.state.paused else state) + ", pinned" * model.state.pinned,
        "version": live and live.version,
        "published": live and iso_seconds(model.entries[RULES].written_ms),
        "rules": live and len(live.rules),
        "topics": live and ",".join(live.topics or ["(all)"]),
        "shadow": model.shadow and model.shadow.version,
        "operator_rules": model.operator and len(model.operator.rules),
        "invalid": model.problems,
    }
