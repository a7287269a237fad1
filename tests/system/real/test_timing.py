"""Our clock beside the client's, the server's and AIPerf's, request by request."""

import json
import subprocess
import time
from datetime import datetime
from statistics import mean, median

import openai
import pytest

import clients
import figures
import replies
from stack import GENERATING_SERVERS, MODEL, http, installed, wait_for


@pytest.mark.parametrize("server", GENERATING_SERVERS)
def test_ttft_beside_the_clients_stopwatch(server, proxy):
    sent = []
    hooks = {"request": [lambda _: sent.append(time.perf_counter())]}
    transport = openai.DefaultHttpxClient(event_hooks=hooks)
    from_call, from_send, ours = [], [], []
    with clients.openai_client(proxy.url, http_client=transport) as client:
        for number in range(31):
            messages = clients.Ask(f"Name a fact about {number}.").messages
            called = time.perf_counter()
            chunks = client.chat.completions.create(
                model=MODEL, messages=messages, max_tokens=3, temperature=0, stream=True
            )
            first, *_ = [time.perf_counter() for chunk in chunks if chunk.choices[0].delta.content]
            ttft = proxy.record()["ttft_ms"]

            # The proxy's interval lies inside the client's, however slow the machine.
            assert 0 < ttft <= 1000 * (first - sent[-1])
            if number:  # The first call also pays for the client's lazy imports.
                ours.append(ttft)
                from_call.append(1000 * (first - called) - ttft)
                from_send.append(1000 * (first - sent[-1]) - ttft)
    figures.report(
        f"OpenAI client's TTFT minus ours in ms, {server}, {len(ours)} requests"
        f" (our median: {median(ours):.1f} ms)",
        ("stopwatch starts", "median", "p90", "max"),
        [
            (start, median(excess), figures.quantile(excess, 0.9), max(excess))
            for start, excess in [("at the call", from_call), ("as it sends", from_send)]
        ],
    )


def llamacpp_timings(last):
    timings = last["timings"]
    return timings["prompt_ms"], timings["predicted_ms"] / (timings["predicted_n"] - 1)


def ollama_timings(last):
    ttft_ns = last["load_duration"] + last["prompt_eval_duration"]
    return ttft_ns / 1e6, last["eval_duration"] / 1e6 / (last["eval_count"] - 1)


def vllm_timings(last):
    metrics = last["metrics"]
    return metrics["queue_time_ms"] + metrics["time_to_first_token_ms"], metrics["mean_itl_ms"]


@pytest.mark.parametrize(
    ("server", "path", "timings"),
    [
        pytest.param("llamacpp", "/v1/chat/completions", llamacpp_timings, id="llamacpp"),
        pytest.param("ollama", "/api/chat", ollama_timings, id="ollama"),
        pytest.param("vllm", "/v1/chat/completions", vllm_timings, id="vllm"),
    ],
)
def test_residual_against_the_servers_own_timings(server, proxy, path, timings):
    limits = (
        {"options": {"num_predict": 8, "temperature": 0}}
        if server == "ollama"
        else {"max_tokens": 8, "temperature": 0, "stream_options": {"include_usage": True}}
    )
    records = []
    for number in range(12):
        messages = clients.Ask(f"Describe the number {number}.").messages
        body = {"model": MODEL, "messages": messages, "stream": True, **limits}
        response = http.post(proxy.url + path, json=body).raise_for_status()
        *_, last = replies.events(response.headers["content-type"], response.text)
        record = proxy.record()

        reported = record["server"]["ttft_ms"], record["server"]["itl_ms"]
        assert reported == pytest.approx(timings(last), abs=0.002)
        records.append(record)

    def both(key):
        return [(record[key], record["server"][key]) for record in records]

    wait_for("every residual", lambda: proxy.total("ttft_residual_seconds_count") == len(records))
    sums_ms = {
        "ttft_residual": sum(max(ours - theirs, 0) for ours, theirs in both("ttft_ms")),
        "server_ttft": sum(theirs for _, theirs in both("ttft_ms")),
        "server_itl": sum(theirs for _, theirs in both("itl_ms")),
    }
    for name, expected in sums_ms.items():
        assert 1000 * proxy.total(f"{name}_seconds_sum") == pytest.approx(expected, abs=0.05)

    rows = []
    for key in ("ttft_ms", "itl_ms"):
        residuals = [ours - theirs for ours, theirs in both(key)]
        medians = map(median, zip(*both(key), strict=True))
        rows.append((key, *medians, median(residuals), min(residuals), max(residuals)))
    figures.report(
        f"Observed beside reported, {server} {path}, {len(records)} requests",
        ("", "observed median", "reported median", "residual median", "min", "max"),
        rows,
    )


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def system_tps(records):
    starts = [datetime.fromisoformat(record["started_at"]).timestamp() for record in records]
    ends = [start + record["e2el_ms"] / 1000 for start, record in zip(starts, records, strict=True)]
    return sum(record["output_tokens"] for record in records) / (max(ends) - min(starts))


@pytest.mark.parametrize("server", ["llamacpp"])
def test_beside_aiperf(proxy, tmp_path):
    count, out = 30, tmp_path / "aiperf"
    command = [installed("aiperf") / "bin/aiperf", "profile", "--url", proxy.url]
    command += ["--model", MODEL, "--tokenizer", installed("model"), "--artifact-dir", out]
    command += f"""
        --endpoint-type chat --streaming --isl 16 --osl 16 --random-seed 1 --request-count {count}
        --concurrency 2 --use-legacy-max-tokens --use-server-token-count --export-level raw
        --no-server-metrics --no-gpu-telemetry --ui-type none
    """.split()
    subprocess.run(command, cwd=tmp_path, check=True, timeout=900)

    ours = {record["response_id"]: record for record in proxy.records(count)}
    response_ids = {
        raw["metadata"]["x_request_id"]: json.loads(raw["responses"][0]["packets"][0]["value"])[
            "id"
        ]
        for raw in json_lines(out / "profile_export_raw.jsonl")
    }
    pairs = [
        (ours[response_ids[theirs["metadata"]["x_request_id"]]], theirs["metrics"])
        for theirs in json_lines(out / "profile_export.jsonl")
    ]
    assert len(pairs) == len(ours) == count
    for record, metrics in pairs:
        assert record["outcome"] == "completed"
        assert record["output_tokens"] == metrics["output_sequence_length"]["value"]
        assert record["input_tokens"] == metrics["input_sequence_length"]["value"]

    rows = []
    for key, name in [
        ("ttft_ms", "time_to_first_token"),
        ("itl_ms", "inter_token_latency"),
        ("e2el_ms", "request_latency"),
        ("tokens_per_second", "e2e_output_token_throughput"),
    ]:
        values = [(record[key], metrics[name]["value"]) for record, metrics in pairs]
        excess = [theirs - mine for mine, theirs in values]
        slack = 1 if key.endswith("_ms") else 0
        close = sum(abs(theirs - mine) <= max(0.02 * theirs, slack) for mine, theirs in values)
        means = map(mean, zip(*values, strict=True))
        rows.append((key, *means, median(excess), max(excess, key=abs), f"{close} of {count}"))
    summary = json.loads((out / "profile_export_aiperf.json").read_text())
    mine, theirs = system_tps(list(ours.values())), summary["output_token_throughput"]["avg"]
    rows.append(("system TPS", mine, theirs, theirs - mine, "", f"{theirs / mine - 1:+.2%}"))
    figures.report(
        f"AIPerf through the proxy, llamacpp, {count} requests, two at a time",
        ("", "our mean", "AIPerf's mean", "AIPerf - ours: median", "worst", "within 2% or 1 ms"),
        rows,
    )
