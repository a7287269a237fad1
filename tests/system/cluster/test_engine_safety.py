"""What must not stop or restart an engine under a real kubelet, and the hang that may."""

import json
import re
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cluster import NODE, TOKENIZER, chat
from namespace import ENGINE, INJECT, annotate, named
from support import eventually, get


class RefusingHub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.set()
        self.send_error(401)


@pytest.fixture(scope="module")
def hub():
    with ThreadingHTTPServer((NODE, 0), RefusingHub) as server:
        server.asked = threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def space(namespace, hub):
    space = namespace("safety")
    endpoint = {"name": "HF_ENDPOINT", "value": f"http://{NODE}:{hub.server_port}"}
    space.install_injection(
        {"requestLog": True, "hang": {"afterSeconds": 5}, "extraEnv": [endpoint]}
    )
    yield space
    space.kubectl("delete", "pods", "--all", "--now")


def start(space, name, annotations, engine=None, volumes=(), labels=INJECT):
    """Returns the pod's address once it is ready."""
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    spec = {"containers": [{"name": "vllm", **ENGINE, **(engine or {})}], "volumes": volumes}
    space.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    space.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=60s")
    return space.get(f"pod/{name}")["status"]["podIP"]


def serves(host):
    return eventually(lambda: chat(f"http://{host}:8800", 3).endswith("data: [DONE]\n\n"), 20)


def restarts(space, name):
    status = space.get(f"pod/{name}")["status"]
    containers = status.get("initContainerStatuses", []) + status["containerStatuses"]
    return {container["name"]: container["restartCount"] for container in containers}


@contextmanager
def ipv6_only(node):
    """containerd gives new pods the network whose file comes first."""
    ipam = {"type": "host-local", "subnet": "2001:db8::/64"}
    bridge = {"type": "bridge", "bridge": "cni0", "ipam": ipam}
    network = node / "cni/0-ipv6.conflist"
    network.write_text(json.dumps({"cniVersion": "1.0.0", "name": "ipv6", "plugins": [bridge]}))
    try:
        yield
    finally:
        network.unlink()


def test_a_pod_with_only_ipv6(space, node):
    engine = {"command": ["streamgauge"], "args": ["sim", "--listen=[::1]:8000"]}
    with ipv6_only(node):
        address = start(space, "ipv6", {}, engine)
    assert space.get("pod/ipv6")["status"]["podIPs"] == [{"ip": address}]
    assert address.startswith("2001:db8::")
    assert serves(f"[{address}]")
    eventually(lambda: 'outcome="completed"' in get(f"http://[{address}]:9800/metrics"))


def test_a_hub_that_refuses_and_a_secret_that_is_missing(space, hub):
    address = start(space, "refused", annotate(tokenizer="org/gated", hf_token_secret="absent"))
    assert serves(address)
    assert hub.asked.wait(30)
    failed = r"(?m)^streamgauge_tokenizer_load_failures_total [1-9]"
    eventually(lambda: re.search(failed, get(f"http://{address}:9800/metrics")))
    assert restarts(space, "refused") == {"streamgauge": 0, "vllm": 0}


def test_a_volume_that_is_filled_later(space):
    annotations = annotate(tokenizer="/mnt/models", tokenizer_volume="models")
    engine = {"volumeMounts": [{"name": "models", "mountPath": "/mnt/models"}]}
    address = start(space, "later", annotations, engine, [{"name": "models", "emptyDir": {}}])
    assert serves(address)
    write = ["sh", "-c", 'echo "$0" >/mnt/models/tokenizer.json', TOKENIZER]
    space.kubectl("exec", "later", "--container=vllm", "--", *write)

    def counted():
        chat(f"http://{address}:8800", 3)
        log = space.kubectl("logs", "later", "--container=streamgauge")
        return re.search(r'"tokenizer_tokens":[1-9]', log)

    eventually(counted, 90)


def test_only_a_hang_restarts_the_engine(space):
    restart = annotate(on_hang="restart")
    # A pod with the probe and no sidecar stands for one whose sidecar is down.
    probe = named(space.dry_run(INJECT, restart), "vllm")["livenessProbe"]
    start(space, "no-sidecar", {}, {"livenessProbe": probe | {"initialDelaySeconds": 0}}, labels={})
    address = start(space, "hung", restart)
    assert serves(address)

    client = HTTPConnection(address, 8800)
    body = {"model": "sim", "prompt": "Hello", "stream": True}
    headers = {"Content-Type": "application/json", "x-sim-stall": "10m"}
    client.request("POST", "/v1/completions", json.dumps(body), headers)
    space.kubectl("wait", "--for=condition=Ready=false", "pod/hung", "--timeout=60s")
    eventually(lambda: restarts(space, "hung")["vllm"] == 1, 90)
    client.close()

    space.kubectl("wait", "--for=condition=Ready", "pod/hung", "--timeout=60s")
    assert serves(address)
    assert restarts(space, "hung") == {"streamgauge": 0, "vllm": 1}
    assert restarts(space, "no-sidecar") == {"vllm": 0}
