# promtool test rules deploy/prometheus/alerts.test.yml
# Each alert must fire for the installation "ill", and stay quiet for "well", which comes close.
rule_files: [records.yml, alerts.yml]
group_eval_order:
  [rulecast-records, rulecast-incidents, rulecast-processes, rulecast-rules, rulecast-training, rulecast-bands]

tests:
  - name: RulecastIncidentOpen while the lead changes hands
    interval: 1m
    input_series:
      - series: 'rulecast_active_incidents{namespace="ill", severity="page"}'
        values: 0 0 1 1 1 stale
      - series: 'rulecast_active_incidents{namespace="well", severity="page"}'
        values: 1 1 0 0 0 0
      - series: 'rulecast_active_incidents{namespace="well", severity="ticket"}'
        values: 3x5
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastIncidentOpen", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastNoWatcher
    interval: 1m
    input_series:
      - {series: 'up{job="rulecast-watcher"}', values: 1x5 0x6}
    alert_rule_test:
      - {alertname: RulecastNoWatcher, eval_time: 7m, exp_alerts: []}
      - alertname: RulecastNoWatcher
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No watcher is running, so no incident can open.
              runbook: docs/runbook.md#rulecastnowatcher

  - name: RulecastStepsStalled
    interval: 1m
    input_series:
      - series: 'rulecast_step_closed_timestamp_seconds{namespace="ill"}'
        values: 0+60x3 180x12
      - series: 'rulecast_step_closed_timestamp_seconds{namespace="well"}'
        values: -120+60x15
      - series: 'rulecast_events_total{namespace="well"}'
        values: 0+100x15
      - series: 'up{namespace="well", job="rulecast-watcher"}'
        values: 1x15
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastStepsStalled", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastStepsStalled before any step
    interval: 1m
    input_series:
      - series: 'rulecast_events_total{namespace="ill", job="rulecast-archiver"}'
        values: 0+100x10
      - series: 'up{namespace="ill", job="rulecast-watcher"}'
        values: 1x10
      - series: 'rulecast_events_total{namespace="well", job="rulecast-archiver"}'
        values: 0x10
      - series: 'up{namespace="well", job="rulecast-watcher"}'
        values: 1x10
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastStepsStalled", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastEventsUncounted
    interval: 1m
    input_series:
      - series: 'rulecast_events_total{namespace="ill", job="rulecast-watcher"}'
        values: 0+1000x20
      - series: 'rulecast_uncounted_events_total{namespace="ill", reason="late"}'
        values: 0+100x20
      - series: 'rulecast_events_total{namespace="well", job="rulecast-watcher"}'
        values: 0+1000x20
      - series: 'rulecast_uncounted_events_total{namespace="well", reason="late"}'
        values: 0+30x20
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastEventsUncounted", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastEntitiesEvicted
    interval: 1m
    input_series:
      - series: 'rulecast_evicted_entities_total{namespace="ill", entity="address"}'
        values: 0+500x20
      - series: 'rulecast_evicted_entities_total{namespace="well", entity="address"}'
        values: 0x14 90000x5
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastEntitiesEvicted", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastStepsOverflowing
    interval: 1m
    input_series:
      - series: 'rulecast_steps_total{namespace="ill", status="overflow"}'
        values: 0+1x15
      - series: 'rulecast_steps_total{namespace="well", status="overflow"}'
        values: 0x12 1x2
      - series: 'rulecast_steps_total{namespace="well", status="complete"}'
        values: 0+1x15
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastStepsOverflowing", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastNoScorer
    interval: 1m
    input_series:
      - {series: 'up{job="rulecast-scorer", instance="a"}', values: 0x12}
      - {series: 'up{job="rulecast-scorer", instance="b"}', values: 1x5 0x6}
    alert_rule_test:
      - {alertname: RulecastNoScorer, eval_time: 5m, exp_alerts: []}
      - alertname: RulecastNoScorer
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No scorer is running, so no event is being checked.
              runbook: docs/runbook.md#rulecastnoscorer

  - name: RulecastProcessDown
    interval: 1m
    input_series:
      - {series: 'up{namespace="ill", job="rulecast-archiver"}', values: 1 1 0x10}
      - {series: 'up{namespace="well", job="rulecast-archiver"}', values: 1x6 0 0 1x3}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastProcessDown", alertstate="firing"})
        eval_time: 9m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastLoopStalled
    interval: 1m
    input_series:
      - {series: 'rulecast_progress_timestamp_seconds{namespace="ill", job="rulecast-scorer"}', values: 0x10}
      - series: 'rulecast_progress_timestamp_seconds{namespace="well", job="rulecast-scorer"}'
        values: 0+60x10
      - series: 'rulecast_progress_timestamp_seconds{namespace="well", job="rulecast-trainer"}'
        values: 0x10
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastLoopStalled", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastNotReady
    interval: 1m
    input_series:
      - {series: 'rulecast_problem{namespace="ill", job="rulecast-watcher", cause="kafka"}', values: 0x5 1x5}
      - {series: 'rulecast_problem{namespace="well", job="rulecast-watcher", cause="kafka"}', values: 0x8 1 1}
      - {series: 'rulecast_problem{namespace="well", job="rulecast-scorer", cause="no_rules"}', values: 1x10}
      - {series: 'rulecast_problem{namespace="ill", job="rulecast-trainer", cause="output"}', values: 1x10}
      # A rollout.
      - {series: 'rulecast_problem{namespace="well", instance="a", cause="starting"}', values: _x5 1 1 0x3}
      - {series: 'rulecast_problem{namespace="well", instance="b", cause="starting"}', values: _x7 1 1 0 0}
      - {series: 'rulecast_problem{namespace="well", instance="c", cause="starting"}', values: _x9 1 1}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastNotReady", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{namespace="ill"}', value: 2}]

  - name: RulecastNotReading
    interval: 1m
    input_series:
      - {series: 'rulecast_ready{namespace="ill", job="rulecast-scorer"}', values: 1x10}
      - {series: 'rulecast_assigned_partitions{namespace="ill", job="rulecast-scorer"}', values: 3 3 0x8}
      - {series: 'rulecast_ready{namespace="well", job="rulecast-scorer"}', values: 1x10}
      - {series: 'rulecast_assigned_partitions{namespace="well", job="rulecast-scorer"}', values: 3x10}
      - {series: 'rulecast_ready{namespace="no-models", job="rulecast-scorer"}', values: 1x10}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastNotReading", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastLagGrowing
    interval: 1m
    input_series:
      - {series: 'rulecast_lag_events{namespace="ill", job="rulecast-scorer"}', values: 0+2000x30}
      - {series: 'rulecast_lag_events{namespace="well", job="rulecast-scorer"}', values: 900000-2000x30}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastLagGrowing", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastEventsExpired
    interval: 1m
    input_series:
      - {series: 'rulecast_expired_events_total{namespace="ill", job="rulecast-scorer"}', values: 0x40 500x10}
      - {series: 'rulecast_expired_events_total{namespace="well", job="rulecast-scorer"}', values: 0 500x50}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastEventsExpired", alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastOutputFailing
    interval: 1m
    input_series:
      - {series: 'rulecast_output_failures_total{namespace="ill", job="rulecast-scorer"}', values: 0+6x10}
      - {series: 'rulecast_output_failures_total{namespace="well", job="rulecast-scorer"}', values: 0x7 3x3}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastOutputFailing", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastDeadLetters
    interval: 1m
    input_series:
      - {series: 'rulecast_dead_letters_total{namespace="ill", job="rulecast-scorer"}', values: 0+50x15}
      - {series: 'rulecast_events_total{namespace="ill", job="rulecast-scorer"}', values: 0+1000x15}
      - {series: 'rulecast_dead_letters_total{namespace="well", job="rulecast-scorer"}', values: 0+5x15}
      - {series: 'rulecast_events_total{namespace="well", job="rulecast-scorer"}', values: 0+1000x15}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastDeadLetters", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastArchiverStalled
    interval: 1m
    input_series:
      - series: 'rulecast_archive_written_timestamp_seconds{namespace="ill", job="rulecast-archiver"}'
        values: 0x30
      - {series: 'rulecast_archive_held_events{namespace="ill", job="rulecast-archiver"}', values: 40x30}
      - series: 'rulecast_archive_written_timestamp_seconds{namespace="well", job="rulecast-archiver"}'
        values: 0x30
      - {series: 'rulecast_archive_held_events{namespace="well", job="rulecast-archiver"}', values: 0x28 5 5}
      - {series: 'rulecast_lag_events{namespace="well", job="rulecast-archiver"}', values: 0x30}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastArchiverStalled", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastNoRules
    interval: 1m
    input_series:
      - {series: 'rulecast_problem{namespace="ill", cause="no_rules"}', values: 1x20}
      - {series: 'rulecast_problem{namespace="well", cause="no_rules"}', values: 1x9 0x10}
      - {series: 'rulecast_problem{namespace="well", cause="kafka"}', values: 1x20}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastNoRules", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastModelNotRunning
    interval: 1m
    input_series:
      - {series: 'rulecast_training_runs_total{namespace="ill", model="shop"}', values: 0+1x70}
      - {series: 'rulecast_training_runs_total{namespace="well", model="shop"}', values: 0+1x70}
      - {series: 'rulecast_model_paused{namespace="well", model="shop"}', values: 0x70}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastModelNotRunning", alertstate="firing"})
        eval_time: 70m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastModelPaused
    interval: 1m
    input_series:
      - {series: 'rulecast_model_paused{namespace="ill", model="shop"}', values: 1x250}
      - {series: 'rulecast_model_paused{namespace="well", model="shop"}', values: 0x100 1x150}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastModelPaused", alertstate="firing"})
        eval_time: 250m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastRulesStale
    interval: 1m
    input_series:
      - series: 'rulecast_rules_published_timestamp_seconds{namespace="ill", model="shop"}'
        values: -200000x40
      - {series: 'rulecast_expected_alert_ratio{namespace="ill", model="shop"}', values: 0.001x40}
      - series: 'rulecast_rules_published_timestamp_seconds{namespace="well", model="shop"}'
        values: -200000x40
      - {series: 'rulecast_expected_alert_ratio{namespace="well", model="shop"}', values: 0.001x40}
      - series: 'rulecast_training_runs_total{namespace="well", model="shop", result="unchanged"}'
        values: 0 1x40
      - series: 'rulecast_rules_published_timestamp_seconds{namespace="well", model="written"}'
        values: -200000x40
      - {series: 'rulecast_rules_published_timestamp_seconds{namespace="well", model="fresh"}', values: 0x40}
      - {series: 'rulecast_expected_alert_ratio{namespace="well", model="fresh"}', values: 0.001x40}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastRulesStale", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastVersionsDiffer
    interval: 1m
    input_series:
      - series: 'rulecast_live_rules{namespace="ill", model="shop", instance="a", version="1"}'
        values: 9x10
      - series: 'rulecast_live_rules{namespace="ill", model="shop", instance="b", version="2"}'
        values: 9x10
      - series: 'rulecast_live_rules{namespace="well", model="shop", instance="a", version="1"}'
        values: 9x2 stale
      - series: 'rulecast_live_rules{namespace="well", model="shop", instance="a", version="2"}'
        values: _x3 9x7
      - series: 'rulecast_live_rules{namespace="well", model="shop", instance="b", version="2"}'
        values: 9x10
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastVersionsDiffer", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastInvalidDocument
    interval: 1m
    input_series:
      - {series: 'rulecast_model_invalid{namespace="ill", model="shop"}', values: 0 1x5}
      - {series: 'rulecast_model_invalid{namespace="well", model="shop"}', values: 1 0x5}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastInvalidDocument", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastAnomalyFlood
    interval: 1m
    input_series:
      - {series: 'rulecast_judged_events_total{namespace="ill", model="shop"}', values: 0+10000x15}
      - {series: 'rulecast_anomalies_total{namespace="ill", model="shop"}', values: 0+200x15}
      - {series: 'rulecast_expected_alert_ratio{namespace="ill", model="shop"}', values: 0.001x15}
      - {series: 'rulecast_judged_events_total{namespace="well", model="shop"}', values: 0+10000x15}
      - {series: 'rulecast_anomalies_total{namespace="well", model="shop"}', values: 0+30x15}
      - {series: 'rulecast_expected_alert_ratio{namespace="well", model="shop"}', values: 0.001x15}
      - {series: 'rulecast_judged_events_total{namespace="well", model="small"}', values: 0+10x15}
      - {series: 'rulecast_anomalies_total{namespace="well", model="small"}', values: 0+1x15}
      - {series: 'rulecast_expected_alert_ratio{namespace="well", model="small"}', values: 0.001x15}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastAnomalyFlood", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastAnomalyFlood for rules that a person wrote
    interval: 1m
    input_series:
      - {series: 'rulecast_judged_events_total{namespace="ill", model="shop"}', values: 0+10000x15}
      - {series: 'rulecast_anomalies_total{namespace="ill", model="shop"}', values: 0+2000x15}
      - {series: 'rulecast_judged_events_total{namespace="well", model="shop"}', values: 0+10000x15}
      - {series: 'rulecast_anomalies_total{namespace="well", model="shop"}', values: 0+200x15}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastAnomalyFlood", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastAnomalySilence
    interval: 1m
    input_series:
      - {series: 'rulecast_judged_events_total{namespace="ill", model="shop"}', values: 0+10000x60}
      - {series: 'rulecast_anomalies_total{namespace="ill", model="shop"}', values: 7x60}
      - {series: 'rulecast_expected_alert_ratio{namespace="ill", model="shop"}', values: 0.001x60}
      - {series: 'rulecast_judged_events_total{namespace="well", model="shop"}', values: 0+10000x60}
      - {series: 'rulecast_anomalies_total{namespace="well", model="shop"}', values: 0+2x60}
      - {series: 'rulecast_expected_alert_ratio{namespace="well", model="shop"}', values: 0.001x60}
      - {series: 'rulecast_judged_events_total{namespace="well", model="small"}', values: 0+10x60}
      - {series: 'rulecast_anomalies_total{namespace="well", model="small"}', values: 0x60}
      - {series: 'rulecast_expected_alert_ratio{namespace="well", model="small"}', values: 0.001x60}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastAnomalySilence", alertstate="firing"})
        eval_time: 60m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastNoEvents
    interval: 1m
    input_series:
      - {series: 'rulecast_judged_events_total{namespace="ill", model="shop"}', values: 500x40}
      - {series: 'rulecast_model_paused{namespace="ill", model="shop"}', values: 0x40}
      - {series: 'rulecast_live_rules{namespace="ill", model="shop"}', values: 9x40}
      - {series: 'rulecast_judged_events_total{namespace="well", model="shop"}', values: 0+1x40}
      - {series: 'rulecast_model_paused{namespace="well", model="shop"}', values: 0x40}
      - {series: 'rulecast_live_rules{namespace="well", model="shop"}', values: 9x40}
      - {series: 'rulecast_judged_events_total{namespace="well", model="retired"}', values: 500x40}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastNoEvents", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastFieldMissing
    interval: 1m
    input_series:
      - {series: 'rulecast_judged_events_total{namespace="ill", model="shop"}', values: 0+1000x30}
      - series: 'rulecast_missing_field_events_total{namespace="ill", model="shop", field="query"}'
        values: 0+800x9 8000+1000x20
      - series: 'rulecast_expected_missing_ratio{namespace="ill", model="shop", field="query"}'
        values: 0.8x30
      - {series: 'rulecast_judged_events_total{namespace="well", model="shop"}', values: 0+1000x30}
      - series: 'rulecast_missing_field_events_total{namespace="well", model="shop", field="query"}'
        values: 0+850x30
      - series: 'rulecast_expected_missing_ratio{namespace="well", model="shop", field="query"}'
        values: 0.8x30
      - series: 'rulecast_missing_field_events_total{namespace="well", model="shop", field="rare"}'
        values: 0+1000x30
      - series: 'rulecast_expected_missing_ratio{namespace="well", model="shop", field="rare"}'
        values: 0.999x30
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastFieldMissing", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastFieldMissing for rules that a person wrote
    interval: 1m
    input_series:
      - {series: 'rulecast_judged_events_total{namespace="ill", model="shop"}', values: 0+1000x80}
      - series: 'rulecast_missing_field_events_total{namespace="ill", model="shop", field="query"}'
        values: 0x60 1000+1000x19
      - {series: 'rulecast_judged_events_total{namespace="well", model="shop"}', values: 0+1000x80}
      - series: 'rulecast_missing_field_events_total{namespace="well", model="shop", field="query"}'
        values: 0+1000x80
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastFieldMissing", alertstate="firing"})
        eval_time: 80m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastTrainingFailing
    interval: 1m
    input_series:
      - series: 'rulecast_training_runs_total{namespace="ill", model="shop", result="failed"}'
        values: 0+1x40
      - series: 'rulecast_training_runs_total{namespace="well", model="shop", result="failed"}'
        values: 0x5 1x35
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastTrainingFailing", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastGateHolding
    interval: 1m
    input_series:
      - {series: 'rulecast_gate_held{namespace="ill", model="shop", check="flood"}', values: 1x370}
      - {series: 'rulecast_gate_held{namespace="well", model="shop", check="pinned"}', values: 1x370}
      - {series: 'rulecast_gate_held{namespace="well", model="shop", check="flood"}', values: 0x370}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastGateHolding", alertstate="firing"})
        eval_time: 370m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastFidelityLow
    interval: 1m
    input_series:
      - {series: 'rulecast_live_fidelity_f1{namespace="ill", model="shop"}', values: 0.3x90 stale 0.3x100}
      - {series: 'rulecast_live_fidelity_f1{namespace="well", model="shop"}', values: 0.9x190}
      - {series: 'rulecast_live_fidelity_f1{namespace="well", model="wide"}', values: 0.2x190}
      - {series: 'rulecast_fidelity_f1{namespace="ill", model="shop"}', values: 0.8x190}
      - {series: 'rulecast_fidelity_f1{namespace="well", model="shop"}', values: 0.9x190}
      - {series: 'rulecast_fidelity_f1{namespace="well", model="wide"}', values: 0.3x190}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastFidelityLow", alertstate="firing"})
        eval_time: 190m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastBandsExpiring
    interval: 1m
    input_series:
      - series: 'rulecast_bands_expire_timestamp_seconds{namespace="ill", series="traffic"}'
        values: 3600x55
      - series: 'rulecast_bands_expire_timestamp_seconds{namespace="well", series="traffic"}'
        values: 3600x29 5400x25
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastBandsExpiring", alertstate="firing"})
        eval_time: 55m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastNoBands
    interval: 1m
    input_series:
      - {series: 'rulecast_series_k{namespace="ill", series="traffic"}', values: 5x370}
      - {series: 'rulecast_series_k{namespace="well", series="traffic"}', values: 5x370}
      - series: 'rulecast_bands_expire_timestamp_seconds{namespace="well", series="traffic"}'
        values: _x130 172800x240
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastNoBands", alertstate="firing"})
        eval_time: 370m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastWindowsStalled
    interval: 1m
    input_series:
      - {series: 'rulecast_series_closed_timestamp_seconds{namespace="ill", series="traffic"}', values: 0x20}
      - {series: 'rulecast_series_window_seconds{namespace="ill", series="traffic"}', values: 330x20}
      - series: 'rulecast_series_closed_timestamp_seconds{namespace="well", series="traffic"}'
        values: 0x5 300x4 600x4 900x4
      - {series: 'rulecast_series_window_seconds{namespace="well", series="traffic"}', values: 330x20}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastWindowsStalled", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]

  - name: RulecastBandTrainingFailing
    interval: 1m
    input_series:
      - series: 'rulecast_band_training_runs_total{namespace="ill", series="traffic", result="failed"}'
        values: 0+1x40
      - series: 'rulecast_band_training_runs_total{namespace="well", series="traffic", result="failed"}'
        values: 0x5 1x35
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="RulecastBandTrainingFailing", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{namespace="ill"}', value: 1}]
