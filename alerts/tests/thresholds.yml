rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
- name: the narrowest threshold wins
  interval: 1m
  input_series:
  - {series: 'modeltap:threshold{signal="truncation"}', values: 0.1x10}
  - {series: 'modeltap:threshold{signal="truncation",model="small"}', values: 0.2x10}
  - {series: 'modeltap:threshold{signal="truncation",environment="dev"}', values: 0.3x10}
  - {series: 'modeltap:threshold{signal="truncation",app="a"}', values: 0.4x10}
  - {series: 'modeltap:threshold{signal="truncation",app="a",model="small"}', values: 0.5x10}
  - {series: 'modeltap:threshold{signal="truncation",app="a",environment="dev"}', values: 0.6x10}
  - {series: 'modeltap:threshold{signal="truncation",app="a",environment="dev",model="small"}', values: 0.7x10}
  - {series: 'modeltap:threshold{signal="refusal",app="b"}', values: 0.9x10}
  - {series: 'modeltap_calls_total{app="b",environment="prod",model="big",outcome="truncated"}', values: 0+35x10}
  - {series: 'modeltap_calls_total{app="b",model="small",outcome="complete"}', values: 0+65x10}
  - {series: 'modeltap_calls_total{app="b",environment="dev",model="small",outcome="complete"}', values: 0+65x10}
  - {series: 'modeltap_calls_total{app="a",model="big",outcome="complete"}', values: 0+65x10}
  - {series: 'modeltap_calls_total{app="a",model="big",outcome="truncated"}', values: 0+35x10}
  - {series: 'modeltap_calls_total{app="a",environment="prod",model="small",outcome="complete"}', values: 0+65x10}
  - {series: 'modeltap_calls_total{app="a",environment="dev",model="big",outcome="complete"}', values: 0+65x10}
  - {series: 'modeltap_calls_total{app="a",environment="dev",model="small",outcome="complete"}', values: 0+65x10}
  alert_rule_test:
  - {alertname: ModeltapThresholdUnknown, eval_time: 10m, exp_alerts: []}
  promql_expr_test:
  - expr: max without (signal) (modeltap:limit{signal="truncation"})
    eval_time: 10m
    exp_samples:
    - {labels: '{app="b",environment="prod",model="big"}', value: 0.1}
    - {labels: '{app="b",model="small"}', value: 0.2}
    - {labels: '{app="b",environment="dev",model="small"}', value: 0.3}
    - {labels: '{app="a",model="big"}', value: 0.4}
    - {labels: '{app="a",environment="prod",model="small"}', value: 0.5}
    - {labels: '{app="a",environment="dev",model="big"}', value: 0.6}
    - {labels: '{app="a",environment="dev",model="small"}', value: 0.7}
  - expr: &firing count by (alertname, app) (ALERTS{alertstate="firing", alertname!="ModeltapCollectorDown"})
    eval_time: 10m
    exp_samples: [{labels: '{alertname="ModeltapTruncation",app="b"}', value: 1}]

- name: Inf switches an alert off, and a misspelt signal is reported
  interval: 1m
  input_series:
  - {series: 'modeltap:threshold{signal="mismatch",app="router"}', values: Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf}
  - {series: 'modeltap:threshold{signal="truncaton",app="typo"}', values: 0.5x10}
  - {series: 'modeltap_model_checks_total{app="router",result="mismatch"}', values: 0+100x10}
  promql_expr_test:
  - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="ModeltapThresholdUnknown",app="typo"}', value: 1}]}

- name: a threshold may name an upstream, and one with an unknown label applies to nothing
  interval: 1m
  input_series:
  - {series: 'modeltap:threshold{signal="error",upstream="local"}', values: 0.9x10}
  - {series: 'modeltap:threshold{signal="error",env="dev"}', values: 0.8x10}
  - {series: 'modeltap_calls_total{app="a",upstream="local"}', values: 0+100x10}
  - {series: 'modeltap_calls_total{app="a",upstream="openai"}', values: 0+100x10}
  - {series: 'modeltap_provider_errors_total{app="a",upstream="local",kind="server"}', values: 0+1x10}
  - {series: 'modeltap_provider_errors_total{app="a",upstream="openai",kind="server"}', values: 0+1x10}
  promql_expr_test:
  - expr: max by (upstream) (modeltap:limit{signal="error"})
    eval_time: 10m
    exp_samples: [{labels: '{upstream="local"}', value: 0.9}, {labels: '{upstream="openai"}', value: 0.1}]
  - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="ModeltapThresholdUnknown"}', value: 1}]}

- name: a threshold holds tasks to a fixed limit from the first day, and the link uses it
  interval: 1m
  input_series:
  - {series: 'modeltap:threshold{signal="task_cost",app="say \"hi\""}', values: 0.5x20}
  - {series: 'modeltap_tasks_total{app="say \"hi\"",state="completed"}', values: 0+20x20}
  - {series: 'modeltap_task_cost_usd_total{app="say \"hi\"",state="completed"}', values: 0+5x20}
  - {series: 'modeltap_task_cost_usd_total{app="say \"hi\"",state="abandoned"}', values: 0+10x20}
  alert_rule_test:
  - alertname: ModeltapTasksCostly
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: ticket, signal: task_cost, app: say "hi"}
      exp_annotations:
        summary: 'say "hi": A completed task costs $0.75'
        link: /calls?app=say+%22hi%22&environment=&min_task_cost_usd=0.500000&since=-10500&until=1200
        runbook_url: /user/ModeltapTasksCostly.md
