"""Records short replies from real servers into tests/fixtures, and updates the index there.

Usage: "$(tests/system/real/install python)/bin/python" tests/system/real/record.py SERVER...
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import replies
from stack import GENERATING_SERVERS, HERE, MODEL, SERVERS, Json, http

FIXTURES = HERE.parents[1] / "fixtures"
EXTENSIONS = {"text/event-stream": "sse", "application/x-ndjson": "ndjson"}

QUESTION = "What is the capital of France?"
TERSE = [
    {"role": "user", "content": "What is the capital of Italy?"},
    {"role": "assistant", "content": "It is Rome."},
    {"role": "user", "content": QUESTION},
]
PAINT: Json = {
    "name": "paint",
    "description": "Paint the wall",
    "parameters": {
        "type": "object",
        "properties": {"colour": {"type": "string", "enum": ["red", "blue"]}},
        "required": ["colour"],
    },
}


def after_example(*call: Json) -> list[Json]:
    """A model this small calls a tool only once it has seen itself do so."""
    ask = [{"role": "user", "content": f"Paint the wall {colour}."} for colour in ("red", "blue")]
    return [ask[0], *call, ask[1]]


def requests(server: str) -> Iterator[tuple[str, str, Json]]:
    """Yields each fixture's `api-variant`, path and request body."""
    messages = [{"role": "user", "content": QUESTION}]
    tools = [{"type": "function", "function": PAINT}]
    red = {"colour": "red"}
    call = {"name": "paint", "arguments": json.dumps(red)}
    openai = {"model": MODEL, "temperature": 0, "max_tokens": 8}
    usage = {"stream_options": {"include_usage": True}}
    # vLLM refuses several greedy choices.
    two = {"n": 2, "temperature": 0.5, "seed": 1} if server == "vllm" else {"n": 2}

    def both(name: str, path: str, body: Json) -> Iterator[tuple[str, str, Json]]:
        yield f"{name}-stream", path, {**body, "stream": True}
        yield f"{name}-whole", path, {**body, "stream": False}

    for api, path, body in [
        ("chat", "/v1/chat/completions", {**openai, "messages": messages}),
        ("completions", "/v1/completions", {**openai, "prompt": "The capital of France is"}),
    ]:
        yield from both(api, path, body)
        yield f"{api}-usage-stream", path, {**body, **usage, "stream": True}
        if server != "ollama":
            yield f"{api}-n2-stream", path, {**body, **usage, **two, "stream": True}
            yield f"{api}-n2-whole", path, {**body, **two}

    path, chat = "/v1/chat/completions", {**openai, "max_tokens": 60}
    yield "chat-stop-stream", path, {**chat, **usage, "messages": TERSE, "stream": True}
    example = {
        "role": "assistant",
        "tool_calls": [{"id": "a", "type": "function", "function": call}],
    }
    chat |= {"messages": after_example(example), "tools": tools, "tool_choice": "required"}
    yield "chat-tool-stream", path, {**chat, **usage, "stream": True}
    yield "chat-tool-whole", path, chat

    body = {"model": MODEL, "temperature": 0, "max_output_tokens": 8, "input": QUESTION}
    yield from both("responses", "/v1/responses", body)
    body |= {
        "max_output_tokens": 60,
        "input": after_example({"type": "function_call", "call_id": "a", **call}),
        "tools": [{"type": "function", **PAINT}],
        "tool_choice": "required",
    }
    yield from both("responses-tool", "/v1/responses", body)

    yield from both("messages", "/v1/messages", {**openai, "messages": messages})
    use = {"type": "tool_use", "id": "a", "name": "paint", "input": red}
    body = {
        **openai,
        "max_tokens": 60,
        "messages": after_example({"role": "assistant", "content": [use]}),
        "tools": [{"name": "paint", "input_schema": PAINT["parameters"]}],
        "tool_choice": {"type": "any"},
    }
    yield from both("messages-tool", "/v1/messages", body)

    if server == "llamacpp":
        body = {"prompt": "The capital of France is", "temperature": 0, "n_predict": 8}
        yield from both("llamacpp", "/completion", body)
    if server == "ollama":
        body = {"model": MODEL, "options": {"temperature": 0, "num_predict": 8}}
        yield from both("ollama-chat", "/api/chat", {**body, "messages": messages})
        yield from both("ollama-generate", "/api/generate", {**body, "prompt": QUESTION})
        function = {"name": "paint", "arguments": red}
        body |= {
            "options": {"temperature": 0, "num_predict": 60},
            "messages": after_example(
                {"role": "assistant", "tool_calls": [{"function": function}]}
            ),
            "tools": tools,
        }
        yield from both("ollama-tool", "/api/chat", body)


def record(server: str, url: str) -> Iterator[Json]:
    for name, path, request in requests(server):
        response = http.post(url + path, json=request)
        if not response.is_success:
            print(f"{server} refused {name}: {response.text}", file=sys.stderr)
            continue
        content_type = response.headers["content-type"]
        file = f"{server}-{name}.{EXTENSIONS.get(content_type.split(';')[0], 'json')}"
        (FIXTURES / file).write_bytes(response.content)
        yield {
            "file": file,
            "server": server,
            "path": path,
            "content_type": content_type,
            "request": request,
            **asdict(replies.read(path, content_type, response.text)),
        }
    if (metrics := http.get(f"{url}/metrics")).is_success:
        (FIXTURES / f"{server}-metrics.txt").write_bytes(metrics.content)


def main(servers: list[str]) -> None:
    if not servers or not set(servers) <= set(GENERATING_SERVERS):
        sys.exit(f"usage: record.py {'|'.join(GENERATING_SERVERS)}...")
    index_file = FIXTURES / "index.json"
    index = json.loads(index_file.read_text()) if index_file.exists() else []
    index = [entry for entry in index if entry["server"] not in servers]
    for server in servers:
        with tempfile.TemporaryDirectory() as folder, SERVERS[server](Path(folder)) as url:
            index += record(server, url)
    lines = (json.dumps(entry) for entry in sorted(index, key=lambda entry: entry["file"]))
    index_file.write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main(sys.argv[1:])
