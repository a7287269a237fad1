"""A client's, a router's and a server's network namespace, in a row and joined by veth pairs.

They have no link to the machine's own network. Making them needs root.
"""

import ctypes
import os
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

SERVER_V4, SERVER_V6 = "198.51.100.2", "2001:db8:2::2"


def _enter(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, 0):
        raise OSError(ctypes.get_errno(), "setns")


@dataclass(frozen=True)
class Host:
    pid: int

    @contextmanager
    def entered(self) -> Iterator[None]:
        """The sockets, threads and programs that this thread starts in the block are the host's."""
        with open("/proc/thread-self/ns/net") as home, open(f"/proc/{self.pid}/ns/net") as there:
            _enter(there.fileno())
            try:
                yield
            finally:
                _enter(home.fileno())

    def run(self, *commands: str) -> str:
        with self.entered():
            return "".join(subprocess.check_output(line.split(), text=True) for line in commands)


@contextmanager
def _host() -> Iterator[Host]:
    """It lasts until its one process reads the end of its input."""
    command = ["unshare", "--net", "sh", "-c", "ip link set lo up; echo; read -r _"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout and holder.stdout.readline()
        assert os.readlink(f"/proc/{holder.pid}/ns/net") != os.readlink("/proc/self/ns/net")
        yield Host(holder.pid)


@dataclass(frozen=True)
class Network:
    client: Host
    router: Host
    server: Host

    def lose_one_packet_in(self, count: int) -> None:
        self.router.run(
            "nft add table inet loss",
            "nft add chain inet loss routed { type filter hook forward priority 0 ; }",
            f"nft add rule inet loss routed numgen random mod {count} == 0 counter drop",
        )

    def packets_lost(self) -> int:
        return int(self.router.run("nft list table inet loss").split("packets ")[1].split()[0])


@contextmanager
def network() -> Iterator[Network]:
    with _host() as client, _host() as router, _host() as server:
        with router.entered():
            for setting in ("ipv4/ip_forward", "ipv6/conf/all/forwarding"):
                Path("/proc/sys/net", setting).write_text("1")
            Path("/proc/sys/net/ipv6/conf/default/accept_dad").write_text("0")
        ends = [(client, "to-client", "192.0.2.", "2001:db8:1::")]
        ends += [(server, "to-server", "198.51.100.", "2001:db8:2::")]
        for host, link, v4, v6 in ends:
            router.run(f"ip link add name {link} type veth peer name eth0 netns {host.pid}")
            for side, device, number in [(router, link, 1), (host, "eth0", 2)]:
                side.run(
                    f"ip address add {v4}{number}/24 dev {device}",
                    f"ip address add {v6}{number}/64 dev {device} nodad",
                    # Packets are then as small as on a wire, so that a loss leaves a hole.
                    f"ip link set dev {device} gso_max_segs 1 up",
                )
            host.run(f"ip route add default via {v4}1", f"ip -6 route add default via {v6}1")
        yield Network(client, router, server)


@contextmanager
def relayed(host: Host, port: int) -> Iterator[None]:
    """Opens the same port on `host` for a server that listens on the machine's own loopback."""

    def copy(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def accept() -> None:
        with suppress(OSError):
            while True:
                near = sockets.enter_context(listener.accept()[0])
                far = sockets.enter_context(socket.create_connection(("127.0.0.1", port)))
                for pair in [(near, far), (far, near)]:
                    threading.Thread(target=copy, args=pair, daemon=True).start()

    with host.entered():
        listener = socket.create_server(("", port))
    with listener, ExitStack() as sockets:
        threading.Thread(target=accept, daemon=True).start()
        yield
        listener.shutdown(socket.SHUT_RDWR)
