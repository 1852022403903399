"""SeaweedFS on loopback, and a proxy in front of it that can misbehave."""

import http.client
import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler

from support import needs
from support.authority import serving

LOOPBACK = "127.0.0.1"
BUCKET = "test"
KEY, SECRET = "dummy-key", "dummy-secret"


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]


def _request(port, method, path, body=None, headers=None):
    connection = http.client.HTTPConnection(LOOPBACK, port, timeout=30)
    try:
        connection.request(method, path, body, headers or {})
        reply = connection.getresponse()
        return reply.status, reply.getheaders(), reply.read()
    finally:
        connection.close()


@contextmanager
def seaweedfs(folder):
    """The port of an S3 server that has an empty bucket."""
    services = ("master", "volume", "filer", "s3")
    flags = [f"{service}.port{kind}" for service in services for kind in ("", ".grpc")]
    ports = dict(zip(flags, _free_ports(len(flags)), strict=True))
    user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    command = [needs.program("weed"), "server", "-s3", "-s3.config=s3.json", f"-dir={folder}"]
    command += [f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", f"-s3.ip.bind={LOOPBACK}"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.peers=none"]
    command += ["-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0"]
    command += [f"-{service}.localSocket={service}.sock" for service in ("filer", "s3")]
    command += [f"-{flag}={port}" for flag, port in ports.items()]
    # A young server takes 15 seconds over a second volume, so it is told to make one.
    variables = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log) as server,
    ):
        try:
            _wait_until_ready(server, ports, folder / "log")
            yield ports["s3.port"]
        finally:
            server.kill()


def _wait_until_ready(server, ports, log):
    for _ in range(900):
        assert server.poll() is None, log.read_text()
        with suppress(OSError):
            _request(ports["s3.port"], "GET", "/status")
            if _request(ports["filer.port"], "PUT", f"/buckets/{BUCKET}/ready", b"x")[0] < 300:
                return
        time.sleep(0.1)
    raise AssertionError(log.read_text())


def aim_at(monkeypatch, endpoint):
    """An explicit endpoint and dummy keys, so that no client falls back to a default."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_REGION", "us-east-1")


class Proxy:
    def __init__(self, port):
        self.port = port
        self.requests = []
        self.replies_to_lose = 0
        """So many successful writes of log entries get no reply."""
        self.ignores_conditions = False

    def serve(self):
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def relay(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                proxy.requests.append((self.command, self.path))
                status, headers, reply = _request(
                    proxy.port, self.command, self.path, body, dict(self.headers)
                )
                if status == 412 and proxy.ignores_conditions:
                    status, headers, reply = 200, [("ETag", '"0"'), ("Content-Length", "0")], b""
                written = self.command == "PUT" and "/log/" in self.path and status == 200
                if written and proxy.replies_to_lose:
                    proxy.replies_to_lose -= 1
                    return
                self.send_response_only(status)
                for name, value in headers:
                    if name.lower() != "transfer-encoding":
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply)

            do_GET = do_HEAD = do_PUT = do_POST = relay

        return serving(Handler)
