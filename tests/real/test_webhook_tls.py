"""Tests that a webhook behind a private certificate authority can be reached. No gateway is needed."""

import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class Accepting(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()


def test_a_webhook_is_trusted_once_ssl_cert_file_names_its_authority(unstrand, tmp_path):
    def certify(name: str, *options: str) -> None:
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
        command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *files, *options]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    certify("authority")
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    certify("webhook", "-CA", "authority.pem", "-CAkey", "authority.key", *extensions)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "webhook.pem", tmp_path / "webhook.key")
    with HTTPServer(("127.0.0.1", 0), Accepting) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}/"
        assert "UnknownIssuer" in unstrand.run("test-alert", "--webhook", url, status=1).stderr
        unstrand.env["SSL_CERT_FILE"] = str(tmp_path / "authority.pem")
        unstrand.run("test-alert", "--webhook", url)
        server.shutdown()
