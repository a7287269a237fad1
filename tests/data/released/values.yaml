nameOverride: ""
fullnameOverride: ""
namespaces: []
image:
  repository: ""
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
ports:
  proxy: 8800
  admin: 9800
drain:
  delaySeconds: 5
  timeoutSeconds: 300
slo: ""
requestLog: false
threads: 2
tokenizer:
  source: ""
  hfTokenSecret:
    name: ""
    key: token
extraArgs: []
extraEnv: []
volumeMounts: []
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 1Gi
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
sidecar:
  upstreamPort: 8000
injection:
  enabled: false
standalone:
  enabled: false
  upstream: ""
  replicas: 2
  service:
    type: ClusterIP
    port: 8000
    annotations: {}
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  testArgs: []
  testEnv: []
  podLabels: {}
  podAnnotations: {}
  volumes: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
scrapeAnnotations: false
podMonitor:
  enabled: false
  additionalLabels: {}
  interval: 15s
  scrapeEngine: false
  sampleLimit: 0
  relabelings: []
  metricRelabelings: []
prometheusRule:
  enabled: false
  additionalLabels: {}
  sloTarget: 0.99
  disabledAlerts: []
  alertLabels: {}
  runbookUrl: ""
dashboards:
  enabled: false
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}
