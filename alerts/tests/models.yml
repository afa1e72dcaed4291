rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
- name: the very first mismatch fires; fallbacks that the caller asked for do not
  interval: 1m
  input_series:
  - {series: 'modeltap_model_checks_total{app="swapped",result="mismatch"}', values: _x4 0 1x5}
  - {series: 'modeltap_model_checks_total{app="long-ago",result="mismatch"}', values: 7x10}
  - {series: 'modeltap_model_checks_total{app="fallbacks",result="fallback"}', values: 0+9x10}
  - {series: 'modeltap_model_checks_total{app="azure",result="unverified"}', values: 0+9x10}
  alert_rule_test:
  - {alertname: ModeltapModelMismatch, eval_time: 4m, exp_alerts: []}
  promql_expr_test:
  - expr: &firing count by (alertname, app) (ALERTS{alertstate="firing", alertname!="ModeltapCollectorDown"})
    eval_time: 7m
    exp_samples: [{labels: '{alertname="ModeltapModelMismatch",app="swapped"}', value: 1}]

- name: a new snapshot behind an alias fires; a new alias or two known snapshots do not
  interval: 1m
  input_series:
  - {series: 'modeltap_served_models_total{app="moved",requested="gpt-4o",served="gpt-4o-2024-08-06"}', values: 5+5x64 325x6}
  - {series: 'modeltap_served_models_total{app="moved",requested="gpt-4o",served="gpt-4o-2024-11-20"}', values: _x65 0+5x5}
  - {series: 'modeltap_served_models_total{app="upgraded",requested="gpt-4o",served="gpt-4o-2024-08-06"}', values: 5+5x64 325x6}
  - {series: 'modeltap_served_models_total{app="upgraded",requested="gpt-5",served="gpt-5-2025-08-07"}', values: _x65 0+5x5}
  - {series: 'modeltap_served_models_total{app="balanced",requested="gpt-4o",served="gpt-4o-2024-08-06"}', values: 5+5x70}
  - {series: 'modeltap_served_models_total{app="balanced",requested="gpt-4o",served="gpt-4o-2024-11-20"}', values: 5+5x70}
  - {series: 'modeltap_served_models_total{app="balanced",requested="gpt-4o",served="other"}', values: _x65 0+5x5}
  alert_rule_test:
  - {alertname: ModeltapSnapshotChanged, eval_time: 64m, exp_alerts: []}
  promql_expr_test:
  - {expr: *firing, eval_time: 70m, exp_samples: [{labels: '{alertname="ModeltapSnapshotChanged",app="moved"}', value: 1}]}

- name: an open drift alert fires, and links to its page
  interval: 1m
  input_series:
  - {series: 'modeltap_info{public_url="https://tap.example.com"}', values: 1x12}
  - {series: 'modeltap_drift_alert{app="support",environment="prod",signal="score:tone"}', values: 0 0 1 1 0x8}
  - {series: 'modeltap_drift_alert_info{app="support",environment="prod",signal="score:tone",id="a1",link="https://tap.example.com/alert/a1"}', values: _ _ 1 1 stale}
  - {series: 'modeltap_drift_alert{app="support",environment="prod",signal="refusal"}', values: 0x12}
  alert_rule_test:
  - {alertname: ModeltapDrift, eval_time: 1m, exp_alerts: []}
  - {alertname: ModeltapDrift, eval_time: 12m, exp_alerts: []}
  - alertname: ModeltapDrift
    eval_time: 3m
    exp_alerts:
    - exp_labels: {severity: ticket, app: support, environment: prod, signal: 'score:tone'}
      exp_annotations:
        summary: 'support (prod): score:tone has drifted from its baseline'
        link: https://tap.example.com/alert/a1
        runbook_url: /user/ModeltapDrift.md
