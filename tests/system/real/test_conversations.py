"""Agents break a real prefix cache in five ways, and each miss must get its reason and its cost.

The truth comes from the engine. The same conversations are held with a fault and without it. A turn
truly missed if the engine then read more tokens for it, and the difference is what mending saves.
"""

import json
import subprocess
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import cache

import pytest

import agents
import figures
import gauge
import replicas
import stack
from traffic import LABEL

ENGINES = ["llamacpp", "vllm"]
# A turn must fill a block of the engine's cache, or to lose it might cost nothing.
WORDS_PER_TURN = {"llamacpp": 50, "vllm": 120}
# A reply need not be split into the same tokens when it comes back in a prompt.
NOISE_TOKENS = 16


@dataclass(frozen=True)
class Scenario:
    name: str
    reason: str | None
    changes: dict
    route: object = agents.sticky
    is_cache_small: bool = False


HEALTHY = Scenario("healthy", None, {"conversations": 16})
FAULTS = [
    Scenario("timestamp", "prompt_changed", {"timestamp": True}),
    Scenario("reordered-tools", "prompt_changed", {"reorder_tools": True}),
    Scenario("trimmed-history", "prompt_changed", {"turns_kept": 2, "conversations": 3}),
    Scenario("round-robin", "served_elsewhere", {"conversations": 6}, route=agents.round_robin),
    # Only a server's own count shows this miss, and vLLM gives that to a stream only when asked.
    Scenario("small-cache", "not_kept", {"include_usage": True}, is_cache_small=True),
]


@dataclass(frozen=True)
class Turn:
    call: agents.Call
    prefill: replicas.Prefill
    record: stack.Json


@dataclass(frozen=True)
class Run:
    # By the conversation's name and the turn's number.
    turns: dict[tuple[str, int], Turn]
    findings: list[stack.Json]


def play(scenario, engine, pair, folder):
    workload = agents.Workload(
        agents=4,
        conversations=2,
        words_per_turn=WORDS_PER_TURN[engine],
        reply_tokens=4,
        own_slots=engine == "llamacpp" and not scenario.is_cache_small,
    )
    with ExitStack() as started:
        proxies = {}
        for name, url in zip(replicas.NAMES, pair.urls, strict=True):
            proxy = started.enter_context(gauge.proxy(url, folder, "--instance", name, *LABEL))
            proxies[proxy.url] = proxy
        turns = {}
        for call in agents.in_turn(scenario.route(*proxies), replace(workload, **scenario.changes)):
            assert call.error is None
            turn = Turn(call, pair.prefill_of(call), proxies[call.url].record())
            turns[call.conversation, call.turn] = turn
    (folder / "turns.json").write_text(json.dumps([asdict(turn) for turn in turns.values()]))
    logs = [proxy.request_log for proxy in proxies.values()]
    report = subprocess.check_output([gauge.binary(), "report", "--json", *logs])
    return Run(turns, json.loads(report)["findings"])


@pytest.fixture(scope="module")
def run_of(url_of, tmp_path_factory):
    @cache
    def run(engine, name):
        (scenario,) = (each for each in [HEALTHY, *FAULTS] if each.name == name)
        folder = tmp_path_factory.mktemp(f"{engine}-{name}")
        if engine == "vllm":
            server = "vllm-small-cache" if scenario.is_cache_small else "vllm-shallow"
            starting = replicas.vllm(url_of(server))
        else:
            flags = stack.ONE_SLOT if scenario.is_cache_small else stack.FOUR_SLOTS
            starting = replicas.llamacpp(folder, *flags)
        with starting as pair:
            return play(scenario, engine, pair, folder)

    return run


def tokens_lost(key, run, healthy):
    return run.turns[key].prefill.tokens_read - healthy.turns[key].prefill.tokens_read


def is_fault_at_work(turn, fault):
    """A conversation's first turn has no history to lose."""
    return turn.call.changed_part if fault.reason == "prompt_changed" else turn.call.turn > 0


@pytest.mark.parametrize("engine", ENGINES)
def test_clean_turns_are_linked_and_get_no_reason(run_of, engine):
    run = run_of(engine, HEALTHY.name)
    later = {key: turn for key, turn in run.turns.items() if turn.call.turn > 0}
    for (conversation, number), turn in later.items():
        previous = run.turns[conversation, number - 1]
        assert turn.record["continues"] == previous.record["id"]
        assert turn.record["conversation"] == run.turns[conversation, 0].record["id"]
        unused = previous.prefill.input_tokens - turn.prefill.cached_tokens
        assert unused < {"llamacpp": 1, "vllm": 128}[engine] + NOISE_TOKENS, "the turn is not clean"
    blamed = [turn for turn in run.turns.values() if turn.record["cache_miss"]]
    figures.report(
        f"Clean turns on {engine}",
        ["first turns", "later turns", "given a reason"],
        [[len(run.turns) - len(later), len(later), len(blamed)]],
    )
    assert len(later) >= 300 and len(blamed) < 0.01 * len(later), blamed
    assert "cache_miss" not in [finding["kind"] for finding in run.findings]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
@pytest.mark.parametrize("engine", ENGINES)
def test_a_miss_gets_its_reason(run_of, engine, fault):
    healthy, run = run_of(engine, HEALTHY.name), run_of(engine, fault.name)
    missed, clean = [], []
    for key, turn in run.turns.items():
        is_miss = is_fault_at_work(turn, fault) and tokens_lost(key, run, healthy) > NOISE_TOKENS
        (missed if is_miss else clean).append(turn)
    right = sum(
        (turn.record["cache_miss"], turn.record["changed_part"])
        == (fault.reason, turn.call.changed_part)
        for turn in missed
    )
    blamed = [turn for turn in clean if turn.record["cache_miss"]]
    figures.report(
        f"Misses on {engine}: {fault.name}",
        ["true misses", "with the right reason", "clean turns", "given a reason"],
        [[len(missed), right, len(clean), len(blamed)]],
    )
    assert len(missed) >= 20 and right >= 0.95 * len(missed)
    assert len(blamed) < 0.01 * len(clean), blamed
    if engine == "vllm" and not fault.is_cache_small:
        assert all(turn.record["cached_tokens"] is None for turn in run.turns.values())


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
@pytest.mark.parametrize("engine", ENGINES)
def test_the_cost_is_what_mending_saves(run_of, engine, fault):
    healthy, run = run_of(engine, HEALTHY.name), run_of(engine, fault.name)
    tokens = sum(tokens_lost(key, run, healthy) for key in run.turns)
    seconds = sum(
        turn.prefill.seconds - healthy.turns[key].prefill.seconds for key, turn in run.turns.items()
    )
    (finding,) = (finding for finding in run.findings if finding["kind"] == "cache_miss")
    reported = finding["reread_tokens"]
    if engine == "vllm" and not fault.is_cache_small:
        # Its streams do not count their input, so the log can give the cost only in bytes.
        all_tokens = sum(turn.prefill.input_tokens for turn in run.turns.values())
        all_bytes = sum(turn.record["prompt_bytes"] for turn in run.turns.values())
        assert reported is None
        reported = round(finding["reread_bytes"] * all_tokens / all_bytes)
    figures.report(
        f"Cost on {engine}: {fault.name}",
        ["", "tokens", "seconds"],
        [["reported", reported, finding["seconds"]], ["saved", tokens, seconds]],
    )
    assert finding["reason"] == fault.reason
    assert reported == pytest.approx(tokens, rel=0.25)
    assert finding["seconds"] == pytest.approx(seconds, rel=0.25)
