"""What a real API server makes of labelled pods."""

import json
import subprocess

import pytest

from namespace import ENGINE, IMAGE_VALUES, INJECT, Namespace, annotate, named
from support import CommandFailed, eventually, only, parent_chart, render

VALUES = {
    "slo": "ttft=1s",
    "tokenizer": {"source": "org/default", "hfTokenSecret": {"name": "hf"}},
    "scrapeAnnotations": True,
    "imagePullSecrets": [{"name": "pull"}],
}
ENGINE_NAME = annotate(engine_container="vllm")
SLEEP = {"preStop": {"sleep": {"seconds": 5}}}
DRAIN = {"preStop": {"httpGet": {"path": "/drain", "port": 9800, "scheme": "HTTP"}}}


@pytest.fixture(scope="module")
def space():
    space = Namespace("policy")
    space.install_injection(VALUES)
    return space


def test_it_gives_the_same_pod_as_the_named_templates(space, tmp_path):
    values = {"streamgauge": IMAGE_VALUES | VALUES, "engine": ENGINE}
    template = only(render(values, chart=parent_chart(tmp_path)), "Deployment")["spec"]["template"]
    # The service account's volume has a random name.
    no_token = {"automountServiceAccountToken": False}
    expected = space.dry_run({}, {}, template["spec"] | no_token)["spec"]
    pod = space.dry_run(INJECT, {}, no_token)
    for spec in (expected, pod["spec"]):
        spec["initContainers"][0]["args"].sort()
    assert pod["spec"]["initContainers"] == expected["initContainers"]
    assert pod["spec"]["containers"][0]["lifecycle"] == DRAIN
    assert pod["spec"]["terminationGracePeriodSeconds"] == 330
    assert pod["spec"]["imagePullSecrets"] == [{"name": "pull"}]
    assert pod["metadata"]["labels"]["streamgauge/release"] == "streamgauge"
    assert pod["metadata"]["annotations"] == template["metadata"]["annotations"] | ENGINE_NAME


def test_it_leaves_other_pods_and_namespaces_alone(space):
    assert "initContainers" not in space.dry_run({}, {})["spec"]
    assert "initContainers" not in Namespace("elsewhere").dry_run(INJECT, {})["spec"]


def test_it_adds_no_second_sidecar(space):
    once = space.dry_run(INJECT, {})["spec"]
    assert space.dry_run(INJECT, {}, once)["spec"] == once


def test_annotations_set_each_pods_own_values(space):
    mount = {"name": "models", "mountPath": "/models", "subPath": "llama"}
    annotations = annotate(
        upstream_port="30000",
        engine_container="sglang",
        tokenizer="/models",
        tokenizer_volume="models",
        hf_token_secret="mine",
        slo="",
    )
    spec = {
        "initContainers": [{"name": "download", **ENGINE}],
        "containers": [
            {"name": "other", **ENGINE},
            {"name": "sglang", **ENGINE, "volumeMounts": [mount]},
        ],
        "volumes": [{"name": "models", "emptyDir": {}}],
    }
    spec = space.dry_run(INJECT, annotations, spec)["spec"]
    download, sidecar = spec["initContainers"]
    assert download["name"] == "download"
    assert {"--upstream=http://localhost:30000", "--tokenizer=/models"} < set(sidecar["args"])
    assert not [arg for arg in sidecar["args"] if arg.startswith("--slo")]
    assert mount | {"readOnly": True} in sidecar["volumeMounts"]
    secret = {"name": "mine", "key": "token", "optional": True}
    assert sidecar["env"][0]["valueFrom"]["secretKeyRef"] == secret
    assert [container.get("lifecycle") for container in spec["containers"]] == [None, DRAIN]


def test_it_keeps_what_the_pod_already_has(space):
    own = {"terminationGracePeriodSeconds": 900, "imagePullSecrets": [{"name": "own"}]}
    scrape = {"prometheus.io/scrape": "true", "prometheus.io/port": "8000"}
    pod = space.dry_run(INJECT, scrape, own)
    assert pod["spec"]["terminationGracePeriodSeconds"] == 900
    assert pod["spec"]["imagePullSecrets"] == [{"name": "own"}, {"name": "pull"}]
    assert pod["metadata"]["annotations"] == scrape | ENGINE_NAME


def test_an_existing_prestop_hook_needs_a_decision(space):
    spec = {"containers": [{"name": "vllm", **ENGINE, "lifecycle": SLEEP}]}
    with pytest.raises(CommandFailed, match="existing-prestop to replace"):
        space.dry_run(INJECT, {}, spec)
    for choice, hook in {"keep": SLEEP, "replace": DRAIN}.items():
        pod = space.dry_run(INJECT, annotate(existing_prestop=choice), spec)
        assert pod["spec"]["containers"][0]["lifecycle"] == hook


def test_text_in_an_annotation_stays_text(space):
    pod = space.dry_run(INJECT, annotate(tokenizer='$(HF_TOKEN)" --x\n'))
    assert '--tokenizer=$$(HF_TOKEN)" --x\n' in pod["spec"]["initContainers"][0]["args"]


@pytest.mark.parametrize(
    ("annotations", "message"),
    [
        (annotate(upstream_prot="8000"), "unknown streamgauge/ annotation"),
        (annotate(upstream_port="http"), "must be the engine's port number"),
        (annotate(upstream_port="80@example.com"), "must be the engine's port number"),
        (annotate(upstream_port="70000"), "must be the engine's port number"),
        (annotate(upstream_port="8800"), "neither 8800 nor 9800"),
        (annotate(engine_container="absent"), "names no container"),
        (annotate(tokenizer_volume="absent"), "names no volume"),
        (annotate(host_network="true"), "must be allow or loopback"),
        (annotate(on_hang="true"), "must be none, unready or restart"),
        (annotate(upstream_server_name="a b"), "must be a host name"),
        (annotate(upstream_ca="/absent/ca.crt"), "in a volume that the engine"),
        (annotate(slo="ttft=0s"), "streamgauge/slo must be"),
    ],
)
def test_a_wrong_annotation_is_refused_with_the_reason(space, annotations, message):
    with pytest.raises(CommandFailed, match=message):
        space.dry_run(INJECT, annotations)


def test_extra_args_replace_the_policys_own_flags():
    space = Namespace("overrides")
    extra = ["--listen", "[::]:8800", "--slo=itl=1s", "--upstream=http://[::1]:8000"]
    space.install_injection({"slo": "ttft=1s", "extraArgs": extra})
    args = named(space.dry_run(INJECT, {}), "streamgauge")["args"]
    flags = [arg.split("=")[0] for arg in args]
    assert len(flags) == len(set(flags))
    assert set(extra) < set(args)


def test_a_hang_changes_no_probe_unless_asked(space):
    pod = space.dry_run(INJECT, {})
    assert named(pod, "streamgauge")["readinessProbe"]["httpGet"]["path"] == "/readyz"
    pod = space.dry_run(INJECT, annotate(on_hang="unready"))
    assert named(pod, "streamgauge")["readinessProbe"]["httpGet"]["path"] == "/upstreamz"
    assert "livenessProbe" not in named(pod, "vllm")


def test_an_existing_liveness_probe_needs_a_decision(space):
    own = {"httpGet": {"path": "/health", "port": 8000}}
    spec = {"containers": [{"name": "vllm", **ENGINE, "livenessProbe": own}]}
    with pytest.raises(CommandFailed, match="existing-liveness to replace"):
        space.dry_run(INJECT, annotate(on_hang="restart"), spec)
    pod = space.dry_run(INJECT, annotate(on_hang="restart", existing_liveness="replace"), spec)
    assert "/upstreamz" in named(pod, "vllm")["livenessProbe"]["exec"]["command"][-1]


def test_a_port_that_another_container_uses_is_refused(space):
    other = {"name": "other", **ENGINE, "ports": [{"containerPort": 9800}]}
    with pytest.raises(CommandFailed, match="another container uses port"):
        space.dry_run(INJECT, {}, {"containers": [{"name": "vllm", **ENGINE}, other]})
    assert space.dry_run(INJECT, {}, {"initContainers": [other]}), "that one has ended by then"


@pytest.fixture(scope="module")
def host():
    space = Namespace("host", level="privileged")
    space.install_injection({})
    return space


def test_the_host_network_is_admitted_with_a_warning_until_it_is_allowed(host):
    def warnings(annotations):
        pod = host.dry_run(INJECT, annotations, {"hostNetwork": True})
        assert "--admin-listen=:9800" in named(pod, "streamgauge")["args"]
        command = ["kubectl", "create", "--dry-run=server", "--filename=-"]
        done = subprocess.run(command, input=json.dumps(pod), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    eventually(lambda: "streamgauge/host-network to loopback" in warnings({}), 20)
    assert not warnings(annotate(host_network="allow"))


def test_the_admin_port_can_stay_off_the_nodes_address(host):
    pod = host.dry_run(INJECT, annotate(host_network="loopback"), {"hostNetwork": True})
    sidecar, hook = named(pod, "streamgauge"), named(pod, "vllm")["lifecycle"]["preStop"]
    assert [arg for arg in sidecar["args"] if "listen" in arg] == [
        "--listen=:8800",
        "--admin-listen=127.0.0.1:9800",
    ]
    for caller in (sidecar["readinessProbe"], sidecar["livenessProbe"], hook):
        assert caller["httpGet"]["host"] == "127.0.0.1"


def test_an_injected_sidecar_gets_the_collector_and_its_headers():
    space = Namespace("otlp")
    space.install_injection({"otlp": {"endpoint": "http://c:4318", "headersSecret": {"name": "h"}}})
    sidecar = space.dry_run(INJECT, {})["spec"]["initContainers"][0]
    endpoint, protocol, namespace, pod, resource, headers = sidecar["env"]
    assert namespace["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace"
    assert pod["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.name"
    attributes = f"service.namespace=$({namespace['name']}),k8s.pod.name=$({pod['name']})"
    assert resource["value"] == attributes
    assert (endpoint["value"], protocol["value"]) == ("http://c:4318", "http/protobuf")
    assert headers["valueFrom"]["secretKeyRef"] == {"name": "h", "key": "headers", "optional": True}
