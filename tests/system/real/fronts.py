"""Real nginx and HAProxy in front of the proxy, and real uvicorn behind it."""

import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from stack import HERE, Process, free_address, installed, running, wait_for

ROOT = HERE.parents[2]

# Neither front may send a request again, or the books could not be compared.
NGINX = """
daemon off;
master_process off;
pid {folder}/nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}/body;
    proxy_temp_path {folder}/proxy;
    fastcgi_temp_path {folder}/fastcgi;
    uwsgi_temp_path {folder}/uwsgi;
    scgi_temp_path {folder}/scgi;
    upstream gauge {{
        {servers}
        keepalive 32;
    }}
    server {{
        listen {listen};
        location / {{ {forwarding} }}
    }}
}}
"""
NGINX_FORWARDING = {
    "http/1.1": """
        proxy_pass http://gauge;
        proxy_http_version 1.1;
        proxy_set_header Connection "";
        proxy_buffering off;
        proxy_request_buffering off;
        proxy_next_upstream off;
    """,
    # This is nginx's only way to speak HTTP/2 to a server, and it carries any body.
    "h2": "grpc_pass grpc://gauge; grpc_next_upstream off;",
}

HAPROXY = """
global
    nbthread 1
defaults
    mode http
    option http-no-delay
    option abortonclose
    http-reuse always
    retries 0
    timeout connect 5s
    timeout client 60s
    timeout server 60s
listen front
    bind {listen}
    server gauge {backend} {forwarding}
"""
HAPROXY_FORWARDING = {"http/1.1": "", "h2": "proto h2"}


def _program(name: str) -> Path:
    folder = subprocess.check_output([ROOT / "benches/run", "--install", name], text=True)
    return Path(folder.strip()) / name


def _wait_until_listening(process: Process, address: str) -> None:
    def listens() -> bool:
        process.log()
        with suppress(OSError), connect(address):
            return True
        return False

    wait_for(f"a listener on {address}", listens)


def connect(address: str) -> socket.socket:
    host, port = address.removeprefix("http://").split(":")
    return socket.create_connection((host, int(port)), timeout=30)


@contextmanager
def front(name: str, protocol: str, backend: str, folder: Path) -> Iterator[str]:
    """Takes HTTP/1.1 at the address that it yields, and speaks `protocol` to `backend`."""
    listen = free_address()
    config = folder / f"{name}.conf"
    if name == "nginx":
        servers, forwarding = f"server {backend} max_fails=0;", NGINX_FORWARDING[protocol]
        text = NGINX.format(folder=folder, listen=listen, servers=servers, forwarding=forwarding)
        arguments = ["-e", "stderr", "-c"]
    else:
        forwarding = HAPROXY_FORWARDING[protocol]
        text = HAPROXY.format(listen=listen, backend=backend, forwarding=forwarding)
        arguments = ["-db", "-f"]
    config.write_text(text)
    with running([_program(name), *arguments, config], folder) as process:
        _wait_until_listening(process, listen)
        yield listen


@contextmanager
def gateway(
    listen: str, backends: Sequence[str], balancing: str, replies: str, folder: Path
) -> Iterator[None]:
    """nginx before several replicas. `balancing` and `replies` are directives of its own."""
    servers = " ".join(f"server {url.removeprefix('http://')} max_fails=0;" for url in backends)
    forwarding = f"""
        proxy_pass http://gauge;
        proxy_http_version 1.1;
        proxy_set_header Connection "";
        proxy_next_upstream off;
        {replies}
    """
    config = folder / "nginx.conf"
    config.write_text(
        NGINX.format(
            folder=folder, listen=listen, servers=balancing + servers, forwarding=forwarding
        )
    )
    with running([_program("nginx"), "-e", "stderr", "-c", config], folder) as process:
        _wait_until_listening(process, listen)
        yield


@contextmanager
def uvicorn(parser: str, folder: Path) -> Iterator[str]:
    """Serves `asgi_app` at the URL that it yields."""
    address = free_address()
    host, port = address.split(":")
    command: list[str | Path] = [installed("uvicorn") / "bin/uvicorn", "asgi_app:app"]
    command += ["--app-dir", HERE, "--host", host, "--port", port]
    command += ["--http", parser, "--lifespan", "off", "--timeout-graceful-shutdown", "1"]
    with running(command, folder) as process:
        _wait_until_listening(process, address)
        yield f"http://{address}"
