apiVersion: v2
name: streamgauge
description: Measures TTFT, ITL, E2EL and tokens per second beside any LLM inference server
type: application
version: 0.4.0
appVersion: 0.4.0
# Native sidecars are on by default from 1.29.
kubeVersion: ">=1.29.0-0"
keywords: [llm, inference, latency, prometheus, sidecar]
