"""The tap on a real kernel: beside the proxy on real engines, and on the simulator for the rest."""

import json
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import pytest

import figures
import gauge
from network import SERVER_V4, SERVER_V6, network, relayed
from stack import GENERATING_SERVERS, MODEL, running, wait_for
from traffic import words

NET_ADMIN, NET_RAW, SYS_ADMIN = 1 << 12, 1 << 13, 1 << 21
CHAT = "/v1/chat/completions"
# Every namespace is the test's own, so these are free.
PORT, OTHER_PORT = 8000, 8001
FLAGS = ("--tokenizer", "none", "--label", "case=header:X-Case")
SAME = ("api", "model", "stream", "outcome", "cause", "status", "finish_reason", "response_id")
SAME += ("request_bytes", "input_tokens", "cached_tokens", "output_tokens", "output_events")
# The ring has 32 blocks, and with any traffic at all the kernel takes one every 40 ms.
LONGER_THAN_THE_RING = 2.5


def capabilities(status, kind="CapEff"):
    return int(re.search(rf"{kind}:\s+(\w+)", Path(status).read_text())[1], 16)


OWN = capabilities("/proc/self/status")
pytestmark = pytest.mark.skipif(not OWN & NET_RAW, reason="the tap needs CAP_NET_RAW")


def need(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}")


@pytest.fixture
def net():
    need("ip", "unshare")
    if ~OWN & (NET_ADMIN | SYS_ADMIN):
        pytest.skip("making network namespaces needs root")
    with network() as made:
        yield made


@contextmanager
def sim(parent, port=PORT):
    command = [gauge.binary(), "sim", "--listen", f"[::]:{port}", "--token-time", "2ms"]
    with running(command, Path(tempfile.mkdtemp(dir=parent))) as process:
        gauge.logged(process, "listening on")
        yield


@contextmanager
def tapping(port, parent, *wrapper):
    folder = Path(tempfile.mkdtemp(prefix="tap-", dir=parent))
    log = folder / "requests.jsonl"
    command = [*wrapper, gauge.binary(), "tap", "--port", str(port), "--request-log", log, *FLAGS]
    with running([*command, "--admin-listen", "127.0.0.1:0"], folder) as process:
        admin = gauge.logged(process, r"metrics on http://([\d.]+:\d+)/metrics")[1]
        yield gauge.Proxy(process, "", admin, log)


@pytest.fixture
def tap(net, tmp_path):
    """A tap beside the simulator. The test runs on the server's host, unless it enters another."""
    with net.server.entered(), sim(tmp_path), tapping(PORT, tmp_path) as started:
        yield started


@contextmanager
def paused(tap):
    tap.process.child.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        tap.process.child.send_signal(signal.SIGCONT)


def chat(tokens, prompt="Hello", stream=True):
    body = {"model": MODEL, "messages": [{"role": "user", "content": prompt}], "stream": stream}
    usage = {"stream_options": {"include_usage": True}} if stream else {}
    return body | usage | {"max_tokens": tokens, "temperature": 0}


def call(connection, body, case="", path=CHAT):
    headers = {"Content-Type": "application/json", "X-Case": case}
    connection.request("POST", path, json.dumps(body).encode(), headers)
    return connection.getresponse()


def ask(body, host="127.0.0.1", port=PORT, case="", path=CHAT):
    connection = HTTPConnection(host, port, timeout=120)
    call(connection, body, case, path).read()
    connection.close()


def ask_for_a_while(seconds, port):
    """Keeps a stream of 100 tokens open, and returns how many that took."""
    deadline, count = time.monotonic() + seconds, 0
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    while time.monotonic() < deadline:
        assert call(connection, chat(100)).read().endswith(b"[DONE]\n\n")
        count += 1
    connection.close()
    return count


def counted(record):
    return record["outcome"], record["output_tokens"]


def engine_cases():
    """Each is a path and a body. The padding makes a request of many packets."""
    cases = {}
    for number in range(8):
        body = chat(12, f"Name a fact about {number}. {words(10)}", stream=number % 4 > 0)
        cases[f"chat-{number}"] = CHAT, body | {"user": "padding " * 4000}
    common = {"model": MODEL, "stream": True}
    turn = [{"role": "user", "content": "Name a colour."}]
    cases["messages"] = "/v1/messages", common | {"messages": turn, "max_tokens": 8}
    cases["responses"] = "/v1/responses", common | {"input": "Hello", "max_output_tokens": 16}
    cases["refused"] = CHAT, common | {"messages": 5}
    return cases


@pytest.mark.parametrize("path", ["loopback", "veth", "lossy-veth"])
@pytest.mark.parametrize("server", GENERATING_SERVERS)
def test_it_agrees_with_the_proxy(server, path, upstream, tmp_path, request):
    port, cases, is_lossy = int(upstream.rsplit(":")[-1]), engine_cases(), path == "lossy-veth"
    with ExitStack() as stack:
        if path != "loopback":
            net = request.getfixturevalue("net")
            if is_lossy:
                need("nft")
                net.lose_one_packet_in(15)
            stack.enter_context(relayed(net.server, port))
            stack.enter_context(net.server.entered())
        tap = stack.enter_context(tapping(port, tmp_path))
        if path != "loopback":
            stack.enter_context(net.client.entered())
            upstream = f"http://{SERVER_V4}:{port}"
        # Ollama refuses a Host that is not a local one.
        proxy = stack.enter_context(gauge.proxy(upstream, tmp_path, *FLAGS, "--host-header=keep"))
        front = int(proxy.url.rsplit(":")[-1])
        with ThreadPoolExecutor(2) as pool:
            asked = [
                pool.submit(ask, body, port=front, case=case, path=target)
                for case, (target, body) in cases.items()
            ]
        assert [each.exception() for each in asked] == [None] * len(cases)
        theirs, ours = (
            {record["labels"]["case"]: record for record in source.records(len(cases))}
            for source in (proxy, tap)
        )
        if is_lossy:
            assert net.packets_lost() > 10
        else:
            leaving = HTTPConnection("127.0.0.1", front, timeout=120)
            body = {"model": MODEL, "prompt": "1, 2, 3, 4, 5,", "stream": True, "temperature": 0}
            with call(leaving, body | {"max_tokens": 300}, path="/v1/completions") as reply:
                reply.readline()
            leaving.close()
            assert [proxy.record()["outcome"], tap.record()["outcome"]] == ["cancelled"] * 2

    excess = {"ttft_ms": [], "e2el_ms": []}
    for case in cases:
        assert {key: ours[case][key] for key in SAME} == {key: theirs[case][key] for key in SAME}
        for key, values in excess.items():
            assert (ours[case][key] is None) == (theirs[case][key] is None), (case, key)
            if ours[case][key] is not None:
                # The tap's interval lies inside the proxy's, however slow the network.
                assert ours[case][key] <= theirs[case][key] + 1, (case, key)
                delay = theirs[case]["added_delay_ms"] or 0
                values.append(max(theirs[case][key] - ours[case][key] - delay, 0.0))
    assert sum(record["outcome"] == "completed" for record in ours.values()) >= 8
    figures.report(
        f"The proxy's time less the tap's and less its added delay in ms, {server}, {path}",
        ("time", "median", "max"),
        [(key, median(values), max(values)) for key, values in excess.items()],
    )
    # The proxy also waits for each packet that is sent again.
    assert is_lossy or all(median(values) < 5 for values in excess.values()), excess


def test_it_sees_ipv4_and_ipv6_on_loopback_and_on_a_link(net, tap):
    for host, addresses in [
        (net.server, ["127.0.0.1", "127.0.0.9", "::1", SERVER_V4, SERVER_V6]),
        (net.client, [SERVER_V4, SERVER_V6]),
    ]:
        for address in addresses:
            with host.entered():
                ask(chat(5), address)
            assert counted(tap.record()) == ("completed", 5), address
    assert tap.total("dropped_total") == 0


def test_it_sees_nothing_that_its_host_only_calls_or_routes(net, tap, tmp_path):
    with (
        net.router.entered(),
        tapping(PORT, tmp_path) as routing,
        net.client.entered(),
        tapping(PORT, tmp_path) as calling,
    ):
        for address in (SERVER_V4, SERVER_V6):
            ask(chat(5), address)
        assert len(tap.records(2)) == 2
    for other in (routing, calling):
        assert f"no traffic has passed port {PORT}" in other.process.log_file.read_text()


def test_the_kernel_passes_it_no_other_port(tap, tmp_path):
    """If it did, those packets would overflow the ring of a tap that reads none."""
    with sim(tmp_path, OTHER_PORT), paused(tap):
        ask_for_a_while(LONGER_THAN_THE_RING, OTHER_PORT)
    ask(chat(5))
    assert counted(tap.record()) == ("completed", 5)
    assert tap.total("dropped_total") == 0


def test_a_paused_tap_counts_its_drops_and_gives_no_wrong_record(tap):
    with ThreadPoolExecutor(4) as pool:
        users = [pool.submit(ask_for_a_while, LONGER_THAN_THE_RING + 2, PORT) for _ in range(4)]
        wait_for("a first record", tap.request_log.read_text)
        with paused(tap):
            time.sleep(LONGER_THAN_THE_RING)
    ask(chat(100), case="last")
    wait_for("the last record", lambda: '"last"' in tap.request_log.read_text())
    assert tap.total("dropped_total") > 0
    records = [json.loads(line) for line in tap.request_log.read_text().splitlines()]
    whole = [record for record in records if record["cause"] != "capture_loss"]
    assert 4 < len(whole) < len(records) <= sum(user.result() for user in users) + 1
    for record in records:
        if record in whole:
            assert (*counted(record), record["output_events"]) == ("completed", 100, 100)
            # No stream stood still for as long as the tap did.
            assert record["longest_gap_ms"] < 1000
        else:
            assert (*counted(record), record["e2el_ms"]) == ("unmeasured", None, None)
    assert records[-1] in whole


def test_it_keeps_no_power_over_the_network(net, tap):
    threads = list(Path(f"/proc/{tap.process.child.pid}/task").glob("*/status"))
    assert len(threads) > 1
    for status in threads:
        for kind in ("CapEff", "CapPrm", "CapInh", "CapAmb"):
            assert not capabilities(status, kind) & (NET_RAW | NET_ADMIN | SYS_ADMIN)
        assert "NoNewPrivs:\t1" in status.read_text()
    links = json.loads(net.server.run("ip -details -json link"))
    assert [link["promiscuity"] for link in links if link["ifname"] in ("lo", "eth0")] == [0, 0]


def test_net_raw_alone_is_enough_and_the_error_without_it_says_what_to_do(net, tmp_path):
    need("setpriv")
    with net.server.entered(), sim(tmp_path):
        with tapping(PORT, tmp_path, "setpriv", "--bounding-set=-all,+net_raw") as tap:
            ask(chat(5))
            assert counted(tap.record()) == ("completed", 5)
        command = ["setpriv", "--bounding-set=-net_raw", gauge.binary(), "tap", f"--port={PORT}"]
        refused = subprocess.run(command, check=False, capture_output=True, text=True, timeout=30)
    assert refused.returncode and "sudo setcap cap_net_raw+ep" in refused.stderr


@pytest.mark.parametrize("side", ["server", "client"])
def test_a_prompt_of_8_mib(net, tap, side):
    body = chat(5) | {"user": "padding " * (1 << 20)}
    with getattr(net, side).entered():
        ask(body, SERVER_V4)
    record = tap.record()
    assert (*counted(record), record["request_bytes"]) == ("completed", 5, len(json.dumps(body)))


def test_a_slow_reader_is_not_held_against_the_server(net, tap):
    connection = HTTPConnection(SERVER_V4, PORT)
    with net.client.entered():
        connection.sock = socket.socket()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
    connection.sock.connect((SERVER_V4, PORT))
    reply = call(connection, chat(400))
    time.sleep(2)
    reply.read()
    connection.close()
    record = tap.record()
    assert counted(record) == ("completed", 400)
    assert record["client_wait_ms"] > 1000 and record["itl_ms"] is None, record


def test_a_client_that_vanishes_does_not_make_the_server_hung(net, tmp_path):
    hang_soon = ("env", "STREAMGAUGE_HANG_AFTER=3s")
    with net.server.entered(), sim(tmp_path), tapping(PORT, tmp_path, *hang_soon) as tap:
        connection = HTTPConnection(SERVER_V4, PORT)
        with net.client.entered():
            call(connection, chat(1000)).readline()
        net.client.run("ip route add blackhole 198.51.100.0/24")
        time.sleep(5)
        assert (tap.total("requests_in_flight"), tap.total("upstream_hung")) == (1, 0)
        connection.close()


@pytest.mark.parametrize(
    ("interface", "form"), [("any", "pcap"), ("lo", "pcap"), ("any", "pcapng"), ("lo", "pcapng")]
)
def test_a_file_from_tcpdump_gives_what_the_live_tap_saw(tap, tmp_path, interface, form):
    need("tcpdump", *["editcap"] * (form == "pcapng"))
    file, log = tmp_path / "capture.pcap", tmp_path / "read.jsonl"
    command = ["tcpdump", "-i", interface, "-Z", "root", "-U", "-w", file, "port", str(PORT)]
    with running(command, tmp_path) as tcpdump:
        gauge.logged(tcpdump, "listening on")
        ask(chat(20))
        ask(chat(7, stream=False), "::1")
        live = tap.records(2)
        ask({}, path="/the-last-packets")
        wait_for("tcpdump to catch up", lambda: b"/the-last-packets" in file.read_bytes())
    if form == "pcapng":
        subprocess.run(["editcap", "-F", form, file, file := file.with_suffix(".ng")], check=True)
    command = [gauge.binary(), "tap", f"--port={PORT}", "--read", file, "--request-log", log]
    subprocess.run([*command, *FLAGS], check=True, timeout=30)
    read = [json.loads(line) for line in log.read_text().splitlines()]
    assert [counted(record) for record in read] == [("completed", 20), ("completed", 7)]
    for ours, theirs in zip(read, live, strict=True):
        assert {key: ours[key] for key in SAME} == {key: theirs[key] for key in SAME}
        for key in ("ttft_ms", "e2el_ms"):
            assert ours[key] == pytest.approx(theirs[key], abs=1)
