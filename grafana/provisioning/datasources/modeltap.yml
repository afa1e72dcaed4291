apiVersion: 1
datasources:
- name: Prometheus
  uid: modeltap-prometheus
  type: prometheus
  access: proxy
  url: http://prometheus:9090
  isDefault: true
  jsonData:
    timeInterval: 15s
    exemplarTraceIdDestinations:
    # Grafana fills in the environment variable on start; $$ keeps the second one for the click.
    - name: trace_id
      url: ${MODELTAP_PUBLIC_URL}/trace/$${__value.raw}
      urlDisplayLabel: Open in modeltap
- name: ClickHouse
  uid: modeltap-clickhouse
  type: grafana-clickhouse-datasource
  jsonData:
    host: clickhouse
    port: 8123
    protocol: http
    username: grafana
    defaultDatabase: modeltap
    traces:
      defaultDatabase: modeltap
      defaultTable: otel_traces
      otelEnabled: true
      otelVersion: latest
      durationUnit: nanoseconds
  secureJsonData:
    password: ${GRAFANA_STORE_PASSWORD}
