# Written by dashboards/generate.py. docs/runbook.md says what to do about each alert.
# dashboards/generator/promql.py explains the long form of each rate.
groups:
  - name: streamgauge.rules
    rules:
      - record: model:streamgauge_requests:rate5m
        expr: |-
          sum by (namespace, model) (
            (
              (last_over_time(streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech"}[5m]) unless streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech"} offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech"}[5m])
          )
      - record: model:streamgauge_failures:rate5m
        expr: |-
          sum by (namespace, model) (sum by (namespace, model, outcome) (
            (
              (last_over_time(streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech", outcome=~"incomplete|stream_error|malformed|upstream_error|timeout"}[5m]) unless streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech", outcome=~"incomplete|stream_error|malformed|upstream_error|timeout"} offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech", outcome=~"incomplete|stream_error|malformed|upstream_error|timeout"}[5m])
          )
          or sum by (namespace, model, outcome) (
            (
              (last_over_time(streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech", outcome="http_error", code=~"408|424|429|5.."}[5m]) unless streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech", outcome="http_error", code=~"408|424|429|5.."} offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech", outcome="http_error", code=~"408|424|429|5.."}[5m])
          ))
          or 0 * model:streamgauge_requests:rate5m
      - record: model:streamgauge_output_tokens:rate5m
        expr: |-
          sum by (namespace, model) (
            (
              (last_over_time(streamgauge_output_tokens_total[5m]) unless streamgauge_output_tokens_total offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_output_tokens_total[5m])
          )
      - record: model:streamgauge_ttft_seconds:p95_5m
        expr: |-
          histogram_quantile(0.95, sum by (namespace, model) (
            (
              (last_over_time(streamgauge_ttft_seconds[5m]) unless streamgauge_ttft_seconds offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_ttft_seconds[5m])
          ))
          or histogram_quantile(0.95, sum by (le, namespace, model) (
            (
              (last_over_time(streamgauge_ttft_seconds_bucket[5m]) unless streamgauge_ttft_seconds_bucket offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_ttft_seconds_bucket[5m])
          ))
      - record: model:streamgauge_itl_seconds:p95_5m
        expr: |-
          histogram_quantile(0.95, sum by (namespace, model) (
            (
              (last_over_time(streamgauge_itl_seconds[5m]) unless streamgauge_itl_seconds offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_itl_seconds[5m])
          ))
          or histogram_quantile(0.95, sum by (le, namespace, model) (
            (
              (last_over_time(streamgauge_itl_seconds_bucket[5m]) unless streamgauge_itl_seconds_bucket offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_itl_seconds_bucket[5m])
          ))
      - record: model:streamgauge_e2el_seconds:p95_5m
        expr: |-
          histogram_quantile(0.95, sum by (namespace, model) (
            (
              (last_over_time(streamgauge_e2el_seconds[5m]) unless streamgauge_e2el_seconds offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_e2el_seconds[5m])
          ))
          or histogram_quantile(0.95, sum by (le, namespace, model) (
            (
              (last_over_time(streamgauge_e2el_seconds_bucket[5m]) unless streamgauge_e2el_seconds_bucket offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_e2el_seconds_bucket[5m])
          ))
      - record: model:streamgauge_cached_input_tokens:ratio_rate5m
        expr: |-
          sum by (namespace, model) (
            (
              (last_over_time(streamgauge_cached_input_tokens_total[5m]) unless streamgauge_cached_input_tokens_total offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_cached_input_tokens_total[5m])
          )
          / sum by (namespace, model) (
            (
              (last_over_time(streamgauge_cache_reported_input_tokens_total[5m]) unless streamgauge_cache_reported_input_tokens_total offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_cache_reported_input_tokens_total[5m])
          )
      - record: model:streamgauge_interrupted_seconds:rate5m
        expr: |-
          sum by (namespace, model) (
            (
              (last_over_time(streamgauge_interrupted_seconds_total{api!~"embeddings|rerank|classify|transcription|speech"}[5m]) unless streamgauge_interrupted_seconds_total{api!~"embeddings|rerank|classify|transcription|speech"} offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_interrupted_seconds_total{api!~"embeddings|rerank|classify|transcription|speech"}[5m])
          )
      - record: pod:streamgauge_ttft_seconds:p95_5m
        expr: |-
          histogram_quantile(0.95, sum by (namespace, pod, instance, model) (
            (
              (last_over_time(streamgauge_ttft_seconds[5m]) unless streamgauge_ttft_seconds offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_ttft_seconds[5m])
          ))
          or histogram_quantile(0.95, sum by (le, namespace, pod, instance, model) (
            (
              (last_over_time(streamgauge_ttft_seconds_bucket[5m]) unless streamgauge_ttft_seconds_bucket offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_ttft_seconds_bucket[5m])
          ))
      - record: pod:streamgauge_requests_in_flight:avg5m
        expr: |-
          sum by (namespace, pod, instance, model) (avg_over_time(streamgauge_requests_in_flight[5m]))
      - record: api:streamgauge_other_outcomes:rate5m
        expr: |-
          sum by (namespace, model, api, outcome, code) (
            (
              (last_over_time(streamgauge_requests_total{api=~"embeddings|rerank|classify|transcription|speech"}[5m]) unless streamgauge_requests_total{api=~"embeddings|rerank|classify|transcription|speech"} offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_requests_total{api=~"embeddings|rerank|classify|transcription|speech"}[5m])
          )
          or label_replace(sum by (namespace, model, outcome, code) (
            (
              (last_over_time(streamgauge_prefill_legs_total[5m]) unless streamgauge_prefill_legs_total offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_prefill_legs_total[5m])
          ), "api", "prefill_leg", "", "")
      - record: api:streamgauge_other_requests:rate5m
        expr: |-
          sum by (namespace, model, api) (api:streamgauge_other_outcomes:rate5m)
      - record: api:streamgauge_other_failures:rate5m
        expr: |-
          sum by (namespace, model, api) (api:streamgauge_other_outcomes:rate5m{outcome=~"incomplete|stream_error|malformed|upstream_error|timeout"}
          or api:streamgauge_other_outcomes:rate5m{outcome="http_error", code=~"408|424|429|5.."})
          or 0 * api:streamgauge_other_requests:rate5m
  - name: streamgauge.slo
    rules:
      - record: streamgauge:slo_target:ratio
        expr: |-
          vector(0.99)
      - record: model:streamgauge_slo_misses:ratio_rate5m
        expr: |-
          (sum by (namespace, model) (
            (
              (last_over_time(streamgauge_slo_requests_total{result!="good"}[5m]) unless streamgauge_slo_requests_total{result!="good"} offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
              or (streamgauge_slo_requests_total{result!="good"} unless streamgauge_slo_requests_total{result!="good"} offset 5m)
              and count_over_time(streamgauge_slo_requests_total{result!="good"}[5m]) < on (job, instance, namespace, pod) group_left () min by (job, instance, namespace, pod) (count_over_time(streamgauge_build_info[5m]))
            ) unless resets(streamgauge_slo_requests_total{result!="good"}[5m]) > 0
            or increase(streamgauge_slo_requests_total{result!="good"}[5m])
          ) or 0 * sum by (namespace, model) (
            (
              (last_over_time(streamgauge_slo_requests_total[5m]) unless streamgauge_slo_requests_total offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
              or (streamgauge_slo_requests_total unless streamgauge_slo_requests_total offset 5m)
              and count_over_time(streamgauge_slo_requests_total[5m]) < on (job, instance, namespace, pod) group_left () min by (job, instance, namespace, pod) (count_over_time(streamgauge_build_info[5m]))
            ) unless resets(streamgauge_slo_requests_total[5m]) > 0
            or increase(streamgauge_slo_requests_total[5m])
          )) / sum by (namespace, model) (
            (
              (last_over_time(streamgauge_slo_requests_total[5m]) unless streamgauge_slo_requests_total offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
              or (streamgauge_slo_requests_total unless streamgauge_slo_requests_total offset 5m)
              and count_over_time(streamgauge_slo_requests_total[5m]) < on (job, instance, namespace, pod) group_left () min by (job, instance, namespace, pod) (count_over_time(streamgauge_build_info[5m]))
            ) unless resets(streamgauge_slo_requests_total[5m]) > 0
            or increase(streamgauge_slo_requests_total[5m])
          )
      - record: model:streamgauge_slo_misses:ratio_rate30m
        expr: |-
          (sum by (namespace, model) (
            (
              (last_over_time(streamgauge_slo_requests_total{result!="good"}[30m]) unless streamgauge_slo_requests_total{result!="good"} offset 30m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 30m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[30m]) unless streamgauge_build_info offset 30m)
                or time() - last_over_time(process_start_time_seconds[30m]) < 1800 + 60
              )
              or (streamgauge_slo_requests_total{result!="good"} unless streamgauge_slo_requests_total{result!="good"} offset 30m)
              and count_over_time(streamgauge_slo_requests_total{result!="good"}[30m]) < on (job, instance, namespace, pod) group_left () min by (job, instance, namespace, pod) (count_over_time(streamgauge_build_info[30m]))
            ) unless resets(streamgauge_slo_requests_total{result!="good"}[30m]) > 0
            or increase(streamgauge_slo_requests_total{result!="good"}[30m])
          ) or 0 * sum by (namespace, model) (
            (
              (last_over_time(streamgauge_slo_requests_total[30m]) unless streamgauge_slo_requests_total offset 30m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 30m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[30m]) unless streamgauge_build_info offset 30m)
                or time() - last_over_time(process_start_time_seconds[30m]) < 1800 + 60
              )
              or (streamgauge_slo_requests_total unless streamgauge_slo_requests_total offset 30m)
              and count_over_time(streamgauge_slo_requests_total[30m]) < on (job, instance, namespace, pod) group_left () min by (job, instance, namespace, pod) (count_over_time(streamgauge_build_info[30m]))
            ) unless resets(streamgauge_slo_requests_total[30m]) > 0
            or increase(streamgauge_slo_requests_total[30m])
          )) / sum by (namespace, model) (
            (
              (last_over_time(streamgauge_slo_requests_total[30m]) unless streamgauge_slo_requests_total offset 30m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 30m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[30m]) unless streamgauge_build_info offset 30m)
                or time() - last_over_time(process_start_time_seconds[30m]) < 1800 + 60
              )
              or (streamgauge_slo_requests_total unless streamgauge_slo_requests_total offset 30m)
              and count_over_time(streamgauge_slo_requests_total[30m]) < on (job, instance, namespace, pod) group_left () min by (job, instance, namespace, pod) (count_over_time(streamgauge_build_info[30m]))
            ) unless resets(streamgauge_slo_requests_total[30m]) > 0
            or increase(streamgauge_slo_requests_total[30m])
          )
      - record: model:streamgauge_slo_misses:ratio_rate1h
        expr: |-
          (sum by (namespace, model) (
            (
              (last_over_time(streamgauge_slo_requests_total{result!="good"}[1h]) unless streamgauge_slo_requests_total{result!="good"} offset 1h)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 1h == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[1h]) unless streamgauge_build_info offset 1h)
                or time() - last_over_time(process_start_time_seconds[1h]) < 3600 + 60
              )
              or (streamgauge_slo_requests_total{result!="good"} unless streamgauge_slo_requests_total{result!="good"} offset 1h)
              and count_over_time(streamgauge_slo_requests_total{result!="good"}[1h]) < on (job, instance, namespace, pod) group_left () min by (job, instance, namespace, pod) (count_over_time(streamgauge_build_info[1h]))
            ) unless resets(streamgauge_slo_requests_total{result!="good"}[1h]) > 0
            or increase(streamgauge_slo_requests_total{result!="good"}[1h])
          ) or 0 * sum by (namespace, model) (
            (
              (last_over_time(streamgauge_slo_requests_total[1h]) unless streamgauge_slo_requests_total offset 1h)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 1h == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[1h]) unless streamgauge_build_info offset 1h)
                or time() - last_over_time(process_start_time_seconds[1h]) < 3600 + 60
              )
              or (streamgauge_slo_requests_total unless streamgauge_slo_requests_total offset 1h)
              and count_over_time(streamgauge_slo_requests_total[1h]) < on (job, instance, namespace, pod) group_left () min by (job, instance, namespace, pod) (count_over_time(streamgauge_build_info[1h]))
            ) unless resets(streamgauge_slo_requests_total[1h]) > 0
            or increase(streamgauge_slo_requests_total[1h])
          )) / sum by (namespace, model) (
            (
              (last_over_time(streamgauge_slo_requests_total[1h]) unless streamgauge_slo_requests_total offset 1h)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 1h == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[1h]) unless streamgauge_build_info offset 1h)
                or time() - last_over_time(process_start_time_seconds[1h]) < 3600 + 60
              )
              or (streamgauge_slo_requests_total unless streamgauge_slo_requests_total offset 1h)
              and count_over_time(streamgauge_slo_requests_total[1h]) < on (job, instance, namespace, pod) group_left () min by (job, instance, namespace, pod) (count_over_time(streamgauge_build_info[1h]))
            ) unless resets(streamgauge_slo_requests_total[1h]) > 0
            or increase(streamgauge_slo_requests_total[1h])
          )
      - record: model:streamgauge_slo_misses:ratio_rate6h
        expr: |-
          (sum by (namespace, model) (
            (
              (last_over_time(streamgauge_slo_requests_total{result!="good"}[6h]) unless streamgauge_slo_requests_total{result!="good"} offset 6h)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 6h == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[6h]) unless streamgauge_build_info offset 6h)
                or time() - last_over_time(process_start_time_seconds[6h]) < 21600 + 60
              )
              or (streamgauge_slo_requests_total{result!="good"} unless streamgauge_slo_requests_total{result!="good"} offset 6h)
              and count_over_time(streamgauge_slo_requests_total{result!="good"}[6h]) < on (job, instance, namespace, pod) group_left () min by (job, instance, namespace, pod) (count_over_time(streamgauge_build_info[6h]))
            ) unless resets(streamgauge_slo_requests_total{result!="good"}[6h]) > 0
            or increase(streamgauge_slo_requests_total{result!="good"}[6h])
          ) or 0 * sum by (namespace, model) (
            (
              (last_over_time(streamgauge_slo_requests_total[6h]) unless streamgauge_slo_requests_total offset 6h)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 6h == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[6h]) unless streamgauge_build_info offset 6h)
                or time() - last_over_time(process_start_time_seconds[6h]) < 21600 + 60
              )
              or (streamgauge_slo_requests_total unless streamgauge_slo_requests_total offset 6h)
              and count_over_time(streamgauge_slo_requests_total[6h]) < on (job, instance, namespace, pod) group_left () min by (job, instance, namespace, pod) (count_over_time(streamgauge_build_info[6h]))
            ) unless resets(streamgauge_slo_requests_total[6h]) > 0
            or increase(streamgauge_slo_requests_total[6h])
          )) / sum by (namespace, model) (
            (
              (last_over_time(streamgauge_slo_requests_total[6h]) unless streamgauge_slo_requests_total offset 6h)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 6h == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[6h]) unless streamgauge_build_info offset 6h)
                or time() - last_over_time(process_start_time_seconds[6h]) < 21600 + 60
              )
              or (streamgauge_slo_requests_total unless streamgauge_slo_requests_total offset 6h)
              and count_over_time(streamgauge_slo_requests_total[6h]) < on (job, instance, namespace, pod) group_left () min by (job, instance, namespace, pod) (count_over_time(streamgauge_build_info[6h]))
            ) unless resets(streamgauge_slo_requests_total[6h]) > 0
            or increase(streamgauge_slo_requests_total[6h])
          )
      - alert: StreamgaugeSloFastBurn
        expr: |-
          model:streamgauge_slo_misses:ratio_rate1h > 14.4 * (1 - scalar(max(streamgauge:slo_target:ratio)))
          and model:streamgauge_slo_misses:ratio_rate5m > 14.4 * (1 - scalar(max(streamgauge:slo_target:ratio)))
          and sum by (namespace, model) (
            (
              (last_over_time(streamgauge_slo_requests_total{result!="good"}[1h]) unless streamgauge_slo_requests_total{result!="good"} offset 1h)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 1h == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[1h]) unless streamgauge_build_info offset 1h)
                or time() - last_over_time(process_start_time_seconds[1h]) < 3600 + 60
              )
              or (streamgauge_slo_requests_total{result!="good"} unless streamgauge_slo_requests_total{result!="good"} offset 1h)
              and count_over_time(streamgauge_slo_requests_total{result!="good"}[1h]) < on (job, instance, namespace, pod) group_left () min by (job, instance, namespace, pod) (count_over_time(streamgauge_build_info[1h]))
            ) unless resets(streamgauge_slo_requests_total{result!="good"}[1h]) > 0
            or increase(streamgauge_slo_requests_total{result!="good"}[1h])
          ) >= 3
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "A 30-day SLO budget would be spent in about two days."
          description: "{{ $value | humanizePercentage }} of requests for {{ $labels.model }} were slow or failed over 1h, which is over 14.4 times the budget."
      - alert: StreamgaugeSloSlowBurn
        expr: |-
          model:streamgauge_slo_misses:ratio_rate6h > 6 * (1 - scalar(max(streamgauge:slo_target:ratio)))
          and model:streamgauge_slo_misses:ratio_rate30m > 6 * (1 - scalar(max(streamgauge:slo_target:ratio)))
          and sum by (namespace, model) (
            (
              (last_over_time(streamgauge_slo_requests_total{result!="good"}[6h]) unless streamgauge_slo_requests_total{result!="good"} offset 6h)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 6h == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[6h]) unless streamgauge_build_info offset 6h)
                or time() - last_over_time(process_start_time_seconds[6h]) < 21600 + 60
              )
              or (streamgauge_slo_requests_total{result!="good"} unless streamgauge_slo_requests_total{result!="good"} offset 6h)
              and count_over_time(streamgauge_slo_requests_total{result!="good"}[6h]) < on (job, instance, namespace, pod) group_left () min by (job, instance, namespace, pod) (count_over_time(streamgauge_build_info[6h]))
            ) unless resets(streamgauge_slo_requests_total{result!="good"}[6h]) > 0
            or increase(streamgauge_slo_requests_total{result!="good"}[6h])
          ) >= 3
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "A 30-day SLO budget would be spent in five days."
          description: "{{ $value | humanizePercentage }} of requests for {{ $labels.model }} were slow or failed over 6h, which is over 6 times the budget."
  - name: streamgauge.alerts
    rules:
      - alert: StreamgaugeUpstreamHung
        expr: |-
          max by (namespace, pod, instance) (max_over_time(streamgauge_upstream_hung[5m])) == 1
        for: 0s
        labels:
          severity: critical
        annotations:
          summary: "The server has stopped producing output."
          description: "Streamed requests on {{ or $labels.pod $labels.instance }} have waited for --hang-after with no output from any."
      - alert: StreamgaugeUpstreamDown
        expr: |-
          sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_requests_total{outcome="upstream_error"}[2m]) unless streamgauge_requests_total{outcome="upstream_error"} offset 2m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 2m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[2m]) unless streamgauge_build_info offset 2m)
                or time() - last_over_time(process_start_time_seconds[2m]) < 120 + 60
              )
            ) / (120)
            or rate(streamgauge_requests_total{outcome="upstream_error"}[2m])
          )
          / sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_requests_total[2m]) unless streamgauge_requests_total offset 2m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 2m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[2m]) unless streamgauge_build_info offset 2m)
                or time() - last_over_time(process_start_time_seconds[2m]) < 120 + 60
              )
            ) / (120)
            or rate(streamgauge_requests_total[2m])
          ) > 0.9
          or sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_prefill_legs_total{outcome="upstream_error"}[2m]) unless streamgauge_prefill_legs_total{outcome="upstream_error"} offset 2m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 2m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[2m]) unless streamgauge_build_info offset 2m)
                or time() - last_over_time(process_start_time_seconds[2m]) < 120 + 60
              )
            ) / (120)
            or rate(streamgauge_prefill_legs_total{outcome="upstream_error"}[2m])
          )
          / sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_prefill_legs_total[2m]) unless streamgauge_prefill_legs_total offset 2m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 2m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[2m]) unless streamgauge_build_info offset 2m)
                or time() - last_over_time(process_start_time_seconds[2m]) < 120 + 60
              )
            ) / (120)
            or rate(streamgauge_prefill_legs_total[2m])
          ) > 0.9
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "The proxy cannot reach its inference server."
          description: "{{ $value | humanizePercentage }} of requests through {{ or $labels.pod $labels.instance }} get no connection or a broken one."
      - alert: StreamgaugeNoProgress
        expr: |-
          (
            sum by (namespace, pod, instance) (max_over_time(streamgauge_requests_in_flight{phase="waiting"}[2m])) > 0
            unless sum by (namespace, pod, instance) (
              (
                (last_over_time(streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech", outcome="completed"}[2m]) unless streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech", outcome="completed"} offset 2m)
                and on (job, instance, namespace, pod) (
                  streamgauge_build_info offset 2m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[2m]) unless streamgauge_build_info offset 2m)
                  or time() - last_over_time(process_start_time_seconds[2m]) < 120 + 60
                )
              ) / (120)
              or rate(streamgauge_requests_total{api!~"embeddings|rerank|classify|transcription|speech", outcome="completed"}[2m])
            ) > 0
            unless sum by (namespace, pod, instance) (
              (
                (last_over_time(streamgauge_output_tokens_total[2m]) unless streamgauge_output_tokens_total offset 2m)
                and on (job, instance, namespace, pod) (
                  streamgauge_build_info offset 2m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[2m]) unless streamgauge_build_info offset 2m)
                  or time() - last_over_time(process_start_time_seconds[2m]) < 120 + 60
                )
              ) / (120)
              or rate(streamgauge_output_tokens_total[2m])
            ) > 0
            unless (
              sum by (namespace, pod, instance) (
                (
                  (last_over_time(streamgauge_event_gap_seconds_count[2m]) unless streamgauge_event_gap_seconds_count offset 2m)
                  and on (job, instance, namespace, pod) (
                    streamgauge_build_info offset 2m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[2m]) unless streamgauge_build_info offset 2m)
                    or time() - last_over_time(process_start_time_seconds[2m]) < 120 + 60
                  )
                ) / (120)
                or rate(streamgauge_event_gap_seconds_count[2m])
              ) > 0
              or (histogram_quantile(1, sum by (namespace, pod, instance) (
                (
                  (last_over_time(streamgauge_event_gap_seconds[2m]) unless streamgauge_event_gap_seconds offset 2m)
                  and on (job, instance, namespace, pod) (
                    streamgauge_build_info offset 2m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[2m]) unless streamgauge_build_info offset 2m)
                    or time() - last_over_time(process_start_time_seconds[2m]) < 120 + 60
                  )
                ) / (120)
                or rate(streamgauge_event_gap_seconds[2m])
              ))) >= 0
            )
          ) or (
            sum by (namespace, pod, instance, api) (max_over_time(streamgauge_other_requests_in_flight{api!="transcription", phase="waiting"}[2m])) > 0
            unless sum by (namespace, pod, instance, api) (
              (
                (last_over_time(streamgauge_requests_total{outcome="completed"}[2m]) unless streamgauge_requests_total{outcome="completed"} offset 2m)
                and on (job, instance, namespace, pod) (
                  streamgauge_build_info offset 2m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[2m]) unless streamgauge_build_info offset 2m)
                  or time() - last_over_time(process_start_time_seconds[2m]) < 120 + 60
                )
              ) / (120)
              or rate(streamgauge_requests_total{outcome="completed"}[2m])
            ) > 0
            unless sum by (namespace, pod, instance, api) (
              (
                (last_over_time(streamgauge_prefill_legs_total{outcome=~"completed|empty"}[2m]) unless streamgauge_prefill_legs_total{outcome=~"completed|empty"} offset 2m)
                and on (job, instance, namespace, pod) (
                  streamgauge_build_info offset 2m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[2m]) unless streamgauge_build_info offset 2m)
                  or time() - last_over_time(process_start_time_seconds[2m]) < 120 + 60
                )
              ) / (120)
              or rate(streamgauge_prefill_legs_total{outcome=~"completed|empty"}[2m])
            ) > 0
          )
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "The server accepts requests and produces nothing."
          description: "{{ $value }} requests on {{ or $labels.pod $labels.instance }} are waiting, and none there has had output for 10 minutes."
      - alert: StreamgaugeStreamsStalled
        expr: |-
          sum by (namespace, pod, instance, model) (streamgauge_requests_stalled{phase="generating"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Streams have gone silent part way through."
          description: "{{ $value }} streams of {{ $labels.model }} on {{ or $labels.pod $labels.instance }} have been silent for longer than --stall-after."
      - alert: StreamgaugeHighFailureRatio
        expr: |-
          model:streamgauge_failures:rate5m / model:streamgauge_requests:rate5m > 0.05
          and model:streamgauge_failures:rate5m * 300 >= 3
          or api:streamgauge_other_failures:rate5m / api:streamgauge_other_requests:rate5m > 0.05
          and api:streamgauge_other_failures:rate5m * 300 >= 3
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Over 5% of inference requests fail."
          description: "{{ $value | humanizePercentage }} of {{ with $labels.api }}{{ . }} {{ end }}requests for {{ $labels.model }} are failing."
      - alert: StreamgaugeOtherPathsFailing
        expr: |-
          sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_passthrough_requests_total{code=~"408|424|429|5.."}[5m]) unless streamgauge_passthrough_requests_total{code=~"408|424|429|5.."} offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_passthrough_requests_total{code=~"408|424|429|5.."}[5m])
          ) / sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_passthrough_requests_total[5m]) unless streamgauge_passthrough_requests_total offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_passthrough_requests_total[5m])
          ) > 0.05
          and sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_passthrough_requests_total{code=~"408|424|429|5.."}[5m]) unless streamgauge_passthrough_requests_total{code=~"408|424|429|5.."} offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_passthrough_requests_total{code=~"408|424|429|5.."}[5m])
          ) * 300 >= 3
          or (sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_passthrough_requests_total{code=~"408|424|429|5.."}[5m]) unless streamgauge_passthrough_requests_total{code=~"408|424|429|5.."} offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_passthrough_requests_total{code=~"408|424|429|5.."}[5m])
          ) - sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_passthrough_monitoring_requests_total{code=~"408|424|429|5.."}[5m]) unless streamgauge_passthrough_monitoring_requests_total{code=~"408|424|429|5.."} offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_passthrough_monitoring_requests_total{code=~"408|424|429|5.."}[5m])
          )
          or sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_passthrough_requests_total{code=~"408|424|429|5.."}[5m]) unless streamgauge_passthrough_requests_total{code=~"408|424|429|5.."} offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_passthrough_requests_total{code=~"408|424|429|5.."}[5m])
          )) / (sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_passthrough_requests_total[5m]) unless streamgauge_passthrough_requests_total offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_passthrough_requests_total[5m])
          ) - sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_passthrough_monitoring_requests_total[5m]) unless streamgauge_passthrough_monitoring_requests_total offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_passthrough_monitoring_requests_total[5m])
          )
          or sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_passthrough_requests_total[5m]) unless streamgauge_passthrough_requests_total offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_passthrough_requests_total[5m])
          )) > 0.05
          and (sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_passthrough_requests_total{code=~"408|424|429|5.."}[5m]) unless streamgauge_passthrough_requests_total{code=~"408|424|429|5.."} offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_passthrough_requests_total{code=~"408|424|429|5.."}[5m])
          ) - sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_passthrough_monitoring_requests_total{code=~"408|424|429|5.."}[5m]) unless streamgauge_passthrough_monitoring_requests_total{code=~"408|424|429|5.."} offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_passthrough_monitoring_requests_total{code=~"408|424|429|5.."}[5m])
          )
          or sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_passthrough_requests_total{code=~"408|424|429|5.."}[5m]) unless streamgauge_passthrough_requests_total{code=~"408|424|429|5.."} offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_passthrough_requests_total{code=~"408|424|429|5.."}[5m])
          )) * 300 >= 3
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: "Over 5% of the requests that are not measured fail."
          description: "{{ $value | humanizePercentage }} of requests to other paths through {{ or $labels.pod $labels.instance }} are failing."
      - alert: StreamgaugeProxyOverloaded
        expr: |-
          sum by (namespace, pod, instance) (
            (
              (last_over_time(streamgauge_overload_refusals_total[2m]) unless streamgauge_overload_refusals_total offset 2m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 2m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[2m]) unless streamgauge_build_info offset 2m)
                or time() - last_over_time(process_start_time_seconds[2m]) < 120 + 60
              )
            ) / (120)
            or rate(streamgauge_overload_refusals_total[2m])
          ) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "The proxy is at --max-connections, and answers 503."
          description: "{{ or $labels.pod $labels.instance }} refuses {{ $value | humanize }} requests a second."
      - alert: StreamgaugeProxyAddsDelay
        expr: |-
          (
            histogram_quantile(0.99, sum by (namespace, pod, instance) (
              (
                (last_over_time(streamgauge_added_delay_seconds[5m]) unless streamgauge_added_delay_seconds offset 5m)
                and on (job, instance, namespace, pod) (
                  streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                  or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
                )
              ) / (300)
              or rate(streamgauge_added_delay_seconds[5m])
            ))
            or histogram_quantile(0.99, sum by (le, namespace, pod, instance) (
              (
                (last_over_time(streamgauge_added_delay_seconds_bucket[5m]) unless streamgauge_added_delay_seconds_bucket offset 5m)
                and on (job, instance, namespace, pod) (
                  streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                  or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
                )
              ) / (300)
              or rate(streamgauge_added_delay_seconds_bucket[5m])
            ))
          ) > 0.01
          and (
            sum by (namespace, pod, instance) (
              (
                (last_over_time(streamgauge_added_delay_seconds_count[5m]) unless streamgauge_added_delay_seconds_count offset 5m)
                and on (job, instance, namespace, pod) (
                  streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                  or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
                )
              ) / (300)
              or rate(streamgauge_added_delay_seconds_count[5m])
            ) >= 1
            or sum by (namespace, pod, instance) (
              (
                (last_over_time(streamgauge_output_tokens_total[5m]) unless streamgauge_output_tokens_total offset 5m)
                and on (job, instance, namespace, pod) (
                  streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                  or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
                )
              ) / (300)
              or rate(streamgauge_output_tokens_total[5m])
            ) >= 1
            or sum by (namespace, pod, instance) (
              (
                (last_over_time(streamgauge_requests_total[5m]) unless streamgauge_requests_total offset 5m)
                and on (job, instance, namespace, pod) (
                  streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                  or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
                )
              ) / (300)
              or rate(streamgauge_requests_total[5m])
            ) >= 1
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The proxy itself holds replies up, so the server looks slower than it is."
          description: "One piece in a hundred waits {{ $value | humanizeDuration }} or more in {{ or $labels.pod $labels.instance }}."
      - alert: StreamgaugeMeasurementsDropped
        expr: |-
          sum by (namespace, pod, instance, reason) (
            (
              (last_over_time(streamgauge_dropped_total[5m]) unless streamgauge_dropped_total offset 5m)
              and on (job, instance, namespace, pod) (
                streamgauge_build_info offset 5m == 1 unless on (job, instance, namespace, pod) (last_over_time(streamgauge_build_info[5m]) unless streamgauge_build_info offset 5m)
                or time() - last_over_time(process_start_time_seconds[5m]) < 300 + 60
              )
            ) / (300)
            or rate(streamgauge_dropped_total[5m])
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The proxy is giving up measurements. Traffic is not affected."
          description: "{{ or $labels.pod $labels.instance }} drops {{ $value | humanize }} measurements a second ({{ $labels.reason }})."
      - alert: StreamgaugeProxyDown
        expr: |-
          up == 0 and on (job, instance, namespace, pod) last_over_time(streamgauge_build_info[6h])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Prometheus cannot scrape a proxy, so the other alerts are blind to it."
          description: "{{ or $labels.pod $labels.instance }} has not answered a scrape for 5 minutes."
