"""No stream is harmed behind real nginx and HAProxy, or in front of real uvicorn and engines."""

import hashlib
import json
import os
import random
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path

import pytest

import fronts
import gauge
from asgi_app import DONE, event
from stack import free_address, http, wait_for

CHAT = "/v1/chat/completions"
FRONTS = [(name, protocol) for name in ("nginx", "haproxy") for protocol in ("http/1.1", "h2")]


@pytest.fixture(params=["httptools", "h11"])
def upstream(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[str]:
    """uvicorn, with each of its HTTP parsers."""
    with fronts.uvicorn(request.param, tmp_path) as url:
        yield url


def ask(address: str, events: int, model: str = "m") -> HTTPConnection:
    connection = HTTPConnection(address.removeprefix("http://"), timeout=30)
    body = json.dumps({"model": model, "stream": True, "max_tokens": events})
    connection.request("POST", CHAT, body.encode())
    return connection


def first_event(connection: HTTPConnection) -> HTTPResponse:
    reply = connection.getresponse()
    assert reply.read(len(event(0))) == event(0)
    return reply


def rest_of(events: int) -> bytes:
    return b"".join(map(event, range(1, events))) + DONE


def streams(upstream: str) -> Counter[str]:
    return Counter(http.get(f"{upstream}/streams").json())


def run_rust_test(name: str, settings: dict[str, str]) -> None:
    command = f"cargo test --locked --test proxy -- --ignored --nocapture --exact {name}"
    run = subprocess.run(
        command.split(),
        check=False,
        cwd=fronts.ROOT,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    print(run.stdout)
    assert " 1 passed" in run.stdout, run.stderr


def send_odd_requests(proxy: gauge.Proxy, paths: str) -> None:
    """The reply at the first of `paths` must repeat what was posted there."""
    settings = {"ODD_PROXY": proxy.url.removeprefix("http://"), "ODD_PATHS": paths}
    run_rust_test("differential::with_a_real_server", settings)


@contextmanager
def paused(proxy: gauge.Proxy) -> Iterator[None]:
    child = proxy.process.child
    child.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, child.pid, os.WSTOPPED)
    try:
        yield
    finally:
        child.send_signal(signal.SIGCONT)


@pytest.mark.parametrize(("name", "protocol"), FRONTS)
def test_the_fault_run_is_exact_behind_a_front(name: str, protocol: str, tmp_path: Path) -> None:
    listen = free_address()
    with fronts.front(name, protocol, listen, tmp_path) as address:
        settings = {
            "FAULT_BINARY": str(gauge.binary()),
            "FAULT_LISTEN": listen,
            "FAULT_FRONT": address,
        }
        run_rust_test("faults::behind_a_front", settings)


def test_no_odd_request_shifts_a_reply_of_uvicorn(proxy: gauge.Proxy) -> None:
    send_odd_requests(proxy, "/echo /slow /streams /too-large")


@pytest.mark.parametrize(
    ("server", "paths"),
    [
        ("llamacpp", "/apply-template /health /v1/models /tokenize"),
        ("ollama", "/api/show / /api/version /api/tags"),
    ],
)
def test_no_odd_request_shifts_a_reply_of_an_engine(
    server: str, paths: str, url_of: Callable[[str], str], tmp_path: Path
) -> None:
    with gauge.proxy(url_of(server), tmp_path) as proxy:
        send_odd_requests(proxy, paths)


@pytest.mark.parametrize(("name", "protocol"), FRONTS)
def test_users_who_leave_during_a_pause_harm_no_other_stream(
    name: str, protocol: str, upstream: str, proxy: gauge.Proxy, tmp_path: Path
) -> None:
    with fronts.front(name, protocol, proxy.url.removeprefix("http://"), tmp_path) as address:
        # One at a time, so that HAProxy puts them all on one HTTP/2 connection.
        staying = [first_event(ask(address, 50)) for _ in range(10)]
        with paused(proxy):
            leaving = [ask(address, 50) for _ in range(30)]
            time.sleep(0.1)
            for connection in leaving:
                connection.close()
            time.sleep(0.1)
        assert {record["outcome"] for record in proxy.records(30)} == {"cancelled"}

        http.get(f"{upstream}/release")
        assert [reply.read() for reply in staying] == [rest_of(50)] * 10
        assert {record["outcome"] for record in proxy.records(10)} == {"completed"}
        assert streams(upstream)["finished"] == 10


def test_one_callers_500_is_not_the_next_ones_502(proxy: gauge.Proxy) -> None:
    statuses = []
    for model in ["broken", "m"] * 20:
        request = {"model": model, "stream": True, "max_tokens": 1}
        statuses.append(http.post(proxy.url + CHAT, json=request).status_code)
    assert statuses == [500, 200] * 20
    outcomes = Counter(record["outcome"] for record in proxy.records(40))
    assert outcomes == {"http_error": 20, "completed": 20}


def test_an_upload_goes_on_beside_its_reply(proxy: gauge.Proxy) -> None:
    upload = random.Random(1).randbytes(32 << 20)
    reply = http.post(f"{proxy.url}/digest", content=upload)
    assert reply.text == f"sha256:{hashlib.sha256(upload).hexdigest()}"
    assert reply.headers["connection"] == "close"


def test_a_refusal_before_the_upload_has_ended_costs_no_request(proxy: gauge.Proxy) -> None:
    for _ in range(20):
        refusal = http.post(f"{proxy.url}/too-large", content=bytes(8 << 20))
        assert (refusal.status_code, refusal.text) == (413, "too large")
        assert http.get(f"{proxy.url}/streams").status_code == 200


def test_the_server_learns_of_each_client_that_leaves(upstream: str, proxy: gauge.Proxy) -> None:
    connections = [ask(proxy.url, 50) for _ in range(20)]
    replies = [first_event(connection) for connection in connections]
    for connection in connections[5:]:
        connection.close()
    wait_for("15 abandoned streams", lambda: streams(upstream)["abandoned"] == 15)
    assert {record["outcome"] for record in proxy.records(15)} == {"cancelled"}

    http.get(f"{upstream}/release")
    assert [reply.read() for reply in replies[:5]] == [rest_of(50)] * 5
    assert {record["outcome"] for record in proxy.records(5)} == {"completed"}


def test_uvicorn_does_not_believe_a_forwarded_address(upstream: str, tmp_path: Path) -> None:
    def caller(url: str) -> list[str]:
        claims = {"X-Forwarded-For": "203.0.113.9", "X-Forwarded-Proto": "https"}
        return list(http.get(f"{url}/caller", headers=claims).json())

    assert caller(upstream) == ["203.0.113.9", "https"]
    with gauge.proxy(upstream, tmp_path, listen="0.0.0.0:0") as proxy:
        assert caller(proxy.url.replace("0.0.0.0", "127.0.0.1")) == ["127.0.0.6", "http"]
