"""The scripted model as Anthropic's Messages API."""

import json
import re
import uuid

from mock_anthropic import answer, events, failure, text
from plays import Json, event_stream
from rig.model import Handler, Request
from rig.steps import labels_in, marker, say

#: Words in the requests that Claude Code makes for itself, on top of an agent's conversation.
OWN_REQUEST = r"summary of the conversation|SUGGESTION MODE|most recent action|stepped away"


def prompts(messages: list[Json]) -> str:
    """What the agent was told, without tool results."""
    contents = [message["content"] for message in messages if message["role"] != "assistant"]
    return "\n".join(
        each if isinstance(each, str) else text([block for block in each if block["type"] != "tool_result"])
        for each in contents
    )


def usage(tokens: dict[str, int]) -> Json:
    return {
        "input_tokens": tokens["inputTokens"],
        "cache_creation_input_tokens": tokens["cacheWriteTokens"],
        "cache_creation": {"ephemeral_5m_input_tokens": tokens["cacheWriteTokens"], "ephemeral_1h_input_tokens": 0},
        "cache_read_input_tokens": tokens["cacheReadTokens"],
        "output_tokens": tokens["outputTokens"],
    }


class Messages(Handler):
    def do_POST(self) -> None:
        body = self.body()
        if self.path.partition("?")[0] != "/v1/messages":
            return self.reply(404, "application/json", failure(404))
        body = json.loads(body)
        messages = body["messages"]
        label = next(reversed(labels_in(prompts(messages))), None)
        answered = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
        fresh = text(messages[answered[-1] + 1 if answered else 0 :])
        is_turn = body.get("tools") and not re.search(OWN_REQUEST, fresh)
        agent = self.headers.get("x-claude-code-agent-id") or self.headers.get("x-claude-code-session-id")
        request = Request(label if is_turn else None, messages, agent)
        # A summary replaces the conversation, so the label has to be in it.
        is_summary = "summary of the conversation" in fresh
        step = self.model.take(request, say(f"<summary>So far. {marker(label)}</summary>" if is_summary else "ok"))
        headers = {"request-id": f"req_{uuid.uuid4().hex}"} | step.get("headers", {})
        if "fail" in step:
            return self.reply(step["fail"], "application/json", failure(step["fail"]), headers)
        output = request.usage["outputTokens"]
        request.usage |= {"cacheReadTokens": 5000 + 3 * output, "cacheWriteTokens": 1000 + output}
        message = answer(body, step) | {"usage": usage(request.usage)}
        if body.get("stream"):
            first, *rest = events(message)
            # The real API gives the count of output tokens only at the end.
            first["message"]["usage"] = message["usage"] | {"output_tokens": 1}
            self.reply(200, "text/event-stream", event_stream([first, *rest]), headers)
        else:
            self.reply(200, "application/json", json.dumps(message), headers)
        request.answered = True
