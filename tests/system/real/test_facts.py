"""Cached tokens and a model's load, as real servers report them."""

from pathlib import Path

import gauge
import stack
from stack import MODEL, http


def test_a_repeated_prompt_is_cached_on_llamacpp(tmp_path: Path) -> None:
    with stack.llamacpp(tmp_path) as url, gauge.proxy(url, tmp_path) as proxy:
        body = {"prompt": "The river runs to the sea. " * 10, "max_tokens": 2, "stream": True}
        for _ in range(2):
            reply = http.post(f"{proxy.url}/v1/completions", json=body).raise_for_status()
        cold, warm = proxy.records(2)
    assert cold["cached_tokens"] == 0
    assert warm["input_tokens"] * 0.9 < warm["cached_tokens"] <= warm["input_tokens"]
    assert warm["request_bytes"] == len(reply.request.content)


def test_a_cold_load_on_ollama_is_under_the_models_name(tmp_path: Path) -> None:
    with stack.cold_ollama(tmp_path) as url, gauge.proxy(url, tmp_path) as proxy:
        body = {"model": MODEL, "prompt": "Hello", "options": {"num_predict": 2, "num_thread": 1}}
        for _ in range(2):
            http.post(f"{proxy.url}/api/generate", json=body).raise_for_status()
        cold, warm = proxy.records(2)
    assert cold["model"] == MODEL
    assert warm["server"]["load_ms"] < cold["server"]["load_ms"] < cold["duration_ms"]


def test_ollamas_403_for_a_foreign_host_gets_a_hint_that_works(tmp_path: Path) -> None:
    def status(proxy: gauge.Proxy) -> int:
        return http.get(f"{proxy.url}/api/tags", headers={"Host": "llm.example.com"}).status_code

    with stack.cold_ollama(tmp_path) as url:
        with gauge.proxy(url, tmp_path) as proxy:
            assert status(proxy) == 403
            gauge.logged(proxy.process, "--host-header upstream")
        with gauge.proxy(url, tmp_path, "--host-header", "upstream") as proxy:
            assert status(proxy) == 200
