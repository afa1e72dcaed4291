# Your own limits. Load this file beside rules.yml; docs/alerts.md lists the signals and defaults.
# Each line sets one signal's limit, for everything or for an app, environment, upstream, tool,
# model or kind. The narrowest wins. Inf switches an alert off.
groups:
- name: modeltap-thresholds
  interval: 1m
  rules:
  # - {record: modeltap:threshold, expr: 0.02, labels: {signal: refusal}}
  # - {record: modeltap:threshold, expr: 0.3, labels: {signal: truncation, app: summaries}}
  # - {record: modeltap:threshold, expr: 20, labels: {signal: task_duration, app: support}}
  # - {record: modeltap:threshold, expr: Inf, labels: {signal: tool_error, app: coder, tool: Bash}}
  # - {record: modeltap:threshold, expr: Inf, labels: {signal: price_missing, model: my-llama}}
  # - {record: modeltap:threshold, expr: Inf, labels: {signal: traffic_stopped, environment: dev}}
