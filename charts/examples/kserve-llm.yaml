# A KServe LLMInferenceService with the injected sidecar. KServe's TLS must be off.
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata:
  name: smol
spec:
  model:
    uri: hf://HuggingFaceTB/SmolLM2-135M-Instruct
    name: HuggingFaceTB/SmolLM2-135M-Instruct
  labels:
    streamgauge/inject: "true"
  annotations:
    # KServe's own hook only sleeps. Ours waits for the open streams.
    streamgauge/existing-prestop: replace
  router:
    gateway: {}
    route: {}
    scheduler:
      pool:
        spec:
          targetPorts:
            - number: 8800
          # KServe refuses a pool without these two. They are its defaults for a service named smol.
          selector:
            matchLabels:
              app.kubernetes.io/name: smol
              app.kubernetes.io/part-of: llminferenceservice
              kserve.io/component: workload
          endpointPickerRef:
            kind: Service
            name: smol-epp-service
            port: {number: 9002}
            failureMode: FailOpen
  template:
    containers:
      - name: main
        resources:
          limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
          requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
