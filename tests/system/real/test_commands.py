"""probe, report and compare against real servers."""

import json
import subprocess
from pathlib import Path

import pytest

import figures
import gauge
from stack import MODEL, Json, http, wait_for

TOKENS = 12
# Without ignore_eos, so small a model may stop at once.
SHORT = ["--prompt", "Count.", "--max-tokens", str(TOKENS), "--body", '{"ignore_eos":true}']


def run(*arguments: str | Path) -> Json:
    command = [gauge.binary(), *arguments, "--json"]
    result: Json = json.loads(subprocess.check_output(command, timeout=600))
    return result


@pytest.mark.parametrize("api", ["chat", "completions", "responses", "messages", "native"])
@pytest.mark.parametrize("server", ["llamacpp", "ollama"])
def test_probe_finds_the_model_and_agrees_with_the_proxy(server, api, proxy):
    api = server if api == "native" else api
    ours = run("probe", proxy.url, "--api", api, "--max-tokens", "4")
    inner = proxy.record()

    assert ours["outcome"] == "completed"
    assert ours["model"].startswith(MODEL)
    assert ours["output_tokens"] == 4
    for key in ("api", "output_events", "input_tokens", "output_tokens", "server"):
        assert ours[key] == inner[key]
    assert ours["ttft_ms"] >= inner["ttft_ms"]


@pytest.mark.parametrize("server", ["llamacpp"])
def test_a_sweep_saturates_within_the_servers_two_slots(upstream, tmp_path):
    log = tmp_path / "sweep.jsonl"
    load = ["--concurrency", "1,2,4,8", "--rounds", "2"]
    swept = run("probe", upstream, *SHORT, *load, "--request-log", log)
    summary = swept["all"]
    levels = {level["concurrency"]: level for level in summary["by_concurrency"]}

    assert run("report", log) == swept
    assert summary["outcomes"] == {"completed": 32}
    assert summary["system"]["output_tokens"] == 32 * TOKENS
    # Eight users on two slots wait for three whole replies, however fast the machine is.
    assert levels[8]["ttft_ms"]["p50"] > levels[2]["e2el_ms"]["p50"]
    assert levels[8]["system_tokens_per_second"] < 2 * levels[2]["system_tokens_per_second"]
    figures.report(
        f"A sweep of llama.cpp with two slots: saturation {summary['capacity']['saturation']}",
        ("concurrency", "system TPS", "TTFT p50 in ms", "ITL p50 in ms"),
        [
            (users, at["system_tokens_per_second"], at["ttft_ms"]["p50"], at["itl_ms"]["p50"])
            for users, at in levels.items()
        ],
    )


@pytest.mark.parametrize("server", ["llamacpp"])
def test_compare_agrees_with_llamacpp_until_traffic_bypasses_the_proxy(upstream, proxy, tmp_path):
    ours, theirs = tmp_path / "proxy.prom", tmp_path / "server.prom"
    ours.write_text(proxy.metrics())
    theirs.write_text(http.get(f"{upstream}/metrics").text)
    window: list[str | Path] = ["--proxy", ours, f"http://{proxy.admin_address}"]
    window += ["--server", theirs, upstream]

    for _ in range(3):
        run("probe", proxy.url, *SHORT)
    proxy.records(3)
    wait_for("three requests in the metrics", lambda: proxy.total("requests_total") == 3)
    found = run("compare", *window, "--request-log", proxy.request_log)
    rows = {row["quantity"]: row for row in found["metrics"]["rows"]}

    assert (found["metrics"]["server"], found["metrics"]["warnings"]) == ("llamacpp", [])
    assert rows["output_tokens"]["observed"] == rows["output_tokens"]["reported"] == 3 * TOKENS
    assert rows["ttft_ms"]["reported"] is None
    # The metrics and the log are two routes to the same residual.
    residual = found["requests"]["ttft_ms"]["difference"]
    assert residual["count"] == 3
    assert rows["ttft_in_replies_ms"]["difference"] == pytest.approx(residual["mean"], abs=0.01)
    figures.report(
        "compare against llama.cpp, 3 requests",
        ("quantity", "observed", "reported", "difference"),
        [(name, row["observed"], row["reported"], row["difference"]) for name, row in rows.items()],
    )

    run("probe", upstream, *SHORT)
    warnings = run("compare", *window)["metrics"]["warnings"]
    assert [warning["kind"] for warning in warnings] == ["bypass"]
