# Keeps the admin port for Prometheus. Kubernetes always admits a pod's own node, so probes and the drain hook still work.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: streamgauge
spec:
  podSelector:
    matchLabels: {streamgauge/release: streamgauge}
  policyTypes: [Ingress]
  ingress:
    # Anyone may reach the proxy and the engine. Add `from` to admit only your gateway.
    # Ports that no policy lists are closed, so add any others that the pod serves.
    - ports: [{port: 8800}, {port: 8000}]
    - ports: [{port: 9800}]
      from:
        # Prometheus's namespace.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
