"""Checking the fields' roles, whether the clients are proxies, and what is still warming up."""

from collections.abc import Iterator

from rulecast.cli.doctor.result import FAIL, OK, WARN, CheckResult
from rulecast_stream.columns.field_discovery import MAX_BATCH_CELLS, find_fields
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.text import shorten
from rulecast_stream.core.time import DAY_MS, MILLISECOND, now_ms
from rulecast_stream.detectors.baseline import BaselineDocument
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.control.learning import BASELINE, PublishedLearning
from rulecast_stream.kafka.control.topic import ControlEntry
from rulecast_trainer.baselines.role_choice import RoleChoice, choose_roles
from rulecast_trainer.release.status import BASELINE_STATUS, TrainingStatus


def check_baseline(
    settings: Settings, entries: list[ControlEntry], recent: MessageBatch
) -> Iterator[CheckResult]:
    published = PublishedLearning(settings)
    for refusal in published.apply(each for each in entries if each.kind == BASELINE):
        yield CheckResult(
            FAIL, settings.secrets.redact(refusal), "run the trainer, which replaces it"
        )
    baseline = published.learned.baseline
    if baseline:
        yield from _check_roles(RoleChoice(baseline.roles, baseline.notes), settings, "Roles")
        yield from _check_age(baseline, settings)
        for wait in published.learned.warming_up():
            yield CheckResult(OK, f"Warming up: {wait}")
    else:
        if choice := _recognise(recent, settings):
            yield from _check_roles(choice, settings, "Roles in the latest events")
        what = "No baseline is published, so the watcher does not know the fields' roles"
        yield CheckResult(WARN, what, "run 'rulecast run archiver' and 'rulecast run trainer'")
    runs = [each for each in entries if each[:2] == (BASELINE_STATUS, settings.name)]
    run = TrainingStatus.from_entry(runs[-1]) if runs else None
    if run and run.result in ("held", "failed"):
        what = settings.secrets.redact(f"Baseline: {run.detail}")
        yield CheckResult(WARN, what, "see the trainer's log")


def _check_roles(choice: RoleChoice, settings: Settings, title: str) -> Iterator[CheckResult]:
    roles = choice.roles
    yield CheckResult(OK, settings.secrets.redact(f"{title}: {roles.describe()}"))
    for role, field in settings.fields.to_dict().items():
        if getattr(roles, role) != field:
            what = f"fields.{role} is {shorten(field)} here, but not in the trainer's settings"
            yield CheckResult(WARN, what, "restart the trainer with these settings")
    for note in map(settings.secrets.redact, choice.notes):
        what, _, advice = note.partition("; ")
        yield CheckResult(WARN, f"Roles: {what}", advice or "correct [fields]")
    if not (roles.client or roles.forwarded or roles.account or settings.entities):
        what = "No field holds a client's address or an account, so no single client is judged"
        yield CheckResult(WARN, what, "name one in [fields], or declare [entities.NAME]")


def _check_age(baseline: BaselineDocument, settings: Settings) -> Iterator[CheckResult]:
    longest_ms = max(DAY_MS, 2 * (settings.trainer.interval // MILLISECOND))
    if baseline.events and baseline.until_ms < now_ms() - longest_ms:
        what = f"The watcher judges by {baseline.describe()}, which is old"
        yield CheckResult(WARN, what, "check that the archiver and the trainer are running")
    elif baseline.events:
        yield CheckResult(OK, f"The watcher judges by {baseline.describe()}")


def _recognise(recent: MessageBatch, settings: Settings) -> RoleChoice | None:
    rejected = Scanner([]).scan(recent.values).rejected if recent else {}
    messages = [each for row, each in enumerate(recent.values) if row not in rejected]
    if not messages:
        return None
    fields = find_fields(messages)[: MAX_BATCH_CELLS // len(messages)]
    return choose_roles(Scanner(fields).scan(messages).columns, settings, finds_time=False)
