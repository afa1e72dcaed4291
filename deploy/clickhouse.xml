<!-- For config.d/ of a ClickHouse server. By default the server logs about itself without limit,
     and those tables can outgrow modeltap's data a thousandfold. -->
<clickhouse>
  <logger>
    <level>warning</level>
    <console>true</console>
    <size>20M</size>
    <count>3</count>
  </logger>

  <!-- This one would also keep the words that people search for. -->
  <query_log remove="remove"/>

  <aggregated_zookeeper_log remove="remove"/>
  <asynchronous_insert_log remove="remove"/>
  <asynchronous_metric_log remove="remove"/>
  <background_schedule_pool_log remove="remove"/>
  <backup_log remove="remove"/>
  <blob_storage_log remove="remove"/>
  <crash_log remove="remove"/>
  <delta_lake_metadata_log remove="remove"/>
  <error_log remove="remove"/>
  <iceberg_metadata_log remove="remove"/>
  <instrumentation_trace_log remove="remove"/>
  <latency_log remove="remove"/>
  <metric_log remove="remove"/>
  <opentelemetry_span_log remove="remove"/>
  <part_log remove="remove"/>
  <processors_profile_log remove="remove"/>
  <query_metric_log remove="remove"/>
  <query_thread_log remove="remove"/>
  <query_views_log remove="remove"/>
  <s3queue_log remove="remove"/>
  <session_log remove="remove"/>
  <text_log remove="remove"/>
  <trace_log remove="remove"/>
  <zookeeper_connection_log remove="remove"/>
</clickhouse>
