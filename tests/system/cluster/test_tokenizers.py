"""The chart's two sources of a tokenizer, under a read-only root."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cluster import NODE, TOKENIZER, chat
from namespace import IMAGE_VALUES
from support import eventually

STANDALONE = {"enabled": True, "upstream": "http://vllm:8000", "replicas": 1}


class GatedHub(BaseHTTPRequestHandler):
    def do_GET(self):
        known = self.path == "/org/gated/resolve/main/tokenizer.json"
        self.send_response(200 if known and self.headers["Authorization"] == "Bearer key" else 401)
        self.end_headers()
        self.wfile.write(TOKENIZER.encode())


def counts_tokens(space, values):
    space.create_engine()
    space.install(IMAGE_VALUES | {"requestLog": True} | values)
    space.await_rollout("streamgauge")
    url = space.service("streamgauge")

    def counted():
        chat(url, 3)
        return re.search(r'"tokenizer_tokens":[1-9]', space.kubectl("logs", "deploy/streamgauge"))

    eventually(counted, 30)
    space.kubectl("delete", "deployments", "--all")


def test_from_a_volume(namespace):
    space = namespace("volume")
    space.kubectl("create", "configmap", "models", f"--from-literal=tokenizer.json={TOKENIZER}")
    volume = {"name": "models", "configMap": {"name": "models"}}
    values = {
        "tokenizer": {"source": "/models"},
        "volumeMounts": [{"name": "models", "mountPath": "/models"}],
        "standalone": STANDALONE | {"volumes": [volume]},
    }
    counts_tokens(space, values)


def test_from_a_hub_with_the_token_in_a_secret(namespace):
    space = namespace("hub")
    space.kubectl("create", "secret", "generic", "hf", "--from-literal=token=key")
    with ThreadingHTTPServer((NODE, 0), GatedHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        values = {
            "tokenizer": {"source": "org/gated", "hfTokenSecret": {"name": "hf"}},
            "extraEnv": [{"name": "HF_ENDPOINT", "value": f"http://{NODE}:{hub.server_port}"}],
            "standalone": STANDALONE,
        }
        counts_tokens(space, values)
        hub.shutdown()
