"""Every metric, with its meaning. Each group registers itself on the registry that it is given."""

from collections.abc import Callable, Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics

from rulecast_stream.runtime.health import Health

disable_created_metrics()  # type: ignore[no-untyped-call]

PROGRESS = "rulecast_progress_timestamp_seconds"
READY = "rulecast_ready"
PROBLEM = "rulecast_problem"

# How the workers of one process add up. Counters and histograms sum; other gauges take the highest.
GAUGE_MERGES: dict[str, Callable[[Iterable[float]], float]] = {
    PROGRESS: min,
    READY: min,
    "rulecast_assigned_partitions": sum,
    "rulecast_archive_held_events": sum,
    "rulecast_snapshot_bytes": sum,
    "rulecast_rejected_documents": max,  # Every worker reads the same documents.
    "process_resident_memory_bytes": sum,
    "process_virtual_memory_bytes": sum,
    "process_open_fds": sum,
}

_UNREADABLE = "because they are not JSON objects, or are past a limit"
_BATCH_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_DELAY_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300, 3600)


class ProcessMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry
        self.progress = self._gauge("progress_timestamp_seconds", "The main loop's latest turn.")
        self.ready = self._gauge("ready", "1 while the process can do its job.")
        self.problem = self._gauge("problem", "1 for each cause that makes it not ready.", "cause")
        self.health = Health(self.ready, self.problem)  # It alone sets those two.
        self.progress.set_to_current_time()
        registry.register(self.health)

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"rulecast_{name}", description, labels, registry=self._registry)

    def _gauge(self, name: str, description: str, *labels: str) -> Gauge:
        return Gauge(f"rulecast_{name}", description, labels, registry=self._registry)

    def _histogram(self, name: str, description: str, buckets: tuple[float, ...]) -> Histogram:
        return Histogram(f"rulecast_{name}", description, buckets=buckets, registry=self._registry)


class ConsumerMetrics(ProcessMetrics):
    def __init__(self, registry: CollectorRegistry) -> None:
        super().__init__(registry)
        self.events = self._counter("events", "Messages read from the events topics.")
        self.null_events = self._counter("null_events", "Messages with no value, all skipped.")
        self.expired_events = self._counter(
            "expired_events", "Events that Kafka deleted before this group read them."
        )
        self.output_failures = self._counter(
            "output_failures", "Tries at making outputs durable that failed and will be repeated."
        )
        self.partitions = self._gauge("assigned_partitions", "Partitions that this process reads.")
        self.lag = self._gauge(
            "lag_events", "Events not yet read; absent when unknown.", "topic", "partition"
        )
        self.batch_seconds = self._histogram(
            "batch_seconds", "Time spent handling one batch.", _BATCH_BUCKETS
        )
        self.delay_seconds = self._histogram(
            "delay_seconds",
            "From the Kafka timestamp of a batch's first event until the batch was handled.",
            _DELAY_BUCKETS,
        )


class ScorerMetrics(ConsumerMetrics):
    def __init__(self, registry: CollectorRegistry) -> None:
        super().__init__(registry)
        self.dead_letters = self._counter(
            "dead_letters", f"Events set aside {_UNREADABLE}.", "cause"
        )
        self.rejected_documents = self._counter(
            "rejected_documents", "Invalid documents found on the control topic."
        )
        self.judged_events = self._counter(
            "judged_events", "Events within a model's topics and 'where'.", "model"
        )
        self.anomalies = self._counter("anomalies", "Anomalies found.", "model")
        self.rule_anomalies = self._counter(
            "rule_anomalies",
            "Anomalies by their leading rule, for live rules.",
            "model",
            "rule",
            "fields",
        )
        self.missing_fields = self._counter(
            "missing_field_events", "Judged events that lack a field in use.", "model", "field"
        )
        self.shadow_verdicts = self._counter(
            "shadow_events",
            "Events judged by a shadow, by who flagged them: neither, both, live or shadow.",
            "model",
            "flagged_by",
        )
        self.live_rules = self._gauge(
            "live_rules", "Rules in each model's live version.", "model", "version"
        )
        self.published_at = self._gauge(
            "rules_published_timestamp_seconds", "When the live version was published.", "model"
        )
        self.paused = self._gauge("model_paused", "1 while a model is paused.", "model")
        self.invalid = self._gauge(
            "model_invalid", "1 while one of a model's newest records is invalid.", "model"
        )
        self.expected_alert_rate = self._gauge(
            "expected_alert_ratio", "The share of events flagged in training.", "model"
        )
        self.expected_missing = self._gauge(
            "expected_missing_ratio", "The share that lacked a field in training.", "model", "field"
        )


class ArchiverMetrics(ConsumerMetrics):
    def __init__(self, registry: CollectorRegistry) -> None:
        super().__init__(registry)
        self.skipped_events = self._counter(
            "skipped_events", f"Events left out {_UNREADABLE}.", "cause"
        )
        self.rows = self._counter("archive_rows", "Rows written to finished archive files.")
        self.files = self._counter("archive_files", "Archive files finished.")
        self.columns = self._gauge("archive_columns", "Fields that have a column of their own.")
        self.held_events = self._gauge("archive_held_events", "Events read but not yet in a file.")
        self.written_at = self._gauge(
            "archive_written_timestamp_seconds", "The latest finished file, or else the start."
        )
        self.written_at.set_to_current_time()


class WatcherMetrics(ConsumerMetrics):
    """Only a leader exports the metrics of its steps, windows and incidents."""

    def __init__(self, registry: CollectorRegistry) -> None:
        super().__init__(registry)
        self.skipped_events = self._counter(
            "skipped_events", f"Events left out {_UNREADABLE}.", "cause"
        )
        self.rejected_documents = self._counter(
            "rejected_documents", "Invalid documents found on the control topic."
        )
        self.uncounted_events = self._counter(
            "uncounted_events", "Events in no step, for being late or far in the future.", "reason"
        )
        self.steps = self._counter("steps", "Steps judged: complete, or why not.", "status")
        self.step_closed_at = self._gauge(
            "step_closed_timestamp_seconds", "The end of the latest judged step.", "step"
        )
        self.step_lag = self._gauge("step_lag_seconds", "How long ago that step ended.", "step")
        self.opened_incidents = self._counter("opened_incidents", "Incidents opened.", "severity")
        self.active_incidents = self._gauge("active_incidents", "Incidents now open.", "severity")
        self.tracked_entities = self._gauge("tracked_entities", "Entities in memory.", "entity")
        self.evicted_entities = self._counter(
            "evicted_entities", "Entities forgotten early, because of the cap.", "entity"
        )
        self.coarsened_rows = self._counter(
            "coarsened_rows", "Rows of totals merged away, because a step had too many."
        )
        self.warming_up = self._gauge("warming_up", "1 for what has too little history.", "part")
        self.snapshot_bytes = self._gauge("snapshot_bytes", "Size of the latest snapshots.")
        self.late_events = self._counter(
            "late_events", "Events left out because their window had closed.", "series"
        )
        self.future_events = self._counter(
            "future_events", "Events left out because their time is far in the future.", "series"
        )
        self.unkeyed_events = self._counter(
            "unkeyed_events", "Events left out because they have no usable key.", "series"
        )
        self.windows = self._counter(
            "windows", "Closed windows of each watched key, by verdict.", "series", "status"
        )
        self.unjudged_windows = self._counter(
            "unjudged_windows", "Closed windows that got no verdict, by cause.", "series", "reason"
        )
        self.incidents = self._counter("incidents", "Alerts opened for a series.", "series", "side")
        self.open_incidents = self._keyed_gauge("open_incidents", "1 while a key's alert is open.")
        self.actual = self._keyed_gauge("series_actual", "The latest closed window's value.")
        self.expected = self._keyed_gauge("series_expected", "That window's forecast.")
        self.lower = self._keyed_gauge("series_lower", "That window's lower bound.")
        self.upper = self._keyed_gauge("series_upper", "That window's upper bound.")
        self.k = self._gauge("series_k", "The k in force.", "series")
        self.closed_at = self._gauge(
            "series_closed_timestamp_seconds", "The end of the latest closed window.", "series"
        )
        self.window_seconds = self._gauge(
            "series_window_seconds", "A series' interval and grace together.", "series"
        )
        self.bands_expire_at = self._gauge(
            "bands_expire_timestamp_seconds", "When the first of a series' bands ends.", "series"
        )

    def _keyed_gauge(self, name: str, description: str) -> Gauge:
        return self._gauge(name, description, "series", "key")


class TrainerMetrics(ProcessMetrics):
    def __init__(self, registry: CollectorRegistry) -> None:
        super().__init__(registry)
        self.runs = self._counter(
            "training_runs", "Training runs, by how they ended.", "model", "result"
        )
        self.held = self._gauge(
            "gate_held", "1 for the check that held the latest candidate back.", "model", "check"
        )
        self.seconds = self._gauge("training_seconds", "Length of the latest run.", "model")
        self.rows = self._gauge("training_rows", "Events in the latest run's window.", "model")
        self.skipped_files = self._gauge(
            "training_skipped_files", "Files that the latest run could not read.", "data"
        )
        self.fidelity = self._gauge(
            "fidelity_f1", "The latest candidate's F1 against its teacher, held out.", "model"
        )
        self.live_fidelity = self._gauge(
            "live_fidelity_f1", "The live rules' F1 against their teacher on fresh events.", "model"
        )
        self.published_at = self._gauge(
            "published_timestamp_seconds", "When this trainer last published.", "model"
        )
        self.baseline_runs = self._counter(
            "baseline_training_runs", "Runs for the baseline, by how they ended.", "result"
        )
        self.baseline_seconds = self._gauge(
            "baseline_training_seconds", "Length of the baseline's latest run."
        )
        self.baseline_published_at = self._gauge(
            "baseline_published_timestamp_seconds", "When the baseline last changed."
        )
        self.band_runs = self._counter(
            "band_training_runs", "Runs for a series, by how they ended.", "series", "result"
        )
        self.band_seconds = self._gauge(
            "band_training_seconds", "Length of a series' latest run.", "series"
        )
        self.bands = self._gauge("published_bands", "Band documents of a series.", "series")
        self.bands_published_at = self._gauge(
            "bands_published_timestamp_seconds", "When a series' bands were last learned.", "series"
        )
