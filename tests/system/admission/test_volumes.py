"""What the injected sidecar shares of the engine's volumes and variables."""

from namespace import ENGINE, INJECT, annotate, named

CACHE = annotate(tokenizer_volume="cache")


def sidecar(space, annotations, mounts, env=()):
    spec = {
        "automountServiceAccountToken": False,
        "containers": [{"name": "vllm", **ENGINE, "volumeMounts": mounts, "env": env}],
        "volumes": [{"name": mount["name"], "emptyDir": {}} for mount in mounts],
    }
    return named(space.dry_run(INJECT, annotations, spec), "streamgauge")


def test_the_caches_variables_come_along_and_no_others(injecting):
    field = {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}
    needed = [
        {"name": "POD", "valueFrom": field},
        {"name": "DATA", "value": "/data"},
        {"name": "HF_HOME", "value": "$(DATA)/hf"},
    ]
    mount = {"name": "cache", "mountPath": "/data", "subPathExpr": "pods/$(POD)"}
    found = sidecar(injecting, CACHE, [mount], [*needed, {"name": "VLLM_API_KEY", "value": "k"}])
    assert found["volumeMounts"] == [mount | {"readOnly": True}]
    assert found["env"] == needed


def test_a_cache_in_the_engines_home_is_found(injecting):
    mount = {"name": "cache", "mountPath": "/root/.cache/huggingface"}
    assert sidecar(injecting, CACHE, [mount])["env"] == [{"name": "HOME", "value": "/root"}]


def test_a_sub_path_that_the_sidecar_could_not_expand_is_left_out(injecting):
    mount = {"name": "cache", "mountPath": "/data", "subPathExpr": "$(FROM_A_CONFIG_MAP)"}
    assert "volumeMounts" not in sidecar(injecting, CACHE, [mount])


def test_an_engine_with_tls_shares_only_the_volume_with_its_ca(injecting):
    mounts = [{"name": "run", "mountPath": "/run"}, {"name": "tls", "mountPath": "/run/tls"}]
    annotations = annotate(upstream_ca="/run/tls/ca.crt", upstream_server_name="vllm.models.svc")
    found = sidecar(injecting, annotations, mounts)
    assert found["volumeMounts"] == [mounts[1] | {"readOnly": True}]
    assert found["args"][-3:] == [
        "--upstream=https://localhost:8000",
        "--upstream-server-name=vllm.models.svc",
        "--upstream-ca=/run/tls/ca.crt",
    ]
