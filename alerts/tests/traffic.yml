# Values are per hour, from a Monday. The office apps work from 08:00 to 16:00 on weekdays.
rule_files: [../rules.yml]
evaluation_interval: 1h
tests:
- name: traffic that stops when it usually flows fires; nights and weekends do not
  interval: 1h
  input_series:
  - {series: 'modeltap_calls_total{app="always-on"}', values: 0+100x40 4000x175}
  - series: modeltap_calls_total{app="office"}
    values: 0 0x7 100+100x7 800x7 800x7 900+100x7 1600x7 1600x7 1700+100x7 2400x7 2400x7 2500+100x7 3200x7 3200x7 3300+100x7 4000x7 4000x23 4000x23 4000x7 4100+100x7 4800x7 4800x7 4900+100x7 5600x7
  - series: modeltap_calls_total{app="office-stops-on-tuesday"}
    values: 0 0x7 100+100x7 800x7 800x7 900+100x7 1600x7 1600x7 1700+100x7 2400x7 2400x7 2500+100x7 3200x7 3200x7 3300+100x7 4000x7 4000x23 4000x23 4000x7 4100+100x7 4800x7 4800x7 4900+100x1 5000x13
  alert_rule_test:
  - {alertname: ModeltapTrafficStopped, eval_time: 40h, exp_alerts: []}
  promql_expr_test:
  - expr: &ever count by (alertname, app) (count_over_time(ALERTS{alertstate="firing", alertname!="ModeltapCollectorDown"}[9d]))
    eval_time: 8d10h
    exp_samples: [{labels: '{alertname="ModeltapTrafficStopped",app="always-on"}', value: 1}]
  - expr: *ever
    eval_time: 8d13h
    exp_samples:
    - {labels: '{alertname="ModeltapTrafficStopped",app="always-on"}', value: 1}
    - {labels: '{alertname="ModeltapTrafficStopped",app="office-stops-on-tuesday"}', value: 1}
