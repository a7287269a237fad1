{{- if .Values.injection.enabled }}
{{ include "streamgauge.injection.policy" (dict "root" . "kind" "MutatingAdmissionPolicy" "suffix" ".mounts") }}
spec:
  # This may run twice, so it adds only what the sidecar lacks.
  reinvocationPolicy: IfNeeded
  {{- include "streamgauge.injection.shared" . | nindent 2 }}
    - name: sidecar
      expression: variables.initContainers[variables.sidecarIndex]
    - name: aboveCa
      expression: variables.engine.?volumeMounts.orValue([]).filter(m, variables.ca.startsWith(m.mountPath))
    - name: engineEnv
      expression: variables.engine.?env.orValue([])
    # The kubelet starts no container whose subPathExpr has an unknown variable, and a policy can't read envFrom.
    # So such a mount is left out, and the proxy warns of the file that it misses.
    - name: mounts
      expression: |
        (variables.tokenizerMounts + variables.aboveCa.filter(m,
          m.name != variables.volume && variables.aboveCa.all(other, size(other.mountPath) <= size(m.mountPath))
        )).filter(m, !variables.sidecar.?volumeMounts.orValue([]).exists(own, own.mountPath == m.mountPath))
          .filter(m, m.?subPathExpr.orValue("").findAll("[$][(][^)]+[)]").all(reference,
            variables.engineEnv.exists(e, "$(" + e.name + ")" == reference)))
    # These lead huggingface_hub, and so the proxy, to the cache.
    - name: cacheEnv
      expression: |
        variables.engineEnv.filter(e, size(variables.tokenizerMounts) > 0
          && e.name in ["HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME", "HOME"])
    - name: references
      expression: |
        (variables.mounts.map(m, string(m.?subPathExpr.orValue(""))) + variables.cacheEnv.map(e, string(e.?value.orValue(""))))
          .join(" ").findAll("[$][(][^)]+[)]")
    # A mount such as /root/.cache/huggingface gives away a home that only the engine's image names.
    - name: home
      expression: |
        variables.engineEnv.exists(e, e.name == "HOME") ? [] : variables.tokenizerMounts
          .filter(m, m.mountPath.contains("/.cache"))
          .map(m, dyn({"name": "HOME", "value": string(m.mountPath.split("/.cache")[0])}))
    - name: env
      expression: |
        (variables.engineEnv.filter(e, variables.cacheEnv.exists(c, c.name == e.name) || "$(" + e.name + ")" in variables.references)
          + (size(variables.home) > 0 ? [variables.home[0]] : [])
        ).filter(e, !variables.sidecar.?env.orValue([]).exists(own, own.name == e.name))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          variables.sidecarIndex < 0 || size(variables.mounts) + size(variables.env) == 0
          ? []
          : ["/spec/initContainers/" + string(variables.sidecarIndex)].map(sidecar,
              (has(variables.sidecar.volumeMounts) ? [] : [JSONPatch{op: "add", path: sidecar + "/volumeMounts", value: []}])
              + (has(variables.sidecar.env) ? [] : [JSONPatch{op: "add", path: sidecar + "/env", value: []}])
              + variables.mounts.map(mount, JSONPatch{op: "add", path: sidecar + "/volumeMounts/-", value: {
                  "name": dyn(mount.name),
                  "mountPath": dyn(mount.mountPath),
                  "subPath": dyn(mount.?subPath.orValue("")),
                  "subPathExpr": dyn(mount.?subPathExpr.orValue("")),
                  "readOnly": dyn(true)
                }})
              + variables.env.map(e, JSONPatch{op: "add", path: sidecar + "/env/-", value: e})
            )[0]
{{- end }}
