"""What every demo does: run the services, wait for things to happen, and print them."""

import logging
import sys
import time
from collections.abc import Callable
from functools import partial

from rich.console import Console
from rich.text import Text

from rulecast.cli.common.incident_text import incident_sections, labelled_lines
from rulecast.cli.common.terminal import unguarded
from rulecast.cli.incidents.following import IncidentNews
from rulecast.demo.services import DemoServices
from rulecast.demo.trainer_process import TrainerProcess
from rulecast_stream.core.errors import RulecastError
from rulecast_stream.core.text import one_line
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.rules.explain import Anomaly
from rulecast_stream.runtime.stop import StopFlag
from rulecast_stream.services.archiver.service import run_archiver
from rulecast_stream.services.scorer.service import run_scorer
from rulecast_stream.services.watcher.service import run_watcher

_TICK_SECONDS = 0.05
_TIMEOUT_SECONDS = 300
_SHOWN_SECTIONS, _LINES_A_SECTION = ("Why", "Offenders", "Signature"), 3
_NARRATED_LOGGERS = (
    "rulecast_stream.services.scorer.handler",
    "rulecast_stream.archive.writer.rows",
)


class Narrator(logging.Handler):
    def __init__(self, services: DemoServices, stop: StopFlag) -> None:
        super().__init__()
        self.services = services
        self.anomalies: list[Anomaly] = []
        self.versions: dict[str, None] = {}  # Those that went live, in order.
        self.incidents: dict[str, IncidentRecord] = {}  # The latest state of each.
        self.send_due_events: Callable[[], None] | None = None
        self.trainer_message = ""
        self._stop = stop
        self._news = IncidentNews()
        self._console = Console(file=unguarded(sys.stdout), soft_wrap=True, highlight=False)
        self._started = time.monotonic()
        self._last_lines: dict[str, str] = {}
        logging.basicConfig(level=logging.WARNING, handlers=[self], force=True)
        for name in _NARRATED_LOGGERS:
            logging.getLogger(name).setLevel(logging.INFO)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def emit(self, record: logging.LogRecord) -> None:
        source, line = record.threadName or "", record.getMessage()
        if source == "trainer" and line.startswith("Model"):
            self.trainer_message = line
        if line.startswith("Baseline") and record.levelno == logging.INFO and self.versions:
            return  # It is renewed every few seconds.
        if self._last_lines.get(source) != line:
            self._last_lines[source] = line
            self.report(source, line, "dim" if record.levelno == logging.INFO else "yellow")

    def report(self, source: str, line: str, style: str = "") -> None:
        stamp = f"{self.seconds:5.1f}s  "
        self._console.print(Text.assemble((stamp, "dim"), (f"{source:<9}{one_line(line)}", style)))

    def print_line(self, line: str = "") -> None:
        self._console.print(Text(one_line(line)))

    def start_services(self, events: int, send_history: Callable[[], None]) -> None:
        """Archive some history, and then start the trainer."""
        services = self.services
        self.report("demo", f"Sending {events:,} events to learn from", "bold")
        self.report("demo", "A first run also compiles its kernels, which later runs reuse", "dim")
        trainer = TrainerProcess(services.settings, self)
        services.start("trainer", trainer.serve)
        send_history()
        services.sender.finish()
        services.start("archiver", run_archiver)
        services.start("scorer", run_scorer)
        self.wait_until("the archive", lambda: self.archived >= events)
        trainer.may_train.set()

    def start_watcher(self) -> None:
        """It reads the history too, and so knows each client's recent past."""
        self.services.start("watcher", partial(run_watcher, earliest=True))

    @property
    def archived(self) -> int:
        return self.services.total("archiver", "archive_rows_total")

    def wait_until(self, what: str, is_done: Callable[[], object]) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not is_done():
            if time.monotonic() > deadline:
                raise RulecastError(f"the demo gave up waiting for {what}")
            self.step()

    def step(self) -> None:
        self._stop.check()
        if self.send_due_events:
            self.send_due_events()
        anomalies, incidents = self.services.outputs(_TICK_SECONDS)
        self.anomalies += anomalies
        for record in incidents:
            self.incidents[record.id] = record
            if not self._news.is_news(record):
                continue
            if record.status == "open":
                self.report_incident(record)
            else:
                self.report("RESOLVED", record.title, "green")
        for labels, _ in self.services.samples("scorer", "live_rules"):
            self.versions[labels["version"]] = None

    def report_incident(self, record: IncidentRecord, *more_sections: str) -> None:
        self.report("INCIDENT", f"{record.severity}: {record.title}", "bold red")
        sections = incident_sections(record, self.services.settings.secrets)
        labels = *more_sections, *_SHOWN_SECTIONS
        for line in labelled_lines({each: sections[each][:_LINES_A_SECTION] for each in labels}):
            self.print_line(f"{'':17}{line}")

    @property
    def has_open_incident(self) -> bool:
        """An `info` may stay open until its change has become normal."""
        records = self.incidents.values()
        return any(each.status == "open" and each.severity != "info" for each in records)

    def has_rules(self) -> bool:
        """Raises `RulecastError` if a training run has ended without publishing any."""
        runs = self.services.samples("trainer", "training_runs_total")
        results = {run["result"] for run, count in runs if count}
        if results and "published" not in results:
            self.services.stop("trainer")
            raise RulecastError(self.trainer_message)
        return bool(self.versions)

    def catch_up(self, unscored: int) -> None:
        """Wait until the scorer has scored all that was sent, and its anomalies are in."""
        services = self.services
        services.sender.finish()
        expected = services.sender.sent - unscored
        self.wait_until(
            "the scorer", lambda: services.total("scorer", "judged_events_total") >= expected
        )
        found = services.total("scorer", "anomalies_total")
        self.wait_until("the anomalies", lambda: len(self.anomalies) >= found)

    def print_summary(self, *lines: str) -> None:
        services = self.services
        self.wait_until("the archive", lambda: self.archived >= services.sender.sent)
        services.stop()
        scored = services.total("scorer", "judged_events_total")
        self.print_line()
        self.print_line(f"Summary, after {self.seconds:.0f} s")
        self.print_line(f"  {self.archived:,} events archived; {scored:,} scored")
        self.print_line(
            f"  {len(self.anomalies):,} anomalies, from {len(self.versions)} rule versions"
        )
        for line in lines:
            self.print_line(f"  {line}")
