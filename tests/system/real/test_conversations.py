"""Agents break a real prefix cache in five ways, and each miss must get its reason and its cost.

The truth comes from the engine. The same conversations are held with a fault and without it, a call
of each in turn, so that the machine's load weighs on both alike. A turn truly missed if the engine
read more tokens for it with the fault, and the difference is what mending saves.
"""

import json
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache

import pytest

import agents
import figures
import gauge
import replicas
import stack
from traffic import LABEL

ENGINES = ["llamacpp", "vllm"]
AGENTS, TURNS = 4, 6
BLOCK_TOKENS = {"llamacpp": 1, "vllm": 128}
# A turn must fill a block of the engine's cache, or to lose it might cost nothing. And on a
# CPU, llama.cpp takes twice as long for 58 tokens as for 67, so no turn is that short.
WORDS_PER_TURN = {"llamacpp": 60, "vllm": 120}
# A reply need not be split into the same tokens when it comes back in a prompt.
NOISE_TOKENS = 16


@dataclass(frozen=True)
class Fault:
    name: str
    reason: str | None
    changes: dict = field(default_factory=dict)
    route: object = agents.sticky
    is_cache_small: bool = False
    conversations: int = 2


FAULTS = [
    Fault("timestamp", "prompt_changed", {"timestamp": True}),
    Fault("reordered-tools", "prompt_changed", {"reorder_tools": True}),
    Fault("trimmed-history", "prompt_changed", {"turns_kept": 2}, conversations=3),
    # Each agent's first miss comes before any proxy can know that turns go elsewhere.
    Fault("round-robin", "served_elsewhere", route=agents.round_robin, conversations=6),
    # Only a server's own count shows this miss, and vLLM gives that to a stream only when asked.
    Fault("small-cache", "not_kept", {"include_usage": True}, is_cache_small=True),
]


@dataclass(frozen=True)
class Turn:
    call: agents.Call
    prefill: replicas.Prefill
    record: stack.Json


@dataclass
class Run:
    turns: list[Turn] = field(default_factory=list)
    findings: list[stack.Json] = field(default_factory=list)


@contextmanager
def playing(fault, engine, url_of, folder):
    """Yields a run, and a function that adds its next turn."""
    folder.mkdir()
    if engine == "vllm":
        server = "vllm-small-cache" if fault.is_cache_small else "vllm-shallow"
        starting = replicas.vllm(url_of(server))
    else:
        flags = stack.ONE_SLOT if fault.is_cache_small else stack.FOUR_SLOTS
        starting = replicas.llamacpp(folder, *flags)
    workload = agents.Workload(
        agents=AGENTS,
        conversations=fault.conversations,
        turns=TURNS,
        words_per_turn=WORDS_PER_TURN[engine],
        reply_tokens=4,
        seed=fault.name,
        own_slots=engine == "llamacpp" and not fault.is_cache_small,
        **fault.changes,
    )
    run, proxies = Run(), {}
    with starting as pair, ExitStack() as started:
        for name, url in zip(replicas.NAMES, pair.urls, strict=True):
            proxy = started.enter_context(gauge.proxy(url, folder, "--instance", name, *LABEL))
            proxies[proxy.url] = proxy
        calls = agents.in_turn(fault.route(*proxies), workload)

        def take_turn():
            call, prefill = pair.measure(calls)
            run.turns.append(Turn(call, prefill, proxies[call.url].record()))

        yield run, take_turn
    (folder / "turns.json").write_text(json.dumps([asdict(turn) for turn in run.turns]))
    logs = [proxy.request_log for proxy in proxies.values()]
    report = subprocess.check_output([gauge.binary(), "report", "--json", *logs])
    run.findings = json.loads(report)["findings"]


@pytest.fixture(scope="module")
def runs_of(url_of, tmp_path_factory):
    """The run with the fault of this name, and the run in which it is mended."""

    @cache
    def runs(engine, name):
        (fault,) = (each for each in FAULTS if each.name == name)
        none = replace(fault, changes={}, route=agents.sticky, is_cache_small=False)
        folder = tmp_path_factory.mktemp(f"{engine}-{name}")
        with (
            playing(fault, engine, url_of, folder / "faulty") as (faulty, faulty_turn),
            playing(none, engine, url_of, folder / "mended") as (mended, mended_turn),
        ):
            for _ in range(AGENTS * fault.conversations * TURNS):
                faulty_turn()
                mended_turn()
        return faulty, mended

    return runs


def with_previous(run):
    """Each turn but a conversation's first, and the turn before it."""
    pairs = zip(run.turns[AGENTS:], run.turns, strict=False)
    return [(turn, previous) for turn, previous in pairs if turn.call.turn > 0]


def lacks_counts(engine, fault):
    return engine == "vllm" and not fault.is_cache_small


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
@pytest.mark.parametrize("engine", ENGINES)
def test_a_miss_gets_its_reason(runs_of, engine, fault):
    faulty, mended = runs_of(engine, fault.name)
    missed, clean = [], []
    for turn, unharmed in zip(faulty.turns, mended.turns, strict=True):
        # A conversation's first turn has no history to lose.
        is_at_risk = turn.call.changed_part if fault.reason == "prompt_changed" else turn.call.turn
        lost = turn.prefill.tokens_read - unharmed.prefill.tokens_read
        (missed if is_at_risk and lost > NOISE_TOKENS else clean).append(turn)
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
    if lacks_counts(engine, fault):
        assert all(turn.record["cached_tokens"] is None for turn in faulty.turns)


@pytest.mark.parametrize("engine", ENGINES)
def test_clean_turns_are_linked_and_get_no_reason(runs_of, engine):
    runs = [runs_of(engine, fault.name)[1] for fault in FAULTS]
    later = [pair for run in runs for pair in with_previous(run)]
    for turn, previous in later:
        unused = previous.prefill.input_tokens - turn.prefill.cached_tokens
        assert unused < BLOCK_TOKENS[engine] + NOISE_TOKENS, "the turn is not clean"
        assert turn.record["continues"] == previous.record["id"]
        assert turn.record["conversation"] == previous.record["conversation"]
    turns = [turn for run in runs for turn in run.turns]
    blamed = [turn for turn in turns if turn.record["cache_miss"]]
    figures.report(
        f"Clean turns on {engine}",
        ["first turns", "later turns", "given a reason"],
        [[len(turns) - len(later), len(later), len(blamed)]],
    )
    assert len(later) >= 300 and len(blamed) < 0.01 * len(later), blamed
    assert "cache_miss" not in [finding["kind"] for run in runs for finding in run.findings]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
@pytest.mark.parametrize("engine", ENGINES)
def test_the_cost_is_what_mending_saves(runs_of, engine, fault):
    faulty, mended = runs_of(engine, fault.name)
    tokens, seconds = (
        sum(getattr(turn.prefill, figure) for turn in faulty.turns)
        - sum(getattr(turn.prefill, figure) for turn in mended.turns)
        for figure in ["tokens_read", "seconds"]
    )
    (finding,) = (finding for finding in faulty.findings if finding["kind"] == "cache_miss")
    reported = finding["reread_tokens"]
    if lacks_counts(engine, fault):
        # The log can then give the cost only in bytes. A history's growth shows a token's size.
        pairs = with_previous(mended)
        more_tokens = sum(a.prefill.input_tokens - b.prefill.input_tokens for a, b in pairs)
        more_bytes = sum(a.record["prompt_bytes"] - b.record["prompt_bytes"] for a, b in pairs)
        assert reported is None
        reported = round(finding["reread_bytes"] * more_tokens / more_bytes)
    figures.report(
        f"Cost on {engine}: {fault.name}",
        ["", "tokens", "seconds"],
        [["reported", reported, finding["seconds"]], ["saved", tokens, seconds]],
    )
    assert finding["reason"] == fault.reason
    assert reported == pytest.approx(tokens, rel=0.25)
    assert finding["seconds"] == pytest.approx(seconds, rel=0.25)
