# Each test runs several apps side by side: those named in the result fire, and the rest must not.
# Values are per minute.
rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
- name: provider errors page, but not for one bad call, a blip, some throttling or the caller's 4xx
  interval: 1m
  input_series:
  - {series: 'modeltap_info{public_url="https://tap.example.com"}', values: 1x50}
  - {series: 'modeltap_calls_total{app="R&D bot/ü",environment="prod",upstream="openai"}', values: 0+100x50}
  - {series: 'modeltap_provider_errors_total{app="R&D bot/ü",environment="prod",upstream="openai",kind="server"}', values: 0x30 80+80x19}
  - {series: 'modeltap_calls_total{app="one-call-retried",upstream="openai"}', values: 0x33 11x16}
  - {series: 'modeltap_provider_errors_total{app="one-call-retried",upstream="openai",kind="server"}', values: 0x33 11x16}
  - {series: 'modeltap_calls_total{app="blip",upstream="openai"}', values: 0+100x50}
  - {series: 'modeltap_provider_errors_total{app="blip",upstream="openai",kind="unreachable"}', values: 0x35 100x14}
  - {series: 'modeltap_calls_total{app="throttled",upstream="openai"}', values: 0+100x50}
  - {series: 'modeltap_provider_errors_total{app="throttled",upstream="openai",kind="rate_limit"}', values: 0+20x50}
  - {series: 'modeltap_calls_total{app="revoked-key",upstream="openai"}', values: 0+10x50}
  - {series: 'modeltap_provider_errors_total{app="revoked-key",upstream="openai",kind="auth"}', values: 0x20 10+10x29}
  - {series: 'modeltap_calls_total{app="own-fault",upstream="openai"}', values: 0+100x50}
  - {series: 'modeltap_provider_errors_total{app="own-fault",upstream="openai",kind="request"}', values: 0x20 100+100x29}
  alert_rule_test:
  - {alertname: ModeltapProviderErrors, eval_time: 30m, exp_alerts: []}
  - {alertname: ModeltapBadRequests, eval_time: 25m, exp_alerts: []}
  - alertname: ModeltapProviderErrors
    eval_time: 40m
    exp_alerts:
    - exp_labels: {severity: page, signal: error, app: R&D bot/ü, environment: prod, upstream: openai, kind: server}
      exp_annotations:
        summary: 'R&D bot/ü (prod): 26.67% of calls to openai fail (server)'
        link: https://tap.example.com/calls?app=R%26D+bot%2F%C3%BC&environment=prod&error_kind=server&upstream=openai&since=-300&until=2400
        runbook_url: /user/ModeltapProviderErrors.md
    - exp_labels: {severity: page, signal: error, app: revoked-key, upstream: openai, kind: auth}
      exp_annotations:
        summary: 'revoked-key: 66.67% of calls to openai fail (auth)'
        link: https://tap.example.com/calls?app=revoked-key&environment=&error_kind=auth&upstream=openai&since=-300&until=2400
        runbook_url: /user/ModeltapProviderErrors.md
  promql_expr_test:
  - expr: &firing count by (alertname, app) (ALERTS{alertstate="firing", alertname!="ModeltapCollectorDown"})
    eval_time: 40m
    exp_samples:
    - {labels: '{alertname="ModeltapProviderErrors",app="R&D bot/ü"}', value: 1}
    - {labels: '{alertname="ModeltapProviderErrors",app="revoked-key"}', value: 1}
    - {labels: '{alertname="ModeltapBadRequests",app="own-fault"}', value: 1}

- name: truncation needs both windows and ten replies, and outlasts a pause
  interval: 1m
  input_series:
  - {series: 'modeltap_calls_total{app="cut",model="m",outcome="complete"}', values: 0+10x110}
  - {series: 'modeltap_calls_total{app="cut",model="m",outcome="truncated"}', values: 0x30 5+5x29 150x50}
  - {series: 'modeltap_calls_total{app="recovered",model="m",outcome="complete"}', values: 0+100x110}
  - {series: 'modeltap_calls_total{app="recovered",model="m",outcome="truncated"}', values: 0+100x5 500x105}
  - {series: 'modeltap_calls_total{app="night",model="m",outcome="truncated"}', values: 0x50 1 2 3x57}
  - {series: 'modeltap_calls_total{app="quiet",model="m",outcome="complete"}', values: 0+1x110}
  - {series: 'modeltap_calls_total{app="quiet",model="m",outcome="truncated"}', values: 0x50 8x59}
  - {series: 'modeltap_calls_total{app="a-few",model="m",outcome="complete"}', values: 0+100x110}
  - {series: 'modeltap_calls_total{app="a-few",model="m",outcome="truncated"}', values: 0+2x110}
  alert_rule_test:
  - {alertname: ModeltapTruncation, eval_time: 110m, exp_alerts: []}
  promql_expr_test:
  - {expr: *firing, eval_time: 58m, exp_samples: &cut [{labels: '{alertname="ModeltapTruncation",app="cut"}', value: 1}]}
  - {expr: *firing, eval_time: 90m, exp_samples: *cut}

- name: refusals, retries, missing usage, missing prices and unread replies
  interval: 1m
  input_series:
  - {series: 'modeltap_calls_total{app="sick",model="m",outcome="complete"}', values: 0+100x40}
  - {series: 'modeltap_refusals_total{app="sick",source="text"}', values: 0x20 20+20x19}
  - {series: 'modeltap_refusals_total{app="sick",source="provider"}', values: 0x20 20+20x19}
  - {series: 'modeltap_retries_total{app="sick"}', values: 0x20 90+90x19}
  - {series: 'modeltap_usage_missing_total{app="sick",model="m",stream="false"}', values: 0x20 40+40x19}
  - {series: 'modeltap_unpriced_calls_total{app="sick",model="m"}', values: 0x20 40+40x19}
  - {series: 'modeltap_undecoded_replies_total{app="sick"}', values: 0x20 20+20x19}
  - {series: 'modeltap_calls_total{app="well",model="m",outcome="complete"}', values: 0+100x40}
  - {series: 'modeltap_refusals_total{app="well",source="text"}', values: 0+4x40}
  - {series: 'modeltap_retries_total{app="well"}', values: 0+10x40}
  - {series: 'modeltap_usage_missing_total{app="well",model="m",stream="true"}', values: 0+95x40}
  - {series: 'modeltap_unpriced_calls_total{app="well",model="m"}', values: 0+1x40}
  - {series: 'modeltap_undecoded_replies_total{app="well"}', values: 0+1x40}
  alert_rule_test:
  - {alertname: ModeltapRefusals, eval_time: 25m, exp_alerts: []}
  - {alertname: ModeltapRetryStorm, eval_time: 25m, exp_alerts: []}
  - {alertname: ModeltapUsageMissing, eval_time: 25m, exp_alerts: []}
  - {alertname: ModeltapPricesMissing, eval_time: 25m, exp_alerts: []}
  - {alertname: ModeltapUndecodedReplies, eval_time: 25m, exp_alerts: []}
  promql_expr_test:
  - expr: *firing
    eval_time: 40m
    exp_samples:
    - {labels: '{alertname="ModeltapRefusals",app="sick"}', value: 1}
    - {labels: '{alertname="ModeltapRetryStorm",app="sick"}', value: 1}
    - {labels: '{alertname="ModeltapUsageMissing",app="sick"}', value: 1}
    - {labels: '{alertname="ModeltapPricesMissing",app="sick"}', value: 1}
    - {labels: '{alertname="ModeltapUndecodedReplies",app="sick"}', value: 1}

- name: a tool with no past fires only when it nearly always fails
  interval: 1m
  input_series:
  - {series: 'modeltap_tool_results_total{app="broken",tool="search",result="error"}', values: 0+5x15}
  - {series: 'modeltap_tool_results_total{app="broken",tool="read",result="ok"}', values: 0+500x15}
  - {series: 'modeltap_tool_results_total{app="coder",tool="Bash",result="error"}', values: 0+7x15}
  - {series: 'modeltap_tool_results_total{app="coder",tool="Bash",result="ok"}', values: 0+3x15}
  promql_expr_test:
  - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="ModeltapToolErrors",app="broken"}', value: 1}]}
