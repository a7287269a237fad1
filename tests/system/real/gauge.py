"""Runs the streamgauge binary, and reads its request log and metrics."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stack import Json, Process, http, running, wait_for


def binary() -> Path:
    return Path(os.environ["STREAMGAUGE_BIN"])


def logged(process: Process, pattern: str) -> re.Match[str]:
    return wait_for(f"{pattern!r} in {process.log_file}", lambda: re.search(pattern, process.log()))


@dataclass
class Proxy:
    process: Process
    url: str
    admin_address: str
    request_log: Path
    taken: int = 0

    def records(self, count: int) -> list[Json]:
        """The next `count` records. Each is written just after its reply ends."""

        def written() -> list[str] | None:
            lines = self.request_log.read_text().split("\n")[self.taken : -1]
            return lines if len(lines) >= count else None

        lines = wait_for(f"{count} more records in {self.request_log}", written, seconds=15)
        assert len(lines) == count, f"more records than requests: {lines}"
        self.taken += count
        return [json.loads(line) for line in lines]

    def record(self) -> Json:
        return self.records(1)[0]

    def settle(self) -> list[Json]:
        """Waits until every request has ended, and returns the records not yet taken."""
        wait_for("every request to end", lambda: self.total("requests_in_flight") == 0)
        fresh = int(self.total("requests_total")) - self.taken
        return self.records(fresh) if fresh else []

    def metrics(self) -> str:
        return http.get(f"http://{self.admin_address}/metrics").raise_for_status().text

    def total(self, name: str) -> float:
        """One metric, summed over its labels."""
        samples = re.findall(
            rf"^streamgauge_{name}(?:\{{.*?\}})? (\S+)", self.metrics(), re.MULTILINE
        )
        return sum(map(float, samples))


@contextmanager
def proxy(
    upstream: str,
    parent: Path,
    *flags: str | Path,
    env: Mapping[str, str] | None = None,
    listen: str = "127.0.0.1:0",
) -> Iterator[Proxy]:
    folder = Path(tempfile.mkdtemp(prefix="proxy-", dir=parent))
    request_log = folder / "requests.jsonl"
    command = [binary(), "--upstream", upstream, "--request-log", request_log, *flags]
    command += ["--listen", listen, "--admin-listen", "127.0.0.1:0"]
    with running(command, folder, env) as process:
        url = logged(process, r"listening on (http://[\d.]+:\d+)\D")[1]
        admin_address = logged(process, r"metrics on http://([\d.]+:\d+)/metrics")[1]
        yield Proxy(process, url, admin_address, request_log)


@contextmanager
def sim(folder: Path, *flags: str) -> Iterator[str]:
    with running([binary(), "sim", "--listen", "127.0.0.1:0", *flags], folder) as process:
        yield logged(process, r"listening on (http://[\d.]+:\d+)\D")[1]
