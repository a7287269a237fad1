# Scales vllm.yaml with KEDA to about 16 open requests a replica. Use the load just before your
# latency turns upward, which a sweep with `streamgauge probe` shows.
# For an embedding or prefill server, query streamgauge_other_requests_in_flight instead.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: vllm
spec:
  scaleTargetRef:
    name: vllm
  minReplicaCount: 1
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # A replica takes minutes to load its model, so give one up slowly.
        scaleDown: {stabilizationWindowSeconds: 600}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: sum(avg_over_time(streamgauge_requests_in_flight{namespace="default", pod=~"vllm-.*"}[1m]))
        threshold: "16"
