"""What a real API server makes of a tap, at each Pod Security level."""

import json
import subprocess

import pytest

from namespace import ENGINE, IMAGE_VALUES, INJECT, Namespace, annotate, named
from support import CommandFailed, eventually, only, parent_chart, render

TAP = {"sidecar": {"mode": "tap"}, "slo": "ttft=1s"}
LEVELS = ["privileged", "baseline", "restricted"]
NO_TOKEN = {"automountServiceAccountToken": False}


def pod(name, labels=None, annotations=None):
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    spec = {"containers": [{"name": "vllm", **ENGINE}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def warnings(space, annotations=None):
    command = ["kubectl", "--namespace", space.name, "create", "--dry-run=server", "--filename=-"]
    item = json.dumps(pod("warned", INJECT, annotations))
    return subprocess.run(command, input=item, capture_output=True, text=True, check=True).stderr


@pytest.fixture(scope="module")
def spaces():
    spaces = {level: Namespace(f"tap-{level}", level) for level in LEVELS}
    names = [space.name for space in spaces.values()]
    spaces["privileged"].install_injection(TAP | {"namespaces": names})
    return spaces


def test_injection_gives_the_same_tap_as_the_named_templates(spaces, tmp_path):
    space = spaces["privileged"]
    values = {"streamgauge": IMAGE_VALUES | TAP, "engine": ENGINE}
    template = only(render(values, chart=parent_chart(tmp_path)), "Deployment")["spec"]["template"]
    expected = named(space.dry_run({}, {}, template["spec"] | NO_TOKEN), "streamgauge")
    injected = named(space.dry_run(INJECT, {}, NO_TOKEN), "streamgauge")
    for tap in (expected, injected):
        assert tap["args"][0] == "tap"
        tap["args"].sort()
    assert injected == expected
    assert warnings(space) == ""


def test_injection_changes_nothing_else_in_the_pod(spaces):
    space = spaces["privileged"]
    own = {
        "lifecycle": {"preStop": {"sleep": {"seconds": 5}}},
        "livenessProbe": {"tcpSocket": {"port": 30000}},
    }
    spec = NO_TOKEN | {"containers": [{"name": "vllm", **ENGINE, **own}]}
    annotations = annotate(upstream_port="30000", on_hang="restart")
    injected = space.dry_run(INJECT, annotations, spec)["spec"]
    (tap,) = injected.pop("initContainers")
    assert injected == space.dry_run({}, {}, spec)["spec"]
    assert "--port=30000" in tap["args"]
    assert not [key for key in tap if key.endswith("Probe")]
    eventually(lambda: "neither acts on a hang" in warnings(space, annotations), 20)


def test_on_the_hosts_network_the_admin_port_can_stay_on_loopback(spaces):
    annotations = annotate(host_network="loopback")
    injected = spaces["privileged"].dry_run(INJECT, annotations, {"hostNetwork": True})
    assert "--admin-listen=127.0.0.1:9800" in named(injected, "streamgauge")["args"]


@pytest.mark.parametrize("level", LEVELS[1:])
def test_where_a_tap_is_forbidden_the_pod_is_admitted_without_one(spaces, level):
    assert "initContainers" not in spaces[level].dry_run(INJECT, {})["spec"]
    eventually(lambda: "gets no tap" in warnings(spaces[level]), 20)
    with_tap = spaces["privileged"].dry_run(INJECT, {}, NO_TOKEN)["spec"]
    with pytest.raises(CommandFailed, match="NET_RAW"):
        spaces[level].dry_run({}, {}, with_tap)


@pytest.mark.parametrize(
    ("level", "profile", "is_admitted"),
    [
        ("privileged", "netadmin", True),
        ("baseline", None, True),
        ("baseline", "netadmin", False),
        ("restricted", None, False),
    ],
)
def test_the_manuals_debug_line(spaces, level, profile, is_admitted):
    space, name = spaces[level], f"debugged-{profile}".lower()
    space.create(pod(name))
    flags = [f"--profile={profile}"] if profile else []
    if not is_admitted:
        with pytest.raises(CommandFailed, match="violates PodSecurity"):
            space.attach_tap(name, *flags)
        return
    space.attach_tap(name, *flags)
    (tap,) = space.get(f"pod/{name}")["spec"]["ephemeralContainers"]
    context = tap["securityContext"]
    assert tap["command"] == ["streamgauge", "tap", "--port", "8000"]
    assert (context["runAsUser"], context["runAsNonRoot"], tap["tty"]) == (0, False, True)
    assert ("NET_RAW" in context["capabilities"].get("add", [])) == bool(profile)
