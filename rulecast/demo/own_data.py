"""The demo on the user's own file: learn from its first part, and score the rest as it streams."""

from rulecast.cli.common.terminal import print_message
from rulecast.demo.narrator import Narrator
from rulecast.demo.services import demo_services
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.datasets.source import open_data
from rulecast_stream.runtime.stop import StopFlag

# The embedded broker keeps little, and the demo should end within a minute.
_MAX_EVENTS, _MAX_BYTES = 50_000, 20 << 20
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
    events = _first_events(data)
    cut = max(int(len(events) * _HISTORY_SHARE), 1)
    history, live = events[:cut], events[cut:]
    with demo_services(_SETTINGS) as services:
        narrator = Narrator(services, stop)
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
            "The alert budget was 1%; 'rulecast train' makes rules that you can keep"
        )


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


def _first_events(data: str) -> list[bytes]:
    events: list[bytes] = []
    size = 0
    for batch in open_data(data, on_skip=print_message).batches():
        for event in batch.messages():
            size += len(event)
            if len(events) == _MAX_EVENTS or size > _MAX_BYTES:
                print_message(f"The demo uses the first {len(events):,} events of {data}")
                return events
            events.append(event)
    if not events:
        raise InvalidData(f"{data} holds no events")
    return events
