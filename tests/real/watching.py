"""A running `unstrand watch`, and a webhook on loopback for it to call."""

import json
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

from processes import until
from product import Unstrand


class Events:
    """The events that were received. Each has `arrived`, the Unix time at which it came."""

    def __init__(self):
        self.events: list[dict] = []

    def add(self, body: dict) -> None:
        self.events += [event | {"arrived": time.time()} for event in body.get("events", [body])]

    def all(self, kind: str, label: str | None = None) -> list[dict]:
        return [
            event
            for event in self.events
            if event["event"] == kind and label in (None, event.get("finding", {}).get("label"))
        ]

    def expect(self, kind: str, label: str | None = None, times: int = 1) -> dict:
        try:
            return until(lambda: self.all(kind, label)[times - 1 :], 120, f"{kind} {label}")[0]
        except TimeoutError as error:
            raise AssertionError(f"{error}; saw {[event['message'] for event in self.events]}") from None


class Watch(Events):
    def __init__(self, unstrand: Unstrand, *args):
        super().__init__()
        command = unstrand.command("watch", "--json", *args)
        self.process = subprocess.Popen(command, env=unstrand.env, stdout=subprocess.PIPE)
        threading.Thread(target=self.read, daemon=True).start()

    def read(self) -> None:
        for line in self.process.stdout:
            self.add(json.loads(line))

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_) -> None:
        self.process.terminate()
        try:
            assert self.process.wait(60) == 0
        finally:
            self.process.kill()


class Webhook(Events):
    def __enter__(self) -> "Webhook":
        add = self.add

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                add(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(204)
                self.end_headers()

            def log_message(self, *_) -> None:
                pass

        self.server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_) -> None:
        self.server.shutdown()
