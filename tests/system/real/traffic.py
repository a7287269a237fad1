"""Chat traffic of made-up words, from the teams that the header X-Team names."""

import random
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from stack import MODEL, http

LABEL = ("--label", "team=header:X-Team")
# Each is one token.
WORDS = ["apple", "river", "stone", "cloud", "green", "table", "house", "light", "water", "paper"]


def words(count: int) -> str:
    return " ".join(random.choices(WORDS, k=count))


def short() -> str:
    return words(8)


def ask(url: str, prompt: str, tokens: int = 12, team: str = "chat", timeout: float = 120) -> None:
    body = {
        "model": MODEL,
        "messages": [{"role": "user", "content": prompt}],
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_tokens": tokens,
        "ignore_eos": True,
        "temperature": 0,
    }
    path = f"{url}/v1/chat/completions"
    http.post(path, json=body, headers={"X-Team": team}, timeout=timeout).raise_for_status()


def ask_many(url: str, count: int, users: int, prompt: Callable[[], str]) -> None:
    with ThreadPoolExecutor(users) as pool:
        list(pool.map(lambda _: ask(url, prompt()), range(count)))


@contextmanager
def chatting(url: str, users: int, tokens: int) -> Iterator[None]:
    """Keeps that many streams open for the length of the block."""
    stop = threading.Event()

    def chat() -> None:
        while not stop.is_set():
            ask(url, short(), tokens)

    with ThreadPoolExecutor(users) as pool:
        chats = [pool.submit(chat) for _ in range(users)]
        try:
            yield
        finally:
            stop.set()
        for finished in chats:
            finished.result()
