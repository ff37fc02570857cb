"""A lab with the channel `mock-chat`, which logs what it is asked to send. The plugin is in chat-plugin/."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from lab import HERE, Lab
from plays import Json


class ChatLab(Lab):
    def config(self) -> Json:
        plugin = self.dir / "chat-plugin"
        shutil.copytree(HERE / "chat-plugin", plugin, dirs_exist_ok=True)
        config = super().config()
        config["plugins"]["allow"].append("mock-chat")
        config["plugins"]["entries"]["mock-chat"] = {"enabled": True}
        config["plugins"]["load"]["paths"].append(str(plugin))
        return config | {"channels": {"mock-chat": {"enabled": True}}}

    def ask_in_chat(self, person: str, steps: list[Json]) -> str:
        """Play `steps` in the session of a direct chat with `person`, and return the session's key."""
        session = f"agent:main:mock-chat:direct:{person}"
        message = f"Begin. {self.write_play(steps, name=person)}"
        route = {"sessionKey": session, "channel": "mock-chat", "to": person, "deliver": True}
        self.rpc("agent", route | {"message": message, "idempotencyKey": str(uuid.uuid4())})
        return session

    def sent_to(self, person: str, since: float = 0) -> list[str]:
        """The texts that reached `person` since a Unix time."""
        log = self.plays / "chat.jsonl"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        sends = [json.loads(line) for line in lines]
        return [send["text"] for send in sends if send["sent"] and send["to"] == person and send["at"] >= since]

    @contextmanager
    def chat_outage(self) -> Iterator[None]:
        marker = self.plays / "chat-down"
        marker.touch()
        try:
            yield
        finally:
            marker.unlink()
