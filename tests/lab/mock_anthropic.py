#!/usr/bin/env python3
"""A scripted Anthropic Messages API, bound to loopback, for the real Claude Code CLI.

usage: mock_anthropic.py PORT PLAYS_DIR      (then set ANTHROPIC_BASE_URL=http://127.0.0.1:PORT)

Plays, [[play:NAME]], [[say:TEXT]] and "$RUNS" are described in plays.py. In addition:
  A bare tool name in `calls` becomes the offered mcp__SERVER__NAME. If none is offered, it is sent as it is.
  Each line of PLAYS_DIR/requests.jsonl lists the tools that the request offered.
"""

import json
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from plays import Json, ModelHandler, event_stream, next_step, run_ids, with_runs

USAGE = {"input_tokens": 900, "output_tokens": 25}
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def text(content: str | list[Json]) -> str:
    """All the text in a list of messages or blocks, tool results included."""
    if isinstance(content, str):
        return content
    return "\n".join(text(part.get("text") or part.get("content") or "") for part in content)


def offered_tools(request: Json) -> list[str]:
    """The tools that the model can call at once. Deferred ones need a tool search first."""
    return [tool["name"] for tool in request.get("tools", []) if not tool.get("defer_loading")]


def choose_step(request: Json, plays: Path) -> Json:
    messages = request["messages"]
    answered = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
    fresh = text(messages[answered[-1] + 1 if answered else 0 :])
    prompts = text([message for message in messages if message["role"] == "user"])
    return next_step(plays, prompts, fresh, len(answered), tools=offered_tools(request))


def answer(request: Json, step: Json) -> Json:
    """The assistant message that plays one step."""
    full_names = {name.split("__", 2)[-1]: name for name in offered_tools(request)}
    runs = run_ids(text(request["messages"]))
    content: list[Json] = [{"type": "text", "text": step["say"]}] if step.get("say") else []
    for name, args in step.get("calls", []):
        content.append(
            {
                "type": "tool_use",
                "id": f"toolu_{uuid.uuid4().hex[:24]}",
                "name": full_names.get(name, name),
                "input": with_runs(args, runs),
            }
        )
    return {
        "id": f"msg_{uuid.uuid4().hex[:24]}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": content,
        "stop_reason": "tool_use" if step.get("calls") else "end_turn",
        "usage": USAGE,
    }


def events(message: Json) -> Iterator[Json]:
    """The same message as a stream, with one delta per block."""
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty = block | {"text": ""}
            delta = {"type": "text_delta", "text": block["text"]}
        else:
            empty = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]}
    yield {"type": "message_stop"}


def failure(status: int) -> str:
    error = {"type": ERROR_TYPES.get(status, "api_error"), "message": "scripted failure"}
    return json.dumps({"type": "error", "error": error})


class Handler(ModelHandler):
    def do_POST(self) -> None:
        body = self.body()
        if self.path.partition("?")[0] != "/v1/messages":
            return self.fail(404)
        request = json.loads(body)
        step = choose_step(request, self.plays)
        time.sleep(step.get("sleep", 0))
        if "fail" in step:
            return self.fail(step["fail"])
        message = answer(request, step)
        if not request.get("stream"):
            return self.reply(200, "application/json", json.dumps(message))
        self.reply(200, "text/event-stream", event_stream(events(message)))

    def fail(self, status: int) -> None:
        self.reply(status, "application/json", failure(status))


if __name__ == "__main__":
    Handler.serve()
