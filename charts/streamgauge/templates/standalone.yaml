{{- if .Values.standalone.enabled }}
{{- $standalone := .Values.standalone }}
{{- $upstream := required "set standalone.upstream to the engine's URL, such as http://vllm:8000" $standalone.upstream }}
{{- if and (ne (include "streamgauge.hangAction" .) "none") (not .Values.injection.enabled) }}
  {{- fail "hang.action is for sidecars, since a standalone proxy can't tell which engine has hung; set it to none" }}
{{- end }}
{{- /* A quota on CPU limits refuses a pod that has none, and a LimitRange would give it one of its own. */}}
{{- $needsLimit := false }}
{{- if not ((.Values.resources).limits).cpu }}
  {{- range (lookup "v1" "ResourceQuota" .Release.Namespace "").items }}
    {{- if dig "spec" "hard" "limits.cpu" "" . }}{{ $needsLimit = true }}{{ end }}
  {{- end }}
  {{- range (lookup "v1" "LimitRange" .Release.Namespace "").items }}
    {{- range .spec.limits }}
      {{- if or (dig "default" "cpu" "" .) (dig "max" "cpu" "" .) }}{{ $needsLimit = true }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $resources := .Values.resources }}
{{- if $needsLimit }}
  {{- $resources = include "streamgauge.resourcesUnderLimits" (dict "root" . "namespaces" (list .Release.Namespace)) | fromJson }}
{{- end }}
{{- $flags := concat (list (print "--upstream=" $upstream) "--scope=pool") (include "streamgauge.measuringFlags" . | fromJsonArray) }}
{{- $container := dict "root" . "flags" $flags "resources" $resources "readiness" "/readyz" }}
{{- $name := include "streamgauge.fullname" . }}
{{- $selector := include "streamgauge.selectorLabels" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "streamgauge.labels" . | nindent 4 }}
spec:
  replicas: {{ $standalone.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (include "streamgauge.podLabels" . | fromYaml) $selector $standalone.podLabels | toJson }}
      annotations: {{ merge dict $standalone.podAnnotations (include "streamgauge.podAnnotations" . | fromYaml) | toJson }}
    spec:
      automountServiceAccountToken: false
      # A Service named streamgauge-something would otherwise set STREAMGAUGE_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ include "streamgauge.gracePeriod" . }}
      containers:
        - {{- include "streamgauge.container" $container | nindent 10 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ toJson $selector }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      {{- range $field := list "volumes" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $standalone $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "streamgauge.labels" . | nindent 4 }}
  annotations: {{ toJson $standalone.service.annotations }}
spec:
  type: {{ $standalone.service.type }}
  selector: {{ toJson $selector }}
  ports:
    - name: http
      port: {{ $standalone.service.port }}
      targetPort: streamgauge
{{- if $standalone.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "streamgauge.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ toJson $standalone.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
{{- end }}
