"""The scripted model as an OpenAI-compatible chat API, and a chat for Hermes's gateway."""

import json
import socket
import threading
from contextlib import suppress

from mock_model import FAILURE, completion, stream
from rig.model import Handler, Request
from rig.steps import labels_in


class Chat(Handler):
    def do_GET(self) -> None:
        self.reply(200, "application/json", '{"data":[{"id":"scripted","context_length":200000}]}')

    def do_POST(self) -> None:
        body = json.loads(self.body())
        if "messages" not in body:
            return self.reply(404, "application/json", FAILURE)
        messages = [message for message in body["messages"] if message["role"] != "system"]
        first_prompt = next((str(message["content"]) for message in messages if message["role"] == "user"), "")
        request = Request(next(iter(labels_in(first_prompt)), None), messages)
        request.tools = [tool["function"]["name"] for tool in body.get("tools") or []]
        step = self.model.take(request)
        if "fail" in step:
            return self.reply(step["fail"], "application/json", FAILURE, step.get("headers"))
        step["usage"] = [request.usage["inputTokens"], request.usage["outputTokens"]]
        if body.get("stream"):
            self.reply(200, "text/event-stream", stream(step, []))
        else:
            self.reply(200, "application/json", json.dumps(completion(step, [])))
        request.answered = True


class Irc:
    """Enough of an IRC server to be the gateway's chat. `heard` has every line that the gateway sent."""

    def __init__(self) -> None:
        self.server = socket.create_server(("127.0.0.1", 0))
        self.port = self.server.getsockname()[1]
        self.client: socket.socket | None = None
        self.heard: list[str] = []
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self) -> None:
        while True:
            client, _ = self.server.accept()
            with suppress(OSError):
                for line in client.makefile(errors="replace"):
                    self.heard.append(line.strip())
                    if line.startswith("USER"):
                        client.sendall(b":lab 001 bot :hello\r\n")
                    if line.startswith("JOIN"):
                        self.client = client

    def tell(self, text: str) -> None:
        self.client.sendall(f":operator!u@lab PRIVMSG bot :{text}\r\n".encode())
