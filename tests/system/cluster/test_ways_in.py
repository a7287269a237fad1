"""Each way in, installed from charts/examples, carries traffic and survives a pod's deletion."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.client import HTTPException

import pytest

from cluster import chat, is_stopping, open_requests
from namespace import ENGINE, IMAGE, IMAGE_VALUES
from prometheus import prometheus
from support import eventually, example, get, only, parent_chart, render

TOKENS = 600  # 60 s at the engine's pace.
LOG = {"requestLog": True}


def by_patch(space, _, hook=True):
    space.create_engine()
    (patch,) = example("sidecar-patch.yaml")
    spec = patch["spec"]["template"]["spec"]
    spec["initContainers"][0]["image"] = IMAGE
    spec["initContainers"][0]["args"].append("--request-log=-")
    # The stand-in engine is BestEffort.
    del spec["initContainers"][0]["resources"]
    if not hook:
        del spec["containers"]
    space.patch(patch)
    return switch_service(space)


def by_patch_without_the_hook(space, folder):
    return by_patch(space, folder, hook=False)


def by_named_templates(space, folder):
    space.install({"streamgauge": IMAGE_VALUES | LOG, "engine": ENGINE}, parent_chart(folder))
    return scale(space)


def by_injection(space, _):
    space.install_injection(LOG)
    space.create_engine()
    space.patch(*example("injection-patch.yaml"))
    return switch_service(space)


def by_standalone(space, _):
    space.create_engine()
    (values,) = example("standalone-values.yaml")
    values["standalone"]["testArgs"] = ["--max-tokens=8"]
    space.install(IMAGE_VALUES | LOG | values)
    space.await_rollout("vllm")
    space.await_rollout("streamgauge")
    return space.service("streamgauge")


def scale(space):
    space.kubectl("scale", "deployment/vllm", "--replicas=2")
    space.await_rollout("vllm")
    # The Service may still lead to an old pod, which has no proxy and cuts its streams as it stops.
    eventually(lambda: not any(map(is_stopping, space.get("pods")["items"])))
    return space.service("vllm")


def switch_service(space):
    url = scale(space)
    space.patch(*example("service-patch.yaml"))
    return url


WAYS = {
    "patch": by_patch,
    "templates": by_named_templates,
    "injection": by_injection,
    "standalone": by_standalone,
}
CONTROL = {"no-hook": by_patch_without_the_hook}


def finishes(url, tokens):
    try:
        text = chat(url, tokens)
    except (OSError, HTTPException):
        return False
    return text.endswith("data: [DONE]\n\n") and f'"completion_tokens":{tokens}' in text


@pytest.fixture(scope="module")
def installed(namespace, tmp_path_factory):
    """Each way's namespace and URL, once traffic to that URL goes through a proxy."""

    def install(name, way):
        space = namespace(name)
        url = way(space, folders[name])

        def measured():
            chat(url, 2)
            scrapes = [get(f"{admin}/metrics") for admin in space.proxies().values()]
            return ['outcome="completed"' in scrape for scrape in scrapes] == [True, True]

        eventually(measured)
        return space, url

    ways = WAYS | CONTROL
    folders = {name: tmp_path_factory.mktemp(name) for name in ways}
    with ThreadPoolExecutor(len(ways)) as pool:
        return dict(zip(ways, pool.map(install, ways, ways.values()), strict=True))


@pytest.mark.parametrize("way", ["injection", "standalone"])
def test_helm_test_passes(installed, way):
    space, _ = installed[way]
    assert "completed" in space.helm("test", "streamgauge", "--logs", "--timeout=60s")


def test_the_disruption_budget_covers_the_replicas(installed):
    space, _ = installed["standalone"]
    status = space.get("poddisruptionbudget/streamgauge")["status"]
    assert (status["expectedPods"], status["disruptionsAllowed"]) == (2, 1)


def test_the_pod_monitors_selector_and_port_find_every_proxy(installed, node, tmp_path):
    """No operator runs here, so this makes the scrape job that it would."""
    values = {"podMonitor": {"enabled": True}, "namespaces": list(WAYS)}
    monitor = only(render(values), "PodMonitor")["spec"]
    labels = ",".join(f"{key}={value}" for key, value in monitor["selector"]["matchLabels"].items())
    discovery = {
        "role": "pod",
        "kubeconfig_file": str(node / "kubeconfig"),
        "namespaces": {"names": monitor["namespaceSelector"]["matchNames"]},
        "selectors": [{"role": "pod", "label": labels}],
    }
    port = monitor["podMetricsEndpoints"][0]["port"]
    meta = "__meta_kubernetes_pod"
    relabel = [
        {"action": "keep", "source_labels": [f"{meta}_container_port_name"], "regex": port},
        {"source_labels": [f"{meta}_name"], "target_label": "pod"},
    ]
    job = {"job_name": "pods", "kubernetes_sd_configs": [discovery], "relabel_configs": relabel}
    expected = sorted(pod for way in WAYS for pod in installed[way][0].proxies())
    assert len(expected) == 2 * len(WAYS)
    with prometheus("newest", tmp_path, [job]) as server:

        def scraped():
            return sorted(row["metric"]["pod"] for row in server.query("streamgauge_build_info"))

        eventually(lambda: scraped() == expected, 30)


@dataclass
class Deletion:
    """What happened around the deletion of a pod that was serving a long stream."""

    stream_finished: bool = False
    seconds_after: float = 0
    other_requests: list[bool] = field(default_factory=list)
    scraped_late: bool = False
    exit_code: int | None = None
    records: list[dict] = field(default_factory=list)


def delete_during_a_stream(space, url):
    seen = Deletion()
    proxies = space.proxies()
    with ThreadPoolExecutor(1) as pool:
        stream = pool.submit(finishes, url, TOKENS)
        (pod,) = eventually(lambda: [pod for pod in proxies if open_requests(proxies[pod])])
        follow = ["kubectl", "-n", space.name, "logs", "--follow", pod, "--container=streamgauge"]
        logs = subprocess.Popen(follow, stdout=subprocess.PIPE, text=True)
        # The finalizer keeps the pod's last status for us to read.
        space.kubectl("patch", "pod", pod, "--patch", '{"metadata": {"finalizers": ["a.test/b"]}}')
        time.sleep(10)
        space.kubectl("delete", "pod", pod, "--wait=false")
        deleted = time.monotonic()
        while not stream.done():
            seen.other_requests.append(finishes(url, 2))
            if not seen.scraped_late and time.monotonic() > deleted + 40:
                seen.scraped_late = open_requests(proxies[pod]) == 1
        seen.stream_finished = stream.result()
        seen.seconds_after = time.monotonic() - deleted

    def ending():
        status = space.get(f"pod/{pod}")["status"]
        containers = status.get("initContainerStatuses", []) + status["containerStatuses"]
        (proxy,) = [container for container in containers if container["name"] == "streamgauge"]
        return proxy["state"].get("terminated")

    # Far less than the grace period: the pod must go when its work is done.
    seen.exit_code = eventually(ending, 30)["exitCode"]
    lines = logs.communicate(timeout=30)[0].splitlines()
    seen.records = [json.loads(line) for line in lines if line.startswith("{")]
    return seen


@pytest.fixture(scope="module")
def deletions(installed):
    with ThreadPoolExecutor(len(installed)) as pool:
        return {way: pool.submit(delete_during_a_stream, *installed[way]) for way in installed}


@pytest.mark.parametrize("way", WAYS)
def test_deleting_the_pod_during_a_stream_loses_nothing(deletions, way):
    seen = deletions[way].result()
    assert seen.stream_finished
    assert seen.seconds_after > 40, "the stream must outlast the default grace period"
    assert len(seen.other_requests) > 20 and all(seen.other_requests)
    assert seen.scraped_late
    assert seen.exit_code == 0
    long = [record["outcome"] for record in seen.records if record["output_tokens"] == TOKENS]
    assert long == ["completed"]


def test_without_the_prestop_hook_the_stream_is_lost(deletions):
    seen = deletions["no-hook"].result()
    assert not seen.stream_finished
    assert "upstream_error" in [record["outcome"] for record in seen.records]
