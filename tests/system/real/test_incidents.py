"""Faults of a whole deployment: agents, a proxy, nginx, and two replicas with a sidecar each.

Each run is healthy at first. Then one thing goes wrong, and `report` must name that first.
"""

import json
import signal
import statistics
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

import agents
import figures
import fronts
import gauge
import stack
from traffic import LABEL

HEALTHY = agents.Workload(
    agents=4,
    conversations=1000,
    seconds=30,
    turns=8,
    words_per_turn=60,
    reply_tokens=12,
    pause_seconds=0.6,
    own_slots=True,
)
# A reply takes over a second, and a client that does not stream it hears nothing until then.
LONG_REPLIES = replace(HEALTHY, turns=2, reply_tokens=200, unstreamed_share=0.5)
# This puts two of the four agents on each replica.
STICKY = "hash $http_x_agent;"
ROUND_ROBIN = ""
GZIP = "gzip on; gzip_types text/event-stream application/json; proxy_buffering on;"


@dataclass
class Deployment:
    folder: Path
    engines: list[stack.Process]
    sidecars: list[gauge.Proxy]
    gateway_address: str
    front: gauge.Proxy
    phases: int = 0

    def serve(self, workload, balancing=STICKY, replies="proxy_buffering off;"):
        """Runs the agents through an nginx with these settings."""
        self.phases += 1
        backends = [sidecar.url for sidecar in self.sidecars]
        with fronts.gateway(self.gateway_address, backends, balancing, replies, self.folder):
            route = agents.sticky(self.front.url)
            return agents.together(route, replace(workload, seed=self.phases))

    def findings(self):
        for proxy in [self.front, *self.sidecars]:
            proxy.settle()
        logs = [sidecar.request_log for sidecar in self.sidecars]
        command = [gauge.binary(), "report", "--json", "--front", self.front.request_log, *logs]
        return json.loads(subprocess.check_output(command))["findings"]


@pytest.fixture
def deployment(tmp_path):
    with ExitStack() as started:
        engines, sidecars = [], []
        for name in ["r1", "r2"]:
            (folder := tmp_path / name).mkdir()
            url, engine = started.enter_context(stack.shallow_llamacpp(folder, *stack.FOUR_SLOTS))
            sidecar = gauge.proxy(url, folder, "--instance", name, *LABEL)
            engines.append(engine)
            sidecars.append(started.enter_context(sidecar))
        address = stack.free_address()
        front = gauge.proxy(f"http://{address}", tmp_path, "--scope", "pool", *LABEL)
        yield Deployment(tmp_path, engines, sidecars, address, started.enter_context(front))


@contextmanager
def paused_at_times(engine, share, period_seconds=0.05):
    done = threading.Event()

    def pause():
        while not done.wait(period_seconds * (1 - share)):
            engine.child.send_signal(signal.SIGSTOP)
            time.sleep(period_seconds * share)
            engine.child.send_signal(signal.SIGCONT)

    thread = threading.Thread(target=pause)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def timestamp(deployment, workload):
    return deployment.serve(replace(workload, timestamp=True))


def round_robin(deployment, workload):
    return deployment.serve(workload, balancing=ROUND_ROBIN)


def paused_replica(deployment, workload):
    with paused_at_times(deployment.engines[1], share=0.5):
        return deployment.serve(workload)


def gzip(deployment, workload):
    return deployment.serve(workload, replies=GZIP)


def short_timeout(deployment, workload):
    return deployment.serve(replace(workload, timeout_seconds=1))


def as_callers_saw(calls):
    ttft = statistics.median(call.ttft_ms for call in calls if call.ttft_ms)
    e2el = statistics.median(call.e2el_ms for call in calls)
    return [len(calls), sum(bool(call.error) for call in calls), round(ttft), round(e2el)]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (timestamp, {"kind": "cache_miss", "reason": "prompt_changed"}),
        (round_robin, {"kind": "cache_miss", "reason": "served_elsewhere"}),
        (paused_replica, {"kind": "slow_replica", "instance": "r2"}),
        (gzip, {"kind": "buffering"}),
        (short_timeout, {"kind": "abandoned"}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_report_names_the_fault_first(deployment, fault, expected):
    workload = LONG_REPLIES if fault is short_timeout else HEALTHY
    before = deployment.serve(workload)
    while_healthy = deployment.findings()
    after = fault(deployment, workload)
    found = deployment.findings()

    phases = [("healthy", before, while_healthy), (fault.__name__, after, found)]
    figures.report(
        f"Incident: {fault.__name__}",
        ["phase", "calls", "failed", "TTFT p50, ms", "E2EL p50, ms", "findings"],
        [
            [name, *as_callers_saw(calls), ", ".join(finding["kind"] for finding in findings)]
            for name, calls, findings in phases
        ],
    )
    assert not any(call.error for call in before)
    assert while_healthy == []
    assert found and {key: found[0].get(key) for key in expected} == expected, found
