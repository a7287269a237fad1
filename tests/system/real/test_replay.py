"""A log's traffic, sent again by `probe --replay` and by AIPerf."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from os.path import commonprefix
from pathlib import Path
from statistics import mean

import agents
import figures
import gauge
from stack import Json, installed, llamacpp_process, shallow_llamacpp
from traffic import LABEL, ask, words

PAIRS = 24


def json_lines(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def by_arrival(records: list[Json]) -> list[Json]:
    return sorted(records, key=lambda record: record["started_at"])


def column(records: list[Json], key: str) -> list[int]:
    return [record[key] for record in records]


def arrival_errors(logged: list[Json], repeated: list[Json]) -> list[float]:
    """How many ms each request is off its time, once the two runs are laid over each other."""
    shifts = []
    for old, new in zip(logged, repeated, strict=True):
        shift = datetime.fromisoformat(new["started_at"]) - datetime.fromisoformat(
            old["started_at"]
        )
        shifts.append(shift.total_seconds() * 1e3)
    usual = figures.quantile(shifts, 0.5)
    return [abs(shift - usual) for shift in shifts]


def test_aiperf_replays_a_trace(tmp_path):
    trace, out = tmp_path / "trace.jsonl", tmp_path / "aiperf"
    sizes = [(1100, 0), (1300, 1100), (40, 0), (700, 0), (90, 0), (1700, 1100), (300, 0), (512, 0)]
    with (
        gauge.sim(tmp_path, "--token-time", "2ms") as server,
        gauge.proxy(server, tmp_path) as proxy,
    ):
        for index, (tokens, shared) in enumerate(sizes):
            # Each word has four bytes, which sim takes for a token.
            prompt = "w00 " * shared + f"w{index:02} " * (tokens - shared)
            probe = [gauge.binary(), "probe", proxy.url, "--prompt", prompt]
            probe += ["--max-tokens", str(5 + index)]
            subprocess.run(probe, check=True, capture_output=True)
            time.sleep(0.3 + index % 3 * 0.4)
        logged = by_arrival(proxy.records(len(sizes)))
        subprocess.run([gauge.binary(), "report", proxy.request_log, "--trace", trace], check=True)

        command = [installed("aiperf") / "bin/aiperf", "profile", "--url", proxy.url]
        command += ["--tokenizer", installed("model"), "--artifact-dir", out, "--input-file", trace]
        command += ["--custom-dataset-type", "mooncake_trace", "--fixed-schedule", "--model", "sim"]
        command += ["--endpoint-type", "chat", "--streaming", "--export-level", "raw"]
        command += ["--extra-inputs", "ignore_eos:true"]
        command += ["--no-server-metrics", "--no-gpu-telemetry", "--ui-type", "none"]
        subprocess.run(command, cwd=tmp_path, check=True, timeout=900)
        repeated = by_arrival(proxy.records(len(sizes)))

    def in_order(name: str) -> list[Json]:
        return sorted(json_lines(out / name), key=lambda row: row["metadata"]["request_start_ns"])

    # sim has no tokenizer, so the prompts' lengths are AIPerf's own counts.
    metrics = [row["metrics"] for row in in_order("profile_export.jsonl")]
    lengths = [each["input_sequence_length"]["value"] for each in metrics]
    errors = arrival_errors(logged, repeated)
    rows = list(zip(column(logged, "input_tokens"), lengths, errors, strict=True))
    figures.report("AIPerf replays a trace", ["logged input", "sent", "arrival off, ms"], rows)
    assert column(repeated, "output_tokens") == column(logged, "output_tokens")
    for wanted, sent, off in rows:
        assert abs(sent - wanted) <= 0.02 * wanted + 1
        assert off < 250

    raw = in_order("profile_export_raw.jsonl")
    # sim never stops early, as a real model would without this.
    assert [row["payload"].get("ignore_eos") for row in raw] == [True] * len(sizes)
    prompts = [row["payload"]["messages"][0]["content"] for row in raw]
    for prompt, (tokens, shared) in zip(prompts[1:], sizes[1:], strict=True):
        share = len(commonprefix([prompts[0], prompt])) / len(prompt)
        assert abs(share - shared // 512 * 512 / tokens) < 0.1


def send_mixed_load(url: str) -> None:
    """Again and again, a short chat with a system prompt arrives while a longer job is running."""
    system = words(24)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(PAIRS):
            job = pool.submit(ask, url, words(8), 40, "batch")
            time.sleep(0.15)
            ask(url, f"{system} {words(2)}", 2, "chat")
            job.result()
            time.sleep(0.4)


def replay_and_gate(log: Path, slots: int, folder: Path) -> int:
    """Replays `log` against a new server with that many slots. Returns the gate's exit status."""
    new = folder / f"slots-{slots}.jsonl"
    with llamacpp_process(folder, "--parallel", str(slots)) as (server, _):
        replay = [gauge.binary(), "probe", server, "--replay", log, "--request-log", new]
        subprocess.run(replay, check=True, timeout=600)
    gate = [gauge.binary(), "report", new, "--baseline", log, "--by", "team"]
    # Only one team's half of the requests has to wait for the slot, which a median hardly shows.
    status = subprocess.run([*gate, "--fail-on", "ttft.mean=+10%"], check=False).returncode

    logged, repeated = by_arrival(json_lines(log)), by_arrival(json_lines(new))
    keys = ["input_tokens", "cached_tokens", "output_tokens"]
    rows = [(key, sum(column(logged, key)), sum(column(repeated, key))) for key in keys]
    late = max(arrival_errors(logged, repeated))
    title = f"A replay on {slots} of 2 slots: up to {late:.0f} ms off, and exit status {status}"
    figures.report(title, ["", "logged", "replayed"], rows)
    for key in ["input_tokens", "output_tokens", "labels"]:
        assert column(repeated, key) == column(logged, key)
    assert late < 250
    return status


def test_the_gate_fails_when_a_replay_meets_half_the_slots(tmp_path):
    with (
        llamacpp_process(tmp_path) as (server, _),
        gauge.proxy(server, tmp_path, *LABEL) as proxy,
    ):
        send_mixed_load(proxy.url)
        proxy.records(2 * PAIRS)
    # Other work on the machine can really slow the same server, so this status is only reported.
    replay_and_gate(proxy.request_log, 2, tmp_path)
    assert replay_and_gate(proxy.request_log, 1, tmp_path) == 3


AGENTS = agents.Workload(
    conversations=4,
    # llama.cpp lets a conversation overwrite one that shares over half of its tokens. That goes by
    # the luck of timing, so with a longer system prompt the same server differs from run to run.
    system_words=10,
    # On a CPU, llama.cpp reads under 64 new tokens slower than 300, so a hit must leave more.
    words_per_turn=70,
    pause_seconds=1,
    unstreamed_share=0,
)
ROOMY = ("--parallel", "4")
CRAMPED = ("--parallel", "1", "--cache-ram", "0")


def cached_share(log: Path) -> float:
    records = json_lines(log)
    return sum(column(records, "cached_tokens")) / sum(column(records, "input_tokens"))


def record_agents(folder: Path, flags: tuple[str, ...]) -> Path:
    with shallow_llamacpp(folder, *flags) as (server, _), gauge.proxy(server, folder) as proxy:
        proxy.records(len(agents.together(agents.sticky(proxy.url), AGENTS)))
    return proxy.request_log


def replay_agents(log: Path, new: Path, flags: tuple[str, ...]) -> Path:
    with shallow_llamacpp(new.parent, *flags) as (server, _):
        replay = [gauge.binary(), "probe", server, "--replay", log, "--request-log", new]
        subprocess.run(replay, check=True, timeout=600)
    return new


def test_the_gate_fails_when_replayed_agents_evict_each_other(tmp_path):
    real, real_cramped = record_agents(tmp_path, ROOMY), record_agents(tmp_path, CRAMPED)
    old = replay_agents(real, tmp_path / "old.jsonl", ROOMY)
    same = replay_agents(real, tmp_path / "same.jsonl", ROOMY)
    cramped = replay_agents(real, tmp_path / "cramped.jsonl", CRAMPED)

    def gate(new: Path) -> int:
        command = [gauge.binary(), "report", new, "--baseline", old, "--fail-on", "ttft.mean=+10%"]
        return subprocess.run(command, check=False).returncode

    statuses = {same: gate(same), cramped: gate(cramped)}
    runs = {
        "agents, 4 slots": real,
        "replay, 4 slots": old,
        "replay, 4 slots again": same,
        "agents, 1 slot": real_cramped,
        "replay, 1 slot": cramped,
    }
    rows = [
        (
            name,
            100 * cached_share(log),
            mean(column(json_lines(log), "ttft_ms")),
            statuses.get(log, ""),
        )
        for name, log in runs.items()
    ]
    figures.report("Agents and their replay", ["", "cached, %", "mean TTFT, ms", "gate"], rows)
    for replayed in [old, same]:
        assert abs(cached_share(replayed) - cached_share(real)) < 0.06
    # These agents begin their next conversation later on a slower server, and a replay does not.
    # So the replay may lose more of the cache than they do.
    assert cached_share(cramped) - 0.06 < cached_share(real_cramped) < cached_share(real) - 0.2
    assert statuses == {same: 0, cramped: 3}
