"""The chart as rendered. tests/system/cluster installs it."""

import json
import os
import re
import socket
import subprocess

import kubernetes_validate
import pytest
import yaml

from support import (
    CHART,
    DASHBOARDS,
    EXAMPLES,
    ROOT,
    RULES,
    CommandFailed,
    documents,
    example,
    only,
    parent_chart,
    render,
    run,
    serving,
)

IMAGE = {"image": {"repository": "registry.example.com/streamgauge"}}
STANDALONE = IMAGE | example("standalone-values.yaml")[0]
INJECTION = IMAGE | {"injection": {"enabled": True}}
MONITORING = example("monitoring-values.yaml")[0]
OPTIONS = {
    "imagePullSecrets": [{"name": "pull"}],
    "scrapeAnnotations": True,
    "requestLog": True,
    "tokenizer": {"source": "/models/a", "hfTokenSecret": {"name": "hf"}},
    "volumeMounts": [{"name": "models", "mountPath": "/models"}],
    "requestLabels": {"team": "header:X-Team", "user": "body:metadata.user_id", "key": "api-key"},
    "maxLabelValues": 200,
    "metrics": "compact",
    "silenceTimeout": "1m30s",
    "hang": {"afterSeconds": 90, "action": "restart"},
}
SCENARIOS = {
    "standalone": STANDALONE,
    "injection": INJECTION,
    "everything": STANDALONE | INJECTION | MONITORING | OPTIONS,
}


def validate(objects, version):
    built_in = [item for item in objects if "monitoring.coreos.com" not in item["apiVersion"]]
    assert built_in
    for item in built_in:
        kubernetes_validate.validate(item, version, strict=True)


def pod(objects):
    return only(objects, "Deployment")["spec"]["template"]


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    return parent_chart(tmp_path_factory.mktemp("parent"))


def test_the_defaults_render_nothing():
    assert render({}) == []


@pytest.mark.parametrize("values", SCENARIOS.values(), ids=SCENARIOS)
def test_lints_and_matches_the_kubernetes_schema(values):
    lint = ["helm", "lint", "--strict", "--kube-version=1.36.0", "--values=-", CHART]
    run(*lint, stdin=json.dumps(values))
    validate(render(values), "1.36")


def test_the_named_templates_and_standalone_fit_a_cluster_without_policies(parent):
    validate(render({}, "--kube-version=1.32.0", chart=parent), "1.32")
    validate(render(STANDALONE, "--kube-version=1.32.0"), "1.32")


def test_the_plain_patch_gives_the_same_pod_as_the_named_templates(parent):
    patch = ["kubectl", "patch", "--local", "--filename=-", "--output=yaml"]
    deployment = json.dumps(only(example("vllm.yaml"), "Deployment"))
    patched = run(*patch, "--patch-file", EXAMPLES / "sidecar-patch.yaml", stdin=deployment)
    templated = pod(render({}, chart=parent))
    sidecar = templated["spec"]["initContainers"][0]
    assert sidecar.pop("env") == sidecar.pop("volumeMounts") == []
    assert pod(documents(patched)) == templated


def test_the_grace_period_and_hook_follow_the_values(parent):
    values = {"drain": {"timeoutSeconds": 900}, "ports": {"admin": 9999}}
    spec = pod(render({"streamgauge": values}, chart=parent))["spec"]
    assert spec["terminationGracePeriodSeconds"] == 930
    assert spec["containers"][0]["lifecycle"]["preStop"]["httpGet"]["port"] == 9999
    flags = {"--drain-timeout=900s", "--admin-listen=:9999"}
    assert flags < set(spec["initContainers"][0]["args"])


def test_the_proxy_starts_with_every_value_set_and_extra_args_that_repeat_some(tmp_path):
    extra = ["--listen", "127.0.0.1:0", "--admin-listen=127.0.0.1:0", "--threads=1"]
    extra += ["--upstream=http://127.0.0.1:1", "--tokenizer=/absent", "--label=team=baggage:team"]
    values = SCENARIOS["everything"] | {"extraArgs": extra}
    args = pod(render(values))["spec"]["containers"][0]["args"]
    expected = {"--label=key=api-key", "--max-label-values=200", "--metrics=compact"}
    assert expected | {"--silence-timeout=1m30s", "--hang-after=90s"} < set(args)
    command = [os.environ["STREAMGAUGE_BIN"], *args]
    with serving(tmp_path / "proxy.log", r"listening on (\S+)", *command) as url:
        assert url.startswith("http://127.0.0.1:")


def test_null_removes_the_resources_and_the_security_context():
    values = STANDALONE | INJECTION | {"resources": None, "containerSecurityContext": None}
    (container,) = pod(render(values))["spec"]["containers"]
    assert not container["resources"] and not container["securityContext"]


def test_a_tokenizer_for_one_model_leaves_the_one_for_all():
    values = STANDALONE | {"extraArgs": ["--tokenizer", "small=/models/small"]}
    assert "--tokenizer=auto" in pod(render(values))["spec"]["containers"][0]["args"]


def test_the_named_templates_reach_an_engine_with_tls(parent):
    tls = {"sidecar": {"upstreamServerName": "vllm.svc", "upstreamCA": "/tls/ca.crt"}}
    with pytest.raises(CommandFailed, match="add the volume that holds it"):
        render({"streamgauge": tls}, chart=parent)
    tls["volumeMounts"] = [{"name": "tls", "mountPath": "/tls"}]
    (sidecar,) = pod(render({"streamgauge": tls}, chart=parent))["spec"]["initContainers"]
    assert sidecar["args"][:3] == [
        "--upstream=https://localhost:8000",
        "--upstream-server-name=vllm.svc",
        "--upstream-ca=/tls/ca.crt",
    ]


@pytest.mark.parametrize(
    ("status", "passes"), [(b"503", False), (b"200", True), (b"404", True), (None, True)]
)
def test_the_engines_liveness_probe_fails_only_on_a_503(parent, status, passes):
    with socket.create_server(("127.0.0.1", 0)) as admin:
        admin.settimeout(20)
        values = {"hang": {"action": "restart"}, "ports": {"admin": admin.getsockname()[1]}}
        spec = pod(render({"streamgauge": values}, chart=parent))["spec"]
        assert spec["initContainers"][0]["readinessProbe"]["httpGet"]["path"] == "/upstreamz"
        command = spec["containers"][0]["livenessProbe"]["exec"]["command"]
        with subprocess.Popen(command) as probe, admin.accept()[0] as connection:
            assert connection.recv(100).startswith(b"GET /upstreamz ")
            if status:
                connection.sendall(b"HTTP/1.0 %s Status\r\n\r\n" % status)
            assert (probe.wait(20) == 0) == passes
    assert subprocess.run(command).returncode == 0, "the sidecar is down"
    without_bash = subprocess.run(["/bin/sh", *command[1:]], env={"PATH": "/absent"})
    assert without_bash.returncode == 0


def rust_strings(file, constant):
    source = (ROOT / "src/observe" / file).read_text()
    return re.findall(r'"([\w.-]+)"', re.search(rf"{constant}.*?\];", source, re.S)[0])


def test_the_chart_knows_the_labels_that_the_proxy_refuses():
    template = (CHART / "templates/_labels.tpl").read_text()

    def listed(name):
        return set(re.findall(r'"(.*?)"', re.search(rf"\${name} := list [^}}]*", template)[0]))

    prompts = rust_strings("label/private.rs", "const PROMPT_KEYS")
    assert listed("promptKeys") == {*prompts, *rust_strings("batch.rs", "const KEYS")}
    assert listed("takenNames") == set(rust_strings("label/rule.rs", "const TAKEN_NAMES"))
    request = (ROOT / "src/observe/request.rs").read_text()
    unreserved = re.search(r"fn is_reserved.*?!matches!\(self, (.*?)\)", request, re.S)[1].split()
    measured = re.findall(r'\("([\w.]+)", Key::(\w+)\)', request)
    assert listed("measuredPaths") >= {path for path, key in measured if key not in unreserved}
    assert not listed("measuredPaths") & {path for path, key in measured if key in unreserved}
    credential = re.search(r'\$credential := "(.*)"', template)[1]
    for constant in ("const CREDENTIAL_WORDS", "const CREDENTIAL_ENDINGS"):
        for word in rust_strings("label/private.rs", constant):
            assert re.search(credential, f"header:X-{word.upper()}")


def test_the_pod_monitor_can_leave_out_what_an_older_operator_lacks():
    assert only(render(MONITORING), "PodMonitor")["spec"]["scrapeClassicHistograms"] is True
    older = {"podMonitor": {"enabled": True, "scrapeClassicHistograms": False}}
    assert "scrapeClassicHistograms" not in only(render(older), "PodMonitor")["spec"]


def test_an_upgrade_that_reuses_the_released_values_gets_todays_defaults(parent, tmp_path):
    """`helm upgrade --reuse-values` puts the installed chart's values in place of values.yaml."""
    reused = tmp_path / "charts/streamgauge"
    run("cp", "-r", ROOT / "charts", tmp_path)
    run("cp", ROOT / "tests/data/released/values.yaml", reused)
    everything = STANDALONE | INJECTION | MONITORING
    otlp = {"endpoint": "http://c:4318"}
    for newer in (
        {},
        {"hang": {"action": "restart"}},
        {"otlp": otlp},
        {"otlp": otlp | {"headersSecret": {"name": "h"}}},
    ):
        assert render(everything | newer, chart=reused) == render(everything | newer)
    reusing_parent = tmp_path / "charts/examples/vllm-chart"
    run("helm", "dependency", "update", "--skip-refresh", reusing_parent)
    assert render({}, chart=reusing_parent) == render({}, chart=parent)


@pytest.mark.parametrize(("request_cpu", "limit"), [("250m", "500m"), (0.75, 0.75), ("2", "2")])
def test_the_fallback_cpu_limit_is_never_below_the_request(parent, request_cpu, limit):
    values = {"streamgauge": {"resources": {"requests": {"cpu": request_cpu}}}}
    (sidecar,) = pod(render(values, chart=parent))["spec"]["initContainers"]
    assert sidecar["resources"]["limits"]["cpu"] == sidecar["resources"]["requests"]["cpu"] == limit


def test_injection_uses_the_beta_api_where_only_that_is_served():
    beta = "admissionregistration.k8s.io/v1beta1"
    flags = ["--kube-version=1.34.0", f"--api-versions={beta}/MutatingAdmissionPolicy"]
    objects = render(INJECTION, *flags)
    assert {item["apiVersion"] for item in objects if "Mutating" in item["kind"]} == {beta}
    validate(objects, "1.34")
    with pytest.raises(CommandFailed, match="injection needs MutatingAdmissionPolicy") as refusal:
        render(INJECTION, "--kube-version=1.34.0")
    assert flags[1] in str(refusal.value).split()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"podMoniter": {}}, "podMoniter"),
        ({"standalone": {"replica": 3}}, "replica"),
        ({"ports": {"proxy": 70000}}, "ports/proxy"),
        ({"containerSecurityContext": {"runAsUsr": 1}}, "runAsUsr"),
        ({"containerSecurityContext": {"capabilities": {"dorp": []}}}, "dorp"),
        ({"prometheusRule": {"sloTarget": 99}}, "sloTarget"),
        ({"prometheusRule": {"enabled": True, "disabledAlerts": ["X"]}}, "no alert is called X"),
        ({"injection": {"enabled": True}}, "set image.repository"),
        (IMAGE | {"standalone": {"enabled": True}}, "set standalone.upstream"),
        (STANDALONE | {"ports": {"admin": 8800}}, "must differ"),
        (STANDALONE | {"drain": {"timeoutSeconds": 5}}, "must be less than"),
        (STANDALONE | {"hang": {"action": "unready"}}, "is for sidecars"),
        (STANDALONE | {"requestLabels": {"model": "header:X-Model"}}, "call it client_model"),
        (STANDALONE | {"requestLabels": {"a": "header:Authorization"}}, "may hold a credential"),
        (STANDALONE | {"requestLabels": {"a": "body:messages.role"}}, "holds the prompt"),
        (STANDALONE | {"requestLabels": {"a": "body:model"}}, "measured already"),
        (STANDALONE | {"requestLabels": {"a": "header:X", "b": "header:x"}}, "the same source"),
        ({"requestLabels": {"team": "X-Team"}}, "requestLabels/team"),
        ({"silenceTimeout": "0s"}, "silenceTimeout"),
    ],
)
def test_a_mistake_stops_the_install(values, message):
    with pytest.raises(CommandFailed, match=message):
        render(values)


@pytest.mark.parametrize(
    "slo",
    [
        "ttft=fast",
        "ttft=1",
        "ttft=1s,",
        "ttft=1sex",
        "ttft=0s",
        "ttft=0m0.0s,itl=1s",
        "ttft=1s,ttft=2s",
        "itl=1s,e2el=1s,itl=2s",
        "ttft=1.2.3s",
        "e2el=0.001h",
        "e2el=99999999999999999999s",
    ],
)
def test_limits_that_the_proxy_would_refuse_stop_the_install(slo):
    with pytest.raises(CommandFailed, match="/slo"):
        render({"slo": slo})


@pytest.mark.parametrize(
    "slo", ["ttft=0.5s", "e2el=1m30s,itl=50ms,ttft=10s", "itl=0.001us,ttft=0.001m,e2el=999999h"]
)
def test_the_proxy_starts_with_limits_that_the_chart_accepts(slo, tmp_path):
    flag = f"--slo={slo}"
    assert flag in pod(render(STANDALONE | {"slo": slo}))["spec"]["containers"][0]["args"]
    ports = ["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]
    command = [os.environ["STREAMGAUGE_BIN"], "demo", flag, *ports]
    with serving(tmp_path / "demo.log", r"listening on (\S+)", *command) as address:
        assert address


def test_the_slo_annotation_is_checked_as_the_value_is():
    schema = json.loads((CHART / "values.schema.json").read_text())["properties"]["slo"]
    checks = [check for item in render(INJECTION) for check in item["spec"].get("validations", [])]
    (check,) = [item for item in checks if "streamgauge/slo" in item["expression"]]
    patterns = re.findall(r'matches\("(.*)"\)', check["expression"])
    assert patterns == [schema["pattern"], schema["not"]["pattern"]]


def test_text_in_values_stays_text():
    text = 'a"b\n- c: {{ d }} $(HF_TOKEN) #e'
    values = {"tokenizer": {"source": text}, "extraArgs": [text]}
    container = pod(render(STANDALONE | values))["spec"]["containers"][0]
    escaped = text.replace("$", "$$")
    assert {f"--tokenizer={escaped}", escaped} < set(container["args"])


def test_the_token_comes_from_a_secret_and_a_digest_wins():
    digest = "sha256:" + "0" * 64
    image = {"image": {"repository": "r", "tag": "t", "digest": digest}}
    container = pod(render(SCENARIOS["everything"] | image))["spec"]["containers"][0]
    assert container["image"] == f"r@{digest}"
    secret = {"name": "hf", "key": "token", "optional": True}
    assert container["env"] == [{"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": secret}}]


def test_otlp_reaches_the_proxy_on_every_way_in(parent):
    otlp = {"endpoint": "https://c:4317", "protocol": "grpc", "headersSecret": {"name": "otlp"}}
    secret = {"name": "otlp", "key": "headers", "optional": True}
    expected = [
        {"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "https://c:4317"},
        {"name": "OTEL_EXPORTER_OTLP_PROTOCOL", "value": "grpc"},
        {"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
        {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {
            "name": "OTEL_RESOURCE_ATTRIBUTES",
            "value": "service.namespace=$(POD_NAMESPACE),k8s.pod.name=$(POD_NAME)",
        },
        {"name": "OTEL_EXPORTER_OTLP_HEADERS", "valueFrom": {"secretKeyRef": secret}},
    ]
    standalone = render(STANDALONE | {"otlp": otlp})
    validate(standalone, "1.34")
    assert pod(standalone)["spec"]["containers"][0]["env"] == expected
    named = render({"streamgauge": {"otlp": otlp}}, chart=parent)
    assert pod(named)["spec"]["initContainers"][0]["env"] == expected
    injection = json.dumps(render(INJECTION | {"otlp": otlp}))
    assert all(variable["name"] in injection for variable in expected)
    assert "OTEL_" not in json.dumps(render(STANDALONE | INJECTION))


def test_extra_env_replaces_an_otlp_variable_and_comes_before_the_endpoint_that_names_it():
    extra = [{"name": "NODE", "value": "n"}, {"name": "OTEL_EXPORTER_OTLP_PROTOCOL", "value": "x"}]
    values = {"otlp": {"endpoint": "http://$(NODE):4318"}, "extraEnv": extra}
    endpoint = {"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "http://$(NODE):4318"}
    env = pod(render(STANDALONE | values))["spec"]["containers"][0]["env"]
    assert env[:3] == [*extra, endpoint]
    assert len({variable["name"] for variable in env}) == len(env)


@pytest.mark.parametrize(
    "otlp", [{"endpoint": "c:4318"}, {"endpoint": "http://a:b@c"}, {"protocol": "http/json"}]
)
def test_otlp_values_that_the_proxy_would_ignore_stop_the_install(otlp):
    with pytest.raises(CommandFailed, match="otlp"):
        render(STANDALONE | {"otlp": otlp})


def test_the_dashboards_and_rules_arrive_unchanged():
    objects = render(MONITORING)
    maps = [item["data"] for item in objects if item["kind"] == "ConfigMap"]
    shipped = {name: json.loads(text) for data in maps for name, text in data.items()}
    assert shipped == {f"streamgauge-{p.name}": json.loads(p.read_text()) for p in DASHBOARDS}
    assert only(objects, "PrometheusRule")["spec"] == yaml.safe_load(RULES.read_text())


def test_the_rules_take_their_settings():
    settings = {
        "enabled": True,
        "sloTarget": 0.999,
        "disabledAlerts": ["StreamgaugeProxyDown"],
        "alertLabels": {"team": "ml"},
        "runbookUrl": "https://example.com/runbook",
    }
    groups = only(render({"prometheusRule": settings}), "PrometheusRule")["spec"]["groups"]
    rules = {rule.get("alert") or rule["record"]: rule for g in groups for rule in g["rules"]}
    assert rules["streamgauge:slo_target:ratio"]["expr"] == "vector(0.999)"
    assert "StreamgaugeProxyDown" not in rules
    alert = rules["StreamgaugeUpstreamDown"]
    assert alert["labels"] == {"severity": "critical", "team": "ml"}
    assert alert["annotations"]["runbook_url"].endswith("/runbook#streamgaugeupstreamdown")


def test_the_chart_names_the_crates_version():
    version = re.search(r'^version = "(.*)"', (ROOT / "Cargo.toml").read_text(), re.M)[1]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
