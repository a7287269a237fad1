{{/*
Injection is four policies. The API server runs the mutating ones, then other people's webhooks, then mounts.yaml
again, and the validating ones last:

  sidecar.yaml   adds the sidecar, and never fails on a pod's annotations.
  mounts.yaml    shares the engine's volumes with it, which a webhook may have added meanwhile.
  checks.yaml    refuses a pod that can't work, with a message that gives the fix.
  warnings.yaml  warns of a pod that works but may be unsafe.
*/}}

{{- define "streamgauge.injection.mutatingApiVersion" -}}
{{- $group := "admissionregistration.k8s.io" }}
{{- $served := .Capabilities.APIVersions }}
{{- if $served.Has (print $group "/v1/MutatingAdmissionPolicy") }}{{ $group }}/v1
{{- else if $served.Has (print $group "/v1beta1/MutatingAdmissionPolicy") }}{{ $group }}/v1beta1
{{- else if semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version }}{{ $group }}/v1
{{- else }}
  {{- fail "injection needs MutatingAdmissionPolicy: Kubernetes 1.36, or 1.34 with that feature gate and admissionregistration.k8s.io/v1beta1 on. Use the sidecar patch or standalone instead. With `helm template`, pass --kube-version=1.36.0 or --api-versions=admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy" }}
{{- end }}
{{- end }}

{{/*
A policy's binding, and the policy as far as `spec`. Takes `root`, the `kind`, a `suffix` for the name, and for a
validating one its `action`.
*/}}
{{- define "streamgauge.injection.policy" -}}
{{- $validates := eq .kind "ValidatingAdmissionPolicy" }}
{{- $apiVersion := ternary "admissionregistration.k8s.io/v1" (include "streamgauge.injection.mutatingApiVersion" .root) $validates }}
{{- /* Policies have no namespace, so the name carries it. */}}
{{- $name := printf "%s.%s%s" (include "streamgauge.fullname" .root) .root.Release.Namespace .suffix -}}
apiVersion: {{ $apiVersion }}
kind: {{ .kind }}Binding
metadata:
  name: {{ $name | quote }}
  labels: {{- include "streamgauge.labels" .root | nindent 4 }}
spec:
  policyName: {{ $name | quote }}
  {{- if $validates }}
  validationActions: [{{ .action }}]
  {{- end }}
---
apiVersion: {{ $apiVersion }}
kind: {{ .kind }}
metadata:
  name: {{ $name | quote }}
  labels: {{- include "streamgauge.labels" .root | nindent 4 }}
{{- end }}

{{/*
The start of each policy's `spec`. It ends in `variables`, to which the policy adds its own.
Pod Security would refuse the whole pod for its tap, so such namespaces are left out unless the context has `atEveryLevel`.
*/}}
{{- define "streamgauge.injection.shared" -}}
failurePolicy: Fail
matchConstraints:
  namespaceSelector:
    matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ include "streamgauge.namespaces" . }}
      {{- if and (include "streamgauge.isTap" .) (not .atEveryLevel) }}
      - key: pod-security.kubernetes.io/enforce
        operator: NotIn
        values: [baseline, restricted]
      {{- end }}
  objectSelector:
    matchLabels:
      streamgauge/inject: "true"
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
variables:
  - name: annotations
    expression: object.metadata.?annotations.orValue({})
  - name: port
    expression: variables.annotations[?"streamgauge/upstream-port"].orValue("{{ .Values.sidecar.upstreamPort }}")
  - name: serverName
    expression: |
      variables.annotations[?"streamgauge/upstream-server-name"].orValue({{ .Values.sidecar.upstreamServerName | default "" | toJson }})
  - name: ca
    expression: |
      variables.annotations[?"streamgauge/upstream-ca"].orValue({{ .Values.sidecar.upstreamCA | default "" | toJson }})
  - name: onHang
    expression: variables.annotations[?"streamgauge/on-hang"].orValue("{{ include "streamgauge.hangAction" . }}")
  - name: isOnHostNetwork
    expression: object.spec.?hostNetwork.orValue(false)
  - name: hostNetworkChoice
    expression: variables.annotations[?"streamgauge/host-network"].orValue("")
  - name: volume
    expression: variables.annotations[?"streamgauge/tokenizer-volume"].orValue("")
  - name: engineName
    expression: |
      variables.annotations[?"streamgauge/engine-container"].orValue(
        object.spec.containers.map(c, string(c.name)).filter(name, !(name in ["istio-proxy", "linkerd-proxy"]))[?0].orValue(""))
  - name: engineIndex
    expression: object.spec.containers.map(c, string(c.name)).indexOf(string(variables.engineName))
  - name: engine
    expression: "object.spec.containers[variables.engineIndex < 0 ? 0 : variables.engineIndex]"
  - name: initContainers
    expression: object.spec.?initContainers.orValue([])
  - name: sidecarIndex
    expression: variables.initContainers.map(c, string(c.name)).indexOf("streamgauge")
  - name: tokenizerMounts
    expression: variables.engine.?volumeMounts.orValue([]).filter(m, m.name == variables.volume)
{{- end }}
