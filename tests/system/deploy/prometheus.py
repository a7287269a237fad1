"""A real Prometheus or VictoriaMetrics, with the rules, for the length of a test."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from support import RULES, Json, get, serving


class Prometheus:
    def __init__(self, address: str, rules_address: str = "") -> None:
        self.address = address
        self.rules_address = rules_address or address

    def api(self, path: str, **parameters: object) -> Any:
        address = self.rules_address if path == "rules" else self.address
        reply = json.loads(get(f"http://{address}/api/v1/{path}?{urlencode(parameters)}"))
        assert not reply.get("warnings"), reply
        return reply["data"]

    def query(self, expr: str, **parameters: object) -> Any:
        return self.api("query", query=expr, **parameters)["result"]


def _free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


@contextmanager
def prometheus(
    version: str, folder: Path, scrape_configs: list[Json], *features: str
) -> Iterator[Prometheus]:
    config = {
        "global": {"scrape_interval": "3s", "evaluation_interval": "10s"},
        "rule_files": [str(RULES)],
        "scrape_configs": scrape_configs,
    }
    (folder / "prometheus.json").write_text(json.dumps(config))
    address = _free_address()
    with serving(
        folder / "prometheus.log",
        "(Server is ready)",
        Path(os.environ[f"PROMETHEUS_{version.upper()}"], "prometheus"),
        f"--config.file={folder}/prometheus.json",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
        *(f"--enable-feature={feature}" for feature in features),
    ):
        yield Prometheus(address)


@contextmanager
def victoria_metrics(folder: Path, scrape_configs: list[Json]) -> Iterator[Prometheus]:
    """By default it would answer for 30 seconds ago, and from a cache."""
    config = {"global": {"scrape_interval": "3s"}, "scrape_configs": scrape_configs}
    (folder / "scrape.json").write_text(json.dumps(config))
    programs = Path(os.environ["VICTORIA_METRICS"])
    address, rules_address = _free_address(), _free_address()
    with (
        serving(
            folder / "victoria-metrics.log",
            "(start(?:ed|ing) server at)",
            programs / "victoria-metrics",
            f"-httpListenAddr={address}",
            f"-storageDataPath={folder}/data",
            f"-promscrape.config={folder}/scrape.json",
            "-search.latencyOffset=1ms",
            "-search.disableCache",
            "-opentelemetry.usePrometheusNaming",
        ),
        serving(
            folder / "vmalert.log",
            "(start(?:ed|ing) server at)",
            programs / "vmalert",
            f"-httpListenAddr={rules_address}",
            f"-datasource.url=http://{address}",
            f"-remoteWrite.url=http://{address}",
            f"-rule={RULES}",
            "-rule.evalDelay=3s",
            "-evaluationInterval=10s",
            "-notifier.blackhole",
        ),
    ):
        yield Prometheus(address, rules_address)
