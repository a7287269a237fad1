"""What test_panels.py scrapes: real proxies before an engine with known replies, and stand-ins."""

import json
import os
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support import DIRECT, Json, proxy_url, serving

STARTED = time.time()
TEXT = "text/plain; version=0.0.4"

# Of the 50 requests, 45 complete with these figures.
FIRST_OUTPUT_SECONDS = 0.3
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 300, 225, 10
REQUESTS = [("search", "answer")] * 30 + [("batch", "answer")] * 15 + [("batch", "fail")] * 5


class Handler(BaseHTTPRequestHandler):
    def begin(self, status: int, content_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def listening(handler: type[Handler]) -> Iterator[str]:
    with Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Engine(Handler):
    """Does as each request's prompt says."""

    def do_POST(self) -> None:
        prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["prompt"]
        if prompt == "hang":
            self.rfile.read()
        elif prompt == "fail":
            # The proxy makes no series in advance for a status as rare as this.
            self.begin(507, "text/plain")
        elif prompt == "break off":
            self.begin(200, "text/event-stream")
            self.event({"choices": [{"index": 0, "text": " word"}]})
        elif prompt == "load":
            self.begin(200, "application/x-ndjson")
            reply = {"response": "Hi", "done": True, "eval_count": 1, "load_duration": 6 * 10**9}
            self.wfile.write(f"{json.dumps(reply)}\n".encode())
        else:
            self.stream(with_usage=prompt == "answer")

    def stream(self, with_usage: bool) -> None:
        self.begin(200, "text/event-stream")
        time.sleep(FIRST_OUTPUT_SECONDS)
        for _ in range(OUTPUT_TOKENS):
            self.event({"choices": [{"index": 0, "text": " word"}]})
            time.sleep(0.03)
        last: Json = {"choices": [{"index": 0, "text": "", "finish_reason": "length"}]}
        if with_usage:
            last["usage"] = {
                "prompt_tokens": INPUT_TOKENS,
                "completion_tokens": OUTPUT_TOKENS,
                "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
            }
            last["timings"] = {"prompt_ms": 250, "predicted_ms": 270, "predicted_n": OUTPUT_TOKENS}
        self.event(last)
        self.wfile.write(b"data: [DONE]\n\n")

    def event(self, data: Json) -> None:
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())


@contextmanager
def proxy(log: Path, upstream: str, *flags: str) -> Iterator[tuple[str, str]]:
    """Yields the URL for requests, and the admin address."""
    ports = ["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]
    command = [os.environ["STREAMGAUGE_BIN"], f"--upstream=http://{upstream}", *ports, *flags]
    with serving(log, r"metrics on http://(\S+)/metrics", *command) as admin:
        yield proxy_url(log), admin


def body(prompt: str) -> bytes:
    return json.dumps({"model": "m", "prompt": prompt, "stream": True}).encode()


def send(url: str, team: str, prompt: str) -> None:
    headers = {
        "Content-Type": "application/json",
        "X-Team": team,
        "traceparent": f"00-{'a' * 32}-{'b' * 16}-01",
    }
    try:
        with DIRECT.open(urllib.request.Request(url, body(prompt), headers), timeout=30) as reply:
            reply.read()
    except urllib.error.HTTPError:
        assert prompt == "fail"


def send_all(url: str, requests: list[tuple[str, str]]) -> None:
    with ThreadPoolExecutor(len(requests)) as pool:
        list(pool.map(lambda one: send(f"{url}/v1/completions", *one), requests))


def converse(url: str, model: str, with_usage: bool) -> None:
    """Two turns, of which the second has another system prompt."""
    turns = [{"role": role, "content": "word" * 100} for role in ("user", "assistant", "user")]
    for system, length in (("noon", 1), ("dusk", 3)):
        request = {
            "model": model,
            "messages": [{"role": "system", "content": system}, *turns[:length]],
            "max_tokens": 2,
            "stream": True,
            "stream_options": {"include_usage": with_usage},
        }
        with DIRECT.open(f"{url}/v1/chat/completions", json.dumps(request).encode(), 30) as reply:
            reply.read()


def four_engines() -> list[str]:
    """The samples of vLLM, SGLang, TGI and llama.cpp: ten requests a second, each of 0.25 s."""
    count = 10 * (time.time() - STARTED)
    model = 'model_name="m"'
    lines = []
    for engine in ("vllm", "sglang"):
        for name in ("time_to_first_token", "request_time_per_output_token", "e2e_request_latency"):
            metric = f"{engine}:{name}_seconds"
            lines += [f'{metric}_bucket{{{model},le="{le}"}} {count}' for le in (1, "+Inf")]
            lines += [f"{metric}_sum{{{model}}} {count / 4}", f"{metric}_count{{{model}}} {count}"]
        lines.append(f"{engine}:generation_tokens_total{{{model}}} {count}")
    for gauge in ("sglang:num_running_reqs", "sglang:num_queue_reqs"):
        lines += [f'{gauge}{{{model},priority="{priority}"}} 1' for priority in ("", "5")]
    return [
        *lines,
        f"vllm:num_requests_running{{{model}}} 1",
        f"vllm:num_requests_waiting{{{model}}} 1",
        f"tgi_request_duration_sum {count / 4}",
        f"tgi_request_duration_count {count}",
        f"tgi_request_generated_tokens_sum {count}",
        "tgi_batch_current_size 1",
        "tgi_queue_size 1",
        f"llamacpp:tokens_predicted_seconds_total {count / 4}",
        f"llamacpp:tokens_predicted_total {count}",
        "llamacpp:requests_processing 1",
        "llamacpp:requests_deferred 1",
        # The engine's own process, which must stay out of the proxy's panels.
        "process_resident_memory_bytes 1e12",
    ]


class FourEngines(Handler):
    def do_GET(self) -> None:
        self.begin(200, TEXT)
        self.wfile.write("\n".join([*four_engines(), ""]).encode())
