"""A namespace on a real API server, for the admission and cluster tests."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

from support import CHART, ROOT, CommandFailed, Json, eventually, run

INJECT = {"streamgauge/inject": "true"}
IMAGE = "localhost/streamgauge:test"
IMAGE_VALUES: Json = {"image": {"repository": "localhost/streamgauge", "tag": "test"}}
RESTRICTED: Json = {
    "runAsNonRoot": True,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
# In place of vLLM: ten tokens a second, and no mercy for open streams on SIGTERM.
_SIM = "streamgauge sim --listen :8000 --token-time 100ms"
ENGINE: Json = {
    "image": "localhost/engine:test",
    "command": ["busybox", "sh", "-c"],
    "args": [f"trap exit TERM; {_SIM} <&1 & wait"],
    "resources": None,
    "securityContext": RESTRICTED,
}


def annotate(**values: str) -> Json:
    return {f"streamgauge/{key.replace('_', '-')}": value for key, value in values.items()}


def named(pod: Json, name: str) -> Any:
    """The pod's container or init container of this name."""
    containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
    (found,) = [container for container in containers if container["name"] == name]
    return found


class Namespace:
    """A new namespace that enforces a Pod Security level."""

    def __init__(self, name: str, level: str = "restricted") -> None:
        self.name = name
        metadata = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": level}}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        # A controller may make this too, where there is one.
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
        self.kubectl("apply", "--server-side", "--filename=-", stdin=json.dumps(account))

    def kubectl(self, *args: str | Path, stdin: str | None = None) -> str:
        return run("kubectl", "--namespace", self.name, *args, stdin=stdin)

    def helm(self, *args: str | Path, stdin: str | None = None) -> str:
        return run("helm", "--namespace", self.name, *args, stdin=stdin)

    def get(self, *args: str) -> Any:
        return json.loads(self.kubectl("get", *args, "--output=json"))

    def create(self, item: Json, *flags: str) -> Any:
        command = ["create", "--filename=-", "--output=json", *flags]
        return json.loads(self.kubectl(*command, stdin=json.dumps(item)))

    def patch(self, patch: Json) -> None:
        target = f"{patch['kind']}/{patch['metadata']['name']}"
        self.kubectl("patch", target, "--patch", json.dumps(patch))

    def attach_tap(self, pod: str, *flags: str) -> None:
        """Runs the manual's `kubectl debug` line."""
        manual = (ROOT / "docs/kubernetes.md").read_text()
        (line,) = re.findall(r"^kubectl debug POD (.*)", manual, re.M)
        line = line.replace("=charts/", f"={ROOT}/charts/")
        options, command = re.sub(r"\$IMAGE:[\d.]+", IMAGE, line).split(" -- ")
        self.kubectl("debug", pod, *shlex.split(options), *flags, "--", *shlex.split(command))

    def install(self, values: Json, chart: Path = CHART) -> None:
        self.helm("install", "streamgauge", chart, "--values=-", stdin=json.dumps(values))

    def dry_run(self, labels: Json, annotations: Json, spec: Json | None = None) -> Any:
        """A pod as the API server would store it."""
        metadata = {"name": "pod", "labels": labels, "annotations": annotations}
        spec = {"containers": [{"name": "vllm", **ENGINE}], **(spec or {})}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        return self.create(pod, "--dry-run=server")

    def install_injection(self, values: Json) -> None:
        """Returns once the mutations and the checks are in force."""
        self.install(IMAGE_VALUES | {"injection": {"enabled": True}} | values)
        mount = {"name": "probe", "mountPath": "/probe"}
        spec = {
            "containers": [{"name": "vllm", **ENGINE, "volumeMounts": [mount]}],
            "volumes": [{"name": "probe", "emptyDir": {}}],
        }

        def mutates() -> bool:
            pod = self.dry_run(INJECT, annotate(tokenizer_volume="probe"), spec)
            sidecars = pod["spec"].get("initContainers", [])
            return mount["mountPath"] in json.dumps(sidecars)

        def validates() -> bool:
            try:
                self.dry_run(INJECT, annotate(typo=""))
            except CommandFailed:
                return True
            return False

        eventually(lambda: mutates() and validates(), 20)
