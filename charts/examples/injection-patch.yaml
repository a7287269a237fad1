# Asks for the sidecar. In someone else's chart, set these as its podLabels and podAnnotations.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  template:
    metadata:
      labels:
        streamgauge/inject: "true"
      annotations:
        streamgauge/upstream-port: "8000"
