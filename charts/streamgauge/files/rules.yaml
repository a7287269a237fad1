# docs/runbook.md says what to do about each alert, and dashboards/rules_test.yaml tests them.
#
# A critical alert means that callers are being harmed now. One slow request never raises one, and nor does a cold start.
#
# A rate's window is at least 3 minutes, so that it holds two samples when there is one a minute.
# A quantile is taken from native buckets, or else from classic ones.
groups:
  - name: streamgauge.rules
    rules:
      # Generation, for each model and each pod.
      - record: model:streamgauge_requests:rate5m
        expr: sum by (namespace, model) (rate(streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech"}[5m]))

      - record: model:streamgauge_failures:rate5m
        expr: |-
          sum by (namespace, model) (rate(streamgauge_requests_total{
            api!~"embeddings|rerank|classify|transcription|speech",
            outcome!~"completed|empty|cancelled|unmeasured", code=~"2..|408|424|429|5..|none"
          }[5m]))
          or 0 * model:streamgauge_requests:rate5m

      - record: model:streamgauge_output_tokens:rate5m
        expr: sum by (namespace, model) (rate(streamgauge_output_tokens_total[5m]))

      - record: model:streamgauge_ttft_seconds:p95_5m
        expr: |-
          histogram_quantile(0.95, sum by (namespace, model) (rate(streamgauge_ttft_seconds[5m])))
          or histogram_quantile(0.95, sum by (le, namespace, model) (rate(streamgauge_ttft_seconds_bucket[5m])))

      - record: model:streamgauge_itl_seconds:p95_5m
        expr: |-
          histogram_quantile(0.95, sum by (namespace, model) (rate(streamgauge_itl_seconds[5m])))
          or histogram_quantile(0.95, sum by (le, namespace, model) (rate(streamgauge_itl_seconds_bucket[5m])))

      - record: model:streamgauge_e2el_seconds:p95_5m
        expr: |-
          histogram_quantile(0.95, sum by (namespace, model) (rate(streamgauge_e2el_seconds[5m])))
          or histogram_quantile(0.95, sum by (le, namespace, model) (rate(streamgauge_e2el_seconds_bucket[5m])))

      - record: model:streamgauge_cached_input_tokens:ratio_rate5m
        expr: |-
          sum by (namespace, model) (rate(streamgauge_cached_input_tokens_total[5m]))
          / sum by (namespace, model) (rate(streamgauge_cache_reported_input_tokens_total[5m]))

      - record: model:streamgauge_interrupted_seconds:rate5m
        expr: sum by (namespace, model) (rate(streamgauge_interrupted_seconds_total{api!~"embeddings|rerank|classify|transcription|speech"}[5m]))

      - record: pod:streamgauge_ttft_seconds:p95_5m
        expr: |-
          histogram_quantile(0.95, sum by (namespace, pod, instance, model) (rate(streamgauge_ttft_seconds[5m])))
          or histogram_quantile(0.95, sum by (le, namespace, pod, instance, model) (rate(streamgauge_ttft_seconds_bucket[5m])))

      - record: pod:streamgauge_requests_in_flight:avg5m
        expr: sum by (namespace, pod, instance, model) (avg_over_time(streamgauge_requests_in_flight[5m]))

      # Each other API is kept apart, so that a busy one can't hide another's failures.
      - record: api:streamgauge_other_outcomes:rate5m
        expr: |-
          sum by (namespace, model, api, outcome, code) (rate(streamgauge_requests_total{api=~"embeddings|rerank|classify|transcription|speech"}[5m]))
          or label_replace(
            sum by (namespace, model, outcome, code) (rate(streamgauge_prefill_legs_total[5m])),
            "api", "prefill_leg", "", ""
          )

      - record: api:streamgauge_other_requests:rate5m
        expr: sum by (namespace, model, api) (api:streamgauge_other_outcomes:rate5m)

      - record: api:streamgauge_other_failures:rate5m
        expr: |-
          sum by (namespace, model, api) (api:streamgauge_other_outcomes:rate5m{
            outcome!~"completed|empty|cancelled|unmeasured", code=~"2..|408|424|429|5..|none"
          })
          or 0 * api:streamgauge_other_requests:rate5m

      - record: replica:streamgauge_had_requests:any
        expr: |-
          group by (namespace, pod, instance) (
            streamgauge_requests_total or streamgauge_prefill_legs_total or streamgauge_requests_in_flight
          )

      # A cold start: the replica has served nobody yet, and its first request came less than 10 minutes ago.
      - record: replica:streamgauge_starting:any
        expr: |-
          replica:streamgauge_had_requests:any
          unless replica:streamgauge_had_requests:any offset 10m
          unless on (namespace, pod, instance) (
            streamgauge_requests_total{outcome="completed"} > 0 or streamgauge_prefill_legs_total{outcome=~"completed|empty"} > 0
          )

  - name: streamgauge.slo
    rules:
      # The share of requests that should be good. The chart sets it from prometheusRule.sloTarget.
      - record: streamgauge:slo_target:ratio
        expr: vector(0.99)

      - record: model:streamgauge_slo_good:ratio_rate5m
        expr: |-
          sum by (namespace, model) (rate(streamgauge_slo_requests_total{result="good"}[5m]))
          / sum by (namespace, model) (rate(streamgauge_slo_requests_total[5m]))

      # An unknown request is neither good nor a miss.
      - record: model:streamgauge_slo_misses:ratio_rate5m
        expr: |-
          (
            sum by (namespace, model) (rate(streamgauge_slo_requests_total{result=~"slow|failed"}[5m]))
            or 0 * sum by (namespace, model) (rate(streamgauge_slo_requests_total[5m]))
          )
          / sum by (namespace, model) (rate(streamgauge_slo_requests_total[5m]))

      - record: model:streamgauge_slo_misses:ratio_rate30m
        expr: |-
          (
            sum by (namespace, model) (rate(streamgauge_slo_requests_total{result=~"slow|failed"}[30m]))
            or 0 * sum by (namespace, model) (rate(streamgauge_slo_requests_total[30m]))
          )
          / sum by (namespace, model) (rate(streamgauge_slo_requests_total[30m]))

      - record: model:streamgauge_slo_misses:ratio_rate1h
        expr: |-
          (
            sum by (namespace, model) (rate(streamgauge_slo_requests_total{result=~"slow|failed"}[1h]))
            or 0 * sum by (namespace, model) (rate(streamgauge_slo_requests_total[1h]))
          )
          / sum by (namespace, model) (rate(streamgauge_slo_requests_total[1h]))

      - record: model:streamgauge_slo_misses:ratio_rate6h
        expr: |-
          (
            sum by (namespace, model) (rate(streamgauge_slo_requests_total{result=~"slow|failed"}[6h]))
            or 0 * sum by (namespace, model) (rate(streamgauge_slo_requests_total[6h]))
          )
          / sum by (namespace, model) (rate(streamgauge_slo_requests_total[6h]))

      - record: model:streamgauge_slo_misses_once_warm:rate5m
        expr: |-
          sum by (namespace, model) (
            rate(streamgauge_slo_requests_total{result=~"slow|failed"}[5m])
            unless on (namespace, pod, instance) max_over_time(replica:streamgauge_starting:any[6m])
          )

      # The long window shows that it matters, and the short one that it is still happening.
      # The third line keeps one miss on a quiet model from waking anyone.
      - alert: StreamgaugeSloFastBurn
        expr: |-
          model:streamgauge_slo_misses:ratio_rate1h > 14.4 * (1 - scalar(max(streamgauge:slo_target:ratio)))
          and model:streamgauge_slo_misses:ratio_rate5m > 14.4 * (1 - scalar(max(streamgauge:slo_target:ratio)))
          and sum by (namespace, model) (increase(streamgauge_slo_requests_total{result=~"slow|failed"}[1h])) >= 3
          and model:streamgauge_slo_misses_once_warm:rate5m > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A 30-day SLO budget would be spent in about two days.
          description: "{{ $value | humanizePercentage }} of requests for {{ $labels.model }} were slow or failed over 1h, which is over 14.4 times the budget."

      - alert: StreamgaugeSloSlowBurn
        expr: |-
          model:streamgauge_slo_misses:ratio_rate6h > 6 * (1 - scalar(max(streamgauge:slo_target:ratio)))
          and model:streamgauge_slo_misses:ratio_rate30m > 6 * (1 - scalar(max(streamgauge:slo_target:ratio)))
          and sum by (namespace, model) (increase(streamgauge_slo_requests_total{result=~"slow|failed"}[6h])) >= 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A 30-day SLO budget would be spent in five days.
          description: "{{ $value | humanizePercentage }} of requests for {{ $labels.model }} were slow or failed over 6h, which is over 6 times the budget."

  - name: streamgauge.alerts
    rules:
      - alert: StreamgaugeUpstreamDown
        expr: |-
          (
            sum by (namespace, pod, instance) (rate(streamgauge_requests_total{outcome="upstream_error"}[3m]))
              / sum by (namespace, pod, instance) (rate(streamgauge_requests_total[3m])) > 0.9
            or sum by (namespace, pod, instance) (rate(streamgauge_prefill_legs_total{outcome="upstream_error"}[3m]))
              / sum by (namespace, pod, instance) (rate(streamgauge_prefill_legs_total[3m])) > 0.9
          )
          unless replica:streamgauge_starting:any
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The proxy cannot reach its inference server.
          description: "{{ $value | humanizePercentage }} of requests through {{ or $labels.pod $labels.instance }} get no connection or a broken one."

      # Present while a replica completes or streams any generation. VictoriaMetrics has no histogram_count,
      # but only a histogram that grew has a quantile.
      - record: replica:streamgauge_progress:any3m
        expr: |-
          group by (namespace, pod, instance) (
            rate(streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech", outcome="completed"}[3m]) > 0
            or rate(streamgauge_output_tokens_total[3m]) > 0
            or rate(streamgauge_event_gap_seconds_count[3m]) > 0
            or histogram_quantile(1, rate(streamgauge_event_gap_seconds[3m])) >= 0
          )

      - record: replica:streamgauge_api_progress:any3m
        expr: |-
          group by (namespace, pod, instance, api) (
            rate(streamgauge_requests_total{outcome="completed"}[3m]) > 0
            or rate(streamgauge_prefill_legs_total{outcome=~"completed|empty"}[3m]) > 0
          )

      # The callers who are waiting, or who have waited in vain. max_over_time bridges the gaps between a client's tries.
      - record: replica:streamgauge_callers_waiting:max3m
        expr: |-
          sum by (namespace, pod, instance) (
            max_over_time(streamgauge_requests_in_flight[3m])
            or increase(streamgauge_requests_total{outcome=~"cancelled|timeout"}[3m])
          )

      # The gauge falls to 0 while the replica is out of rotation, which must not end the alert.
      - alert: StreamgaugeUpstreamHung
        expr: |-
          max by (namespace, pod, instance) (avg_over_time(streamgauge_upstream_hung[5m])) > 0.4
          unless replica:streamgauge_progress:any3m
          unless replica:streamgauge_callers_waiting:max3m < 3
          unless replica:streamgauge_starting:any
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The server has stopped producing output.
          description: "Several requests on {{ or $labels.pod $labels.instance }} have waited for minutes, with no progress on any."

      # It also tells of a hang that holds up only one or two callers, which pages nobody.
      - alert: StreamgaugeUpstreamStuck
        expr: |-
          max by (namespace, pod, instance) (avg_over_time(streamgauge_upstream_stuck[5m])) > 0.4
          or max by (namespace, pod, instance) (avg_over_time(streamgauge_upstream_hung[5m])) > 0.4
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Some of the server's requests make no progress.
          description: "A model or rank on {{ or $labels.pod $labels.instance }} seems stuck. The proxy's log says more."

      # An unstreamed request shows nothing until it ends, so this waits longer than the official clients do.
      # Transcription is left out, since one long file is a long wait.
      - alert: StreamgaugeNoProgress
        expr: |-
          sum by (namespace, pod, instance) (max_over_time(streamgauge_requests_in_flight{phase="waiting"}[2m])) >= 3
            unless replica:streamgauge_progress:any3m
          or sum by (namespace, pod, instance, api) (max_over_time(streamgauge_other_requests_in_flight{api!="transcription", phase="waiting"}[2m])) >= 3
            unless replica:streamgauge_api_progress:any3m
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The server accepts requests and produces nothing.
          description: "{{ $value }} requests on {{ or $labels.pod $labels.instance }} are waiting, and none there has had output for 15 minutes."

      - record: replica:streamgauge_cancelled:rate3m
        expr: sum by (namespace, pod, instance, model, api) (rate(streamgauge_requests_total{outcome="cancelled"}[3m]))

      - record: replica:streamgauge_abandoned:rate3m
        expr: |-
          replica:streamgauge_cancelled:rate3m
            - sum by (namespace, pod, instance, model, api) (rate(streamgauge_harmless_cancellations_total[3m]))
          or replica:streamgauge_cancelled:rate3m

      # A server that has never ended a stream with a done signal just sends none, and its callers have their replies.
      - record: series:streamgauge_sends_no_done:any
        expr: |-
          streamgauge_requests_total{outcome="incomplete"}
          unless on (namespace, pod, instance, model, api) streamgauge_requests_total{outcome="completed", stream!="false"} > 0

      - record: replica:streamgauge_failed:rate3m
        expr: |-
          sum by (namespace, pod, instance, model, api) (
            rate(streamgauge_requests_total{outcome!~"completed|empty|cancelled|unmeasured", code=~"2..|408|424|429|5..|none"}[3m])
            unless series:streamgauge_sends_no_done:any
          )

      - record: replica:streamgauge_let_down:rate3m
        expr: |-
          (
            replica:streamgauge_failed:rate3m + replica:streamgauge_abandoned:rate3m
            or replica:streamgauge_failed:rate3m
            or replica:streamgauge_abandoned:rate3m
          )
          unless on (namespace, pod, instance) replica:streamgauge_starting:any

      # One client's many mistakes must not hide what happens to the others.
      - record: replica:streamgauge_sound_requests:rate3m
        expr: |-
          sum by (namespace, pod, instance, model, api) (
            rate(streamgauge_requests_total{code!~"[34].."}[3m]) or rate(streamgauge_requests_total{code=~"408|424|429"}[3m])
          )

      # It takes five in 180 seconds, which is more than one caller's retries. One burst leaves the window before this fires.
      - alert: StreamgaugeCallersLetDown
        expr: |-
          (sum by (namespace, model, api) (replica:streamgauge_let_down:rate3m) >= 5 / 180)
            / sum by (namespace, model, api) (replica:streamgauge_sound_requests:rate3m) > 0.25
          or on (namespace, model, api)
            (replica:streamgauge_let_down:rate3m >= 5 / 180) / replica:streamgauge_sound_requests:rate3m > 0.9
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Callers give up or get errors in numbers.
          description: "{{ $value | humanizePercentage }} of requests for {{ $labels.model }}{{ with or $labels.pod $labels.instance }} on {{ . }}{{ end }} are abandoned or fail."

      - alert: StreamgaugeHighUnansweredRatio
        expr: |-
          (
            sum by (namespace, model, api) (
              replica:streamgauge_abandoned:rate3m or rate(streamgauge_requests_total{outcome="empty"}[3m])
            ) >= 2 / 180
          )
          / sum by (namespace, model, api) (replica:streamgauge_sound_requests:rate3m) > 0.15
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 15% of requests are abandoned or come back empty.
          description: "{{ $value | humanizePercentage }} of requests for {{ $labels.model }} get no answer."

      - alert: StreamgaugeStreamsStalled
        expr: sum by (namespace, pod, instance, model) (streamgauge_requests_stalled{phase="generating"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Streams have gone silent part way through.
          description: "{{ $value }} streams of {{ $labels.model }} on {{ or $labels.pod $labels.instance }} have been silent for longer than --stall-after."

      # It takes three failures in 300 seconds, so that one on a quiet model raises nothing.
      - alert: StreamgaugeHighFailureRatio
        expr: |-
          (model:streamgauge_failures:rate5m >= 3 / 300) / model:streamgauge_requests:rate5m > 0.05
          or (api:streamgauge_other_failures:rate5m >= 3 / 300) / api:streamgauge_other_requests:rate5m > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of inference requests fail.
          description: "{{ $value | humanizePercentage }} of {{ with $labels.api }}{{ . }} {{ end }}requests for {{ $labels.model }} are failing."

      - record: replica:streamgauge_passthrough:rate5m
        expr: sum by (namespace, pod, instance, code) (rate(streamgauge_passthrough_requests_total[5m]))

      - record: replica:streamgauge_passthrough_less_monitoring:rate5m
        expr: |-
          replica:streamgauge_passthrough:rate5m
            - sum by (namespace, pod, instance, code) (rate(streamgauge_passthrough_monitoring_requests_total[5m]))
          or replica:streamgauge_passthrough:rate5m

      # An endpoint picker's scrapes outnumber all else, so the rest is also judged without them.
      # Health checks fail while a model loads, so this waits longer.
      - alert: StreamgaugeOtherPathsFailing
        expr: |-
          (sum without (code) (replica:streamgauge_passthrough:rate5m{code=~"408|424|429|5.."}) >= 3 / 300)
            / sum without (code) (replica:streamgauge_passthrough:rate5m) > 0.05
          or (sum without (code) (replica:streamgauge_passthrough_less_monitoring:rate5m{code=~"408|424|429|5.."}) >= 3 / 300)
            / sum without (code) (replica:streamgauge_passthrough_less_monitoring:rate5m) > 0.05
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the requests that are not measured fail.
          description: "{{ $value | humanizePercentage }} of requests to other paths through {{ or $labels.pod $labels.instance }} are failing."

      # One burst stays in the window for 3 minutes, so this waits for 4.
      - alert: StreamgaugeProxyOverloaded
        expr: sum by (namespace, pod, instance) (rate(streamgauge_overload_refusals_total[3m])) > 0
        for: 4m
        labels: {severity: critical}
        annotations:
          summary: The proxy is at --max-connections, and answers 503.
          description: "{{ or $labels.pod $labels.instance }} refuses {{ $value | humanize }} requests a second."

      - record: replica:streamgauge_added_delay_seconds:p99_5m
        expr: |-
          histogram_quantile(0.99, sum by (namespace, pod, instance) (rate(streamgauge_added_delay_seconds[5m])))
          or histogram_quantile(0.99, sum by (le, namespace, pod, instance) (rate(streamgauge_added_delay_seconds_bucket[5m])))

      # A p99 needs a few hundred samples, or one a second. A native histogram has no _count series,
      # so tokens or requests stand in for it.
      - alert: StreamgaugeProxyAddsDelay
        expr: |-
          replica:streamgauge_added_delay_seconds:p99_5m > 0.01
          and (
            sum by (namespace, pod, instance) (rate(streamgauge_added_delay_seconds_count[5m])) >= 1
            or sum by (namespace, pod, instance) (rate(streamgauge_output_tokens_total[5m])) >= 1
            or sum by (namespace, pod, instance) (rate(streamgauge_requests_total[5m])) >= 1
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The proxy itself holds replies up, so the server looks slower than it is.
          description: "One piece in a hundred waits {{ $value | humanizeDuration }} or more in {{ or $labels.pod $labels.instance }}."

      - alert: StreamgaugeMeasurementsDropped
        expr: sum by (namespace, pod, instance, reason) (rate(streamgauge_dropped_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The proxy is giving up measurements. Traffic is not affected.
          description: "{{ or $labels.pod $labels.instance }} drops {{ $value | humanize }} measurements a second ({{ $labels.reason }})."

      # A target is ours if it once had our build_info, so this needs no job name. A new pod may reuse
      # an old one's address, so its name must match too.
      - alert: StreamgaugeProxyDown
        expr: up == 0 and on (job, namespace, pod, instance) last_over_time(streamgauge_build_info[6h])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Prometheus cannot scrape a proxy, so the other alerts are blind to it.
          description: "{{ or $labels.pod $labels.instance }} has not answered a scrape for 5 minutes."
