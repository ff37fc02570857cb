"""The scripted model as OpenAI's Responses API."""

import json
import uuid
from typing import Any

from mock_model import FAILURE
from plays import Json, event_stream
from rig.model import Handler, Request, strings
from rig.steps import labels_in


def call_item(name: str, arguments: Any) -> Json:
    namespace, _, name = name.rpartition(".")
    item = {"call_id": f"call_{uuid.uuid4().hex[:12]}", "name": name}
    if isinstance(arguments, str):
        return item | {"type": "custom_tool_call", "input": arguments}
    item |= {"namespace": namespace} if namespace else {}
    return item | {"type": "function_call", "arguments": json.dumps(arguments)}


def events(step: Json, tokens: dict[str, int]) -> list[Json]:
    items = [call_item(name, arguments) for name, arguments in step.get("calls", [])]
    if "say" in step:
        message = {"type": "message", "id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "phase": "final_answer"}
        items.append(message | {"content": [{"type": "output_text", "text": step["say"]}]})
    # This API counts cached tokens inside its input.
    whole_input = tokens["inputTokens"] + tokens["cacheReadTokens"]
    usage = {
        "input_tokens": whole_input,
        "input_tokens_details": {"cached_tokens": tokens["cacheReadTokens"]},
        "output_tokens": tokens["outputTokens"],
        "total_tokens": whole_input + tokens["outputTokens"],
    }
    response = {"id": f"resp_{uuid.uuid4().hex}"}
    return [
        {"type": "response.created", "response": response},
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]


class Responses(Handler):
    def do_POST(self) -> None:
        body = json.loads(self.body())
        meta = json.loads(self.headers.get("x-codex-turn-metadata", "{}"))
        # The task of a v2 child is encrypted, so its label is the end of its path.
        names = [*labels_in("\n".join(strings(body["input"]))), meta.get("agent_name", "").rpartition("/")[2]]
        labels = [name for name in names if name in self.model.plays]
        is_turn = labels and meta.get("request_kind") == "turn" and not body.get("text", {}).get("format")
        request = Request(
            labels[-1] if is_turn else None, body["input"], self.headers["thread-id"], meta.get("turn_id")
        )
        step = self.model.take(request)
        if "fail" in step:
            return self.reply(step["fail"], "application/json", FAILURE, step.get("headers"))
        request.usage["cacheReadTokens"] = 5000 + request.usage["outputTokens"]
        self.reply(200, "text/event-stream", event_stream(events(step, request.usage)), step.get("headers"))
        request.answered = True
