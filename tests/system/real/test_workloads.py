"""Embeddings, rerank and transcription against real servers, with no configuration."""

import io
import json
import wave

import pytest

import gauge
from stack import MODEL, Json, http, wait_for

TEXTS = ["A river runs to the sea.", "Bread needs an hour to rise."]


def assert_pooled(proxy: gauge.Proxy, api: str, input_tokens: int | None) -> None:
    record = proxy.record()
    assert (record["api"], record["outcome"], record["model"]) == (api, "completed", MODEL)
    assert record["input_tokens"] == input_tokens
    assert 0 < record["e2el_ms"] <= record["duration_ms"]
    assert [record["ttft_ms"], record["itl_ms"], record["output_tokens"]] == [None] * 3

    wait_for("the request in the metrics", lambda: proxy.total("requests_total") == 1)
    assert proxy.total("pooling_e2el_seconds_count") == 1
    assert proxy.total("input_tokens_total") == (input_tokens or 0)
    assert proxy.total("e2el_seconds_count") == 0


def post(proxy: gauge.Proxy, path: str, **body: object) -> Json:
    reply = http.post(proxy.url + path, json={"model": MODEL, **body})
    result: Json = reply.raise_for_status().json()
    return result


@pytest.mark.parametrize("encoding", ["float", "base64"])
@pytest.mark.parametrize("server", ["llamacpp-embedder", "ollama-embedder"])
def test_openais_embeddings(proxy, encoding):
    reply = post(proxy, "/v1/embeddings", input=TEXTS, encoding_format=encoding)
    assert len(reply["data"]) == len(TEXTS)
    assert_pooled(proxy, "embeddings", reply["usage"]["prompt_tokens"])


@pytest.mark.parametrize("server", ["ollama-embedder"])
def test_ollamas_own_embeddings(proxy):
    reply = post(proxy, "/api/embed", input=TEXTS)
    assert_pooled(proxy, "embeddings", reply["prompt_eval_count"])


@pytest.mark.parametrize(
    ("server", "path", "body", "api"),
    [
        ("ollama-embedder", "/api/embeddings", {"prompt": TEXTS[0]}, "embeddings"),
        ("llamacpp-embedder", "/embedding", {"content": TEXTS[0]}, "embeddings"),
        ("llamacpp-reranker", "/rerank", {"query": "water", "texts": TEXTS}, "rerank"),
    ],
)
def test_a_reply_with_no_usage_has_unknown_input(proxy, path, body, api):
    post(proxy, path, **body)
    assert_pooled(proxy, api, None)


@pytest.mark.parametrize("server", ["llamacpp-reranker"])
def test_rerank(proxy):
    reply = post(proxy, "/v1/rerank", query="water", documents=TEXTS)
    assert len(reply["results"]) == len(TEXTS)
    assert_pooled(proxy, "rerank", reply["usage"]["prompt_tokens"])


@pytest.mark.parametrize("server", ["llamacpp"])
def test_a_server_that_cannot_embed_fails_as_embeddings(proxy):
    status = http.post(f"{proxy.url}/v1/embeddings", json={"input": TEXTS}).status_code
    record = proxy.record()
    assert (record["api"], record["outcome"], record["status"]) == (
        "embeddings",
        "http_error",
        status,
    )


def silence() -> bytes:
    """One second of it, in which Whisper hears a word or two."""
    file = io.BytesIO()
    with wave.open(file, "wb") as audio:
        audio.setparams((1, 2, 16_000, 0, "NONE", ""))
        audio.writeframes(bytes(32_000))
    return file.getvalue()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("server", ["vllm-whisper"])
def test_transcription(proxy, stream):
    form = {
        "model": MODEL,
        "language": "en",
        "max_completion_tokens": "8",
        "stream": json.dumps(stream),
    }
    url = f"{proxy.url}/v1/audio/transcriptions"
    http.post(url, data=form, files={"file": ("a.wav", silence())}).raise_for_status()
    record = proxy.record()

    assert (record["api"], record["outcome"], record["model"]) == (
        "transcription",
        "completed",
        MODEL,
    )
    assert record["stream"] == stream == (record["ttft_ms"] is not None)
    wait_for("the request in the metrics", lambda: proxy.total("requests_total") == 1)
    assert proxy.total("transcription_e2el_seconds_count") == 1
    assert proxy.total("transcription_ttft_seconds_count") == int(stream)
    assert proxy.total("ttft_seconds_count") == 0
