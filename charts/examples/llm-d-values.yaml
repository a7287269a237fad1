# Add to your values for the llm-d-modelservice chart, then apply llm-d-pool.yaml.
modelArtifacts:
  # These labels are also the Deployments' selectors, so an existing release has to be installed again.
  labels:
    llm-d.ai/inference-serving: "true"
    streamgauge/inject: "true"
decode:
  podAnnotations:
    # llm-d's routing proxy, so that TTFT includes a remote prefill.
    streamgauge/upstream-port: "8000"
    streamgauge/tokenizer: auto
prefill:
  podAnnotations:
    streamgauge/upstream-port: "8000"
