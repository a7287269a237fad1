"""The image under a real kubelet: not root, a read-only root and no capabilities."""

import json
import os
import ssl
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError

import pytest

from cluster import NODE
from namespace import IMAGE, RESTRICTED
from support import eventually, get, run

ARCHIVE = Path(os.environ["IMAGES"], "streamgauge.tar")
ROOTS = "etc/ssl/certs/ca-certificates.crt"


@pytest.fixture(scope="module")
def space(namespace):
    space = namespace("image")
    yield space
    space.kubectl("delete", "pods", "--all", "--now")


def start(space, name, args, mounts=(), volumes=()):
    """Runs the image with its own defaults, and returns the pod's address."""
    container = {
        "name": name,
        "image": IMAGE,
        "args": args,
        "securityContext": RESTRICTED,
        "volumeMounts": mounts,
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": 9800}, "periodSeconds": 1},
    }
    spec = {"containers": [container], "volumes": volumes}
    space.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    space.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=60s")
    return space.get(f"pod/{name}")["status"]["podIP"]


def test_it_is_small_labelled_and_has_public_roots():
    assert ARCHIVE.stat().st_size <= 25_000_000
    with tarfile.open(ARCHIVE) as archive:
        (manifest,) = json.load(archive.extractfile("manifest.json"))
        config = json.load(archive.extractfile(manifest["Config"]))["config"]
        with tarfile.open(fileobj=archive.extractfile(manifest["Layers"][0])) as layer:
            assert layer.extractfile(ROOTS).read().count(b"BEGIN CERTIFICATE") > 100
    assert config["User"] == "65532:65532"
    assert config["Labels"]["org.opencontainers.image.title"] == "streamgauge"


def test_the_demo_runs(space):
    admin = f"http://{start(space, 'demo', ['demo'])}:9800"
    eventually(lambda: 'outcome="completed"' in get(f"{admin}/metrics"))
    assert "<title>" in get(admin)


class Hello(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"hello")


def test_it_resolves_a_short_name_and_trusts_only_the_roots_in_the_image(space, tmp_path):
    ca, leaf = tmp_path / "ca", tmp_path / "leaf"
    new = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc"]
    run(*new, "-subj", "/CN=ca", "-keyout", f"{ca}.key", "-out", ca)
    new += ["-addext", "subjectAltName=DNS:secure", "-addext", "basicConstraints=CA:FALSE"]
    new += ["-CA", ca, "-CAkey", f"{ca}.key"]
    run(*new, "-subj", "/CN=secure", "-keyout", f"{leaf}.key", "-out", leaf)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(leaf, f"{leaf}.key")

    with ThreadingHTTPServer((NODE, 0), Hello) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (space.hosts / "secure").write_text(f"{NODE} secure.image.svc.cluster.local\n")
        args = [f"--upstream=https://secure:{server.server_port}"]

        # The two pods differ only in what is at the path of the image's bundle.
        space.kubectl("create", "configmap", "roots", f"--from-file=ca={ca}")
        mount = {"name": "roots", "mountPath": f"/{ROOTS}", "subPath": "ca"}
        volume = {"name": "roots", "configMap": {"name": "roots"}}
        assert get(f"http://{start(space, 'trusting', args, [mount], [volume])}:8800") == "hello"
        with pytest.raises(HTTPError, match="502"):
            get(f"http://{start(space, 'stock', args)}:8800")
        server.shutdown()
