"""A small server for uvicorn to run, with the habits of an inference server's front end."""

import asyncio
import hashlib
import json
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

DONE = b"data: [DONE]\n\n"

# How many streams were `started`, `finished` and `abandoned`.
streams: Counter[str] = Counter()
release = asyncio.Event()


def event(number: int) -> bytes:
    choice = {"index": 0, "delta": {"content": f" word{number}"}}
    return f"data: {json.dumps({'choices': [choice]})}\n\n".encode()


async def start(send: Send, status: int, content_type: bytes = b"text/plain") -> None:
    headers = [(b"content-type", content_type)]
    await send({"type": "http.response.start", "status": status, "headers": headers})


async def write(send: Send, body: bytes, more: bool = False) -> None:
    await send({"type": "http.response.body", "body": body, "more_body": more})


async def read_body(receive: Receive) -> bytes:
    pieces = []
    while True:
        message = await receive()
        pieces.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(pieces)


async def generate(send: Send, events: int) -> None:
    """One event at once, and the rest only after a request to /release."""
    await start(send, 200, b"text/event-stream")
    await write(send, event(0), more=True)
    if events > 1:
        await release.wait()
    for number in range(1, events):
        await write(send, event(number), more=True)
    streams["finished"] += 1
    await write(send, DONE)


async def chat(receive: Receive, send: Send) -> None:
    request = json.loads(await read_body(receive))
    if request["model"] == "broken":
        # As Starlette does: it answers, and raises for the server to log. uvicorn then closes.
        await start(send, 500)
        await write(send, b"Internal Server Error")
        await asyncio.sleep(0.05)
        raise RuntimeError("the request was meant to fail")
    streams["started"] += 1
    generating = asyncio.create_task(generate(send, request["max_tokens"]))
    # The next message is a disconnect, which also comes once the reply has ended.
    await receive()
    if generating.cancel():
        streams["abandoned"] += 1


async def app(scope: Message, receive: Receive, send: Send) -> None:
    match scope["path"]:
        case "/v1/chat/completions":
            await chat(receive, send)
        case "/digest":
            await start(send, 200)
            await write(send, b"sha256:", more=True)
            await write(send, hashlib.sha256(await read_body(receive)).hexdigest().encode())
        case "/echo":
            body = await read_body(receive)
            # A reply that came at once could not be taken for that of a later request.
            await asyncio.sleep(0.02 if b"hidden" in body else 0)
            await start(send, 200)
            await write(send, body)
        case "/slow":
            await asyncio.sleep(0.01)
            await start(send, 200)
            await write(send, b"")
        case "/caller":
            await start(send, 200, b"application/json")
            await write(send, json.dumps([scope["client"][0], scope["scheme"]]).encode())
        case "/too-large":
            await start(send, 413)
            await write(send, b"too large")
        case path:
            if path == "/release":
                release.set()
            await start(send, 200, b"application/json")
            await write(send, json.dumps(streams).encode())
