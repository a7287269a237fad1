# Recording rules and alerts. docs/runbook.md says what to do about each alert.
# After a change here, run dashboards/generate.py to update the chart's copy.
groups:
  - name: streamgauge.rules
    rules:
      # The rules that start with `model:` are of generation alone.
      - record: model:streamgauge_requests:rate5m
        expr: |
          sum by (namespace, model) (rate(streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech"}[5m]))
      # TGI and TEI give 424 when their engine fails. Any other 4xx but 408 and 429 is the client's mistake, and a
      # cancellation is the client's choice.
      - record: model:streamgauge_failures:rate5m
        expr: |
          sum by (namespace, model) (
            rate(streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech", outcome=~"incomplete|stream_error|malformed|upstream_error|timeout"}[5m])
            or rate(streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech", outcome="http_error", code=~"408|424|429|5.."}[5m])
          )
          or 0 * model:streamgauge_requests:rate5m
      # Each other API is kept apart, so that a busy one can't hide another's failures.
      - record: api:streamgauge_other_outcomes:rate5m
        expr: |
          sum by (namespace, model, api, outcome, code) (
            rate(streamgauge_requests_total{api=~"embeddings|rerank|classify|transcription|speech"}[5m])
          )
          or label_replace(
            sum by (namespace, model, outcome, code) (rate(streamgauge_prefill_legs_total[5m])),
            "api", "prefill_leg", "", ""
          )
      - record: api:streamgauge_other_requests:rate5m
        expr: sum by (namespace, model, api) (api:streamgauge_other_outcomes:rate5m)
      - record: api:streamgauge_other_failures:rate5m
        expr: |
          sum by (namespace, model, api) (
            api:streamgauge_other_outcomes:rate5m{outcome=~"incomplete|stream_error|malformed|upstream_error|timeout"}
            or api:streamgauge_other_outcomes:rate5m{outcome="http_error", code=~"408|424|429|5.."}
          )
          or 0 * api:streamgauge_other_requests:rate5m
      - record: model:streamgauge_output_tokens:rate5m
        expr: sum by (namespace, model) (rate(streamgauge_output_tokens_total[5m]))
      - record: model:streamgauge_ttft_seconds:p95_5m
        expr: histogram_quantile(0.95, sum by (namespace, model, le) (rate(streamgauge_ttft_seconds_bucket[5m])))
      - record: model:streamgauge_itl_seconds:p95_5m
        expr: histogram_quantile(0.95, sum by (namespace, model, le) (rate(streamgauge_itl_seconds_bucket[5m])))
      - record: model:streamgauge_e2el_seconds:p95_5m
        expr: histogram_quantile(0.95, sum by (namespace, model, le) (rate(streamgauge_e2el_seconds_bucket[5m])))

  - name: streamgauge.slo
    rules:
      # The share of requests that should be good. The chart sets it from prometheusRule.sloTarget.
      - record: streamgauge:slo_target:ratio
        expr: vector(0.99)
      - record: model:streamgauge_slo_misses:ratio_rate5m
        expr: |
          sum by (namespace, model) (rate(streamgauge_slo_requests_total{result!="good"}[5m]))
          / sum by (namespace, model) (rate(streamgauge_slo_requests_total[5m]))
      - record: model:streamgauge_slo_misses:ratio_rate30m
        expr: |
          sum by (namespace, model) (rate(streamgauge_slo_requests_total{result!="good"}[30m]))
          / sum by (namespace, model) (rate(streamgauge_slo_requests_total[30m]))
      - record: model:streamgauge_slo_misses:ratio_rate1h
        expr: |
          sum by (namespace, model) (rate(streamgauge_slo_requests_total{result!="good"}[1h]))
          / sum by (namespace, model) (rate(streamgauge_slo_requests_total[1h]))
      - record: model:streamgauge_slo_misses:ratio_rate6h
        expr: |
          sum by (namespace, model) (rate(streamgauge_slo_requests_total{result!="good"}[6h]))
          / sum by (namespace, model) (rate(streamgauge_slo_requests_total[6h]))
      # The long window shows that it matters, and the short one that it is still happening.
      # The third line keeps one miss on a quiet model from raising either alert.
      - alert: StreamgaugeSloFastBurn
        expr: |
          model:streamgauge_slo_misses:ratio_rate1h > 14.4 * (1 - scalar(max(streamgauge:slo_target:ratio)))
          and model:streamgauge_slo_misses:ratio_rate5m > 14.4 * (1 - scalar(max(streamgauge:slo_target:ratio)))
          and sum by (namespace, model) (increase(streamgauge_slo_requests_total{result!="good"}[1h])) >= 3
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A 30-day SLO budget would be spent in about two days.
          description: >-
            {{ $value | humanizePercentage }} of requests for {{ $labels.model }} were slow or failed
            over 1h, which is over 14.4 times the budget.
      - alert: StreamgaugeSloSlowBurn
        expr: |
          model:streamgauge_slo_misses:ratio_rate6h > 6 * (1 - scalar(max(streamgauge:slo_target:ratio)))
          and model:streamgauge_slo_misses:ratio_rate30m > 6 * (1 - scalar(max(streamgauge:slo_target:ratio)))
          and sum by (namespace, model) (increase(streamgauge_slo_requests_total{result!="good"}[6h])) >= 3
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A 30-day SLO budget would be spent in five days.
          description: >-
            {{ $value | humanizePercentage }} of requests for {{ $labels.model }} were slow or failed
            over 6h, which is over 6 times the budget.

  - name: streamgauge.alerts
    rules:
      - alert: StreamgaugeStreamsStalled
        expr: sum by (namespace, pod, instance, model) (streamgauge_requests_stalled{phase="generating"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Streams have gone silent part way through.
          description: >-
            {{ $value }} streams of {{ $labels.model }} on {{ or $labels.pod $labels.instance }}
            have been silent for longer than --stall-after.
      # A wait alone may be a queue or an unstreamed reply, so this also needs nothing else to move.
      # Clients may give up before they count as stalled, and max_over_time bridges the gaps between their tries.
      # The second half judges each other API by itself, except transcription, where one long file is a long wait.
      - alert: StreamgaugeNoProgress
        expr: |
          (
            sum by (namespace, pod, instance) (max_over_time(streamgauge_requests_in_flight{phase="waiting"}[2m])) > 0
            unless sum by (namespace, pod, instance) (rate(streamgauge_event_gap_seconds_count[2m])) > 0
            unless sum by (namespace, pod, instance) (
              rate(streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech", outcome="completed"}[2m])
            ) > 0
          ) or (
            sum by (namespace, pod, instance, api) (
              max_over_time(streamgauge_other_requests_in_flight{api!="transcription", phase="waiting"}[2m])
            ) > 0
            unless sum by (namespace, pod, instance, api) (rate(streamgauge_requests_total{outcome="completed"}[2m])) > 0
            unless sum by (namespace, pod, instance, api) (rate(streamgauge_prefill_legs_total{outcome=~"completed|empty"}[2m])) > 0
          )
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: The server accepts requests and produces nothing.
          description: >-
            {{ $value }} requests on {{ or $labels.pod $labels.instance }} are waiting,
            and none there has had output for 10 minutes.
      # Each second line keeps one failure on a quiet model from raising it.
      - alert: StreamgaugeHighFailureRatio
        expr: |
          model:streamgauge_failures:rate5m / model:streamgauge_requests:rate5m > 0.05
          and model:streamgauge_failures:rate5m * 300 >= 3
          or api:streamgauge_other_failures:rate5m / api:streamgauge_other_requests:rate5m > 0.05
          and api:streamgauge_other_failures:rate5m * 300 >= 3
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over 5% of inference requests fail.
          description: >-
            {{ $value | humanizePercentage }} of {{ with $labels.api }}{{ . }} {{ end }}requests
            for {{ $labels.model }} are failing.
      # Health checks fail while a model loads, so this waits longer.
      - alert: StreamgaugeOtherPathsFailing
        expr: |
          sum by (namespace, pod, instance) (rate(streamgauge_passthrough_requests_total{code=~"408|424|429|5.."}[5m]))
          / sum by (namespace, pod, instance) (rate(streamgauge_passthrough_requests_total[5m])) > 0.05
          and sum by (namespace, pod, instance) (increase(streamgauge_passthrough_requests_total{code=~"408|424|429|5.."}[5m])) >= 3
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: Over 5% of the requests that are not measured fail.
          description: >-
            {{ $value | humanizePercentage }} of requests to other paths through {{ or $labels.pod $labels.instance }}
            are failing.
      - alert: StreamgaugeProxyOverloaded
        expr: sum by (namespace, pod, instance) (rate(streamgauge_overload_refusals_total[2m])) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: The proxy is at --max-connections, and answers 503.
          description: "{{ or $labels.pod $labels.instance }} refuses {{ $value | humanize }} requests a second."
      # A pause shows only in the pieces that came during it, and at most as the time since the newest of them.
      # So this looks at the tail, and its limit is ten times what is normal.
      - alert: StreamgaugeProxyAddsDelay
        expr: |
          histogram_quantile(0.99, sum by (namespace, pod, instance, le) (rate(streamgauge_added_delay_seconds_bucket[5m]))) > 0.01
          and sum by (namespace, pod, instance) (increase(streamgauge_added_delay_seconds_count[5m])) >= 300
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The proxy itself holds replies up, so the server looks slower than it is.
          description: >-
            One piece in a hundred waits {{ $value | humanizeDuration }} or more
            in {{ or $labels.pod $labels.instance }}.
      - alert: StreamgaugeUpstreamDown
        expr: |
          sum by (namespace, pod, instance) (rate(streamgauge_requests_total{outcome="upstream_error"}[2m]))
          / sum by (namespace, pod, instance) (rate(streamgauge_requests_total[2m])) > 0.9
          or sum by (namespace, pod, instance) (rate(streamgauge_prefill_legs_total{outcome="upstream_error"}[2m]))
          / sum by (namespace, pod, instance) (rate(streamgauge_prefill_legs_total[2m])) > 0.9
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: The proxy cannot reach its inference server.
          description: >-
            {{ $value | humanizePercentage }} of requests through {{ or $labels.pod $labels.instance }}
            get no connection or a broken one.
      - alert: StreamgaugeMeasurementsDropped
        expr: sum by (namespace, pod, instance, reason) (rate(streamgauge_dropped_total[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The proxy is giving up measurements. Traffic is not affected.
          description: >-
            {{ or $labels.pod $labels.instance }} drops {{ $value | humanize }} measurements a second
            ({{ $labels.reason }}).
      # A target is ours if it once had our build_info, so this needs no job name.
      - alert: StreamgaugeProxyDown
        expr: up == 0 and on (job, instance) last_over_time(streamgauge_build_info[6h])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot scrape a proxy, so the other alerts are blind to it.
          description: "{{ or $labels.pod $labels.instance }} has not answered a scrape for 5 minutes."
