"""Runs a real Prometheus that scrapes one target, or a VictoriaMetrics that takes OTLP."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stack import HERE, Json, free_address, http, running, wait_for

AGES = ("oldest", "newest")


def program(age: str, name: str) -> Path:
    folder = subprocess.check_output([HERE / "install-prometheus", age], text=True)
    return Path(folder.strip()) / name


@dataclass(frozen=True)
class Prometheus:
    url: str

    def get(self, path: str, **params: str) -> Json:
        reply: Json = http.get(f"{self.url}/api/v1/{path}", params=params).json()
        assert reply["status"] == "success", reply
        return reply

    def version(self) -> str:
        return str(self.get("status/buildinfo")["data"]["version"])

    def value(self, query: str) -> float | None:
        """The value of a query that has at most one series."""
        match self.get("query", query=query)["data"]["result"]:
            case []:
                return None
            case [{"value": [_, value]}]:
                return float(value)
            case result:
                raise AssertionError(f"{query} gave {result}")

    def wait_until(self, query: str, value: float) -> None:
        wait_for(f"{query} to be {value} at {self.url}", lambda: self.value(query) == value)


@contextmanager
def scraping(
    target: str, parent: Path, age: str, *, native: bool, created: bool = False
) -> Iterator[Prometheus]:
    """With `native` it asks for protobuf and keeps native buckets; without, OpenMetrics.

    With `created` it asks for protobuf too, and puts a 0 at each series' created timestamp.
    """
    folder = Path(tempfile.mkdtemp(prefix="prometheus-", dir=parent))
    job: Json = {"job_name": "proxy", "scrape_interval": "1s"}
    job["static_configs"] = [{"targets": [target]}]
    features = "exemplar-storage" + (",native-histograms" if native else "")
    if created:
        features += ",created-timestamp-zero-ingestion"
        job["always_scrape_classic_histograms"] = True
    (folder / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = free_address()
    command: list[str | Path] = [
        program(age, "prometheus"),
        f"--config.file={folder / 'config.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={address}",
        f"--enable-feature={features}",
    ]
    with running(command, folder) as process:
        process.wait_until_ready(f"http://{address}/-/ready")
        yield Prometheus(f"http://{address}")


@contextmanager
def receiving(parent: Path) -> Iterator[Prometheus]:
    """A store with Prometheus's query API that takes OTLP under /opentelemetry.

    It is VictoriaMetrics, because Debian builds Prometheus without its OTLP receiver.
    """
    folder = Path(tempfile.mkdtemp(prefix="victoria-metrics-", dir=parent))
    address = free_address()
    command: list[str | Path] = [
        program("victoria-metrics", "victoria-metrics"),
        f"-storageDataPath={folder / 'data'}",
        f"-httpListenAddr={address}",
        "-opentelemetry.usePrometheusNaming",
        # By default it would answer for 30 seconds ago, and from a cache.
        "-search.latencyOffset=1ms",
        "-search.disableCache",
    ]
    with running(command, folder) as process:
        process.wait_until_ready(f"http://{address}/health")
        yield Prometheus(f"http://{address}")
