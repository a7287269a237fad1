"""One short greedy generation on each API, through its official client where it has one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import anthropic
import ollama
import openai

import replies
from stack import MODEL, http


@dataclass(frozen=True)
class Ask:
    prompt: str = "What is the capital of France?"
    max_tokens: int = 8
    stream: bool = True
    usage: bool = True
    """Whether to ask for usage, on the two APIs that stream none unless asked."""

    @property
    def messages(self) -> list[Any]:
        return [{"role": "user", "content": self.prompt}]


@dataclass(frozen=True)
class Answer:
    """What the client saw: each piece of text, and the server's own counts."""

    pieces: list[str]
    input_tokens: int | None
    output_tokens: int | None

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def output_events(self) -> int:
        return sum(map(bool, self.pieces))


def openai_client(url: str, **options: Any) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0, **options)


def _openai(create: Callable[..., Any], ask: Ask, text: Callable[[Any], str | None]) -> Answer:
    options = {"stream_options": {"include_usage": True}} if ask.stream and ask.usage else {}
    reply = create(
        model=MODEL, max_tokens=ask.max_tokens, temperature=0, stream=ask.stream, **options
    )
    chunks = list(reply) if ask.stream else [reply]
    pieces = [text(choice) or "" for chunk in chunks for choice in chunk.choices]
    if usage := chunks[-1].usage:
        return Answer(pieces, usage.prompt_tokens, usage.completion_tokens)
    return Answer(pieces, None, None)


def chat(url: str, ask: Ask) -> Answer:
    with openai_client(url) as client:
        return _openai(
            lambda **options: client.chat.completions.create(messages=ask.messages, **options),
            ask,
            lambda choice: (choice.delta if ask.stream else choice.message).content,
        )


def completions(url: str, ask: Ask) -> Answer:
    with openai_client(url) as client:
        return _openai(
            lambda **options: client.completions.create(prompt=ask.prompt, **options),
            ask,
            lambda choice: choice.text,
        )


def responses(url: str, ask: Ask) -> Answer:
    with openai_client(url) as client:
        reply: Any = client.responses.create(
            model=MODEL,
            input=ask.prompt,
            max_output_tokens=ask.max_tokens,
            temperature=0,
            stream=ask.stream,
        )
        if ask.stream:
            events = list(reply)
            pieces = [event.delta for event in events if event.type == "response.output_text.delta"]
            usage = events[-1].response.usage
        else:
            pieces, usage = [reply.output_text], reply.usage
    return Answer(pieces, usage.input_tokens, usage.output_tokens)


def messages(url: str, ask: Ask) -> Answer:
    request: dict[str, Any] = {
        "model": MODEL,
        "messages": ask.messages,
        "max_tokens": ask.max_tokens,
        "extra_body": {"temperature": 0},
    }
    with anthropic.Anthropic(base_url=url, api_key="unused", max_retries=0) as client:
        if ask.stream:
            with client.messages.stream(**request) as stream:
                pieces = list(stream.text_stream)
                usage = stream.get_final_message().usage
        else:
            message = client.messages.create(**request)
            pieces, usage = [block.text for block in message.content], message.usage
    cached = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
    return Answer(pieces, usage.input_tokens + cached, usage.output_tokens)


def _ollama(create: Callable[..., Any], ask: Ask, text: Callable[[Any], str]) -> Answer:
    options = {"temperature": 0, "num_predict": ask.max_tokens}
    reply = create(model=MODEL, stream=ask.stream, options=options)
    lines = list(reply) if ask.stream else [reply]
    return Answer([text(line) for line in lines], lines[-1].prompt_eval_count, lines[-1].eval_count)


def ollama_chat(url: str, ask: Ask) -> Answer:
    return _ollama(
        lambda **options: ollama.Client(url).chat(messages=ask.messages, **options),
        ask,
        lambda line: line.message.content,
    )


def ollama_generate(url: str, ask: Ask) -> Answer:
    return _ollama(
        lambda **options: ollama.Client(url).generate(prompt=ask.prompt, **options),
        ask,
        lambda line: line.response,
    )


def llamacpp(url: str, ask: Ask) -> Answer:
    """llama.cpp's own route has no official client."""
    body = {"prompt": ask.prompt, "n_predict": ask.max_tokens, "temperature": 0}
    response = http.post(f"{url}/completion", json={**body, "stream": ask.stream})
    events = list(replies.events(response.headers["content-type"], response.text))
    pieces = [event["content"] for event in events]
    return Answer(pieces, events[-1]["tokens_evaluated"], events[-1]["tokens_predicted"])
