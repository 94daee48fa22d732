"""The demo on the user's own file: find its incidents, then stream its start to the scorer."""

import secrets
from pathlib import Path
from tempfile import TemporaryDirectory

from rulecast.cli.common.terminal import print_message, progress
from rulecast.demo.narrator import Narrator
from rulecast.demo.services import demo_services
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.text import pluralize
from rulecast_stream.datasets.source import open_data
from rulecast_stream.detectors.finding import SEVERITIES
from rulecast_stream.runtime.stop import StopFlag
from rulecast_trainer.detection.run import run_detection

# The demo should end within a few minutes, and the embedded broker keeps little.
_MAX_COPIED_BYTES = 250 << 20
_MAX_STREAMED, _MAX_STREAMED_BYTES = 50_000, 20 << 20
_INCIDENTS_SHOWN = 8
_HISTORY_SHARE = 0.6
_PARTS = 4
_REASONS_PER_PART = 4
_RETRAIN_TIMEOUT_SECONDS = 20
_SETTINGS = {
    "archive": {"max_file_age": "1s"},
    "trainer": {"interval": "3s"},
    "models": {"default": {"alert_rate": 0.01}},
}


def run(data: str, stop: StopFlag) -> None:
    with (
        TemporaryDirectory(prefix="rulecast-demo-") as folder,
        demo_services(_SETTINGS) as services,
    ):
        narrator, copy = Narrator(services, stop), Path(folder) / "events.jsonl"
        _copy_start(data, copy, stop)
        found = _show_incidents(narrator, copy, data, stop)
        events = _first_lines(copy)
        cut = max(int(len(events) * _HISTORY_SHARE), 1)
        history, live = events[:cut], events[cut:]
        narrator.start_services(len(history), lambda: services.sender.send(history))
        narrator.wait_until("the first rules", narrator.has_rules)
        narrator.report("demo", f"Streaming the next {len(live):,} events", "bold")
        for part in range(_PARTS):
            already_seen = len(narrator.anomalies)
            services.sender.send(
                live[part * len(live) // _PARTS : (part + 1) * len(live) // _PARTS]
            )
            narrator.catch_up(len(history))
            reasons = dict.fromkeys(
                anomaly["reason"] for anomaly in narrator.anomalies[already_seen:]
            )
            for reason in list(reasons)[:_REASONS_PER_PART]:
                narrator.report("ANOMALY", reason, "red")
            if part + 1 == _PARTS // 2:
                _await_retrain(narrator)
        narrator.print_summary(
            "The alert budget was 1%; 'rulecast train' makes rules that you can keep", found
        )


def _show_incidents(narrator: Narrator, copy: Path, name: str, stop: StopFlag) -> str:
    """Returns a line for the summary. A broker adds nothing here: the events have their times."""
    narrator.report("demo", "Walking through the events in their own time", "bold")
    settings = Settings(hash_key=secrets.token_hex())  # Or a key would be kept on the disk.
    try:
        with progress("Starting") as show:

            def on_progress(stage: str) -> None:
                stop.check()
                show(stage)

            incidents = run_detection(open_data(copy), settings, on_progress=on_progress).incidents
    except InvalidData as error:
        return f"'rulecast detect' found no incidents: {str(error).replace(str(copy), name)}"
    worst = sorted(incidents, key=lambda each: (-SEVERITIES.index(each.severity), -each.events))
    for record in sorted(worst[:_INCIDENTS_SHOWN], key=lambda each: each.opened_ms):
        narrator.report_incident(record, "When")
    return f"{pluralize(len(incidents), 'incident')}; 'rulecast detect FILE' lists all of a file's"


def _await_retrain(narrator: Narrator) -> None:
    """Wait for a second version, or for the release gate to hold it back, as it may rightly do."""
    services, deadline = narrator.services, narrator.seconds + _RETRAIN_TIMEOUT_SECONDS
    narrator.wait_until(
        "a retrain",
        lambda: (
            len(narrator.versions) > 1
            or services.total("trainer", "training_runs_total", result="held")
            or narrator.seconds > deadline
        ),
    )
    services.stop("trainer")


def _copy_start(data: str, copy: Path, stop: StopFlag) -> None:
    """As JSON Lines, so that a pipe too can be read twice."""
    count = size = 0
    with copy.open("wb") as file:
        for batch in open_data(data, on_skip=print_message).batches():
            stop.check()
            for event in batch.messages():
                if size > _MAX_COPIED_BYTES:
                    print_message(f"The demo uses the first {count:,} events of {data}")
                    return
                size += file.write(event.replace(b"\n", b" ") + b"\n")
                count += 1
    if not count:
        raise InvalidData(f"{data} holds no events")


def _first_lines(copy: Path) -> list[bytes]:
    with copy.open("rb") as file:
        return [line.rstrip() for line in file.readlines(_MAX_STREAMED_BYTES)[:_MAX_STREAMED]]
