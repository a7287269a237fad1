"""A tap measures a pod whose Service is as it was."""

import json
from concurrent.futures import ThreadPoolExecutor

from cluster import chat, is_stopping
from support import eventually, example, request

TOKENS = 300  # 30 s at the engine's pace.


def measured(space, url, pod, container):
    """The records in the container's log, once there are some."""

    def records():
        chat(url, 3)
        lines = space.kubectl("logs", pod, "--container", container).splitlines()
        return [json.loads(line) for line in lines if line.startswith("{")]

    return {
        (item["source"], item["outcome"], item["output_tokens"]) for item in eventually(records)
    }


def only_pod(space):
    (pod,) = [p for p in space.get("pods")["items"] if not is_stopping(p)]
    return pod


def test_attaching_in_mid_stream_restarts_nothing_and_breaks_no_stream(namespace):
    space = namespace("tap-debug", level="baseline")
    space.create_engine()
    space.kubectl("scale", "deployment/vllm", "--replicas=1")
    space.await_rollout("vllm")
    url, before = space.service("vllm"), only_pod(space)
    name = before["metadata"]["name"]
    eventually(lambda: chat(url, 1))

    body = {"model": "sim", "prompt": "Hello", "max_tokens": TOKENS, "stream": True}
    body["stream_options"] = {"include_usage": True}
    with request(f"{url}/v1/completions", body) as stream, ThreadPoolExecutor() as pool:
        assert stream.readline()
        rest = pool.submit(stream.read)
        space.attach_tap(name)
        assert measured(space, url, name, "tap") == {("tap", "completed", 3)}
        assert not rest.done()
        text = rest.result().decode()
    assert text.endswith("data: [DONE]\n\n") and f'"completion_tokens":{TOKENS}' in text
    assert only_pod(space)["status"]["containerStatuses"] == before["status"]["containerStatuses"]
    # The stream began before the tap did, so it has no record.
    assert measured(space, url, name, "tap") == {("tap", "completed", 3)}


def test_an_injected_tap_needs_no_change_of_service(namespace):
    space = namespace("tap-injection", level="privileged")
    space.install_injection({"sidecar": {"mode": "tap"}, "requestLog": True})
    space.create_engine()
    space.kubectl("scale", "deployment/vllm", "--replicas=1")
    space.patch(*example("injection-patch.yaml"))
    space.await_rollout("vllm")
    name = only_pod(space)["metadata"]["name"]
    assert measured(space, space.service("vllm"), name, "streamgauge") == {("tap", "completed", 3)}
