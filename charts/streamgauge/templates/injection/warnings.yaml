{{- if .Values.injection.enabled }}
{{ include "streamgauge.injection.policy" (dict "root" . "kind" "ValidatingAdmissionPolicy" "suffix" ".warnings" "action" "Warn") }}
spec:
  {{- include "streamgauge.injection.shared" (dict "Values" .Values "Release" .Release "atEveryLevel" true) | nindent 2 }}
  validations:
    - expression: '!variables.isOnHostNetwork || variables.hostNetworkChoice != ""'
      message: >-
        with hostNetwork, the admin port {{ .Values.ports.admin }} opens on the node, and has no password;
        set the annotation streamgauge/host-network to loopback, or to allow if that is safe
    {{- if include "streamgauge.isTap" . }}
    - expression: |
        !has(namespaceObject.metadata.labels) ||
          !(namespaceObject.metadata.labels[?"pod-security.kubernetes.io/enforce"].orValue("") in ["baseline", "restricted"])
      message: >-
        this pod gets no tap, because its namespace's Pod Security level forbids NET_RAW;
        set that level to privileged, or the streamgauge chart's sidecar.mode to proxy
    - expression: variables.onHang == "none" && variables.serverName == "" && variables.ca == ""
      message: a tap neither acts on a hang nor reads TLS; for those, set the streamgauge chart's sidecar.mode to proxy
    {{- end }}
{{- end }}
