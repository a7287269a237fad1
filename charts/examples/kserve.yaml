# A KServe InferenceService with the injected sidecar. KServe copies these labels and annotations to the pod.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: smol
  annotations:
    serving.kserve.io/deploymentMode: Standard
spec:
  predictor:
    labels:
      streamgauge/inject: "true"
    annotations:
      streamgauge/upstream-port: "8080"
      streamgauge/tokenizer: /mnt/models
      # With a pvc:// storageUri, the volume is kserve-pvc-source.
      streamgauge/tokenizer-volume: kserve-provision-location
    model:
      modelFormat: {name: huggingface}
      storageUri: hf://HuggingFaceTB/SmolLM2-135M-Instruct
      # KServe's Service targets the first port listed here. The engine still listens on 8080.
      ports:
        - {name: http, containerPort: 8800, protocol: TCP}
      # Without this, KServe would probe the port above, which opens before the model has loaded.
      readinessProbe:
        tcpSocket: {port: 8080}
      resources:
        limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
        requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
