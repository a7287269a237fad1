# vLLM with no streamgauge: what the other examples start from.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels: {app: vllm}
    spec:
      # A Service named vllm would set VLLM_PORT, which vLLM reads.
      enableServiceLinks: false
      containers:
        - name: vllm
          image: vllm/vllm-openai:latest
          args:
            - HuggingFaceTB/SmolLM2-135M-Instruct
            - --port=8000
            # These put token counts, cached tokens and vLLM's own timings in each reply.
            - --enable-force-include-usage
            - --enable-prompt-tokens-details
            - --enable-per-request-metrics
          readinessProbe:
            httpGet: {path: /health, port: 8000}
            periodSeconds: 2
          resources:
            limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}
---
apiVersion: v1
kind: Service
metadata:
  name: vllm
spec:
  selector: {app: vllm}
  ports:
    - {name: http, port: 8000, targetPort: 8000}
