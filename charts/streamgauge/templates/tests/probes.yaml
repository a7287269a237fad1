{{- define "streamgauge.test.container" -}}
image: {{ include "streamgauge.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ include "streamgauge.guaranteedResources" . }}
securityContext: {{ include "streamgauge.securityContext" . }}
{{- end }}

{{- if .Values.standalone.enabled }}
{{- $name := include "streamgauge.fullname" . }}
{{- $url := printf "http://%s:%d" $name (int .Values.standalone.service.port) }}
---
# One real request through the Service, the proxy and the engine.
apiVersion: v1
kind: Pod
metadata:
  name: {{ print $name "-test-standalone" | quote }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
  containers:
    - name: probe
      args: {{ include "streamgauge.literalArgs" (concat (list "probe" $url) .Values.standalone.testArgs) }}
      env: {{ toJson .Values.standalone.testEnv }}
      {{- include "streamgauge.test.container" . | nindent 6 }}
{{- end }}

{{- if and .Values.injection.enabled (not (include "streamgauge.isTap" .)) }}
---
# Nothing in this pod listens on the proxy's port unless the policy has added the sidecar.
apiVersion: v1
kind: Pod
metadata:
  name: {{ print (include "streamgauge.fullname" .) "-test-injection" | quote }}
  namespace: {{ include "streamgauge.namespaces" . | fromJsonArray | first | quote }}
  labels:
    streamgauge/inject: "true"
    # Keeps the PodMonitor away.
    streamgauge/release: ""
    # A mesh's classic sidecar would keep the pod from ending.
    sidecar.istio.io/inject: "false"
  annotations:
    helm.sh/hook: test
    prometheus.io/scrape: "false"
    linkerd.io/inject: disabled
    streamgauge/on-hang: none
    streamgauge/upstream-server-name: ""
    streamgauge/upstream-ca: ""
    streamgauge/tokenizer: ""
    streamgauge/hf-token-secret: ""
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  initContainers:
    - name: engine
      restartPolicy: Always
      args: [sim, "--listen=:{{ .Values.sidecar.upstreamPort }}"]
      startupProbe:
        httpGet: {path: /health, port: {{ .Values.sidecar.upstreamPort }}}
        periodSeconds: 1
        failureThreshold: 30
      {{- include "streamgauge.test.container" . | nindent 6 }}
  containers:
    - name: probe
      args: [probe, "http://localhost:{{ .Values.ports.proxy }}", --max-tokens=8]
      {{- include "streamgauge.test.container" . | nindent 6 }}
  {{- with .Values.volumeMounts }}
  {{- $volumes := list }}
  {{- range . }}{{ $volumes = append $volumes (dict "name" .name "emptyDir" dict) }}{{ end }}
  volumes: {{ uniq $volumes | toJson }}
  {{- end }}
{{- end }}
