"""The dashboard: is Rulecast healthy, what is firing, and why.

`python -m deploy.grafana.dashboard` writes it to dashboards/rulecast.json.
"""

from pathlib import Path

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync

from deploy.grafana.panels import choice, figure, graph, listing, over_band, scoped

FILE = Path(__file__).with_name("dashboards") / "rulecast.json"

MODEL, SERIES = 'model=~"$model"', 'series=~"$series"'
SCORER, ANY_JOB = 'job="rulecast-scorer"', 'job=~"rulecast-.+"'
PAGE = 'severity="page"'
FIRING = 'ALERTS{alertname=~"Rulecast.+", alertstate="firing"}'


def rate(counter, by="", where=""):
    grouping = f" by ({by}) " if by else ""
    return f"sum{grouping}(rate(rulecast_{counter}_total{{{where}}}[$__rate_interval]))"


def recent(counter, by, where, window):
    """The count within a window. `increase` would miss the events that create a series."""
    now = f"rulecast_{counter}_total{{{where}}}"
    return f"sum by ({by}) ({now} - last_over_time({now}[1h] offset {window}) >= 0 or {now})"


def highest(gauge, by, where=""):
    return f"max by ({by}) (rulecast_{gauge}{{{where}}})"


def p99(histogram, by, where=""):
    buckets = f"rate(rulecast_{histogram}_bucket{{{where}}}[$__rate_interval])"
    return f"histogram_quantile(0.99, sum by ({by}) ({buckets}))"


def health():
    yield figure(
        "Alerts firing",
        "Alerts about Rulecast itself, and the one for incidents that page.",
        f"count({FIRING}) or vector(0)",
        red_from=1,
    )
    yield figure(
        "Processes down or not ready",
        "The table below has the causes.",
        f"count(up{{{ANY_JOB}}}) - (sum(rulecast_ready{{}}) or vector(0))",
        red_from=1,
    )
    yield figure("Events a second", "Read by scorers.", rate("events", where=SCORER))
    yield figure(
        "Anomalies a minute",
        "Found by rules.",
        f"60 * {rate('anomalies', where=MODEL)}",
    )
    yield figure(
        "Incidents that page",
        "Open now. `rulecast incidents list` says what they are.",
        f"sum({highest('active_incidents', 'namespace', PAGE)})",
        red_from=1,
    )
    yield figure(
        "Scoring delay, p99",
        "From an event's Kafka timestamp until its batch was scored.",
        p99("delay_seconds", "le", SCORER),
        "s",
    )
    yield listing(
        "Alerts about Rulecast",
        "Each has a section in docs/runbook.md.",
        f"count by (alertname, severity, job, model, field, series) ({FIRING})",
        span=8,
    )
    yield listing(
        "Why processes are not ready",
        "A process's /readyz and its log have the details, and docs/runbook.md has the cures.",
        "count by (job, instance, cause) (rulecast_problem{} == 1)",
        span=8,
    )
    yield listing(
        "Live rules",
        "A model with two rows has scorers on different versions.",
        f"time() - max by (model, version) (rulecast_live_rules{{{MODEL}}} * 0"
        f" + ignoring (version) group_left rulecast_rules_published_timestamp_seconds{{{MODEL}}})",
        "age",
        "s",
        span=8,
    )


def incidents():
    yield graph(
        "Open incidents",
        "A page affects many clients or the service, a ticket is one client, and info is a change.",
        {"{{severity}}": highest("active_incidents", "severity")},
    )
    yield graph(
        "Incidents opened in the last hour",
        "`rulecast incidents show ID` gives an incident's reason, offenders and signature.",
        {"{{severity}}": recent("opened_incidents", "severity", "", "1h")},
    )
    yield listing(
        "Still warming up",
        "These have too little history, so they miss what they will later catch.",
        f"{highest('warming_up', 'part')} == 1",
        span=8,
    )
    yield graph(
        "Age of the latest judged step",
        "It stays under incidents.step and incidents.grace together, and a few seconds.",
        {"age": "time() - max(rulecast_step_closed_timestamp_seconds{})"},
        "s",
        span=6,
    )
    yield graph(
        "Steps in five minutes",
        "Any but a complete step may lack events, and is not taken for a drop.",
        {"{{status}}": recent("steps", "status", "", "5m")},
        span=6,
    )
    yield graph(
        "Entities in memory",
        "The addresses, networks, accounts and declared entities that are being judged.",
        {"{{entity}}": "sum by (entity) (rulecast_tracked_entities{})"},
        span=6,
    )
    yield graph(
        "Left out in the last minute",
        "Entities that the cap pushed out, and events too late or too early for their step.",
        {
            "evicted: {{entity}}": recent("evicted_entities", "entity", "", "1m"),
            "{{reason}} events": recent("uncounted_events", "reason", "", "1m"),
        },
        span=6,
    )


def anomalies():
    by_rule = "rule_anomalies", "model, rule, fields", MODEL
    yield graph(
        "Anomalies a minute, by leading rule",
        "The ten busiest rules at each moment.",
        {"{{model}} {{rule}} {{fields}}": f"topk(10, {recent(*by_rule, '1m')} > 0)"},
        span=12,
    )
    yield listing(
        "Busiest live rules, last 15 minutes",
        "`rulecast rules show MODEL` prints a rule's conditions, and each record on the anomalies "
        "topic has its own reason.",
        f"sort_desc(topk(20, {recent(*by_rule, '15m')} > 0))",
        "anomalies",
    )
    yield graph(
        "Share of events flagged",
        "Over five minutes, against the share in training.",
        {
            "{{model}}": f"model:rulecast_alert_ratio:rate5m{{{MODEL}}}",
            "{{model}} expected": f"model:rulecast_alert_ratio:expected{{{MODEL}}}",
        },
        "percentunit",
    )
    yield graph(
        "Fields present, against training",
        "100% is as usual. A field at 0 was renamed or dropped, and its rules are blind.",
        {
            "{{model}} {{field}}": f"bottomk(10, field:rulecast_present_ratio:rate5m{{{MODEL}}}"
            f" / (field:rulecast_present_ratio:expected{{{MODEL}}} > 0))"
        },
        "percentunit",
    )
    flagged = rate("shadow_events", "model, flagged_by", f'{MODEL}, flagged_by!="neither"')
    yield graph(
        "Shadow against live, anomalies a minute",
        "'live' and 'shadow' are the events on which the two disagree. Empty with no shadow.",
        {"{{model}} {{flagged_by}}": f"60 * {flagged}"},
    )


def bands():
    def line(name):
        keyed, plain = (f'rulecast_series_{name}{{{SERIES}, key="{key}"}}' for key in ("$key", ""))
        return f"max({keyed} or {plain})"

    lines = {name: line(name) for name in ("upper", "lower", "expected", "actual")}
    description = "Each closed window over its band. A series with keys shows the chosen key."
    yield over_band("$series", description, lines).repeat("series").max_per_row(2)
    yield listing(
        "Series outside their bands",
        "Declared series with an open alert, and the latest window's value.",
        f"{highest('series_actual', 'series, key', SERIES)}"
        f" and {highest('open_incidents', 'series, key', SERIES)} == 1",
        "actual",
        span=8,
    )
    yield graph(
        "Windows in five minutes, by verdict",
        "A window is unjudged while its series has no band, and after an outage.",
        {"{{series}} {{status}}": recent("windows", "series, status", SERIES, "5m")},
    )
    yield graph(
        "Time until the bands end",
        "It jumps up whenever the trainer renews them.",
        {"{{series}}": f"series:rulecast_bands_left:seconds{{{SERIES}}}"},
        "s",
    )


def pipeline():
    yield graph("Events a second", "Read by each role.", {"{{job}}": rate("events", "job")})
    yield graph(
        "Lag",
        "Events not yet read. A gap means that Kafka did not answer.",
        {"{{job}}": "job:rulecast_lag_events:sum{}"},
    )
    yield graph(
        "Delay and batch time, p99",
        "Delay runs from an event's Kafka timestamp until its batch was handled.",
        {
            "{{job}} delay": p99("delay_seconds", "job, le"),
            "{{job}} batch": p99("batch_seconds", "job, le"),
        },
        "s",
    )
    yield graph(
        "Trouble in the last minute",
        "Events that went unchecked, and writes that are being retried.",
        {
            "dead letters: {{cause}}": recent("dead_letters", "cause", "", "1m"),
            "expired: {{job}}": recent("expired_events", "job", "", "1m"),
            "failed writes: {{job}}": recent("output_failures", "job", "", "1m"),
            "late: {{series}}": recent("late_events", "series", SERIES, "1m"),
        },
    )
    yield graph(
        "Cores in use",
        "A process uses about one core for each of its workers at most.",
        {"{{job}} {{instance}}": f"rate(process_cpu_seconds_total{{{ANY_JOB}}}[$__rate_interval])"},
    )
    yield graph(
        "Memory",
        "Resident, with the workers of a process added up.",
        {"{{job}} {{instance}}": f"process_resident_memory_bytes{{{ANY_JOB}}}"},
        "bytes",
    )


def learning():
    yield graph(
        "Archived rows a second",
        "Over five minutes, since rows count when their file is finished.",
        {"rows": "sum(rate(rulecast_archive_rows_total{}[5m]))"},
    )
    yield graph(
        "Age of the latest archive file",
        "It stays under archive.max_file_age while there is traffic.",
        {"age": "time() - max(rulecast_archive_written_timestamp_seconds{})"},
        "s",
    )
    yield graph(
        "Fidelity to the teacher, F1",
        "Of the latest candidate on held-out events, and of the live rules on events since.",
        {
            "{{model}} candidate": highest("fidelity_f1", "model", MODEL),
            "{{model}} live": highest("live_fidelity_f1", "model", MODEL),
        },
    )
    yield graph(
        "Training runs in the last hour",
        "By how they ended.",
        {
            "{{model}} {{result}}": f"{recent('training_runs', 'model, result', MODEL, '1h')} > 0",
            "bands of {{series}} {{result}}": (
                f"{recent('band_training_runs', 'series, result', SERIES, '1h')} > 0"
            ),
        },
    )
    yield graph(
        "Length of the latest run",
        "For each model's rules and each series' bands.",
        {
            "{{model}}": highest("training_seconds", "model", MODEL),
            "bands of {{series}}": highest("band_training_seconds", "series", SERIES),
        },
        "s",
    )
    yield listing(
        "Held back by the release gate",
        "The check that stopped a model's latest candidate. `rulecast rules list` says more.",
        f"{highest('gate_held', 'model, check', MODEL)} == 1",
        span=8,
    )


def render():
    board = (
        dashboard.Dashboard("Rulecast")
        .uid("rulecast")
        .tags(["rulecast"])
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Source").type("prometheus")
        )
        .with_variable(choice("namespace", "rulecast_ready"))
        .with_variable(choice("model", scoped("rulecast_model_paused{}")))
        .with_variable(choice("series", scoped("rulecast_series_k{}")))
        .with_variable(choice("key", scoped(f"rulecast_series_actual{{{SERIES}}}"), several=False))
    )
    rows = {
        "Is it healthy?": health,
        "Incidents": incidents,
        "Anomalies and their rules": anomalies,
        "Series and their bands": bands,
        "The pipeline": pipeline,
        "Archive and training": learning,
    }
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title))
        for panel in panels():
            board.with_panel(panel)
    built = board.build()
    for number, panel in enumerate(built.panels, 1):
        panel.id_val = number
    return JSONEncoder(sort_keys=True, indent=1).encode(built) + "\n"


if __name__ == "__main__":
    FILE.write_text(render())
