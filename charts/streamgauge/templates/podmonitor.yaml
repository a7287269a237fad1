{{- if .Values.podMonitor.enabled }}
{{- $monitor := .Values.podMonitor }}
{{- $namespaces := include "streamgauge.namespaces" . | fromJsonArray }}
{{- if .Values.standalone.enabled }}{{ $namespaces = append $namespaces .Release.Namespace | uniq }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "streamgauge.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (include "streamgauge.labels" . | fromYaml) $monitor.additionalLabels | toJson }}
spec:
  selector:
    matchLabels: {{- include "streamgauge.podLabels" . | nindent 6 }}
  namespaceSelector:
    matchNames: {{ toJson $namespaces }}
  {{- if dig "scrapeClassicHistograms" true $monitor }}
  scrapeClassicHistograms: true
  {{- end }}
  sampleLimit: {{ int $monitor.sampleLimit }}
  podMetricsEndpoints:
    - port: sg-admin
      interval: {{ $monitor.interval }}
      relabelings: {{ toJson $monitor.relabelings }}
      metricRelabelings: {{ toJson $monitor.metricRelabelings }}
    {{- if $monitor.scrapeEngine }}
    {{- /* Through a standalone proxy, each scrape could reach a different engine. */}}
    {{- $sidecarsOnly := dict "action" "keep" "sourceLabels" (list "__meta_kubernetes_pod_container_init") "regex" "true" }}
    - port: streamgauge
      interval: {{ $monitor.interval }}
      relabelings: {{ prepend $monitor.relabelings $sidecarsOnly | toJson }}
      metricRelabelings: {{ toJson $monitor.metricRelabelings }}
    {{- end }}
{{- end }}
