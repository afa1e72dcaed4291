# Written by `python -m alerts`; do not edit. Set your own limits in thresholds.yml.
groups:
- name: modeltap
  interval: 1m
  rules:
  - record: modeltap:console
    expr: |-
      topk(1, max by (public_url) (modeltap_info)
      or on () max by (public_url) (last_over_time(modeltap:console[1h])))

  - record: modeltap:calls:1h
    expr: sum by (app, environment) (increase(modeltap_calls_total[1h]))

  - record: modeltap:answered:1h
    expr: sum by (app, environment) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[1h]))

  - record: modeltap:readings_per_call:1h
    expr: |-
      label_replace((sum by (app, environment) (increase(modeltap_model_checks_total{result!="unverified"}[1h])) or 0 * modeltap:answered:1h) / (modeltap:answered:1h >= 20), "kind", "model_checks", "", "")
      or label_replace((sum by (app, environment) (increase(modeltap_tokens_total[1h])) or 0 * modeltap:answered:1h) / (modeltap:answered:1h >= 20), "kind", "tokens", "", "")
      or label_replace((sum by (app, environment) (increase(modeltap_tasks_total{state="completed"}[1h])) or 0 * modeltap:answered:1h) / (modeltap:answered:1h >= 20), "kind", "tasks", "", "")
      or label_replace((sum by (app, environment) (increase(modeltap_tool_results_total[1h])) or 0 * modeltap:answered:1h) / (modeltap:answered:1h >= 20), "kind", "tool_results", "", "")

  - record: modeltap:level
    expr: |-
      sum by (app, environment, upstream, kind) (increase(modeltap_provider_errors_total{kind!="request"}[30m]))
      / ignoring (kind) group_left () (sum by (app, environment, upstream) (increase(modeltap_calls_total[30m])) >= 20)
    labels:
      signal: error

  - record: modeltap:level
    expr: |-
      (sum by (app, environment, upstream) (increase(modeltap_provider_errors_total{kind="request"}[60m]))
        or 0 * sum by (app, environment, upstream) (increase(modeltap_calls_total[60m])))
      / (sum by (app, environment, upstream) (increase(modeltap_calls_total[60m])) >= 20)
    labels:
      signal: bad_request

  - record: modeltap:level
    expr: |-
      (sum by (app, environment, model) (increase(modeltap_calls_total{outcome="truncated"}[60m]))
        or 0 * sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[60m])))
      / (sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[60m])) >= 10)
    labels:
      signal: truncation

  - record: modeltap:level
    expr: |-
      (sum by (app, environment) (increase(modeltap_refusals_total[60m]))
        or 0 * sum by (app, environment) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[60m])))
      / (sum by (app, environment) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[60m])) >= 10)
    labels:
      signal: refusal

  - record: modeltap:level
    expr: |-
      (sum by (app, environment, tool) (increase(modeltap_tool_results_total{result="error"}[60m]))
        or 0 * sum by (app, environment, tool) (increase(modeltap_tool_results_total[60m])))
      / (sum by (app, environment, tool) (increase(modeltap_tool_results_total[60m])) >= 20)
    labels:
      signal: tool_error

  - record: modeltap:level
    expr: |-
      (sum by (app, environment) (increase(modeltap_retries_total[60m]))
        or 0 * sum by (app, environment) (increase(modeltap_calls_total[60m])))
      / (sum by (app, environment) (increase(modeltap_calls_total[60m])) >= 30)
    labels:
      signal: retry

  - record: modeltap:level
    expr: |-
      (sum by (app, environment, model) (increase(modeltap_usage_missing_total{stream="false"}[60m]))
        or 0 * sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[60m])))
      / (sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[60m])) >= 10)
    labels:
      signal: usage_missing

  - record: modeltap:level
    expr: |-
      (sum by (app, environment, model) (increase(modeltap_usage_missing_total{stream="true"}[60m]))
        or 0 * sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[60m])))
      / (sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[60m])) >= 10)
    labels:
      signal: stream_usage_missing

  - record: modeltap:level
    expr: |-
      (sum by (app, environment, model) (increase(modeltap_unpriced_calls_total[60m]))
        or 0 * sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[60m])))
      / (sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[60m])) >= 10)
    labels:
      signal: price_missing

  - record: modeltap:level
    expr: |-
      (sum by (app, environment) (increase(modeltap_undecoded_replies_total[60m]))
        or 0 * sum by (app, environment) (increase(modeltap_calls_total[60m])))
      / (sum by (app, environment) (increase(modeltap_calls_total[60m])) >= 10)
    labels:
      signal: undecoded

  - record: modeltap:level
    expr: |-
      histogram_quantile(0.95, sum by (app, environment, le) (increase(modeltap_task_duration_seconds_bucket[3h])))
      and sum by (app, environment) (increase(modeltap_tasks_total{state="completed"}[3h])) >= 50
    labels:
      signal: task_duration

  - record: modeltap:level
    expr: |-
      sum by (app, environment) (increase(modeltap_task_cost_usd_total[3h]))
      / (sum by (app, environment) (increase(modeltap_tasks_total{state="completed"}[3h])) > 0)
      and sum by (app, environment) (increase(modeltap_tasks_total{state="completed"}[3h])) >= 50
    labels:
      signal: task_cost

  - record: modeltap:level
    expr: sum by (app, environment) (increase(modeltap_model_checks_total{result="mismatch"}[1h]))
    labels:
      signal: mismatch

  - record: modeltap:level
    expr: |-
      ((min_over_time(modeltap:calls:1h[2h] offset 167h) and (min_over_time(modeltap:calls:1h[2h] offset 23h) >= 1 or min_over_time(modeltap:calls:1h[2h] offset 335h) >= 1))
        or (min_over_time(modeltap:calls:1h[1d] offset 6h) and modeltap:calls:1h offset 30h unless min_over_time(modeltap:calls:1h[2h] offset 167h)))
      and modeltap:calls:1h == 0
    labels:
      signal: traffic_stopped

  - record: modeltap:level
    expr: |-
      (modeltap:readings_per_call:1h == 0) + ignoring (kind) group_left () modeltap:answered:1h
      and (min_over_time(modeltap:readings_per_call:1h[7d:1h] offset 20h)
      and count_over_time(modeltap:readings_per_call:1h[7d:1h] offset 20h) >= 6) > 0
    labels:
      signal: flat

  - record: modeltap:usual
    expr: |-
      quantile_over_time(0.75, modeltap:level{signal=~"tool_error|stream_usage_missing|task_duration|task_cost"}[7d:1h] offset 3h)
      and count_over_time(modeltap:level{signal=~"tool_error|stream_usage_missing|task_duration|task_cost"}[7d:1h] offset 3h) >= 6

  - record: modeltap:sound_threshold
    expr: |-
      modeltap:threshold{signal=~"error|bad_request|truncation|refusal|tool_error|retry|usage_missing|stream_usage_missing|price_missing|undecoded|task_duration|task_cost|mismatch|traffic_stopped|flat"}
      and group by (signal, app, environment, upstream, tool, model, kind) (modeltap:threshold)

  - record: modeltap:limit
    expr: |-
      0 * modeltap:level + on (signal, app, environment, upstream, tool, model, kind) group_left ()
        max by (signal, app, environment, upstream, tool, model, kind) (modeltap:sound_threshold)
      or 0 * modeltap:level + on (signal, app, environment, upstream) group_left ()
        max by (signal, app, environment, upstream) (modeltap:sound_threshold{tool="", model="", kind=""})
      or 0 * modeltap:level + on (signal, app, environment, tool, model, kind) group_left ()
        max by (signal, app, environment, tool, model, kind) (modeltap:sound_threshold{upstream=""})
      or 0 * modeltap:level + on (signal, app, environment) group_left ()
        max by (signal, app, environment) (modeltap:sound_threshold{upstream="", tool="", model="", kind=""})
      or 0 * modeltap:level + on (signal, app, upstream, tool, model, kind) group_left ()
        max by (signal, app, upstream, tool, model, kind) (modeltap:sound_threshold{environment=""})
      or 0 * modeltap:level + on (signal, app, upstream) group_left ()
        max by (signal, app, upstream) (modeltap:sound_threshold{environment="", tool="", model="", kind=""})
      or 0 * modeltap:level + on (signal, app, tool, model, kind) group_left ()
        max by (signal, app, tool, model, kind) (modeltap:sound_threshold{environment="", upstream=""})
      or 0 * modeltap:level + on (signal, app) group_left ()
        max by (signal, app) (modeltap:sound_threshold{environment="", upstream="", tool="", model="", kind=""})
      or 0 * modeltap:level + on (signal, environment, upstream, tool, model, kind) group_left ()
        max by (signal, environment, upstream, tool, model, kind) (modeltap:sound_threshold{app=""})
      or 0 * modeltap:level + on (signal, environment, upstream) group_left ()
        max by (signal, environment, upstream) (modeltap:sound_threshold{app="", tool="", model="", kind=""})
      or 0 * modeltap:level + on (signal, environment, tool, model, kind) group_left ()
        max by (signal, environment, tool, model, kind) (modeltap:sound_threshold{app="", upstream=""})
      or 0 * modeltap:level + on (signal, environment) group_left ()
        max by (signal, environment) (modeltap:sound_threshold{app="", upstream="", tool="", model="", kind=""})
      or 0 * modeltap:level + on (signal, upstream, tool, model, kind) group_left ()
        max by (signal, upstream, tool, model, kind) (modeltap:sound_threshold{app="", environment=""})
      or 0 * modeltap:level + on (signal, upstream) group_left ()
        max by (signal, upstream) (modeltap:sound_threshold{app="", environment="", tool="", model="", kind=""})
      or 0 * modeltap:level + on (signal, tool, model, kind) group_left ()
        max by (signal, tool, model, kind) (modeltap:sound_threshold{app="", environment="", upstream=""})
      or 0 * modeltap:level + on (signal) group_left ()
        max by (signal) (modeltap:sound_threshold{app="", environment="", upstream="", tool="", model="", kind=""})
      or 0 * modeltap:level{signal="error", kind=~"rate_limit|auth"} + 0.5
      or 0 * modeltap:level{signal="error"} + 0.1
      or 0 * modeltap:level{signal="bad_request"} + 0.25
      or 0 * modeltap:level{signal="truncation"} + 0.05
      or 0 * modeltap:level{signal="refusal"} + 0.1
      or clamp_min(10 * modeltap:usual{signal="tool_error"} / (1 + 9 * modeltap:usual{signal="tool_error"}), 0.25)
      or 0 * modeltap:level{signal="tool_error"} + 0.9
      or 0 * modeltap:level{signal="retry"} + 0.25
      or 0 * modeltap:level{signal="usage_missing"} + 0.1
      or 0 * (modeltap:usual{signal="stream_usage_missing"} < 0.01) + 0.25
      or 0 * modeltap:level{signal="price_missing"} + 0.1
      or 0 * modeltap:level{signal="undecoded"} + 0.05
      or 3 * (modeltap:usual{signal="task_duration"} > 0)
      or 3 * (modeltap:usual{signal="task_cost"} > 0)
      or 0 * modeltap:level{signal="mismatch"} + 0
      or 0 * modeltap:level{signal="traffic_stopped"} + 30
      or 0 * modeltap:level{signal="flat"} + 50

  - alert: ModeltapProviderErrors
    expr: |-
      modeltap:level{signal="error"} > modeltap:limit{signal="error"}
      and ignoring (signal) sum by (app, environment, upstream, kind) (increase(modeltap_provider_errors_total{kind!="request"}[5m]))
      / ignoring (kind) group_left () (sum by (app, environment, upstream) (increase(modeltap_calls_total[5m])) > 0) > ignoring (signal) modeltap:limit{signal="error"}
      and ignoring (signal) sum by (app, environment, upstream, kind) (increase(modeltap_provider_errors_total{kind!="request"}[30m])) >= 20
    for: 2m
    keep_firing_for: 10m
    labels:
      severity: page
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}{{ $value | humanizePercentage }} of calls to {{ $labels.upstream }} fail ({{ $labels.kind }})'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&error_kind={{ if ne $labels.kind "other" }}{{ urlquery $labels.kind }}{{ end }}&upstream={{ if ne $labels.upstream "other" }}{{ urlquery $labels.upstream }}{{ end }}&since={{ with query "vector(time() - 2700)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapProviderErrors.md'

  - alert: ModeltapBadRequests
    expr: |-
      modeltap:level{signal="bad_request"} > modeltap:limit{signal="bad_request"}
      and ignoring (signal) (sum by (app, environment, upstream) (increase(modeltap_provider_errors_total{kind="request"}[15m]))
        or 0 * sum by (app, environment, upstream) (increase(modeltap_calls_total[15m])))
      / (sum by (app, environment, upstream) (increase(modeltap_calls_total[15m])) > 0) > ignoring (signal) modeltap:limit{signal="bad_request"}
      and ignoring (signal) sum by (app, environment, upstream) (increase(modeltap_provider_errors_total{kind="request"}[60m])) >= 20
    for: 5m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}{{ $labels.upstream }} rejects {{ $value | humanizePercentage }} of requests as invalid'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&error_kind=request&upstream={{ if ne $labels.upstream "other" }}{{ urlquery $labels.upstream }}{{ end }}&since={{ with query "vector(time() - 4500)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapBadRequests.md'

  - alert: ModeltapTruncation
    expr: |-
      modeltap:level{signal="truncation"} > modeltap:limit{signal="truncation"}
      and ignoring (signal) (sum by (app, environment, model) (increase(modeltap_calls_total{outcome="truncated"}[15m]))
        or 0 * sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[15m])))
      / (sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[15m])) > 0) > ignoring (signal) modeltap:limit{signal="truncation"}
      and ignoring (signal) sum by (app, environment, model) (increase(modeltap_calls_total{outcome="truncated"}[60m])) >= 10
    for: 5m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}{{ $value | humanizePercentage }} of replies from {{ $labels.model }} are cut off'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&outcome=truncated&model={{ if ne $labels.model "other" }}{{ urlquery $labels.model }}{{ end }}&since={{ with query "vector(time() - 4500)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapTruncation.md'

  - alert: ModeltapRefusals
    expr: |-
      modeltap:level{signal="refusal"} > modeltap:limit{signal="refusal"}
      and ignoring (signal) (sum by (app, environment) (increase(modeltap_refusals_total[15m]))
        or 0 * sum by (app, environment) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[15m])))
      / (sum by (app, environment) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[15m])) > 0) > ignoring (signal) modeltap:limit{signal="refusal"}
      and ignoring (signal) sum by (app, environment) (increase(modeltap_refusals_total[60m])) >= 10
    for: 5m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}{{ $value | humanizePercentage }} of replies are refusals'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&refusal=any&since={{ with query "vector(time() - 4500)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapRefusals.md'

  - alert: ModeltapToolErrors
    expr: |-
      modeltap:level{signal="tool_error"} > modeltap:limit{signal="tool_error"}
      and ignoring (signal) (sum by (app, environment, tool) (increase(modeltap_tool_results_total{result="error"}[15m]))
        or 0 * sum by (app, environment, tool) (increase(modeltap_tool_results_total[15m])))
      / (sum by (app, environment, tool) (increase(modeltap_tool_results_total[15m])) > 0) > ignoring (signal) modeltap:limit{signal="tool_error"}
      and ignoring (signal) sum by (app, environment, tool) (increase(modeltap_tool_results_total{result="error"}[60m])) >= 20
    for: 5m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}{{ $value | humanizePercentage }} of runs of the tool {{ $labels.tool }} fail'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&tool_error=1&tool={{ if ne $labels.tool "other" }}{{ urlquery $labels.tool }}{{ end }}&since={{ with query "vector(time() - 4500)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapToolErrors.md'

  - alert: ModeltapRetryStorm
    expr: |-
      modeltap:level{signal="retry"} > modeltap:limit{signal="retry"}
      and ignoring (signal) (sum by (app, environment) (increase(modeltap_retries_total[15m]))
        or 0 * sum by (app, environment) (increase(modeltap_calls_total[15m])))
      / (sum by (app, environment) (increase(modeltap_calls_total[15m])) > 0) > ignoring (signal) modeltap:limit{signal="retry"}
      and ignoring (signal) sum by (app, environment) (increase(modeltap_retries_total[60m])) >= 30
    for: 5m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}{{ $value | humanizePercentage }} of calls are retries'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&retry=1&since={{ with query "vector(time() - 4500)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapRetryStorm.md'

  - alert: ModeltapUsageMissing
    expr: |-
      modeltap:level{signal="usage_missing"} > modeltap:limit{signal="usage_missing"}
      and ignoring (signal) (sum by (app, environment, model) (increase(modeltap_usage_missing_total{stream="false"}[15m]))
        or 0 * sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[15m])))
      / (sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[15m])) > 0) > ignoring (signal) modeltap:limit{signal="usage_missing"}
      and ignoring (signal) sum by (app, environment, model) (increase(modeltap_usage_missing_total{stream="false"}[60m])) >= 10
    for: 5m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}{{ $value | humanizePercentage }} of replies from {{ $labels.model }} report no usage'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&missing=usage&stream=false&model={{ if ne $labels.model "other" }}{{ urlquery $labels.model }}{{ end }}&since={{ with query "vector(time() - 4500)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapUsageMissing.md'

  - alert: ModeltapStreamUsageLost
    expr: |-
      modeltap:level{signal="stream_usage_missing"} > modeltap:limit{signal="stream_usage_missing"}
      and ignoring (signal) (sum by (app, environment, model) (increase(modeltap_usage_missing_total{stream="true"}[15m]))
        or 0 * sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[15m])))
      / (sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[15m])) > 0) > ignoring (signal) modeltap:limit{signal="stream_usage_missing"}
      and ignoring (signal) sum by (app, environment, model) (increase(modeltap_usage_missing_total{stream="true"}[60m])) >= 10
    for: 5m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}{{ $value | humanizePercentage }} of replies from {{ $labels.model }} are now streams with no usage'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&missing=usage&stream=true&model={{ if ne $labels.model "other" }}{{ urlquery $labels.model }}{{ end }}&since={{ with query "vector(time() - 4500)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapStreamUsageLost.md'

  - alert: ModeltapPricesMissing
    expr: |-
      modeltap:level{signal="price_missing"} > modeltap:limit{signal="price_missing"}
      and ignoring (signal) (sum by (app, environment, model) (increase(modeltap_unpriced_calls_total[15m]))
        or 0 * sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[15m])))
      / (sum by (app, environment, model) (increase(modeltap_calls_total{outcome!~"error|cancelled|rejected"}[15m])) > 0) > ignoring (signal) modeltap:limit{signal="price_missing"}
      and ignoring (signal) sum by (app, environment, model) (increase(modeltap_unpriced_calls_total[60m])) >= 10
    for: 5m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}{{ $value | humanizePercentage }} of calls to {{ $labels.model }} have no price'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&missing=price&model={{ if ne $labels.model "other" }}{{ urlquery $labels.model }}{{ end }}&since={{ with query "vector(time() - 4500)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapPricesMissing.md'

  - alert: ModeltapUndecodedReplies
    expr: |-
      modeltap:level{signal="undecoded"} > modeltap:limit{signal="undecoded"}
      and ignoring (signal) (sum by (app, environment) (increase(modeltap_undecoded_replies_total[15m]))
        or 0 * sum by (app, environment) (increase(modeltap_calls_total[15m])))
      / (sum by (app, environment) (increase(modeltap_calls_total[15m])) > 0) > ignoring (signal) modeltap:limit{signal="undecoded"}
      and ignoring (signal) sum by (app, environment) (increase(modeltap_undecoded_replies_total[60m])) >= 10
    for: 5m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}modeltap cannot read {{ $value | humanizePercentage }} of replies'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&missing=reply&since={{ with query "vector(time() - 4500)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapUndecodedReplies.md'

  - alert: ModeltapTasksSlow
    expr: |-
      modeltap:level{signal="task_duration"} > modeltap:limit{signal="task_duration"}
      and ignoring (signal) histogram_quantile(0.95, sum by (app, environment, le) (increase(modeltap_task_duration_seconds_bucket[30m]))) > ignoring (signal) modeltap:limit{signal="task_duration"}
    for: 15m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}One task in twenty takes over {{ $value | humanizeDuration }}'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&min_task_seconds={{ with query (printf "modeltap:limit{signal=''task_duration'',app=%q,environment=%q}" $labels.app $labels.environment) }}{{ first . | value | printf "%f" }}{{ end }}&since={{ with query "vector(time() - 11700)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapTasksSlow.md'

  - alert: ModeltapTasksCostly
    expr: |-
      modeltap:level{signal="task_cost"} > modeltap:limit{signal="task_cost"}
      and ignoring (signal) sum by (app, environment) (increase(modeltap_task_cost_usd_total[30m]))
      / (sum by (app, environment) (increase(modeltap_tasks_total{state="completed"}[30m])) > 0) > ignoring (signal) modeltap:limit{signal="task_cost"}
    for: 15m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}A completed task costs ${{ $value | printf "%.3g" }}'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&min_task_cost_usd={{ with query (printf "modeltap:limit{signal=''task_cost'',app=%q,environment=%q}" $labels.app $labels.environment) }}{{ first . | value | printf "%f" }}{{ end }}&since={{ with query "vector(time() - 11700)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapTasksCostly.md'

  - alert: ModeltapModelMismatch
    expr: modeltap:level{signal="mismatch"} > modeltap:limit{signal="mismatch"}
    for: 1m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}Another model than the requested one served {{ $value | printf "%.0f" }} call(s)'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&model_check=mismatch&since={{ with query "vector(time() - 4500)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapModelMismatch.md'

  - alert: ModeltapTrafficStopped
    expr: modeltap:level{signal="traffic_stopped"} > modeltap:limit{signal="traffic_stopped"}
    for: 10m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}No call for an hour, where {{ $value | printf "%.0f" }} or more are usual'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&since={{ with query "vector(time() - 87300)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapTrafficStopped.md'

  - alert: ModeltapSignalFlat
    expr: modeltap:level{signal="flat"} > modeltap:limit{signal="flat"}
    for: 15m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}{{ $labels.kind }} stayed at zero through {{ $value | printf "%.0f" }} calls'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&since={{ with query "vector(time() - 4500)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapSignalFlat.md'

  - alert: ModeltapSnapshotChanged
    expr: |-
      sum by (app, environment, requested, served) (increase(modeltap_served_models_total{requested!="other", served!="other"}[1h])) > 0
      and on (app, environment, requested) modeltap_served_models_total{requested!="other", served!="other"} offset 1h > 0
      unless on (app, environment, requested, served) modeltap_served_models_total{requested!="other", served!="other"} offset 1h > 0
    for: 1m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}{{ $labels.requested }} is now served by {{ $labels.served }}'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/calls?app={{ if ne $labels.app "other" }}{{ urlquery $labels.app }}{{ end }}&environment={{ if ne $labels.environment "other" }}{{ urlquery $labels.environment }}{{ end }}&model={{ if ne $labels.served "other" }}{{ urlquery $labels.served }}{{ end }}&since={{ with query "vector(time() - 4500)" }}{{ first . | value | printf "%.0f" }}{{ end }}&until={{ with query "ceil(vector(time()))" }}{{ first . | value | printf "%.0f" }}{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapSnapshotChanged.md'

  - alert: ModeltapDrift
    expr: max by (app, environment, signal) (modeltap_drift_alert) == 1
    for: 0s
    keep_firing_for: 5m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}{{ $labels.signal }} has drifted from its baseline'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}{{ with query (printf "modeltap_drift_alert_info{app=%q,environment=%q,signal=%q}" $labels.app $labels.environment $labels.signal) }}/alert/{{ first . | label "id" | urlquery }}{{ else }}/{{ end }}'
      runbook_url: '{{ $externalURL }}/user/ModeltapDrift.md'

  - alert: ModeltapProxyDown
    expr: |-
      up{job="modeltap-proxy"} == 0
      or (max by (job) (max_over_time(up{job="modeltap-proxy"}[1h])) unless on (job) up{job="modeltap-proxy"})
    for: 2m
    keep_firing_for: 2m
    labels:
      severity: page
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}The proxy does not answer, so calls through it fail'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapProxyDown.md'

  - alert: ModeltapRecordsLost
    expr: |-
      increase(modeltap_proxy_dropped_records_total[15m]) > 0
      or increase(modeltap_rejected_records_total[15m]) > 0
    for: 0s
    keep_firing_for: 0s
    labels:
      severity: page
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}{{ $value | printf "%.0f" }} record(s) lost in 15 minutes'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapRecordsLost.md'

  - alert: ModeltapCollectorDown
    expr: up{job="modeltap-collector"} == 0 or absent(up{job="modeltap-collector"})
    for: 5m
    keep_firing_for: 2m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}The collector does not answer, so no alert on traffic can fire'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapCollectorDown.md'

  - alert: ModeltapStoreDown
    expr: modeltap_store_up == 0
    for: 5m
    keep_firing_for: 2m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}The collector cannot reach ClickHouse'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapStoreDown.md'

  - alert: ModeltapNoLeader
    expr: max(modeltap_leader) == 0
    for: 5m
    keep_firing_for: 2m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}No collector leads, so calls are stored but not counted or checked'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapNoLeader.md'

  - alert: ModeltapIngestPaused
    expr: modeltap_ingest_paused == 1
    for: 10m
    keep_firing_for: 2m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}The collector stores nothing new ({{ $labels.reason }})'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapIngestPaused.md'

  - alert: ModeltapRetentionStalled
    expr: time() - modeltap_retention_swept_timestamp_seconds > 6 * 3600
    for: 5m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}Expired records have not been deleted for {{ $value | humanizeDuration }}'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapRetentionStalled.md'

  - alert: ModeltapConfigRefused
    expr: modeltap_config_refused == 1 or modeltap_proxy_config_refused == 1
    for: 5m
    keep_firing_for: 0s
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}Changed settings were refused, and a restart may fail on them'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapConfigRefused.md'

  - alert: ModeltapSpoolBacklog
    expr: modeltap_proxy_spool_oldest_seconds > 300
    for: 5m
    keep_firing_for: 2m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}The oldest unsent record has waited {{ $value | humanizeDuration }}'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapSpoolBacklog.md'

  - alert: ModeltapSpoolFilling
    expr: modeltap_proxy_spool_bytes / modeltap_proxy_spool_limit_bytes > 0.5
    for: 5m
    keep_firing_for: 2m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}The spool is {{ $value | humanizePercentage }} full, and drops records when full'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapSpoolFilling.md'

  - alert: ModeltapIngestLag
    expr: |-
      modeltap_ingest_lag_seconds > 300
      and increase(modeltap_ingested_calls_total[5m]) > 0
    for: 15m
    keep_firing_for: 2m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}Records arrive {{ $value | humanizeDuration }} after their calls'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapIngestLag.md'

  - alert: ModeltapDeriveLag
    expr: modeltap_derive_lag_seconds > 120
    for: 10m
    keep_firing_for: 2m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}Tasks and metrics are {{ $value | humanizeDuration }} behind the stored calls'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapDeriveLag.md'

  - alert: ModeltapDeriveFailures
    expr: increase(modeltap_derive_failures_total[15m]) > 0
    for: 0s
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}Some stored calls are missing from tasks or metrics'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapDeriveFailures.md'

  - alert: ModeltapDriftStalled
    expr: |-
      time() - modeltap_drift_checked_timestamp_seconds > 3600
      and increase(modeltap_ingested_calls_total[30m] offset 15m) > 0
    for: 5m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}No drift check has finished for {{ $value | humanizeDuration }}'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapDriftStalled.md'

  - alert: ModeltapDiskLow
    expr: |-
      modeltap_disk_free_bytes / modeltap_disk_total_bytes < 0.1
      and modeltap_disk_free_bytes < 50e9
    for: 15m
    keep_firing_for: 30m
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}The collector''s disk has {{ $value | humanizePercentage }} free'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapDiskLow.md'

  - alert: ModeltapThresholdUnknown
    expr: modeltap:threshold unless modeltap:sound_threshold
    for: 5m
    keep_firing_for: 0s
    labels:
      severity: ticket
    annotations:
      summary: '{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}A threshold for "{{ $labels.signal }}" has an unknown signal or label'
      link: '{{ with query "modeltap:console" }}{{ first . | label "public_url" }}{{ end }}/'
      runbook_url: '{{ $externalURL }}/user/ModeltapThresholdUnknown.md'
