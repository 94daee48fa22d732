# The first alert is about your site, and the rest are about Rulecast itself. It needs records.yml.
groups:
  - name: rulecast-incidents
    rules:
      - alert: RulecastIncidentOpen
        # The gauge is absent while another watcher takes the lead, which must not page anew.
        expr: >-
          max by (namespace) (max_over_time(rulecast_active_incidents{severity="page"}[2m])) > 0
        for: 0s
        labels: {severity: critical}
        annotations:
          summary: >-
            Incidents that affect many clients or the service: {{ $value }}. Run
            'rulecast incidents list'.
          runbook: docs/runbook.md#rulecastincidentopen

      - alert: RulecastNoWatcher
        expr: absent(up{job="rulecast-watcher"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            No watcher is running, so no incident can open.
          runbook: docs/runbook.md#rulecastnowatcher

      - alert: RulecastStepsStalled
        # The second part is for watchers that have judged nothing, though events do arrive.
        expr: >-
          time() - max by (namespace) (rulecast_step_closed_timestamp_seconds) > 300
          or (sum by (namespace) (rate(rulecast_events_total[5m])) > 0
              and on (namespace) up{job="rulecast-watcher"} == 1
              unless on (namespace) rulecast_step_closed_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            The watchers are not judging present traffic, so no incident opens or resolves.
          runbook: docs/runbook.md#rulecaststepsstalled

      - alert: RulecastEventsUncounted
        expr: >-
          sum by (namespace) (rate(rulecast_uncounted_events_total[5m]))
          / sum by (namespace) (rate(rulecast_events_total{job="rulecast-watcher"}[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of events are too late or too early to be judged.
          runbook: docs/runbook.md#rulecasteventsuncounted

      - alert: RulecastEntitiesEvicted
        expr: sum by (namespace, entity) (rate(rulecast_evicted_entities_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            The watchers hold as many of {{ $labels.entity }} as they may, and forget the quietest.
          runbook: docs/runbook.md#rulecastentitiesevicted

      - alert: RulecastStepsOverflowing
        expr: sum by (namespace) (rate(rulecast_steps_total{status="overflow"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            A partition is so far behind that steps are judged without its events.
          runbook: docs/runbook.md#rulecaststepsoverflowing

  - name: rulecast-processes
    rules:
      - alert: RulecastNoScorer
        expr: absent(up{job="rulecast-scorer"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            No scorer is running, so no event is being checked.
          runbook: docs/runbook.md#rulecastnoscorer

      - alert: RulecastProcessDown
        expr: up{job=~"rulecast-.+"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.job }} at {{ $labels.instance }} does not answer.
          runbook: docs/runbook.md#rulecastprocessdown

      - alert: RulecastLoopStalled
        expr: >-
          time() - rulecast_progress_timestamp_seconds{job!="rulecast-trainer"} > 60
          or time() - rulecast_progress_timestamp_seconds{job="rulecast-trainer"} > 3600
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.job }} at {{ $labels.instance }} has made no progress for
            {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#rulecastloopstalled

      - alert: RulecastNotReady
        # The other causes have alerts of their own. Each process is timed alone, since some
        # process is always starting during a rollout.
        expr: >-
          rulecast_problem{cause!~"no_rules|output|stalled|training"} == 1
          or rulecast_problem{cause="output", job="rulecast-trainer"} == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.job }} at {{ $labels.instance }} cannot do its job ({{ $labels.cause }}). Its
            /readyz and log say why.
          runbook: docs/runbook.md#rulecastnotready

      - alert: RulecastNotReading
        # Each process is ready as a spare member, while others outside this job have the partitions.
        expr: >-
          max by (namespace, job) (rulecast_ready{job=~"rulecast-(scorer|archiver)"}) == 1
          and sum by (namespace, job) (rulecast_assigned_partitions) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.job }} is ready, but has no partitions.
          runbook: docs/runbook.md#rulecastnotreading

      - alert: RulecastLagGrowing
        expr: job:rulecast_lag_events:sum > 1000 and deriv(job:rulecast_lag_events:sum[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.job }} is {{ $value | humanize }} events behind, and falling further back.
          runbook: docs/runbook.md#rulecastlaggrowing

      - alert: RulecastEventsExpired
        expr: sum by (namespace, job) (increase(rulecast_expired_events_total[30m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            Kafka deleted about {{ $value | humanize }} events before {{ $labels.job }} read them.
          runbook: docs/runbook.md#rulecasteventsexpired

      - alert: RulecastOutputFailing
        expr: sum by (namespace, job) (rate(rulecast_output_failures_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.job }} cannot write its output, and has stopped reading.
          runbook: docs/runbook.md#rulecastoutputfailing

      - alert: RulecastDeadLetters
        expr: >-
          sum by (namespace) (rate(rulecast_dead_letters_total[5m]))
          / sum by (namespace) (rate(rulecast_events_total{job="rulecast-scorer"}[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of events are unreadable, and go unchecked.
          runbook: docs/runbook.md#rulecastdeadletters

      - alert: RulecastArchiverStalled
        expr: >-
          time() - max by (namespace) (rulecast_archive_written_timestamp_seconds) > 900
          and on (namespace) (rulecast_archive_held_events > 0
                              or job:rulecast_lag_events:sum{job="rulecast-archiver"} > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            Events are waiting, and no archive file was written for {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#rulecastarchiverstalled

  - name: rulecast-rules
    rules:
      - alert: RulecastNoRules
        expr: rulecast_problem{cause="no_rules"} == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.job }} at {{ $labels.instance }} has no rules, and checks nothing.
          runbook: docs/runbook.md#rulecastnorules

      - alert: RulecastModelNotRunning
        # A scorer exports model_paused for every model that it runs, live or in shadow.
        expr: >-
          count by (namespace, model) (rulecast_training_runs_total)
          unless count by (namespace, model) (rulecast_model_paused)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: >-
            The trainer knows model {{ $labels.model }}, but no scorer runs it.
          runbook: docs/runbook.md#rulecastmodelnotrunning

      - alert: RulecastModelPaused
        expr: max by (namespace, model) (rulecast_model_paused) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: >-
            Model {{ $labels.model }} is still paused.
          runbook: docs/runbook.md#rulecastmodelpaused

      - alert: RulecastRulesStale
        # Only learned rules age, and not while training keeps arriving at the same ones.
        expr: >-
          time() - max by (namespace, model) (rulecast_rules_published_timestamp_seconds) > 2 * 86400
          and model:rulecast_alert_ratio:expected
          unless on (namespace, model) increase(rulecast_training_runs_total{result="unchanged"}[2d]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            The rules of model {{ $labels.model }} are {{ $value | humanizeDuration }} old.
          runbook: docs/runbook.md#rulecastrulesstale

      - alert: RulecastVersionsDiffer
        expr: >-
          count by (namespace, model) (count by (namespace, model, version) (rulecast_live_rules)) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Scorers run {{ $value }} different versions of model {{ $labels.model }}.
          runbook: docs/runbook.md#rulecastversionsdiffer

      - alert: RulecastInvalidDocument
        expr: max by (namespace, model) (rulecast_model_invalid) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            Scorers refuse the newest document of model {{ $labels.model }}.
          runbook: docs/runbook.md#rulecastinvaliddocument

      - alert: RulecastAnomalyFlood
        # Rules that state no alert rate are held to 1%.
        expr: >-
          model:rulecast_alert_ratio:rate5m
          > 10 * (model:rulecast_alert_ratio:expected or model:rulecast_alert_ratio:rate5m * 0 + 0.01)
          and model:rulecast_anomalies:rate5m * 300 > 50
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            Model {{ $labels.model }} flags {{ $value | humanizePercentage }} of its events.
          runbook: docs/runbook.md#rulecastanomalyflood

      - alert: RulecastAnomalySilence
        expr: >-
          sum by (namespace, model) (increase(rulecast_judged_events_total[1h]))
          * model:rulecast_alert_ratio:expected > 50
          and sum by (namespace, model) (increase(rulecast_anomalies_total[1h])) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            Model {{ $labels.model }} flagged nothing in an hour, where about
            {{ $value | humanize }} anomalies were expected.
          runbook: docs/runbook.md#rulecastanomalysilence

      - alert: RulecastNoEvents
        expr: >-
          model:rulecast_judged_events:rate5m == 0
          and max by (namespace, model) (rulecast_model_paused) == 0
          and on (namespace, model) rulecast_live_rules
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            No event reaches model {{ $labels.model }}.
          runbook: docs/runbook.md#rulecastnoevents

      - alert: RulecastFieldMissing
        # Measured on presence, so that a field which few events have can vanish too.
        expr: >-
          field:rulecast_present_ratio:rate5m < 0.25 * field:rulecast_present_ratio:expected
          and field:rulecast_present_ratio:expected
              * on (namespace, model) group_left model:rulecast_judged_events:rate5m * 300 > 50
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: >-
            Only {{ $value | humanizePercentage }} of events still have {{ $labels.field }}, which
            model {{ $labels.model }} relies on.
          runbook: docs/runbook.md#rulecastfieldmissing

  - name: rulecast-training
    rules:
      - alert: RulecastTrainingFailing
        expr: >-
          sum by (namespace, model) (increase(rulecast_training_runs_total{result="failed"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            Training of model {{ $labels.model }} keeps failing.
          runbook: docs/runbook.md#rulecasttrainingfailing

      - alert: RulecastGateHolding
        expr: max by (namespace, model) (rulecast_gate_held{check!="pinned"}) == 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: >-
            The release gate keeps holding back new rules for model {{ $labels.model }}.
          runbook: docs/runbook.md#rulecastgateholding

      - alert: RulecastFidelityLow
        # The gauge is absent for a moment while the trainer measures again. Short rules may
        # never have agreed well, so only a fall counts.
        expr: >-
          min by (namespace, model) (last_over_time(rulecast_live_fidelity_f1[15m]))
          < max by (namespace, model) (last_over_time(rulecast_fidelity_f1[1d])) - 0.4
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: >-
            The live rules of model {{ $labels.model }} agree poorly with their teacher (F1
            {{ $value | humanize }}).
          runbook: docs/runbook.md#rulecastfidelitylow

  - name: rulecast-bands
    rules:
      - alert: RulecastBandsExpiring
        # By default bands are renewed with at least half of their life left, however long that is.
        expr: >-
          series:rulecast_bands_left:seconds < max_over_time(series:rulecast_bands_left:seconds[2d]) / 4
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The bands of series {{ $labels.series }} were not renewed, and have
            {{ $value | humanizeDuration }} left.
          runbook: docs/runbook.md#rulecastbandsexpiring

      - alert: RulecastNoBands
        expr: >-
          count by (namespace, series) (rulecast_series_k) unless series:rulecast_bands_left:seconds
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: >-
            Series {{ $labels.series }} has no bands, so it is not being judged.
          runbook: docs/runbook.md#rulecastnobands

      - alert: RulecastWindowsStalled
        expr: >-
          time() - max by (namespace, series) (rulecast_series_closed_timestamp_seconds)
          > 2 * max by (namespace, series) (rulecast_series_window_seconds) + 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            No window of series {{ $labels.series }} has closed for {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#rulecastwindowsstalled

      - alert: RulecastBandTrainingFailing
        expr: >-
          sum by (namespace, series) (increase(rulecast_band_training_runs_total{result="failed"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            Training of the bands of series {{ $labels.series }} keeps failing.
          runbook: docs/runbook.md#rulecastbandtrainingfailing
