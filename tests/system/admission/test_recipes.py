"""The recipes in charts/examples, on pods shaped as each stack makes them."""

import os

import pytest

import scraped
from namespace import ENGINE, IMAGE_VALUES, Namespace, named
from prometheus import victoria_metrics
from support import eventually, example, only, parent_chart, render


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


def test_kserves_llm_inference_service(injecting):
    (service,) = example("kserve-llm.yaml")
    name, spec = service["metadata"]["name"], service["spec"]
    sleep = {"preStop": {"exec": {"command": ["/bin/sleep", "15"]}}}
    engine = ENGINE | spec["template"]["containers"][0] | {"lifecycle": sleep}
    pod = injecting.dry_run(spec["labels"], spec["annotations"], {"containers": [engine]})

    assert named(pod, "main")["lifecycle"]["preStop"]["httpGet"]["path"] == "/drain"
    pool = spec["router"]["scheduler"]["pool"]["spec"]
    assert pool["targetPorts"] == [{"number": ports(named(pod, "streamgauge"))[0]}]
    assert pool["selector"]["matchLabels"]["app.kubernetes.io/name"] == name
    assert pool["endpointPickerRef"]["name"] == f"{name}-epp-service"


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


def test_vmagents_job_scrapes_a_sidecar(tmp_path):
    """VictoriaMetrics has vmagent's scraper. A stand-in answers at the pod's admin port."""
    space = Namespace("vmagent", level="privileged")
    (job,) = example("vmagent-values.yaml")[0]["extraScrapeConfigs"]
    here = {"kubeconfig_file": os.environ["KUBECONFIG"], "namespaces": {"names": [space.name]}}
    job["kubernetes_sd_configs"][0] |= here
    with scraped.listening(scraped.FourEngines) as admin:
        values = IMAGE_VALUES | {"ports": {"admin": int(admin.split(":")[1])}}
        objects = render({"streamgauge": values}, chart=parent_chart(tmp_path))
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "vllm-0"}}
        space.create(pod | {"spec": only(objects, "Deployment")["spec"]["template"]["spec"]})
        running = '{"status": {"phase": "Running", "podIP": "127.0.0.1"}}'
        space.kubectl("patch", "pod/vllm-0", "--subresource=status", "--patch", running)
        with victoria_metrics(tmp_path, [job]) as store:
            (target,) = eventually(lambda: store.query("up == 1"))
    labels = {"namespace": "vmagent", "pod": "vllm-0", "instance": admin}
    assert labels.items() <= target["metric"].items()
