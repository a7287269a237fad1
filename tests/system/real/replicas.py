"""Two replicas whose caches start empty, and the engine's own count of what each call read."""

import json
import re
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import stack
from agents import Call

NAMES = ("r1", "r2")


@dataclass(frozen=True)
class Prefill:
    input_tokens: int
    cached_tokens: int
    seconds: float

    @property
    def tokens_read(self) -> int:
        return self.input_tokens - self.cached_tokens


@dataclass(frozen=True)
class Replicas:
    urls: list[str]
    # Makes the next of these calls, while the engine has no other.
    measure: Callable[[Iterator[Call]], tuple[Call, Prefill]]


@contextmanager
def llamacpp(folder: Path, *flags: str) -> Iterator[Replicas]:
    def measure(calls: Iterator[Call]) -> tuple[Call, Prefill]:
        call = next(calls)
        assert call.input_tokens and call.cached_tokens is not None and call.prefill_ms, call
        return call, Prefill(call.input_tokens, call.cached_tokens, call.prefill_ms / 1e3)

    with ExitStack() as started:
        urls = []
        for name in NAMES:
            (folder / name).mkdir()
            urls.append(started.enter_context(stack.shallow_llamacpp(folder / name, *flags))[0])
        yield Replicas(urls, measure)


@contextmanager
def vllm(engine: str) -> Iterator[Replicas]:
    """One engine stands for both. vLLM shares no block between requests whose salts differ."""

    def measure(calls: Iterator[Call]) -> tuple[Call, Prefill]:
        before = _vllm_counters(engine)
        call = next(calls)
        assert call.error is None, call

        def counted() -> list[float] | None:
            now = _vllm_counters(engine)
            return now if now[0] > before[0] else None

        now = stack.wait_for("vLLM to count the request", counted)
        requests, tokens, cached, seconds = (a - b for a, b in zip(now, before, strict=True))
        assert requests == 1
        return call, Prefill(round(tokens), round(cached), seconds)

    with _salting(engine) as first, _salting(engine) as second:
        yield Replicas([first, second], measure)


def _vllm_counters(engine: str) -> list[float]:
    names = [
        "request_prefill_time_seconds_count",
        "prompt_tokens_total",
        "prefix_cache_hits_total",
        "request_prefill_time_seconds_sum",
    ]
    scrape = stack.http.get(f"{engine}/metrics").raise_for_status().text
    samples = dict(re.findall(r"^vllm:(\w+)\{.*\} (\S+)$", scrape, re.MULTILINE))
    return [float(samples[name]) for name in names]


@contextmanager
def _salting(engine: str) -> Iterator[str]:
    """A hop before the engine that gives each chat request a `cache_salt`, which is its own."""
    salt = uuid.uuid4().hex

    class Hop(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            self.forward(None)

        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.forward(body | {"cache_salt": salt} if "messages" in body else body)

        def forward(self, body: stack.Json | None) -> None:
            with stack.http.stream(self.command, engine + self.path, json=body) as reply:
                self.send_response_only(reply.status_code)
                self.send_header("Content-Type", reply.headers["Content-Type"])
                self.end_headers()
                for piece in reply.iter_bytes():
                    self.wfile.write(piece)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hop) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
