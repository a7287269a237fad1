{{/* The proxy's resources, as JSON, where `resources` as written would not do. */}}

{{/* For a quota on CPU limits: `resources` with a CPU limit, which may not be below the request. */}}
{{- define "streamgauge.limitedResources" -}}
{{- $given := deepCopy (.Values.resources | default dict) }}
{{- $limit := .Values.fallbackCpuLimit | default "500m" }}
{{- $request := ($given.requests).cpu | default 0 }}
{{- if gt (include "streamgauge.millicores" $request | float64) (include "streamgauge.millicores" $limit | float64) }}
  {{- $limit = $request }}
{{- end }}
{{- merge $given (dict "limits" (dict "cpu" $limit)) | toJson }}
{{- end }}

{{/* For a Guaranteed pod, and for a LimitRange's minimum or ratio: requests that equal the limits. */}}
{{- define "streamgauge.guaranteedResources" -}}
{{- $limited := include "streamgauge.limitedResources" . | fromJson }}
{{- $limits := merge $limited.limits (dict "memory" "1Gi") }}
{{- merge (dict "limits" $limits "requests" (pick $limits "cpu" "memory")) $limited | toJson }}
{{- end }}

{{/*
For a pod that needs a CPU limit. Raised requests could keep it off its node, so they are raised only if a LimitRange
may call for that. Takes `root` and the `namespaces` to look in.
*/}}
{{- define "streamgauge.resourcesUnderLimits" -}}
{{- $template := "streamgauge.limitedResources" }}
{{- range .namespaces }}
  {{- range (lookup "v1" "LimitRange" . "").items }}
    {{- range .spec.limits }}
      {{- if or .min .maxLimitRequestRatio }}{{ $template = "streamgauge.guaranteedResources" }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- include $template .root }}
{{- end }}

{{- define "streamgauge.millicores" -}}
{{- $amount := toString . }}
{{- if hasSuffix "m" $amount }}{{ trimSuffix "m" $amount }}{{ else }}{{ mulf $amount 1000 }}{{ end }}
{{- end }}
