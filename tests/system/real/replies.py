"""Reads a raw reply the way a client would, as a reference that shares no code with streamgauge.

It knows the shapes that llama.cpp, Ollama and vLLM send, and no more.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from stack import Json


@dataclass
class Reply:
    """What a reply says about itself. `None` where it doesn't say."""

    output_events: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    finish_reason: str | None = None
    text: str = ""


def read(path: str, content_type: str, body: str) -> Reply:
    reader = READERS[path]
    reply = Reply()
    streamed = not content_type.startswith("application/json")
    outputs = [reader(event, reply) for event in events(content_type, body)]
    reply.text = "".join(outputs)
    reply.output_events = sum(map(bool, outputs)) if streamed else None
    return reply


def events(content_type: str, body: str) -> Iterator[Json]:
    if content_type.startswith("application/json"):
        yield json.loads(body)
        return
    for line in body.split("\n"):
        if content_type.startswith("application/x-ndjson") and line:
            yield json.loads(line)
        elif line.startswith("data: {"):
            yield json.loads(line.removeprefix("data: "))


def _function(function: Json) -> str:
    arguments = function.get("arguments") or ""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, separators=(",", ":"))
    return (function.get("name") or "") + arguments


def _message(message: Json) -> str:
    calls = message.get("tool_calls") or []
    return (message.get("content") or "") + "".join(_function(call["function"]) for call in calls)


def _openai(event: Json, reply: Reply) -> str:
    if (usage := event.get("usage")) and usage["total_tokens"]:
        reply.input_tokens = usage["prompt_tokens"]
        # llama.cpp sends one usage for each choice.
        reply.output_tokens = (reply.output_tokens or 0) + usage["completion_tokens"]
    output = ""
    for choice in event["choices"]:
        reply.finish_reason = choice.get("finish_reason") or reply.finish_reason
        output += choice.get("text") or _message(choice.get("delta") or choice.get("message") or {})
    return output


def _responses(event: Json, reply: Reply) -> str:
    response = event.get("response", event)
    if response.get("status") in ("completed", "incomplete"):
        reply.input_tokens = response["usage"]["input_tokens"]
        reply.output_tokens = response["usage"]["output_tokens"]
        reply.finish_reason = (response.get("incomplete_details") or {}).get(
            "reason", response["status"]
        )
    match event.get("type"):
        case "response.output_text.delta" | "response.function_call_arguments.delta":
            return str(event["delta"])
        case "response.output_item.added":
            return str(event["item"].get("name") or "")
        case None:
            return "".join(
                _function(item) + "".join(part["text"] for part in item.get("content") or [])
                for item in event["output"]
            )
    return ""


def _messages(event: Json, reply: Reply) -> str:
    if usage := event.get("message", event).get("usage"):
        if "input_tokens" in usage:
            cached = ("cache_read_input_tokens", "cache_creation_input_tokens")
            reply.input_tokens = usage["input_tokens"] + sum(usage.get(key) or 0 for key in cached)
        reply.output_tokens = usage["output_tokens"]
    reply.finish_reason = event.get("delta", event).get("stop_reason") or reply.finish_reason
    match event["type"]:
        case "content_block_start":
            return str(event["content_block"].get("name") or "")
        case "content_block_delta":
            return str(event["delta"].get("text") or event["delta"].get("partial_json") or "")
        case "message":
            return "".join(
                block.get("text")
                or _function({"name": block.get("name"), "arguments": block.get("input")})
                for block in event["content"]
            )
    return ""


def _ollama(event: Json, reply: Reply) -> str:
    if event["done"]:
        reply.input_tokens = event.get("prompt_eval_count")
        reply.output_tokens = event.get("eval_count")
        reply.finish_reason = event["done_reason"]
    return event.get("response") or _message(event.get("message", {}))


def _llamacpp(event: Json, reply: Reply) -> str:
    if event["stop"]:
        reply.input_tokens = event["tokens_evaluated"]
        reply.output_tokens = event["tokens_predicted"]
        reply.finish_reason = event["stop_type"]
    return str(event["content"])


READERS = {
    "/v1/chat/completions": _openai,
    "/v1/completions": _openai,
    "/v1/responses": _responses,
    "/v1/messages": _messages,
    "/api/chat": _ollama,
    "/api/generate": _ollama,
    "/completion": _llamacpp,
}
