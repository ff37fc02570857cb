"""A loopback proxy that hides some of a gateway's methods, as if a later release had removed them."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection, connect
from websockets.sync.server import ServerConnection, serve


@dataclass
class MethodFilter:
    gateway_port: int
    hidden_prefix: str
    port: int = 0
    #: Every method that a client has asked for, hidden ones too.
    requested: list[str] = field(default_factory=list)

    def handle(self, client: ServerConnection) -> None:
        with connect(f"ws://127.0.0.1:{self.gateway_port}", proxy=None, max_size=None, open_timeout=120) as gateway:
            threading.Thread(target=self.forward_replies, args=(gateway, client), daemon=True).start()
            with suppress(ConnectionClosed):
                self.forward_requests(client, gateway)

    def forward_requests(self, client: ServerConnection, gateway: ClientConnection) -> None:
        for text in client:
            request = json.loads(text)
            self.requested.append(request["method"])
            if request["method"].startswith(self.hidden_prefix):
                error = {"code": "INVALID_REQUEST", "message": f"unknown method: {request['method']}"}
                client.send(json.dumps({"type": "res", "id": request["id"], "ok": False, "error": error}))
            else:
                gateway.send(text)

    def forward_replies(self, gateway: ClientConnection, client: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            for text in gateway:
                frame = json.loads(text)
                if frame.get("id") and (features := (frame.get("payload") or {}).get("features")):
                    features["methods"] = [
                        name for name in features["methods"] if not name.startswith(self.hidden_prefix)
                    ]
                client.send(json.dumps(frame))


@contextmanager
def hiding_methods(gateway_port: int, prefix: str) -> Iterator[MethodFilter]:
    proxy = MethodFilter(gateway_port, prefix)
    with serve(proxy.handle, "127.0.0.1", 0, max_size=None) as server:
        proxy.port = server.socket.getsockname()[1]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield proxy
