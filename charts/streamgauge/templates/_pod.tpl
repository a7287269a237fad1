{{/*
The parts of a measured pod. A parent chart calls these with `.Subcharts.streamgauge`;
charts/examples/vllm-chart shows where each goes.
*/}}

{{/*
One item for initContainers: a native sidecar.
If the context has `engineResources`, the sidecar's own keep the pod in its QoS class.
*/}}
{{- define "streamgauge.sidecar" -}}
{{- $sidecar := .Values.sidecar }}
{{- if has (int $sidecar.upstreamPort) (list (int .Values.ports.proxy) (int .Values.ports.admin)) }}
  {{- fail "sidecar.upstreamPort is the engine's port, and must differ from ports.proxy and ports.admin" }}
{{- end }}
{{- $scheme := ternary "http" "https" (empty (or $sidecar.upstreamServerName $sidecar.upstreamCA)) }}
{{- $flags := list (printf "--upstream=%s://localhost:%d" $scheme (int $sidecar.upstreamPort)) }}
{{- $isTap := include "streamgauge.isTap" . }}
{{- if $isTap }}{{ $flags = list (printf "--port=%d" (int $sidecar.upstreamPort)) }}{{ end }}
{{- with $sidecar.upstreamServerName }}{{ $flags = append $flags (print "--upstream-server-name=" .) }}{{ end }}
{{- with $sidecar.upstreamCA }}
  {{- $mounted := false }}
  {{- range $.Values.volumeMounts }}
    {{- if hasPrefix .mountPath $sidecar.upstreamCA }}{{ $mounted = true }}{{ end }}
  {{- end }}
  {{- if not $mounted }}{{ fail "sidecar.upstreamCA is in none of volumeMounts; add the volume that holds it" }}{{ end }}
  {{- $flags = append $flags (print "--upstream-ca=" .) }}
{{- end }}
{{- $flags = concat $flags (include "streamgauge.measuringFlags" . | fromJsonArray) }}
{{- $resources := .Values.resources }}
{{- if hasKey . "engineResources" }}
  {{- $engine := .engineResources | default dict }}
  {{- $limits := $engine.limits | default dict }}
  {{- $requests := $engine.requests | default dict }}
  {{- if not (or $limits.cpu $limits.memory $requests.cpu $requests.memory) }}
    {{- $resources = dict }}
  {{- else if and $limits.cpu (not (($resources).limits).cpu) }}
    {{- $resources = include "streamgauge.guaranteedResources" . | fromJson }}
  {{- end }}
{{- end }}
{{- $readiness := ternary "/readyz" "/upstreamz" (eq (include "streamgauge.hangAction" .) "none") -}}
- restartPolicy: Always
  {{- include "streamgauge.container" (dict "root" . "flags" $flags "resources" $resources "readiness" $readiness "isTap" $isTap) | nindent 2 }}
{{- end }}

{{/* For the engine's container: with hang.action at restart, its livenessProbe, and otherwise nothing. */}}
{{- define "streamgauge.livenessProbe" -}}
{{- if eq (include "streamgauge.hangAction" .) "restart" -}}
livenessProbe: {{ include "streamgauge.hangProbe" . | fromYaml | toJson }}
{{- end }}
{{- end }}

{{/*
For the engine's `lifecycle`. The kubelet stops the engine before a native sidecar,
so the engine has to wait until the sidecar has no open request. A tap carries none.
*/}}
{{- define "streamgauge.preStop" -}}
{{- if include "streamgauge.isTap" . -}}
{}
{{- else -}}
preStop:
  httpGet:
    path: /drain
    port: {{ .Values.ports.admin }}
{{- end }}
{{- end }}

{{/* For terminationGracePeriodSeconds: a full drain, then the usual 30 s in which to exit. */}}
{{- define "streamgauge.gracePeriod" -}}
{{ if include "streamgauge.isTap" . }}30{{ else }}{{ add .Values.drain.timeoutSeconds 30 }}{{ end }}
{{- end }}

{{/* For the Service's targetPort. */}}
{{- define "streamgauge.targetPort" -}}
{{ if include "streamgauge.isTap" . }}{{ .Values.sidecar.upstreamPort }}{{ else }}{{ .Values.ports.proxy }}{{ end }}
{{- end }}

{{/* The label that this release's PodMonitor selects. */}}
{{- define "streamgauge.podLabels" -}}
streamgauge/release: {{ .Release.Name | quote }}
{{- end }}

{{- define "streamgauge.podAnnotations" -}}
{{- if .Values.scrapeAnnotations -}}
prometheus.io/scrape: "true"
prometheus.io/port: {{ .Values.ports.admin | quote }}
prometheus.io/path: /metrics
{{- end }}
{{- end }}
