{{- if .Values.injection.enabled }}
{{ include "streamgauge.injection.policy" (dict "root" . "kind" "ValidatingAdmissionPolicy" "suffix" ".warnings" "action" "Warn") }}
spec:
  {{- include "streamgauge.injection.shared" . | nindent 2 }}
  validations:
    - expression: '!variables.isOnHostNetwork || variables.hostNetworkChoice != ""'
      message: >-
        with hostNetwork, the admin port {{ .Values.ports.admin }} opens on the node, and has no password;
        set the annotation streamgauge/host-network to loopback, or to allow if that is safe
{{- end }}
