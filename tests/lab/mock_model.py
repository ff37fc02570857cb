#!/usr/bin/env python3
"""A scripted OpenAI-compatible chat model, bound to loopback. Plays are described in plays.py.

usage: mock_model.py PORT PLAYS_DIR
"""

import json
import time
import uuid

from plays import Json, ModelHandler, next_step, run_ids, with_runs

DEFAULT_USAGE = [900, 25]
FAILURE = '{"error":{"message":"scripted failure"}}'


def text(messages: list[Json], *roles: str) -> str:
    parts = (message.get("content") or "" for message in messages if message["role"] in roles)
    return "\n".join(p if isinstance(p, str) else "".join(block.get("text", "") for block in p) for p in parts)


def completion(step: Json, runs: list[str]) -> Json:
    calls = [
        {
            "index": index,
            "id": f"call_{uuid.uuid4().hex[:12]}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(with_runs(arguments, runs))},
        }
        for index, (name, arguments) in enumerate(step.get("calls", []))
    ]
    message = {"role": "assistant", "content": step.get("say")} | ({"tool_calls": calls} if calls else {})
    input_tokens, output_tokens = step.get("usage", DEFAULT_USAGE)
    usage = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}
    usage["total_tokens"] = input_tokens + output_tokens
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return {"id": f"cmpl-{uuid.uuid4().hex[:12]}", "model": "scripted", "choices": [choice], "usage": usage}


def stream(step: Json, runs: list[str]) -> str:
    whole = completion(step, runs)
    [choice] = whole["choices"]
    chunks = [
        {"choices": [{"index": 0, "delta": choice["message"]}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}], "usage": whole["usage"]},
    ]
    head = {"id": whole["id"], "object": "chat.completion.chunk", "model": "scripted"}
    return "".join(f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


class Handler(ModelHandler):
    def do_POST(self) -> None:
        messages = json.loads(self.body())["messages"]
        answered = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
        fresh = text(messages[answered[-1] + 1 if answered else 0 :], "user", "tool")
        step = next_step(self.plays, text(messages, "user"), fresh, len(answered))
        while "gate" in step and not (self.plays / f"{step['gate']}.open").exists():
            time.sleep(0.1)
        time.sleep(step.get("sleep", 0))
        if "fail" in step:
            headers = {"Retry-After": str(step["retry_after"])} if "retry_after" in step else None
            return self.reply(step["fail"], "application/json", FAILURE, headers)
        self.reply(200, "text/event-stream", stream(step, run_ids(text(messages, "tool"))))


if __name__ == "__main__":
    Handler.serve()
