# promtool test rules dashboards/rules_test.yaml
# Each alert is silent a minute before its `for` ends and fires when it ends, beside series that must not raise it.
rule_files: [rules.yaml]
evaluation_interval: 1m
group_eval_order: [streamgauge.rules, streamgauge.slo, streamgauge.alerts]
tests:
  - name: recordings sum over replicas
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{pod="a", model="m", outcome="completed"}', values: 0+60x10}
      - {series: 'streamgauge_requests_total{pod="b", model="m", outcome="completed"}', values: 0+120x10}
      - {series: 'streamgauge_output_tokens_total{pod="a", model="m"}', values: 0+600x10}
      - {series: 'streamgauge_output_tokens_total{pod="b", model="m"}', values: 0+1200x10}
      # Half of the requests take under 1 s, all on pod a; the other half take 1 to 2 s.
      - {series: 'streamgauge_ttft_seconds_bucket{pod="a", model="m", le="1"}', values: 0+60x10}
      - {series: 'streamgauge_ttft_seconds_bucket{pod="a", model="m", le="2"}', values: 0+60x10}
      - {series: 'streamgauge_ttft_seconds_bucket{pod="a", model="m", le="+Inf"}', values: 0+60x10}
      - {series: 'streamgauge_ttft_seconds_bucket{pod="b", model="m", le="1"}', values: 0x10}
      - {series: 'streamgauge_ttft_seconds_bucket{pod="b", model="m", le="2"}', values: 0+60x10}
      - {series: 'streamgauge_ttft_seconds_bucket{pod="b", model="m", le="+Inf"}', values: 0+60x10}
    promql_expr_test:
      - expr: sum(model:streamgauge_requests:rate5m)
        eval_time: 10m
        exp_samples: [{labels: "{}", value: 3}]
      - expr: sum(model:streamgauge_failures:rate5m)
        eval_time: 10m
        exp_samples: [{labels: "{}", value: 0}]
      - expr: sum(model:streamgauge_output_tokens:rate5m)
        eval_time: 10m
        exp_samples: [{labels: "{}", value: 30}]
      - expr: round(1000 * model:streamgauge_ttft_seconds:p95_5m)
        eval_time: 10m
        exp_samples: [{labels: '{model="m"}', value: 1900}]

  - name: stalled streams
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_stalled{pod="a", model="m", phase="generating"}', values: 2x6 0}
      - {series: 'streamgauge_requests_stalled{pod="queue", model="m", phase="waiting"}', values: 9x7}
    alert_rule_test:
      - {alertname: StreamgaugeStreamsStalled, eval_time: 4m}
      - alertname: StreamgaugeStreamsStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a, model: m}
            exp_annotations:
              summary: Streams have gone silent part way through.
              description: 2 streams of m on a have been silent for longer than --stall-after.
      - {alertname: StreamgaugeStreamsStalled, eval_time: 7m}

  - name: a hung server, beside two that are only busy
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_in_flight{pod="hung", phase="waiting"}', values: 4x15}
      - {series: 'streamgauge_event_gap_seconds_count{pod="hung"}', values: 500x15}
      - {series: 'streamgauge_requests_in_flight{pod="streaming", phase="waiting"}', values: 4x15}
      - {series: 'streamgauge_event_gap_seconds_count{pod="streaming"}', values: 0+500x15}
      - {series: 'streamgauge_requests_in_flight{pod="unstreamed", phase="waiting"}', values: 4x15}
      - {series: 'streamgauge_requests_total{pod="unstreamed", outcome="completed"}', values: 0+1x15}
    alert_rule_test:
      - {alertname: StreamgaugeNoProgress, eval_time: 14m}
      - alertname: StreamgaugeNoProgress
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, pod: hung}
            exp_annotations:
              summary: The server accepts requests and produces nothing.
              description: 4 requests on hung are waiting, and none there has had output for 15 minutes.

  - name: a hung server whose clients give up before they count as stalled, beside an idle one
    interval: 30s
    input_series:
      - {series: 'streamgauge_requests_in_flight{pod="hung", phase="waiting"}', values: 3 3 0 3 0 3 0 3 0 3 0 3 0 3 0 3 0 3 0 3 0 3 0 3 0 3 0 3 0 3 0}
      - {series: 'streamgauge_requests_stalled{pod="hung", phase="waiting"}', values: 0x30}
      - {series: 'streamgauge_requests_total{pod="hung", outcome="cancelled"}', values: 0+1x30}
      - {series: 'streamgauge_requests_total{pod="hung", outcome="completed"}', values: 50x30}
      - {series: 'streamgauge_requests_in_flight{pod="idle", phase="waiting"}', values: 3 0x29}
    alert_rule_test:
      - {alertname: StreamgaugeNoProgress, eval_time: 14m}
      - alertname: StreamgaugeNoProgress
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, pod: hung}
            exp_annotations:
              summary: The server accepts requests and produces nothing.
              description: 3 requests on hung are waiting, and none there has had output for 15 minutes.

  - name: failures, but not clients' mistakes or a rare one
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{model="m", outcome="completed", code="200"}', values: 0+900x20}
      - {series: 'streamgauge_requests_total{model="m", outcome="stream_error", code="200"}', values: 0+50x20}
      - {series: 'streamgauge_requests_total{model="m", outcome="http_error", code="503"}', values: 0+25x20}
      - {series: 'streamgauge_requests_total{model="m", outcome="http_error", code="424"}', values: 0+25x20}
      - {series: 'streamgauge_requests_total{model="misused", outcome="http_error", code="400"}', values: 0+50x20}
      - {series: 'streamgauge_requests_total{model="misused", outcome="cancelled", code="200"}', values: 0+50x20}
      - {series: 'streamgauge_requests_total{model="quiet", outcome="timeout", code="504"}', values: 0+0.25x20}
    alert_rule_test:
      - {alertname: StreamgaugeHighFailureRatio, eval_time: 10m}
      - alertname: StreamgaugeHighFailureRatio
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: Over 5% of inference requests fail.
              description: 10% of requests for m are failing.

  - name: a fast burn, which ends as soon as the short window is clean
    interval: 1m
    input_series:
      - {series: 'streamgauge_slo_requests_total{model="m", result="good"}', values: 0+80x70}
      - {series: 'streamgauge_slo_requests_total{model="m", result="slow"}', values: 0+15x60 900x9}
      - {series: 'streamgauge_slo_requests_total{model="m", result="failed"}', values: 0+5x60 300x9}
      # Five bad minutes after a good hour: the long window stays under the threshold.
      - {series: 'streamgauge_slo_requests_total{model="blip", result="good"}', values: 0+80x70}
      - {series: 'streamgauge_slo_requests_total{model="blip", result="slow"}', values: 0x60 80+80x9}
    alert_rule_test:
      - {alertname: StreamgaugeSloFastBurn, eval_time: 2m}
      - alertname: StreamgaugeSloFastBurn
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, model: m}
            exp_annotations:
              summary: A 30-day SLO budget would be spent in about two days.
              description: 20% of requests for m were slow or failed over 1h, which is over 14.4 times the budget.
      - {alertname: StreamgaugeSloFastBurn, eval_time: 66m}

  - name: a slow burn
    interval: 1m
    input_series:
      - {series: 'streamgauge_slo_requests_total{model="m", result="good"}', values: 0+90x90}
      - {series: 'streamgauge_slo_requests_total{model="m", result="slow"}', values: 0+10x60 600x29}
      - {series: 'streamgauge_slo_requests_total{model="mild", result="good"}', values: 0+95x90}
      - {series: 'streamgauge_slo_requests_total{model="mild", result="slow"}', values: 0+5x90}
    alert_rule_test:
      - {alertname: StreamgaugeSloSlowBurn, eval_time: 15m}
      - alertname: StreamgaugeSloSlowBurn
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: A 30-day SLO budget would be spent in five days.
              description: 10% of requests for m were slow or failed over 6h, which is over 6 times the budget.
      - {alertname: StreamgaugeSloFastBurn, eval_time: 16m}
      - {alertname: StreamgaugeSloSlowBurn, eval_time: 80m}

  - name: three misses on a quiet model burn the budget, but not one or two
    interval: 1m
    input_series:
      - {series: 'streamgauge_slo_requests_total{model="one", result="failed"}', values: 0x9 1x20}
      - {series: 'streamgauge_slo_requests_total{model="two", result="failed"}', values: 0x9 2x20}
      - {series: 'streamgauge_slo_requests_total{model="three", result="failed"}', values: 0x9 2x20}
      - {series: 'streamgauge_slo_requests_total{model="three", result="slow"}', values: 0x9 1x20}
    alert_rule_test:
      - alertname: StreamgaugeSloFastBurn
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, model: three}
            exp_annotations:
              summary: A 30-day SLO budget would be spent in about two days.
              description: 100% of requests for three were slow or failed over 1h, which is over 14.4 times the budget.
      - alertname: StreamgaugeSloSlowBurn
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, model: three}
            exp_annotations:
              summary: A 30-day SLO budget would be spent in five days.
              description: 100% of requests for three were slow or failed over 6h, which is over 6 times the budget.

  - name: an upstream that is down, beside one that is flaky
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{instance="a:9800", outcome="completed"}', values: 50x7}
      - {series: 'streamgauge_requests_total{instance="a:9800", outcome="upstream_error"}', values: 0+10x7}
      - {series: 'streamgauge_requests_total{instance="b:9800", outcome="upstream_error"}', values: 0+10x7}
      - {series: 'streamgauge_requests_total{instance="b:9800", outcome="completed"}', values: 0+10x7}
    alert_rule_test:
      - {alertname: StreamgaugeUpstreamDown, eval_time: 5m}
      - alertname: StreamgaugeUpstreamDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: "a:9800"}
            exp_annotations:
              summary: The proxy cannot reach its inference server.
              description: 100% of requests through a:9800 get no connection or a broken one.

  - name: steady drops, but not one burst
    interval: 1m
    input_series:
      - {series: 'streamgauge_dropped_total{pod="a", reason="r"}', values: 0+120x16}
      - {series: 'streamgauge_dropped_total{pod="burst", reason="r"}', values: 0 500x15}
    alert_rule_test:
      - {alertname: StreamgaugeMeasurementsDropped, eval_time: 15m}
      - alertname: StreamgaugeMeasurementsDropped
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a, reason: r}
            exp_annotations:
              summary: The proxy is giving up measurements. Traffic is not affected.
              description: a drops 2 measurements a second (r).

  - name: a proxy that is down, but not somebody else's target
    interval: 1m
    input_series:
      - {series: 'up{job="j", instance="a:9800"}', values: 1 0x9}
      - {series: 'streamgauge_build_info{job="j", instance="a:9800"}', values: 1 stale}
      - {series: 'up{job="j", instance="a:8000"}', values: 1 0x9}
    alert_rule_test:
      - {alertname: StreamgaugeProxyDown, eval_time: 5m}
      - alertname: StreamgaugeProxyDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, instance: "a:9800"}
            exp_annotations:
              summary: Prometheus cannot scrape a proxy, so the other alerts are blind to it.
              description: a:9800 has not answered a scrape for 5 minutes.

  - name: other workloads fail by themselves, and stay out of generation's recordings
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{model="m", api="chat", outcome="completed", code="200"}', values: 0+6000x20}
      - {series: 'streamgauge_requests_total{model="m", api="rerank", outcome="completed", code="200"}', values: 0+6000x20}
      - {series: 'streamgauge_requests_total{model="m", api="classify", outcome="http_error", code="413"}', values: 0+60x20}
      - {series: 'streamgauge_requests_total{model="m", api="embeddings", outcome="completed", code="200"}', values: 0+30x20}
      - {series: 'streamgauge_requests_total{model="m", api="embeddings", outcome="http_error", code="408"}', values: 0+15x20}
      - {series: 'streamgauge_requests_total{model="m", api="embeddings", outcome="http_error", code="424"}', values: 0+15x20}
      - {series: 'streamgauge_prefill_legs_total{model="m", api="chat", outcome="http_error", code="500"}', values: 0+30x20}
    promql_expr_test:
      - expr: sum(model:streamgauge_requests:rate5m)
        eval_time: 10m
        exp_samples: [{labels: "{}", value: 100}]
      - expr: sum(model:streamgauge_failures:rate5m)
        eval_time: 10m
        exp_samples: [{labels: "{}", value: 0}]
    alert_rule_test:
      - {alertname: StreamgaugeHighFailureRatio, eval_time: 10m}
      - alertname: StreamgaugeHighFailureRatio
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, api: embeddings}
            exp_annotations:
              summary: Over 5% of inference requests fail.
              description: 50% of embeddings requests for m are failing.
          - exp_labels: {severity: warning, model: m, api: prefill_leg}
            exp_annotations:
              summary: Over 5% of inference requests fail.
              description: 100% of prefill_leg requests for m are failing.

  - name: one workload's progress hides no other's hang, and a long transcription is none
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_in_flight{pod="a", api="chat", phase="waiting"}', values: 4x15}
      - {series: 'streamgauge_other_requests_in_flight{pod="a", api="embeddings", phase="waiting"}', values: 9x15}
      - {series: 'streamgauge_requests_total{pod="a", api="embeddings", outcome="completed"}', values: 0+60x15}
      - {series: 'streamgauge_other_requests_in_flight{pod="b", api="embeddings", phase="waiting"}', values: 3x15}
      - {series: 'streamgauge_requests_total{pod="b", api="chat", outcome="completed"}', values: 0+60x15}
      - {series: 'streamgauge_other_requests_in_flight{pod="prefill", api="chat", phase="waiting"}', values: 3x15}
      - {series: 'streamgauge_prefill_legs_total{pod="prefill", api="chat", outcome="empty"}', values: 0+60x15}
      - {series: 'streamgauge_other_requests_in_flight{pod="whisper", api="transcription", phase="waiting"}', values: 3x15}
    alert_rule_test:
      - alertname: StreamgaugeNoProgress
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, pod: a}
            exp_annotations:
              summary: The server accepts requests and produces nothing.
              description: 4 requests on a are waiting, and none there has had output for 15 minutes.
          - exp_labels: {severity: critical, pod: b, api: embeddings}
            exp_annotations:
              summary: The server accepts requests and produces nothing.
              description: 3 requests on b are waiting, and none there has had output for 15 minutes.

  - name: a prefill server that is down
    interval: 1m
    input_series:
      - {series: 'streamgauge_prefill_legs_total{pod="a", outcome="empty"}', values: 50x7}
      - {series: 'streamgauge_requests_total{pod="a", outcome="upstream_error"}', values: 0x7}
      - {series: 'streamgauge_prefill_legs_total{pod="a", outcome="upstream_error"}', values: 0+10x7}
    alert_rule_test:
      - alertname: StreamgaugeUpstreamDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, pod: a}
            exp_annotations:
              summary: The proxy cannot reach its inference server.
              description: 100% of requests through a get no connection or a broken one.

  - name: failures on other paths, but not wrong paths or a model that loads for ten minutes
    interval: 1m
    input_series:
      - {series: 'streamgauge_passthrough_requests_total{pod="a", code="200"}', values: 0+90x21}
      - {series: 'streamgauge_passthrough_requests_total{pod="a", code="500"}', values: 0+10x21}
      - {series: 'streamgauge_passthrough_requests_total{pod="scanned", code="404"}', values: 0+90x21}
      - {series: 'streamgauge_passthrough_requests_total{pod="loading", code="502"}', values: 0+6x10 60x10}
    alert_rule_test:
      - {alertname: StreamgaugeOtherPathsFailing, eval_time: 20m}
      - alertname: StreamgaugeOtherPathsFailing
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations:
              summary: Over 5% of the requests that are not measured fail.
              description: 10% of requests to other paths through a are failing.

  - name: an endpoint picker's scrapes hide no failures on other paths
    interval: 1m
    input_series:
      - {series: 'streamgauge_passthrough_requests_total{pod="a", code="200"}', values: 0+1210x21}
      - {series: 'streamgauge_passthrough_monitoring_requests_total{pod="a", code="200"}', values: 0+1200x21}
      - {series: 'streamgauge_passthrough_requests_total{pod="a", code="500"}', values: 0+10x21}
    alert_rule_test:
      - alertname: StreamgaugeOtherPathsFailing
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations:
              summary: Over 5% of the requests that are not measured fail.
              description: 50% of requests to other paths through a are failing.

  - name: the proxy's own refusals, but not one burst or the server's 503s
    interval: 1m
    input_series:
      - {series: 'streamgauge_overload_refusals_total{pod="a"}', values: 0+120x5}
      - {series: 'streamgauge_overload_refusals_total{pod="burst"}', values: 0 500x4}
      - {series: 'streamgauge_requests_total{pod="b", outcome="http_error", code="503"}', values: 0+120x5}
    alert_rule_test:
      - {alertname: StreamgaugeProxyOverloaded, eval_time: 4m}
      - alertname: StreamgaugeProxyOverloaded
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, pod: a}
            exp_annotations:
              summary: The proxy is at --max-connections, and answers 503.
              description: a refuses 2 requests a second.

  - name: a throttled proxy, beside a healthy one and a nearly idle one
    interval: 1m
    input_series:
      - {series: 'streamgauge_added_delay_seconds_bucket{pod="a", le="0.01"}', values: 0+980x11}
      - {series: 'streamgauge_added_delay_seconds_bucket{pod="a", le="0.025"}', values: 0+1000x11}
      - {series: 'streamgauge_added_delay_seconds_bucket{pod="a", le="+Inf"}', values: 0+1000x11}
      - {series: 'streamgauge_added_delay_seconds_count{pod="a"}', values: 0+1000x11}
      - {series: 'streamgauge_added_delay_seconds_bucket{pod="healthy", le="0.01"}', values: 0+999x11}
      - {series: 'streamgauge_added_delay_seconds_bucket{pod="healthy", le="0.025"}', values: 0+1000x11}
      - {series: 'streamgauge_added_delay_seconds_bucket{pod="healthy", le="+Inf"}', values: 0+1000x11}
      - {series: 'streamgauge_added_delay_seconds_count{pod="healthy"}', values: 0+1000x11}
      - {series: 'streamgauge_added_delay_seconds_bucket{pod="idle", le="0.01"}', values: 0+9x11}
      - {series: 'streamgauge_added_delay_seconds_bucket{pod="idle", le="0.025"}', values: 0+10x11}
      - {series: 'streamgauge_added_delay_seconds_bucket{pod="idle", le="+Inf"}', values: 0+10x11}
      - {series: 'streamgauge_added_delay_seconds_count{pod="idle"}', values: 0+10x11}
    alert_rule_test:
      - {alertname: StreamgaugeProxyAddsDelay, eval_time: 10m}
      - alertname: StreamgaugeProxyAddsDelay
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations:
              summary: The proxy itself holds replies up, so the server looks slower than it is.
              description: One piece in a hundred waits 17.5ms or more in a.

  # The engines stop at 10m, and the gauge rises after --hang-after. It falls while a replica is out of rotation.
  - name: a hung engine pages, though its callers come and go, until it has output again
    interval: 30s
    input_series:
      - {series: 'streamgauge_upstream_hung{pod="a"}', values: 0x21 1x17 0x10}
      - {series: 'streamgauge_requests_in_flight{pod="a", phase="generating"}', values: 8x50}
      - {series: 'streamgauge_requests_total{pod="a", outcome="completed"}', values: 0+5x20 100x18 105+5x10}
      - {series: 'streamgauge_upstream_hung{pod="unready"}', values: 0x21 1 1 1 0 0 1 1 1 0 0 1 1 1 0 0 1 1 1 0x10}
      - {series: 'streamgauge_requests_in_flight{pod="unready", phase="waiting"}', values: 0x50}
      - {series: 'streamgauge_requests_total{pod="unready", outcome="cancelled"}', values: 0x20 1+1x19}
      - {series: 'streamgauge_requests_total{pod="unready", outcome="completed"}', values: 0+5x20 100x18 105+5x10}
    alert_rule_test:
      - {alertname: StreamgaugeUpstreamHung, eval_time: 14m}
      - alertname: StreamgaugeUpstreamHung
        eval_time: 17m
        exp_alerts: &hung
          - exp_labels: {severity: critical, pod: a}
            exp_annotations:
              summary: The server has stopped producing output.
              description: Several requests on a have waited for minutes, with no progress on any.
          - exp_labels: {severity: critical, pod: unready}
            exp_annotations:
              summary: The server has stopped producing output.
              description: Several requests on unready have waited for minutes, with no progress on any.
      - {alertname: StreamgaugeUpstreamHung, eval_time: 19m, exp_alerts: *hung}
      - {alertname: StreamgaugeUpstreamHung, eval_time: 20m}

  - name: a stuck rank, and a hang with one caller, warn and page nobody
    interval: 1m
    input_series:
      - {series: 'streamgauge_upstream_stuck{pod="a"}', values: 1x30}
      - {series: 'streamgauge_requests_total{pod="a", outcome="completed"}', values: 0+60x30}
      - {series: 'streamgauge_upstream_stuck{pod="brief"}', values: 1 0x29}
      - {series: 'streamgauge_upstream_hung{pod="b"}', values: 1x30}
      - {series: 'streamgauge_requests_in_flight{pod="b", phase="waiting"}', values: 1x20 0x9}
      - {series: 'streamgauge_requests_total{pod="b", outcome="cancelled"}', values: 0x20 1x9}
    promql_expr_test: &no_page
      - {expr: 'count_over_time(ALERTS{severity="critical", alertstate="firing"}[30m])', eval_time: 30m}
    alert_rule_test:
      - {alertname: StreamgaugeUpstreamStuck, eval_time: 4m}
      - alertname: StreamgaugeUpstreamStuck
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations:
              summary: Some of the server's requests make no progress.
              description: A model or rank on a seems stuck. The proxy's log says more.
          - exp_labels: {severity: warning, pod: b}
            exp_annotations:
              summary: Some of the server's requests make no progress.
              description: A model or rank on b seems stuck. The proxy's log says more.

  - name: unstreamed calls of 3 minutes, and a model load of 2 seconds, raise nothing
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_in_flight{pod="a", phase="waiting"}', values: 4x30}
      - series: 'streamgauge_requests_total{pod="a", outcome="completed"}'
        values: 0x2 4x2 8x2 12x2 16x2 20x2 24x2 28x2 32x2 36x2 40
      - {series: 'streamgauge_requests_in_flight{pod="ollama", phase="waiting"}', values: 0 1 0x28}
      - {series: 'streamgauge_requests_total{pod="ollama", outcome="completed"}', values: 0 0 1x28}
    promql_expr_test: &no_alert
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m}

  - name: one unstreamed call of 13 minutes or more raises nothing, and nor does a batch of such calls
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_in_flight{pod="a", phase="waiting"}', values: 1x12 0x17}
      - {series: 'streamgauge_requests_total{pod="a", outcome="completed"}', values: 0x12 1x17}
      - {series: 'streamgauge_requests_in_flight{pod="longer", phase="waiting"}', values: 1x30}
      - {series: 'streamgauge_requests_in_flight{pod="batch", phase="waiting"}', values: 8x12 0x17}
      - {series: 'streamgauge_requests_total{pod="batch", outcome="completed"}', values: 0x12 8x17}
    promql_expr_test: *no_alert

  - name: a wait of 75 seconds for a first token raises nothing, for one caller or many
    interval: 15s
    input_series:
      - {series: 'streamgauge_upstream_hung{pod="a"}', values: 0x59 1 0x60}
      - {series: 'streamgauge_requests_in_flight{pod="a", phase="waiting"}', values: 0x55 1x4 0x60}
      - {series: 'streamgauge_requests_total{pod="a", outcome="completed"}', values: 5x60 6x59}
      - {series: 'streamgauge_upstream_hung{pod="b"}', values: 0x59 1 0x60}
      - {series: 'streamgauge_requests_in_flight{pod="b", phase="waiting"}', values: 0x55 9x4 0x60}
      - {series: 'streamgauge_requests_total{pod="b", outcome="completed"}', values: 5x60 14x59}
    promql_expr_test: *no_alert

  - name: a cold start under traffic pages nobody, whether it takes 159 seconds or 9 minutes
    interval: 15s
    input_series:
      - {series: 'streamgauge_requests_total{pod="a", model="a", outcome="upstream_error", code="502"}', values: 0+15x10 159x109}
      - {series: 'streamgauge_requests_total{pod="a", model="a", outcome="completed", code="200"}', values: 0x10 6+15x109}
      - {series: 'streamgauge_slo_requests_total{pod="a", model="a", result="failed"}', values: 0+15x10 159x109}
      - {series: 'streamgauge_slo_requests_total{pod="a", model="a", result="good"}', values: 0x10 6+15x109}
      - {series: 'streamgauge_requests_total{pod="b", model="b", outcome="upstream_error", code="502"}', values: 0+15x36 540x83}
      - {series: 'streamgauge_requests_total{pod="b", model="b", outcome="completed", code="200"}', values: 0x36 15+15x83}
      # This engine takes connections while it loads, as Ollama does.
      - {series: 'streamgauge_upstream_hung{pod="c"}', values: 0x3 1x32 0x83}
      - {series: 'streamgauge_requests_in_flight{pod="c", phase="waiting"}', values: 9x36 0x83}
      - {series: 'streamgauge_requests_total{pod="c", outcome="completed"}', values: 0x36 9x83}
      # This one had served before, and was restarted behind its proxy.
      - {series: 'streamgauge_requests_total{pod="d", model="d", outcome="upstream_error", code="502"}', values: 0x59 15+15x9 159x50}
      - {series: 'streamgauge_requests_total{pod="d", model="d", outcome="completed", code="200"}', values: 0+15x59 885x9 891+15x50}
    promql_expr_test: *no_page

  - name: an engine that never starts pages in the end
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{pod="a", outcome="upstream_error"}', values: 0+10x15}
    alert_rule_test:
      - {alertname: StreamgaugeUpstreamDown, eval_time: 14m}
      - alertname: StreamgaugeUpstreamDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, pod: a}
            exp_annotations:
              summary: The proxy cannot reach its inference server.
              description: 100% of requests through a get no connection or a broken one.

  - name: 450 of 488 callers giving up in 20 minutes pages with no SLO, and so does an outage
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{pod="a", model="m", outcome="cancelled", code="none"}', values: 0+22.5x20}
      - {series: 'streamgauge_requests_total{pod="a", model="m", outcome="completed", code="200"}', values: 0+1.9x20}
      - {series: 'streamgauge_harmless_cancellations_total{pod="a", model="m"}', values: 0x20}
      - {series: 'streamgauge_requests_total{pod="b", model="broken", outcome="http_error", code="500"}', values: 0+60x20}
      - {series: 'streamgauge_requests_total{pod="b", model="broken", outcome="completed", code="200"}', values: 50x20}
    alert_rule_test:
      - {alertname: StreamgaugeCallersLetDown, eval_time: 5m}
      - alertname: StreamgaugeCallersLetDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, model: m}
            exp_annotations:
              summary: Callers give up or get errors in numbers.
              description: 92.21% of requests for m are abandoned or fail.
          - exp_labels: {severity: critical, model: broken}
            exp_annotations:
              summary: Callers give up or get errors in numbers.
              description: 100% of requests for broken are abandoned or fail.

  - name: callers are let down though other traffic dwarfs them, or only one replica fails
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{pod="a", model="m", api="chat", outcome="completed", code="200"}', values: 50x9}
      - {series: 'streamgauge_requests_total{pod="a", model="m", api="chat", outcome="cancelled", code="none"}', values: 0+30x9}
      - {series: 'streamgauge_requests_total{pod="a", model="m", api="chat", outcome="incomplete", code="200"}', values: 0+30x9}
      - {series: 'streamgauge_requests_total{pod="a", model="m", api="chat", outcome="http_error", code="400"}', values: 0+900x9}
      - {series: 'streamgauge_requests_total{pod="a", model="m", api="embeddings", outcome="completed", code="200"}', values: 0+900x9}
      - {series: 'streamgauge_requests_total{pod="b", model="n", outcome="completed", code="200"}', values: 0+240x9}
      - {series: 'streamgauge_requests_total{pod="c", model="n", outcome="completed", code="200"}', values: 50x9}
      - {series: 'streamgauge_requests_total{pod="c", model="n", outcome="http_error", code="500"}', values: 0+60x9}
    alert_rule_test:
      - alertname: StreamgaugeCallersLetDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, model: m, api: chat}
            exp_annotations:
              summary: Callers give up or get errors in numbers.
              description: 100% of requests for m are abandoned or fail.
          - exp_labels: {severity: critical, model: n, pod: c}
            exp_annotations:
              summary: Callers give up or get errors in numbers.
              description: 100% of requests for n on c are abandoned or fail.

  - name: fewer callers giving up, or empty replies, warn
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{model="m", outcome="completed", code="200"}', values: 0+480x30}
      - {series: 'streamgauge_requests_total{model="m", outcome="cancelled", code="none"}', values: 0+60x30}
      - {series: 'streamgauge_requests_total{model="m", outcome="empty", code="200"}', values: 0+60x30}
      - {series: 'streamgauge_requests_total{model="usual", outcome="completed", code="200"}', values: 0+540x30}
      - {series: 'streamgauge_requests_total{model="usual", outcome="cancelled", code="200"}', values: 0+60x30}
    promql_expr_test: *no_page
    alert_rule_test:
      - {alertname: StreamgaugeHighUnansweredRatio, eval_time: 15m}
      - alertname: StreamgaugeHighUnansweredRatio
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: Over 15% of requests are abandoned or come back empty.
              description: 20% of requests for m get no answer.

  - name: an editor's cancellations, a stopped batch, mistakes, missing done signals and unknown results page nobody
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{model="editor", outcome="cancelled", code="200"}', values: 0+800x30}
      - {series: 'streamgauge_harmless_cancellations_total{model="editor"}', values: 0+700x30}
      - {series: 'streamgauge_requests_total{model="editor", outcome="completed", code="200"}', values: 0+200x30}
      - {series: 'streamgauge_requests_total{model="batch", outcome="cancelled", code="none"}', values: 0x9 500x20}
      - {series: 'streamgauge_requests_total{model="misused", outcome="http_error", code="400"}', values: 0+60x30}
      - {series: 'streamgauge_requests_total{model="no done", outcome="incomplete", code="200"}', values: 0+60x30}
      - {series: 'streamgauge_requests_total{model="quiet", outcome="cancelled", code="none"}', values: 0+1x30}
      - {series: 'streamgauge_slo_requests_total{model="m", result="unknown"}', values: 0+900x30}
      - {series: 'streamgauge_slo_requests_total{model="m", result="failed"}', values: 0+1x30}
    promql_expr_test: *no_page

  - name: a new pod at an old proxy's address is not a proxy that is down
    interval: 1m
    input_series:
      - {series: 'streamgauge_build_info{job="j", instance="a:9800", pod="old"}', values: 1 stale}
      - {series: 'up{job="j", instance="a:9800", pod="old"}', values: 1 stale}
      - {series: 'up{job="j", instance="a:9800", pod="new"}', values: _ _ 0x9}
    alert_rule_test:
      - {alertname: StreamgaugeProxyDown, eval_time: 10m}

  - name: output tokens are progress where no histogram is stored
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_in_flight{pod="a", phase="waiting"}', values: 4x17}
      - {series: 'streamgauge_output_tokens_total{pod="a", team="t"}', values: 0+500x17}
    alert_rule_test:
      - {alertname: StreamgaugeNoProgress, eval_time: 17m}

  # Samples drift against the evaluations, so that a window of 2 minutes would at times hold only one.
  - name: at about one sample a minute, an outage goes on firing and a busy server stays quiet
    interval: 65s
    input_series:
      - {series: 'streamgauge_requests_total{pod="down", outcome="completed"}', values: 50x20}
      - {series: 'streamgauge_requests_total{pod="down", outcome="upstream_error"}', values: 0+10x20}
      - {series: 'streamgauge_requests_in_flight{pod="busy", phase="waiting"}', values: 4x20}
      - {series: 'streamgauge_requests_total{pod="busy", outcome="completed"}', values: 0+10x20}
    promql_expr_test:
      - expr: sum by (alertname) (count_over_time(ALERTS{severity="critical"}[12m30s]))
        eval_time: 20m
        exp_samples: [{labels: '{alertname="StreamgaugeUpstreamDown"}', value: 13}]

  # The proxy shows a scraper each new series at 0 once.
  - name: the first misses of a new label set burn the budget, and a restart does not erase the earlier ones
    interval: 1m
    input_series:
      - {series: 'streamgauge_slo_requests_total{pod="a", model="m", team="x", result="good"}', values: _x9 0 30x10}
      - {series: 'streamgauge_slo_requests_total{pod="a", model="m", team="y", result="slow"}', values: _x9 0 10x10}
      - {series: 'streamgauge_slo_requests_total{pod="b", model="restarted", result="slow"}', values: 0 100x8 0x10}
    promql_expr_test:
      - expr: sum(model:streamgauge_slo_misses:ratio_rate1h{model="restarted"})
        eval_time: 20m
        exp_samples: [{labels: "{}", value: 1}]
    alert_rule_test:
      - alertname: StreamgaugeSloFastBurn
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, model: m}
            exp_annotations:
              summary: A 30-day SLO budget would be spent in about two days.
              description: 25% of requests for m were slow or failed over 1h, which is over 14.4 times the budget.
