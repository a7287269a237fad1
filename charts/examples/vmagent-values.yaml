# Add to your values for the victoria-metrics-agent chart. Its own job skips init containers, and a sidecar is one.
extraScrapeConfigs:
  - job_name: streamgauge
    kubernetes_sd_configs:
      - role: pod
    relabel_configs:
      - action: keep
        source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: sg-admin
      - source_labels: [__meta_kubernetes_namespace]
        target_label: namespace
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: pod
