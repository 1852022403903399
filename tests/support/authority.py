"""OpenSSL's timestamp authority on loopback, and SSH keys made by ssh-keygen."""

import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import needs

CONFIGURATION = """
[tsa]
default_tsa = test
[test]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
certs = root.pem
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""


def tool(name, *arguments, **options):
    """Run an outside program, which must succeed, and return what it printed."""
    command = [needs.program(name), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


def ssh_key(path, passphrase="", kind="ed25519"):
    """Make the key, and return its public half without a comment."""
    tool("ssh-keygen", "-q", "-t", kind, "-a", 1, "-N", passphrase, "-C", "a b", "-f", path)
    return " ".join(path.with_name(f"{path.name}.pub").read_text().split()[:2])


class Key:
    """A key, with an allowed_signers file that lists it alone."""

    def __init__(self, path):
        self.path, self.public = path, ssh_key(path)
        self.fingerprint = tool("ssh-keygen", "-l", "-f", path).decode().split()[1]
        self.allowed = path.with_suffix(".allowed")
        self.allowed.write_text(f"{path.name} {self.public}\n")


@contextmanager
def serving(handler):
    """The address of a loopback HTTP server that lives as long as the block."""
    quiet = type("Quiet", (handler,), {"log_message": lambda *_: None})
    roomy = type("Roomy", (ThreadingHTTPServer,), {"request_queue_size": 64})
    with roomy(("127.0.0.1", 0), quiet) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Authority:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder, self.roots, self.down = folder, folder / "root.pem", False
        (folder / "tsa.cnf").write_text(CONFIGURATION)
        new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        self.openssl(f"{new} -subj /CN=root -keyout root.key -out root.pem")
        self.openssl(
            f"{new} -subj /CN=tsa -keyout tsa.key -out tsa.pem -CA root.pem -CAkey root.key "
            "-addext extendedKeyUsage=critical,timeStamping -addext basicConstraints=CA:false"
        )

    def openssl(self, line, **options):
        return tool("openssl", *line.split(), cwd=self.folder, **options)

    def reply(self, query):
        (self.folder / "query").write_bytes(query)
        return self.openssl("ts -reply -config tsa.cnf -queryfile query")

    def serve(self):
        authority = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                query = self.rfile.read(int(self.headers["Content-Length"]))
                self.send_response(503 if authority.down else 200)
                self.end_headers()
                self.wfile.write(b"" if authority.down else authority.reply(query))

        return serving(Handler)
