# docs/kubernetes.md explains the ways in. Durations are written 250ms, 30s, 5m.

nameOverride: ""
fullnameOverride: ""
# Where your inference pods run, for injection and the PodMonitor. Empty means the release's namespace.
namespaces: []

# ---- The proxy's container, the same for every way in ----

image:
  # Where you pushed the image, such as registry.example.com/streamgauge.
  repository: ""
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:...; wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# As [{name: ...}]. Also added to injected pods, so each Secret must exist in their namespace.
imagePullSecrets: []

ports:
  proxy: 8800
  admin: 9800

drain:
  # How long new connections are still served while the pod is taken out of its Services.
  delaySeconds: 5
  # How long open streams may run on. The pod's grace period is this plus 30 s.
  timeoutSeconds: 300

# Limits for a good request, such as ttft=1s,itl=50ms. Goodput and the SLO alerts need them.
# Give each of ttft, itl and e2el at most once, above zero, in us, ms, s, m or whole h, with no spaces.
slo: ""
# Writes one JSON record a request to the container's stdout.
requestLog: false
# Threads that forward traffic. The proxy's own default is one for each core, up to four.
threads: 2
# Labels for metrics and records, such as {team: "header:X-Team", key: api-key}. See --label.
requestLabels: {}
# For each label; further values are `other` in metrics.
maxLabelValues: 50
# full, or compact for large fleets.
metrics: full
# Ends a request whose reply has been silent for this long. Empty means never.
silenceTimeout: ""

hang:
  # How long requests wait with no progress before the engine counts as hung.
  afterSeconds: 60
  # What a sidecar's pod then does: none, unready (leave its Services), or restart (also restart the engine).
  action: none

tokenizer:
  # Counts tokens when replies carry no usage. Empty means server, which asks only the engine.
  # Or none, auto (which may download), a Hugging Face model id, or a path in volumeMounts.
  source: ""
  # A Secret with a Hugging Face token, for gated models.
  hfTokenSecret:
    name: ""
    key: token

# Spans and metrics for OpenTelemetry. Further OTEL_* variables go in extraEnv, and replace the chart's.
otlp:
  # Such as http://collector.monitoring:4318, or http://$(NODE_IP):4318 with that variable in extraEnv. Empty means off.
  endpoint: ""
  # http/protobuf or grpc.
  protocol: http/protobuf
  # A Secret in each pod's namespace, whose key holds name=value,name=value. If it is missing, no headers are sent.
  headersSecret:
    name: ""
    key: headers

# Further flags, such as [--stall-after=1m]. They replace the chart's own, and $(NAME) in them is not expanded.
extraArgs: []
extraEnv: []
# Mounts of the pod's volumes, such as [{name: models, mountPath: /models, readOnly: true}].
volumeMounts: []

# No CPU limit, because a throttled proxy delays tokens. The memory limit leaves room for a large tokenizer.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 1Gi
# The CPU limit where the pod's QoS class or its namespace calls for a limit, and `resources` has none.
# Under the static CPU manager, a whole number would take cores for the proxy alone.
fallbackCpuLimit: 500m

# Meets the restricted Pod Security level. On OpenShift, which assigns the ids, 65532 is left out.
containerSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault

# ---- The ways in ----

# For the named templates, and the default for injection.
sidecar:
  # proxy, or tap to watch the engine's packets instead. A tap runs as root with NET_RAW, and leaves the Service alone.
  mode: proxy
  # The engine's port on localhost.
  upstreamPort: 8000
  # For an engine that speaks TLS: a name in its certificate, and the path of its CA's certificate in volumeMounts.
  upstreamServerName: ""
  upstreamCA: ""

# Adds the sidecar to pods labelled streamgauge/inject=true. Needs Kubernetes 1.36, or 1.34 with a feature gate.
injection:
  enabled: false

# A Deployment and a Service in front of an existing Service.
standalone:
  enabled: false
  # Such as http://vllm:8000.
  upstream: ""
  replicas: 2
  service:
    type: ClusterIP
    port: 8000
    annotations: {}
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  # For `streamgauge probe`, with which `helm test` sends a real request: further flags, and
  # variables such as STREAMGAUGE_API_KEY.
  testArgs: []
  testEnv: []
  podLabels: {}
  podAnnotations: {}
  volumes: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# ---- Monitoring ----

# Sets prometheus.io/* annotations on pods that have none, for a Prometheus without the operator.
# vmagent's chart ignores them on a sidecar: see docs/recipes.md.
scrapeAnnotations: false

podMonitor:
  enabled: false
  # kube-prometheus-stack selects only {release: <its release>} by default.
  additionalLabels: {}
  interval: 15s
  # Also scrapes the engine's own /metrics through each sidecar that is a proxy. Leave it off if something else scrapes the engine.
  scrapeEngine: false
  # Keeps classic buckets beside native ones. Set it to false for prometheus-operator before 0.78, which lacks the field.
  scrapeClassicHistograms: true
  sampleLimit: 0
  relabelings: []
  metricRelabelings: []

# The rules and the dashboards cover every namespace, so enable them in one release only.
prometheusRule:
  enabled: false
  additionalLabels: {}
  # The share of requests that should be good.
  sloTarget: 0.99
  # Names of alerts to leave out.
  disabledAlerts: []
  # Added to every alert, for routing.
  alertLabels: {}
  # Where you serve docs/runbook.md; gives each alert a runbook_url.
  runbookUrl: ""

dashboards:
  enabled: false
  # Empty means the release's namespace.
  namespace: ""
  # What Grafana's dashboard sidecar looks for.
  labels:
    grafana_dashboard: "1"
  annotations: {}
