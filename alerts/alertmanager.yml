# Routing for modeltap's alerts. Give the two receivers somewhere to send to; until then,
# alerts show only in Alertmanager, Prometheus and Grafana.
route:
  receiver: tickets
  # One change tends to move several of an app's signals, and they belong in one ticket.
  group_by: [app, environment]
  group_wait: 2m
  group_interval: 15m
  repeat_interval: 24h
  routes:
  - receiver: pager
    matchers:
    - severity = page
    - environment !~ "(?i)dev|development|local|test|testing|ci|staging"
    # A provider's outage is one page, however many apps it hits.
    group_by: [alertname, upstream]
    group_wait: 30s
    group_interval: 5m
    repeat_interval: 4h

receivers:
- name: pager
  # pagerduty_configs:
  # - routing_key_file: /run/secrets/pagerduty_key
  #   description: '{{ (index .Alerts 0).Annotations.summary }}'
  #   links:
  #   - {text: Calls, href: '{{ (index .Alerts 0).Annotations.link }}'}
  #   - {text: Runbook, href: '{{ (index .Alerts 0).Annotations.runbook_url }}'}
- name: tickets
  # webhook_configs:
  # - url: https://tickets.example.com/alertmanager

# A cause silences its symptoms. No ticket silences a page.
inhibit_rules:
- source_matchers: [alertname = ModeltapProviderErrors]
  target_matchers: ['alertname =~ "Modeltap(RetryStorm|TasksSlow|TasksCostly|SignalFlat)"']
  equal: [app, environment]
- source_matchers: ['alertname =~ "Modeltap(UndecodedReplies|UsageMissing|StreamUsageLost)"']
  target_matchers: [alertname = ModeltapSignalFlat]
  equal: [app, environment]
- source_matchers: [alertname = ModeltapUndecodedReplies]
  target_matchers: ['alertname =~ "Modeltap(UsageMissing|StreamUsageLost)"']
  equal: [app, environment]
- source_matchers: ['alertname =~ "Modeltap(ProxyDown|CollectorDown|StoreDown|SpoolBacklog|IngestLag|IngestPaused|DeriveLag|NoLeader)"']
  target_matchers: ['alertname =~ "Modeltap(TrafficStopped|SignalFlat)"']
- source_matchers: ['alertname =~ "Modeltap(CollectorDown|StoreDown)"']
  target_matchers: ['alertname =~ "Modeltap(SpoolBacklog|IngestLag|DeriveLag|DriftStalled)"']
