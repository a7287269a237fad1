apiVersion: v2
name: vllm
description: A chart of your own that adds the sidecar with streamgauge's named templates
version: 0.1.0
dependencies:
  - name: streamgauge
    version: ">=0.3.0"
    repository: file://../../streamgauge
