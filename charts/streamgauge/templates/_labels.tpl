{{/*
The --label flags, as a JSON list. The proxy exits on a label that it refuses, which would keep the engine's pod from
being ready, so the rules of src/observe/label are repeated here. A test compares the two.
*/}}
{{- define "streamgauge.labelFlags" -}}
{{- $takenNames := list "model" "api" "stream" "outcome" "code" "source" "result" "phase" "reason" "version" "input" "le"
  "quantile" "vmrange" "job" "instance" "pod" "namespace" "container" "service" "endpoint" "alertname" "severity" }}
{{- $promptKeys := list "prompt" "text" "input_ids" "input" "inputs" "content" "texts" "documents" "items" "text_2" "data_2"
  "messages" "message" "system" "instructions" "contents" "systemInstruction" "system_instruction" "preamble" "chat_history"
  "query" "queries" "text_1" "data_1" "text_input" "token_ids" "prompt_embeds" "suffix" "input_prefix" "input_suffix"
  "input_extra" "prediction" "tools" "functions" "template" "images" "image_data" "audio_data" "file" "ref_text" }}
{{- $measuredPaths := list "model" "stream" "echo" "n" "n_cmpl" "sampling_params.n" "generationConfig.candidateCount"
  "parameters" "parameters.return_full_text" "kv_transfer_params.do_remote_decode"
  "sampling_params.extra_args.kv_transfer_params.do_remote_decode" }}
{{- $credential := "(?i)(authorization|cookie|apikey|token|secret|password|passwd|passphrase|credentials?|jwt|assertion|signature)([-_.]|$)|(key|auth|oidc-data|websocket-protocol)$" }}
{{- $flags := list }}
{{- $sources := list }}
{{- range $name, $source := .Values.requestLabels }}
  {{- $path := ternary (trimPrefix "body:" $source) "" (hasPrefix "body:" $source) }}
  {{- if has $name $takenNames }}
    {{- fail (printf "requestLabels.%s: streamgauge or Prometheus has that label; call it client_%s" $name $name) }}
  {{- else if has (first (splitList "." $path)) $promptKeys }}
    {{- fail (printf "requestLabels.%s: that field holds the prompt; use one such as body:user" $name) }}
  {{- else if has $path $measuredPaths }}
    {{- fail (printf "requestLabels.%s: that field is measured already; remove the label" $name) }}
  {{- else if and (ne $source "api-key") (regexMatch $credential $source) }}
    {{- fail (printf "requestLabels.%s: that may hold a credential; use api-key for a fingerprint" $name) }}
  {{- else if has (lower $source) $sources }}
    {{- fail (printf "requestLabels.%s: another label has the same source; remove one" $name) }}
  {{- end }}
  {{- $sources = append $sources (lower $source) }}
  {{- $flags = append $flags (printf "--label=%s=%s" $name $source) }}
{{- end }}
{{- toJson $flags }}
{{- end }}
