"""The scripted model. It knows which agent asks, and keeps what each agent was sent."""

import json
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import ThreadingHTTPServer
from typing import Any

from plays import DEFAULT_STEP, Json, ModelHandler
from processes import until
from rig.steps import result

PATIENCE = 120


def strings(value: Any) -> Iterator[str]:
    """Every string in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


@dataclass
class Request:
    #: None if the program asks for itself, such as for a title or a summary.
    label: str | None
    #: The conversation, in the form of the API.
    messages: list[Json]
    #: The program's own ids of the agent and its turn, where it sends them.
    id: str | None = None
    turn: str | None = None
    #: The names of the tools that the model is offered, where the API's handler notes them.
    tools: list[str] = field(default_factory=list)
    step: Json = field(default_factory=dict)
    #: `inputTokens` is without the cache.
    usage: dict[str, int] = field(default_factory=dict)
    answered: bool = False
    at: float = field(default_factory=time.time)

    @property
    def sent(self) -> str:
        """The text of all prompts, notices and tool results."""
        return "\n".join(strings([each for each in self.messages if each.get("role") != "assistant"]))


class Model:
    def __init__(self, handler: type["Handler"]) -> None:
        self.plays: dict[str, list[Json]] = {}
        self.log: list[Request] = []
        self.position: dict[str, int] = defaultdict(int)
        self.gates: dict[str, threading.Event] = {}
        self.lock = threading.Lock()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), type("Bound", (handler,), {"model": self}))
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.server.shutdown()
        self.server.server_close()

    def take(self, request: Request, own_step: Json = DEFAULT_STEP) -> Json:
        """Logs a request, and returns its step when that may be answered. `own_step` answers one with no label."""
        with self.lock:
            step = own_step
            if request.label:
                # An agent keeps its first label, because a later message may quote the task of another agent.
                earlier = (each.label for each in self.log if request.id and each.id == request.id and each.label)
                request.label = label = next(earlier, request.label)
                play, position = self.plays.get(label, []), self.position[label]
                step = play[position] if position < len(play) else DEFAULT_STEP
                if position < len(play) and not step.get("again"):
                    self.skip(label)
            request.step = step
            self.log.append(request)
            # Every request has its own counts, so a sum that drops or repeats one is wrong.
            count = len(self.log)
            request.usage = {"inputTokens": 100 + 7 * count, "outputTokens": 20 + count}
        if "gate" in step:
            self.gate(step["gate"]).wait()
        for other in step.get("after", []):
            self.finished(other)
        time.sleep(step.get("sleep", 0))
        return json.loads(re.sub(r'\$id:([^"\\]+)', lambda found: self.id(found[1]), json.dumps(step)))

    def gate(self, name: str) -> threading.Event:
        return self.gates.setdefault(name, threading.Event())

    def open(self, gate: str) -> None:
        self.gate(gate).set()

    def skip(self, label: str) -> None:
        self.position[label] += 1

    # What has happened so far

    def requests(self, label: str) -> list[Request]:
        return [request for request in self.log if request.label == label]

    def answers(self, label: str) -> list[Request]:
        return [request for request in self.requests(label) if request.answered]

    def id(self, label: str) -> str | None:
        return self.requests(label)[0].id

    def copies(self, label: str, text: str) -> int:
        """How often the text is in the last request of that agent that the model answered."""
        answers = self.answers(label)
        return answers[-1].sent.count(text) if answers else 0

    def has(self, label: str, text: str) -> bool:
        """Whether the model answered a request of that agent which held the text."""
        return any(text in request.sent for request in self.answers(label))

    def goes_on(self, label: str, seconds: float = 4) -> bool:
        """Whether that agent makes another request in this time."""
        before = len(self.requests(label))
        time.sleep(seconds)
        return len(self.requests(label)) > before

    # Waits, which raise TimeoutError

    def asked(self, label: str, count: int = 1) -> None:
        until(lambda: len(self.requests(label)) >= count, PATIENCE, f"request {count} of {label}")

    def answered(self, label: str, count: int = 1) -> None:
        until(lambda: len(self.answers(label)) >= count, PATIENCE, f"answer {count} to {label}")

    def finished(self, label: str) -> None:
        until(
            lambda: any(request.step.get("say") == result(label) for request in self.answers(label)),
            PATIENCE,
            f"the result of {label}",
        )

    def gets(self, label: str, text: str, seconds: float = PATIENCE) -> None:
        until(lambda: self.has(label, text), seconds, f"{label} to be sent {text!r}")


class Handler(ModelHandler):
    """The base of each program's API."""

    model: Model
