"""What every demo does: run the services, wait for things to happen, and tell of them."""

import logging
import time
from collections.abc import Callable

from rich.console import Console
from rich.text import Text

from rulecast.demo.services import DemoServices
from rulecast.demo.trainer_process import TrainerProcess
from rulecast_stream.core.errors import RulecastError
from rulecast_stream.core.text import one_line
from rulecast_stream.rules.explain import Anomaly
from rulecast_stream.runtime.stop import StopFlag
from rulecast_stream.services.archiver.service import run_archiver
from rulecast_stream.services.scorer.service import run_scorer

_TICK_SECONDS = 0.05
_PATIENCE_SECONDS = 300
_TOLD_BY = ("rulecast_stream.services.scorer.handler", "rulecast_stream.archive.writer.rows")


class Narrator(logging.Handler):
    def __init__(self, stage: DemoServices, stop: StopFlag) -> None:
        super().__init__()
        self.stage = stage
        self.anomalies: list[Anomaly] = []
        self.versions: dict[str, None] = {}  # Those that went live, in order.
        self.incidents: list[Anomaly] = []  # The alerts that opened them.
        self.open_incidents: set[str] = set()
        self.feed: Callable[[], None] | None = None  # Sends the events that are due.
        self.trainer_said = ""
        self._stop = stop
        self._console = Console(soft_wrap=True, highlight=False)
        self._started = time.monotonic()
        self._last_lines: dict[str, str] = {}
        logging.basicConfig(level=logging.WARNING, handlers=[self], force=True)
        for name in _TOLD_BY:
            logging.getLogger(name).setLevel(logging.INFO)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def emit(self, record: logging.LogRecord) -> None:
        who, line = record.threadName or "", record.getMessage()
        if who == "trainer" and line.startswith("Model"):
            self.trainer_said = line
        if self._last_lines.get(who) != line:
            self._last_lines[who] = line
            self.tell(who, line, "dim" if record.levelno == logging.INFO else "yellow")

    def tell(self, who: str, line: str, style: str = "") -> None:
        stamp = f"{self.seconds:5.1f}s  "
        self._console.print(Text.assemble((stamp, "dim"), (f"{who:<9}{one_line(line)}", style)))

    def say(self, line: str = "") -> None:
        self._console.print(Text(line))

    def begin(self, events: int, send_history: Callable[[], None]) -> None:
        """Archive some history, and then start the trainer."""
        stage = self.stage
        self.tell("demo", f"Sending {events:,} events to learn from", "bold")
        self.tell("demo", "A first run also compiles its kernels, which later runs reuse", "dim")
        trainer = TrainerProcess(stage.settings, self)
        stage.start("trainer", trainer.serve)
        send_history()
        stage.sender.finish()
        stage.start("archiver", run_archiver)
        stage.start("scorer", run_scorer)
        self.until("the archive", lambda: self.archived >= events)
        trainer.may_train.set()

    @property
    def archived(self) -> int:
        return self.stage.total("archiver", "archive_rows_total")

    def until(self, what: str, is_done: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not is_done():
            if time.monotonic() > deadline:
                raise RulecastError(f"the demo gave up waiting for {what}")
            self.turn()

    def wait(self, seconds: float) -> None:
        end = self.seconds + seconds
        self.until("time to pass", lambda: self.seconds >= end)

    def turn(self) -> None:
        self._stop.check()
        if self.feed:
            self.feed()
        for anomaly in self.stage.anomalies(_TICK_SECONDS):
            if anomaly["kind"] == "band":
                self._tell_incident(anomaly)
            else:
                self.anomalies.append(anomaly)
        for labels, _ in self.stage.figures("scorer", "live_rules"):
            self.versions[labels["version"]] = None

    def _tell_incident(self, anomaly: Anomaly) -> None:
        if anomaly["status"] == "open":
            self.incidents.append(anomaly)
            self.open_incidents.add(anomaly["id"])
            self.tell("INCIDENT", anomaly["reason"], "red")
        else:
            self.open_incidents.discard(anomaly["incident"]["id"])
            self.tell("RESOLVED", anomaly["reason"], "green")

    def has_rules(self) -> bool:
        """Raises if the trainer has seen all the history and still gives none."""
        runs = self.stage.figures("trainer", "training_runs_total")
        results = {run["result"] for run, count in runs if count}
        if results and "published" not in results:
            self.stage.stop("trainer")
            raise RulecastError(self.trainer_said)
        return bool(self.versions)

    def catch_up(self, unscored: int) -> None:
        """Wait until the scorer has judged all that was sent, and its anomalies are in."""
        stage = self.stage
        stage.sender.finish()
        expected = stage.sender.sent - unscored
        self.until("the scorer", lambda: stage.total("scorer", "judged_events_total") >= expected)
        found = stage.total("scorer", "anomalies_total")
        self.until("the anomalies", lambda: len(self.anomalies) >= found)

    def sum_up(self, *lines: str) -> None:
        stage = self.stage
        self.until("the archive", lambda: self.archived >= stage.sender.sent)
        stage.stop()
        scored = stage.total("scorer", "judged_events_total")
        self.say(f"\nSummary, after {self.seconds:.0f} s")
        self.say(f"  {self.archived:,} events archived; {scored:,} scored")
        self.say(f"  {len(self.anomalies):,} anomalies, from {len(self.versions)} rule versions")
        for line in lines:
            self.say(f"  {line}")
