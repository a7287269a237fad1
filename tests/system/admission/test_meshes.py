"""Injection beside a service mesh, whose webhook runs after our mutation and before our checks."""

import pytest

from namespace import ENGINE, INJECT, annotate, named
from support import CommandFailed
from webhooks import MESHES

pytestmark = pytest.mark.parametrize("mesh", MESHES)


def labels(mesh):
    return INJECT | {f"webhook/{mesh}": ""}


def test_the_pod_is_admitted_with_the_hook_on_the_engine(injecting, mesh):
    pod = injecting.dry_run(labels(mesh), {})
    path = "/app-lifecycle/vllm/prestopz" if mesh.startswith("istio") else "/drain"
    assert named(pod, "vllm")["lifecycle"]["preStop"]["httpGet"]["path"] == path
    assert "preStop" not in named(pod, f"{mesh.split('-')[0]}-proxy").get("lifecycle", {})


def test_the_engine_waits_for_no_probe_that_needs_the_mesh(injecting, mesh):
    sidecar = named(injecting.dry_run(labels(mesh), {}), "streamgauge")
    assert "startupProbe" not in sidecar
    assert sidecar["livenessProbe"]["initialDelaySeconds"] == 600


def test_the_engines_volume_and_liveness_probe_are_found(injecting, mesh):
    mount = {"name": "models", "mountPath": "/models"}
    spec = {
        "containers": [{"name": "vllm", **ENGINE, "volumeMounts": [mount]}],
        "volumes": [{"name": "models", "emptyDir": {}}],
    }
    annotations = annotate(tokenizer_volume="models", on_hang="restart")
    pod = injecting.dry_run(labels(mesh), annotations, spec)
    assert named(pod, "streamgauge")["volumeMounts"].count(mount | {"readOnly": True}) == 1
    assert "exec" in named(pod, "vllm")["livenessProbe"]


def test_the_pods_own_hook_still_needs_a_decision(injecting, mesh):
    hook = {"preStop": {"httpGet": {"path": "/stop", "port": 8000}}}
    spec = {"containers": [{"name": "vllm", **ENGINE, "lifecycle": hook}]}
    with pytest.raises(CommandFailed, match="existing-prestop to replace"):
        injecting.dry_run(labels(mesh), {}, spec)
