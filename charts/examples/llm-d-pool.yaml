# An InferencePool that sends requests through the sidecars. Change the port once every pod has one.
# If your engines publish KV events, put the same port in their topic: see docs/recipes.md.
apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata:
  name: llm-d
spec:
  selector:
    matchLabels:
      llm-d.ai/inference-serving: "true"
  targetPorts:
    - number: 8800
  endpointPickerRef:
    name: llm-d-epp
    port: {number: 9002}
