"""Drives the node that start-node brings up."""

import json
import re
from pathlib import Path

from namespace import ENGINE, Namespace
from support import Json, example, get, only, request

NODE = "192.0.2.1"
TOKENIZER = json.dumps(
    {
        "version": "1.0",
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"},
    }
)


class NodeNamespace(Namespace):
    """A namespace whose pods run."""

    def __init__(self, name: str, node: Path, level: str = "restricted") -> None:
        super().__init__(name, level)
        self.hosts = node / "hosts"

    def create_engine(self) -> None:
        """charts/examples/vllm.yaml, with the simulator in place of vLLM."""
        objects = example("vllm.yaml")
        only(objects, "Deployment")["spec"]["template"]["spec"]["containers"][0].update(ENGINE)
        for item in objects:
            self.create(item)
        self.service("vllm")

    def service(self, name: str) -> str:
        """Publishes a Service's name in DNS, and returns its URL."""
        spec = self.get(f"service/{name}")["spec"]
        host = f"{name}.{self.name}.svc.cluster.local"
        (self.hosts / host).write_text(f"{spec['clusterIP']} {host}\n")
        return f"http://{spec['clusterIP']}:{spec['ports'][0]['port']}"

    def await_rollout(self, deployment: str) -> None:
        self.kubectl("rollout", "status", f"deployment/{deployment}", "--timeout=120s")

    def proxies(self) -> dict[str, str]:
        """The admin URL of each live pod that has a proxy."""
        return {
            pod["metadata"]["name"]: f"http://{pod['status']['podIP']}:9800"
            for pod in self.get("pods", "--selector=streamgauge/release=streamgauge")["items"]
            if not is_stopping(pod)
        }


def is_stopping(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def chat(url: str, tokens: int) -> str:
    body = {
        "model": "sim",
        "messages": [{"role": "user", "content": "Hello"}],
        "max_tokens": tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    with request(f"{url}/v1/chat/completions", body) as response:
        return str(response.read().decode())


def open_requests(admin: str) -> float:
    scrape = get(f"{admin}/metrics")
    return sum(map(float, re.findall(r"^streamgauge_requests_in_flight\{.*\} (\S+)", scrape, re.M)))
