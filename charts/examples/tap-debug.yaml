# For `kubectl debug --custom`: the rest of the tap's container. docs/kubernetes.md has the command.
securityContext:
  # A container's capabilities take effect only for root, and the image's own user is 65532.
  runAsUser: 0
  runAsNonRoot: false
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  # The tap gives up all others itself. The baseline level lets it have NET_RAW only as a default, so ALL can't be dropped.
  capabilities:
    drop: [DAC_OVERRIDE, NET_BIND_SERVICE]
env:
  # `kubectl port-forward` reaches this, and other pods don't.
  - {name: STREAMGAUGE_ADMIN_LISTEN, value: "127.0.0.1:9800"}
  - {name: STREAMGAUGE_REQUEST_LOG, value: "-"}
# Kubernetes can't remove such a container, so Ctrl-C in `kubectl attach` is the way to stop it.
stdin: true
tty: true
