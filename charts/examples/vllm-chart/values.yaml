# The engine's container, less its name and lifecycle.
engine:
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

# Any value of the streamgauge chart.
streamgauge:
  image:
    repository: registry.example.com/streamgauge
  sidecar:
    upstreamPort: 8000
