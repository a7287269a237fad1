{{/*
The proxy's container and its pieces, for every way in.
`helm upgrade --reuse-values` leaves out every value that is newer than the installed chart, so each has its default
where it is read.
*/}}

{{/* Takes `root`, and what differs between the ways in: `flags`, `resources`, the `readiness` path and `isTap`. */}}
{{- define "streamgauge.container" -}}
{{- $values := .root.Values }}
{{- if eq (int $values.ports.proxy) (int $values.ports.admin) }}
  {{- fail "ports.proxy and ports.admin must differ" }}
{{- end }}
{{- if ge (int $values.drain.delaySeconds) (int $values.drain.timeoutSeconds) }}
  {{- fail "drain.delaySeconds must be less than drain.timeoutSeconds" }}
{{- end }}
{{- $args := list }}
{{- if .isTap }}
  {{- include "streamgauge.checkTap" .root }}
  {{- $args = list "tap" }}
{{- end }}
{{- range concat .flags (include "streamgauge.commonFlags" .root | fromJsonArray) }}
  {{- $isTaken := or (not $.isTap) (include "streamgauge.isTapFlag" .) }}
  {{- if and $isTaken (not (include "streamgauge.isOverridden" (dict "root" $.root "flag" .))) }}
    {{- $args = append $args . }}
  {{- end }}
{{- end }}
{{- $env := include "streamgauge.commonEnv" .root | fromJsonArray }}
{{- with $values.tokenizer.hfTokenSecret.name }}
  {{- /* Unless it is optional, a missing Secret holds back the sidecar, and the engine with it. */}}
  {{- $secret := dict "name" . "key" $values.tokenizer.hfTokenSecret.key "optional" true }}
  {{- $env = append $env (dict "name" "HF_TOKEN" "valueFrom" (dict "secretKeyRef" $secret)) }}
{{- end -}}
name: streamgauge
image: {{ include "streamgauge.image" .root | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
args: {{ include "streamgauge.literalArgs" (concat $args ($values.extraArgs | default list)) }}
env: {{ toJson $env }}
volumeMounts: {{ toJson $values.volumeMounts }}
{{- if .isTap }}
{{- /* No request depends on a tap, so it has no probe that could hold its pod back. */}}
ports:
  - {name: sg-admin, containerPort: {{ $values.ports.admin }}}
securityContext: {{ include "streamgauge.tapSecurityContext" .root }}
{{- else }}
ports:
  - {name: streamgauge, containerPort: {{ $values.ports.proxy }}}
  - {name: sg-admin, containerPort: {{ $values.ports.admin }}}
{{- /*
A mesh sends probes through its proxy, and a classic one starts only after every init container. So there is no
startup probe, which would never pass. The liveness probe may fail while a model downloads, so it waits for the ten
minutes after which the kubelet restarts a container with no back-off.
*/}}
readinessProbe:
  httpGet: {path: {{ .readiness }}, port: {{ $values.ports.admin }}}
  periodSeconds: 5
  timeoutSeconds: 3
livenessProbe:
  httpGet: {path: /healthz, port: {{ $values.ports.admin }}}
  initialDelaySeconds: 600
  timeoutSeconds: 5
  failureThreshold: 6
securityContext: {{ include "streamgauge.securityContext" .root }}
{{- end }}
resources: {{ toJson .resources }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* The flags that are the same in every pod, as a JSON list. */}}
{{- define "streamgauge.commonFlags" -}}
{{- $flags := list
  (printf "--listen=:%d" (int .Values.ports.proxy))
  (printf "--admin-listen=:%d" (int .Values.ports.admin))
  (printf "--drain-delay=%ds" (int .Values.drain.delaySeconds))
  (printf "--drain-timeout=%ds" (int .Values.drain.timeoutSeconds))
  (printf "--threads=%d" (int .Values.threads))
  "--tokenizer-optional" }}
{{- if .Values.requestLog }}{{ $flags = append $flags "--request-log=-" }}{{ end }}
{{- $flags = concat $flags (include "streamgauge.labelFlags" . | fromJsonArray) }}
{{- if ne (int (.Values.maxLabelValues | default 50)) 50 }}
  {{- $flags = append $flags (printf "--max-label-values=%d" (int .Values.maxLabelValues)) }}
{{- end }}
{{- if ne (.Values.metrics | default "full") "full" }}{{ $flags = append $flags (print "--metrics=" .Values.metrics) }}{{ end }}
{{- with .Values.silenceTimeout }}{{ $flags = append $flags (print "--silence-timeout=" .) }}{{ end }}
{{- $hangSeconds := include "streamgauge.hangSeconds" . }}
{{- if ne $hangSeconds "60" }}{{ $flags = append $flags (printf "--hang-after=%ss" $hangSeconds) }}{{ end }}
{{- toJson $flags }}
{{- end }}

{{/* The variables that are the same in every pod, as a JSON list. One in extraEnv replaces the chart's own. */}}
{{- define "streamgauge.commonEnv" -}}
{{- $otlp := .Values.otlp | default dict }}
{{- $own := list }}
{{- with $otlp.endpoint }}
  {{- $own = append $own (dict "name" "OTEL_EXPORTER_OTLP_ENDPOINT" "value" .) }}
  {{- $own = append $own (dict "name" "OTEL_EXPORTER_OTLP_PROTOCOL" "value" ($otlp.protocol | default "http/protobuf")) }}
  {{- /* These become the labels `namespace` and `pod`, by which the rules and dashboards tell replicas apart. */}}
  {{- $own = append $own (dict "name" "POD_NAMESPACE" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.namespace"))) }}
  {{- $own = append $own (dict "name" "POD_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name"))) }}
  {{- $own = append $own (dict "name" "OTEL_RESOURCE_ATTRIBUTES" "value" "service.namespace=$(POD_NAMESPACE),k8s.pod.name=$(POD_NAME)") }}
{{- end }}
{{- with ($otlp.headersSecret).name }}
  {{- /* Unless it is optional, a missing Secret holds back the sidecar, and the engine with it. */}}
  {{- $secret := dict "name" . "key" ($otlp.headersSecret.key | default "headers") "optional" true }}
  {{- $own = append $own (dict "name" "OTEL_EXPORTER_OTLP_HEADERS" "valueFrom" (dict "secretKeyRef" $secret)) }}
{{- end }}
{{- /* A value can name only the variables before it, so the chart's own come last. */}}
{{- $env := .Values.extraEnv | default list }}
{{- $given := list }}
{{- range $env }}{{ $given = append $given .name }}{{ end }}
{{- range $own }}
  {{- if not (has .name $given) }}{{ $env = append $env . }}{{ end }}
{{- end }}
{{- toJson $env }}
{{- end }}

{{/* The flags that injection takes from a pod's annotations instead, as a JSON list. */}}
{{- define "streamgauge.measuringFlags" -}}
{{- $flags := list }}
{{- with .Values.slo }}{{ $flags = append $flags (print "--slo=" .) }}{{ end }}
{{- with .Values.tokenizer.source }}{{ $flags = append $flags (print "--tokenizer=" .) }}{{ end }}
{{- toJson $flags }}
{{- end }}

{{/*
Not empty if extraArgs sets the same thing as `flag`, which the proxy would refuse as a repeat.
A --label repeats only one of its name, and a --tokenizer only one for all models.
*/}}
{{- define "streamgauge.isOverridden" -}}
{{- $parts := splitList "=" .flag }}
{{- $pattern := print (first $parts) "[=\n]" }}
{{- if eq (first $parts) "--label" }}{{ $pattern = print $pattern (index $parts 1) "=" }}{{ end }}
{{- if eq (first $parts) "--tokenizer" }}{{ $pattern = print $pattern "[^=\n]+\n" }}{{ end }}
{{- if regexMatch (print "(?m)^" $pattern) (print (join "\n" .root.Values.extraArgs) "\n") }}yes{{ end }}
{{- end }}

{{/* As JSON. OpenShift refuses ids outside a namespace's range, and assigns its own where there are none. */}}
{{- define "streamgauge.securityContext" -}}
{{- $context := .Values.containerSecurityContext | default dict }}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
  {{- range list "runAsUser" "runAsGroup" }}
    {{- if eq (int (get $context .)) 65532 }}{{ $context = omit $context . }}{{ end }}
  {{- end }}
{{- end }}
{{- toJson $context }}
{{- end }}

{{- define "streamgauge.hangAction" -}}
{{ (.Values.hang).action | default "none" }}
{{- end }}

{{- define "streamgauge.hangSeconds" -}}
{{ (.Values.hang).afterSeconds | default 60 | int }}
{{- end }}

{{/*
The engine's liveness probe. An httpGet would also fail while the sidecar is down, and restart a healthy engine.
This fails only on a 503 from /upstreamz: no answer, or no bash, passes.
*/}}
{{- define "streamgauge.hangProbe" -}}
exec:
  command:
    - sh
    - -c
    - >-
      ! bash -c 'exec 3<>/dev/tcp/localhost/{{ .Values.ports.admin }}
      && printf "GET /upstreamz HTTP/1.0\r\n\r\n" >&3
      && read -r -t 3 _ status _ <&3 && [ "$status" = 503 ]'
{{- /* The verdict outlasts a restart by hang.afterSeconds, and must not be held against the new engine. */}}
initialDelaySeconds: {{ add (include "streamgauge.hangSeconds" .) 30 }}
periodSeconds: 5
timeoutSeconds: 10
failureThreshold: 2
{{- /* The drain hook runs first, and would wait for the hung requests. */}}
terminationGracePeriodSeconds: 10
{{- end }}
