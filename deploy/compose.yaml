# The whole stack. Start it with deploy/up, which first writes random passwords to deploy/.env.
name: modeltap

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # rotates; the default driver grows without limit

x-modeltap: &modeltap
  <<: *service
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args: {EMBEDDED_STORE: "no"}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  init: true
  extra_hosts: ["host.docker.internal:host-gateway"]

x-modeltap-environment: &modeltap-environment
  # Its folder is mounted, because a mounted file stays the old one when an editor replaces it.
  MODELTAP_CONFIG: /etc/modeltap/config/modeltap.toml
  MODELTAP_CALL_TOKEN: ${MODELTAP_CALL_TOKEN:?run deploy/up}
  MODELTAP_METRICS_TOKEN: ${MODELTAP_METRICS_TOKEN:?run deploy/up}
  MODELTAP_WRITE_TOKEN: &write-token ${MODELTAP_WRITE_TOKEN:?run deploy/up}

x-public-url: &public-url ${MODELTAP_PUBLIC_URL:-http://localhost:4101}

services:
  # It depends on nothing: while the collector is away, records wait in its spool.
  proxy:
    <<: *modeltap
    # Callers need no token, so that a base URL is enough. The port is published on loopback only.
    command: [proxy, --host=0.0.0.0, --port=4100, "--collector-url=http://collector:4101", --allow-unauthenticated]
    environment:
      <<: *modeltap-environment
      MODELTAP_TOKEN: *write-token
    ports: ["127.0.0.1:4100:4100"]
    volumes: [spool:/data, ./config:/etc/modeltap/config:ro]
    stop_grace_period: 11m # open streams get ten minutes to finish
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4100/healthz')"]
      interval: 10s

  collector:
    <<: *modeltap
    command: [collector, --host=0.0.0.0, --console-port=4101]
    environment:
      <<: *modeltap-environment
      MODELTAP_TOKEN: ${MODELTAP_TOKEN:?run deploy/up}
      MODELTAP_PUBLIC_URL: *public-url
      MODELTAP_STORE_URL: http://modeltap:${CLICKHOUSE_PASSWORD:?run deploy/up}@clickhouse:8123/modeltap
      MODELTAP_JUDGE_KEY: ${MODELTAP_JUDGE_KEY:-}
    ports: ["127.0.0.1:4101:4101"]
    volumes: [collector:/data, ./config:/etc/modeltap/config:ro]
    networks: [default, store]
    depends_on: [clickhouse]
    stop_grace_period: 1m # the judge hands in its verdicts
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4101/healthz')"]
      interval: 10s

  clickhouse:
    <<: *service
    image: clickhouse/clickhouse-server:26.8
    environment:
      # Naming a user makes the image remove the passwordless `default`.
      CLICKHOUSE_USER: modeltap
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?run deploy/up}
      GRAFANA_STORE_PASSWORD: ${GRAFANA_STORE_PASSWORD:?run deploy/up}
    volumes:
    - clickhouse:/var/lib/clickhouse
    - ./clickhouse.xml:/etc/clickhouse-server/config.d/modeltap.xml:ro
    - ./clickhouse-users.xml:/etc/clickhouse-server/users.d/modeltap.xml:ro
    networks: [store]
    ulimits: {nofile: 262144}
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8123/ping"]
      interval: 10s
      start_period: 1m

  prometheus:
    <<: *service
    image: prom/prometheus:v3.13.4
    command:
    - --config.file=/etc/prometheus/prometheus.yml
    - --storage.tsdb.path=/prometheus
    - --storage.tsdb.retention.time=30d
    - --storage.tsdb.retention.size=10GB
    - --enable-feature=exemplar-storage
    - --web.listen-address=0.0.0.0:9090
    - --web.external-url=${PROMETHEUS_PUBLIC_URL:-http://localhost:9090}
    - --web.route-prefix=/
    - --web.user-assets=/etc/modeltap/alerts/runbooks
    ports: ["127.0.0.1:9090:9090"]
    volumes:
    - prometheus:/prometheus
    - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
    - ../alerts:/etc/modeltap/alerts:ro
    secrets: [metrics_token]

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.34.1
    command:
    - --config.file=/etc/modeltap/alerts/alertmanager.yml
    - --storage.path=/alertmanager
    - --web.listen-address=0.0.0.0:9093
    - --web.external-url=${ALERTMANAGER_PUBLIC_URL:-http://localhost:9093}
    - --web.route-prefix=/
    - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes: [alertmanager:/alertmanager, ../alerts:/etc/modeltap/alerts:ro]

  grafana:
    <<: *service
    image: grafana/grafana:13.2.3
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/up}
      GF_SECURITY_SECRET_KEY: ${GRAFANA_SECRET_KEY:?run deploy/up}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/modeltap/dashboards/overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_PLUGINS_PREINSTALL: grafana-clickhouse-datasource
      GRAFANA_STORE_PASSWORD: ${GRAFANA_STORE_PASSWORD:?run deploy/up}
      MODELTAP_PUBLIC_URL: *public-url
    ports: ["127.0.0.1:3000:3000"]
    networks: [default, store]
    volumes:
    - grafana:/var/lib/grafana
    - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
    - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
    - ../grafana/dashboards:/etc/modeltap/dashboards:ro

networks:
  store: {internal: true} # only the collector and Grafana can reach ClickHouse

secrets:
  metrics_token: {environment: MODELTAP_METRICS_TOKEN}

volumes: {spool: {}, collector: {}, clickhouse: {}, prometheus: {}, alertmanager: {}, grafana: {}}
