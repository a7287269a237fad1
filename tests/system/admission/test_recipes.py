"""The recipes in charts/examples, on pods shaped as each stack makes them."""

import pytest

from namespace import ENGINE, named
from support import example


def ports(container):
    return [port["containerPort"] for port in container["ports"]]


@pytest.mark.parametrize("mesh", [{}, {"webhook/istio-native": ""}], ids=["alone", "istio"])
def test_kserve(injecting, mesh):
    predictor = example("kserve.yaml")[0]["spec"]["predictor"]
    fields = {key: predictor["model"][key] for key in ("ports", "readinessProbe", "resources")}
    spec = {"containers": [{"name": "kserve-container", **ENGINE, **fields}]}
    labels = predictor["labels"] | {"webhook/kserve": ""} | mesh
    pod = injecting.dry_run(labels, predictor["annotations"], spec)

    sidecar = named(pod, "streamgauge")
    model = {"name": "kserve-provision-location", "mountPath": "/mnt/models", "readOnly": True}
    assert sidecar["volumeMounts"].count(model) == 1
    # The model is downloaded only after the sidecar has started.
    flags = {"--upstream=http://localhost:8080", "--tokenizer=/mnt/models", "--tokenizer-optional"}
    assert flags < set(sidecar["args"])
    assert ports(pod["spec"]["containers"][0])[0] == ports(sidecar)[0]
    assert pod["status"]["qosClass"] == "Guaranteed"


@pytest.mark.parametrize("role", ["decode", "prefill"])
def test_llm_d(injecting, role):
    (values,) = example("llm-d-values.yaml")
    pool = example("llm-d-pool.yaml")[0]["spec"]
    router = {"name": "routing-proxy", **ENGINE, "restartPolicy": "Always"}
    routers = [router | {"ports": [{"containerPort": 8000}]}] if role == "decode" else []
    labels, annotations = values["modelArtifacts"]["labels"], values[role]["podAnnotations"]
    pod = injecting.dry_run(labels, annotations, {"initContainers": routers})

    sidecar = named(pod, "streamgauge")
    assert "--upstream=http://localhost:8000" in sidecar["args"]
    assert pool["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert pool["targetPorts"] == [{"number": ports(sidecar)[0]}]


def test_production_stack(injecting):
    (values,) = example("production-stack-values.yaml")
    (model,) = values["servingEngineSpec"]["modelSpec"]
    sidecar = named(injecting.dry_run(model["podLabels"], model["podAnnotations"]), "streamgauge")
    assert "--upstream=http://localhost:8000" in sidecar["args"]
    assert values["routerSpec"]["extraArgs"] == ["--k8s-port", str(ports(sidecar)[0])]
