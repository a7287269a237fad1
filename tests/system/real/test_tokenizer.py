"""Token counts from each kind of `--tokenizer`, against the servers' own."""

from dataclasses import replace
from itertools import islice

import openai
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import clients
import figures
import gauge
from clients import Ask
from stack import GENERATING_SERVERS, MODEL, MODEL_ID

# A model can emit tokens that its tokenizer would not choose for the same text, so no count from
# text is right for every reply. Greedy replies seldom do that.
ASKS = [
    Ask("What is the capital of France?", max_tokens=12),
    Ask("Say only: hello", max_tokens=24),
    Ask("What is 1234 + 5678?", max_tokens=24),
    Ask("Write a Python function that adds two numbers. Code only.", max_tokens=24),
    Ask("Repeat this: 你好, 世界", max_tokens=16),
]


@pytest.mark.parametrize("server", GENERATING_SERVERS)
def test_count_is_within_one_token_of_usage(server, upstream, tokenizer_file, tmp_path):
    reference = Tokenizer.from_file(str(tokenizer_file))
    rows = []
    with gauge.proxy(upstream, tmp_path, "--tokenizer", tokenizer_file) as proxy:
        for ask in ASKS:
            answer = clients.chat(proxy.url, ask)
            record = proxy.record()
            counted = record["tokenizer_tokens"]

            assert record["usage_tokens"] == record["output_tokens"] == answer.output_tokens
            assert counted == len(reference.encode(answer.text, add_special_tokens=False).ids)
            assert abs(counted - answer.output_tokens) <= 1, answer
            rows.append((ask.prompt, record["finish_reason"], answer.output_tokens, counted))
    figures.report(f"Token counts, {server}", ("prompt", "finish", "usage", "tokenizer"), rows)


def count_without_usage(upstream, proxy, ask):
    """Returns the server's count, and the proxy's record of the same text with no usage."""
    # Cached and fresh prompts round differently, which can change the text.
    clients.chat(upstream, replace(ask, max_tokens=1))
    reported = clients.chat(upstream, ask)
    answer = clients.chat(proxy.url, replace(ask, usage=False))
    record = proxy.record()

    assert (answer.text, answer.output_tokens) == (reported.text, None)
    assert record["outcome"] == "completed"
    assert abs(record["output_tokens"] - reported.output_tokens) <= 1, reported
    assert record["itl_ms"] > 0 and record["tokens_per_second"] > 0
    return reported.output_tokens, record


@pytest.mark.parametrize("server", GENERATING_SERVERS)
def test_official_client_at_its_defaults_gets_itl_with_no_flag(server, upstream, proxy):
    # This reply is cut off by its limit, so the server's count has no end-of-sequence token.
    ask = Ask("Tell me a long story about a river.", max_tokens=24)
    clients.chat(upstream, replace(ask, max_tokens=1))
    reported = clients.chat(upstream, ask)

    with openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="unused") as client:
        # The first reply starts the search for a tokenizer, and the second finds it ready.
        for _ in range(2):
            chunks = client.chat.completions.create(
                model=MODEL,
                messages=ask.messages,
                max_tokens=ask.max_tokens,
                temperature=0,
                stream=True,
            )
            text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
            record = proxy.record()

            assert (text, record["output_tokens"]) == (reported.text, reported.output_tokens)
            assert record["token_source"] == ("usage" if server == "llamacpp" else "tokenizer")
            assert record["itl_ms"] > 0 and record["tokens_per_second"] > 0
    assert proxy.total("output_tokens_total") == 2 * reported.output_tokens
    assert proxy.total("itl_seconds_count") == 2
    assert ("counting tokens" in proxy.process.log()) == (server != "llamacpp")


@pytest.fixture
def auto(upstream, tmp_path):
    """A proxy that has found its tokenizer by asking the server, with no Hub to fall back on."""
    env = {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    with gauge.proxy(upstream, tmp_path, "--tokenizer", "auto", env=env) as proxy:
        clients.chat(proxy.url, Ask(max_tokens=2, usage=False))
        proxy.record()
        gauge.logged(proxy.process, "counting tokens")
        yield proxy


@pytest.mark.parametrize("server", GENERATING_SERVERS)
def test_auto_counts_without_usage(server, upstream, auto):
    rows = []
    for ask in ASKS:
        usage, record = count_without_usage(upstream, auto, ask)

        # llama.cpp's closing `timings` hold its count, asked for or not.
        assert record["token_source"] == ("usage" if server == "llamacpp" else "tokenizer")
        rows.append((ask.prompt, usage, record["output_tokens"], record["token_source"]))
    title = f"Token counts with --tokenizer auto and no usage, {server}"
    figures.report(title, ("prompt", "usage, asked directly", "ours", "source"), rows)


@pytest.mark.parametrize("server", GENERATING_SERVERS)
def test_auto_counts_a_stream_that_was_cut_short(auto):
    with clients.openai_client(auto.url) as client:
        chunks = client.chat.completions.create(
            model=MODEL, messages=Ask().messages, max_tokens=200, temperature=0, stream=True
        )
        with chunks:
            assert len(list(islice(chunks, 5))) == 5
    record = auto.record()

    assert (record["outcome"], record["token_source"]) == ("cancelled", "tokenizer")
    # These servers send plain English one token to an event.
    assert record["output_tokens"] == record["output_events"] >= 4


@pytest.mark.parametrize("server", ["llamacpp", "ollama"])
@pytest.mark.parametrize("source", ["download", "local-cache"])
def test_hugging_face_id_counts_without_usage(upstream, source, tmp_path):
    env = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
    if source == "local-cache":
        hf_hub_download(MODEL_ID, "tokenizer.json", cache_dir=env["HF_HUB_CACHE"])
        env["HF_HUB_OFFLINE"] = "1"
    with gauge.proxy(upstream, tmp_path, "--tokenizer", MODEL_ID, env=env) as proxy:
        gauge.logged(proxy.process, "counting tokens")
        usage, record = count_without_usage(upstream, proxy, Ask())
    assert record["tokenizer_tokens"] == usage == Ask().max_tokens


@pytest.mark.parametrize("server", ["ollama"])
def test_no_usage_and_no_tokenizer_gives_no_count(upstream, tmp_path):
    with gauge.proxy(upstream, tmp_path, "--tokenizer", "none") as proxy:
        answer = clients.chat(proxy.url, Ask(usage=False))
        record = proxy.record()
        assert "streamgauge_output_tokens_total{" not in proxy.metrics()

    assert (record["outcome"], record["output_events"]) == ("completed", answer.output_events)
    for key in ("output_tokens", "token_source", "itl_ms", "tokens_per_second"):
        assert record[key] is None
