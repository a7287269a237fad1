"""Stand-ins for other projects' mutating webhooks. Each acts on pods labelled `webhook/NAME`.

They do to a pod's containers, probes and volumes what these do:
  Istio    pkg/kube/inject: reorderPod and patchRewriteProbe
  Linkerd  charts/patch/templates/patch.json
  KServe   pkg/webhook/admission/pod/storage_initializer_injector.go
"""

import base64
import json
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from apiserver import loopback_certificate
from namespace import RESTRICTED
from support import Json

ISTIO_AGENT = 15020


def container(name: str, **fields: object) -> Json:
    resources = {"limits": {"cpu": "1", "memory": "1Gi"}}
    return dict(name=name, image=name, securityContext=RESTRICTED, resources=resources, **fields)


def send_to_agent(handler: Json, path: str) -> None:
    if handler.pop("httpGet", None) or handler.pop("tcpSocket", None):
        handler["httpGet"] = {"path": path, "port": ISTIO_AGENT}


def istio(spec: Json, native: bool, first: bool = False) -> None:
    inits = spec.setdefault("initContainers", [])
    for app in inits + spec["containers"]:
        probes = {"startupProbe": "startupz", "readinessProbe": "readyz", "livenessProbe": "livez"}
        for probe, leaf in probes.items():
            send_to_agent(app.get(probe, {}), f"/app-health/{app['name']}/{leaf}")
        hook = app.get("lifecycle", {}).get("preStop", {})
        send_to_agent(hook, f"/app-lifecycle/{app['name']}/prestopz")
    if native:
        inits[:0] = [container("istio-init"), container("istio-proxy", restartPolicy="Always")]
    else:
        inits.append(container("istio-init"))
        spec["containers"].insert(0 if first else len(spec["containers"]), container("istio-proxy"))


def linkerd(spec: Json, native: bool) -> None:
    inits = spec.setdefault("initContainers", [])
    if native:
        inits[:0] = [container("linkerd-init"), container("linkerd-proxy", restartPolicy="Always")]
    else:
        inits.append(container("linkerd-init"))
        awaits = {"postStart": {"exec": {"command": ["linkerd-await"]}}}
        spec["containers"].insert(0, container("linkerd-proxy", lifecycle=awaits))


def kserve(spec: Json) -> None:
    inits = spec.setdefault("initContainers", [])
    if any(init["name"] == "storage-initializer" for init in inits):
        return
    mount = {"name": "kserve-provision-location", "mountPath": "/mnt/models"}
    inits.append(container("storage-initializer", volumeMounts=[mount]))
    (engine,) = [app for app in spec["containers"] if app["name"] == "kserve-container"]
    engine.setdefault("volumeMounts", []).append(mount | {"readOnly": True})
    spec.setdefault("volumes", []).append({"name": mount["name"], "emptyDir": {}})


MESHES: dict[str, Callable[[Json], None]] = {
    "istio-native": partial(istio, native=True),
    "istio-classic": partial(istio, native=False),
    "istio-classic-first": partial(istio, native=False, first=True),
    "linkerd-native": partial(linkerd, native=True),
    "linkerd-classic": partial(linkerd, native=False),
}
WEBHOOKS = MESHES | {"kserve": kserve}


class Reviews(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        spec = request["object"]["spec"]
        WEBHOOKS[self.path.split("?")[0].lstrip("/")](spec)
        patch = json.dumps([{"op": "replace", "path": "/spec", "value": spec}])
        review["response"] = {
            "uid": request["uid"],
            "allowed": True,
            "patchType": "JSONPatch",
            "patch": base64.b64encode(patch.encode()).decode(),
        }
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def registration(name: str, port: int, certificate: Path) -> Json:
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    return {
        "name": f"{name}.webhooks.test",
        "clientConfig": {
            "url": f"https://127.0.0.1:{port}/{name}",
            "caBundle": base64.b64encode(certificate.read_bytes()).decode(),
        },
        "rules": [pods | {"operations": ["CREATE"]}],
        "objectSelector": {"matchExpressions": [{"key": f"webhook/{name}", "operator": "Exists"}]},
        "reinvocationPolicy": "IfNeeded" if name == "kserve" else "Never",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }


@contextmanager
def webhooks(folder: Path) -> Iterator[Json]:
    """Serves them all, and yields their MutatingWebhookConfiguration."""
    certificate, key = loopback_certificate(folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Reviews) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "stand-ins"},
            "webhooks": [registration(name, server.server_port, certificate) for name in WEBHOOKS],
        }
        server.shutdown()
