"""Each way in keeps a pod's QoS class, and passes quotas, LimitRanges and OpenShift's ids."""

import json

import pytest

from namespace import ENGINE, IMAGE_VALUES, INJECT, Namespace, named
from support import (
    CHART,
    EXAMPLES,
    CommandFailed,
    documents,
    eventually,
    example,
    only,
    parent_chart,
    render,
    run,
)

SIZE = {"cpu": "4", "memory": "16Gi"}
ENGINES = {
    "guaranteed": ("Guaranteed", {"limits": SIZE}),
    "respelled": ("Guaranteed", {"limits": SIZE, "requests": {"cpu": "4000m", "memory": 2**34}}),
    "limited": ("Burstable", {"limits": SIZE, "requests": {"cpu": "2", "memory": "8Gi"}}),
    "unlimited": ("Burstable", {"requests": SIZE}),
    "gpu-only": ("BestEffort", {"limits": {"nvidia.com/gpu": "1"}}),
}
LIMITED = ENGINES["limited"][1]
STANDALONE = IMAGE_VALUES | example("standalone-values.yaml")[0]


def engine(resources):
    return {"containers": [{"name": "vllm", **ENGINE, "resources": resources}]}


@pytest.fixture(scope="module")
def ways(tmp_path_factory):
    """For each way to add the sidecar, a function from the engine's resources to the stored pod."""
    parent = parent_chart(tmp_path_factory.mktemp("parent"))

    def injection(space, resources):
        return space.dry_run(INJECT, {}, engine(resources))

    def templates(space, resources):
        # Helm merges in the example's own limits, unless they are null.
        limits = dict.fromkeys(SIZE) | resources.get("limits", {})
        values = {"engine": ENGINE | {"resources": resources | {"limits": limits}}}
        deployment = only(render(values, chart=parent), "Deployment")
        return space.dry_run({}, {}, deployment["spec"]["template"]["spec"])

    def patch(space, resources):
        deployment = only(example("vllm.yaml"), "Deployment")
        deployment["spec"]["template"]["spec"] = engine(resources)
        command = ["kubectl", "patch", "--local", "--filename=-", "--output=yaml", "--patch-file"]
        text = run(*command, EXAMPLES / "sidecar-patch.yaml", stdin=json.dumps(deployment))
        return space.dry_run({}, {}, documents(text)[0]["spec"]["template"]["spec"])

    return {"injection": injection, "templates": templates, "patch": patch}


@pytest.mark.parametrize("way", ["injection", "templates", "patch"])
@pytest.mark.parametrize("kind", ENGINES)
def test_a_pod_keeps_its_class(injecting, ways, way, kind):
    expected, resources = ENGINES[kind]
    assert injecting.dry_run({}, {}, engine(resources))["status"]["qosClass"] == expected
    if (way, expected) == ("patch", "BestEffort"):
        # A patch can't see the pod, so it tells its reader to remove the resources.
        expected = "Burstable"
    assert ways[way](injecting, resources)["status"]["qosClass"] == expected


@pytest.mark.parametrize("way", ["injection", "templates"])
def test_the_sidecar_has_no_cpu_limit_where_the_engine_has_none(injecting, ways, way):
    pod = ways[way](injecting, {"requests": SIZE})
    assert named(pod, "streamgauge")["resources"]["limits"] == {"memory": "1Gi"}


def test_a_burstable_pod_with_cpu_limits_reserves_no_more_than_any_other(injecting, ways):
    assert named(ways["injection"](injecting, LIMITED), "streamgauge")["resources"] == {
        "requests": {"cpu": "100m", "memory": "128Mi"},
        "limits": {"cpu": "500m", "memory": "1Gi"},
    }


@pytest.mark.parametrize("resources", [{}, {"limits": SIZE}])
def test_the_sidecar_fits_in_pod_level_resources_with_nothing_to_spare(injecting, resources):
    spec = engine(resources) | {"resources": {"limits": SIZE, "requests": SIZE}}
    pod = injecting.dry_run(INJECT, {}, spec)
    assert named(pod, "streamgauge")
    assert pod["status"]["qosClass"] == "Guaranteed"


def test_resources_with_a_cpu_limit_are_raised_only_for_a_guaranteed_pod():
    space = Namespace("own-limit")
    space.install_injection({"resources": {"limits": {"cpu": 1.5}}})
    for resources, request in [(LIMITED, "100m"), ({"limits": SIZE}, "1500m")]:
        sidecar = named(space.dry_run(INJECT, {}, engine(resources)), "streamgauge")
        assert sidecar["resources"]["requests"]["cpu"] == request


def add_quota(space):
    hard = {"limits.cpu": "100", "limits.memory": "1Ti"}
    space.create(rule("ResourceQuota", {"hard": hard}))
    # No controller runs to fill in the status, which is what admission reads.
    status = json.dumps({"status": {"hard": hard, "used": dict.fromkeys(hard, "0")}})
    space.kubectl("patch", "resourcequota/rule", "--subresource=status", "--patch", status)


def add_limit_range(space):
    limits = {
        "type": "Container",
        "default": {"cpu": "200m", "memory": "256Mi"},
        "min": {"cpu": "200m", "memory": "256Mi"},
        "maxLimitRequestRatio": {"cpu": "2", "memory": "2"},
    }
    space.create(rule("LimitRange", {"limits": [limits]}))


def rule(kind, spec):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": "rule"}, "spec": spec}


@pytest.mark.parametrize(("name", "add"), [("quota", add_quota), ("range", add_limit_range)])
def test_every_way_in_passes_a_namespaces_rule_unthrottled(ways, name, add):
    space = Namespace(name)
    space.install_injection({})
    add(space)

    def in_force():
        try:
            space.dry_run({}, {}, engine({"requests": {"cpu": "100m"}}))
        except CommandFailed:
            return True

    eventually(in_force, 20)
    space.helm("upgrade", "streamgauge", CHART, "--reuse-values")
    pods = eventually(lambda: [way(space, LIMITED) for way in ways.values()], 20)
    space.helm("install", "alone", CHART, "--values=-", stdin=json.dumps(STANDALONE))
    template = space.get("deployment/alone-streamgauge")["spec"]["template"]
    pods.append(space.dry_run({}, {}, template["spec"]))
    for pod in pods:
        assert named(pod, "streamgauge")["resources"]["limits"] == {"cpu": "500m", "memory": "1Gi"}


def test_on_openshift_the_sidecar_names_an_id_only_in_a_pod_of_root():
    space = Namespace("openshift", level="baseline")
    served = [
        "--api-versions=security.openshift.io/v1",
        "--api-versions=admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy",
    ]
    values = IMAGE_VALUES | {"injection": {"enabled": True}, "namespaces": [space.name]}
    for item in render(values, *served, "--skip-tests"):
        space.create(item)

    def context(spec):
        pod = space.dry_run(INJECT, {}, spec)
        assert "initContainers" in pod["spec"]
        return named(pod, "streamgauge")["securityContext"]

    assert not {"runAsUser", "runAsGroup"} & set(eventually(lambda: context({}), 20))
    assert context({"securityContext": {"runAsUser": 0}})["runAsUser"] == 65532
