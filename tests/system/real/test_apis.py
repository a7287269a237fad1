"""Every API that the real servers speak: clients see no change, and the record is the server's."""

import pytest

import clients
import record as recorder
import replies
from clients import Ask
from stack import GENERATING_SERVERS, MODEL, http, wait_for

CLIENTS = [
    *(
        (server, api, getattr(clients, api))
        for server in GENERATING_SERVERS
        for api in ("chat", "completions", "responses", "messages")
    ),
    ("llamacpp", "llamacpp", clients.llamacpp),
    ("ollama", "ollama", clients.ollama_chat),
    ("ollama", "ollama", clients.ollama_generate),
]


@pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])
@pytest.mark.parametrize(
    ("server", "api", "call"),
    [pytest.param(*cell, id=f"{cell[0]}-{cell[2].__name__}") for cell in CLIENTS],
)
def test_official_client(proxy, api, call, stream):
    answer = call(proxy.url, Ask("The capital of France is", stream=stream))
    record = proxy.record()

    assert answer.text and answer.input_tokens and answer.output_tokens
    expected = {
        "api": api,
        "model": MODEL,
        "stream": stream,
        "status": 200,
        "outcome": "completed",
        "input_tokens": answer.input_tokens,
        "output_tokens": answer.output_tokens,
        "token_source": "usage",
    }
    assert {key: record[key] for key in expected} == expected
    if stream:
        assert record["output_events"] == answer.output_events
        assert record["headers_ms"] <= record["ttft_ms"] < record["e2el_ms"]
        assert record["e2el_ms"] <= record["completion_ms"]
        span = record["e2el_ms"] - record["ttft_ms"]
        assert record["itl_ms"] == pytest.approx(span / (answer.output_tokens - 1), abs=0.002)
    else:
        assert (record["ttft_ms"], record["itl_ms"]) == (None, None)
    rate = 1000 * answer.output_tokens / record["e2el_ms"]
    assert record["tokens_per_second"] == pytest.approx(rate, abs=0.01)


@pytest.mark.parametrize("server", GENERATING_SERVERS)
def test_seeded_request_gives_the_same_text_direct_and_proxied(upstream, proxy):
    def sample(url, seed):
        with clients.openai_client(url) as client:
            chunks = client.chat.completions.create(
                model=MODEL,
                messages=[{"role": "user", "content": "Tell me a story."}],
                max_tokens=16,
                temperature=1,
                seed=seed,
                stream=True,
            )
            return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    # This also fills the prompt cache: cached and fresh prompts round differently.
    other_seed = sample(upstream, 1)
    direct = sample(upstream, 7)

    assert sample(proxy.url, 7) == direct != other_seed
    assert proxy.record()["outcome"] == "completed"


@pytest.mark.parametrize(
    ("server", "path", "body"),
    [
        pytest.param(server, path, body, id=f"{server}-{name}")
        for server in GENERATING_SERVERS
        for name, path, body in recorder.requests(server)
        if name.endswith(("-tool-stream", "-n2-stream"))
    ],
)
def test_tool_calls_and_several_choices(proxy, path, body):
    response = http.post(proxy.url + path, json=body).raise_for_status()
    reply = replies.read(path, response.headers["content-type"], response.text)
    record = proxy.record()

    assert reply.text.startswith("paint{") or body["n"] == 2
    assert record["outcome"] == "completed"
    assert record["output_events"] == reply.output_events
    assert record["input_tokens"] == reply.input_tokens
    assert record["output_tokens"] == reply.output_tokens


@pytest.mark.parametrize("server", GENERATING_SERVERS)
def test_refused_request_is_an_http_error(upstream, proxy):
    body = {"model": MODEL, "messages": "not a list", "stream": True}
    direct = http.post(f"{upstream}/v1/chat/completions", json=body)
    proxied = http.post(f"{proxy.url}/v1/chat/completions", json=body)
    record = proxy.record()

    assert (proxied.status_code, proxied.content) == (direct.status_code, direct.content)
    assert (record["outcome"], record["status"]) == ("http_error", direct.status_code)
    assert record["ttft_ms"] is None


@pytest.mark.parametrize("server", ["llamacpp"])
def test_client_that_leaves_frees_the_servers_slot(upstream, proxy):
    def busy():
        return any(slot["is_processing"] for slot in http.get(f"{upstream}/slots").json())

    body = {"model": MODEL, "prompt": "Once", "max_tokens": 1000, "ignore_eos": True}
    url = f"{proxy.url}/v1/completions"
    with http.stream("POST", url, json={**body, "stream": True}) as response:
        lines = response.iter_lines()
        assert next(lines).startswith("data: ")
        assert busy()
    record = proxy.record()

    assert (record["outcome"], record["e2el_ms"]) == ("cancelled", None)
    assert record["ttft_ms"] > 0
    wait_for("the slot to be free", lambda: not busy())
    assert all(
        token["n_decoded"] < body["max_tokens"]
        for slot in http.get(f"{upstream}/slots").json()
        for token in slot.get("next_token", [])
    )
