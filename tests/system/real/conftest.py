"""Servers start on first use and serve the whole run. Each test gets a proxy of its own."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

import figures
import gauge
from stack import SERVERS, installed


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--vllm", action="store_true", help="also run against vLLM's CPU build")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    if figures.TABLES:
        terminalreporter.section("figures")
        terminalreporter.write_line("\n".join(figures.TABLES))


@pytest.fixture(scope="session")
def url_of(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[[str], str]]:
    with ExitStack() as servers:

        @cache
        def start(server: str) -> str:
            if server.startswith("vllm") and not pytestconfig.getoption("vllm"):
                pytest.skip("vLLM runs only with --vllm")
            return servers.enter_context(SERVERS[server](tmp_path_factory.mktemp(server)))

        yield start


@pytest.fixture
def upstream(server: str, url_of: Callable[[str], str]) -> str:
    """The URL of the server that the test's `server` parameter names."""
    return url_of(server)


@pytest.fixture(scope="session")
def tokenizer_file() -> Path:
    return installed("model") / "tokenizer.json"


@pytest.fixture
def proxy(upstream: str, tmp_path: Path) -> Iterator[gauge.Proxy]:
    """The proxy with no configuration but its upstream."""
    with gauge.proxy(upstream, tmp_path) as started:
        yield started
