{{/* Not empty if the sidecar is a tap. */}}
{{- define "streamgauge.isTap" -}}
{{- if eq (.Values.sidecar.mode | default "proxy") "tap" }}yes{{ end }}
{{- end }}

{{/* Not empty if a tap in a pod takes this flag. A test compares the list with the binary's. */}}
{{- define "streamgauge.isTapFlag" -}}
{{- $flags := list "port" "admin-listen" "log-level" "tokenizer" "tokenizer-optional" "tokenizer-key" "request-log"
  "otlp-endpoint" "instance" "scope" "no-conversations" "route" "slo" "stall-after" "hang-after" "max-models" "label"
  "max-label-values" "metrics" "buckets" "accept-missing-done" }}
{{- if has (splitList "=" . | first | trimPrefix "--") $flags }}yes{{ end }}
{{- end }}

{{/* A tap that exits would make its pod unready, so what it would refuse is refused here. */}}
{{- define "streamgauge.checkTap" -}}
{{- range .Values.extraArgs }}
  {{- $name := regexFind "^--[^=]+" . }}
  {{- if and $name (not (include "streamgauge.isTapFlag" $name)) }}
    {{- fail (printf "extraArgs: a tap in a pod takes no %s; remove it, or set sidecar.mode to proxy" $name) }}
  {{- end }}
{{- end }}
{{- if ne (include "streamgauge.hangAction" .) "none" }}
  {{- fail "a tap never acts on its pod; set hang.action to none, or sidecar.mode to proxy" }}
{{- end }}
{{- if or .Values.sidecar.upstreamServerName .Values.sidecar.upstreamCA }}
  {{- fail "a tap can't read TLS; set sidecar.mode to proxy" }}
{{- end }}
{{- end }}

{{/* As JSON. A container's capabilities take effect only for root. */}}
{{- define "streamgauge.tapSecurityContext" -}}
{{- $context := include "streamgauge.securityContext" . | fromJson }}
{{- $_ := set $context "runAsUser" 0 }}
{{- $_ = set $context "runAsNonRoot" false }}
{{- set $context "capabilities" (dict "drop" (list "ALL") "add" (list "NET_RAW")) | toJson }}
{{- end }}
