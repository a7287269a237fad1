"""`compare` against vLLM, with the traffic that the two sides count differently."""

import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

import gauge
from stack import ADAPTER, MODEL, Json, http, wait_for

pytestmark = pytest.mark.parametrize("server", ["vllm-with-adapter"])

TOKENS = 4
BODY = {
    "model": MODEL,
    "prompt": "Count: one, two,",
    "max_tokens": TOKENS,
    "ignore_eos": True,
    "stream": True,
    "stream_options": {"include_usage": True},
}
LATENCIES = {"ttft_ms", "itl_ms", "e2el_ms"}


def complete(url: str, **changes: object) -> None:
    http.post(f"{url}/v1/completions", json=BODY | changes).raise_for_status()


def abort(url: str, **changes: object) -> None:
    body = BODY | {"max_tokens": 200} | changes
    with http.stream("POST", f"{url}/v1/completions", json=body) as reply:
        next(reply.raise_for_status().iter_lines())


@dataclass
class Window:
    """It opens before a test's first request."""

    proxy: gauge.Proxy
    upstream: str
    folder: Path

    def idle_scrape(self) -> str | None:
        scrape = http.get(f"{self.upstream}/metrics").text
        busy = re.findall(
            r"^vllm:num_requests_(?:running|waiting)\{.*\} (\S+)", scrape, re.MULTILINE
        )
        return None if any(map(float, busy)) else scrape

    def save(self, name: str) -> None:
        (self.folder / f"server-{name}").write_text(wait_for("an idle vLLM", self.idle_scrape))
        (self.folder / f"proxy-{name}").write_text(self.proxy.metrics())

    def compare(self, requests: int, *flags: str) -> tuple[dict[str, Json], list[str]]:
        """The rows and warnings, once the proxy has counted that many requests."""
        wait_for("the proxy's count", lambda: self.proxy.total("requests_total") == requests)
        self.save("after")
        command: list[str | Path] = [gauge.binary(), "compare", "--json", *flags]
        for side in ("proxy", "server"):
            command += [f"--{side}", self.folder / f"{side}-before", self.folder / f"{side}-after"]
        metrics = json.loads(subprocess.check_output(command))["metrics"]
        rows = {row["quantity"]: row for row in metrics["rows"]}
        return rows, [warning["kind"] for warning in metrics["warnings"]]


@pytest.fixture
def window(proxy: gauge.Proxy, upstream: str, tmp_path: Path) -> Window:
    opened = Window(proxy, upstream, tmp_path)
    opened.save("before")
    return opened


def unlike(rows: dict[str, Json]) -> set[str]:
    """The cache's rows have a test of their own."""
    without = {name for name, row in rows.items() if row["difference"] is None}
    return without - {"cached_tokens", "cached_share"}


@pytest.mark.parametrize(
    ("changes", "sequences", "expected"),
    [
        ({}, 1, set()),
        ({"prompt": ["One,", "Two,", "Three,"]}, 3, LATENCIES),
        ({"prompt": [[504, 6], [504, 7, 8]]}, 2, LATENCIES),
        ({"n": 3}, 3, LATENCIES | {"input_tokens"}),
        ({"prompt": ["One,", "Two,"], "n": 2}, 4, LATENCIES | {"input_tokens"}),
    ],
    ids=["plain", "batch", "batch-of-ids", "choices", "both"],
)
def test_a_split_request_is_no_bypass_and_hides_none(window, changes, sequences, expected):
    complete(window.proxy.url, **changes)
    rows, warnings = window.compare(1)
    assert (warnings, unlike(rows)) == ([], expected)
    assert rows["requests"]["observed"] == rows["requests"]["reported"] == 1
    assert (
        rows["output_tokens"]["observed"] == rows["output_tokens"]["reported"] == sequences * TOKENS
    )
    assert rows["input_tokens"]["difference"] in (0, None)

    complete(window.upstream)
    assert window.compare(1)[1] == ["bypass"]


def test_the_servers_cache_hits_show_although_its_replies_have_none(window):
    # Only whole blocks are cached, and on a CPU a block has up to 128 tokens.
    for _ in range(2):
        complete(window.proxy.url, prompt=list(range(1000, 1200)))
    rows, warnings = window.compare(2)
    tokens, share = rows["cached_tokens"], rows["cached_share"]
    assert (warnings, tokens["observed"], share["observed"]) == ([], None, None)
    assert 128 <= tokens["reported"] < 200
    assert share["reported"] == pytest.approx(tokens["reported"] / 400, abs=0.001)
    assert "--enable-prompt-tokens-details" in tokens["notes"][0]


@pytest.mark.parametrize("choices", [1, 2])
def test_an_aborted_request_is_no_bypass_and_hides_none(window, choices):
    complete(window.proxy.url)
    abort(window.proxy.url, n=choices)
    rows, warnings = window.compare(2)
    assert warnings == []
    assert rows["requests"]["difference"] == 0
    assert {"input_tokens", "output_tokens"} <= unlike(rows)

    # The second choice may not have begun, which leaves room for one unseen request.
    for _ in range(choices):
        complete(window.upstream)
    assert window.compare(2)[1] == ["bypass"]


@pytest.mark.parametrize("flags", [[], ["--model", MODEL], ["--model", ADAPTER]], ids=" ".join)
def test_an_adapter_is_no_bypass_and_hides_none(window, flags):
    complete(window.proxy.url)
    complete(window.proxy.url, model=ADAPTER)
    rows, warnings = window.compare(2, *flags)
    assert warnings == []
    assert [rows[name]["difference"] for name in ("requests", "input_tokens", "output_tokens")] == [
        0,
        0,
        0,
    ]

    complete(window.upstream, model=ADAPTER)
    assert window.compare(2, *flags)[1] == ["bypass"]
