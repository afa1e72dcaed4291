# Alerts that compare an app with its own past. Values are per 15 minutes; all is well for 30 hours.
rule_files: [../rules.yml]
evaluation_interval: 15m
tests:
- name: tools, stream usage, tasks and flat signals
  interval: 15m
  input_series:
  # A tool that never failed starts failing half the time; a test runner goes from 40% to 70%.
  - {series: 'modeltap_tool_results_total{app="support",tool="search",result="ok"}', values: 0+100x120 12050+50x7}
  - {series: 'modeltap_tool_results_total{app="support",tool="search",result="error"}', values: _x120 0+50x8}
  - {series: 'modeltap_tool_results_total{app="coder",tool="Bash",result="ok"}', values: 0+60x120 7230+30x7}
  - {series: 'modeltap_tool_results_total{app="coder",tool="Bash",result="error"}', values: 0+40x120 4870+70x7}
  # Streams that carried usage stop doing so; others never did.
  - {series: 'modeltap_calls_total{app="lost-usage",model="m",outcome="complete"}', values: 0+100x128}
  - {series: 'modeltap_usage_missing_total{app="lost-usage",model="m",stream="true"}', values: _x120 0+100x8}
  - {series: 'modeltap_calls_total{app="never-usage",model="m",outcome="complete"}', values: 0+100x128}
  - {series: 'modeltap_usage_missing_total{app="never-usage",model="m",stream="true"}', values: 0+100x128}
  # A chat's tasks go from seconds to minutes; an agent's always took minutes.
  - {series: 'modeltap_tasks_total{app="chat",state="completed"}', values: 0+100x128}
  - {series: 'modeltap_task_duration_seconds_bucket{app="chat",le="10"}', values: 0+100x120 12050+50x7}
  - {series: 'modeltap_task_duration_seconds_bucket{app="chat",le="600"}', values: 0+100x128}
  - {series: 'modeltap_task_duration_seconds_bucket{app="chat",le="+Inf"}', values: 0+100x128}
  - {series: 'modeltap_tasks_total{app="agent",state="completed"}', values: 0+100x128}
  - {series: 'modeltap_task_duration_seconds_bucket{app="agent",le="10"}', values: 0x128}
  - {series: 'modeltap_task_duration_seconds_bucket{app="agent",le="600"}', values: 0+100x128}
  - {series: 'modeltap_task_duration_seconds_bucket{app="agent",le="+Inf"}', values: 0+100x128}
  - {series: 'modeltap_task_cost_usd_total{app="agent",state="completed"}', values: 0+300x128}
  # Completed tasks cost what they did, but abandoned ones start to burn money.
  - {series: 'modeltap_tasks_total{app="looping",state="completed"}', values: 0+100x128}
  - {series: 'modeltap_task_cost_usd_total{app="looping",state="completed"}', values: 0+1x128}
  - {series: 'modeltap_task_cost_usd_total{app="looping",state="abandoned"}', values: 0x120 10+10x7}
  # Calls go on, but replies stop naming their model.
  - {series: 'modeltap_calls_total{app="blind",model="m",outcome="complete"}', values: 0+100x128}
  - {series: 'modeltap_model_checks_total{app="blind",result="match"}', values: 0+100x120 12000x7}
  - {series: 'modeltap_model_checks_total{app="blind",result="unverified"}', values: 0x120 100+100x7}
  alert_rule_test:
  - {alertname: ModeltapToolErrors, eval_time: 30h, exp_alerts: []}
  - {alertname: ModeltapStreamUsageLost, eval_time: 30h, exp_alerts: []}
  - {alertname: ModeltapTasksSlow, eval_time: 30h, exp_alerts: []}
  - {alertname: ModeltapTasksCostly, eval_time: 30h, exp_alerts: []}
  - {alertname: ModeltapSignalFlat, eval_time: 30h, exp_alerts: []}
  promql_expr_test:
  - expr: count by (alertname, app, kind) (ALERTS{alertstate="firing", alertname!="ModeltapCollectorDown"})
    eval_time: 32h
    exp_samples:
    - {labels: '{alertname="ModeltapToolErrors",app="support"}', value: 1}
    - {labels: '{alertname="ModeltapStreamUsageLost",app="lost-usage"}', value: 1}
    - {labels: '{alertname="ModeltapTasksSlow",app="chat"}', value: 1}
    - {labels: '{alertname="ModeltapTasksCostly",app="looping"}', value: 1}
    - {labels: '{alertname="ModeltapSignalFlat",app="blind",kind="model_checks"}', value: 1}
