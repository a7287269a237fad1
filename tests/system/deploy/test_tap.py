"""The chart's tap mode, as rendered."""

import os
import re

import kubernetes_validate
import pytest

from support import CHART, CommandFailed, only, parent_chart, render, run

TAP = {"image": {"repository": "registry.example.com/streamgauge"}, "sidecar": {"mode": "tap"}}
INJECTION = TAP | {"injection": {"enabled": True}}


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    return parent_chart(tmp_path_factory.mktemp("parent"))


def test_the_named_templates_leave_the_engine_and_its_service_alone(parent):
    objects = render({"streamgauge": TAP}, chart=parent)
    for item in objects + render(INJECTION):
        kubernetes_validate.validate(item, "1.36", strict=True)
    spec = only(objects, "Deployment")["spec"]["template"]["spec"]
    (tap,), (engine,) = spec["initContainers"], spec["containers"]
    assert not [key for key in tap if key.endswith("Probe")]
    assert tap["securityContext"]["capabilities"] == {"add": ["NET_RAW"], "drop": ["ALL"]}
    assert (engine["lifecycle"], spec["terminationGracePeriodSeconds"]) == ({}, 30)
    assert only(objects, "Service")["spec"]["ports"][0]["targetPort"] == 8000


def test_the_binary_takes_the_taps_arguments(parent, tmp_path):
    values = {
        "slo": "ttft=1s",
        "requestLog": True,
        "requestLabels": {"team": "header:X-Team"},
        "maxLabelValues": 200,
        "metrics": "compact",
        "silenceTimeout": "1m",
        "hang": {"afterSeconds": 90},
        "tokenizer": {"source": str(tmp_path / "missing")},
        "extraArgs": ["--stall-after", "1m"],
    }
    deployment = only(render({"streamgauge": TAP | values}, chart=parent), "Deployment")
    args = deployment["spec"]["template"]["spec"]["initContainers"][0]["args"]
    assert args[:2] == ["tap", "--port=8000"]
    no_packets = tmp_path / "empty.pcap"
    no_packets.write_bytes(bytes.fromhex("a1b2c3d4 00020004 00000000 00000000 00040000 00000001"))
    run(os.environ["STREAMGAUGE_BIN"], *args, "--read", no_packets)


def test_the_chart_knows_each_flag_of_the_tap():
    usage = run(os.environ["STREAMGAUGE_BIN"], "tap", "-h")
    flags = set(re.findall(r"^ {6}--([a-z-]+)", usage, re.M)) - {"read"}
    listed = re.search(r"\$flags := list(.*?)}}", (CHART / "templates/_tap.tpl").read_text(), re.S)
    assert set(re.findall(r'"(.*?)"', listed[1])) == flags


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"extraArgs": ["--threads=4"]}, "takes no --threads"),
        ({"hang": {"action": "unready"}}, "set hang.action to none"),
        ({"sidecar": {"mode": "tap", "upstreamServerName": "vllm"}}, "can't read TLS"),
    ],
)
def test_what_only_a_proxy_can_do_is_refused(values, message):
    with pytest.raises(CommandFailed, match=message):
        render(INJECTION | values)


def test_a_standalone_proxy_stays_a_proxy():
    values = TAP | {"standalone": {"enabled": True, "upstream": "http://vllm:8000"}}
    (proxy,) = only(render(values), "Deployment")["spec"]["template"]["spec"]["containers"]
    assert "--upstream=http://vllm:8000" in proxy["args"]
    assert proxy["securityContext"]["runAsNonRoot"]
