{{- /* With the engine's resources, the sidecar can keep the pod in its QoS class. */}}
{{- $streamgauge := set .Subcharts.streamgauge "engineResources" .Values.engine.resources }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels:
        app: vllm
        {{- include "streamgauge.podLabels" $streamgauge | nindent 8 }}
      {{- with include "streamgauge.podAnnotations" $streamgauge }}
      annotations: {{- . | nindent 8 }}
      {{- end }}
    spec:
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ include "streamgauge.gracePeriod" $streamgauge }}
      initContainers:
        {{- include "streamgauge.sidecar" $streamgauge | nindent 8 }}
      containers:
        - name: vllm
          lifecycle:
            {{- include "streamgauge.preStop" $streamgauge | nindent 12 }}
          {{- include "streamgauge.livenessProbe" $streamgauge | nindent 10 }}
          {{- toYaml .Values.engine | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: vllm
spec:
  selector: {app: vllm}
  ports:
    - {name: http, port: 8000, targetPort: {{ include "streamgauge.targetPort" $streamgauge }}}
