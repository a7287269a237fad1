# Adds the sidecar to vllm.yaml, with `kubectl patch --patch-file` or as a Kustomize patch.
# For another workload, change the image, the upstream's port and the two names `vllm`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  template:
    metadata:
      labels:
        # Selected by the PodMonitor of the Helm release with this name.
        streamgauge/release: streamgauge
    spec:
      # --drain-timeout, and 30 s in which to exit.
      terminationGracePeriodSeconds: 330
      containers:
        - name: vllm
          # Holds back the engine's SIGTERM until the sidecar has no open request.
          lifecycle:
            preStop:
              httpGet: {path: /drain, port: 9800}
      initContainers:
        - name: streamgauge
          restartPolicy: Always
          image: registry.example.com/streamgauge:0.4.0
          imagePullPolicy: IfNotPresent
          args:
            - --upstream=http://localhost:8000
            - --listen=:8800
            - --admin-listen=:9800
            - --drain-delay=5s
            - --drain-timeout=300s
            - --threads=2
            - --tokenizer-optional
            # The chart's values don't reach this sidecar. Uncomment what you want:
            # - --slo=ttft=1s,itl=50ms
            # - --request-log=-
            # - --label=team=header:X-Team
          ports:
            - {name: streamgauge, containerPort: 8800}
            - {name: sg-admin, containerPort: 9800}
          # No startup probe, and a late liveness probe: they may pass through a mesh's proxy that starts after us.
          readinessProbe:
            httpGet: {path: /readyz, port: 9800}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: 9800}
            initialDelaySeconds: 600
            timeoutSeconds: 5
            failureThreshold: 6
          # Enough for about 12,000 tokens a second. For more, see Sizing in docs/production.md.
          # Equal requests and limits keep a Guaranteed or Burstable pod in its class.
          # Remove them from a BestEffort pod, or one with pod-level resources.
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: 500m, memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            # On OpenShift, remove these two ids.
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          terminationMessagePolicy: FallbackToLogsOnError
