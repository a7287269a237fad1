{{- if .Values.injection.enabled }}
{{- $ports := printf "[%d, %d]" (int .Values.ports.proxy) (int .Values.ports.admin) }}
{{- $names := list "upstream-port" "upstream-server-name" "upstream-ca" "engine-container" "existing-prestop" "on-hang"
  "existing-liveness" "host-network" "slo" "tokenizer" "tokenizer-volume" "hf-token-secret" }}
{{ include "streamgauge.injection.policy" (dict "root" . "kind" "ValidatingAdmissionPolicy" "suffix" "" "action" "Deny") }}
spec:
  {{- include "streamgauge.injection.shared" . | nindent 2 }}
    - name: sidecarMounts
      expression: "variables.sidecarIndex < 0 ? [] : variables.initContainers[variables.sidecarIndex].?volumeMounts.orValue([])"
  validations:
    - expression: |
        variables.annotations.all(key, !key.startsWith("streamgauge/") || key.split("/")[1] in {{ append $names "refusal" | toJson }})
      message: unknown streamgauge/ annotation; use one of {{ join ", " $names }}
    - expression: variables.engineIndex >= 0
      message: streamgauge/engine-container names no container of this pod
    - expression: '!("streamgauge/refusal" in variables.annotations)'
      messageExpression: string(variables.annotations["streamgauge/refusal"])
    - expression: |
        variables.port.matches("^[1-9][0-9]{0,4}$") && int(variables.port) <= 65535 && !(int(variables.port) in {{ $ports }})
      message: >-
        streamgauge/upstream-port must be the engine's port number,
        and neither {{ .Values.ports.proxy }} nor {{ .Values.ports.admin }}
    # The engine may list the proxy's port, to lead an operator's Service there.
    - expression: |
        (object.spec.containers + variables.initContainers.filter(c, has(c.restartPolicy))).all(c,
          c.name == "streamgauge" || c.name == variables.engineName || !c.?ports.orValue([]).exists(p, p.containerPort in {{ $ports }}))
      message: >-
        another container uses port {{ .Values.ports.proxy }} or {{ .Values.ports.admin }};
        change the streamgauge chart's ports.proxy or ports.admin
    - expression: variables.hostNetworkChoice in ["", "allow", "loopback"]
      message: streamgauge/host-network must be allow or loopback
    - expression: |
        variables.annotations[?"streamgauge/slo"].orValue("").matches("^((ttft|itl|e2el)=([0-9]{1,6}(([.][0-9]{1,3})?(us|ms|s|m)|h))+(,(ttft|itl|e2el)=([0-9]{1,6}(([.][0-9]{1,3})?(us|ms|s|m)|h))+)*)?$")
        && !variables.annotations[?"streamgauge/slo"].orValue("").matches("=[0.a-z]+(,|$)|ttft.*ttft|itl.*itl|e2el.*e2el")
      message: >-
        streamgauge/slo must be any of ttft=500ms,itl=50ms,e2el=30s, each at most once and above zero,
        in us, ms, s, m or whole h, with no spaces
    - expression: variables.onHang in ["none", "unready", "restart"]
      message: streamgauge/on-hang must be none, unready or restart
    - expression: variables.serverName.matches("^([A-Za-z0-9]+([.-]+[A-Za-z0-9]+)*)?$")
      message: streamgauge/upstream-server-name must be a host name in the engine's certificate
    - expression: variables.ca == "" || variables.sidecarMounts.exists(m, variables.ca.startsWith(m.mountPath))
      message: streamgauge/upstream-ca must be the path of a file in a volume that the engine's container mounts
    - expression: variables.volume == "" || size(variables.tokenizerMounts) > 0
      message: streamgauge/tokenizer-volume names no volume that the engine's container mounts
{{- end }}
