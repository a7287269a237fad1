# Values for vLLM's production-stack chart, vllm-stack.
servingEngineSpec:
  modelSpec:
    - name: smol
      repository: vllm/vllm-openai
      tag: latest
      modelURL: HuggingFaceTB/SmolLM2-135M-Instruct
      replicaCount: 1
      requestCPU: 4
      requestMemory: 16Gi
      requestGPU: 1
      podLabels:
        streamgauge/inject: "true"
      podAnnotations:
        streamgauge/tokenizer: auto
routerSpec:
  # The router calls pods directly. Add this once every engine has the sidecar.
  extraArgs: [--k8s-port, "8800"]
