{{- if .Values.injection.enabled }}
{{- $isTap := include "streamgauge.isTap" . }}
{{- $container := include "streamgauge.container" (dict "root" . "flags" list "resources" dict "readiness" "/readyz" "isTap" $isTap) | fromYaml }}
{{- $_ := set $container "restartPolicy" "Always" }}
{{- /* The token's Secret may differ from pod to pod. */}}
{{- $_ := set $container "env" (include "streamgauge.commonEnv" . | fromJsonArray) }}
{{- $overridden := list }}
{{- range list "--port" "--upstream" "--upstream-server-name" "--upstream-ca" "--slo" "--tokenizer" }}
  {{- if include "streamgauge.isOverridden" (dict "root" $ "flag" .) }}{{ $overridden = append $overridden . }}{{ end }}
{{- end }}
{{- $adminFlag := printf "--admin-listen=:%d" (int .Values.ports.admin) }}
{{- $namespaces := include "streamgauge.namespaces" . | fromJsonArray }}
{{- $underLimits := include "streamgauge.resourcesUnderLimits" (dict "root" . "namespaces" $namespaces) | fromJson }}
{{- $grace := include "streamgauge.gracePeriod" . }}
{{ include "streamgauge.injection.policy" (dict "root" . "kind" "MutatingAdmissionPolicy" "suffix" "") }}
spec:
  reinvocationPolicy: Never
  matchConditions:
    - name: has-no-sidecar-yet
      expression: '!object.spec.?initContainers.orValue([]).exists(c, c.name == "streamgauge")'
  {{- include "streamgauge.injection.shared" . | nindent 2 }}
    - name: flags
      expression: |
        [
          {{- if $isTap }}
          ["--port", string(variables.port)],
          {{- else }}
          ["--upstream", (variables.serverName == "" && variables.ca == "" ? "http" : "https") + "://localhost:" + variables.port],
          ["--upstream-server-name", string(variables.serverName)],
          ["--upstream-ca", string(variables.ca)],
          {{- end }}
          ["--slo", string(variables.annotations[?"streamgauge/slo"].orValue({{ toJson .Values.slo }}))],
          ["--tokenizer", string(variables.annotations[?"streamgauge/tokenizer"].orValue({{ toJson .Values.tokenizer.source }}))]
        ].filter(flag, flag[1] != "" && !(flag[0] in {{ toJson $overridden }})).map(flag, flag.join("="))
    - name: secret
      expression: |
        variables.annotations[?"streamgauge/hf-token-secret"].orValue({{ toJson .Values.tokenizer.hfTokenSecret.name }})
    # The kubelet shares the host's network with such a pod, so its probes and the hook can still get through.
    - name: keepsAdminOnLoopback
      expression: variables.isOnHostNetwork && variables.hostNetworkChoice == "loopback"
    - name: existingPreStop
      expression: variables.annotations[?"streamgauge/existing-prestop"].orValue("")
    - name: hasPreStop
      expression: variables.engine.?lifecycle.?preStop.hasValue()
    # A mesh rewrites hooks and probes, after which checks.yaml could not tell ours from the pod's own.
    - name: refusal
      expression: |
        {{- if $isTap }}
        ""
        {{- else }}
        variables.hasPreStop && !(variables.existingPreStop in ["keep", "replace"])
          && variables.engine.lifecycle.preStop.?httpGet.?path.orValue("") != "/drain"
        ? "the engine's container has a preStop hook where the drain needs its own; set the annotation "
          + "streamgauge/existing-prestop to replace, or to keep if that hook already waits for open streams"
        : variables.onHang == "restart" && has(variables.engine.livenessProbe)
          && variables.annotations[?"streamgauge/existing-liveness"].orValue("") != "replace"
        ? "the engine's container has a liveness probe where a restart on a hang needs its own; set the annotation "
          + "streamgauge/existing-liveness to replace, or streamgauge/on-hang to unready"
        : ""
        {{- end }}
    # Each container's amounts of CPU and memory. As in a QoS class, none counts as zero.
    - name: amounts
      expression: |
        (object.spec.containers + variables.initContainers).map(c, ["cpu", "memory"].map(name, {
          "request": quantity(c.?resources.?requests[?name].orValue("0")),
          "limit": quantity(c.?resources.?limits[?name].orValue("0"))
        }))
    - name: hasPodResources
      expression: |
        ["cpu", "memory"].exists(name,
          object.spec.?resources.?requests[?name].hasValue() || object.spec.?resources.?limits[?name].hasValue())
    - name: isBestEffort
      expression: variables.amounts.all(c, c.all(a, a.request == quantity("0") && a.limit == quantity("0")))
    - name: isGuaranteed
      expression: variables.amounts.all(c, c.all(a, a.limit != quantity("0") && a.request == a.limit))
    # A quota on CPU limits, or a LimitRange, leaves no container without one.
    - name: needsCpuLimit
      expression: {{ if ((.Values.resources).limits).cpu }}"false"{{ else }}variables.amounts.all(c, c[0].limit != quantity("0")){{ end }}
  mutations:
    # The engine's name is written down, because a mesh may put its proxy first.
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: "add", path: "/metadata/annotations", value: {}}])
          + [JSONPatch{op: "add", path: "/metadata/annotations/streamgauge~1engine-container", value: variables.engineName}]
          + (variables.refusal == "" ? [] : [
              JSONPatch{op: "add", path: "/metadata/annotations/streamgauge~1refusal", value: variables.refusal}])
          {{- range $key, $value := include "streamgauge.podAnnotations" . | fromYaml }}
          + ("prometheus.io/scrape" in variables.annotations ? [] : [
              JSONPatch{op: "add", path: "/metadata/annotations/{{ replace "/" "~1" $key }}", value: {{ toJson $value }}}])
          {{- end }}
          + ("streamgauge/release" in object.metadata.labels ? [] : [
              JSONPatch{op: "add", path: "/metadata/labels/streamgauge~1release", value: {{ toJson .Release.Name }}}])
    # The sidecar goes last, after any init container that downloads the model. Pod-level resources may have nothing
    # to spare, so it shares them, with requests of zero that a LimitRange won't fill in.
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          (has(object.spec.initContainers) ? [] : [JSONPatch{op: "add", path: "/spec/initContainers", value: []}])
          + [JSONPatch{op: "add", path: "/spec/initContainers/-", value: {{ include "streamgauge.cel" $container }}}]
          + ["/spec/initContainers/" + string(size(variables.initContainers))].map(sidecar,
              variables.flags.map(flag, JSONPatch{op: "add", path: sidecar + "/args/-", value: flag.replace("$", "$$")})
              + [JSONPatch{op: "add", path: sidecar + "/resources", value:
                  variables.hasPodResources ? dyn({"requests": {"cpu": "0", "memory": "0"}})
                  : variables.isBestEffort ? dyn({})
                  : variables.isGuaranteed
                    ? dyn({{ include "streamgauge.cel" (include "streamgauge.guaranteedResources" . | fromJson) }})
                  : variables.needsCpuLimit ? dyn({{ include "streamgauge.cel" $underLimits }})
                  : dyn({{ include "streamgauge.cel" (.Values.resources | default dict) }})
                }]
              {{- range $index, $arg := $container.args }}
              {{- if eq $arg $adminFlag }}
              + (!variables.keepsAdminOnLoopback ? [] : [
                  {{- if not $isTap }}
                  JSONPatch{op: "add", path: sidecar + "/readinessProbe/httpGet/host", value: "127.0.0.1"},
                  JSONPatch{op: "add", path: sidecar + "/livenessProbe/httpGet/host", value: "127.0.0.1"},
                  {{- end }}
                  JSONPatch{op: "replace", path: sidecar + "/args/{{ $index }}", value: {{ replace "=:" "=127.0.0.1:" $arg | toJson }}}])
              {{- end }}
              {{- end }}
              {{- if not $isTap }}
              + (variables.onHang == "none" ? [] : [
                  JSONPatch{op: "add", path: sidecar + "/readinessProbe/httpGet/path", value: "/upstreamz"}])
              {{- end }}
              {{- if and $container.securityContext.runAsNonRoot (not $container.securityContext.runAsUser) }}
              // With no id of its own, the sidecar would inherit a pod's root, and never start.
              + (object.spec.?securityContext.?runAsUser.orValue(1) != 0 ? [] : [
                  JSONPatch{op: "add", path: sidecar + "/securityContext/runAsUser", value: 65532}])
              {{- end }}
              + (variables.secret == "" ? [] : [JSONPatch{op: "add", path: sidecar + "/env/-", value: {
                  "name": dyn("HF_TOKEN"),
                  "valueFrom": dyn({"secretKeyRef": {
                    "name": dyn(variables.secret),
                    "key": dyn({{ toJson .Values.tokenizer.hfTokenSecret.key }}),
                    "optional": dyn(true)
                  }})
                }}])
            )[0]
    {{- if not $isTap }}
    # The engine outlives the drain.
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          variables.engineIndex < 0 || (variables.hasPreStop && variables.existingPreStop != "replace")
          ? []
          : ["/spec/containers/" + string(variables.engineIndex) + "/lifecycle"].map(lifecycle,
              (has(variables.engine.lifecycle) ? [] : [JSONPatch{op: "add", path: lifecycle, value: {}}])
              + [JSONPatch{op: "add", path: lifecycle + "/preStop", value: {{ include "streamgauge.cel" (include "streamgauge.preStop" . | fromYaml).preStop }}}]
              + (!variables.keepsAdminOnLoopback ? [] : [
                  JSONPatch{op: "add", path: lifecycle + "/preStop/httpGet/host", value: "127.0.0.1"}])
            )[0]
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          object.spec.?terminationGracePeriodSeconds.orValue(0) >= {{ $grace }}
          ? []
          : [JSONPatch{op: "add", path: "/spec/terminationGracePeriodSeconds", value: {{ $grace }}}]
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          variables.engineIndex < 0 || variables.onHang != "restart"
          ? []
          : [JSONPatch{
              op: "add",
              path: "/spec/containers/" + string(variables.engineIndex) + "/livenessProbe",
              value: {{ include "streamgauge.cel" (include "streamgauge.hangProbe" . | fromYaml) }}
            }]
    {{- end }}
    {{- range .Values.imagePullSecrets }}
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          object.spec.?imagePullSecrets.orValue([]).exists(secret, secret.name == {{ toJson .name }})
          ? []
          : (has(object.spec.imagePullSecrets) ? [] : [JSONPatch{op: "add", path: "/spec/imagePullSecrets", value: []}])
            + [JSONPatch{op: "add", path: "/spec/imagePullSecrets/-", value: {"name": {{ toJson .name }}}}]
    {{- end }}
{{- end }}
