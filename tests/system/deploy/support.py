"""What the deploy and cluster tests share."""

import json
import os
import re
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import yaml

Json = dict[str, Any]
T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[3]
CHART = ROOT / "charts/streamgauge"
EXAMPLES = ROOT / "charts/examples"
RULES = ROOT / "dashboards/rules.yaml"
DASHBOARDS = [
    ROOT / f"dashboards/{name}.json"
    for name in ("overview", "workloads", "proxy", "fleet", "observed-reported")
]

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class CommandFailed(Exception):
    pass


def run(*command: str | Path, stdin: str | None = None) -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=180)
    if done.returncode:
        raise CommandFailed(f"{command[0]} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def eventually(check: Callable[[], T], seconds: float = 60) -> T:
    """Polls until `check` returns something true without raising."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {seconds} s"
            return result
        except (AssertionError, CommandFailed, OSError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.3)


def request(url: str, body: Json | None = None) -> Any:
    """Opens a GET, or a POST of JSON."""
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json"}
    return DIRECT.open(urllib.request.Request(url, data, headers), timeout=20)


def get(url: str) -> str:
    with request(url) as response:
        return str(response.read().decode())


@contextmanager
def serving(log: Path, pattern: str, *command: str | Path) -> Iterator[str]:
    """Runs a server for the length of the block, and yields the address that it logs."""
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            match = eventually(lambda: re.search(pattern, log.read_text()), 30)
            assert match
            yield match[1]
        finally:
            server.kill()


@contextmanager
def demo(log: Path) -> Iterator[str]:
    """Runs `streamgauge demo`, and yields its admin address."""
    command = [os.environ["STREAMGAUGE_BIN"], "demo"]
    ports = ["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]
    with serving(log, r"metrics on http://(\S+)/metrics", *command, *ports) as address:
        # The demo's own clients send only inference requests.
        get(f"{proxy_url(log)}/health")
        yield address


def proxy_url(log: Path) -> str:
    (url,) = eventually(lambda: re.findall(r"listening on (http://[\d.:]+)", log.read_text()))
    return str(url)


def send_other_work(log: Path) -> None:
    """The demo's own users only generate. This sends it one request of each other kind."""
    prefill = '--body={"kv_transfer_params":{"do_remote_decode":true}}'
    trace = f"--header=traceparent: 00-{'a' * 32}-{'b' * 16}-01"
    for flags in (
        ["--api=embeddings"],
        ["--api=transcription"],
        ["--api=speech"],
        ["--no-stream", prefill],
    ):
        probe = [os.environ["STREAMGAUGE_BIN"], "probe", proxy_url(log)]
        run(*probe, "--model=other-work", "--max-tokens=2", trace, *flags)


def documents(text: str) -> list[Json]:
    return [document for document in yaml.safe_load_all(text) if document]


def example(name: str) -> list[Json]:
    return documents((EXAMPLES / name).read_text())


def only(objects: list[Json], kind: str) -> Json:
    (found,) = [item for item in objects if item["kind"] == kind]
    return found


def render(values: Json, *flags: str | Path, chart: Path = CHART) -> list[Json]:
    command = ["helm", "template", "streamgauge", str(chart), "--namespace=default", "--values=-"]
    return documents(run(*command, "--kube-version=1.36.0", *flags, stdin=json.dumps(values)))


def parent_chart(folder: Path) -> Path:
    """A copy of the example chart with its dependency in place."""
    run("cp", "-r", ROOT / "charts", folder)
    chart = folder / "charts/examples/vllm-chart"
    run("helm", "dependency", "update", "--skip-refresh", chart)
    return chart


def panels(dashboard: Path) -> list[Json]:
    """Every panel that is not a row, those inside collapsed rows included."""
    top = json.loads(dashboard.read_text())["panels"]
    return [panel for item in top for panel in item.get("panels", [item])]


def rules() -> list[Json]:
    return [rule for group in documents(RULES.read_text())[0]["groups"] for rule in group["rules"]]
