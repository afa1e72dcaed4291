<!-- For users.d/ of a ClickHouse server: Grafana may read traces, and write nothing. -->
<clickhouse>
  <users>
    <grafana>
      <password from_env="GRAFANA_STORE_PASSWORD"/>
      <networks><ip>::/0</ip></networks>
      <profile>default</profile>
      <grants>
        <query>GRANT SELECT ON modeltap.otel_traces</query>
        <query>GRANT SELECT ON modeltap.otel_traces_trace_id_ts</query>
        <query>GRANT SELECT ON modeltap.inferred_spans</query>
        <query>GRANT SELECT ON modeltap.tool_spans</query>
        <query>GRANT SELECT ON modeltap.spans</query>
        <query>GRANT SELECT ON modeltap.calls</query>
      </grants>
    </grafana>
  </users>
</clickhouse>
