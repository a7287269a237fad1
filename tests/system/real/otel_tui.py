"""Runs otel-tui, a viewer that is built on the OpenTelemetry Collector's own receivers."""

import os
import pty
import re
import socket
import subprocess
import termios
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from stack import free_address, installed, wait_for

ESCAPES = re.compile(r"\x1b(\[[0-9;?]*[A-Za-z]|\(B|\].*?\x1b\\)")


@dataclass
class Viewer:
    terminal: int
    urls: dict[str, str]
    """By the value of OTEL_EXPORTER_OTLP_PROTOCOL."""
    output: bytearray = field(default_factory=bytearray)

    def read_until_closed(self) -> None:
        with suppress(OSError):
            while piece := os.read(self.terminal, 65536):
                self.output += piece

    def press(self, keys: str) -> None:
        os.write(self.terminal, keys.encode())

    def showing(self, text: str) -> str:
        """The screen, once it has `text`."""

        def screen() -> str | None:
            # It draws only what changed, unless the terminal's size has.
            self.output.clear()
            rows, columns = termios.tcgetwinsize(self.terminal)
            termios.tcsetwinsize(self.terminal, (rows, columns ^ 1))
            time.sleep(0.3)
            drawn = ESCAPES.sub("", self.output.decode(errors="replace"))
            return drawn if text in drawn else None

        return wait_for(f"otel-tui to show {text!r}", screen, seconds=20)


def _listens(address: str) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", int(address.split(":")[1]))) == 0


@contextmanager
def viewer() -> Iterator[Viewer]:
    http, grpc = free_address(), free_address()
    command = ["setsid", "--ctty", str(installed("otel-tui") / "bin/otel-tui")]
    command += ["--host", "127.0.0.1", "--disable-internal-metrics"]
    command += ["--http", http.split(":")[1], "--grpc", grpc.split(":")[1]]
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (150, 300))
    env = {"TERM": "xterm", "LANG": "C.UTF-8", "PATH": os.environ["PATH"]}
    child = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    started = Viewer(ours, {"http/protobuf": f"http://{http}", "grpc": f"http://{grpc}"})
    reader = threading.Thread(target=started.read_until_closed)
    reader.start()
    try:
        wait_for("otel-tui to listen", lambda: _listens(http) and _listens(grpc))
        yield started
    finally:
        child.kill()
        child.wait()
        reader.join()
        os.close(ours)
