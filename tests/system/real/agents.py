"""Agents that hold conversations through the official client, and note what each call really did.

All share one system prompt and one list of tools. Each turn sends the whole history again, with the
last reply and a tool's result at its end. A seed gives the same conversations with any fault.
"""

import itertools
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import httpx2
import openai

from stack import MODEL, Json
from traffic import WORDS

TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
    for name in ("search", "edit")
]


@dataclass(frozen=True)
class Workload:
    agents: int = 3
    # Each agent holds this many conversations, one after another, unless `seconds` run out first.
    conversations: int = 1
    seconds: float = float("inf")
    turns: int = 6
    system_words: int = 60
    words_per_turn: int = 24
    reply_tokens: int = 8
    # The mean time between a reply and the next turn.
    pause_seconds: float = 0
    unstreamed_share: float = 0.2
    team: str = "agents"
    seed: int | str = 0
    # Whether streams ask for token counts, which the official client does not.
    include_usage: bool = False
    # Whether each agent names a slot of its own. Otherwise llama.cpp lets conversations that share
    # a system prompt overwrite each other, so that even a healthy run has misses.
    own_slots: bool = False

    # The faults. With a timeout, the client retries twice, as it does by default.
    timestamp: bool = False
    reorder_tools: bool = False
    turns_kept: int | None = None
    timeout_seconds: float | None = None


@dataclass
class Call:
    """One call, with any retries, as its caller saw it."""

    conversation: str
    turn: int
    url: str
    is_streamed: bool
    # The first part in which a fault made the prompt differ from the turn before.
    changed_part: str | None
    started_at: float
    ttft_ms: float | None = None
    e2el_ms: float = 0
    error: str | None = None
    response_id: str | None = None
    # The engine's own figures, if its reply had them.
    input_tokens: int | None = None
    cached_tokens: int | None = None
    prefill_ms: float | None = None


# Gives the URL for an agent's number and a turn's number.
Route = Callable[[int, int], str]


def sticky(*urls: str) -> Route:
    return lambda agent, _: urls[agent % len(urls)]


def round_robin(*urls: str) -> Route:
    return lambda agent, turn: urls[(agent + turn) % len(urls)]


def together(route: Route, workload: Workload) -> list[Call]:
    """Runs all the agents at once, and returns their calls in the order in which they began."""

    def run(agent: int) -> list[Call]:
        time.sleep(workload.pause_seconds * agent / workload.agents)
        return list(_calls_of(agent, route, workload))

    with ThreadPoolExecutor(workload.agents) as pool:
        calls = itertools.chain.from_iterable(pool.map(run, range(workload.agents)))
        return sorted(calls, key=lambda call: call.started_at)


def in_turn(route: Route, workload: Workload) -> Iterator[Call]:
    """Makes one call at a time, an agent after the other, as the caller asks for the next."""
    agents = [_calls_of(agent, route, workload) for agent in range(workload.agents)]
    while agents:
        agent = agents.pop(0)
        if call := next(agent, None):
            agents.append(agent)
            yield call


def _calls_of(agent: int, route: Route, workload: Workload) -> Iterator[Call]:
    deadline = time.monotonic() + workload.seconds
    headers = {"X-Agent": str(agent)}
    # Loopback traffic must not follow the environment's proxy settings.
    http = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(api_key="unused", http_client=http, default_headers=headers) as client:
        for number in range(workload.conversations):
            conversation = _Conversation(agent, number, workload)
            for turn in range(workload.turns):
                if time.monotonic() > deadline:
                    return
                yield conversation.take_turn(client, route(agent, turn), turn)
                time.sleep(workload.pause_seconds * random.uniform(0.5, 1.5))


class _Conversation:
    def __init__(self, agent: int, number: int, workload: Workload):
        self.agent = agent
        self.name = f"{workload.seed}-{agent}-{number}"
        self.workload = workload
        self.random = random.Random(self.name)
        rules = random.Random(workload.seed).choices(WORDS, k=workload.system_words)
        self.system = f"You mend programs. Know these words: {' '.join(rules)}."
        self.history: list[Json] = []

    def take_turn(self, client: openai.OpenAI, url: str, turn: int) -> Call:
        workload = self.workload
        words = " ".join(self.random.choices(WORDS, k=workload.words_per_turn))
        self.history.append({"role": "user", "content": f"{'Result' if turn else 'Task'}: {words}"})
        is_streamed = self.random.random() >= workload.unstreamed_share
        call = Call(self.name, turn, url, is_streamed, self._changed_part(turn), time.time())
        request: Json = {
            "model": MODEL,
            "tools": TOOLS[::-1] if workload.reorder_tools and turn % 2 else TOOLS,
            "messages": self._messages(),
            "stream": is_streamed,
            "max_tokens": workload.reply_tokens,
            "temperature": 0,
            "extra_body": {"ignore_eos": True},
            "extra_headers": {"X-Team": workload.team, "X-Session": self.name},
        }
        if is_streamed and workload.include_usage:
            request["stream_options"] = {"include_usage": True}
        if workload.own_slots:
            request["extra_body"]["id_slot"] = self.agent
        if workload.timeout_seconds:
            request["timeout"] = workload.timeout_seconds
        reply = _send(client.with_options(base_url=f"{url}/v1"), request, call)
        self.history.append({"role": "assistant", "content": reply.strip() or "No answer."})
        return call

    def _messages(self) -> list[Json]:
        stamp = f"It is {datetime.now():%H:%M:%S.%f}. " if self.workload.timestamp else ""
        kept = self.workload.turns_kept
        history = self.history[-(2 * kept + 1) :] if kept else self.history
        return [{"role": "system", "content": stamp + self.system}, *history]

    def _changed_part(self, turn: int) -> str | None:
        workload = self.workload
        if turn and workload.reorder_tools:
            return "tools"
        if turn and workload.timestamp:
            return "system"
        return "messages" if workload.turns_kept and turn > workload.turns_kept else None


def _send(client: openai.OpenAI, request: Json, call: Call) -> str:
    """Fills in what became of the call, and returns the text of its reply."""
    start, text = time.monotonic(), ""
    try:
        reply: Any = client.chat.completions.create(**request)
        for piece in reply if call.is_streamed else [reply]:
            _note_figures(piece, call)
            for choice in piece.choices:
                text += (choice.delta if call.is_streamed else choice.message).content or ""
            if text and call.is_streamed and call.ttft_ms is None:
                call.ttft_ms = (time.monotonic() - start) * 1e3
    # A timeout in the middle of a stream comes as an error of the client's HTTP library.
    except (openai.APIError, httpx2.TransportError) as error:
        call.error = repr(error)
    call.e2el_ms = (time.monotonic() - start) * 1e3
    return text


def _note_figures(piece: Any, call: Call) -> None:
    call.response_id = piece.id
    if timings := getattr(piece, "timings", None):
        call.input_tokens = timings["cache_n"] + timings["prompt_n"]
        call.cached_tokens, call.prefill_ms = timings["cache_n"], timings["prompt_ms"]
    elif usage := piece.usage:
        call.input_tokens = usage.prompt_tokens
        if usage.prompt_tokens_details:
            call.cached_tokens = usage.prompt_tokens_details.cached_tokens
