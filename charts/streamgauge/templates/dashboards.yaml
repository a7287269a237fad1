{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-%s" (include "streamgauge.fullname" $) (base $path | trimSuffix ".json") | quote }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels: {{ merge (include "streamgauge.labels" $ | fromYaml) $.Values.dashboards.labels | toJson }}
  annotations: {{ toJson $.Values.dashboards.annotations }}
data:
  {{- /* `kubectl apply` copies this into an annotation of at most 256 KiB, so it has no indentation. */}}
  streamgauge-{{ base $path }}: | {{- $.Files.Get $path | fromJson | toRawJson | nindent 4 }}
{{- end }}
{{- end }}
