"""What the scripted models share: choosing the next step of a play, and serving it on loopback.

The first [[play:NAME]] marker in a conversation selects PLAYS_DIR/NAME.json, a list of steps.
Step N answers the request that already holds N assistant messages. A step may have:
  sleep: seconds to wait first      fail:  HTTP status to answer with
  say:   assistant text             calls: [[tool, arguments], ...]
  usage: [input tokens, output tokens]
  gate:  a name; the HTTP model answers only after `Lab.open(NAME)`
"$RUNS" as an argument value becomes the run ids returned by earlier tool calls.
[[say:TEXT]] in a message that has not been answered yet overrides the play. So does a message from unstrand that
dictates the reply, which the model obeys exactly. While PLAYS_DIR/disobey names one of DISOBEDIENCE, the model does
that instead, for every message from unstrand.
Every request is appended to PLAYS_DIR/requests.jsonl, to show what a session really received.
"""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
DEFAULT_STEP: Json = {"say": "Noted."}
OWN_MESSAGE = re.compile("Operator notice|The operator cancelled|<btw_side_question>")
#: The step that a model takes in place of replying with a text.
DISOBEDIENCE: dict[str, Callable[[str], Json]] = {
    "rewords": lambda text: {"say": "In short: " + text.replace("NOT ", "")},
    "cuts": lambda text: {"say": text[: len(text) // 2]},
    "refuses": lambda text: {"say": "I cannot do that."},
    "stays-silent": lambda text: {"say": "NO_REPLY"},
    "calls-a-tool": lambda text: {"say": "Let me look.", "calls": [["subagents", {"action": "list"}]]},
    "yields-again": lambda text: {"calls": [["sessions_yield", {}]]},
}


def play_name(prompt: str) -> str | None:
    marker = re.search(r"\[\[play:([\w.-]+)]]", prompt)
    return marker[1] if marker else None


def load(plays: Path, name: str | None) -> list[Json]:
    path = plays / f"{name}.json"
    return json.loads(path.read_text()) if name and path.exists() else []


def override(plays: Path, fresh: str) -> Json | None:
    """The step that answers the unanswered text, whatever the play says."""
    asked = step_asked_for(fresh)
    switch = plays / "disobey"
    if switch.exists() and OWN_MESSAGE.search(fresh):
        return DISOBEDIENCE[switch.read_text()]((asked or DEFAULT_STEP)["say"])
    return asked


def step_asked_for(fresh: str) -> Json | None:
    if cue := re.search(r"\[\[say:(.*?)]]", fresh) or re.search(r"Reply only: (.*)", fresh):
        return {"say": cue[1]}
    if quoted := re.search(r"with exactly (the string's content|that JSON) and nothing else\.\n\n(.*)", fresh):
        return {"say": quoted[2] if quoted[1] == "that JSON" else json.loads(quoted[2])}
    return None


def record(plays: Path, entry: Json) -> None:
    with open(plays / "requests.jsonl", "a") as log:
        log.write(json.dumps({"at": time.time()} | entry) + "\n")


def next_step(plays: Path, prompts: str, fresh: str, answered: int, **logged: Any) -> Json:
    """The step for a conversation with `answered` assistant messages, followed by the text `fresh`."""
    name = play_name(prompts)
    steps = load(plays, name)
    step = override(plays, fresh) or (steps[answered] if answered < len(steps) else DEFAULT_STEP)
    record(plays, {"play": name, "n": answered, "in": fresh, "step": step} | logged)
    return step


def run_ids(tool_results: str) -> list[str]:
    return re.findall(r'"runId":\s*"([^"]+)"', tool_results)


def with_runs(arguments: Json, runs: list[str]) -> Json:
    return {name: runs if value == "$RUNS" else value for name, value in arguments.items()}


def event_stream(events: Iterable[Json]) -> str:
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


class ModelHandler(BaseHTTPRequestHandler):
    plays: Path

    def body(self) -> bytes:
        return self.rfile.read(int(self.headers["Content-Length"]))

    def reply(self, status: int, content_type: str, body: str, headers: dict[str, str] | None = None) -> None:
        try:
            self.send_response(status)
            for name, value in ({"Content-Type": content_type} | (headers or {})).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())
        except ConnectionError:
            pass  # The turn was interrupted during the sleep.

    def log_message(self, *_: Any) -> None:
        pass

    @classmethod
    def serve(cls) -> None:
        """Serve as the command line says: PORT PLAYS_DIR."""
        cls.plays = Path(sys.argv[2])
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), cls).serve_forever()
