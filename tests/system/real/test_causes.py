"""Each cause of slowness is made to happen on a real engine, and must be named for what it is."""

import json
import signal
import subprocess
import time
from contextlib import suppress
from datetime import datetime

import httpx
import pytest

import figures
import gauge
import stack
from traffic import LABEL, ask, ask_many, chatting, short, words

# These name no cause, and on a shared machine they can be true of any run.
BARE_RISES = {"ttft_rise", "itl_rise", "e2el_rise"}


def findings(proxy):
    proxy.settle()
    output = subprocess.check_output([gauge.binary(), "report", "--json", proxy.request_log])
    found = json.loads(output)["findings"]
    return {finding["kind"]: finding for finding in found if finding["kind"] not in BARE_RISES}


def upstreamz(proxy):
    return stack.http.get(f"http://{proxy.admin_address}/upstreamz").status_code


def steady(url):
    ask_many(url, 24, 2, short)


# A rise must stand out from the noise, and on a shared machine ten requests a side may not show it.
EACH_SIDE = 24


def longer_prompts(url):
    ask_many(url, EACH_SIDE, 1, short)
    ask_many(url, EACH_SIDE, 1, lambda: words(130))


def colder_cache(url):
    shared = words(130)
    ask_many(url, EACH_SIDE, 1, lambda: f"{shared} {words(3)}")
    ask_many(url, EACH_SIDE, 1, lambda: words(133))


def queueing(url):
    ask_many(url, 10, 1, short)
    ask_many(url, 15, 5, short)


@pytest.mark.parametrize("server", ["llamacpp"])
@pytest.mark.parametrize(
    ("traffic", "expected"),
    [
        (steady, set()),
        (longer_prompts, {"longer_prompts"}),
        (colder_cache, {"colder_cache"}),
        (queueing, {"queueing"}),
    ],
)
def test_report_names_the_cause_and_no_other(proxy, traffic, expected):
    traffic(proxy.url)
    assert set(findings(proxy)) == expected


def let_streams_flow(proxy):
    def gaps():
        time.sleep(0.1)
        return proxy.total("event_gap_seconds_count")

    enough = gaps() + 30
    stack.wait_for("30 more gaps", lambda: gaps() > enough)


def disturb(proxy):
    """Team batch sends two long prompts while two of team chat's streams run."""
    ask_many(proxy.url, 2, 1, short)
    with chatting(proxy.url, users=2, tokens=80):
        for _ in range(2):
            let_streams_flow(proxy)
            ask(proxy.url, words(600), tokens=2, team="batch")


def true_cost_ms(culprit, records, prefill_steps):
    """The server's own prefill time, for each stream that was running, less its usual steps."""

    def moment(record, key):
        return datetime.fromisoformat(record["started_at"]).timestamp() * 1e3 + record[key]

    end = moment(culprit, "ttft_ms")
    start = end - (culprit["server"]["ttft_ms"] - (culprit["server"]["queue_ms"] or 0))
    cost = 0
    for stream in records:
        overlap = min(end, moment(stream, "last_output_ms")) - max(start, moment(stream, "ttft_ms"))
        if overlap > 0 and stream is not culprit:
            usual = min(r["itl_ms"] for r in records if r["itl_ms"])
            cost += max(0, overlap - usual * prefill_steps(culprit) * overlap / (end - start))
    return cost


def check_blame(title, proxy, prefill_steps):
    records = proxy.settle()
    truth = [true_cost_ms(record, records, prefill_steps) for record in records]
    blamed = [record["interrupted_others_ms"] for record in records]
    right = sum(map(min, truth, blamed))
    found, wrong = right / sum(truth), 1 - right / sum(blamed)
    header = ["truly lost, ms", "on the right request", "of the blame, wrong"]
    figures.report(f"Interruptions on {title}", header, [[round(sum(truth)), found, wrong]])
    assert found >= 0.9 and wrong <= 0.05, list(zip(truth, blamed, strict=True))

    named = findings(proxy)
    assert set(named) == {"interference"}
    assert named["interference"]["labels"] == {"team": "batch"}
    assert proxy.total("interrupting_seconds_total") == pytest.approx(sum(blamed) / 1e3, abs=0.01)


@pytest.mark.parametrize("chunk", [2048, 128])
def test_a_noisy_neighbour_on_llamacpp(tmp_path, chunk):
    flags = ["--parallel", "4", "--ctx-size", "4096", "--batch-size", str(chunk)]
    with (
        stack.llamacpp_process(tmp_path, *flags) as (url, _),
        gauge.proxy(url, tmp_path, *LABEL) as proxy,
    ):
        disturb(proxy)
        check_blame(
            f"llama.cpp, chunks of {chunk}", proxy, lambda r: r["input_tokens"] // chunk + 1
        )


@pytest.mark.parametrize("server", ["vllm"])
def test_a_noisy_neighbour_on_vllm(upstream, tmp_path):
    ask(upstream, short())
    with gauge.proxy(upstream, tmp_path, *LABEL) as proxy:
        disturb(proxy)
        check_blame("vLLM", proxy, lambda _: 1)


def test_a_stopped_engine_is_hung_and_an_overloaded_one_is_not(tmp_path):
    with (
        stack.llamacpp_process(tmp_path) as (url, engine),
        gauge.proxy(url, tmp_path, "--hang-after", "5s") as proxy,
    ):

        def has_queued_beyond_the_limit():
            time.sleep(0.1)
            assert upstreamz(proxy) == 200
            return proxy.total("longest_silence_seconds") > 7

        with chatting(proxy.url, users=32, tokens=24):
            stack.wait_for("a long queue", has_queued_beyond_the_limit)
        assert max(record["ttft_ms"] for record in proxy.settle()) > 5000

        def gives_up_and_finds_it_hung(timeout=2):
            with suppress(httpx.TimeoutException):
                ask(proxy.url, short(), timeout=timeout)
            return upstreamz(proxy) == 503

        engine.child.send_signal(signal.SIGSTOP)
        try:
            stack.wait_for("/upstreamz to fail", gives_up_and_finds_it_hung)
            gauge.logged(proxy.process, "the upstream is hung")
            # On a slow machine, a few seconds of silence could be one prompt's prefill.
            assert gives_up_and_finds_it_hung(timeout=10)
            assert proxy.total("upstream_hung") == 1
        finally:
            engine.child.send_signal(signal.SIGCONT)
        ask(proxy.url, short())
        assert upstreamz(proxy) == 200
        assert "stall" in findings(proxy)


def test_a_cold_load_on_ollama_is_named_with_its_model(tmp_path):
    body = {"model": stack.MODEL, "prompt": "Hi", "options": {"num_predict": 4, "num_thread": 1}}
    with stack.cold_ollama(tmp_path) as url, gauge.proxy(url, tmp_path) as proxy:
        for _ in range(6):
            stack.http.post(f"{proxy.url}/api/generate", json=body).raise_for_status()
        named = findings(proxy)
        assert 'streamgauge_model_load_seconds_total{model="smol"' in proxy.metrics()
    assert set(named) == {"model_load"}
    assert named["model_load"]["model"] == stack.MODEL
